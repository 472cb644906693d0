package system

import "github.com/purecuda/purecuda/nvml"

// TopologyLevel is the part of a machine that joins two GPUs. A higher level is further.
type TopologyLevel uint32

// The levels.
const (
	TopologyBoard      = TopologyLevel(nvml.TopologyInternal)   // one board holds both
	TopologySwitch     = TopologyLevel(nvml.TopologySingle)     // one PCIe switch
	TopologySwitches   = TopologyLevel(nvml.TopologyMultiple)   // several, but no host bridge
	TopologyHostBridge = TopologyLevel(nvml.TopologyHostbridge) // one host bridge
	TopologyNode       = TopologyLevel(nvml.TopologyNode)       // one NUMA node
	TopologySystem     = TopologyLevel(nvml.TopologySystem)     // the link between nodes
)

var topologyNames = map[TopologyLevel]string{
	TopologyBoard: "board", TopologySwitch: "one switch", TopologySwitches: "several switches",
	TopologyHostBridge: "host bridge", TopologyNode: "NUMA node", TopologySystem: "system",
}

// String returns the level's name.
func (l TopologyLevel) String() string { return enumName(l, topologyNames) }

// CommonAncestor returns the nearest part that joins d and other. It is for Linux only.
func (d *Device) CommonAncestor(other *Device) (TopologyLevel, error) {
	if err := other.check(); err != nil {
		return 0, err
	}
	return getIntFor[TopologyLevel](d, other.handle, nvml.DeviceGetTopologyCommonAncestor)
}

// NearestDevices returns the other GPUs that are joined to d at a level. It is for Linux only.
func (d *Device) NearestDevices(level TopologyLevel) ([]*Device, error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	return listDevices(func(count *uint32, first *nvml.Device) error {
		return nvml.DeviceGetTopologyNearestGPUs(d.handle, nvml.GPUTopologyLevel(level), count, first)
	})
}

// DevicesNearCPU returns the GPUs that have an affinity with a CPU. It is for Linux only.
func DevicesNearCPU(cpu int) ([]*Device, error) {
	n, err := unsigned("CPU", cpu)
	if err != nil {
		return nil, err
	}
	if err := start(); err != nil {
		return nil, err
	}
	return listDevices(func(count *uint32, first *nvml.Device) error { return nvml.SystemGetTopologyGPUSet(n, count, first) })
}

func listDevices(query func(*uint32, *nvml.Device) error) ([]*Device, error) {
	handles, err := list(query)
	var found []*Device
	for _, handle := range handles {
		// These calls are not documented to lower the count to what they filled in.
		if handle != 0 {
			found = append(found, deviceFor(handle))
		}
	}
	return found, err
}

// P2PCapability is something that one GPU may be able to do to another directly.
type P2PCapability uint32

// The capabilities.
const (
	P2PRead    = P2PCapability(nvml.P2PCapsIndexRead)
	P2PWrite   = P2PCapability(nvml.P2PCapsIndexWrite)
	P2PNVLink  = P2PCapability(nvml.P2PCapsIndexNVLink)
	P2PAtomics = P2PCapability(nvml.P2PCapsIndexAtomics)
	P2PPCI     = P2PCapability(nvml.P2PCapsIndexPCI)
)

var capabilityNames = map[P2PCapability]string{
	P2PRead: "read", P2PWrite: "write", P2PNVLink: "NVLink", P2PAtomics: "atomics", P2PPCI: "PCI",
}

// String returns the capability's name.
func (c P2PCapability) String() string { return enumName(c, capabilityNames) }

// P2PStatus says whether a [P2PCapability] is there, or why not.
type P2PStatus uint32

// The statuses.
const (
	P2POK                  = P2PStatus(nvml.P2PStatusOK)
	P2PChipsetUnsupported  = P2PStatus(nvml.P2PStatusChipsetNotSupported)
	P2PGPUUnsupported      = P2PStatus(nvml.P2PStatusGPUNotSupported)
	P2PTopologyUnsupported = P2PStatus(nvml.P2PStatusIohTopologyNotSupported)
	P2PDisabled            = P2PStatus(nvml.P2PStatusDisabledByRegkey)
	P2PUnsupported         = P2PStatus(nvml.P2PStatusNotSupported)
	P2PUnknown             = P2PStatus(nvml.P2PStatusUnknown)
)

var statusNames = map[P2PStatus]string{
	P2POK: "OK", P2PChipsetUnsupported: "not supported by the chipset", P2PGPUUnsupported: "not supported by the GPU",
	P2PTopologyUnsupported: "not supported by the topology", P2PDisabled: "disabled in the driver",
	P2PUnsupported: "not supported", P2PUnknown: "unknown",
}

// String describes the status.
func (s P2PStatus) String() string { return enumName(s, statusNames) }

// P2PStatus returns whether d has a capability towards peer. With an error, the
// status is [P2PUnknown].
func (d *Device) P2PStatus(peer *Device, capability P2PCapability) (P2PStatus, error) {
	if err := peer.check(); err != nil {
		return P2PUnknown, err
	}
	status, err := getInt[P2PStatus](d, func(h nvml.Device, out *nvml.GPUP2PStatus) error {
		return nvml.DeviceGetP2PStatus(h, peer.handle, nvml.GPUP2PCapsIndex(capability), out)
	})
	if err != nil {
		return P2PUnknown, err
	}
	return status, nil
}
