package system

import "github.com/purecuda/purecuda/nvml"

// C2CEnabled reports whether the chip-to-chip link to a Grace CPU is on. It needs CUDA 12.4.
func (d *Device) C2CEnabled() (bool, error) {
	info, err := get(d, nvml.DeviceGetC2CModeInfoV)
	return info.IsC2CEnabled != 0, err
}

// DisplayConnected reports whether a monitor is plugged in.
func (d *Device) DisplayConnected() (bool, error) { return getBool(d, nvml.DeviceGetDisplayMode) }

// DisplayActive reports whether the GPU holds a display, with or without a monitor.
func (d *Device) DisplayActive() (bool, error) { return getBool(d, nvml.DeviceGetDisplayActive) }

// PersistenceMode reports whether the driver keeps the GPU initialized while no
// process uses it. It is for Linux only.
func (d *Device) PersistenceMode() (bool, error) { return getBool(d, nvml.DeviceGetPersistenceMode) }

// SetPersistenceMode sets [Device.PersistenceMode] for the whole machine until it
// reboots. It needs root. After turning it off on a GPU that is a NUMA node, look
// the device up again.
func (d *Device) SetPersistenceMode(on bool) error {
	return do(d, func(h nvml.Device) error { return nvml.DeviceSetPersistenceMode(h, enableState(on)) })
}

func enableState(on bool) nvml.EnableState {
	if on {
		return nvml.FeatureEnabled
	}
	return nvml.FeatureDisabled
}

// AddressingMode is how a GPU reaches ordinary host memory.
type AddressingMode uint32

// The addressing modes.
const (
	AddressingNone = AddressingMode(nvml.DeviceAddressingModeNone) // it does not
	AddressingHMM  = AddressingMode(nvml.DeviceAddressingModeHMM)  // the kernel mirrors the page tables
	AddressingATS  = AddressingMode(nvml.DeviceAddressingModeATS)  // the hardware shares them
)

var addressingNames = map[AddressingMode]string{AddressingNone: "none", AddressingHMM: "HMM", AddressingATS: "ATS"}

// String returns the mode's name.
func (m AddressingMode) String() string { return enumName(m, addressingNames) }

// AddressingMode returns how the GPU reaches ordinary host memory. It needs Linux and CUDA 13.
func (d *Device) AddressingMode() (AddressingMode, error) {
	mode, err := get(d, nvml.DeviceGetAddressingMode)
	return AddressingMode(mode.Value), err
}
