// Runs the work in streams. Work that nothing holds up runs inside the call
// that submits it, so a test sees the same calls every time.
#include "graph.h"

#include <time.h>
#include <unistd.h>

static pthread_cond_t progress = PTHREAD_COND_INITIALIZER, host_work = PTHREAD_COND_INITIALIZER;
static Stream *busy;                           // streams that may have work
static Stream *on_host, **on_host_end = &on_host; // streams waiting for the callback thread
static bool all_paused, new_fault;
static int64_t latency;
static uint64_t capacity; // of each stream, or zero for no limit

int64_t now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000 + t.tv_nsec;
}

Mark stream_end(Stream *s) { return (Mark){s, s->submitted}; }

bool passed(Mark m) { return !m.stream || m.stream->done >= m.position; }

void await(Mark m) {
	while (!passed(m))
		pthread_cond_wait(&progress, &lock);
}

Op *op_new(size_t size, void (*run)(Op *)) {
	Op *op = calloc(1, size);
	op->run = run;
	op->call = current_call();
	return op;
}

void op_use(Op *op, Memory *m) {
	if (!m)
		return;
	op->uses = realloc(op->uses, (op->use_count + 1) * sizeof *op->uses);
	op->uses[op->use_count++] = m;
}

static bool can_run(const Op *op) {
	const Object *context = &op->stream->object.context->object;
	const Object *gone = object_dead(context) ? context : op->needs && object_dead(op->needs) ? op->needs : NULL;
	if (gone && !op->status) {
		violation(0, "%s was still to run when %s ended its %s", op->call, object_dead(gone), gone->kind);
		return false;
	}
	for (int i = 0; i < op->use_count; i++) {
		const Memory *m = op->uses[i];
		if (!m->usable) {
			violation(0, "%s reached the memory at %p, from %s, before it was allocated or after it was freed",
				op->call, m->base, m->object.made_by);
			return false;
		}
	}
	return true;
}

static void finish(Stream *s) {
	Op *op = s->head;
	s->head = op->next;
	s->done++;
	free(op->uses);
	free(op);
	pthread_cond_broadcast(&progress);
}

static void *callback_thread(void *);

static void start_thread(void *(*run)(void *)) {
	pthread_t thread;
	if (pthread_create(&thread, NULL, run, NULL) != 0)
		abort();
	pthread_detach(thread);
}

static void hand_to_callback_thread(Stream *s) {
	static bool started;
	if (!started)
		start_thread(callback_thread);
	started = s->on_host = true;
	s->next_on_host = NULL;
	*on_host_end = s;
	on_host_end = &s->next_on_host;
	pthread_cond_signal(&host_work);
}

// advance runs what it can of a stream, and reports whether that was anything.
static bool advance(Stream *s) {
	uint64_t before = s->done;
	for (Op *op; (op = s->head) && !s->on_host; finish(s)) {
		op->status = s->object.context->device->fault;
		if (op->status && !op->after_fault)
			continue;
		if (!op->status) {
			if (s->paused || all_paused || !passed(op->after))
				break;
			if (latency && !op->due)
				op->due = now() + latency;
			if (op->due && now() < op->due)
				break;
		}
		if (op->on_host) {
			hand_to_callback_thread(s);
			break;
		}
		if (op->run && can_run(op))
			op->run(op);
	}
	return s->done != before;
}

static void advance_all(void) {
	for (bool again = true; again;) {
		again = new_fault = false;
		for (Stream **link = &busy, *s; (s = *link);) {
			again |= advance(s);
			if ((s->busy = s->head != NULL))
				link = &s->next_busy;
			else
				*link = s->next_busy;
		}
	}
}

// As in the real driver, one thread runs the host functions of all streams.
static void *callback_thread(void *unused) {
	pthread_mutex_lock(&lock);
	for (;;) {
		while (!on_host)
			pthread_cond_wait(&host_work, &lock);
		Stream *s = on_host;
		if (!(on_host = s->next_on_host))
			on_host_end = &on_host;
		Op *op = s->head;
		pthread_mutex_unlock(&lock);
		in_callback = true;
		op->run(op);
		in_callback = false;
		pthread_mutex_lock(&lock);
		s->on_host = false;
		finish(s);
		advance_all();
	}
	return NULL;
}

