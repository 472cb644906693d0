/* Readings. Each is a different number, so that a mix-up shows. */
#include "standin.h"
#include <math.h>

#define GIB (1ull << 30)

API(GetMemoryInfo, nvmlMemory_t *out) {
    ENTER_GPU;
    *out = (nvmlMemory_t){.total = 48 * GIB, .free = 41 * GIB, .used = 7 * GIB};
    return NVML_SUCCESS;
}

API(GetMemoryInfo_v2, nvmlMemory_v2_t *out) {
    ENTER_ANY;
    OFFERED(!IS(INTEGRATED));
    if (out->version != nvmlMemory_v2) return NVML_ERROR_FUNCTION_NOT_FOUND;
    out->total = (IS_SLICE ? 10 : 48) * GIB, out->reserved = GIB, out->used = 6 * GIB;
    out->free = out->total - 7 * GIB;
    return NVML_SUCCESS;
}

GETTER(BAR1MemoryInfo, nvmlBAR1Memory_t, ((nvmlBAR1Memory_t){.bar1Total = 64 * GIB, .bar1Free = 62 * GIB, .bar1Used = 2 * GIB}))
GETTER2(EccMode, nvmlEnableState_t, 1, 0)

API(GetTotalEccErrors, nvmlMemoryErrorType_t type, nvmlEccCounterType_t period, unsigned long long *out) {
    ENTER_GPU;
    NEED(period < NVML_ECC_COUNTER_TYPE_COUNT);
    *out = (type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? 12 : 1) + 100 * period;
    return NVML_SUCCESS;
}

API(GetRepairStatus, nvmlRepairStatus_t *out) {
    ENTER_GPU;
    VERSIONED(out, nvmlRepairStatus_v1);
    out->bChannelRepairPending = 0, out->bTpcRepairPending = 1;
    return NVML_SUCCESS;
}

API(GetUtilizationRates, nvmlUtilization_t *out) {
    ENTER_GPU;
    OFFERED(!IS(PARTITIONED));
    *out = (nvmlUtilization_t){.gpu = 87, .memory = 34};
    return NVML_SUCCESS;
}

GETTER(PowerUsage, unsigned, 215500)
GETTER(EnforcedPowerLimit, unsigned, 280000)
GETTER(PowerManagementDefaultLimit, unsigned, 300000)
GETTER2(PowerManagementLimitConstraints, unsigned, 100000, 320000)
GETTER(TotalEnergyConsumption, unsigned long long, 9876543210)

/* Clocks and performance states. */

#define CLOCK(name, base) GETTER_OF(name, nvmlClockType_t, arg < NVML_CLOCK_COUNT, unsigned, base + 10 * arg)
CLOCK(ClockInfo, 1500)
CLOCK(MaxClockInfo, 2500)
CLOCK(MaxCustomerBoostClock, 2200)
GETTER2(AutoBoostedClocksEnabled, nvmlEnableState_t, 0, 1)
GETTER(CurrentClocksEventReasons, unsigned long long, nvmlClocksEventReasonSwPowerCap | nvmlClocksThrottleReasonHwThermalSlowdown)
GETTER(CurrentClocksThrottleReasons, unsigned long long, nvmlClocksEventReasonSwPowerCap)
GETTER(SupportedClocksEventReasons, unsigned long long, nvmlClocksEventReasonAll)
GETTER(SupportedClocksThrottleReasons, unsigned long long, 0xff)
GETTER(PerformanceState, nvmlPstates_t, IS(WORKSTATION) ? NVML_PSTATE_2 : NVML_PSTATE_UNKNOWN)

API(GetMinMaxClockOfPState, nvmlClockType_t type, nvmlPstates_t state, unsigned *min, unsigned *max) {
    ENTER_GPU;
    *min = 200 + 10 * type + state, *max = 2400 + 10 * type + state;
    return NVML_SUCCESS;
}

API(GetClockOffsets, nvmlClockOffset_t *out) {
    ENTER_GPU;
    VERSIONED(out, nvmlClockOffset_v1);
    out->clockOffsetMHz = -50 - 10 * out->type - out->pstate, out->minClockOffsetMHz = -1000, out->maxClockOffsetMHz = 900;
    return NVML_SUCCESS;
}

