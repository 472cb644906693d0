package system

import "github.com/purecuda/purecuda/nvml"

// NVLink is one NVLink port of a GPU.
type NVLink struct {
	device *Device
	index  uint32
}

// NVLinkCount returns the number of ports. A GPU without NVLink gives 0, or an
// error that matches [errors.ErrUnsupported].
func (d *Device) NVLinkCount() (int, error) {
	values, err := d.FieldValues(Field{ID: nvml.FIDevNVLinkLinkCount})
	if err != nil {
		return 0, err
	}
	n, err := values[0].Int64()
	return int(n), err
}

// NVLink returns the port with an index below [Device.NVLinkCount].
func (d *Device) NVLink(index int) (NVLink, error) {
	if err := checkIndex("NVLink", index, d.NVLinkCount); err != nil {
		return NVLink{}, err
	}
	return NVLink{d, uint32(index)}, nil
}

// NVLinks returns every port, in order of index.
func (d *Device) NVLinks() ([]NVLink, error) {
	n, err := d.NVLinkCount()
	var links []NVLink
	for i := range n {
		links = append(links, NVLink{d, uint32(i)})
	}
	return links, err
}

// Active reports whether the link is up.
func (l NVLink) Active() (bool, error) {
	state, err := getIntFor[uint32](l.device, l.index, nvml.DeviceGetNVLinkState)
	return state != 0, err
}

// NVLinkVersion is a generation of NVLink. A higher value is newer.
type NVLinkVersion uint32

// The versions.
const (
	NVLinkUnknown = NVLinkVersion(nvml.NVLinkVersionInvalid)
	NVLink1_0     = NVLinkVersion(nvml.NVLinkVersion1_0)
	NVLink2_0     = NVLinkVersion(nvml.NVLinkVersion2_0)
	NVLink2_2     = NVLinkVersion(nvml.NVLinkVersion2_2)
	NVLink3_0     = NVLinkVersion(nvml.NVLinkVersion3_0)
	NVLink3_1     = NVLinkVersion(nvml.NVLinkVersion3_1)
	NVLink4_0     = NVLinkVersion(nvml.NVLinkVersion4_0)
	NVLink5_0     = NVLinkVersion(nvml.NVLinkVersion5_0)
)

var nvlinkNames = map[NVLinkVersion]string{
	NVLinkUnknown: "unknown", NVLink1_0: "1.0", NVLink2_0: "2.0", NVLink2_2: "2.2",
	NVLink3_0: "3.0", NVLink3_1: "3.1", NVLink4_0: "4.0", NVLink5_0: "5.0",
}

// String returns text such as "4.0".
func (v NVLinkVersion) String() string { return enumName(v, nvlinkNames) }

// Version returns the link's generation.
func (l NVLink) Version() (NVLinkVersion, error) {
	return getIntFor[NVLinkVersion](l.device, l.index, nvml.DeviceGetNVLinkVersion)
}
