// Green contexts and the resources that they are made of.
#include "standin.h"

enum { SM_UNIT = 8 };

typedef struct Green {
	Object object;
	Context *context;
} Green;

typedef struct {
	Object object;
	int device;
	unsigned sms;
} Descriptor;

// What the driver keeps in the private bytes of a resource.
typedef struct { char valid, device, from_split; } Origin;
#define ORIGIN(resource) ((Origin *)(resource)->_internal_padding)

static CUdevResource sm_resource(int device, unsigned sms, bool from_split) {
	CUdevResource r = {.type = CU_DEV_RESOURCE_TYPE_SM, .sm.smCount = sms};
	if (SINCE(13, 0))
		r.sm.minSmPartitionSize = r.sm.smCoscheduledAlignment = SM_UNIT;
	*ORIGIN(&r) = (Origin){true, (char)device, from_split};
	return r;
}

static CUresult get_resource(Device *d, unsigned sms, CUdevResource *r, CUdevResourceType type) {
	if (type == CU_DEV_RESOURCE_TYPE_SM) {
		*r = sm_resource(d->ordinal, sms, false);
	} else if (type == CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG && SINCE(13, 1)) {
		*r = (CUdevResource){.type = type, .wqConfig = {.device = d->ordinal, .wqConcurrencyLimit = 8}};
	} else if (type == CU_DEV_RESOURCE_TYPE_WORKQUEUE && SINCE(13, 1)) {
		*r = (CUdevResource){.type = type};
	} else {
		return CUDA_ERROR_INVALID_RESOURCE_TYPE;
	}
	return CUDA_SUCCESS;
}

static CUresult check_splittable(const CUdevResource *input) {
	if (input->type != CU_DEV_RESOURCE_TYPE_SM)
		return CUDA_ERROR_INVALID_RESOURCE_TYPE;
	if (!ORIGIN(input)->valid)
		return violation(CUDA_ERROR_INVALID_VALUE, "the resource did not come from the driver");
	return ORIGIN(input)->from_split ? CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION : CUDA_SUCCESS;
}

static void set_remainder(CUdevResource *remainder, const CUdevResource *input, unsigned sms) {
	if (remainder)
		*remainder = sms ? sm_resource(ORIGIN(input)->device, sms, true) : (CUdevResource){0};
}

#if SINCE(12, 4)
CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource *resource, CUdevResourceType type) {
	ENTER();
	DEVICE(d, device);
	return get_resource(d, ATTRIBUTE(d, MULTIPROCESSOR_COUNT), resource, type);
}

CUresult cuCtxGetDevResource(CUcontext context, CUdevResource *resource, CUdevResourceType type) {
	ENTER();
	USE(Context, c, context);
	return get_resource(c->device, c->sms, resource, type);
}

CUresult cuGreenCtxGetDevResource(CUgreenCtx green, CUdevResource *resource, CUdevResourceType type) {
	ENTER();
	USE(Green, g, green);
	return get_resource(g->context->device, g->context->sms, resource, type);
}

