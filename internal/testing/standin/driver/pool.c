// Memory pools and stream-ordered allocation.
#include "graph.h"

#include <unistd.h>

CUresult location_check(CUmemLocation at) {
	if (at.type == CU_MEM_LOCATION_TYPE_DEVICE) {
		DEVICE(d, at.id);
		return CUDA_SUCCESS;
	}
	REQUIRE(at.type == CU_MEM_LOCATION_TYPE_HOST || (at.type == CU_MEM_LOCATION_TYPE_HOST_NUMA && at.id >= 0 && at.id < 2));
	return CUDA_SUCCESS;
}

Pool *pool_init(Pool *p, MemoryType type, CUmemLocation at) {
	p->type = type;
	p->location = at;
	p->device = &devices[at.type == CU_MEM_LOCATION_TYPE_DEVICE ? at.id : 0];
	if (type == DEVICE_MEMORY)
		p->access[at.id] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
	for (int reuse = 1; reuse < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD; reuse++)
		p->attributes[reuse] = 1;
	return p;
}

static CUresult init_pools(Device *d) {
	if (!ATTRIBUTE(d, MEMORY_POOLS_SUPPORTED))
		return CUDA_ERROR_NOT_SUPPORTED;
	if (!d->default_pool)
		d->pool = d->default_pool = pool_init(NEW_PART(Pool, NULL, NULL), DEVICE_MEMORY, (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = d->ordinal});
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
	ENTER();
	DEVICE(d, device);
	TRY(init_pools(d));
	*pool = HANDLE(d->default_pool);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device) {
	ENTER();
	DEVICE(d, device);
	TRY(init_pools(d));
	*pool = HANDLE(d->pool);
	return CUDA_SUCCESS;
}

static CUresult pool_type(MemoryType *type, CUmemAllocationType allocation, CUmemLocation at) {
	note("type=%d location=%d:%d", allocation, at.type, at.id);
	bool managed = allocation == CU_MEM_ALLOCATION_TYPE_MANAGED;
	REQUIRE(managed || allocation == CU_MEM_ALLOCATION_TYPE_PINNED);
	REQUIRE(SINCE(13, 0) || (!managed && at.type != CU_MEM_LOCATION_TYPE_HOST));
	if (!managed || at.type != CU_MEM_LOCATION_TYPE_NONE)
		TRY(location_check(at));
	*type = managed ? MANAGED_MEMORY : at.type == CU_MEM_LOCATION_TYPE_DEVICE ? DEVICE_MEMORY : PINNED_MEMORY;
	return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *props) {
	ENTER();
	MemoryType type;
	TRY(pool_type(&type, props->allocType, props->location));
	REQUIRE(type != MANAGED_MEMORY || (!props->handleTypes && !props->maxSize));
	REQUIRE(!props->handleTypes || props->location.type != CU_MEM_LOCATION_TYPE_HOST);
	Pool *p = pool_init(NEW(Pool, NULL), type, props->location);
	p->max_size = props->maxSize;
	*pool = HANDLE(p);
	return props->handleTypes ? pool_share(p) : CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
	ENTER_RELEASE();
	USE(Pool, p, pool);
	if (!p->object.owned)
		return violation(CUDA_ERROR_INVALID_VALUE, "a default pool cannot be destroyed");
	if (p->shareable || p->imported)
		close(p->file);
	object_end(&p->object);
	return released(NULL);
}

