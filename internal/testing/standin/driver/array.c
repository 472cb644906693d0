// Arrays, mipmaps, and the texture and surface objects over them, which sample nothing.
#include "array.h"

#define AT_LEAST_ONE(n) ((n) ? (n) : 1)

static size_t element_size(CUarray_format format, unsigned channels) {
	if (channels != 1 && channels != 2 && channels != 4)
		return 0;
	switch (format) {
	case CU_AD_FORMAT_UNSIGNED_INT8: case CU_AD_FORMAT_SIGNED_INT8: case CU_AD_FORMAT_UNORM_INT8X4:
		return channels;
	case CU_AD_FORMAT_UNSIGNED_INT16: case CU_AD_FORMAT_SIGNED_INT16: case CU_AD_FORMAT_HALF:
		return 2 * channels;
	case CU_AD_FORMAT_UNSIGNED_INT32: case CU_AD_FORMAT_SIGNED_INT32: case CU_AD_FORMAT_FLOAT:
		return 4 * channels;
	default:
		return 0;
	}
}

static size_t row_size(const CUDA_ARRAY3D_DESCRIPTOR *d) { return d->Width * element_size(d->Format, d->NumChannels); }

static CUresult array_new(Array **array, Context *c, Object *parent, const CUDA_ARRAY3D_DESCRIPTOR *d) {
	REQUIRE(row_size(d) > 0 && (d->Height > 0 || d->Depth == 0));
	Memory *m;
	TRY(memory_new(&m, DEVICE_MEMORY, c->device, row_size(d) * AT_LEAST_ONE(d->Height) * AT_LEAST_ONE(d->Depth)));
	Array *a = *array = parent ? NEW_PART(Array, c, parent) : NEW(Array, c);
	a->descriptor = *d;
	a->memory = m;
	m->object.owned = false;
	m->object.parent = &a->object;
	return CUDA_SUCCESS;
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *d) {
	ENTER();
	CURRENT(c);
	Array *a;
	TRY(array_new(&a, c, NULL, d));
	note("flags=%u", d->Flags);
	*array = HANDLE(a);
	return CUDA_SUCCESS;
}

CUresult cuArray3DGetDescriptor_v2(CUDA_ARRAY3D_DESCRIPTOR *d, CUarray array) {
	ENTER();
	CURRENT(c);
	USE(Array, a, array);
	*d = a->descriptor;
	return CUDA_SUCCESS;
}

// end destroys an object of the current context. It does not wait for streams,
// as the header does not promise it.
static CUresult end(Object *o) {
	Context *c;
	TRY(need_context(&c));
	if (!o->owned || o->context != c)
		return violation(CUDA_ERROR_INVALID_VALUE, "this %s, from %s, is not the current context's to destroy", o->kind, o->made_by);
	object_end(o);
	return CUDA_SUCCESS;
}

CUresult cuArrayDestroy(CUarray array) {
	ENTER_RELEASE();
	USE(Array, a, array);
	TRY(end(&a->object));
	memory_release(a->memory);
	return released(a->object.context);
}

static size_t halve(size_t extent) { return extent > 1 ? extent / 2 : extent; }

CUresult mipmap_new(Mipmap **mipmap, Context *c, Object *parent, CUDA_ARRAY3D_DESCRIPTOR d, unsigned count) {
	REQUIRE(count >= 1 && count <= MAX_LEVELS);
	Mipmap *m = *mipmap = parent ? NEW_PART(Mipmap, c, parent) : NEW(Mipmap, c);
	for (; m->count < count; m->count++) {
		CUresult status = array_new(&m->levels[m->count], c, &m->object, &d);
		if (status) {
			mipmap_release(m);
			object_end(&m->object);
			return status;
		}
		d.Width = halve(d.Width), d.Height = halve(d.Height), d.Depth = halve(d.Depth);
	}
	return CUDA_SUCCESS;
}

void mipmap_release(Mipmap *m) {
	for (unsigned i = 0; i < m->count; i++)
		memory_release(m->levels[i]->memory);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *mipmap, const CUDA_ARRAY3D_DESCRIPTOR *d, unsigned count) {
	ENTER();
	CURRENT(c);
	Mipmap *m;
	TRY(mipmap_new(&m, c, NULL, *d, count));
	*mipmap = HANDLE(m);
	return CUDA_SUCCESS;
}

CUresult cuMipmappedArrayGetLevel(CUarray *array, CUmipmappedArray mipmap, unsigned level) {
	ENTER();
	CURRENT(c);
	USE(Mipmap, m, mipmap);
	REQUIRE(level < m->count);
	*array = HANDLE(m->levels[level]);
	return CUDA_SUCCESS;
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray mipmap) {
	ENTER_RELEASE();
	USE(Mipmap, m, mipmap);
	TRY(end(&m->object));
	mipmap_release(m);
	return released(m->object.context);
}

