// What the files of the stand-in driver share. ../doc.go says how to add one.
#pragma once

// With this the header declares every revision of a function under its exact
// name, so the compiler checks each definition against the right signature.
#define __CUDA_API_VERSION_INTERNAL
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// #if SINCE(12, 8) leaves what it encloses out of older drivers.
#define SINCE(major, minor) (STANDIN_VERSION >= (major) * 1000 + (minor) * 10)
#define PRINTF(n) __attribute__((format(printf, n, n + 1)))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define ROUND_UP(n, unit) (((n) + (unit) - 1) / (unit) * (unit))
#define TRY(call) do { CUresult status_ = (call); if (status_) return status_; } while (0)
#define REQUIRE(condition) do { if (!(condition)) return CUDA_ERROR_INVALID_VALUE; } while (0)

// ---- calls.c: one lock, the log, failures on request and violations ----

extern pthread_mutex_t lock;
extern __thread bool in_callback;

typedef struct Site { const char *symbol; struct Site *next; long count; bool listed; } Site;
int take_lock(void);
void drop_lock(int *);
CUresult admit(Site *);
CUresult injected(void);
const char *current_call(void);

// LOCKED holds the lock until the function returns.
#define LOCKED() int locked_ __attribute__((cleanup(drop_lock), unused)) = take_lock()
// ENTER starts a driver function.
#define ENTER() ENTER_RELEASE(); TRY(injected())
// ENTER_RELEASE starts one that gives something up. It does so even if it has
// been told to fail, as no caller could do better, and ends with released().
#define ENTER_RELEASE() static Site site_ = {.symbol = __func__}; LOCKED(); TRY(admit(&site_))
// CONTROL defines a function for Driver.Control to call. Its body starts with LOCKED.
#define CONTROL(name, ...) \
	__attribute__((visibility("default"))) intptr_t standin_##name(__VA_ARGS__); \
	intptr_t standin_##name(__VA_ARGS__)

// violation records misuse that fails the test, and returns status.
CUresult violation(CUresult status, const char *format, ...) PRINTF(2);
// note adds to the Detail of the current call in the log.
void note(const char *format, ...) PRINTF(1);

// A Journal is text for Go to read. It stops growing at a limit.
typedef struct { char *text; size_t length, room; bool full; } Journal;
void journal_add(Journal *, const char *format, ...) PRINTF(2);
void journal_hex(Journal *, const void *bytes, size_t size);
void journal_clear(Journal *);
// journal_copy returns a string for Driver.Text to free, or NULL if text was dropped.
intptr_t journal_copy(const Journal *);
extern Journal launches;

// ---- handles.c: every object, live or dead ----

typedef struct Context Context;

// Object is the first member, named object, of everything that has a handle.
// Neither objects nor handles are ever reused.
typedef struct Object {
	const char *kind, *made_by, *ended_by; // ended_by is NULL while it lives
	uintptr_t handle;
	Context *context;      // where it was made, if that matters
	struct Object *parent; // it ends with its parent
	bool owned;            // the caller must destroy it, so it can leak
} Object;

void *object_new(const char *kind, size_t size, Context *, Object *parent, bool owned);
// object_find returns NULL, after recording a violation, for a bad handle.
void *object_find(const char *kind, uintptr_t handle);
bool object_is(const char *kind, uintptr_t handle);
// object_dead returns the call that ended an object, or NULL.
const char *object_dead(const Object *);
void object_end(Object *);
// object_next returns the live object of a kind after the given one, or the first.
void *object_next(const char *kind, const void *after);

