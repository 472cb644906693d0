package system

import (
	"fmt"

	"github.com/purecuda/purecuda/nvml"
)

// Fan is one fan of a GPU. Its speeds are shares of the speed at the board's noise
// limit, so they can pass 100.
type Fan struct {
	device *Device
	index  uint32
}

// FanCount returns the number of fans, which is 0 on a passively cooled board.
func (d *Device) FanCount() (int, error) { return getInt[int](d, nvml.DeviceGetNumFans) }

// Fan returns the fan with an index below [Device.FanCount].
func (d *Device) Fan(index int) (Fan, error) {
	if err := checkIndex("fan", index, d.FanCount); err != nil {
		return Fan{}, err
	}
	return Fan{d, uint32(index)}, nil
}

// Fans returns every fan, in order of index.
func (d *Device) Fans() ([]Fan, error) {
	n, err := d.FanCount()
	var fans []Fan
	for i := range n {
		fans = append(fans, Fan{d, uint32(i)})
	}
	return fans, err
}

// Speed returns the speed that the fan is driven at, even if it is blocked.
func (f Fan) Speed() (Percent, error) {
	return getIntFor[Percent](f.device, f.index, nvml.DeviceGetFanSpeedV2)
}

// RPM returns [Fan.Speed] in revolutions a minute. It needs CUDA 12.8.
func (f Fan) RPM() (int, error) {
	info, err := get(f.device, func(h nvml.Device, out *nvml.FanSpeedInfo) error {
		out.Fan = f.index
		return nvml.DeviceGetFanSpeedRPM(h, out)
	})
	return int(info.Speed), err
}

// TargetSpeed returns the speed that the fan is moving towards.
func (f Fan) TargetSpeed() (Percent, error) {
	return getIntFor[Percent](f.device, f.index, nvml.DeviceGetTargetFanSpeed)
}

// SpeedRange returns the speeds that [Fan.SetSpeed] accepts.
func (f Fan) SpeedRange() (Range[Percent], error) {
	low, high, err := getPair(f.device, nvml.DeviceGetMinMaxFanSpeed)
	return Range[Percent]{Percent(low), Percent(high)}, err
}

// FanPolicy is what decides a fan's speed.
type FanPolicy uint32

// The policies.
const (
	FanAutomatic FanPolicy = nvml.FanPolicyTemperatureContinousSW
	FanManual    FanPolicy = nvml.FanPolicyManual
)

var fanPolicyNames = map[FanPolicy]string{FanAutomatic: "automatic", FanManual: "manual"}

// String returns the policy's name.
func (p FanPolicy) String() string { return enumName(p, fanPolicyNames) }

// Policy returns what decides the fan's speed.
func (f Fan) Policy() (FanPolicy, error) {
	return getIntFor[FanPolicy](f.device, f.index, nvml.DeviceGetFanControlPolicy)
}

// SetSpeed holds the fan at a speed from 0 to 100 until [Fan.ResetSpeed], even after
// the process ends. The fan then ignores the temperature, and too low a speed can
// destroy the GPU. It needs root.
func (f Fan) SetSpeed(speed Percent) error {
	return do(f.device, func(h nvml.Device) error {
		if speed < 0 || speed > 100 {
			return fmt.Errorf("a fan speed of %v is not from 0%% to 100%%: %w", speed, nvml.ErrInvalidArgument)
		}
		return nvml.DeviceSetFanSpeed(h, f.index, uint32(speed))
	})
}

// ResetSpeed gives the fan back to automatic control. It needs root.
func (f Fan) ResetSpeed() error {
	return do(f.device, func(h nvml.Device) error { return nvml.DeviceSetDefaultFanSpeed(h, f.index) })
}

// CoolerSignal is how a cooler is controlled.
type CoolerSignal uint32

// The signals.
const (
	CoolerFixed    = CoolerSignal(nvml.ThermalCoolerSignalNone)
	CoolerToggle   = CoolerSignal(nvml.ThermalCoolerSignalToggle)
	CoolerVariable = CoolerSignal(nvml.ThermalCoolerSignalVariable)
)

var coolerSignalNames = map[CoolerSignal]string{CoolerFixed: "fixed", CoolerToggle: "on or off", CoolerVariable: "variable"}

// String returns the signal's name.
func (s CoolerSignal) String() string { return enumName(s, coolerSignalNames) }

// CoolerTargets is a set of parts that a cooler cools.
type CoolerTargets uint32

// The parts.
const (
	CoolsGPU         = CoolerTargets(nvml.ThermalCoolerTargetGPU)
	CoolsMemory      = CoolerTargets(nvml.ThermalCoolerTargetMemory)
	CoolsPowerSupply = CoolerTargets(nvml.ThermalCoolerTargetPowerSupply)
)

var coolerTargetNames = map[CoolerTargets]string{CoolsGPU: "GPU", CoolsMemory: "memory", CoolsPowerSupply: "power supply"}

// String lists the parts, or returns "none".
func (t CoolerTargets) String() string { return flagNames(t, coolerTargetNames) }

// Cooler describes a cooling unit.
type Cooler struct {
	Signal  CoolerSignal
	Targets CoolerTargets
}

// Cooler describes the cooler with an index, counting from 0. It needs CUDA 12.8.
func (d *Device) Cooler(index int) (Cooler, error) {
	info, err := get(d, func(h nvml.Device, out *nvml.CoolerInfo) (err error) {
		if out.Index, err = unsigned("cooler", index); err != nil {
			return err
		}
		return nvml.DeviceGetCoolerInfo(h, out)
	})
	// NVML spends a bit on the empty set.
	return Cooler{CoolerSignal(info.SignalType), CoolerTargets(info.Target &^ nvml.ThermalCoolerTargetNone)}, err
}
