// Pools and events between processes. A shareable pool is a file in memory, so
// two processes do see the same bytes. An imported event is always done.
#include "standin.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { POOL_MAGIC = 0x9001, POINTER_MAGIC, EVENT_MAGIC };

// PoolHeader is the first page of a pool's file.
typedef struct { int magic; MemoryType type; CUmemLocation location; } PoolHeader;
typedef struct { size_t magic, offset, size; } PointerToken;
typedef struct { size_t magic, process, handle; } EventToken;

CUresult pool_share(Pool *p) {
	PoolHeader header = {POOL_MAGIC, p->type, p->location};
	p->file = memfd_create("pool", MFD_CLOEXEC);
	p->shareable = true;
	return write(p->file, &header, sizeof header) == sizeof header ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

static void map_file(const Pool *p, Memory *m) {
	if (mmap(m->base, m->size, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_SHARED, p->file, m->offset) == MAP_FAILED)
		abort();
}

void pool_back(Pool *p, Memory *m) {
	m->offset = ROUND_UP(lseek(p->file, 0, SEEK_END), getpagesize());
	if (ftruncate(p->file, m->offset + m->size) != 0)
		abort();
	map_file(p, m);
}

CUresult cuMemPoolExportToShareableHandle(void *out, CUmemoryPool pool, CUmemAllocationHandleType type, unsigned long long flags) {
	ENTER();
	USE(Pool, p, pool);
	REQUIRE(p->shareable && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0);
	*(int *)out = dup(p->file);
	return CUDA_SUCCESS;
}

CUresult cuMemPoolImportFromShareableHandle(CUmemoryPool *pool, void *file, CUmemAllocationHandleType type, unsigned long long flags) {
	ENTER();
	PoolHeader header;
	REQUIRE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0);
	REQUIRE(pread((intptr_t)file, &header, sizeof header, 0) == sizeof header && header.magic == POOL_MAGIC);
	TRY(location_check(header.location));
	Pool *p = pool_init(NEW(Pool, NULL), header.type, header.location);
	p->file = fcntl((intptr_t)file, F_DUPFD_CLOEXEC, 0);
	p->imported = true;
	*pool = HANDLE(p);
	return CUDA_SUCCESS;
}

CUresult cuMemPoolExportPointer(CUmemPoolPtrExportData *data, CUdeviceptr address) {
	ENTER();
	Memory *m;
	TRY(memory_start(&m, address));
	REQUIRE(m->pool && m->pool->shareable);
	PointerToken token = {POINTER_MAGIC, m->offset, m->size};
	memset(data, 0, sizeof *data);
	memcpy(data, &token, sizeof token);
	return CUDA_SUCCESS;
}

// As in the real driver, a second import gives the same address and is not counted.
CUresult cuMemPoolImportPointer(CUdeviceptr *address, CUmemoryPool pool, CUmemPoolPtrExportData *data) {
	ENTER();
	USE(Pool, p, pool);
	PointerToken token;
	memcpy(&token, data, sizeof token);
	REQUIRE(p->imported && token.magic == POINTER_MAGIC);
	Memory *m = NULL;
	EACH(Memory, other)
		if (other->pool == p && other->offset == token.offset)
			m = other;
	if (!m) {
		TRY(memory_new(&m, p->type, p->device, token.size));
		m->pool = p;
		m->offset = token.offset;
		map_file(p, m);
	}
	*address = (uintptr_t)m->base;
	return CUDA_SUCCESS;
}

CUresult cuIpcGetEventHandle(CUipcEventHandle *handle, CUevent event) {
	ENTER();
	USE(Event, e, event);
	if (!(e->flags & CU_EVENT_INTERPROCESS))
		return CUDA_ERROR_INVALID_HANDLE;
	EventToken token = {EVENT_MAGIC, getpid(), e->object.handle};
	memset(handle, 0, sizeof *handle);
	memcpy(handle, &token, sizeof token);
	return CUDA_SUCCESS;
}

CUresult cuIpcOpenEventHandle(CUevent *event, CUipcEventHandle handle) {
	ENTER();
	CURRENT(c);
	EventToken token;
	memcpy(&token, &handle, sizeof token);
	REQUIRE(token.magic == EVENT_MAGIC);
	if (token.process == (size_t)getpid())
		return CUDA_ERROR_INVALID_CONTEXT;
	Event *e = NEW(Event, c);
	e->flags = CU_EVENT_DISABLE_TIMING;
	*event = HANDLE(e);
	return CUDA_SUCCESS;
}
