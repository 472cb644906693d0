package system

import "github.com/purecuda/purecuda/nvml"

// Memory is how a range of memory is used.
type Memory struct {
	Total, Used, Free Bytes
	// Reserved is what the driver and firmware keep. It is zero for BAR1, and with
	// drivers too old to tell it from Used.
	Reserved Bytes
}

// Memory returns the use of the device's own memory. A GPU that shares the host's
// memory does not support it.
func (d *Device) Memory() (Memory, error) {
	m, err := get(d, nvml.DeviceGetMemoryInfoV2)
	if tooOld(err) {
		m, err := get(d, nvml.DeviceGetMemoryInfo)
		return Memory{Total: Bytes(m.Total), Used: Bytes(m.Used), Free: Bytes(m.Free)}, err
	}
	return Memory{Total: Bytes(m.Total), Used: Bytes(m.Used), Free: Bytes(m.Free), Reserved: Bytes(m.Reserved)}, err
}

// BAR1Memory returns the use of the window through which the CPU and other PCIe
// devices reach the GPU's memory.
func (d *Device) BAR1Memory() (Memory, error) {
	m, err := get(d, nvml.DeviceGetBAR1MemoryInfo)
	return Memory{Total: Bytes(m.BAR1Total), Used: Bytes(m.BAR1Used), Free: Bytes(m.BAR1Free)}, err
}

// ECCMode reports whether memory errors are detected and corrected.
func (d *Device) ECCMode() (Mode, error) {
	current, pending, err := getPair(d, nvml.DeviceGetECCMode)
	return Mode{Enabled: current != 0, Pending: pending != 0}, err
}

// ECCPeriod is the time over which memory errors are counted.
type ECCPeriod uint32

// The periods.
const (
	ECCVolatile  = ECCPeriod(nvml.VolatileECC)  // since the driver loaded
	ECCAggregate = ECCPeriod(nvml.AggregateECC) // the life of the card
)

var eccPeriodNames = map[ECCPeriod]string{ECCVolatile: "volatile", ECCAggregate: "aggregate"}

// String returns the period's name.
func (p ECCPeriod) String() string { return enumName(p, eccPeriodNames) }

// ECCErrors counts memory errors.
type ECCErrors struct{ Corrected, Uncorrected uint64 }

// ECCErrors counts the errors in all of the GPU's memories. It is unsupported while ECC is off.
func (d *Device) ECCErrors(period ECCPeriod) (ECCErrors, error) {
	return get(d, func(h nvml.Device, out *ECCErrors) error {
		counter := nvml.ECCCounterType(period)
		if err := nvml.DeviceGetTotalECCErrors(h, nvml.MemoryErrorTypeCorrected, counter, &out.Corrected); err != nil {
			return err
		}
		return nvml.DeviceGetTotalECCErrors(h, nvml.MemoryErrorTypeUncorrected, counter, &out.Uncorrected)
	})
}

// RepairStatus says which failed units are waiting to be replaced by spares.
type RepairStatus struct {
	ChannelPending bool // a memory channel
	TPCPending     bool // a texture processing cluster
}

// RepairStatus returns the pending repairs. It needs CUDA 13.
func (d *Device) RepairStatus() (RepairStatus, error) {
	s, err := get(d, nvml.DeviceGetRepairStatus)
	return RepairStatus{ChannelPending: s.BChannelRepairPending != 0, TPCPending: s.BTPCRepairPending != 0}, err
}
