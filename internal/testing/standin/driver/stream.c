// Streams and host functions.
#include "graph.h"

bool context_needed;

CONTROL(need_context, int needed) {
	LOCKED();
	context_needed = needed;
	return 0;
}

Stream *stream_new(Context *c, unsigned flags, int priority) {
	Stream *s = NEW(Stream, c);
	s->flags = flags;
	s->priority = priority > 0 ? 0 : priority < -5 ? -5 : priority;
	return s;
}

static Stream *default_stream(Context *c, CUstream handle) {
	if (handle != CU_STREAM_PER_THREAD)
		return c->legacy ? c->legacy : (c->legacy = NEW_PART(Stream, c, &c->object));
	EACH(Stream, s)
		if (s->object.context == c && pthread_equal(s->thread, pthread_self()))
			return s;
	Stream *s = NEW_PART(Stream, c, &c->object);
	s->thread = pthread_self();
	return s;
}

CUresult stream_find(Stream **stream, CUstream handle) {
	note("stream=%#lx", (uintptr_t)handle);
	if ((uintptr_t)handle <= (uintptr_t)CU_STREAM_PER_THREAD) {
		Context *c;
		TRY(need_context(&c));
		*stream = default_stream(c, handle);
		return CUDA_SUCCESS;
	}
	USE(Stream, s, handle);
	Context *c = s->object.context;
	if (object_dead(&c->object))
		return violation(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the stream's context was ended by %s", object_dead(&c->object));
	// The header says of cuStreamGetCtx and its like that they take any stream.
	if (context_needed && current_context() != c && strncmp(current_call(), "cuStreamGet", 11) != 0)
		return CUDA_ERROR_INVALID_CONTEXT;
	*stream = s;
	return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
	ENTER();
	CURRENT(c);
	REQUIRE(flags <= CU_STREAM_NON_BLOCKING);
	*stream = HANDLE(stream_new(c, flags, priority));
	return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
	ENTER();
	CURRENT(c);
	REQUIRE(flags <= CU_STREAM_NON_BLOCKING);
	*stream = HANDLE(stream_new(c, flags, 0));
	return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream) {
	ENTER_RELEASE();
	USE(Stream, s, stream);
	if (object_dead(&s->object.context->object))
		violation(0, "the stream has outlived its context");
	if (capturing(s))
		violation(0, "the stream is still in a capture");
	object_end(&s->object);
	return released(s->object.context);
}

CUresult cuStreamGetFlags(CUstream stream, unsigned *flags) {
	ENTER();
	STREAM(s, stream);
	*flags = s->flags;
	return CUDA_SUCCESS;
}

CUresult cuStreamGetPriority(CUstream stream, int *priority) {
	ENTER();
	STREAM(s, stream);
	*priority = s->priority;
	return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
	ENTER();
	STREAM(s, stream);
	*id = s->object.handle;
	return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
	ENTER();
	STREAM(s, stream);
	if (s->object.context->green && !SINCE(13, 0))
		return CUDA_ERROR_NOT_SUPPORTED;
	*context = HANDLE(s->object.context);
	return CUDA_SUCCESS;
}

#if SINCE(12, 5)
CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext *context, CUgreenCtx *green) {
	ENTER();
	STREAM(s, stream);
	Context *c = s->object.context;
	*context = HANDLE(c->green ? c->device->primary : c);
	*green = c->green ? (CUgreenCtx)((Object *)c->green)->handle : NULL;
	return CUDA_SUCCESS;
}
#endif

#if SINCE(12, 8)
CUresult cuStreamGetDevice(CUstream stream, CUdevice *device) {
	ENTER();
	STREAM(s, stream);
	*device = s->object.context->device->ordinal;
	return CUDA_SUCCESS;
}
#endif

// The legacy stream is done only when the blocking streams are.
static Mark end_for_waiting(Stream *s) {
	if (s == s->object.context->legacy && passed(stream_end(s)))
		EACH(Stream, other)
			if (other->object.context == s->object.context && !(other->flags & CU_STREAM_NON_BLOCKING) && other->head)
				return stream_end(other);
	return stream_end(s);
}

CUresult cuStreamQuery(CUstream stream) {
	ENTER();
	STREAM(s, stream);
	TRY(capture_refuse(s));
	TRY(capture_forbid());
	return passed(end_for_waiting(s)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream) {
	ENTER();
	STREAM(s, stream);
	TRY(capture_refuse(s));
	TRY(capture_forbid());
	if (s == s->object.context->legacy)
		TRY(submit_wait(s, (Mark){0}));
	await(stream_end(s));
	return s->object.context->device->fault;
}

typedef struct {
	Op op;
	CUhostFn function;
	CUstreamCallback callback;
	CUstream stream;
	void *data;
} HostCall;

static void run_host_call(Op *op) {
	HostCall *call = (HostCall *)op;
	if (call->function)
		call->function(call->data);
	else
		call->callback(call->stream, op->status, call->data);
}

CUresult submit_host_call(CUstream stream, CUhostFn function, CUstreamCallback callback, void *data) {
	STREAM(s, stream);
	REQUIRE(function || callback);
	if (function && capturing(s))
		return capture_node(s, &(CUgraphNodeParams){CU_GRAPH_NODE_TYPE_HOST, .host = {function, data}});
	HostCall *call = NEW_OP(HostCall, 0, run_host_call);
	*call = (HostCall){call->op, function, callback, stream, data};
	call->op.on_host = true;
	call->op.after_fault = callback != NULL;
	return submit(s, &call->op);
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
	ENTER();
	return submit_host_call(stream, function, NULL, data);
}

CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback callback, void *data, unsigned flags) {
	ENTER();
	REQUIRE(flags == 0);
	return submit_host_call(stream, NULL, callback, data);
}
