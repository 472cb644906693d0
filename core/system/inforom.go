package system

import (
	"time"

	"github.com/purecuda/purecuda/nvml"
)

// InfoROMObject is a record in the InfoROM, a board's small persistent store.
type InfoROMObject uint32

// The objects.
const (
	InfoROMOEM        = InfoROMObject(nvml.InfoROMOEM)
	InfoROMECC        = InfoROMObject(nvml.InfoROMECC)
	InfoROMPower      = InfoROMObject(nvml.InfoROMPower)
	InfoROMEncryption = InfoROMObject(nvml.InfoROMDen)
)

var infoROMNames = map[InfoROMObject]string{
	InfoROMOEM: "OEM", InfoROMECC: "ECC", InfoROMPower: "power", InfoROMEncryption: "DRAM encryption",
}

// String returns the object's name.
func (o InfoROMObject) String() string { return enumName(o, infoROMNames) }

// InfoROMVersion returns the version of one object's layout.
func (d *Device) InfoROMVersion(object InfoROMObject) (string, error) {
	return getString(d, func(h nvml.Device, out *byte, size uint32) error {
		return nvml.DeviceGetInfoROMVersion(h, nvml.InfoROMObject(object), out, size)
	})
}

// InfoROMImageVersion returns the version of the image that was flashed to the board.
func (d *Device) InfoROMImageVersion() (string, error) {
	return getString(d, nvml.DeviceGetInfoROMImageVersion)
}

// InfoROMChecksum returns a checksum of the stored settings, which is equal on
// boards that are configured alike.
func (d *Device) InfoROMChecksum() (uint32, error) {
	return get(d, nvml.DeviceGetInfoROMConfigurationChecksum)
}

// ValidateInfoROM reads the whole InfoROM from flash and changes nothing. If it is
// damaged, the error matches [nvml.ErrCorruptedInfoROM].
func (d *Device) ValidateInfoROM() error { return do(d, nvml.DeviceValidateInfoROM) }

// BlackBoxFlush is one write of the InfoROM's fault recorder, the BBX object.
type BlackBoxFlush struct {
	Timestamp uint64 // when it began; NVML does not define the unit
	Duration  time.Duration
}

// LastBlackBoxFlush returns the latest write since the driver loaded. If there has
// been none, the error matches [nvml.ErrNotReady]. It needs CUDA 12.4.
func (d *Device) LastBlackBoxFlush() (BlackBoxFlush, error) {
	type flush struct {
		timestamp    uint64
		microseconds nvml.ULong
	}
	f, err := get(d, func(h nvml.Device, out *flush) error {
		return nvml.DeviceGetLastBBXFlushTime(h, &out.timestamp, &out.microseconds)
	})
	return BlackBoxFlush{f.timestamp, time.Duration(f.microseconds) * time.Microsecond}, err
}