CUresult cuMemcpy3DAsync_v2(const CUDA_MEMCPY3D *p, CUstream stream) {
	ENTER();
	CURRENT(c);
	bool in = p->dstMemoryType == CU_MEMORYTYPE_ARRAY;
	USE(Array, a, in ? p->dstArray : p->srcArray);
	const CUDA_ARRAY3D_DESCRIPTOR *d = &a->descriptor;
	if (p->WidthInBytes != row_size(d) || p->Height != AT_LEAST_ONE(d->Height) || p->Depth != AT_LEAST_ONE(d->Depth) ||
		(in ? p->srcPitch : p->dstPitch) != p->WidthInBytes || (in ? p->srcHeight : p->dstHeight) != p->Height)
		return violation(CUDA_ERROR_NOT_SUPPORTED, "the stand-in copies only between whole arrays and packed memory");
	CUmemorytype type = in ? p->srcMemoryType : p->dstMemoryType;
	uintptr_t other = type == CU_MEMORYTYPE_HOST ? (uintptr_t)(in ? p->srcHost : p->dstHost) : in ? p->srcDevice : p->dstDevice;
	const Memory *m = memory_at(other);
	if (type != CU_MEMORYTYPE_UNIFIED && (type == CU_MEMORYTYPE_DEVICE) != (m && m->type == DEVICE_MEMORY))
		return violation(CUDA_ERROR_INVALID_VALUE, "%#lx is not of memory type %d", other, type);
	uintptr_t array = (uintptr_t)a->memory->base;
	return copy_linear(stream, in ? array : other, in ? other : array, a->memory->size);
}

CUresult cuDeviceGetTexture1DLinearMaxWidth(size_t *width, CUarray_format format, unsigned channels, CUdevice ordinal) {
	ENTER();
	DEVICE(d, ordinal);
	REQUIRE(element_size(format, channels));
	*width = ATTRIBUTE(d, MAXIMUM_TEXTURE1D_LINEAR_WIDTH);
	return CUDA_SUCCESS;
}

typedef struct { Object object; } Texture;
typedef struct { Object object; } Surface;

static CUresult check_memory(const Context *c, CUdeviceptr address, size_t size) {
	Memory *m;
	TRY(memory_find(&m, address, size));
	REQUIRE(m && size > 0 && address % ATTRIBUTE(c->device, TEXTURE_ALIGNMENT) == 0);
	return CUDA_SUCCESS;
}

static CUresult check_resource(const Context *c, const CUDA_RESOURCE_DESC *r) {
	switch (r->resType) {
	case CU_RESOURCE_TYPE_ARRAY:
		return object_find("Array", (uintptr_t)r->res.array.hArray) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
	case CU_RESOURCE_TYPE_MIPMAPPED_ARRAY:
		return object_find("Mipmap", (uintptr_t)r->res.mipmap.hMipmappedArray) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
	case CU_RESOURCE_TYPE_LINEAR:
		note("format=%#x,%u size=%zu", r->res.linear.format, r->res.linear.numChannels, r->res.linear.sizeInBytes);
		return check_memory(c, r->res.linear.devPtr, r->res.linear.sizeInBytes);
	default:
		note("format=%#x,%u shape=%zux%zu pitch=%zu", r->res.pitch2D.format, r->res.pitch2D.numChannels,
			r->res.pitch2D.width, r->res.pitch2D.height, r->res.pitch2D.pitchInBytes);
		return check_memory(c, r->res.pitch2D.devPtr, r->res.pitch2D.pitchInBytes * r->res.pitch2D.height);
	}
}

CUresult cuTexObjectCreate(CUtexObject *texture, const CUDA_RESOURCE_DESC *r, const CUDA_TEXTURE_DESC *t, const CUDA_RESOURCE_VIEW_DESC *view) {
	ENTER();
	CURRENT(c);
	TRY(check_resource(c, r));
	note("address=%d,%d,%d filters=%d,%d flags=%#x anisotropy=%u bias=%g levels=%g,%g border=%g,%g,%g,%g",
		t->addressMode[0], t->addressMode[1], t->addressMode[2], t->filterMode, t->mipmapFilterMode, t->flags, t->maxAnisotropy,
		t->mipmapLevelBias, t->minMipmapLevelClamp, t->maxMipmapLevelClamp,
		t->borderColor[0], t->borderColor[1], t->borderColor[2], t->borderColor[3]);
	*texture = NEW(Texture, c)->object.handle;
	return CUDA_SUCCESS;
}

CUresult cuTexObjectDestroy(CUtexObject texture) {
	ENTER_RELEASE();
	USE(Texture, t, texture);
	TRY(end(&t->object));
	return released(t->object.context);
}

CUresult cuSurfObjectCreate(CUsurfObject *surface, const CUDA_RESOURCE_DESC *r) {
	ENTER();
	CURRENT(c);
	REQUIRE(r->resType == CU_RESOURCE_TYPE_ARRAY);
	USE(Array, a, r->res.array.hArray);
	REQUIRE(a->descriptor.Flags & CUDA_ARRAY3D_SURFACE_LDST);
	*surface = NEW(Surface, c)->object.handle;
	return CUDA_SUCCESS;
}

CUresult cuSurfObjectDestroy(CUsurfObject surface) {
	ENTER_RELEASE();
	USE(Surface, s, surface);
	TRY(end(&s->object));
	return released(s->object.context);
}