CUresult cuDevSmResourceSplitByCount(CUdevResource *result, unsigned *groups, const CUdevResource *input,
	CUdevResource *remainder, unsigned flags, unsigned min_count) {
	ENTER();
	TRY(check_splittable(input));
	REQUIRE(min_count <= input->sm.smCount && (!result || *groups > 0));
	unsigned unit = flags & CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING ? 2 : SM_UNIT;
	unsigned size = MIN(min_count ? ROUND_UP(min_count, unit) : unit, input->sm.smCount);
	unsigned possible = input->sm.smCount / size;
	*groups = result ? MIN(*groups, possible) : possible;
	for (unsigned i = 0; result && i < *groups; i++)
		result[i] = sm_resource(ORIGIN(input)->device, size, true);
	set_remainder(remainder, input, input->sm.smCount - *groups * size);
	return CUDA_SUCCESS;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc *descriptor, CUdevResource *resources, unsigned count) {
	ENTER();
	REQUIRE(count > 0);
	Descriptor *d = NEW_PART(Descriptor, NULL, NULL);
	d->device = -1;
	for (CUdevResource *r = resources; r < resources + count; r++) {
		if (r->type == CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG && SINCE(13, 1)) {
			note("concurrency=%u scope=%d", r->wqConfig.wqConcurrencyLimit, r->wqConfig.sharingScope);
			continue;
		}
		if (r->type != CU_DEV_RESOURCE_TYPE_SM)
			return CUDA_ERROR_INVALID_RESOURCE_TYPE;
		if (!ORIGIN(r)->valid)
			return violation(CUDA_ERROR_INVALID_VALUE, "the resource did not come from the driver");
		if (d->device >= 0 && d->device != ORIGIN(r)->device)
			return CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;
		d->device = ORIGIN(r)->device;
		d->sms += r->sm.smCount;
	}
	*descriptor = HANDLE(d);
	return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx *green, CUdevResourceDesc descriptor, CUdevice device, unsigned flags) {
	ENTER();
	DEVICE(d, device);
	USE(Descriptor, resources, descriptor);
	REQUIRE(flags == CU_GREEN_CTX_DEFAULT_STREAM && (resources->device < 0 || resources->device == device));
	Context *primary = primary_retain(d);
	Green *g = NEW(Green, primary);
	g->context = NEW_PART(Context, NULL, &g->object);
	g->context->device = d;
	g->context->green = g;
	g->context->sms = resources->sms ? resources->sms : primary->sms;
	*green = HANDLE(g);
	return CUDA_SUCCESS;
}

CUresult cuGreenCtxDestroy(CUgreenCtx green) {
	ENTER_RELEASE();
	USE(Green, g, green);
	if (g->context->pushes > 0)
		violation(0, "the green context is still current on a thread");
	object_end(&g->object);
	return primary_release(g->context->device);
}

CUresult cuCtxFromGreenCtx(CUcontext *context, CUgreenCtx green) {
	ENTER();
	USE(Green, g, green);
	*context = HANDLE(g->context);
	return CUDA_SUCCESS;
}

CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx *green) {
	ENTER();
	STREAM(s, stream);
	Green *g = s->object.context->green;
	*green = g ? HANDLE(g) : NULL;
	return CUDA_SUCCESS;
}
#endif

#if SINCE(12, 5)
CUresult cuGreenCtxStreamCreate(CUstream *stream, CUgreenCtx green, unsigned flags, int priority) {
	ENTER();
	USE(Green, g, green);
	TRY(g->context->device->fault);
	REQUIRE(flags == CU_STREAM_NON_BLOCKING);
	*stream = HANDLE(stream_new(g->context, flags, priority));
	return CUDA_SUCCESS;
}
#endif

#if SINCE(13, 1)
CUresult cuDevSmResourceSplit(CUdevResource *result, unsigned groups, const CUdevResource *input,
	CUdevResource *remainder, unsigned flags, CU_DEV_SM_RESOURCE_GROUP_PARAMS *params) {
	ENTER();
	TRY(check_splittable(input));
	REQUIRE(groups > 0 && flags == 0);
	unsigned left = input->sm.smCount;
	for (unsigned i = 0; i < groups; i++) {
		CU_DEV_SM_RESOURCE_GROUP_PARAMS *p = &params[i];
		note("count=%u coscheduled=%u preferred=%u", p->smCount, p->coscheduledSmCount, p->preferredCoscheduledSmCount);
		if (!p->coscheduledSmCount)
			p->coscheduledSmCount = SM_UNIT;
		unsigned unit = p->flags & CU_DEV_SM_RESOURCE_GROUP_BACKFILL ? 2 : p->coscheduledSmCount;
		if (!p->smCount)
			p->smCount = left / unit * unit;
		if (p->smCount == 0 || p->smCount > left || p->smCount % unit != 0)
			return CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;
		left -= p->smCount;
		if (result) {
			result[i] = sm_resource(ORIGIN(input)->device, p->smCount, true);
			result[i].sm.smCoscheduledAlignment = p->coscheduledSmCount;
			result[i].sm.flags = p->flags;
		}
	}
	set_remainder(remainder, input, left);
	return CUDA_SUCCESS;
}
#endif
