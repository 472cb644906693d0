// Memory of every kind. All of it is host memory, and no address is used twice.
#include "graph.h"

#include <search.h>
#include <sys/mman.h>

// The start of new memory is filled with GARBAGE, so nothing can count on zeros.
enum { GARBAGE = 0xCD, GARBAGE_SIZE = 1 << 20 };

static void *ranges;

// Ranges that overlap compare as equal.
static int compare(const void *left, const void *right) {
	const Memory *a = left, *b = right;
	return a->base + a->size <= b->base ? -1 : b->base + b->size <= a->base;
}

static Memory *overlapping(uintptr_t address, size_t size) {
	Memory key = {.base = (char *)address, .size = size};
	Memory **found = tfind(&key, &ranges, compare);
	return found ? *found : NULL;
}

Memory *memory_at(uintptr_t address) { return address == UINTPTR_MAX ? NULL : overlapping(address, 1); }

Memory *memory_add(MemoryType type, Device *d, void *base, size_t size) {
	if (overlapping((uintptr_t)base, size))
		return NULL;
	Memory *m = NEW(Memory, NULL);
	*m = (Memory){m->object, base, size, type, d, .usable = true};
	tsearch(m, &ranges, compare);
	return m;
}

CUresult memory_new(Memory **memory, MemoryType type, Device *d, size_t size) {
	note("size=%zu", size);
	REQUIRE(size > 0);
	if (size > d->memory - (type == DEVICE_MEMORY ? d->used : 0))
		return CUDA_ERROR_OUT_OF_MEMORY;
	void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (base == MAP_FAILED)
		return CUDA_ERROR_OUT_OF_MEMORY;
	if (!(*memory = memory_add(type, d, base, size)))
		return violation(CUDA_ERROR_UNKNOWN, "memory at %p was unmapped while it was registered", base);
	(*memory)->mapped = true;
	memset(base, GARBAGE, MIN(size, GARBAGE_SIZE));
	if (type == DEVICE_MEMORY)
		d->used += size;
	return CUDA_SUCCESS;
}

void memory_release(Memory *m) {
	m->usable = false;
	if (!m->mapped) {
		tdelete(m, &ranges, compare);
		return;
	}
	mmap(m->base, m->size, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (m->type == DEVICE_MEMORY)
		m->device->used -= m->size;
}

CUresult memory_find(Memory **memory, uintptr_t address, size_t size) {
	Memory *m = *memory = memory_at(address);
	if (m && object_dead(&m->object))
		return violation(CUDA_ERROR_INVALID_VALUE, "stale address %#lx, from %s and ended by %s", address, m->object.made_by, object_dead(&m->object));
	if (m && size > (uintptr_t)m->base + m->size - address) {
		if (m->type == REGISTERED_MEMORY) // the driver refuses memory that is only partly registered
			return CUDA_ERROR_INVALID_VALUE;
		uintptr_t end = (uintptr_t)m->base + m->size;
		Memory *next = memory_at(end);
		if (m->mapping && next && next->mapping) // virtual memory runs on
			return memory_find(&next, end, address + size - end);
		return violation(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %#lx run past the %zu bytes at %p", size, address, m->size, m->base);
	}
	return CUDA_SUCCESS;
}

CUresult memory_start(Memory **memory, uintptr_t address) {
	TRY(memory_find(memory, address, 0));
	if (!*memory || (uintptr_t)(*memory)->base != address || !(*memory)->object.owned)
		return violation(CUDA_ERROR_INVALID_VALUE, "%#lx is not the start of an allocation", address);
	return CUDA_SUCCESS;
}

// free_now does not wait for streams, as the header does not promise it.
static CUresult free_now(uintptr_t address, MemoryType type, MemoryType other_type) {
	Context *c;
	Memory *m;
	TRY(need_context(&c));
	if (allocation_at(address))
		return allocation_free(allocation_at(address), NULL);
	TRY(memory_start(&m, address));
	if (m->mapping || (m->pool ? type != DEVICE_MEMORY : m->type != type && m->type != other_type))
		return violation(CUDA_ERROR_INVALID_VALUE, "this call cannot free memory from %s", m->object.made_by);
	object_end(&m->object);
	memory_release(m);
	return released(c);
}

static CUresult allocate(void *address, MemoryType type, size_t size, unsigned flags) {
	CURRENT(c);
	Memory *m;
	TRY(memory_new(&m, type, c->device, size));
	m->object.context = c;
	m->flags = flags;
	memcpy(address, &m->base, sizeof m->base);
	return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
	ENTER();
	return allocate(address, DEVICE_MEMORY, size, 0);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
	ENTER();
	REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST);
	return allocate(address, MANAGED_MEMORY, size, flags);
}

CUresult cuMemFree_v2(CUdeviceptr address) {
	ENTER_RELEASE();
	return free_now(address, DEVICE_MEMORY, MANAGED_MEMORY);
}

CUresult cuMemAllocHost_v2(void **address, size_t size) {
	ENTER();
	return allocate(address, PINNED_MEMORY, size, 0);
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
	ENTER();
	note("flags=%u", flags);
	REQUIRE(flags < 8);
	return allocate(address, PINNED_MEMORY, size, flags);
}

CUresult cuMemFreeHost(void *address) {
	ENTER_RELEASE();
	return free_now((uintptr_t)address, PINNED_MEMORY, PINNED_MEMORY);
}

CUresult cuMemHostRegister_v2(void *address, size_t size, unsigned flags) {
	ENTER();
	CURRENT(c);
	note("size=%zu flags=%u", size, flags);
	REQUIRE(address && size > 0 && flags < 16);
	Memory *m = memory_add(REGISTERED_MEMORY, c->device, address, size);
	if (!m)
		return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
	m->object.context = c;
	m->flags = flags;
	return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *address) {
	ENTER_RELEASE();
	return free_now((uintptr_t)address, REGISTERED_MEMORY, REGISTERED_MEMORY);
}

static bool on_host(const Memory *m) { return m->type == PINNED_MEMORY || m->type == REGISTERED_MEMORY; }

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *device_address, void *address, unsigned flags) {
	ENTER();
	CURRENT(c);
	Memory *m;
	TRY(memory_find(&m, (uintptr_t)address, 0));
	REQUIRE(m && on_host(m) && flags == 0);
	*device_address = (uintptr_t)address;
	return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total) {
	ENTER();
	CURRENT(c);
	*available = c->device->memory - c->device->used;
	*total = c->device->memory;
	return CUDA_SUCCESS;
}

