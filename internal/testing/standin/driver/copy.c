// Copies and fills.
#include "graph.h"

// A Side is one end of a copy.
typedef struct { uintptr_t address; CUmemorytype type; size_t pitch; } Side;
#define ON_HOST(address) ((Side){(uintptr_t)(address), CU_MEMORYTYPE_HOST, 0})
#define ON_DEVICE(address) ((Side){address, CU_MEMORYTYPE_DEVICE, 0})
#define ANYWHERE(address) ((Side){address, CU_MEMORYTYPE_UNIFIED, 0})

// find_side gives NULL for ordinary host memory.
static CUresult find_side(Memory **memory, Side side, size_t width, size_t height) {
	REQUIRE(side.address && (height == 1 || side.pitch >= width));
	TRY(memory_find(memory, side.address, (height - 1) * side.pitch + width));
	if (side.type == CU_MEMORYTYPE_DEVICE && !*memory)
		return violation(CUDA_ERROR_INVALID_VALUE, "%#lx is not a device address", side.address);
	if (side.type == CU_MEMORYTYPE_HOST && *memory && (*memory)->type == DEVICE_MEMORY)
		return violation(CUDA_ERROR_INVALID_VALUE, "%#lx is not a host address", side.address);
	return CUDA_SUCCESS;
}

typedef struct {
	Op op;
	Side to, from;
	size_t width, height;
	char staged[];
} Copy;

static void copy_rows(Side to, Side from, size_t width, size_t height) {
	for (size_t row = 0; row < height; row++)
		memmove((char *)to.address + row * to.pitch, (char *)from.address + row * from.pitch, width);
}

static void run_copy(Op *op) {
	Copy *c = (Copy *)op;
	copy_rows(c->to, c->from, c->width, c->height);
}

static const char *describe(const Memory *m) {
	return !m ? "pageable" : m->type == DEVICE_MEMORY ? "device" : m->type == MANAGED_MEMORY ? "managed" : "pinned";
}

// As in the real driver, a call is done with ordinary host memory when it
// returns, and with any other memory only when the stream gets there.
static CUresult copy(CUstream stream, Side to, Side from, size_t width, size_t height, bool wait) {
	STREAM(s, stream);
	if (width == 0 || height == 0)
		return CUDA_SUCCESS;
	Memory *target, *source;
	TRY(find_side(&target, to, width, height));
	TRY(find_side(&source, from, width, height));
	note("size=%zu from=%s to=%s", width * height, describe(source), describe(target));
	if (capturing(s) && height == 1)
		return capture_node(s, &(CUgraphNodeParams){CU_GRAPH_NODE_TYPE_MEMCPY, .memcpy.copyParams = {
			.srcMemoryType = CU_MEMORYTYPE_UNIFIED, .srcDevice = from.address,
			.dstMemoryType = CU_MEMORYTYPE_UNIFIED, .dstDevice = to.address, .WidthInBytes = width, .Height = 1, .Depth = 1}});
	Copy *c = NEW_OP(Copy, source ? 0 : width * height, run_copy);
	*c = (Copy){c->op, to, from, width, height};
	if (!source) {
		c->from = (Side){(uintptr_t)c->staged, CU_MEMORYTYPE_HOST, width};
		copy_rows(c->from, from, width, height);
	}
	op_use(&c->op, target);
	op_use(&c->op, source);
	TRY(submit(s, &c->op));
	if (!wait && target)
		return CUDA_SUCCESS;
	await(stream_end(s));
	return s->object.context->device->fault;
}

CUresult copy_linear(CUstream stream, CUdeviceptr to, CUdeviceptr from, size_t size) {
	return copy(stream, ANYWHERE(to), ANYWHERE(from), size, 1, false);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
	ENTER();
	return copy_linear(stream, to, from, size);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
	ENTER();
	return copy(stream, ON_DEVICE(to), ON_HOST(from), size, 1, false);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream) {
	ENTER();
	return copy(stream, ON_HOST(to), ON_DEVICE(from), size, 1, false);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
	ENTER();
	return copy(stream, ON_DEVICE(to), ON_DEVICE(from), size, 1, false);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
	ENTER();
	return copy(NULL, ANYWHERE(to), ANYWHERE(from), size, 1, true);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
	ENTER();
	return copy(NULL, ON_DEVICE(to), ON_HOST(from), size, 1, true);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
	ENTER();
	return copy(NULL, ON_HOST(to), ON_DEVICE(from), size, 1, true);
}

static Side side_2d(CUmemorytype type, const void *host, CUdeviceptr device, size_t x, size_t y, size_t pitch) {
	return (Side){(type == CU_MEMORYTYPE_HOST ? (uintptr_t)host : device) + y * pitch + x, type, pitch};
}

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *c, CUstream stream) {
	ENTER();
	if (c->srcMemoryType == CU_MEMORYTYPE_ARRAY || c->dstMemoryType == CU_MEMORYTYPE_ARRAY)
		return violation(CUDA_ERROR_NOT_SUPPORTED, "the stand-in copies no arrays with this call");
	return copy(stream, side_2d(c->dstMemoryType, c->dstHost, c->dstDevice, c->dstXInBytes, c->dstY, c->dstPitch),
		side_2d(c->srcMemoryType, c->srcHost, c->srcDevice, c->srcXInBytes, c->srcY, c->srcPitch), c->WidthInBytes, c->Height, false);
}

typedef struct {
	Op op;
	Side to;
	size_t element, width, height; // in bytes, elements and rows
	unsigned value;
} Fill;

static void run_fill(Op *op) {
	Fill *f = (Fill *)op;
	for (size_t row = 0; row < f->height; row++)
		for (size_t i = 0; i < f->width; i++)
			memcpy((char *)f->to.address + row * f->to.pitch + i * f->element, &f->value, f->element);
}

CUresult fill_rows(CUstream stream, CUdeviceptr address, size_t pitch, unsigned value, size_t element, size_t width, size_t height) {
	STREAM(s, stream);
	if (width == 0 || height == 0)
		return CUDA_SUCCESS;
	REQUIRE(address % element == 0 && pitch % element == 0);
	Side to = {address, CU_MEMORYTYPE_DEVICE, pitch};
	Memory *target;
	TRY(find_side(&target, to, width * element, height));
	if (capturing(s))
		return capture_node(s, &(CUgraphNodeParams){CU_GRAPH_NODE_TYPE_MEMSET, .memset = {address, pitch, value, element, width, height}});
	Fill *f = NEW_OP(Fill, 0, run_fill);
	*f = (Fill){f->op, to, element, width, height, value};
	op_use(&f->op, target);
	return submit(s, &f->op);
}

#define MEMSETS(bits, Type) \
	CUresult cuMemsetD##bits##Async(CUdeviceptr address, Type value, size_t count, CUstream stream) { \
		ENTER(); \
		return fill_rows(stream, address, 0, value, sizeof value, count, 1); \
	} \
	CUresult cuMemsetD2D##bits##Async(CUdeviceptr address, size_t pitch, Type value, size_t width, size_t height, CUstream stream) { \
		ENTER(); \
		return fill_rows(stream, address, pitch, value, sizeof value, width, height); \
	}

MEMSETS(8, unsigned char)
MEMSETS(16, unsigned short)
MEMSETS(32, unsigned)
