// The C side of the benchmark: worker CUBIN LIBCUDA LIBNVML MATH-LIBRARY... It needs no CUDA
// header or link-time library. The requests and replies are described in worker.go.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef void *handle;
typedef unsigned long long address;

// CUgraphNodeParams, as it is for a kernel.
struct kernel_node {
	int type, reserved[3];
	handle function;
	unsigned grid[3], block[3], shared;
	void **params, **extra;
	handle kernel, context;
	char unused[168];
};
_Static_assert(sizeof(struct kernel_node) == 256, "the size of CUgraphNodeParams");

#define CUDA_FUNCTIONS(F) \
	F(cuInit, unsigned) \
	F(cuDriverGetVersion, int *) \
	F(cuDevicePrimaryCtxRetain, handle *, int) \
	F(cuCtxSetCurrent, handle) \
	F(cuLibraryLoadData, handle *, const void *, void *, void *, unsigned, void *, void *, unsigned) \
	F(cuLibraryGetKernel, handle *, handle, const char *) \
	F(cuLaunchKernel, handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, handle, void **, void **) \
	F(cuStreamCreate, handle *, unsigned) \
	F(cuStreamSynchronize, handle) \
	F(cuEventCreate, handle *, unsigned) \
	F(cuEventRecord, handle, handle) \
	F(cuStreamWaitEvent, handle, handle, unsigned) \
	F(cuMemAllocAsync, address *, size_t, handle) \
	F(cuMemFreeAsync, address, handle) \
	F(cuMemHostAlloc, void **, size_t, unsigned) \
	F(cuMemsetD32Async, address, unsigned, size_t, handle) \
	F(cuMemcpyDtoDAsync_v2, address, address, size_t, handle) \
	F(cuMemcpyHtoDAsync_v2, address, const void *, size_t, handle) \
	F(cuMemcpyDtoHAsync_v2, void *, address, size_t, handle) \
	F(cuGraphCreate, handle *, unsigned) \
	F(cuGraphDestroy, handle) \
	F(cuGraphAddNode_v2, handle *, handle, const handle *, const void *, size_t, struct kernel_node *) \
	F(cuGraphInstantiateWithParams, handle *, handle, void *) \
	F(cuGraphLaunch, handle, handle)

#define NVML_FUNCTIONS(F) \
	F(nvmlInit_v2, void) \
	F(nvmlDeviceGetHandleByIndex_v2, unsigned, handle *) \
	F(nvmlDeviceGetMemoryInfo_v2, handle, void *) \
	F(nvmlDeviceGetUtilizationRates, handle, unsigned *) \
	F(nvmlDeviceGetTemperature, handle, int, unsigned *) \
	F(nvmlDeviceGetPowerUsage, handle, unsigned *) \
	F(nvmlDeviceGetClockInfo, handle, int, unsigned *) \
	F(nvmlDeviceGetPerformanceState, handle, int *)

#define DECLARE(name, ...) static int (*name)(__VA_ARGS__);
CUDA_FUNCTIONS(DECLARE)
NVML_FUNCTIONS(DECLARE)

// Each step returns NULL or what went wrong.
typedef const char *problem;

static problem describe(const char *call, int status) {
	static char text[120];
	snprintf(text, sizeof text, "%.*s gave status %d", (int)strcspn(call, "("), call, status);
	return text;
}

#define CHECK(call) do { int status = (call); if (status) return describe(#call, status); } while (0)
#define TRY(step) do { problem p = (step); if (p) return p; } while (0)
#define RESOLVE(name, ...) *(void **)&name = dlsym(library, #name) ?: (void *)not_found;

// A function that the library lacks fails only the operations that call it.
static int not_found(void) { return 500; }

enum { SMALL = 4096, BLOCK = 32, NON_BLOCKING = 1, NO_TIMING = 2, MAX_THREADS = 64 };

static handle context, kernel, stream, event, streams[MAX_THREADS], executable, gpu;
static address x, y, out, device;
static void *host, *pinned;
static const char *nvml_path;

static problem set_up(const char *cubin, const char *libcuda) {
	void *library = dlopen(libcuda, RTLD_NOW);
	if (!library) return dlerror();
	CUDA_FUNCTIONS(RESOLVE)
	static char image[1 << 20];
	FILE *file = fopen(cubin, "rb");
	if (!file || !fread(image, 1, sizeof image - 1, file) || !feof(file)) return "cannot read the kernel";
	fclose(file);
	handle code;
	CHECK(cuInit(0));
	CHECK(cuDevicePrimaryCtxRetain(&context, 0));
	CHECK(cuCtxSetCurrent(context));
	CHECK(cuLibraryLoadData(&code, image, 0, 0, 0, 0, 0, 0));
	CHECK(cuLibraryGetKernel(&kernel, code, "axpy"));
	CHECK(cuStreamCreate(&stream, NON_BLOCKING));
	CHECK(cuEventCreate(&event, NO_TIMING));
	CHECK(cuMemAllocAsync(&x, SMALL, stream));
	CHECK(cuMemAllocAsync(&y, SMALL, stream));
	CHECK(cuMemAllocAsync(&out, SMALL, stream));
	return 0;
}

