// C's side of the comparison. It is given NCCL's functions, so it needs no header.
#include <stddef.h>

enum { IN_PROGRESS = 7, FLOAT32 = 7, SUM = 0 };

typedef int AllReduce(const void *src, void *dst, size_t count, int type, int op, void *comm, void *stream);
typedef int GetAsyncError(void *comm, int *status);

// enqueue adds n all-reduces of one element to the stream, and returns a status. On a
// communicator that does not block, each must be polled until it is on the stream.
int enqueue(AllReduce *all_reduce, GetAsyncError *get_async_error, void *comm, void *stream, void *x, size_t n) {
	int status = 0;
	while (n-- && !status) {
		status = all_reduce(x, x, 1, FLOAT32, SUM, comm, stream);
		while (status == IN_PROGRESS) {
			int failure = get_async_error(comm, &status);
			if (failure) return failure;
		}
	}
	return status;
}
