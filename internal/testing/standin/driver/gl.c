// Sharing with an OpenGL in which every name is an object: buffer n has n bytes,
// and image n is GL_RGBA8, n elements square, with 3 levels. Each mapping has new
// memory, whose contents are lost when it ends.
#include "array.h"

// cudaGL.h would need OpenGL's own header.
#pragma GCC visibility push(default)
CUresult cuGraphicsGLRegisterBuffer(CUgraphicsResource *, unsigned name, unsigned flags);
CUresult cuGraphicsGLRegisterImage(CUgraphicsResource *, unsigned name, unsigned target, unsigned flags);
CUresult cuGLGetDevices_v2(unsigned *count, CUdevice *, unsigned room, unsigned list);
#pragma GCC visibility pop

static __thread bool gl_current;
static bool gl_everywhere;
#define NEED_GL() do { if (!gl_current && !gl_everywhere) return CUDA_ERROR_INVALID_GRAPHICS_CONTEXT; } while (0)

// gl_current makes an OpenGL context, on the last device, current on this thread, or not.
CONTROL(gl_current, int current) {
	LOCKED();
	gl_current = current;
	return 0;
}

// gl_everywhere does so on every thread, for good.
CONTROL(gl_everywhere, void) {
	LOCKED();
	gl_everywhere = true;
	return 0;
}

typedef struct {
	Object object;
	Memory *memory; // of a buffer
	Mipmap *mipmap; // of an image
} GraphicsMapping;

typedef struct {
	Object object;
	unsigned name, flags;
	bool image;
	GraphicsMapping *mapping; // NULL while it is unmapped
	Mark unmapped;
} Graphics;

CUresult cuGLGetDevices_v2(unsigned *count, CUdevice *found, unsigned room, unsigned list) {
	ENTER();
	NEED_GL();
	REQUIRE(room > 0);
	*count = 1;
	*found = device_count - 1;
	return CUDA_SUCCESS;
}

static CUresult enrol(CUgraphicsResource *resource, unsigned name, bool image, unsigned flags) {
	CURRENT(c);
	NEED_GL();
	note("flags=%u", flags);
	Graphics *g = NEW(Graphics, c);
	*g = (Graphics){g->object, name, flags, image};
	*resource = HANDLE(g);
	return CUDA_SUCCESS;
}

CUresult cuGraphicsGLRegisterBuffer(CUgraphicsResource *resource, unsigned name, unsigned flags) {
	ENTER();
	return enrol(resource, name, false, flags);
}

CUresult cuGraphicsGLRegisterImage(CUgraphicsResource *resource, unsigned name, unsigned target, unsigned flags) {
	ENTER();
	note("target=%#x", target);
	return enrol(resource, name, true, flags);
}

CUresult cuGraphicsUnregisterResource(CUgraphicsResource resource) {
	ENTER_RELEASE();
	Context *c;
	TRY(need_context(&c));
	NEED_GL();
	USE(Graphics, g, resource);
	if (!c->device->fault && (g->mapping || !passed(g->unmapped)))
		violation(0, "the resource was still mapped, in stream order");
	object_end(&g->object);
	return released(c);
}

CUresult cuGraphicsMapResources(unsigned count, CUgraphicsResource *resources, CUstream stream) {
	ENTER();
	CURRENT(c);
	NEED_GL();
	STREAM(s, stream);
	REQUIRE(count == 1);
	USE(Graphics, g, *resources);
	if (g->mapping)
		return CUDA_ERROR_ALREADY_MAPPED;
	GraphicsMapping *m = NEW_PART(GraphicsMapping, c, &g->object);
	if (g->image) {
		unsigned flags = g->flags & CU_GRAPHICS_REGISTER_FLAGS_SURFACE_LDST ? CUDA_ARRAY3D_SURFACE_LDST : 0;
		TRY(mipmap_new(&m->mipmap, c, &m->object, (CUDA_ARRAY3D_DESCRIPTOR){g->name, g->name, 0, CU_AD_FORMAT_UNSIGNED_INT8, 4, flags}, 3));
	} else {
		TRY(memory_new(&m->memory, DEVICE_MEMORY, c->device, g->name));
		m->memory->object.owned = false;
		m->memory->object.parent = &m->object;
	}
	g->mapping = m;
	return submit_wait(s, g->unmapped);
}

typedef struct { Op op; GraphicsMapping *mapping; } Unmap;

static void run_unmap(Op *op) {
	GraphicsMapping *m = ((Unmap *)op)->mapping;
	if (m->mipmap)
		mipmap_release(m->mipmap);
	else
		memory_release(m->memory);
}

#define MAPPED(g, resource) CURRENT(c); USE(Graphics, g, resource); if (!g->mapping) return CUDA_ERROR_NOT_MAPPED

CUresult cuGraphicsUnmapResources(unsigned count, CUgraphicsResource *resources, CUstream stream) {
	ENTER_RELEASE();
	NEED_GL();
	REQUIRE(count == 1);
	MAPPED(g, *resources);
	STREAM(s, stream);
	note("on=%#lx", (uintptr_t)stream);
	Unmap *u = NEW_OP(Unmap, 0, run_unmap);
	u->mapping = g->mapping;
	object_end(&g->mapping->object);
	g->mapping = NULL;
	TRY(submit(s, &u->op));
	g->unmapped = stream_end(s);
	return released(c);
}

CUresult cuGraphicsResourceGetMappedPointer_v2(CUdeviceptr *address, size_t *size, CUgraphicsResource resource) {
	ENTER();
	MAPPED(g, resource);
	if (g->image)
		return CUDA_ERROR_NOT_MAPPED_AS_POINTER;
	*address = (uintptr_t)g->mapping->memory->base;
	*size = g->mapping->memory->size;
	return CUDA_SUCCESS;
}

CUresult cuGraphicsSubResourceGetMappedArray(CUarray *array, CUgraphicsResource resource, unsigned layer, unsigned level) {
	ENTER();
	MAPPED(g, resource);
	if (!g->image)
		return CUDA_ERROR_NOT_MAPPED_AS_ARRAY;
	REQUIRE(layer == 0 && level < g->mapping->mipmap->count);
	*array = HANDLE(g->mapping->mipmap->levels[level]);
	return CUDA_SUCCESS;
}

CUresult cuGraphicsResourceGetMappedMipmappedArray(CUmipmappedArray *mipmap, CUgraphicsResource resource) {
	ENTER();
	MAPPED(g, resource);
	if (!g->image)
		return CUDA_ERROR_NOT_MAPPED_AS_ARRAY;
	*mipmap = HANDLE(g->mapping->mipmap);
	return CUDA_SUCCESS;
}
