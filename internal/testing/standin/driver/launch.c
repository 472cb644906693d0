// Launches, which are checked and recorded but not run, and occupancy.
#include "graph.h"

static const CUlaunchAttributeValue *find_attribute(const CUlaunchConfig *config, CUlaunchAttributeID id) {
	for (unsigned i = 0; i < config->numAttrs; i++)
		if (config->attrs[i].id == id)
			return &config->attrs[i].value;
	return NULL;
}

static size_t max_shared(const Kernel *k, const Device *d) {
	return k->attributes[d->ordinal][CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES];
}

static int max_threads(const Kernel *k, const Device *d) {
	return k->attributes[d->ordinal][CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK];
}

static unsigned max_cluster(const Kernel *k, const Device *d) {
	return k->attributes[d->ordinal][CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED] ? 16 : 8;
}

static int blocks_per_sm(const Kernel *k, const Device *d, int threads, size_t shared) {
	if (threads > max_threads(k, d) || shared > max_shared(k, d))
		return 0;
	int by_threads = ATTRIBUTE(d, MAX_THREADS_PER_MULTIPROCESSOR) / ROUND_UP(threads, 32);
	int by_shared = ATTRIBUTE(d, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) / (shared + ATTRIBUTE(d, RESERVED_SHARED_MEMORY_PER_BLOCK));
	return MIN(MIN(by_threads, by_shared), ATTRIBUTE(d, MAX_BLOCKS_PER_MULTIPROCESSOR));
}

