/* What the stand-in NVML's files share. */
#define _GNU_SOURCE
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef DRIVER_VERSION
#define DRIVER_VERSION "580.65.06"
#endif

enum { WORKSTATION, PARTITIONED, INTEGRATED, GPUS, SLICE0 = GPUS, SLICE2, DEVICES };

struct nvmlDevice_st {
    const char *name, *uuid;
    unsigned index, bus, forbidden, persistent, migPending;
};
extern struct nvmlDevice_st devices[DEVICES];

#define IS(kind) (device == &devices[kind])
#define IS_SLICE (IS(SLICE0) || IS(SLICE2))

/* The status that a call must return before doing anything, if any. */
nvmlReturn_t enter(const char *function);
nvmlReturn_t copyText(char *out, unsigned size, const char *text);

#define TRY(call) do { nvmlReturn_t status = (call); if (status) return status; } while (0)
#define NEED(condition) if (!(condition)) return NVML_ERROR_INVALID_ARGUMENT
#define OFFERED(condition) if (!(condition)) return NVML_ERROR_NOT_SUPPORTED
#define VERSIONED(s, want) if ((s)->version != (want)) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH

/* Each function starts with one of these: no device, any device, or a discrete GPU. */
#define ENTER TRY(enter(__func__))
#define ENTER_ANY ENTER; NEED(device >= devices && device < devices + DEVICES)
#define ENTER_GPU ENTER_ANY; NEED(!IS_SLICE); OFFERED(!IS(INTEGRATED))

#define API(name, ...) nvmlReturn_t nvmlDevice##name(nvmlDevice_t device, ##__VA_ARGS__)
#define GETTER(name, type, value) API(Get##name, type *out) { ENTER_GPU; *out = (value); return NVML_SUCCESS; }
#define GETTER_OF(name, argType, valid, type, value) \
    API(Get##name, argType arg, type *out) { ENTER_GPU; NEED(valid); *out = (value); return NVML_SUCCESS; }
#define GETTER2(name, type, first, second) \
    API(Get##name, type *a, type *b) { ENTER_GPU; *a = (first); *b = (second); return NVML_SUCCESS; }
#define TEXT(name, value) API(Get##name, char *out, unsigned size) { ENTER_GPU; return copyText(out, size, value); }

#define CONTROL(name) uintptr_t standin##name(const char *text, uint64_t a, uint64_t b)