API(GetSupportedPerformanceStates, nvmlPstates_t *out, unsigned bytes) {
    ENTER_GPU;
    if (bytes < NVML_MAX_GPU_PERF_PSTATES * sizeof *out) return NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < bytes / sizeof *out; i++) out[i] = i < 3 ? 2 * i * i : NVML_PSTATE_UNKNOWN;
    return NVML_SUCCESS;
}

GETTER(DynamicPstatesInfo, nvmlGpuDynamicPstatesInfo_t,
       ((nvmlGpuDynamicPstatesInfo_t){.utilization = {[0] = {1, 80, 60, 40}, [3] = {1, 5, 70, 30}}}))

/* Heat. */

GETTER_OF(Temperature, nvmlTemperatureSensors_t, arg == NVML_TEMPERATURE_GPU, unsigned, 62)
GETTER_OF(TemperatureThreshold, nvmlTemperatureThresholds_t, arg < NVML_TEMPERATURE_THRESHOLD_COUNT, unsigned, 99 - arg)

API(GetTemperatureV, nvmlTemperature_t *out) {
    ENTER_GPU;
    VERSIONED(out, nvmlTemperature_v1);
    NEED(out->sensorType == NVML_TEMPERATURE_GPU);
    out->temperature = 63;
    return NVML_SUCCESS;
}

API(GetMarginTemperature, nvmlMarginTemperature_t *out) {
    ENTER_GPU;
    VERSIONED(out, nvmlMarginTemperature_v1);
    out->marginTemperature = -2;
    return NVML_SUCCESS;
}

GETTER_OF(ThermalSettings, unsigned, arg == NVML_THERMAL_TARGET_ALL, nvmlGpuThermalSettings_t,
          ((nvmlGpuThermalSettings_t){2, {{NVML_THERMAL_CONTROLLER_GPU_INTERNAL, -40, 127, 63, NVML_THERMAL_TARGET_GPU},
                                          {NVML_THERMAL_CONTROLLER_LM99, -10, 110, 58, NVML_THERMAL_TARGET_MEMORY}}}))

API(GetCoolerInfo, nvmlCoolerInfo_t *out) {
    ENTER_GPU;
    VERSIONED(out, nvmlCoolerInfo_v1);
    NEED(out->index == 0);
    out->signalType = IS(WORKSTATION) ? NVML_THERMAL_COOLER_SIGNAL_VARIABLE : NVML_THERMAL_COOLER_SIGNAL_NONE;
    out->target = IS(WORKSTATION) ? NVML_THERMAL_COOLER_TARGET_GPU_RELATED : NVML_THERMAL_COOLER_TARGET_NONE;
    return NVML_SUCCESS;
}

static struct { unsigned manual, speed; } fans[2];
#define HAS_FAN(i) (IS(WORKSTATION) && (i) < 2)

GETTER(NumFans, unsigned, IS(WORKSTATION) ? 2 : 0)
GETTER2(MinMaxFanSpeed, unsigned, 30, 100)
GETTER_OF(FanSpeed_v2, unsigned, HAS_FAN(arg), unsigned, 41 + arg)
GETTER_OF(TargetFanSpeed, unsigned, HAS_FAN(arg), unsigned, fans[arg].manual ? fans[arg].speed : 45 + arg)
GETTER_OF(FanControlPolicy_v2, unsigned, HAS_FAN(arg), nvmlFanControlPolicy_t, fans[arg].manual)

API(GetFanSpeedRPM, nvmlFanSpeedInfo_t *out) {
    ENTER_GPU;
    VERSIONED(out, nvmlFanSpeedInfo_v1);
    NEED(HAS_FAN(out->fan));
    out->speed = 1800 + out->fan;
    return NVML_SUCCESS;
}

API(SetFanSpeed_v2, unsigned fan, unsigned speed) {
    ENTER_GPU;
    NEED(HAS_FAN(fan));
    fans[fan].manual = 1, fans[fan].speed = speed;
    return NVML_SUCCESS;
}

API(SetDefaultFanSpeed_v2, unsigned fan) { ENTER_GPU; NEED(HAS_FAN(fan)); fans[fan].manual = 0; return NVML_SUCCESS; }

/* Links. */

