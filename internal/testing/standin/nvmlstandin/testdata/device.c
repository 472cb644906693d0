/* Starting, failing on request, and finding and naming devices. */
#include "standin.h"
#include <pthread.h>
#include <sched.h>

/* The stand-in CUDA driver's UUIDs end in their ordinal, so its order differs from this one. */
struct nvmlDevice_st devices[DEVICES] = {
    [WORKSTATION] = {"Stand-in Workstation", "GPU-a0a1a2a3-a4a5-a6a7-a8a9-aaabacadae01", 0, 0x3b},
    [PARTITIONED] = {"Stand-in Partitioned", "GPU-a0a1a2a3-a4a5-a6a7-a8a9-aaabacadaef0", 1, 0x5e, .migPending = 1},
    [INTEGRATED] = {"Stand-in Integrated", "a0a1a2a3-a4a5-a6a7-a8a9-aaabacadae02", 2},
    [SLICE0] = {"Stand-in Partitioned MIG 1g.10gb", "MIG-a0a1a2a3-a4a5-a6a7-a8a9-aaabacadae00", 0},
    [SLICE2] = {"Stand-in Partitioned MIG 1g.10gb", "MIG-a0a1a2a3-a4a5-a6a7-a8a9-aaabacadaef2", 2},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct { char function[64]; nvmlReturn_t status; } failures[32];
static _Atomic int started;

CONTROL(Present) { return 1; }
CONTROL(Forbid) { return devices[a].forbidden = 1; }

CONTROL(Fail) {
    pthread_mutex_lock(&lock);
    int i = 0;
    while (failures[i].function[0] && strcmp(failures[i].function, text))
        if (++i == 31) abort();
    snprintf(failures[i].function, sizeof failures[i].function, "%s", text);
    failures[i].status = a;
    pthread_mutex_unlock(&lock);
    return 0;
}

static nvmlReturn_t planned(const char *function) {
    nvmlReturn_t status = NVML_SUCCESS;
    pthread_mutex_lock(&lock);
    for (int i = 0; failures[i].function[0]; i++)
        if (!strcmp(failures[i].function, function)) status = failures[i].status;
    pthread_mutex_unlock(&lock);
    return status;
}

nvmlReturn_t enter(const char *function) { return started ? planned(function) : NVML_ERROR_UNINITIALIZED; }

nvmlReturn_t copyText(char *out, unsigned size, const char *text) {
    if (strlen(text) >= size) return NVML_ERROR_INSUFFICIENT_SIZE;
    strcpy(out, text);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlInit_v2(void) { TRY(planned(__func__)); started++; return NVML_SUCCESS; }
nvmlReturn_t nvmlInitWithFlags(unsigned flags) { return nvmlInit_v2(); }

nvmlReturn_t nvmlSystemGetDriverVersion(char *out, unsigned size) { ENTER; return copyText(out, size, DRIVER_VERSION); }
nvmlReturn_t nvmlSystemGetNVMLVersion(char *out, unsigned size) { ENTER; return copyText(out, size, "13." DRIVER_VERSION); }
nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *out) { ENTER; *out = 13010; return NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int *out) { return nvmlSystemGetCudaDriverVersion(out); }
nvmlReturn_t nvmlSystemGetDriverBranch(nvmlSystemDriverBranchInfo_t *out, unsigned size) {
    ENTER;
    VERSIONED(out, nvmlSystemDriverBranchInfo_v1);
    return copyText(out->branch, size, "r580_00");
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *out) { ENTER; *out = GPUS; return NVML_SUCCESS; }

static nvmlReturn_t openDevice(unsigned i, nvmlDevice_t *out) {
    if (devices[i].forbidden) return NVML_ERROR_NO_PERMISSION;
    *out = &devices[i];
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned i, nvmlDevice_t *out) { ENTER; NEED(i < GPUS); return openDevice(i, out); }

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *out) {
    ENTER;
    for (int i = 0; i < DEVICES; i++)
        if (!strcmp(devices[i].uuid, uuid)) return openDevice(i, out);
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *id, nvmlDevice_t *out) {
    ENTER;
    unsigned domain, bus, slot;
    NEED(sscanf(id, "%x:%x:%x", &domain, &bus, &slot) == 3);
    for (int i = 0; i < INTEGRATED; i++)
        if (domain == 1 && bus == devices[i].bus && slot == 2) return openDevice(i, out);
    return NVML_ERROR_NOT_FOUND;
}

API(GetName, char *out, unsigned size) { ENTER_ANY; return copyText(out, size, device->name); }
API(GetUUID, char *out, unsigned size) { ENTER_ANY; return copyText(out, size, device->uuid); }
API(GetIndex, unsigned *out) { ENTER_ANY; *out = device->index; return NVML_SUCCESS; }
API(GetCudaComputeCapability, int *major, int *minor) {
    ENTER_ANY;
    NEED(!IS_SLICE);
    *major = IS(PARTITIONED) ? 9 : 8;
    *minor = IS(WORKSTATION) ? 9 : IS(INTEGRATED) ? 7 : 0;
    return NVML_SUCCESS;
}