static void *clock_thread(void *unused) {
	for (;; usleep(50)) {
		LOCKED();
		advance_all();
	}
	return NULL;
}

static void append(Stream *s, Op *op) {
	op->stream = s;
	*(s->head ? &s->tail->next : &s->head) = op;
	s->tail = op;
	s->submitted++;
}

static void append_wait(Stream *s, Mark m) {
	if (passed(m))
		return;
	Op *op = op_new(sizeof *op, NULL);
	op->after = m;
	append(s, op);
}

// order_with_legacy makes the legacy stream and the blocking streams of a
// context wait for each other.
static void order_with_legacy(Stream *s) {
	Context *c = s->object.context;
	if (s == c->legacy) {
		for (Stream *other = busy; other; other = other->next_busy)
			if (other != s && other->object.context == c && !(other->flags & CU_STREAM_NON_BLOCKING))
				append_wait(s, stream_end(other));
	} else if (c->legacy && !(s->flags & CU_STREAM_NON_BLOCKING)) {
		append_wait(s, stream_end(c->legacy));
	}
}

CUresult submit(Stream *s, Op *op) {
	TRY(capture_refuse(s));
	while (capacity && s->submitted - s->done >= capacity)
		pthread_cond_wait(&progress, &lock);
	order_with_legacy(s);
	append(s, op);
	advance(s);
	if (s->head && !s->busy) {
		s->busy = true;
		s->next_busy = busy;
		busy = s;
	}
	if (new_fault)
		advance_all();
	return CUDA_SUCCESS;
}

CUresult submit_wait(Stream *s, Mark m) {
	Op *op = op_new(sizeof *op, NULL);
	op->after = m;
	return submit(s, op);
}

Stream *follow_context(Context *c) {
	if (!c->follower) {
		c->follower = NEW_PART(Stream, c, &c->object);
		c->follower->flags = CU_STREAM_NON_BLOCKING;
	}
	for (Stream *s = busy; s; s = s->next_busy) {
		Context *owner = s->object.context;
		if (s != c->follower && (owner == c || (owner->green && c == owner->device->primary)))
			append_wait(c->follower, stream_end(s));
	}
	if (c->follower->head)
		submit_wait(c->follower, (Mark){0});
	return c->follower;
}

CONTROL(set_latency, int64_t nanoseconds) {
	LOCKED();
	static bool started;
	if (nanoseconds && !started) {
		started = true;
		start_thread(clock_thread);
	}
	latency = nanoseconds;
	return 0;
}

CONTROL(set_capacity, uint64_t operations) {
	LOCKED();
	capacity = operations;
	return 0;
}

CONTROL(pause, CUstream stream, int paused) {
	LOCKED();
	if (!object_is("Stream", (uintptr_t)stream))
		return CUDA_ERROR_INVALID_HANDLE;
	// A destroyed stream finishes its work, so it can still be resumed.
	for (Stream *s = busy; s && !paused; s = s->next_busy) {
		if (HANDLE(s) == stream) {
			s->paused = false;
			advance_all();
			return 0;
		}
	}
	EACH(Stream, s)
		if (HANDLE(s) == stream)
			s->paused = paused;
	return 0;
}

CONTROL(pause_all, int paused) {
	LOCKED();
	all_paused = paused;
	advance_all();
	return 0;
}

CONTROL(pending, void) {
	LOCKED();
	long count = 0;
	for (Stream *s = busy; s; s = s->next_busy)
		count += s->submitted - s->done;
	return count;
}

typedef struct { Op op; CUresult status; } Fault;

static void run_fault(Op *op) {
	op->stream->object.context->device->fault = ((Fault *)op)->status;
	new_fault = true;
}

CONTROL(fault, CUstream stream, CUresult status) {
	LOCKED();
	USE(Stream, s, stream);
	Fault *f = NEW_OP(Fault, 0, run_fault);
	f->status = status;
	return submit(s, &f->op);
}
