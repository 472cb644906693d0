// Advice, prefetches and discards. Advice covers a whole allocation here.
#include "standin.h"

enum { DISCARDED = 0xDD };

typedef struct Advice {
	bool read_mostly, accessed_by[1 + MAX_DEVICES]; // the host comes first
	CUmemLocation preferred, prefetched;
} Advice;

static CUresult find_managed(Memory **memory, CUdeviceptr address, size_t size) {
	TRY(memory_find(memory, address, size));
	Memory *m = *memory;
	REQUIRE(m && m->type == MANAGED_MEMORY && size > 0);
	if (!m->advice) {
		m->advice = calloc(1, sizeof *m->advice);
		if (m->pool)
			m->advice->preferred = m->pool->location;
	}
	return CUDA_SUCCESS;
}

// resolve puts every thread on NUMA node 0.
static CUresult resolve(CUmemLocation *at) {
	if (at->type == CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT)
		*at = (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_HOST_NUMA};
	TRY(location_check(*at));
	if (at->type == CU_MEM_LOCATION_TYPE_DEVICE && !ATTRIBUTE(&devices[at->id], CONCURRENT_MANAGED_ACCESS))
		return CUDA_ERROR_INVALID_DEVICE;
	return CUDA_SUCCESS;
}

CUresult cuMemAdvise_v2(CUdeviceptr address, size_t size, CUmem_advise advice, CUmemLocation at) {
	ENTER();
	CURRENT(c);
	Memory *m;
	TRY(find_managed(&m, address, size));
	TRY(resolve(&at));
	switch (advice) {
	case CU_MEM_ADVISE_SET_READ_MOSTLY:
	case CU_MEM_ADVISE_UNSET_READ_MOSTLY:
		m->advice->read_mostly = advice == CU_MEM_ADVISE_SET_READ_MOSTLY;
		return CUDA_SUCCESS;
	case CU_MEM_ADVISE_SET_PREFERRED_LOCATION:
	case CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION:
		m->advice->preferred = advice == CU_MEM_ADVISE_SET_PREFERRED_LOCATION ? at : (CUmemLocation){0};
		return CUDA_SUCCESS;
	case CU_MEM_ADVISE_SET_ACCESSED_BY:
	case CU_MEM_ADVISE_UNSET_ACCESSED_BY:
		REQUIRE(at.type != CU_MEM_LOCATION_TYPE_HOST_NUMA);
		m->advice->accessed_by[at.type == CU_MEM_LOCATION_TYPE_HOST ? 0 : 1 + at.id] = advice == CU_MEM_ADVISE_SET_ACCESSED_BY;
		return CUDA_SUCCESS;
	}
	return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemRangeGetAttribute(void *data, size_t data_size, CUmem_range_attribute attribute, CUdeviceptr address, size_t size) {
	ENTER();
	CURRENT(c);
	Memory *m;
	TRY(find_managed(&m, address, size));
	const Advice *a = m->advice;
	int *values = data;
	size_t count = data_size / sizeof *values, n = 0;
	REQUIRE(count == 1 || (count > 1 && attribute == CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY));
#define ANSWER(name, value) case CU_MEM_RANGE_ATTRIBUTE_##name: *values = (value); return CUDA_SUCCESS
	switch (attribute) {
		ANSWER(READ_MOSTLY, a->read_mostly);
		ANSWER(PREFERRED_LOCATION_TYPE, a->preferred.type);
		ANSWER(PREFERRED_LOCATION_ID, a->preferred.id);
		ANSWER(LAST_PREFETCH_LOCATION_TYPE, a->prefetched.type);
		ANSWER(LAST_PREFETCH_LOCATION_ID, a->prefetched.id);
	case CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY:
		for (int id = CU_DEVICE_CPU; id < device_count && n < count; id++)
			if (a->accessed_by[1 + id])
				values[n++] = id;
		while (n < count)
			values[n++] = CU_DEVICE_INVALID;
		return CUDA_SUCCESS;
	default:
		return violation(CUDA_ERROR_INVALID_VALUE, "the stand-in lacks range attribute %d", attribute);
	}
}

typedef struct { Op op; void *start; size_t discarded; } Move;

static void run_move(Op *op) { memset(((Move *)op)->start, DISCARDED, ((Move *)op)->discarded); }

// move prefetches unless to is NULL. A discard spoils the bytes.
static CUresult move(Stream *s, CUdeviceptr address, size_t size, const CUmemLocation *to, bool discard) {
	Memory *m;
	TRY(find_managed(&m, address, size));
	if (to) {
		CUmemLocation at = *to;
		TRY(resolve(&at));
		m->advice->prefetched = at;
	}
	Move *op = NEW_OP(Move, 0, run_move);
	*op = (Move){op->op, (void *)address, discard ? size : 0};
	op_use(&op->op, m);
	return submit(s, &op->op);
}

CUresult cuMemPrefetchAsync_v2(CUdeviceptr address, size_t size, CUmemLocation to, unsigned flags, CUstream stream) {
	ENTER();
	STREAM(s, stream);
	REQUIRE(flags == 0);
	return move(s, address, size, &to, false);
}

#if SINCE(13, 0)
static CUresult move_batch(CUdeviceptr *addresses, size_t *sizes, size_t count, CUmemLocation *to, size_t *starts, size_t runs, bool discard, CUstream stream) {
	STREAM(s, stream);
	note("count=%zu runs=%zu", count, runs);
	REQUIRE(count > 0 && stream && stream != CU_STREAM_LEGACY && (!to || (runs > 0 && starts[0] == 0 && starts[runs - 1] < count)));
	for (size_t i = 0, run = 0; i < count; i++) {
		if (run + 1 < runs && starts[run + 1] == i)
			run++;
		TRY(move(s, addresses[i], sizes[i], to ? &to[run] : NULL, discard));
	}
	return CUDA_SUCCESS;
}

CUresult cuMemPrefetchBatchAsync(CUdeviceptr *addresses, size_t *sizes, size_t count, CUmemLocation *to, size_t *starts, size_t runs, unsigned long long flags, CUstream stream) {
	ENTER();
	return move_batch(addresses, sizes, count, to, starts, runs, false, stream);
}

CUresult cuMemDiscardAndPrefetchBatchAsync(CUdeviceptr *addresses, size_t *sizes, size_t count, CUmemLocation *to, size_t *starts, size_t runs, unsigned long long flags, CUstream stream) {
	ENTER();
	return move_batch(addresses, sizes, count, to, starts, runs, true, stream);
}

CUresult cuMemDiscardBatchAsync(CUdeviceptr *addresses, size_t *sizes, size_t count, unsigned long long flags, CUstream stream) {
	ENTER();
	return move_batch(addresses, sizes, count, NULL, NULL, 0, true, stream);
}
#endif
