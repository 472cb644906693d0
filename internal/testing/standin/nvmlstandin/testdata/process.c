/* Process lists, in each size of element that drivers have written. */
#include "standin.h"

static unsigned running = 2, growth;
static char name[1024] = "/usr/bin/trainer";
static _Atomic int listed;

CONTROL(SetProcesses) { running = a, growth = b; return 0; }
CONTROL(SetProcessName) { return snprintf(name, sizeof name, "%s", text); }

/* The second process of a list has no memory figure. */
static nvmlReturn_t fill(nvmlDevice_t device, int graphics, unsigned *count, void *out, size_t size) {
    OFFERED(!IS(INTEGRATED));
    listed = 1;
    unsigned room = *count, first = IS(WORKSTATION) ? 100 + graphics : 900;
    *count = IS(WORKSTATION) ? (graphics ? 2 : running) : !graphics && !IS(SLICE2);
    if (room < *count) {
        if (!graphics) running += growth;
        return NVML_ERROR_INSUFFICIENT_SIZE;
    }
    if (!room) return NVML_SUCCESS;
    memset(out, 0xee, room * size);
    for (unsigned i = 0; i < *count; i++) {
        nvmlProcessInfo_t p = {first + i, i == 1 ? NVML_VALUE_NOT_AVAILABLE : (i + 1ull) << 30, UINT32_MAX, UINT32_MAX};
        if (!IS(WORKSTATION)) p.gpuInstanceId = 7, p.computeInstanceId = 0;
        memcpy((char *)out + i * size, &p, size < sizeof p ? size : sizeof p);
    }
    return NVML_SUCCESS;
}

#define V3_SIZE (strncmp(DRIVER_VERSION, "535.54", 6) ? 24 : 32)
#define LISTS(kind, graphics)                                                                                                       \
    API(Get##kind##RunningProcesses, unsigned *n, nvmlProcessInfo_v1_t *out) { ENTER_ANY; return fill(device, graphics, n, out, 16); }    \
    API(Get##kind##RunningProcesses_v2, unsigned *n, nvmlProcessInfo_v2_t *out) { ENTER_ANY; return fill(device, graphics, n, out, 24); } \
    API(Get##kind##RunningProcesses_v3, unsigned *n, nvmlProcessInfo_t *out) { ENTER_ANY; return fill(device, graphics, n, out, V3_SIZE); }
LISTS(Compute, 0)
LISTS(Graphics, 1)

/* It knows names only once processes have been listed, and never that of process 102. */
nvmlReturn_t nvmlSystemGetProcessName(unsigned pid, char *out, unsigned size) {
    ENTER;
    if (!listed || pid < 100 || pid == 102) return NVML_ERROR_NOT_FOUND;
    snprintf(out, size, "%s", name);
    return NVML_SUCCESS;
}