#if SINCE(13, 0)
CUresult cuMemGetMemPool(CUmemoryPool *pool, CUmemLocation *at, CUmemAllocationType allocation) {
	ENTER();
	MemoryType type;
	TRY(pool_type(&type, allocation, *at));
	Pool *found = NULL;
	EACH(Pool, p)
		if (!p->object.owned && p->type == type && p->location.type == at->type && p->location.id == at->id)
			found = p;
	if (!found && type == DEVICE_MEMORY) {
		TRY(init_pools(&devices[at->id]));
		found = devices[at->id].pool;
	}
	*pool = HANDLE(found ? found : pool_init(NEW_PART(Pool, NULL, NULL), type, *at));
	return CUDA_SUCCESS;
}
#endif

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *changes, size_t count) {
	ENTER();
	USE(Pool, p, pool);
	for (size_t i = 0; i < count; i++) {
		REQUIRE(changes[i].location.type == CU_MEM_LOCATION_TYPE_DEVICE);
		DEVICE(d, changes[i].location.id);
		note("%d:%d", d->ordinal, changes[i].flags);
		if (p->type == DEVICE_MEMORY && !d->peers[p->device->ordinal])
			return CUDA_ERROR_INVALID_DEVICE;
	}
	for (size_t i = 0; i < count; i++)
		p->access[changes[i].location.id] = changes[i].flags;
	return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAccess(CUmemAccess_flags *flags, CUmemoryPool pool, CUmemLocation *from) {
	ENTER();
	USE(Pool, p, pool);
	TRY(location_check(*from));
	*flags = from->type == CU_MEM_LOCATION_TYPE_DEVICE ? p->access[from->id] : p->type == DEVICE_MEMORY ? 0 : CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
	return CUDA_SUCCESS;
}

// The reuse policies are ints, and the other attributes have 64 bits.
static size_t attribute_size(CUmemPool_attribute attribute) {
	return attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? sizeof(int) : sizeof(cuuint64_t);
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
	ENTER();
	USE(Pool, p, pool);
	REQUIRE(attribute > 0 && attribute <= CU_MEMPOOL_ATTR_USED_MEM_HIGH);
	memcpy(value, &p->attributes[attribute], attribute_size(attribute));
	return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
	ENTER();
	USE(Pool, p, pool);
	REQUIRE(attribute > 0 && attribute <= CU_MEMPOOL_ATTR_USED_MEM_HIGH);
	REQUIRE(attribute != CU_MEMPOOL_ATTR_USED_MEM_CURRENT && attribute != CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
	memcpy(&p->attributes[attribute], value, attribute_size(attribute));
	return CUDA_SUCCESS;
}

// A pool here keeps nothing in reserve.
CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) {
	ENTER();
	USE(Pool, p, pool);
	note("keep=%zu", keep);
	return CUDA_SUCCESS;
}

static void add_usage(Pool *p, int64_t bytes) {
	cuuint64_t *a = p->attributes;
	cuuint64_t used = a[CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT] = a[CU_MEMPOOL_ATTR_USED_MEM_CURRENT] += bytes;
	if (used > a[CU_MEMPOOL_ATTR_USED_MEM_HIGH])
		a[CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH] = a[CU_MEMPOOL_ATTR_USED_MEM_HIGH] = used;
}

typedef struct { Op op; Memory *memory; } MemoryOp;

static void run_allocate(Op *op) { ((MemoryOp *)op)->memory->usable = true; }

static void run_free(Op *op) {
	Memory *m = ((MemoryOp *)op)->memory;
	if (!m->usable && !op->status)
		violation(0, "the memory at %p was freed before its allocation had run", m->base);
	if (m->pool)
		add_usage(m->pool, -(int64_t)m->size);
	memory_release(m);
}

static CUresult allocate(CUdeviceptr *address, size_t size, Pool *p, Stream *s) {
	*address = 0;
	if (size == 0)
		return CUDA_SUCCESS;
	if (p->imported)
		return violation(CUDA_ERROR_INVALID_VALUE, "an imported pool cannot allocate");
	if (capturing(s)) {
		CUgraphNodeParams node = {CU_GRAPH_NODE_TYPE_MEM_ALLOC, .alloc = {{CU_MEM_ALLOCATION_TYPE_PINNED, .location = p->location}, .bytesize = size}};
		TRY(capture_node(s, &node));
		*address = node.alloc.dptr;
		return CUDA_SUCCESS;
	}
	TRY(capture_forbid());
	if (p->type == PINNED_MEMORY && !p->access[s->object.context->device->ordinal])
		return violation(CUDA_ERROR_INVALID_VALUE, "the stream's device has no access to the pinned pool");
	if (p->max_size && size > p->max_size - p->attributes[CU_MEMPOOL_ATTR_USED_MEM_CURRENT])
		return CUDA_ERROR_OUT_OF_MEMORY;
	Memory *m;
	TRY(memory_new(&m, p->type, p->device, size));
	if (p->shareable)
		pool_back(p, m);
	m->pool = p;
	m->usable = false;
	add_usage(p, size);
	*address = (uintptr_t)m->base;
	MemoryOp *op = NEW_OP(MemoryOp, 0, run_allocate);
	op->memory = m;
	return submit(s, &op->op);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream) {
	ENTER();
	STREAM(s, stream);
	USE(Pool, p, pool);
	return allocate(address, size, p, s);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
	ENTER();
	STREAM(s, stream);
	Device *d = s->object.context->device;
	TRY(init_pools(d));
	return allocate(address, size, d->pool, s);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
	ENTER_RELEASE();
	Stream *s;
	Memory *m;
	TRY(stream_find(&s, stream));
	if (allocation_at(address))
		return allocation_free(allocation_at(address), s);
	TRY(capture_forbid());
	TRY(memory_start(&m, address));
	if (!m->pool && m->type != DEVICE_MEMORY)
		return violation(CUDA_ERROR_INVALID_VALUE, "this call cannot free memory from %s", m->object.made_by);
	object_end(&m->object);
	MemoryOp *op = NEW_OP(MemoryOp, 0, run_free);
	op->memory = m;
	op->op.after_fault = true;
	TRY(submit(s, &op->op));
	return released(s->object.context);
}
