package system

import "github.com/purecuda/purecuda/nvml"

// ClockDomain is a part of a GPU with its own clock.
type ClockDomain uint32

// The clock domains.
const (
	ClockGraphics = ClockDomain(nvml.ClockGraphics)
	ClockSM       = ClockDomain(nvml.ClockSM) // the multiprocessors, which run kernels
	ClockMemory   = ClockDomain(nvml.ClockMem)
	ClockVideo    = ClockDomain(nvml.ClockVideo)
)

var clockNames = map[ClockDomain]string{ClockGraphics: "graphics", ClockSM: "SM", ClockMemory: "memory", ClockVideo: "video"}

// String returns the domain's name.
func (c ClockDomain) String() string { return enumName(c, clockNames) }

// Clock returns the rate that a domain runs at now.
func (d *Device) Clock(domain ClockDomain) (Megahertz, error) {
	return getIntFor[Megahertz](d, nvml.ClockType(domain), nvml.DeviceGetClockInfo)
}

// MaxClock returns the highest rate of a domain.
func (d *Device) MaxClock(domain ClockDomain) (Megahertz, error) {
	return getIntFor[Megahertz](d, nvml.ClockType(domain), nvml.DeviceGetMaxClockInfo)
}

// MaxBoostClock returns the highest boost rate that the board's maker allows a domain.
func (d *Device) MaxBoostClock(domain ClockDomain) (Megahertz, error) {
	return getIntFor[Megahertz](d, nvml.ClockType(domain), nvml.DeviceGetMaxCustomerBoostClock)
}

// ClockRange returns the rates of a domain in a performance state.
func (d *Device) ClockRange(domain ClockDomain, state PState) (Range[Megahertz], error) {
	low, high, err := getPair(d, func(h nvml.Device, low, high *uint32) error {
		return nvml.DeviceGetMinMaxClockOfPState(h, nvml.ClockType(domain), nvml.PStates(state), low, high)
	})
	return Range[Megahertz]{Megahertz(low), Megahertz(high)}, err
}

// ClockOffset is how far a clock is over- or underclocked.
type ClockOffset struct {
	Current Megahertz
	Allowed Range[Megahertz]
}

// ClockOffset returns the offset of a domain in a performance state. It needs CUDA 12.6.
func (d *Device) ClockOffset(domain ClockDomain, state PState) (ClockOffset, error) {
	o, err := get(d, func(h nvml.Device, out *nvml.ClockOffset) error {
		out.Type, out.PState = nvml.ClockType(domain), nvml.PStates(state)
		return nvml.DeviceGetClockOffsets(h, out)
	})
	return ClockOffset{
		Current: Megahertz(o.ClockOffsetMHz),
		Allowed: Range[Megahertz]{Megahertz(o.MinClockOffsetMHz), Megahertz(o.MaxClockOffsetMHz)},
	}, err
}

// AutoBoost says whether a GPU raises its clocks by itself when it is cool enough.
type AutoBoost struct {
	Enabled bool // now
	Default bool // once no process uses the GPU
}

// AutoBoost returns the state of automatic boosting.
func (d *Device) AutoBoost() (AutoBoost, error) {
	now, byDefault, err := getPair(d, nvml.DeviceGetAutoBoostedClocksEnabled)
	return AutoBoost{Enabled: now != 0, Default: byDefault != 0}, err
}

// ClockReasons is a set of reasons for clocks to be below their highest rate.
type ClockReasons uint64

// The reasons.
const (
	ReasonIdle              ClockReasons = nvml.ClocksEventReasonGPUIdle
	ReasonApplicationClocks ClockReasons = nvml.ClocksEventReasonApplicationsClocksSetting
	ReasonPowerCap          ClockReasons = nvml.ClocksEventReasonSWPowerCap
	ReasonHardwareSlowdown  ClockReasons = nvml.ClocksThrottleReasonHWSlowdown
	ReasonSyncBoost         ClockReasons = nvml.ClocksEventReasonSyncBoost
	ReasonSoftwareThermal   ClockReasons = nvml.ClocksEventReasonSWThermalSlowdown
	ReasonHardwareThermal   ClockReasons = nvml.ClocksThrottleReasonHWThermalSlowdown
	ReasonPowerBrake        ClockReasons = nvml.ClocksThrottleReasonHWPowerBrakeSlowdown
	ReasonDisplayClocks     ClockReasons = nvml.ClocksEventReasonDisplayClockSetting
)

var reasonNames = map[ClockReasons]string{
	ReasonIdle: "idle", ReasonApplicationClocks: "application clocks", ReasonPowerCap: "power cap",
	ReasonHardwareSlowdown: "hardware slowdown", ReasonSyncBoost: "sync boost",
	ReasonSoftwareThermal: "software thermal slowdown", ReasonHardwareThermal: "hardware thermal slowdown",
	ReasonPowerBrake: "power brake", ReasonDisplayClocks: "display clocks",
}

// String lists the reasons, or returns "none".
func (r ClockReasons) String() string { return flagNames(r, reasonNames) }

// ClockReasons returns what holds the clocks down now. NVML calls these clock
// event reasons, and once called them throttle reasons.
func (d *Device) ClockReasons() (ClockReasons, error) {
	reasons, err := getInt[ClockReasons](d, nvml.DeviceGetCurrentClocksEventReasons)
	if tooOld(err) {
		return getInt[ClockReasons](d, nvml.DeviceGetCurrentClocksThrottleReasons) //nolint:staticcheck // for older drivers
	}
	return reasons, err
}

// SupportedClockReasons returns the reasons that [Device.ClockReasons] can report.
func (d *Device) SupportedClockReasons() (ClockReasons, error) {
	reasons, err := getInt[ClockReasons](d, nvml.DeviceGetSupportedClocksEventReasons)
	if tooOld(err) {
		return getInt[ClockReasons](d, nvml.DeviceGetSupportedClocksThrottleReasons) //nolint:staticcheck // for older drivers
	}
	return reasons, err
}
