// A stand-in for the few functions of CUPTI that package profile calls. It sees no
// driver call: a test reports work itself, with fake_kernel, from one thread at a time.
#include <cupti.h>
#include <string.h>

static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static uint8_t *buffer;
static size_t size, used, dropped;
static uint32_t calls;
static int subscribed, enabled, stalled;
static CUptiResult subscribe_status, enable_status, flush_status;
static __thread uint64_t tags[8];
static __thread int depth;

enum { zero = 1000000000, slot = 256 }; // the clock, and the room for each record

void fake_fail(CUptiResult subscribe, CUptiResult enable, CUptiResult flush) {
	subscribe_status = subscribe, enable_status = enable, flush_status = flush;
}

// fake_stall makes it keep the buffers that are full, as for work that never ends.
void fake_stall(void) { stalled = 1; }

int fake_attached(void) { return subscribed + enabled; }

static void deliver(void) {
	if (buffer && !stalled) complete(NULL, 0, buffer, size, used);
	buffer = NULL;
}

static void put(const void *record, size_t length) {
	if (buffer && used + slot > size) deliver();
	if (!buffer) {
		size_t most;
		request(&buffer, &size, &most);
		used = 0;
	}
	if (!buffer) {
		dropped++;
		return;
	}
	memcpy(buffer + used, record, length);
	used += slot;
}

// fake_kernel reports a launch by this thread. With no duration it is unfinished.
void fake_kernel(const char *name, CUstream stream, uint64_t start, uint64_t duration) {
	CUpti_ActivityKernel11 kernel = {
		.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .correlationId = ++calls, .name = name,
		.streamId = (uint32_t)(uintptr_t)stream, .gridX = 3, .gridY = 2, .gridZ = 1};
	if (duration) kernel.start = zero + start, kernel.end = kernel.start + duration;
	put(&kernel, sizeof kernel);
	if (!depth) return;
	CUpti_ActivityExternalCorrelation tag = {
		CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION, CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM2, tags[depth - 1], calls};
	put(&tag, sizeof tag);
}

// fake_transfers reports a copy to the device, one between devices, and a fill.
void fake_transfers(uint64_t bytes) {
	CUpti_ActivityMemcpy6 copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
		.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, .bytes = bytes, .start = zero, .end = zero + 300};
	CUpti_ActivityMemcpyPtoP4 peer = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY2, .deviceId = 1,
		.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, .bytes = bytes, .start = zero, .end = zero + 200};
	CUpti_ActivityMemset4 fill = {.kind = CUPTI_ACTIVITY_KIND_MEMSET, .bytes = bytes, .start = zero, .end = zero + 100};
	put(&copy, sizeof copy), put(&peer, sizeof peer), put(&fill, sizeof fill);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback, void *data) {
	if (subscribed) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
	if (!subscribe_status) subscribed = 1, *subscriber = (CUpti_SubscriberHandle)&subscribed;
	return subscribe_status;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) { return subscribed--, CUPTI_SUCCESS; }

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc r, CUpti_BuffersCallbackCompleteFunc c) {
	return request = r, complete = c, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
	if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && enable_status) return enable_status;
	return enabled++, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return enabled--, CUPTI_SUCCESS; }
CUptiResult cuptiActivityFlushPeriod(uint32_t period) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityFlushAll(uint32_t flag) { return deliver(), flush_status; }
CUptiResult cuptiGetTimestamp(uint64_t *now) { return *now = zero, CUPTI_SUCCESS; }

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
	return *count = dropped, dropped = 0, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *records, size_t length, CUpti_Activity **record) {
	uint8_t *next = *record ? (uint8_t *)*record + slot : records;
	if (next >= records + length) return CUPTI_ERROR_MAX_LIMIT_REACHED;
	return *record = (CUpti_Activity *)next, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityPushExternalCorrelationId(CUpti_ExternalCorrelationKind kind, uint64_t id) {
	return tags[depth++] = id, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityPopExternalCorrelationId(CUpti_ExternalCorrelationKind kind, uint64_t *last) {
	return depth--, CUPTI_SUCCESS;
}

CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t per_thread, uint32_t *id) {
	return *id = (uint32_t)(uintptr_t)stream, CUPTI_SUCCESS;
}
