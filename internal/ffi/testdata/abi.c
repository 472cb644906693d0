// Functions with the shapes that the CUDA libraries use. Those that stand for a
// bound function return a status, with zero for success.
#include <stdint.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
#else
#include <pthread.h>
#endif

typedef uint64_t u64;

int echo_status(int status) { return status; }

// The upper half of the result register is not part of a 32-bit result.
u64 dirty_success(void) { return 0xdeadbeef00000000u; }

u64 subtract(u64 a, u64 b) { return a - b; }

const char *greeting(int which) { return which ? "h\xc3\xa9llo" : 0; }

int greeting_out(const char **out) {
	if (!out) return 1;
	*out = greeting(1);
	return 0;
}

int join(char *out, int count, const char *const *words) {
	for (int i = 0; i < count; i++) strcat(strcat(out, words[i]), "|");
	return 0;
}

// Each call of an arity reads 24 arguments, which is harmless on every target.
static u64 last[24];
u64 *last_arguments(void) { return last; }
int record(u64 a, u64 b, u64 c, u64 d, u64 e, u64 f, u64 g, u64 h,
           u64 i, u64 j, u64 k, u64 l, u64 m, u64 n, u64 o, u64 p,
           u64 q, u64 r, u64 s, u64 t, u64 u, u64 v, u64 w, u64 x) {
	u64 all[24] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x};
	memcpy(last, all, sizeof all);
	return 0;
}

int narrow(int64_t *out, unsigned char a, unsigned short b, int c, unsigned d,
           unsigned char e, int f, unsigned short g, int h, unsigned i) {
	int64_t all[9] = {a, b, c, d, e, f, g, h, i};
	memcpy(out, all, sizeof all);
	return 0;
}

int floats(double *out, int a, float b, float c, double d, int e, float f) {
	double all[6] = {a, b, c, d, e, f};
	memcpy(out, all, sizeof all);
	return 0;
}

typedef struct { int type; union { int id; }; } location;

int locations(int *out, location first, int a, int b, int c, int d, int e, int f, location on_stack) {
	int all[5] = {first.type, first.id, a + b + c + d + e + f, on_stack.type, on_stack.id};
	memcpy(out, all, sizeof all);
	return 0;
}

typedef struct { char reserved[64]; } handle;

int open_handle(handle *out, handle in, unsigned flags) {
	*out = in;
	// The argument is the callee's own copy, even where it travels by reference.
	for (int i = 0; i < 64; i++) ((volatile char *)in.reserved)[i] = 0;
	return (int)flags;
}

typedef struct { char internal[128]; } unique_id;

int init_rank(unique_id *out, int ranks, unique_id in, int rank, int *config) {
	*out = in;
	return ranks * 10000 + rank * 100 + *config;
}

int generate(double *out, u64 generator, u64 count, float mean, double deviation) {
	double all[4] = {(double)generator, (double)count, mean, deviation};
	memcpy(out, all, sizeof all);
	return 0;
}

int misalignment(unsigned char *map) {
	map[127] = map[0] + 1;
	return (int)((uintptr_t)map % 128);
}

// Compilers trust the caller to have aligned the stack, and lay out locals by that.
int stack_misalignment(void) {
	_Alignas(16) char local[16];
	volatile uintptr_t address = (uintptr_t)local;
	return (int)(address % 16);
}

int status_after(void (*callback)(void *), void *data, u64 c, u64 d, u64 e, u64 f, u64 g, u64 h, int status) {
	callback(data);
	return status + (int)(c + d + e + f + g + h);
}

// write_after writes through out once the callback has had its way with the Go heap.
int write_after(u64 *out, void (*callback)(void *), void *data) {
	callback(data);
	*out = 42;
	return 0;
}

int call_with_five(int (*callback)(void *, int, const char *, u64, u64)) {
	return callback((void *)7, -3, "text", 1ull << 40, 1ull << 50);
}

typedef struct { void (*callback)(void *); uintptr_t first; int count; } job;

#ifdef _WIN32
static DWORD WINAPI work(void *arg) {
#else
static void *work(void *arg) {
#endif
	job *j = arg;
	for (int i = 0; i < j->count; i++) j->callback((void *)(j->first + i));
	return 0;
}

// call_from_thread calls back with first, first+1, ... on a thread that Go did not make.
int call_from_thread(void (*callback)(void *), uintptr_t first, int count) {
	job j = {callback, first, count};
#ifdef _WIN32
	HANDLE thread = CreateThread(0, 0, work, &j, 0, 0);
	return !thread || WaitForSingleObject(thread, INFINITE) || !CloseHandle(thread);
#else
	pthread_t thread;
	return pthread_create(&thread, 0, work, &j) || pthread_join(thread, 0);
#endif
}
