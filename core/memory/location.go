package memory

import (
	"errors"
	"fmt"
	"math"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
)

// Location is a place for memory: a GPU, the host, or one of the host's NUMA
// nodes. Locations can be compared, and are checked when they are used. The zero
// Location is no place in particular.
type Location struct {
	kind cuda.MemLocationType
	node int
	dev  *core.Device // with the kind HostNUMA, the node is the one nearest to it
}

// OnDevice is the memory of a GPU.
func OnDevice(dev *core.Device) Location {
	return Location{kind: cuda.MemLocationTypeDevice, dev: dev}
}

// OnHost is the host's memory, on whichever NUMA node the system chooses.
func OnHost() Location { return Location{kind: cuda.MemLocationTypeHost} }

// OnNUMANode is one of the host's NUMA nodes. A host without NUMA has node 0.
func OnNUMANode(node int) Location {
	return Location{kind: cuda.MemLocationTypeHostNUMA, node: node}
}

// OnCurrentNUMANode is the node of the CPU that makes the call. It is for advice,
// prefetches and copy hints, and steady only on a thread that is tied to a node.
func OnCurrentNUMANode() Location { return Location{kind: cuda.MemLocationTypeHostNUMACurrent} }

// NearDevice is the host's NUMA node nearest to a GPU.
func NearDevice(dev *core.Device) Location {
	if dev == nil {
		return OnDevice(nil) // which is refused in the same way
	}
	return Location{kind: cuda.MemLocationTypeHostNUMA, dev: dev}
}

// Device returns the GPU, if l is the memory of one.
func (l Location) Device() (dev *core.Device, ok bool) {
	if l.kind != cuda.MemLocationTypeDevice {
		return nil, false
	}
	return l.dev, l.dev != nil
}

// IsHost reports whether l is the host or one of its NUMA nodes.
func (l Location) IsHost() bool {
	return l.kind != cuda.MemLocationTypeNone && l.kind != cuda.MemLocationTypeDevice
}

// NUMANode returns the node, if l names one by number.
func (l Location) NUMANode() (node int, ok bool) {
	return l.node, l.kind == cuda.MemLocationTypeHostNUMA && l.dev == nil
}

// String describes the location, as in "NUMA node 1".
func (l Location) String() string {
	switch l.kind {
	case cuda.MemLocationTypeDevice:
		return l.dev.String()
	case cuda.MemLocationTypeHost:
		return "the host"
	case cuda.MemLocationTypeHostNUMACurrent:
		return "the current NUMA node"
	case cuda.MemLocationTypeHostNUMA:
		if l.dev != nil {
			return "the NUMA node nearest " + l.dev.String()
		}
		return fmt.Sprintf("NUMA node %d", l.node)
	}
	return "no location"
}

// resolve checks l, and replaces the node nearest a device with its number.
func (l Location) resolve() (Location, error) {
	switch {
	case l.node < 0 || l.node > math.MaxInt32:
		return l, fmt.Errorf("%d is not the number of a NUMA node", l.node)
	case l.kind != cuda.MemLocationTypeDevice && l.dev == nil:
		return l, nil
	}
	properties, err := l.dev.Properties()
	if err != nil || l.kind == cuda.MemLocationTypeDevice {
		return l, err
	}
	node, _ := properties.HostNUMANode()
	return OnNUMANode(node), nil
}

// resolveFixed checks a location at which memory is to be allocated, and replaces the
// node nearest a device with its number.
func (l Location) resolveFixed() (Location, error) {
	if l == OnCurrentNUMANode() {
		return l, errors.New("memory cannot be made on the current NUMA node, which changes; use OnNUMANode or NearDevice")
	}
	return l.resolve()
}

// raw returns the driver's form of a resolved location.
func (l Location) raw() cuda.MemLocation {
	if l.kind == cuda.MemLocationTypeDevice {
		return cuda.MemLocation{Type: l.kind, ID: int32(l.dev.Ordinal())}
	}
	return cuda.MemLocation{Type: l.kind, ID: int32(l.node)}
}

// locationOf converts the driver's form of a location.
func locationOf(raw cuda.MemLocation) (Location, error) {
	switch raw.Type {
	case cuda.MemLocationTypeDevice:
		dev, err := core.GetDevice(int(raw.ID))
		return OnDevice(dev), err
	case cuda.MemLocationTypeHost:
		return OnHost(), nil
	case cuda.MemLocationTypeHostNUMA:
		return OnNUMANode(int(raw.ID)), nil
	}
	return Location{}, nil
}

// placement returns where memory is that is fixed at l.
func (l Location) placement() core.Placement {
	if l.IsHost() {
		return core.Placement{Kind: core.PinnedMemory}
	}
	return core.Placement{Kind: core.DeviceMemory, Device: l.dev}
}