static problem launch_on(handle s, long n) {
	float a;
	void *params[] = {&a, &x, &y, &out};
	for (long i = 0; i < n; i++) {
		a = (float)i;
		CHECK(cuLaunchKernel(kernel, 1, 1, 1, BLOCK, 1, 1, 0, s, params, 0));
	}
	return 0;
}

static problem chain(handle *graph, size_t nodes) {
	float a;
	void *params[] = {&a, &x, &y, &out};
	struct kernel_node node = {.grid = {1, 1, 1}, .block = {BLOCK, 1, 1}, .params = params, .kernel = kernel, .context = context};
	handle last, added = 0;
	CHECK(cuGraphCreate(graph, 0));
	for (size_t i = 0; i < nodes; i++) {
		a = (float)i;
		last = added;
		CHECK(cuGraphAddNode_v2(&added, *graph, i ? &last : 0, 0, i > 0, &node));
	}
	return 0;
}

// What operations need is made when they are first asked for, before the clock starts.

static problem need_device(size_t size) {
	static size_t have;
	if (size <= have) return 0;
	if (have) CHECK(cuMemFreeAsync(device, stream));
	have = 0;
	CHECK(cuMemAllocAsync(&device, size, stream));
	have = size;
	return 0;
}

static problem need_host(size_t size) {
	static size_t have;
	if (size > have) {
		free(host);
		have = 0;
		if (!(host = malloc(size))) return "out of memory";
		memset(host, 1, have = size);
	}
	return need_device(size);
}

static problem need_pinned(size_t size) {
	static size_t have;
	if (size > have) {
		CHECK(cuMemHostAlloc(&pinned, size, 0));
		have = size;
	}
	return need_device(size);
}

static problem need_streams(size_t count) {
	if (count > MAX_THREADS) return "too many threads";
	for (size_t i = 0; i < count; i++)
		if (!streams[i]) CHECK(cuStreamCreate(&streams[i], NON_BLOCKING));
	return 0;
}

static problem need_executable(size_t nodes) {
	handle graph, defaults[4] = {0};
	if (executable) return 0;
	TRY(chain(&graph, nodes));
	CHECK(cuGraphInstantiateWithParams(&executable, graph, defaults));
	return 0;
}

static problem need_nvml(size_t size) {
	if (gpu) return 0;
	void *library = dlopen(nvml_path, RTLD_NOW);
	if (!library) return dlerror();
	NVML_FUNCTIONS(RESOLVE)
	CHECK(nvmlInit_v2());
	CHECK(nvmlDeviceGetHandleByIndex_v2(0, &gpu));
	return 0;
}

#define OPERATION(name, ...) \
	static problem name(size_t size, long n) { \
		for (long i = 0; i < n; i++) { __VA_ARGS__; } \
		return 0; \
	}

OPERATION(call, int version; CHECK(cuDriverGetVersion(&version)))
OPERATION(launch_wait, TRY(launch_on(stream, 1)); CHECK(cuStreamSynchronize(stream)))
OPERATION(record, CHECK(cuEventRecord(event, stream)))
OPERATION(fill, CHECK(cuMemsetD32Async(out, 0x3fc00001, SMALL / 4, stream)))
OPERATION(copy, CHECK(cuMemcpyDtoDAsync_v2(out, x, SMALL, stream)))
OPERATION(alloc, address p; CHECK(cuMemAllocAsync(&p, size, stream)); CHECK(cuMemFreeAsync(p, stream)))
OPERATION(pinned_in, CHECK(cuMemcpyHtoDAsync_v2(device, pinned, size, stream)))
OPERATION(pinned_out, CHECK(cuMemcpyDtoHAsync_v2(pinned, device, size, stream)))
OPERATION(slice_in, CHECK(cuMemcpyHtoDAsync_v2(device, host, size, stream)))
// As with Go's CopyToHost, each copy ends when the memory is known to be filled.
OPERATION(slice_out, CHECK(cuMemcpyDtoHAsync_v2(host, device, size, stream)); CHECK(cuStreamSynchronize(stream)))
OPERATION(graph_launch, CHECK(cuGraphLaunch(executable, stream)))
OPERATION(metrics,
	struct { unsigned version; unsigned long long bytes[4]; } memory = {sizeof memory | 2 << 24};
	unsigned values[2];
	int state;
	CHECK(nvmlDeviceGetMemoryInfo_v2(gpu, &memory));
	CHECK(nvmlDeviceGetUtilizationRates(gpu, values));
	CHECK(nvmlDeviceGetTemperature(gpu, 0, values));
	CHECK(nvmlDeviceGetPowerUsage(gpu, values));
	CHECK(nvmlDeviceGetClockInfo(gpu, 1, values));
	CHECK(nvmlDeviceGetClockInfo(gpu, 2, values));
	CHECK(nvmlDeviceGetPerformanceState(gpu, &state)))

