package system

import (
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/nvml"
)

// PCIInfo is a GPU's address and identity on the PCI bus.
type PCIInfo struct {
	BusID               string // for [DeviceByPCIBusID], such as "00000000:3B:00.0"
	Domain, Bus, Device int
	VendorID, DeviceID  uint16
	SubsystemVendorID   uint16
	SubsystemID         uint16
	Class               Optional[PCIClass] // absent before CUDA 12.4
}

// PCIClass is the kind of a PCI device. A display controller has Base 3.
type PCIClass struct{ Base, Sub uint8 }

// PCIInfo returns the GPU's address and identity on the PCI bus.
func (d *Device) PCIInfo() (PCIInfo, error) {
	p, err := get(d, nvml.DeviceGetPCIInfoExt)
	class := optional(PCIClass{uint8(p.BaseClass), uint8(p.SubClass)}, err == nil)
	if tooOld(err) {
		var old nvml.PCIInfo
		old, err = get(d, nvml.DeviceGetPCIInfo)
		p = nvml.PCIInfoExt{
			BusID: old.BusID, Domain: old.Domain, Bus: old.Bus, Device: old.Device,
			PCIDeviceID: old.PCIDeviceID, PCISubSystemID: old.PCISubSystemID,
		}
	}
	return PCIInfo{
		BusID: ffi.BufferString(p.BusID[:]), Domain: int(p.Domain), Bus: int(p.Bus), Device: int(p.Device),
		VendorID: uint16(p.PCIDeviceID), DeviceID: uint16(p.PCIDeviceID >> 16),
		SubsystemVendorID: uint16(p.PCISubSystemID), SubsystemID: uint16(p.PCISubSystemID >> 16),
		Class: class,
	}, err
}

// PCIeGeneration returns the generation that the link runs at now. An idle GPU may lower it.
func (d *Device) PCIeGeneration() (int, error) {
	return getInt[int](d, nvml.DeviceGetCurrPCIeLinkGeneration)
}

// MaxPCIeGeneration returns the highest generation that both the GPU and its slot allow.
func (d *Device) MaxPCIeGeneration() (int, error) {
	return getInt[int](d, nvml.DeviceGetMaxPCIeLinkGeneration)
}

// GPUMaxPCIeGeneration returns the highest generation of the GPU itself, in any slot.
func (d *Device) GPUMaxPCIeGeneration() (int, error) {
	return getInt[int](d, nvml.DeviceGetGPUMaxPCIeLinkGeneration)
}

// PCIeWidth returns the number of lanes in use now.
func (d *Device) PCIeWidth() (int, error) { return getInt[int](d, nvml.DeviceGetCurrPCIeLinkWidth) }

// MaxPCIeWidth returns the most lanes that both the GPU and its slot allow.
func (d *Device) MaxPCIeWidth() (int, error) { return getInt[int](d, nvml.DeviceGetMaxPCIeLinkWidth) }

// PCIeSendRate measures the traffic out of the GPU. It blocks for 20 ms to do so.
func (d *Device) PCIeSendRate() (KilobytesPerSecond, error) {
	return getIntFor[KilobytesPerSecond](d, nvml.PCIeUtilTXBytes, nvml.DeviceGetPCIeThroughput)
}

// PCIeReceiveRate measures the traffic into the GPU. It blocks for 20 ms to do so.
func (d *Device) PCIeReceiveRate() (KilobytesPerSecond, error) {
	return getIntFor[KilobytesPerSecond](d, nvml.PCIeUtilRXBytes, nvml.DeviceGetPCIeThroughput)
}

// PCIeReplays counts the packets that had to be sent again, a sign of a poor link.
func (d *Device) PCIeReplays() (int, error) { return getInt[int](d, nvml.DeviceGetPCIeReplayCounter) }
