package system

import (
	"fmt"

	"github.com/purecuda/purecuda/nvml"
)

// IsMIG reports whether d is a slice of a multi-instance GPU, and not a whole GPU.
func (d *Device) IsMIG() (bool, error) { return getBool(d, nvml.DeviceIsMIGDeviceHandle) }

// MIGMode reports whether the GPU is divided into slices.
func (d *Device) MIGMode() (Mode, error) {
	current, pending, err := getPair(d, nvml.DeviceGetMIGMode)
	return Mode{Enabled: current == nvml.DeviceMIGEnable, Pending: pending == nvml.DeviceMIGEnable}, err
}

// SetMIGMode sets the MIG mode, which may reset the GPU and change its minor
// number. It needs root. If the driver accepts the mode but cannot apply it yet, the
// mode is left pending and the error says why, matching [nvml.ErrInUse] or
// [nvml.ErrResetRequired] for example.
func (d *Device) SetMIGMode(on bool) error {
	activation, err := get(d, func(h nvml.Device, out *nvml.Return) error {
		return nvml.DeviceSetMIGMode(h, uint32(enableState(on)), out)
	})
	if activation != nvml.Success {
		return fmt.Errorf("the MIG mode is pending, but could not be applied: %w", activation)
	}
	return err
}

// MaxMIGDevices returns the most slices that the GPU can have, or 0 if it has no MIG.
func (d *Device) MaxMIGDevices() (int, error) {
	return getInt[int](d, nvml.DeviceGetMaxMIGDeviceCount)
}

// MIGDevices returns the GPU's slices, which are none while MIG is off. When slices
// are created or destroyed, earlier results may come to mean other slices, so ask again.
func (d *Device) MIGDevices() ([]*Device, error) {
	if mode, err := d.MIGMode(); err != nil || !mode.Enabled {
		return nil, err
	}
	slots, err := d.MaxMIGDevices()
	if err != nil {
		return nil, err
	}
	var found []*Device
	for slot := range uint32(slots) {
		handle, err := get(d, func(h nvml.Device, out *nvml.Device) error {
			return nvml.DeviceGetMIGDeviceHandleByIndex(h, slot, out)
		})
		switch {
		case err == nil:
			found = append(found, deviceFor(handle))
		case !missing(err):
			return nil, err
		}
	}
	return found, nil
}

// Parent returns the GPU that a MIG device is a slice of. It fails for a whole GPU.
func (d *Device) Parent() (*Device, error) {
	handle, err := get(d, nvml.DeviceGetDeviceHandleFromMIGDeviceHandle)
	return deviceFor(handle), err
}

// MIGAttributes is the share of a GPU that a MIG device has. Its engines are shared
// with the other compute instances of its GPU instance.
type MIGAttributes struct {
	Multiprocessors       int
	CopyEngines           int
	Decoders, Encoders    int
	JPEGEngines           int
	OpticalFlowEngines    int
	GPUInstanceSlices     int
	ComputeInstanceSlices int
	Memory                Bytes
}

// MIGAttributes returns the size of a MIG device. It fails for a whole GPU.
func (d *Device) MIGAttributes() (MIGAttributes, error) {
	a, err := get(d, nvml.DeviceGetAttributes)
	return MIGAttributes{
		Multiprocessors:       int(a.MultiprocessorCount),
		CopyEngines:           int(a.SharedCopyEngineCount),
		Decoders:              int(a.SharedDecoderCount),
		Encoders:              int(a.SharedEncoderCount),
		JPEGEngines:           int(a.SharedJPEGCount),
		OpticalFlowEngines:    int(a.SharedOFACount),
		GPUInstanceSlices:     int(a.GPUInstanceSliceCount),
		ComputeInstanceSlices: int(a.ComputeInstanceSliceCount),
		Memory:                Bytes(a.MemorySizeMB << 20),
	}, err
}