static problem launch(size_t size, long n) { return launch_on(stream, n); }

// launch_switch places the events that Go's launches get by themselves.
static problem launch_switch(size_t size, long n) {
	for (long i = 0; i < n / 2 * 2; i++) {
		handle from = i % 2 ? streams[0] : stream, to = i % 2 ? stream : streams[0];
		CHECK(cuEventRecord(event, from));
		CHECK(cuStreamWaitEvent(to, event, 0));
		TRY(launch_on(to, 1));
	}
	return 0;
}

static problem need_second_stream(size_t size) { return need_streams(1); }

static problem graph_build(size_t size, long n) {
	for (long nodes = 0; nodes + (long)size <= n; nodes += size) {
		handle graph;
		TRY(chain(&graph, size));
		CHECK(cuGraphDestroy(graph));
	}
	return 0;
}

struct share { pthread_t thread; handle stream; long launches; };

static problem launch_share(struct share *share) {
	CHECK(cuCtxSetCurrent(context));
	TRY(launch_on(share->stream, share->launches));
	CHECK(cuStreamSynchronize(share->stream));
	return 0;
}

static void *start_share(void *share) { return (void *)launch_share(share); }

static problem launch_parallel(size_t threads, long n) {
	struct share shares[MAX_THREADS];
	for (size_t i = 0; i < threads; i++) {
		shares[i] = (struct share){.stream = streams[i], .launches = n / threads};
		if (pthread_create(&shares[i].thread, 0, start_share, &shares[i])) abort();
	}
	problem first = 0;
	for (size_t i = 0; i < threads; i++) {
		void *result;
		pthread_join(shares[i].thread, &result);
		if (!first) first = result;
	}
	return first;
}

#include "libraries.h"

static const struct operation {
	const char *name;
	problem (*run)(size_t size, long n), (*need)(size_t size);
} operations[] = {
	{"call", call},
	{"launch", launch},
	{"launch-switch", launch_switch, need_second_stream},
	{"launch-wait", launch_wait},
	{"launch-parallel", launch_parallel, need_streams},
	{"record", record},
	{"fill", fill},
	{"copy", copy},
	{"alloc", alloc},
	{"pinned-in", pinned_in, need_pinned},
	{"pinned-out", pinned_out, need_pinned},
	{"slice-in", slice_in, need_host},
	{"slice-out", slice_out, need_host},
	{"graph-launch", graph_launch, need_executable},
	{"graph-build", graph_build},
	{"metrics", metrics, need_nvml},
	MATH_OPERATIONS,
	{0},
};

static long long now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static problem measure(const char *name, size_t size, long n, int drain, long long *elapsed) {
	const struct operation *op = operations;
	while (op->name && strcmp(op->name, name)) op++;
	if (!op->name) return "no such operation";
	if (op->need) TRY(op->need(size));
	TRY(launch_on(stream, 1));
	TRY(op->run(size, n / 2));
	CHECK(cuStreamSynchronize(stream));

	long long start = now();
	TRY(op->run(size, n));
	if (drain) CHECK(cuStreamSynchronize(stream));
	*elapsed = now() - start;

	CHECK(cuStreamSynchronize(stream));
	return 0;
}

// sample_launches is for the Go worker, which loads this file as a library. It
// leaves the thread with no context, as it found it.
problem sample_launches(const char *cubin, const char *libcuda, long n, long long *elapsed) {
	problem p = context ? 0 : set_up(cubin, libcuda);
	if (!p) {
		CHECK(cuCtxSetCurrent(context));
		p = measure("launch", 0, n, 0, elapsed);
	}
	if (context) CHECK(cuCtxSetCurrent(0));
	return p;
}

int main(int argc, char **argv) {
	if (argc != 4 + MATH_LIBRARIES) return 2;
	setvbuf(stdout, 0, _IOLBF, 0);
	nvml_path = argv[3];
	math_paths = argv + 4;
	problem p = set_up(argv[1], argv[2]);
	if (p) return printf("error %s\n", p), 1;
	printf("ok gcc %s\n", __VERSION__);

	char name[32];
	size_t size;
	long n;
	int drain;
	for (long long elapsed; scanf("%31s %zu %ld %d", name, &size, &n, &drain) == 4;)
		if ((p = measure(name, size, n, drain, &elapsed))) printf("error %s\n", p);
		else printf("ok %lld 0\n", elapsed);
	return 0;
}
