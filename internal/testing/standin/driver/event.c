// Events.
#include "graph.h"

#define EVENT(name, handle) \
	USE(Event, name, handle); \
	TRY(check_context(name)); \
	TRY(name->object.context->device->fault)

static CUresult check_context(const Event *e) {
	if (context_needed && !current_context())
		return CUDA_ERROR_INVALID_CONTEXT;
	const char *ended_by = object_dead(&e->object.context->object);
	return ended_by ? violation(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the event's context was ended by %s", ended_by) : CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
	ENTER();
	CURRENT(c);
	note("flags=%u", flags);
	REQUIRE(flags < 8 && (!(flags & CU_EVENT_INTERPROCESS) || flags & CU_EVENT_DISABLE_TIMING));
	Event *e = NEW(Event, c);
	e->flags = flags;
	*event = HANDLE(e);
	return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
	ENTER_RELEASE();
	USE(Event, e, event);
	TRY(check_context(e));
	object_end(&e->object);
	return released(e->object.context);
}

typedef struct { Op op; Event *event; } Record;

static void run_record(Op *op) { ((Record *)op)->event->time = now(); }

CUresult record_event(Event *e, Stream *s) {
	Record *r = NEW_OP(Record, 0, run_record);
	r->event = e;
	TRY(submit(s, &r->op));
	e->mark = stream_end(s);
	return CUDA_SUCCESS;
}

static CUresult record(CUevent event, Stream *s) {
	EVENT(e, event);
	if (e->object.context != s->object.context)
		return violation(CUDA_ERROR_INVALID_HANDLE, "the event and the stream belong to different contexts");
	return capturing(s) ? capture_record(s, e, 0) : record_event(e, s);
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
	ENTER();
	STREAM(s, stream);
	return record(event, s);
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
	ENTER();
	STREAM(s, stream);
	EVENT(e, event);
	return flags ? capture_record(s, e, flags) : record(event, s); // the only flag is for captures
}

#if SINCE(12, 5)
CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
	ENTER();
	USE(Context, c, context);
	TRY(capture_refuse_context(c));
	return record(event, follow_context(c));
}
#endif

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
	ENTER();
	STREAM(s, stream);
	EVENT(e, event);
	return flags || capture_takes_wait(s, e) ? capture_wait(s, e, flags) : submit_wait(s, e->mark);
}

CUresult cuEventQuery(CUevent event) {
	ENTER();
	EVENT(e, event);
	TRY(capture_forbid());
	return passed(e->mark) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
	ENTER();
	EVENT(e, event);
	TRY(capture_forbid());
	await(e->mark);
	return e->object.context->device->fault;
}

static CUresult elapsed(float *milliseconds, CUevent start, CUevent end) {
	EVENT(a, start);
	EVENT(b, end);
	if (!a->mark.stream || !b->mark.stream || (a->flags | b->flags) & CU_EVENT_DISABLE_TIMING ||
		a->object.context->device != b->object.context->device)
		return CUDA_ERROR_INVALID_HANDLE;
	if (!passed(a->mark) || !passed(b->mark))
		return CUDA_ERROR_NOT_READY;
	*milliseconds = (float)(b->time - a->time) / 1e6f;
	return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
	ENTER();
	return elapsed(milliseconds, start, end);
}

#if SINCE(12, 8)
CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end) {
	ENTER();
	return elapsed(milliseconds, start, end);
}
#endif
