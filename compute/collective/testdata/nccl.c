// A stand-in for NCCL, for the stand-in driver, whose device memory is the host's.
// It shows what one GPU cannot: several ranks in a process. Like a communicator that
// does not block, it finishes each call on a thread that waits for the other ranks.
// It puts nothing on a stream, reduces only 32-bit sums, and proves no collective.
//
// A message is a file in the folder $NCCL_STANDIN_DIR. Misuse ends the process.
#include <assert.h>
#include <nccl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_RANKS = 8, MAX_STEPS = 256 };

// A Step sends bytes, or receives them and perhaps adds them to what is there.
typedef struct { enum { SEND, COPY, ADD } action; char *at; size_t bytes; int peer; ncclDataType_t type; } Step;

struct ncclComm {
	char name[128];
	int rank, size, sent[MAX_RANKS], received[MAX_RANKS], splits, count;
	Step steps[MAX_STEPS];
	int color_key[MAX_RANKS][2];
	ncclComm_t *child;
	atomic_int status, aborted, freed;
	bool threaded;
	pthread_t thread;
};

static __thread int depth, grouped;
static __thread ncclComm_t group[MAX_RANKS];
static atomic_int ids;

// For the test to read and set.
atomic_int test_live, test_aborts, test_starts, test_groups, test_version = NCCL_VERSION_CODE, test_async_error, test_call_error;

static ncclComm_t create(const char *name, int rank, int size) {
	ncclComm_t c = calloc(1, sizeof *c);
	snprintf(c->name, sizeof c->name, "%s", name);
	c->rank = rank, c->size = size;
	test_live++;
	return c;
}

static bool run(ncclComm_t c, Step *s) {
	char path[512], part[520];
	bool out = s->action == SEND;
	snprintf(path, sizeof path, "%s/%s-%d-%d-%d", getenv("NCCL_STANDIN_DIR"), c->name, out ? c->rank : s->peer, out ? s->peer : c->rank,
		(out ? c->sent : c->received)[s->peer]++);
	FILE *f;
	if (out) {
		snprintf(part, sizeof part, "%s.part", path);
		if (!(f = fopen(part, "w"))) return false;
		fwrite(s->at, 1, s->bytes, f);
		return !fclose(f) && !rename(part, path);
	}
	for (; !(f = fopen(path, "r")); usleep(200))
		if (c->aborted) return false;
	char *data = malloc(s->bytes + 1);
	assert(fread(data, 1, s->bytes + 1, f) == s->bytes);
	if (s->action == COPY) memcpy(s->at, data, s->bytes);
	else if (s->type == ncclFloat32) for (size_t i = 0; i < s->bytes / 4; i++) ((float *)s->at)[i] += ((float *)data)[i];
	else for (size_t i = 0; i < s->bytes / 4; i++) ((unsigned *)s->at)[i] += ((unsigned *)data)[i];
	free(data);
	return !fclose(f) && !unlink(path);
}

static void *work(void *arg) {
	ncclComm_t c = arg;
	bool ok = true;
	for (int sending = 1; sending >= 0; sending--)
		for (int i = 0; i < c->count && ok; i++)
			if ((c->steps[i].action == SEND) == sending) ok = run(c, &c->steps[i]);
	if (c->child) {
		int *own = c->color_key[c->rank], rank = 0, size = 0;
		for (int i = 0; i < c->size; i++)
			if (c->color_key[i][0] == own[0]) size++, rank += c->color_key[i][1] < own[1] || (c->color_key[i][1] == own[1] && i < c->rank);
		char name[200];
		snprintf(name, sizeof name, "%s.%d.%d", c->name, c->splits++, own[0]);
		*c->child = create(name, rank, size);
	}
	c->count = 0, c->child = NULL, c->status = ok ? ncclSuccess : ncclInternalError;
	return NULL;
}

static void join(ncclComm_t c) {
	assert(!c->freed);
	if (c->threaded) pthread_join(c->thread, NULL);
	c->threaded = false;
}

static ncclResult_t start(ncclComm_t c) {
	join(c);
	c->status = ncclInProgress;
	c->threaded = !pthread_create(&c->thread, NULL, work, c);
	return ncclInProgress;
}

static void add(ncclComm_t c, Step s) {
	assert(!c->freed && c->status != ncclInProgress && c->count < MAX_STEPS && s.peer >= 0 && s.peer < c->size);
	if (depth && !c->count) group[grouped++] = c;
	c->steps[c->count++] = s;
}

