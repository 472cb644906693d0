"""Prints, as JSON, what pynvml answers to each of package system's getters.

A key is a chain of Go calls, such as "Fan 0 Speed". A value is the Go result's
fields in order, flattened, or {"error": status}. Nothing here changes a setting.

standin.json is this script's output with the stand-in library on LD_LIBRARY_PATH.
"""

import ctypes
import json

import pynvml as nv

NO_INSTANCE = 0xFFFFFFFF
MASK_WORDS = 128


def flatten(value):
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in flatten(item)]
    return [value.decode() if isinstance(value, bytes) else value]


def fields(struct, names):
    return [getattr(struct, name) for name in names.split()]


def uuids(handles):
    return [nv.nvmlDeviceGetUUID(h) for h in handles if h]


def bits(mask):
    return [i for i in range(64 * MASK_WORDS) if mask[i // 64] >> i % 64 & 1]


def answer(read, *args):
    try:
        return flatten(read(*args))
    except nv.NVMLError as e:
        return [{"error": e.value}]
    except Exception as e:  # shows as a difference, without hiding the others
        return [{"python": repr(e)}]


def nearest(h, level):
    # With no neighbours, pynvml's second call passes an empty array, which NVML refuses.
    count = ctypes.c_uint(0)
    status = nv._nvmlGetFunctionPointer("nvmlDeviceGetTopologyNearestGpus")(h, level, ctypes.byref(count), None)
    if status == 0 and count.value == 0:
        return []
    return uuids(nv.nvmlDeviceGetTopologyNearestGpus(h, level))


def memory(h):
    return fields(nv.nvmlDeviceGetMemoryInfo(h, nv.nvmlMemory_v2), "total used free reserved")


def utilization(h):
    return fields(nv.nvmlDeviceGetUtilizationRates(h), "gpu memory")


def metrics(h):
    def optional(read, *args):
        try:
            return read(h, *args)
        except nv.NVMLError:
            return None

    state = optional(nv.nvmlDeviceGetPerformanceState)
    return [
        optional(memory), optional(utilization), optional(nv.nvmlDeviceGetTemperatureV, 0),
        optional(nv.nvmlDeviceGetPowerUsage), optional(nv.nvmlDeviceGetClockInfo, nv.NVML_CLOCK_SM),
        optional(nv.nvmlDeviceGetClockInfo, nv.NVML_CLOCK_MEM), None if state == nv.NVML_PSTATE_UNKNOWN else state,
    ]


def pci(h):
    p = nv.nvmlPciInfoExt_v1_t()
    p.version = nv.nvmlPciInfoExt_v1
    nv.nvmlDeviceGetPciInfoExt(h, ctypes.byref(p))
    halves = [divmod(n, 1 << 16)[::-1] for n in (p.pciDeviceId, p.pciSubSystemId)]
    return [fields(p, "busId domain bus device"), halves, p.baseClass, p.subClass]


def clock_offset(h, domain, state):
    o = nv.c_nvmlClockOffset_t()
    o.version, o.type, o.pstate = nv.nvmlClockOffset_v1, domain, state
    # pynvml's own wrapper drops the status.
    nv._nvmlCheckReturn(nv._nvmlGetFunctionPointer("nvmlDeviceGetClockOffsets")(h, ctypes.byref(o)))
    return fields(o, "clockOffsetMHz minClockOffsetMHz maxClockOffsetMHz")


def loads(h):
    return [
        [i, u.percentage, u.incThreshold, u.decThreshold]
        for i, u in enumerate(nv.nvmlDeviceGetDynamicPstatesInfo(h).utilization) if u.bIsPresent
    ]


def sensors(h):
    settings = nv.c_nvmlGpuThermalSettings_t()
    found = nv.nvmlDeviceGetThermalSettings(h, nv.NVML_THERMAL_TARGET_ALL, settings)
    return [fields(s, "target controller currentTemp defaultMinTemp defaultMaxTemp") for s in found[: settings.count]]


def cooler(h):
    signal, targets = nv.nvmlDeviceGetCoolerInfo(h)
    return [signal, targets & ~1]


def black_box(h):
    timestamp, microseconds = nv.nvmlDeviceGetLastBBXFlushTime(h)
    return [timestamp, microseconds * 1000]


def field(h, field_id):
    v = nv.nvmlDeviceGetFieldValues(h, [field_id])[0]
    if v.nvmlReturn:
        raise nv.NVMLError(v.nvmlReturn)
    return getattr(v.value, ["dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal"][v.valueType])


def link_count(h):
    return field(h, nv.NVML_FI_DEV_NVLINK_LINK_COUNT)


def slices(h):
    found = []
    for slot in range(nv.nvmlDeviceGetMaxMigDeviceCount(h) if nv.nvmlDeviceGetMigMode(h)[0] else 0):
        try:
            found.append(nv.nvmlDeviceGetMigDeviceHandleByIndex(h, slot))
        except nv.NVMLError_NotFound:
            pass
    return found


def processes(found):
    return [
        [p.pid, p.usedGpuMemory, [None if i == NO_INSTANCE else i for i in (p.gpuInstanceId, p.computeInstanceId)]]
        for p in found
    ]


def count(read, h):
    try:
        return read(h)
    except nv.NVMLError:
        return 0


# Go method: the pynvml function, less "nvmlDeviceGet", that gives its result as it is.
DIRECT = dict(
    Index="Index", Name="Name", Serial="Serial", BoardPartNumber="BoardPartNumber", PrefixedUUID="UUID",
    ModuleID="ModuleId", MinorNumber="MinorNumber", ComputeCapability="CudaComputeCapability", Brand="Brand",
    Architecture="Architecture", DisplayConnected="DisplayMode", DisplayActive="DisplayActive",
    PersistenceMode="PersistenceMode", AddressingMode="AddressingMode", ECCMode="EccMode", RepairStatus="RepairStatus",
    Power="PowerUsage", PowerLimit="EnforcedPowerLimit", DefaultPowerLimit="PowerManagementDefaultLimit",
    PowerLimitRange="PowerManagementLimitConstraints", Energy="TotalEnergyConsumption",
    AutoBoost="AutoBoostedClocksEnabled", ClockReasons="CurrentClocksEventReasons",
    SupportedClockReasons="SupportedClocksEventReasons", PerformanceState="PerformanceState",
    SupportedPerformanceStates="SupportedPerformanceStates", TemperatureMargin="MarginTemperature", FanCount="NumFans",
    PCIeGeneration="CurrPcieLinkGeneration", MaxPCIeGeneration="MaxPcieLinkGeneration",
    GPUMaxPCIeGeneration="GpuMaxPcieLinkGeneration", PCIeWidth="CurrPcieLinkWidth", MaxPCIeWidth="MaxPcieLinkWidth",
    PCIeReplays="PcieReplayCounter", InfoROMImageVersion="InforomImageVersion",
    InfoROMChecksum="InforomConfigurationChecksum", NUMANode="NumaNodeId", MIGMode="MigMode",
    MaxMIGDevices="MaxMigDeviceCount", SupportedEventTypes="SupportedEventTypes",
)

# The same, with the number of values that the one argument has.
DIRECT_OF = dict(
    Clock=("ClockInfo", 4), MaxClock=("MaxClockInfo", 4), MaxBoostClock=("MaxCustomerBoostClock", 4),
    TemperatureThreshold=("TemperatureThreshold", 8), InfoROMVersion=("InforomVersion", 4),
)

CONVERTED = dict(
    UUID=lambda h: nv.nvmlDeviceGetUUID(h)[-36:],
    C2CEnabled=lambda h: nv.nvmlDeviceGetC2cModeInfoV(h).isC2cEnabled,
    Memory=memory,
    BAR1Memory=lambda h: [fields(nv.nvmlDeviceGetBAR1MemoryInfo(h), "bar1Total bar1Used bar1Free"), 0],
    Utilization=utilization,
    Metrics=metrics,
    PerformanceStateLoads=loads,
    Temperature=lambda h: nv.nvmlDeviceGetTemperatureV(h, nv.NVML_TEMPERATURE_GPU),
    ThermalSensors=sensors,
    Fans=lambda h: list(range(nv.nvmlDeviceGetNumFans(h))),
    PCIInfo=pci,
    PCIeSendRate=lambda h: nv.nvmlDeviceGetPcieThroughput(h, nv.NVML_PCIE_UTIL_TX_BYTES),
    PCIeReceiveRate=lambda h: nv.nvmlDeviceGetPcieThroughput(h, nv.NVML_PCIE_UTIL_RX_BYTES),
    ValidateInfoROM=lambda h: nv.nvmlDeviceValidateInforom(h) or [],
    LastBlackBoxFlush=black_box,
    NVLinkCount=link_count,
    NVLinks=lambda h: list(range(link_count(h))),
    IsMIG=lambda h: nv.nvmlDeviceIsMigDeviceHandle(h).value,
    MIGDevices=lambda h: uuids(slices(h)),
    Parent=lambda h: uuids([nv.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(h)]),
    MIGAttributes=lambda h: [
        fields(a := nv.nvmlDeviceGetAttributes(h), "multiprocessorCount sharedCopyEngineCount sharedDecoderCount "
               "sharedEncoderCount sharedJpegCount sharedOfaCount gpuInstanceSliceCount computeInstanceSliceCount"),
        a.memorySizeMB << 20,
    ],
    ComputeProcesses=lambda h: processes(nv.nvmlDeviceGetComputeRunningProcesses(h)),
    GraphicsProcesses=lambda h: processes(nv.nvmlDeviceGetGraphicsRunningProcesses(h)),
)


def read_device(h, gpus):
    out = {}

    def get(key, name, *args):
        out[key] = answer(lambda: getattr(nv, "nvmlDeviceGet" + name)(h, *args))

    for key, name in DIRECT.items():
        get(key, name)
    for key, (name, n) in DIRECT_OF.items():
        for i in range(n):
            get(f"{key} {i}", name, i)
    for key, read in CONVERTED.items():
        out[key] = answer(read, h)
    for domain in range(4):
        for state in (0, 2):
            get(f"ClockRange {domain} {state}", "MinMaxClockOfPState", domain, state)
            out[f"ClockOffset {domain} {state}"] = answer(clock_offset, h, domain, state)
    for i in (0, 1):
        out[f"ECCErrors {i}"] = answer(lambda: [nv.nvmlDeviceGetTotalEccErrors(h, kind, i) for kind in (0, 1)])
        out[f"CPUAffinity {i}"] = answer(lambda: bits(nv.nvmlDeviceGetCpuAffinityWithinScope(h, MASK_WORDS, i)))
        out[f"MemoryAffinity {i}"] = answer(lambda: bits(nv.nvmlDeviceGetMemoryAffinity(h, MASK_WORDS, i)))
    out["Cooler 0"] = answer(cooler, h)
    for i in range(count(nv.nvmlDeviceGetNumFans, h)):
        get(f"Fan {i} Speed", "FanSpeed_v2", i)
        get(f"Fan {i} TargetSpeed", "TargetFanSpeed", i)
        get(f"Fan {i} Policy", "FanControlPolicy_v2", i)
        get(f"Fan {i} SpeedRange", "MinMaxFanSpeed")
        get("Fan 0 RPM", "FanSpeedRPM")
    for i in range(count(link_count, h)):
        get(f"NVLink {i} Active", "NvLinkState", i)
        get(f"NVLink {i} Version", "NvLinkVersion", i)
    for name in ("ECC_CURRENT", "ECC_SBE_AGG_TOTAL", "NVLINK_LINK_COUNT", "POWER_MAX_LIMIT", "TEMPERATURE_SHUTDOWN_TLIMIT"):
        field_id = getattr(nv, "NVML_FI_DEV_" + name)
        out[f"FieldValues {field_id}"] = answer(field, h, field_id)
    for level in range(0, 60, 10):
        out[f"NearestDevices {level}"] = answer(nearest, h, level)
    for i, peer in enumerate(gpus[:2]):
        get(f"CommonAncestor {i}", "TopologyCommonAncestor", peer)
        for capability in range(5):
            get(f"P2PStatus {i} {capability}", "P2PStatus", peer, capability)
    return out


def read_system(gpus):
    out = {
        "CUDAVersion": answer(lambda: "%d.%d" % divmod(nv.nvmlSystemGetCudaDriverVersion_v2() // 10, 100)),
        "DriverVersion": answer(nv.nvmlSystemGetDriverVersion),
        "NVMLVersion": answer(nv.nvmlSystemGetNVMLVersion),
        "DriverBranch": answer(lambda: nv.nvmlSystemGetDriverBranch().branch),
        "DeviceCount": [len(gpus)],
        "Devices": uuids(gpus),
    }
    for cpu in (0, 1, 2):
        out[f"DevicesNearCPU {cpu}"] = answer(lambda: uuids(nv.nvmlSystemGetTopologyGpuSet(cpu)))
    for p in count(nv.nvmlDeviceGetComputeRunningProcesses, gpus[0]) or []:
        out[f"ProcessName {p.pid}"] = answer(nv.nvmlSystemGetProcessName, p.pid)
    return out


def main():
    nv.nvmlInit()
    gpus = [nv.nvmlDeviceGetHandleByIndex(i) for i in range(nv.nvmlDeviceGetCount())]
    subjects = {"system": read_system(gpus)}
    for h in gpus + [s for gpu in gpus for s in (count(slices, gpu) or [])[:1]]:
        subjects[nv.nvmlDeviceGetUUID(h)] = read_device(h, gpus)
    print("{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(r)}" for name, r in subjects.items()) + "\n}")


main()