GETTER(CurrPcieLinkGeneration, unsigned, 1)
GETTER(MaxPcieLinkGeneration, unsigned, 4)
GETTER(GpuMaxPcieLinkGeneration, unsigned, 5)
GETTER(CurrPcieLinkWidth, unsigned, 8)
GETTER(MaxPcieLinkWidth, unsigned, 16)
GETTER(PcieReplayCounter, unsigned, 3)
GETTER_OF(PcieThroughput, nvmlPcieUtilCounter_t, 1, unsigned, arg == NVML_PCIE_UTIL_TX_BYTES ? 350 : 7000)
GETTER_OF(NvLinkState, unsigned, 1, nvmlEnableState_t, arg != 1)
GETTER_OF(NvLinkVersion, unsigned, 1, unsigned, NVML_NVLINK_VERSION_4_0)

/* InfoROM. */

TEXT(InforomImageVersion, "G133.0510.00.02")
GETTER(InforomConfigurationChecksum, unsigned, 0xfeedf00d)
API(ValidateInforom) { ENTER_GPU; return IS(WORKSTATION) ? NVML_SUCCESS : NVML_ERROR_CORRUPTED_INFOROM; }

API(GetInforomVersion, nvmlInforomObject_t object, char *out, unsigned size) {
    ENTER_GPU;
    OFFERED(object <= NVML_INFOROM_ECC);
    return copyText(out, size, object == NVML_INFOROM_OEM ? "2.1" : "7.16");
}

API(GetLastBBXFlushTime, unsigned long long *timestamp, unsigned long *duration) {
    ENTER_GPU;
    if (!IS(WORKSTATION)) return NVML_ERROR_NOT_READY;
    *timestamp = 1700000000123456, *duration = 52000;
    return NVML_SUCCESS;
}

/* Fields. Field 1000 + t has value type t; for doubles, the scope picks the value.
   Field 998 is left unfilled, as is the NVLink count of an integrated GPU. */

static unsigned replays = 3;

API(GetFieldValues, int count, nvmlFieldValue_t *values) {
    ENTER_ANY;
    NEED(count > 0 && values);
    for (nvmlFieldValue_t *v = values; v < values + count; v++) {
        if (v->fieldId == 998 || (v->fieldId == NVML_FI_DEV_NVLINK_LINK_COUNT && IS(INTEGRATED))) continue;
        v->timestamp = 1700000000000001, v->latencyUsec = 17;
        v->nvmlReturn = IS(INTEGRATED) ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
        v->valueType = v->fieldId >= 1000 ? v->fieldId - 1000 : NVML_VALUE_TYPE_UNSIGNED_INT;
        memset(&v->value, 0x55, sizeof v->value);
        switch (v->fieldId) {
        case NVML_FI_DEV_ECC_CURRENT: v->value.uiVal = 1; break;
        case NVML_FI_DEV_NVLINK_LINK_COUNT: v->value.uiVal = IS(WORKSTATION) ? 3 : 0; break;
        case NVML_FI_DEV_PCIE_REPLAY_COUNTER: v->value.uiVal = replays; break;
        case 1000 + NVML_VALUE_TYPE_DOUBLE: v->value.dVal = (double[]){1.5, 4, NAN, INFINITY, 0}[v->scopeId % 5]; break;
        case 1000 + NVML_VALUE_TYPE_UNSIGNED_INT: v->value.uiVal = UINT32_MAX; break;
        case 1000 + NVML_VALUE_TYPE_UNSIGNED_LONG: v->value.ulVal = 1ul << 40; break;
        case 1000 + NVML_VALUE_TYPE_UNSIGNED_LONG_LONG: v->value.ullVal = UINT64_MAX; break;
        case 1000 + NVML_VALUE_TYPE_SIGNED_LONG_LONG: v->value.sllVal = INT64_MIN + 1; break;
        case 1000 + NVML_VALUE_TYPE_SIGNED_INT: v->value.siVal = -7; break;
        case 1000 + NVML_VALUE_TYPE_UNSIGNED_SHORT: v->value.usVal = UINT16_MAX; break;
        case 1000 + NVML_VALUE_TYPE_COUNT: break;
        default: v->nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
        }
    }
    return NVML_SUCCESS;
}

API(ClearFieldValues, int count, nvmlFieldValue_t *values) {
    ENTER_GPU;
    NEED(count > 0 && values);
    for (nvmlFieldValue_t *v = values; v < values + count; v++) {
        v->nvmlReturn = v->fieldId == NVML_FI_DEV_PCIE_REPLAY_COUNTER ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
        if (!v->nvmlReturn) replays = 0;
    }
    return NVML_SUCCESS;
}