// A kind of handle is just a struct type; its name is the kind's name.
#define NEW(Type, context) ((Type *)object_new(#Type, sizeof(Type), context, NULL, true))
// NEW_PART makes an object that the caller does not destroy. parent may be NULL.
#define NEW_PART(Type, context, parent) ((Type *)object_new(#Type, sizeof(Type), context, parent, false))
#define HANDLE(x) ((void *)(x)->object.handle)
#define USE(Type, name, handle) \
	Type *name = object_find(#Type, (uintptr_t)(handle)); \
	if (!name) return CUDA_ERROR_INVALID_HANDLE
#define EACH(Type, name) for (Type *name = NULL; (name = object_next(#Type, name));)

// ---- device.c and context.c ----

enum { MAX_DEVICES = 64 };

typedef struct Pool Pool;
typedef struct Stream Stream;

typedef struct {
	int ordinal, attributes[CU_DEVICE_ATTRIBUTE_MAX];
	bool peers[MAX_DEVICES];
	size_t memory, used;
	CUresult fault; // sticky
	Context *primary;
	int retains;
	Pool *default_pool, *pool;
} Device;

struct Context {
	Object object;
	Device *device;
	struct Green *green; // NULL unless this is a green context
	unsigned sms;
	Stream *legacy, *follower; // the follower waits for all the other streams
	bool peer_enabled[MAX_DEVICES];
	int pushes; // how often it is on a thread's stack
};

extern Device devices[MAX_DEVICES];
extern int device_count;
extern bool initialized;

#define ATTRIBUTE(device, name) ((device)->attributes[CU_DEVICE_ATTRIBUTE_##name])
#define DEVICE(name, ordinal) \
	if ((ordinal) < 0 || (ordinal) >= device_count) return CUDA_ERROR_INVALID_DEVICE; \
	Device *name __attribute__((unused)) = &devices[ordinal]
// CURRENT declares the thread's context, which must exist and be healthy.
#define CURRENT(name) Context *name; TRY(need_context(&name)); TRY(name->device->fault)

Context *current_context(void);
CUresult need_context(Context **);
Context *primary_retain(Device *);
CUresult primary_release(Device *);
// released is the result of a call that began with ENTER_RELEASE. context may be NULL.
CUresult released(const Context *context);

// ---- memory.c ----

typedef enum { DEVICE_MEMORY, PINNED_MEMORY, REGISTERED_MEMORY, MANAGED_MEMORY } MemoryType;

// Memory is a range of addresses.
typedef struct {
	Object object;
	char *base;
	size_t size;
	MemoryType type;
	Device *device;
	Pool *pool;
	unsigned flags;
	bool usable; // between its allocation and its release, in stream order
	bool mapped; // by memory_new
	size_t offset;           // in the file of a shareable pool
	struct Advice *advice;   // of managed memory
	struct Mapping *mapping; // of virtual memory
} Memory;

struct Pool {
	Object object;
	Device *device;
	MemoryType type;
	cuuint64_t attributes[16]; // by CUmemPool_attribute
	CUmemLocation location;
	size_t max_size;
	CUmemAccess_flags access[MAX_DEVICES];
	bool shareable, imported;
	int file; // if it is either
};

CUresult memory_new(Memory **, MemoryType, Device *, size_t size);
// memory_add enters a range that exists already. It returns NULL if it overlaps another.
Memory *memory_add(MemoryType, Device *, void *base, size_t size);
// memory_at returns the range, live or freed, around an address, or NULL.
Memory *memory_at(uintptr_t address);
// memory_find is memory_at for size bytes that must lie in one live range or in none.
CUresult memory_find(Memory **, uintptr_t address, size_t size);
// memory_start returns the live range that the caller owns and that starts at address.
CUresult memory_start(Memory **, uintptr_t address);
// memory_release takes the bytes away.
void memory_release(Memory *);

// ---- pool.c and share.c ----

// location_check accepts a device, the host and the host's two NUMA nodes.
CUresult location_check(CUmemLocation);
// pool_init sets up a new pool.
Pool *pool_init(Pool *, MemoryType, CUmemLocation);
// pool_share gives a pool a file, and pool_back moves new memory into it.
CUresult pool_share(Pool *);
void pool_back(Pool *, Memory *);

// ---- copy.c ----

// copy_linear is cuMemcpyAsync.
CUresult copy_linear(CUstream, CUdeviceptr to, CUdeviceptr from, size_t size);

// ---- queue.c and stream.c ----

// A Mark is a place in a stream. The zero Mark has been passed.
typedef struct { Stream *stream; uint64_t position; } Mark;

// Op is the first member, named op, of everything that a stream runs.
typedef struct Op {
	struct Op *next;
	const char *call;
	void (*run)(struct Op *); // may be NULL
	Mark after;
	Memory **uses;
	int use_count;
	const Object *needs; // must still live when its turn comes
	Stream *stream;
	int64_t due;
	bool on_host;     // runs on the callback thread, without the lock
	bool after_fault; // runs even once the device has faulted
	CUresult status;  // the device's fault when its turn came
} Op;

struct Stream {
	Object object;
	unsigned flags;
	int priority;
	pthread_t thread; // of a per-thread default stream
	Op *head, *tail;
	uint64_t submitted, done;
	bool paused, busy, on_host;
	Stream *next_busy, *next_on_host;
};

typedef struct {
	Object object;
	unsigned flags;
	Mark mark;
	int64_t time;
} Event;

// STREAM declares the stream for a handle, which may be a default stream's,
// for a call that was measured to work with no current context.
#define STREAM(name, handle) Stream *name; TRY(stream_find(&name, handle)); TRY(name->object.context->device->fault)
#define NEW_OP(Type, extra, run) ((Type *)op_new(sizeof(Type) + (extra), run))

extern bool context_needed; // Options.NeedContext

CUresult stream_find(Stream **, CUstream);
Stream *stream_new(Context *, unsigned flags, int priority);
Op *op_new(size_t size, void (*run)(Op *));
// op_use makes it a violation if memory, which may be NULL, is not usable when op runs.
void op_use(Op *, Memory *);
// submit takes over op. All work reaches a stream through it.
CUresult submit(Stream *, Op *);
CUresult submit_wait(Stream *, Mark);
Mark stream_end(Stream *);
bool passed(Mark);
// await blocks, without the lock, until mark has been passed.
void await(Mark);
// follow_context returns a stream that waits for all work submitted to a context.
Stream *follow_context(Context *);
int64_t now(void);

// ---- ptx.c and library.c ----

typedef struct { size_t offset, size; } Param;

typedef struct {
	Object object;
	int target; // 90 for sm_90
} Library;

typedef struct {
	Object object;
	char *name;
	Param *params;
	size_t param_count;
	int attributes[MAX_DEVICES][CU_FUNC_ATTRIBUTE_MAX];
} Kernel;

typedef struct {
	Object object;
	Kernel *kernel;
} Function;

typedef struct {
	Object object;
	char *name;
	size_t size;
	bool managed;
	Memory *memory[MAX_DEVICES];
} Variable;

// ptx_read makes the kernels and variables of a library, or returns what is wrong.
const char *ptx_read(Library *, const char *text);
// kernel_find takes a CUkernel, or a CUfunction of the given context.
CUresult kernel_find(Kernel **, CUfunction, Context *);