static CUresult check_config(const CUlaunchConfig *config, const Kernel *k, const Context *c) {
	const Device *d = c->device;
	const unsigned grid[] = {config->gridDimX, config->gridDimY, config->gridDimZ};
	const unsigned block[] = {config->blockDimX, config->blockDimY, config->blockDimZ};
	for (int i = 0; i < 3; i++) {
		REQUIRE(grid[i] > 0 && grid[i] <= (unsigned)d->attributes[CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + i]);
		REQUIRE(block[i] > 0 && block[i] <= (unsigned)d->attributes[CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + i]);
	}
	int threads = block[0] * block[1] * block[2];
	REQUIRE(threads <= max_threads(k, d) && config->sharedMemBytes <= max_shared(k, d));
	const CUlaunchAttributeValue *v = find_attribute(config, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
	if (v) {
		uint64_t size = (uint64_t)v->clusterDim.x * v->clusterDim.y * v->clusterDim.z;
		if (!ATTRIBUTE(d, CLUSTER_LAUNCH) || size == 0 || size > max_cluster(k, d) ||
			grid[0] % v->clusterDim.x || grid[1] % v->clusterDim.y || grid[2] % v->clusterDim.z)
			return CUDA_ERROR_INVALID_CLUSTER_SIZE;
	}
	v = find_attribute(config, CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
	if (v && v->cooperative) {
		if (!ATTRIBUTE(d, COOPERATIVE_LAUNCH))
			return CUDA_ERROR_NOT_SUPPORTED;
		if ((uint64_t)grid[0] * grid[1] * grid[2] > (uint64_t)c->sms * blocks_per_sm(k, d, threads, config->sharedMemBytes))
			return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
	}
	return CUDA_SUCCESS;
}

static void record(const CUlaunchConfig *config, const Kernel *k, const Context *c, void **arguments) {
	journal_add(&launches, "{\"Kernel\":\"%s\",\"Stream\":%lu,\"Device\":%d,\"Grid\":[%u,%u,%u],\"Block\":[%u,%u,%u],\"SharedMemory\":%u,\"Attributes\":{",
		k->name, (uintptr_t)config->hStream, c->device->ordinal, config->gridDimX, config->gridDimY, config->gridDimZ,
		config->blockDimX, config->blockDimY, config->blockDimZ, config->sharedMemBytes);
	for (unsigned i = 0; i < config->numAttrs; i++) {
		int words[3];
		memcpy(words, &config->attrs[i].value, sizeof words);
		if (config->attrs[i].id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
			words[1] = words[2] = 0;
		journal_add(&launches, "%s\"%d\":[%d,%d,%d]", i ? "," : "", config->attrs[i].id, words[0], words[1], words[2]);
	}
	journal_add(&launches, "},\"Args\":[");
	for (size_t i = 0; i < k->param_count; i++) {
		journal_add(&launches, "%s\"", i ? "," : "");
		journal_hex(&launches, arguments[i], k->params[i].size);
		journal_add(&launches, "\"");
	}
	journal_add(&launches, "]}\n");
}

// A kernel does nothing, but the memory that its arguments point to must be there.
static void run_kernel(Op *op) {}

CUresult launch_kernel(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra) {
	STREAM(s, config->hStream);
	Context *c = s->object.context;
	Kernel *k;
	TRY(kernel_find(&k, function, c));
	TRY(check_config(config, k, c));
	if (extra || (k->param_count > 0 && !arguments))
		return violation(CUDA_ERROR_INVALID_VALUE, "the stand-in wants a pointer to each argument");
	if (capturing(s))
		return capture_launch(s, config, function, arguments);
	record(config, k, c, arguments);
	Op *op = op_new(sizeof *op, run_kernel);
	op->needs = &k->object;
	for (size_t i = 0; i < k->param_count; i++) {
		uintptr_t address;
		Memory *m;
		if (k->params[i].size != sizeof address)
			continue;
		memcpy(&address, arguments[i], sizeof address);
		if (memory_find(&m, address, 0) == CUDA_SUCCESS)
			op_use(op, m);
	}
	return submit(s, op);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra) {
	ENTER();
	return launch_kernel(config, function, arguments, extra);
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
	unsigned shared, CUstream stream, void **arguments, void **extra) {
	ENTER();
	return launch_kernel(&(CUlaunchConfig){gx, gy, gz, bx, by, bz, shared, stream, NULL, 0}, function, arguments, extra);
}

#define CURRENT_KERNEL(c, k, function) CURRENT(c); Kernel *k; TRY(kernel_find(&k, function, c))

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads, size_t shared) {
	ENTER();
	CURRENT_KERNEL(c, k, function);
	REQUIRE(threads > 0);
	*blocks = blocks_per_sm(k, c->device, threads, shared);
	return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxPotentialBlockSize(int *grid, int *block, CUfunction function, CUoccupancyB2DSize shared_for, size_t shared, int limit) {
	ENTER();
	CURRENT_KERNEL(c, k, function);
	REQUIRE(limit >= 0);
	*grid = *block = 0;
	int most = max_threads(k, c->device), best = 0;
	for (int threads = limit ? MIN(limit, most) : most; threads > 0; threads = (threads - 1) / 32 * 32) {
		if (shared_for) {
			pthread_mutex_unlock(&lock);
			shared = shared_for(threads);
			pthread_mutex_lock(&lock);
		}
		int blocks = blocks_per_sm(k, c->device, threads, shared);
		if (blocks * threads > best) {
			best = blocks * threads;
			*block = threads;
			*grid = blocks * c->sms;
		}
	}
	return CUDA_SUCCESS;
}

CUresult cuOccupancyAvailableDynamicSMemPerBlock(size_t *shared, CUfunction function, int blocks, int threads) {
	ENTER();
	CURRENT_KERNEL(c, k, function);
	REQUIRE(threads > 0 && blocks > 0 && blocks <= blocks_per_sm(k, c->device, threads, 0));
	size_t share = ATTRIBUTE(c->device, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) / blocks - ATTRIBUTE(c->device, RESERVED_SHARED_MEMORY_PER_BLOCK);
	*shared = MIN(share, max_shared(k, c->device));
	return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxPotentialClusterSize(int *size, CUfunction function, const CUlaunchConfig *config) {
	ENTER();
	STREAM(s, config->hStream);
	Kernel *k;
	TRY(kernel_find(&k, function, s->object.context));
	*size = max_cluster(k, s->object.context->device);
	return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveClusters(int *clusters, CUfunction function, const CUlaunchConfig *config) {
	ENTER();
	STREAM(s, config->hStream);
	Context *c = s->object.context;
	Kernel *k;
	TRY(kernel_find(&k, function, c));
	TRY(check_config(config, k, c));
	const CUlaunchAttributeValue *v = find_attribute(config, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
	const int *required = &k->attributes[c->device->ordinal][CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH];
	int size = v ? (int)(v->clusterDim.x * v->clusterDim.y * v->clusterDim.z) : required[0] * required[1] * required[2];
	if (size == 0)
		return CUDA_ERROR_INVALID_CLUSTER_SIZE;
	*clusters = c->sms * blocks_per_sm(k, c->device, config->blockDimX * config->blockDimY * config->blockDimZ, config->sharedMemBytes) / size;
	return CUDA_SUCCESS;
}
