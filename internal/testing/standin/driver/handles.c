// The table of every object that was ever made.
#include "standin.h"

// A handle is an address that nothing is mapped at, so following one crashes.
#define FIRST_HANDLE ((uintptr_t)0xCDA0 << 48)
enum { HANDLE_STEP = 16 };

typedef struct { Object *object; size_t next_of_kind; } Slot;
static Slot *slots;
static size_t count, room;

// Each kind is a list through slots, which keeps EACH clear of the other kinds.
typedef struct { const char *name; size_t first, last; } Kind;
static Kind kinds[128];

#define NONE SIZE_MAX

static Kind *kind_named(const char *name) {
	Kind *k = kinds;
	while (k->name && strcmp(k->name, name) != 0)
		k++;
	if (!k->name)
		*k = (Kind){name, NONE, NONE};
	return k;
}

static size_t index_of(uintptr_t handle) {
	size_t index = (handle - FIRST_HANDLE) / HANDLE_STEP;
	return handle % HANDLE_STEP == 0 && index < count ? index : NONE;
}

void *object_new(const char *kind, size_t size, Context *context, Object *parent, bool owned) {
	if (count == room)
		slots = realloc(slots, (room = 2 * room + 64) * sizeof *slots);
	Object *o = calloc(1, size);
	*o = (Object){kind, current_call(), NULL, FIRST_HANDLE + count * HANDLE_STEP, context, parent, owned};
	Kind *k = kind_named(kind);
	*(k->last == NONE ? &k->first : &slots[k->last].next_of_kind) = count;
	k->last = count;
	slots[count++] = (Slot){o, NONE};
	return o;
}

const char *object_dead(const Object *o) {
	return o->ended_by || !o->parent ? o->ended_by : object_dead(o->parent);
}

bool object_is(const char *kind, uintptr_t handle) {
	size_t index = index_of(handle);
	return index != NONE && strcmp(slots[index].object->kind, kind) == 0;
}

void *object_find(const char *kind, uintptr_t handle) {
	size_t index = index_of(handle);
	Object *o = index == NONE ? NULL : slots[index].object;
	if (!o)
		violation(0, "%#lx is not a handle; want kind %s", handle, kind);
	else if (strcmp(o->kind, kind) != 0)
		violation(0, "%#lx has kind %s; want kind %s", handle, o->kind, kind);
	else if (object_dead(o))
		violation(0, "stale %s %#lx, from %s and ended by %s", kind, handle, o->made_by, object_dead(o));
	else
		return o;
	return NULL;
}

void object_end(Object *o) { o->ended_by = current_call(); }

void *object_next(const char *kind, const void *after) {
	size_t i = after ? slots[index_of(((const Object *)after)->handle)].next_of_kind : kind_named(kind)->first;
	while (i != NONE && object_dead(slots[i].object))
		i = slots[i].next_of_kind;
	return i == NONE ? NULL : slots[i].object;
}

// reusable is Handle.Reusable.
static bool reusable(const Object *o) {
	if (strcmp(o->kind, "Event") == 0) {
		const Event *e = (const Event *)o;
		return e->flags == CU_EVENT_DISABLE_TIMING && e->mark.stream && !object_dead(&e->mark.stream->object) &&
			e->mark.stream != o->context->follower;
	}
	return strcmp(o->made_by, "cuMemHostAlloc") == 0 && ((const Memory *)o)->flags == CU_MEMHOSTALLOC_PORTABLE;
}

CONTROL(live, void) {
	LOCKED();
	Journal live = {0};
	for (size_t i = 0; i < count; i++) {
		const Object *o = slots[i].object;
		if (!o->owned || object_dead(o))
			continue;
		const Memory *m = strcmp(o->kind, "Memory") == 0 ? (const Memory *)o : NULL;
		const Device *device = m ? m->device : o->context ? o->context->device : NULL;
		journal_add(&live, "{\"Kind\":\"%s\",\"Value\":%lu,\"MadeBy\":\"%s\",\"Device\":%d,\"Size\":%zu,\"Reusable\":%s}\n", o->kind,
			m ? (uintptr_t)m->base : o->handle, o->made_by, device ? device->ordinal : -1, m ? m->size : 0,
			reusable(o) ? "true" : "false");
	}
	intptr_t text = journal_copy(&live);
	journal_clear(&live);
	return text;
}
