// Contexts, and each thread's stack of them.
#include "standin.h"

enum { MAX_DEPTH = 64 };

static __thread Context *stack[MAX_DEPTH];
static __thread int depth;
static long total_depth;

Context *current_context(void) { return depth ? stack[depth - 1] : NULL; }

CUresult need_context(Context **context) {
	if (!(*context = current_context()))
		return violation(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
	if (object_dead(&(*context)->object))
		return violation(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context was ended by %s", object_dead(&(*context)->object));
	return CUDA_SUCCESS;
}

CUresult released(const Context *context) {
	TRY(injected());
	return context ? context->device->fault : CUDA_SUCCESS;
}

Context *primary_retain(Device *d) {
	if (d->retains++ == 0) {
		d->primary = NEW_PART(Context, NULL, NULL);
		d->primary->device = d;
		d->primary->sms = ATTRIBUTE(d, MULTIPROCESSOR_COUNT);
	}
	return d->primary;
}

CUresult primary_release(Device *d) {
	if (d->retains == 0)
		return violation(CUDA_ERROR_INVALID_CONTEXT, "the primary context of device %d is not retained", d->ordinal);
	if (--d->retains == 0)
		object_end(&d->primary->object);
	return released(NULL);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
	ENTER();
	DEVICE(d, device);
	*context = HANDLE(primary_retain(d));
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
	ENTER_RELEASE();
	DEVICE(d, device);
	return primary_release(d);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
	ENTER();
	DEVICE(d, device);
	*flags = 0;
	*active = d->retains > 0;
	return CUDA_SUCCESS;
}

static CUresult push(Context *c) {
	int here = 0;
	for (int i = 0; i < depth; i++)
		here += stack[i] == c;
	if (c->green && c->pushes > here)
		violation(0, "a green context is current on two threads");
	if (depth == MAX_DEPTH)
		return violation(CUDA_ERROR_OUT_OF_MEMORY, "%d contexts were pushed and not popped", depth);
	stack[depth++] = c;
	c->pushes++;
	total_depth++;
	return CUDA_SUCCESS;
}

static Context *pop(void) {
	Context *c = stack[--depth];
	c->pushes--;
	total_depth--;
	return c;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
	ENTER();
	DEVICE(d, device);
	Context *c = NEW(Context, NULL);
	c->object.context = c;
	c->device = d;
	c->sms = ATTRIBUTE(d, MULTIPROCESSOR_COUNT);
	*context = HANDLE(c);
	return push(c);
}

CUresult cuCtxDestroy_v2(CUcontext context) {
	ENTER_RELEASE();
	USE(Context, c, context);
	if (!c->object.owned)
		return violation(CUDA_ERROR_INVALID_CONTEXT, "the context did not come from cuCtxCreate");
	if (current_context() == c)
		pop();
	object_end(&c->object);
	return released(NULL);
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
	ENTER();
	USE(Context, c, context);
	return push(c);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
	ENTER_RELEASE();
	if (depth == 0)
		return violation(CUDA_ERROR_INVALID_CONTEXT, "this thread's context stack is empty");
	Context *c = pop();
	if (context)
		*context = HANDLE(c);
	return released(NULL);
}

CUresult cuCtxSetCurrent(CUcontext context) {
	ENTER();
	if (depth > 0)
		pop();
	if (!context)
		return CUDA_SUCCESS;
	USE(Context, c, context);
	return push(c);
}

CUresult cuCtxGetCurrent(CUcontext *context) {
	ENTER();
	*context = depth ? HANDLE(current_context()) : NULL;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
	ENTER();
	if (depth == 0) // a fair way to ask whether there is a context
		return CUDA_ERROR_INVALID_CONTEXT;
	*device = current_context()->device->ordinal;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
	ENTER();
	USE(Context, c, context ? context : depth ? HANDLE(current_context()) : NULL);
	*id = c->object.handle;
	return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
	ENTER();
	CURRENT(c);
	await(stream_end(follow_context(c)));
	return c->device->fault;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
	ENTER();
	CURRENT(c);
	if (least)
		*least = 0;
	if (greatest)
		*greatest = ATTRIBUTE(c->device, STREAM_PRIORITIES_SUPPORTED) ? -5 : 0;
	return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
	ENTER();
	CURRENT(c);
	USE(Context, p, peer);
	REQUIRE(flags == 0);
	if (p->device == c->device)
		return CUDA_ERROR_INVALID_DEVICE;
	if (!c->device->peers[p->device->ordinal])
		return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
	if (c->peer_enabled[p->device->ordinal])
		return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
	note("peer=%d", p->device->ordinal);
	c->peer_enabled[p->device->ordinal] = true;
	return CUDA_SUCCESS;
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
	ENTER();
	CURRENT(c);
	USE(Context, p, peer);
	if (!c->peer_enabled[p->device->ordinal])
		return CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
	c->peer_enabled[p->device->ordinal] = false;
	return CUDA_SUCCESS;
}

CONTROL(context_depth, void) {
	LOCKED();
	return total_depth;
}
