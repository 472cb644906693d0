// Virtual memory. Physical memory is a file in memory, which ends with its properties.
#include "standin.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define ARENA_SIZE ((size_t)1 << 41)
enum { MINIMUM = 64 << 10, RECOMMENDED = 2 << 20, GAP = 1 << 30, CHUNK_MAGIC = 0x9010 };

typedef struct { Object object; uintptr_t start; size_t size; } Reservation;
typedef struct { int magic; size_t size; CUmemAllocationProp props; } Trailer;
typedef struct { Object object; int file; Trailer about; bool imported; } Chunk;
typedef struct Mapping { Chunk *chunk; CUmemAccess_flags access[MAX_DEVICES]; } Mapping;

static uintptr_t arena;
static bool ignore_hints;

CONTROL(ignore_address_hints, int ignore) {
	LOCKED();
	ignore_hints = ignore;
	return 0;
}

static Reservation *reservation_in(uintptr_t start, size_t size) {
	EACH(Reservation, r)
		if (r->start < start + size && start < r->start + r->size)
			return r;
	return NULL;
}

// Reservations are a GAP apart, which a hint can claim.
CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint, unsigned long long flags) {
	ENTER();
	note("size=%zu", size);
	REQUIRE(size > 0 && size % MINIMUM == 0 && hint % MINIMUM == 0 && (alignment & (alignment - 1)) == 0 && flags == 0);
	if (!arena)
		arena = (uintptr_t)mmap(NULL, ARENA_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (arena == (uintptr_t)MAP_FAILED || size > ARENA_SIZE)
		return CUDA_ERROR_OUT_OF_MEMORY;
	uintptr_t start = hint;
	if (ignore_hints || hint < arena || reservation_in(hint, size)) {
		start = arena;
		EACH(Reservation, r)
			if (r->start + r->size + GAP > start)
				start = r->start + r->size + GAP;
		start = ROUND_UP(start, alignment > RECOMMENDED ? alignment : RECOMMENDED);
	}
	if (start + size > arena + ARENA_SIZE)
		return CUDA_ERROR_OUT_OF_MEMORY;
	Reservation *r = NEW(Reservation, NULL);
	*address = r->start = start;
	r->size = size;
	return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
	ENTER_RELEASE();
	Reservation *r = reservation_in(address, size);
	if (!r || r->start != address || r->size != size)
		return violation(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %#llx are not a reservation", size, address);
	EACH(Memory, m)
		if ((uintptr_t)m->base - address < size)
			return violation(CUDA_ERROR_INVALID_VALUE, "the reservation at %#llx is still mapped", address);
	object_end(&r->object);
	return released(NULL);
}

static CUresult check_properties(const CUmemAllocationProp *props) {
	REQUIRE(props->type == CU_MEM_ALLOCATION_TYPE_PINNED);
	REQUIRE(props->location.type != CU_MEM_LOCATION_TYPE_HOST || (SINCE(13, 0) && !props->requestedHandleTypes));
	return location_check(props->location);
}

CUresult cuMemGetAllocationGranularity(size_t *size, const CUmemAllocationProp *props, CUmemAllocationGranularity_flags option) {
	ENTER();
	TRY(check_properties(props));
	*size = option == CU_MEM_ALLOC_GRANULARITY_MINIMUM ? MINIMUM : RECOMMENDED;
	return CUDA_SUCCESS;
}

static bool on_device(const Chunk *c) { return c->about.props.location.type == CU_MEM_LOCATION_TYPE_DEVICE; }

static Device *device_of(const Chunk *c) { return &devices[on_device(c) ? c->about.props.location.id : 0]; }

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *props, unsigned long long flags) {
	ENTER();
	note("size=%zu rdma=%d", size, props->allocFlags.gpuDirectRDMACapable);
	TRY(check_properties(props));
	REQUIRE(size > 0 && size % MINIMUM == 0 && flags == 0);
	if (size > devices[0].memory)
		return CUDA_ERROR_OUT_OF_MEMORY;
	Chunk *c = NEW(Chunk, NULL);
	c->about = (Trailer){CHUNK_MAGIC, size, *props};
	c->file = memfd_create("chunk", MFD_CLOEXEC);
	if (pwrite(c->file, &c->about, sizeof c->about, size) != sizeof c->about)
		abort();
	*handle = c->object.handle;
	return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
	ENTER_RELEASE();
	USE(Chunk, c, handle);
	close(c->file);
	object_end(&c->object);
	return released(NULL);
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags) {
	ENTER();
	USE(Chunk, c, handle);
	REQUIRE(offset == 0 && flags == 0 && address % MINIMUM == 0);
	if (size != c->about.size)
		return CUDA_ERROR_NOT_SUPPORTED;
	Reservation *r = reservation_in(address, 1);
	if (!r || address + size > r->start + r->size)
		return violation(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %#llx are not within one reservation", size, address);
	Memory *m = memory_add(on_device(c) ? DEVICE_MEMORY : PINNED_MEMORY, device_of(c), (void *)address, size);
	if (!m)
		return violation(CUDA_ERROR_INVALID_VALUE, "%#llx is mapped already", address);
	if (mmap(m->base, size, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_SHARED, c->file, 0) == MAP_FAILED)
		abort();
	m->mapping = calloc(1, sizeof *m->mapping);
	m->mapping->chunk = c;
	m->usable = false; // until someone has access
	return CUDA_SUCCESS;
}

static CUresult whole_mapping(Memory **m, CUdeviceptr address, size_t size) {
	TRY(memory_start(m, address));
	if (!(*m)->mapping || (*m)->size != size)
		return violation(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %#llx are not one mapping", size, address);
	return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
	ENTER_RELEASE();
	Memory *m;
	TRY(whole_mapping(&m, address, size));
	mmap(m->base, size, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	object_end(&m->object);
	memory_release(m);
	return released(NULL);
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *changes, size_t count) {
	ENTER();
	Memory *m;
	TRY(whole_mapping(&m, address, size));
	for (size_t i = 0; i < count; i++) {
		CUmemLocation from = changes[i].location;
		TRY(location_check(from));
		if (from.type != CU_MEM_LOCATION_TYPE_DEVICE) {
			REQUIRE(from.type == m->mapping->chunk->about.props.location.type);
			continue;
		}
		if (changes[i].flags && m->type == DEVICE_MEMORY && from.id != m->device->ordinal && !m->device->peers[from.id])
			return CUDA_ERROR_INVALID_DEVICE;
		m->mapping->access[from.id] = changes[i].flags;
	}
	m->usable = true;
	return CUDA_SUCCESS;
}

CUresult cuMemGetAccess(unsigned long long *flags, const CUmemLocation *from, CUdeviceptr address) {
	ENTER();
	Memory *m = memory_at(address);
	REQUIRE(m && m->mapping && from->type == CU_MEM_LOCATION_TYPE_DEVICE);
	DEVICE(d, from->id);
	*flags = m->mapping->access[d->ordinal];
	return CUDA_SUCCESS;
}

// A fabric handle is the chunk's own, so it works only within the process.
CUresult cuMemExportToShareableHandle(void *out, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type, unsigned long long flags) {
	ENTER();
	USE(Chunk, c, handle);
	REQUIRE(!c->imported && type && type == c->about.props.requestedHandleTypes && flags == 0);
	if (type == CU_MEM_HANDLE_TYPE_FABRIC) {
		memset(out, 0, sizeof(CUmemFabricHandle));
		memcpy(out, &handle, sizeof handle);
	} else {
		*(int *)out = dup(c->file);
	}
	return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *name, CUmemAllocationHandleType type) {
	ENTER();
	int file = (intptr_t)name;
	if (type == CU_MEM_HANDLE_TYPE_FABRIC) {
		file = -1;
		EACH(Chunk, c)
			if (memcmp(name, &c->object.handle, sizeof c->object.handle) == 0)
				file = c->file;
	}
	struct stat status;
	Trailer about;
	REQUIRE(fstat(file, &status) == 0 && pread(file, &about, sizeof about, status.st_size - sizeof about) == sizeof about);
	REQUIRE(about.magic == CHUNK_MAGIC && about.props.requestedHandleTypes == type);
	Chunk *c = NEW(Chunk, NULL);
	*c = (Chunk){c->object, fcntl(file, F_DUPFD_CLOEXEC, 0), about, true};
	*handle = c->object.handle;
	return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *props, CUmemGenericAllocationHandle handle) {
	ENTER();
	USE(Chunk, c, handle);
	*props = c->about.props;
	return CUDA_SUCCESS;
}
