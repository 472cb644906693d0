// Stream capture.
#include "graph.h"

static __thread CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
static long changed_threads, open_captures;

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
	ENTER_RELEASE();
	REQUIRE(*mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
	CUstreamCaptureMode old = thread_mode;
	if (old == CU_STREAM_CAPTURE_MODE_GLOBAL) // otherwise this call puts the mode back
		TRY(injected());
	note("mode=%d", *mode);
	changed_threads += (*mode != CU_STREAM_CAPTURE_MODE_GLOBAL) - (old != CU_STREAM_CAPTURE_MODE_GLOBAL);
	thread_mode = *mode;
	*mode = old;
	return released(NULL);
}

CONTROL(changed_capture_modes, void) {
	LOCKED();
	return changed_threads;
}

typedef struct {
	Object object;
	Graph *graph;
	Stream *origin;
	CUstreamCaptureMode mode;
	pthread_t thread;
	bool invalid;
} Capture;

// A Place is where a stream or an event is in a capture: after some nodes.
typedef struct {
	Object object;
	const Object *of;
	Capture *capture;
	CUgraphNode *nodes;
	CUgraphEdgeData *edges; // all zero
	size_t count;
} Place;

static Place *place_of(const Object *o) {
	if (open_captures)
		EACH(Place, p)
			if (p->of == o)
				return p;
	return NULL;
}

static Place *place_new(const Object *o, Capture *c) {
	Place *p = NEW_PART(Place, NULL, &c->object);
	p->of = o;
	p->capture = c;
	return p;
}

static void place_add(Place *p, const CUgraphNode *nodes, size_t count) {
	for (size_t i = 0, at; i < count; i++) {
		for (at = 0; at < p->count && p->nodes[at] != nodes[i];)
			at++;
		if (at < p->count)
			continue;
		p->nodes = realloc(p->nodes, ++p->count * sizeof *p->nodes);
		p->edges = realloc(p->edges, p->count * sizeof *p->edges);
		p->nodes[at] = nodes[i];
		p->edges[at] = (CUgraphEdgeData){0};
	}
}

// PLACE declares the place of a stream, which must be in a healthy capture.
#define PLACE(name, stream) \
	Place *name = place_of(&(stream)->object); \
	if (!name) return CUDA_ERROR_ILLEGAL_STATE; \
	if (name->capture->invalid) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED

bool capturing(const Stream *s) { return place_of(&s->object) != NULL; }

// blocking_capture returns the capture that using s, if it is a legacy stream, would wait for.
static Capture *blocking_capture(const Stream *s) {
	if (s == s->object.context->legacy)
		EACH(Capture, c)
			if (c->object.context == s->object.context && !(c->origin->flags & CU_STREAM_NON_BLOCKING))
				return c;
	return NULL;
}

CUresult capture_refuse(Stream *s) {
	if (!open_captures)
		return CUDA_SUCCESS;
	Place *p = place_of(&s->object);
	Capture *c = p ? p->capture : blocking_capture(s);
	if (c)
		c->invalid = true;
	return p ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : c ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : CUDA_SUCCESS;
}

CUresult capture_refuse_context(const Context *context) {
	CUresult status = CUDA_SUCCESS;
	EACH(Capture, c)
		if (c->object.context == context) {
			c->invalid = true;
			status = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
		}
	return status;
}