TEXT(Serial, "1650000000017")
TEXT(BoardPartNumber, "900-00000-0001-000")
GETTER(ModuleId, unsigned, 4)
GETTER(MinorNumber, unsigned, 6 + device->index)
GETTER(NumaNodeId, unsigned, 9)
/* The second GPU has values from the future. */
GETTER(Brand, nvmlBrandType_t, IS(WORKSTATION) ? NVML_BRAND_NVIDIA_RTX : 77)
GETTER(Architecture, nvmlDeviceArchitecture_t, IS(WORKSTATION) ? NVML_DEVICE_ARCH_ADA : 55)
GETTER(DisplayMode, nvmlEnableState_t, IS(WORKSTATION))
GETTER(DisplayActive, nvmlEnableState_t, IS(PARTITIONED))
GETTER(C2cModeInfoV, nvmlC2cModeInfo_v1_t, (nvmlC2cModeInfo_v1_t){IS(PARTITIONED)})
GETTER(PersistenceMode, nvmlEnableState_t, device->persistent)
API(SetPersistenceMode, nvmlEnableState_t mode) { ENTER_GPU; device->persistent = mode; return NVML_SUCCESS; }

API(GetAddressingMode, nvmlDeviceAddressingMode_t *out) {
    ENTER_GPU;
    VERSIONED(out, nvmlDeviceAddressingMode_v1);
    out->value = NVML_DEVICE_ADDRESSING_MODE_HMM;
    return NVML_SUCCESS;
}

#define FILL_PCI                                                            \
    out->domain = 1, out->bus = device->bus, out->device = 2;               \
    out->pciDeviceId = 0x26b110de, out->pciSubSystemId = 0x16a11028;        \
    snprintf(out->busId, sizeof out->busId, "00000001:%02X:02.0", device->bus)

API(GetPciInfo_v3, nvmlPciInfo_t *out) { ENTER_GPU; FILL_PCI; return NVML_SUCCESS; }
API(GetPciInfoExt, nvmlPciInfoExt_t *out) {
    ENTER_GPU;
    VERSIONED(out, nvmlPciInfoExt_v1);
    FILL_PCI;
    out->baseClass = 3, out->subClass = 2;
    return NVML_SUCCESS;
}

/* MIG. */

API(IsMigDeviceHandle, unsigned *out) { ENTER_ANY; *out = IS_SLICE; return NVML_SUCCESS; }
GETTER2(MigMode, unsigned, IS(PARTITIONED), device->migPending)
GETTER(MaxMigDeviceCount, unsigned, 7)

API(SetMigMode, unsigned mode, nvmlReturn_t *activation) {
    ENTER_GPU;
    device->migPending = mode;
    *activation = mode == IS(PARTITIONED) ? NVML_SUCCESS : NVML_ERROR_IN_USE;
    return NVML_SUCCESS;
}

API(GetMigDeviceHandleByIndex, unsigned slot, nvmlDevice_t *out) {
    ENTER_GPU;
    OFFERED(IS(PARTITIONED));
    if (slot != 0 && slot != 2) return NVML_ERROR_NOT_FOUND;
    return openDevice(slot ? SLICE2 : SLICE0, out);
}

API(GetDeviceHandleFromMigDeviceHandle, nvmlDevice_t *out) { ENTER_ANY; NEED(IS_SLICE); return openDevice(PARTITIONED, out); }

API(GetAttributes_v2, nvmlDeviceAttributes_t *out) {
    ENTER_ANY;
    OFFERED(IS_SLICE);
    *out = (nvmlDeviceAttributes_t){16, 2, 3, 4, 5, 6, 7, 8, 9984};
    return NVML_SUCCESS;
}

/* Topology. */

GETTER_OF(TopologyCommonAncestor, nvmlDevice_t, arg, nvmlGpuTopologyLevel_t, arg == device ? NVML_TOPOLOGY_INTERNAL : NVML_TOPOLOGY_HOSTBRIDGE)

API(GetP2PStatus, nvmlDevice_t peer, nvmlGpuP2PCapsIndex_t what, nvmlGpuP2PStatus_t *out) {
    ENTER_GPU;
    NEED(what < NVML_P2P_CAPS_INDEX_UNKNOWN);
    *out = peer == &devices[INTEGRATED] ? NVML_P2P_STATUS_NOT_SUPPORTED : (nvmlGpuP2PStatus_t)what;
    return NVML_SUCCESS;
}

/* These lists give their length with success, unlike those of processes. */
static nvmlReturn_t listOne(int present, unsigned i, unsigned *count, nvmlDevice_t *out) {
    NEED(!*count || out);
    if (!*count) *count = present;
    else if (present) out[0] = &devices[i];
    return NVML_SUCCESS;
}

API(GetTopologyNearestGpus, nvmlGpuTopologyLevel_t level, unsigned *count, nvmlDevice_t *out) {
    ENTER_GPU;
    return listOne(level >= NVML_TOPOLOGY_HOSTBRIDGE, !device->index, count, out);
}

nvmlReturn_t nvmlSystemGetTopologyGpuSet(unsigned cpu, unsigned *count, nvmlDevice_t *out) {
    ENTER;
    return listOne(cpu < 2, cpu, count, out);
}

API(GetCpuAffinityWithinScope, unsigned size, unsigned long *set, nvmlAffinityScope_t scope) {
    ENTER_GPU;
    NEED(size > 1 && scope <= NVML_AFFINITY_SCOPE_SOCKET);
    set[0] = scope ? 0xf : 0x5, set[1] = 1ul << 63;
    return NVML_SUCCESS;
}

API(GetMemoryAffinity, unsigned size, unsigned long *set, nvmlAffinityScope_t scope) {
    ENTER_GPU;
    NEED(size > 0 && scope <= NVML_AFFINITY_SCOPE_SOCKET);
    set[0] = scope ? 0x6 : 0x2;
    return NVML_SUCCESS;
}

/* Binds the calling thread to the CPU that it is on. */
API(SetCpuAffinity) {
    ENTER_GPU;
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(sched_getcpu(), &set);
    return sched_setaffinity(0, sizeof set, &set) ? NVML_ERROR_UNKNOWN : NVML_SUCCESS;
}