static const Memory *live_memory_at(uintptr_t address) {
	const Memory *m = memory_at(address);
	return m && !object_dead(&m->object) ? m : NULL;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *size, CUdeviceptr address) {
	ENTER();
	CURRENT(c);
	const Memory *m = live_memory_at(address);
	if (!m)
		return CUDA_ERROR_NOT_FOUND;
	if (base)
		*base = (uintptr_t)m->base;
	if (size)
		*size = m->size;
	return CUDA_SUCCESS;
}

// pointer_attribute gives the empty value if m is NULL.
static CUresult pointer_attribute(void *data, CUpointer_attribute attribute, const Memory *m, uintptr_t address) {
#define ANSWER(name, Type, value) case CU_POINTER_ATTRIBUTE_##name: *(Type *)data = m ? (value) : 0; return CUDA_SUCCESS
	switch (attribute) {
		ANSWER(CONTEXT, uintptr_t, m->object.context ? m->object.context->object.handle : 0);
		ANSWER(MEMORY_TYPE, unsigned, on_host(m) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
		ANSWER(DEVICE_POINTER, uintptr_t, address);
		ANSWER(HOST_POINTER, uintptr_t, m->type == DEVICE_MEMORY ? 0 : address);
		ANSWER(BUFFER_ID, unsigned long long, m->object.handle);
		ANSWER(IS_MANAGED, unsigned, m->type == MANAGED_MEMORY);
		ANSWER(RANGE_START_ADDR, uintptr_t, (uintptr_t)m->base);
		ANSWER(RANGE_SIZE, size_t, m->size);
		ANSWER(MEMPOOL_HANDLE, uintptr_t, m->pool ? m->pool->object.handle : 0);
	case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
		*(int *)data = m ? m->device->ordinal : CU_DEVICE_INVALID;
		return CUDA_SUCCESS;
	default:
		return violation(CUDA_ERROR_INVALID_VALUE, "the stand-in lacks pointer attribute %d", attribute);
	}
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr address) {
	ENTER();
	const Memory *m = live_memory_at(address);
	REQUIRE(m && (attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || m->type != DEVICE_MEMORY));
	return pointer_attribute(data, attribute, m, address);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **data, CUdeviceptr address) {
	ENTER();
	for (unsigned i = 0; i < count; i++)
		TRY(pointer_attribute(data[i], attributes[i], live_memory_at(address), address));
	return CUDA_SUCCESS;
}

CONTROL(read, void *destination, uintptr_t address, size_t size) {
	LOCKED();
	Memory *m;
	TRY(memory_find(&m, address, size));
	REQUIRE(m && m->usable);
	memcpy(destination, (void *)address, size);
	return 0;
}