CUresult capture_forbid(void) {
	CUresult status = CUDA_SUCCESS;
	if (open_captures && thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
		EACH(Capture, c)
			if (c->mode == CU_STREAM_CAPTURE_MODE_GLOBAL || (c->mode != CU_STREAM_CAPTURE_MODE_RELAXED && pthread_equal(c->thread, pthread_self()))) {
				c->invalid = true;
				status = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
			}
	return status;
}

static CUresult add(Node **n, Stream *s, CUgraphNodeParams *params, bool programmatic) {
	PLACE(p, s);
	Edge edges[p->count + 1];
	for (size_t i = 0; i < p->count; i++) {
		USE(Node, from, p->nodes[i]);
		edges[i] = (Edge){from};
		if (programmatic && from->work.params.type == CU_GRAPH_NODE_TYPE_KERNEL)
			edges[i].data = (CUgraphEdgeData){CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
	}
	TRY(node_add(n, p->capture->graph, edges, p->count, params));
	(*n)->captured = true;
	p->count = 0;
	place_add(p, &(CUgraphNode){HANDLE(*n)}, 1);
	return CUDA_SUCCESS;
}

CUresult capture_node(Stream *s, CUgraphNodeParams *params) {
	Node *n;
	return add(&n, s, params, false);
}

CUresult capture_launch(Stream *s, const CUlaunchConfig *c, CUfunction function, void **arguments) {
	Work w = {{CU_GRAPH_NODE_TYPE_KERNEL, .kernel = {function, c->gridDimX, c->gridDimY, c->gridDimZ,
		c->blockDimX, c->blockDimY, c->blockDimZ, c->sharedMemBytes, arguments, .ctx = HANDLE(s->object.context)}}};
	w.priority.priority = s->priority;
	bool programmatic = false;
	for (const CUlaunchAttribute *a = c->attrs; a < c->attrs + c->numAttrs; a++) {
		if (a->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
			w.cluster = a->value;
		if (a->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
			w.cooperative = a->value;
		if (a->id == CU_LAUNCH_ATTRIBUTE_PRIORITY)
			w.priority = a->value;
		programmatic |= a->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
	}
	Node *n;
	TRY(add(&n, s, &w.params, programmatic));
	w.params = n->work.params;
	n->work = w;
	return CUDA_SUCCESS;
}

CUresult capture_record(Stream *s, Event *e, unsigned flags) {
	PLACE(p, s);
	if (flags)
		return capture_node(s, &(CUgraphNodeParams){CU_GRAPH_NODE_TYPE_EVENT_RECORD, .eventRecord = {HANDLE(e)}});
	Place *old = place_of(&e->object);
	if (old)
		object_end(&old->object);
	place_add(place_new(&e->object, p->capture), p->nodes, p->count);
	return CUDA_SUCCESS;
}

bool capture_takes_wait(const Stream *s, const Event *e) { return capturing(s) || place_of(&e->object); }

CUresult capture_wait(Stream *s, Event *e, unsigned flags) {
	if (flags)
		return capture_node(s, &(CUgraphNodeParams){CU_GRAPH_NODE_TYPE_WAIT_EVENT, .eventWait = {HANDLE(e)}});
	Place *from = place_of(&e->object), *to = place_of(&s->object);
	if (!from || (to && to->capture != from->capture)) {
		capture_refuse(s);
		return violation(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a captured stream waited for an event from outside its capture");
	}
	place_add(to ? to : place_new(&s->object, from->capture), from->nodes, from->count);
	return CUDA_SUCCESS;
}

static CUresult begin(Stream *s, Graph *g, CUstreamCaptureMode mode) {
	note("mode=%d", mode);
	if (capturing(s))
		return CUDA_ERROR_ILLEGAL_STATE;
	Capture *c = NEW(Capture, s->object.context);
	*c = (Capture){c->object, g, s, mode, pthread_self()};
	place_new(&s->object, c);
	open_captures++;
	return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
	ENTER();
	STREAM(s, stream);
	return begin(s, graph_new(NULL), mode);
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode *after, const CUgraphEdgeData *data, size_t count, CUstreamCaptureMode mode) {
	ENTER();
	STREAM(s, stream);
	USE(Graph, g, graph);
	TRY(begin(s, g, mode));
	place_add(place_of(&s->object), after, count);
	return CUDA_SUCCESS;
}

// joined reports whether each of the capture's last nodes is among the origin's. Nodes
// that were added straight to the graph need not be.
static bool joined(const Capture *c, const Place *origin) {
	long visit = -(long)c->object.handle;
	EACH_NODE(n, c->graph)
		for (size_t i = 0; i < n->edge_count; i++)
			n->edges[i].from->visit = visit;
	EACH_NODE(n, c->graph) {
		bool reached = !n->captured || n->visit == visit;
		for (size_t i = 0; i < origin->count; i++)
			reached |= origin->nodes[i] == HANDLE(n);
		if (!reached)
			return false;
	}
	return true;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
	ENTER_RELEASE();
	Stream *s;
	TRY(stream_find(&s, stream));
	Place *p = place_of(&s->object);
	if (!p || p->capture->origin != s)
		return violation(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the stream did not begin a capture");
	Capture *c = p->capture;
	if (c->mode != CU_STREAM_CAPTURE_MODE_RELAXED && !pthread_equal(c->thread, pthread_self()))
		return violation(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread");
	if (c->invalid && c->graph->holder)
		violation(0, "ending the invalidated capture of a body crashes the real driver");
	CUresult status = c->invalid ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : !joined(c, p) ? CUDA_ERROR_STREAM_CAPTURE_UNJOINED : released(NULL);
	object_end(&c->object);
	open_captures--;
	if (status)
		object_end(&c->graph->object);
	c->graph->object.owned = !c->graph->holder;
	*graph = status ? NULL : HANDLE(c->graph);
	return status;
}

static CUstreamCaptureStatus status_of(const Place *p) {
	return !p ? CU_STREAM_CAPTURE_STATUS_NONE : p->capture->invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
	ENTER();
	STREAM(s, stream);
	*status = status_of(place_of(&s->object));
	return open_captures && blocking_capture(s) ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph, const CUgraphNode **nodes, const CUgraphEdgeData **edges, size_t *count) {
	ENTER();
	STREAM(s, stream);
	Place *p = place_of(&s->object);
	if ((*status = status_of(p)) != CU_STREAM_CAPTURE_STATUS_ACTIVE)
		return CUDA_SUCCESS;
	*graph = HANDLE(p->capture->graph);
	*nodes = p->nodes;
	*edges = p->edges;
	*count = p->count;
	return CUDA_SUCCESS;
}

CUresult cuStreamUpdateCaptureDependencies_v2(CUstream stream, CUgraphNode *nodes, const CUgraphEdgeData *data, size_t count, unsigned flags) {
	ENTER();
	STREAM(s, stream);
	PLACE(p, s);
	if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES)
		p->count = 0;
	place_add(p, nodes, count);
	return CUDA_SUCCESS;
}
