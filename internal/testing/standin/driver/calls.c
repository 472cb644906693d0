// What every call goes through: the lock, the log, and failures on request.
#include "standin.h"

#include <stdarg.h>

enum { JOURNAL_LIMIT = 32 << 20, MAX_RULES = 32 };

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
__thread bool in_callback;
Journal launches;

static Journal calls, violations;
static Site *sites;
static __thread const char *symbol;
static __thread CUresult failure;
static __thread char detail[256];
static __thread Context *entered_in;

// A Rule lets skip matching calls through and then fails the next times of them.
typedef struct { char name[64]; long skip, times; CUresult status; } Rule;
static Rule rules[MAX_RULES];
static int rule_count, sparing;
static const char *last_failed = "";

int take_lock(void) { return pthread_mutex_lock(&lock); }

void drop_lock(int *unused) {
	if (symbol)
		journal_add(&calls, "{\"Symbol\":\"%s\",\"Context\":%lu,\"Device\":%d,\"Detail\":\"%s\"}\n", symbol,
			entered_in ? entered_in->object.handle : 0, entered_in ? entered_in->device->ordinal : -1, detail);
	symbol = NULL;
	pthread_mutex_unlock(&lock);
}

const char *current_call(void) { return symbol ? symbol : "a stream"; }

// matches reports whether name is empty, is symbol, or is symbol less its revision.
static bool matches(const char *name, const char *symbol) {
	size_t n = strlen(name);
	return n == 0 || (strncmp(name, symbol, n) == 0 && (symbol[n] == 0 || strncmp(symbol + n, "_v", 2) == 0));
}

static bool stalled;
static pthread_cond_t unstalled = PTHREAD_COND_INITIALIZER;

CONTROL(stall, int on) {
	LOCKED();
	stalled = on;
	return pthread_cond_broadcast(&unstalled);
}

CUresult admit(Site *site) {
	while (stalled)
		pthread_cond_wait(&unstalled, &lock);
	symbol = site->symbol;
	entered_in = current_context();
	detail[0] = 0;
	if (!site->listed) {
		site->listed = true;
		site->next = sites;
		sites = site;
	}
	site->count++;
	if (in_callback)
		return violation(CUDA_ERROR_NOT_PERMITTED, "called from a host callback");
	if (!initialized && !matches("cuInit", symbol) && !matches("cuDriverGetVersion", symbol))
		return CUDA_ERROR_NOT_INITIALIZED;
	failure = CUDA_SUCCESS;
	for (Rule *r = rules; !sparing && r < rules + rule_count; r++) {
		if (r->times != 0 && matches(r->name, symbol) && r->skip-- <= 0) {
			r->times--;
			failure = r->status;
			last_failed = symbol;
		}
	}
	return CUDA_SUCCESS;
}

CUresult injected(void) { return failure; }

static void journal_vadd(Journal *j, const char *format, va_list args) {
	while (!j->full) {
		va_list copy;
		va_copy(copy, args);
		size_t n = vsnprintf(j->text + j->length, j->room - j->length, format, copy);
		va_end(copy);
		if (j->length + n < j->room) {
			j->length += n;
			return;
		}
		if (!(j->full = j->room >= JOURNAL_LIMIT))
			j->text = realloc(j->text, j->room = j->room ? 2 * j->room : 4096);
	}
}

void journal_add(Journal *j, const char *format, ...) {
	va_list args;
	va_start(args, format);
	journal_vadd(j, format, args);
	va_end(args);
}

void journal_hex(Journal *j, const void *bytes, size_t size) {
	for (size_t i = 0; i < size; i++)
		journal_add(j, "%02x", ((const unsigned char *)bytes)[i]);
}

void journal_clear(Journal *j) {
	free(j->text);
	*j = (Journal){0};
}

intptr_t journal_copy(const Journal *j) {
	return j->full ? 0 : (intptr_t)strndup(j->text ? j->text : "", j->length);
}

CUresult violation(CUresult status, const char *format, ...) {
	if (violations.length > 1 << 14) // more would only bury the first
		return status;
	va_list args;
	va_start(args, format);
	journal_add(&violations, "%s: ", current_call());
	journal_vadd(&violations, format, args);
	journal_add(&violations, "\n");
	va_end(args);
	return status;
}

void note(const char *format, ...) {
	size_t used = strlen(detail);
	if (used > 0 && used < sizeof detail - 1)
		detail[used++] = ' ';
	va_list args;
	va_start(args, format);
	vsnprintf(detail + used, sizeof detail - used, format, args);
	va_end(args);
}

CONTROL(free, void *text) {
	free(text);
	return 0;
}

CONTROL(fail, const char *name, long skip, long times, CUresult status) {
	LOCKED();
	REQUIRE(rule_count < MAX_RULES && strlen(name) < sizeof rules->name);
	Rule *r = &rules[rule_count++];
	*r = (Rule){.skip = skip, .times = times, .status = status};
	strcpy(r->name, name);
	return 0;
}

CONTROL(spare, int on) {
	LOCKED();
	sparing += on ? 1 : -1;
	return 0;
}

CONTROL(heal, void) {
	LOCKED();
	char *failed = strdup(last_failed);
	rule_count = 0;
	last_failed = "";
	return (intptr_t)failed;
}

CONTROL(count, const char *name) {
	LOCKED();
	long count = 0;
	for (Site *s = sites; s; s = s->next)
		if (matches(name, s->symbol))
			count += s->count;
	return count;
}

CONTROL(calls, void) {
	LOCKED();
	return journal_copy(&calls);
}

CONTROL(launches, void) {
	LOCKED();
	return journal_copy(&launches);
}

CONTROL(forget, void) {
	LOCKED();
	journal_clear(&calls);
	journal_clear(&launches);
	for (Site *s = sites; s; s = s->next)
		s->count = 0;
	return 0;
}

CONTROL(violations, void) {
	LOCKED();
	intptr_t text = journal_copy(&violations);
	journal_clear(&violations);
	return text;
}
