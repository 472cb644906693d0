/* Event sets. Using one that is freed, or freeing one in use, aborts. */
#include "standin.h"
#include <pthread.h>
#include <time.h>

enum { SETS = 256, QUEUE = 256 };

static struct set {
    int live, system, waiters;
    unsigned long long types;
    unsigned head, tail;
    struct event { unsigned long long type, data; } queue[QUEUE];
} sets[SETS];
static int created;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t posted = PTHREAD_COND_INITIALIZER;

static struct set *lockSet(void *handle) {
    struct set *s = handle;
    pthread_mutex_lock(&lock);
    if (s < sets || s >= sets + SETS || !s->live) abort();
    return s;
}

static nvmlReturn_t unlock(nvmlReturn_t status) { pthread_mutex_unlock(&lock); return status; }

static void *create(int system) {
    pthread_mutex_lock(&lock);
    if (created == SETS) abort();
    struct set *s = &sets[created++];
    s->live = 1, s->system = system;
    pthread_mutex_unlock(&lock);
    return s;
}

static nvmlReturn_t destroy(void *handle) {
    struct set *s = lockSet(handle);
    if (s->waiters) abort();
    s->live = 0;
    return unlock(NVML_SUCCESS);
}

static nvmlReturn_t subscribe(void *handle, unsigned long long types) {
    lockSet(handle)->types |= types;
    return unlock(NVML_SUCCESS);
}

static nvmlReturn_t take(void *handle, unsigned milliseconds, struct event *out) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    long long nanoseconds = until.tv_nsec + milliseconds * 1000000ll;
    until.tv_sec += nanoseconds / 1000000000, until.tv_nsec = nanoseconds % 1000000000;
    struct set *s = lockSet(handle);
    s->waiters++;
    while (s->head == s->tail && !pthread_cond_timedwait(&posted, &lock, &until)) {}
    s->waiters--;
    if (s->head == s->tail) return unlock(NVML_ERROR_TIMEOUT);
    *out = s->queue[s->head++ % QUEUE];
    return unlock(NVML_SUCCESS);
}

#define EACH_SET(statement) \
    pthread_mutex_lock(&lock); for (struct set *s = sets; s < sets + created; s++) statement; pthread_mutex_unlock(&lock)

CONTROL(EventSets) { int n = 0; EACH_SET(n += s->live); return n; }
CONTROL(Waiters) { int n = 0; EACH_SET(n += s->waiters); return n; }
CONTROL(PostEvent) {
    struct event e = {a, b};
    EACH_SET(if (s->system == !strcmp(text, "system") && s->types & a) s->queue[s->tail++ % QUEUE] = e);
    return pthread_cond_broadcast(&posted);
}

#define SUPPORTED (nvmlEventTypeXidCriticalError | (IS(WORKSTATION) ? nvmlEventTypeClock : 0))
GETTER(SupportedEventTypes, unsigned long long, SUPPORTED)

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *out) { ENTER; *out = create(0); return NVML_SUCCESS; }
nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) { ENTER; return destroy(set); }

API(RegisterEvents, unsigned long long types, nvmlEventSet_t set) {
    ENTER_GPU;
    OFFERED(!(types & ~SUPPORTED));
    return subscribe(set, IS(WORKSTATION) ? types : 0);
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *out, unsigned milliseconds) {
    ENTER;
    struct event e;
    TRY(take(set, milliseconds, &e));
    *out = (nvmlEventData_t){&devices[WORKSTATION], e.type, e.data, 3, UINT32_MAX};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemEventSetCreate(nvmlSystemEventSetCreateRequest_t *r) {
    ENTER;
    VERSIONED(r, nvmlSystemEventSetCreateRequest_v1);
    r->set = create(1);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemEventSetFree(nvmlSystemEventSetFreeRequest_t *r) {
    ENTER;
    VERSIONED(r, nvmlSystemEventSetFreeRequest_v1);
    return destroy(r->set);
}

nvmlReturn_t nvmlSystemRegisterEvents(nvmlSystemRegisterEventRequest_t *r) {
    ENTER;
    VERSIONED(r, nvmlSystemRegisterEventRequest_v1);
    NEED(r->eventTypes < 1 << nvmlSystemEventTypeCount);
    return subscribe(r->set, r->eventTypes);
}

/* An event with no GPU stands for an interrupted wait: success, with nothing delivered. */
nvmlReturn_t nvmlSystemEventSetWait(nvmlSystemEventSetWaitRequest_t *r) {
    ENTER;
    VERSIONED(r, nvmlSystemEventSetWaitRequest_v1);
    NEED(r->data && r->dataSize);
    struct event e;
    TRY(take(r->set, r->timeoutms, &e));
    r->numEvent = e.data != 0;
    r->data[0] = (nvmlSystemEventData_v1_t){e.type, e.data};
    return NVML_SUCCESS;
}