// exchange sends to every rank and receives from every rank, or with a root, only to
// or from that one. The strides are from one rank's part to the next.
static ncclResult_t exchange(ncclComm_t c, const void *src, size_t src_stride, void *dst, size_t dst_stride, size_t bytes, int type, int from, int to) {
	if (test_call_error) return test_call_error;
	for (int peer = 0; peer < c->size; peer++) {
		if ((from < 0 || from == c->rank) && (to < 0 || to == peer)) add(c, (Step){SEND, (char *)src + peer * src_stride, bytes, peer, 0});
		if ((to < 0 || to == c->rank) && (from < 0 || from == peer)) add(c, (Step){type >= 0 && peer ? ADD : COPY, (char *)dst + peer * dst_stride, bytes, peer, type});
	}
	return ncclSuccess;
}

static size_t size_of(size_t count, ncclDataType_t type) { return count * (size_t)"\1\1\4\4\10\10\2\4\10\2\1\1"[type]; }

ncclResult_t ncclGetVersion(int *version) { *version = test_version; return ncclSuccess; }
const char *ncclGetLastError(ncclComm_t c) { return "the stand-in's last words\n"; }
ncclResult_t ncclCommCount(const ncclComm_t c, int *size) { *size = c->size; return ncclSuccess; }
ncclResult_t ncclCommUserRank(const ncclComm_t c, int *rank) { *rank = c->rank; return ncclSuccess; }
ncclResult_t ncclGroupStart(void) { assert(!depth++); test_starts++; return ncclSuccess; }

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
	snprintf(memset(id, 0, sizeof *id), sizeof *id, "%d.%d", getpid(), ids++);
	return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *c, int size, ncclUniqueId id, int rank, ncclConfig_t *config) {
	assert(config->blocking == 0);
	*c = create(id.internal, rank, size);
	ncclResult_t status = exchange(*c, *c, 0, *c, 0, 0, -1, -1, -1);
	return status ? status : start(*c);
}

ncclResult_t ncclCommSplit(ncclComm_t c, int color, int key, ncclComm_t *child, ncclConfig_t *config) {
	assert(config->blocking == 0);
	c->color_key[c->rank][0] = color, c->color_key[c->rank][1] = key, c->child = child;
	exchange(c, c->color_key[c->rank], 0, c->color_key, 8, 8, -1, -1, -1);
	return start(c);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t c, ncclResult_t *status) {
	assert(!c->freed);
	*status = c->status ? c->status : test_async_error;
	return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t c) { return start(c); }

// The memory is kept, so that a later use is caught.
ncclResult_t ncclCommDestroy(ncclComm_t c) {
	assert(c->aborted || c->status == ncclSuccess);
	join(c);
	c->freed = true;
	test_live--;
	return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t c) {
	c->aborted = true;
	test_aborts++;
	return ncclCommDestroy(c);
}

ncclResult_t ncclGroupEnd(void) {
	assert(depth--);
	test_groups++;
	ncclResult_t status = ncclSuccess;
	while (grouped) status = start(group[--grouped]);
	return status;
}

ncclResult_t ncclAllReduce(const void *src, void *dst, size_t n, ncclDataType_t type, ncclRedOp_t op, ncclComm_t c, cudaStream_t s) {
	assert(s != cudaStreamPerThread);
	return exchange(c, src, 0, dst, 0, size_of(n, type), type, -1, -1);
}

ncclResult_t ncclReduce(const void *src, void *dst, size_t n, ncclDataType_t type, ncclRedOp_t op, int root, ncclComm_t c, cudaStream_t s) {
	return exchange(c, src, 0, dst, 0, size_of(n, type), type, -1, root);
}

ncclResult_t ncclReduceScatter(const void *src, void *dst, size_t n, ncclDataType_t type, ncclRedOp_t op, ncclComm_t c, cudaStream_t s) {
	return exchange(c, src, size_of(n, type), dst, 0, size_of(n, type), type, -1, -1);
}

ncclResult_t ncclBroadcast(const void *src, void *dst, size_t n, ncclDataType_t type, int root, ncclComm_t c, cudaStream_t s) {
	return exchange(c, src, 0, dst, 0, size_of(n, type), -1, root, -1);
}

ncclResult_t ncclAllGather(const void *src, void *dst, size_t n, ncclDataType_t type, ncclComm_t c, cudaStream_t s) {
	return exchange(c, src, 0, dst, size_of(n, type), size_of(n, type), -1, -1, -1);
}

ncclResult_t ncclSend(const void *src, size_t n, ncclDataType_t type, int peer, ncclComm_t c, cudaStream_t s) {
	add(c, (Step){SEND, (char *)src, size_of(n, type), peer, type});
	return ncclSuccess;
}

ncclResult_t ncclRecv(void *dst, size_t n, ncclDataType_t type, int peer, ncclComm_t c, cudaStream_t s) {
	add(c, (Step){COPY, dst, size_of(n, type), peer, type});
	return ncclSuccess;
}
