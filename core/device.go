package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/cthread"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/life"
)

// Device is one GPU. There is one *Device for each, so they can be compared, and
// it is never closed. Getting one and asking about it creates no context.
type Device struct {
	machine *machine
	handle  cuda.Device
	about   identity

	properties lazy[Properties]
	primary    lazy[Context]
	builtin    lazy[MemoryResource]
	resource   atomic.Pointer[MemoryResource]
	streams    streamSet
	noCapture  *semaphore                 // a lock that can be cancelled; its holder keeps captures from beginning
	captures   int                        // the streams that package graph is capturing; guarded by noCapture
	fault      atomic.Pointer[FaultError] // the first that was seen
}

// identity is what is read about every device when the driver starts.
type identity struct {
	ordinal    int
	name       string
	uuid       UUID
	pciBusID   string
	capability ComputeCapability
	memory     int
}

// ComputeCapability is a GPU's hardware generation, such as 9.0 for an H100.
type ComputeCapability struct{ Major, Minor int }

// String returns the capability as "9.0".
func (c ComputeCapability) String() string { return fmt.Sprintf("%d.%d", c.Major, c.Minor) }

// AtLeast reports whether c is major.minor or newer.
func (c ComputeCapability) AtLeast(major, minor int) bool {
	return c.Major > major || c.Major == major && c.Minor >= minor
}

func newDevice(m *machine, ordinal int) (*Device, error) {
	d := &Device{machine: m, noCapture: newSemaphore(1)}
	if err := cuda.DeviceGet(&d.handle, int32(ordinal)); err != nil {
		return nil, err
	}
	var (
		name, bus    [256]byte
		uuid         UUID
		memory       uint64
		major, minor int32
	)
	if err := errors.Join(
		cuda.DeviceGetName(&name[0], int32(len(name)), d.handle),
		cuda.DeviceGetPCIBusID(&bus[0], int32(len(bus)), d.handle),
		cuda.DeviceGetUUID((*cuda.UUID)(unsafe.Pointer(&uuid)), d.handle),
		cuda.DeviceTotalMem(&memory, d.handle),
		cuda.DeviceGetAttribute(&major, cuda.DeviceAttributeComputeCapabilityMajor, d.handle),
		cuda.DeviceGetAttribute(&minor, cuda.DeviceAttributeComputeCapabilityMinor, d.handle),
	); err != nil {
		return nil, fmt.Errorf("identify device %d: %w", ordinal, err)
	}
	d.about = identity{
		ordinal: ordinal, name: ffi.BufferString(name[:]), uuid: uuid, pciBusID: ffi.BufferString(bus[:]),
		capability: ComputeCapability{int(major), int(minor)}, memory: int(memory),
	}
	return d, nil
}

// Devices returns the GPUs that this process can see, by ordinal. With no driver
// the error matches loader.ErrNotFound, and with a driver but no GPU
// [cuda.ErrNoDevice].
func Devices() ([]*Device, error) {
	m, err := driver()
	if err != nil {
		return nil, err
	}
	return slices.Clone(m.devices), nil
}

// GetDevice returns the device with the given ordinal, counting from 0 among
// those in CUDA_VISIBLE_DEVICES. It fails as [Devices] does, or with
// [cuda.ErrInvalidDevice].
func GetDevice(ordinal int) (*Device, error) {
	m, err := driver()
	if err != nil {
		return nil, err
	}
	if ordinal < 0 || ordinal >= len(m.devices) {
		return nil, fmt.Errorf("device %d of %d: %w", ordinal, len(m.devices), cuda.ErrInvalidDevice)
	}
	return m.devices[ordinal], nil
}

// DeviceByUUID returns the device with the given UUID. It fails as [GetDevice] does.
func DeviceByUUID(uuid UUID) (*Device, error) {
	m, err := driver()
	if err != nil {
		return nil, err
	}
	for _, d := range m.devices {
		if d.about.uuid == uuid {
			return d, nil
		}
	}
	return nil, fmt.Errorf("no visible device has the UUID %v: %w", uuid, cuda.ErrInvalidDevice)
}

// DeviceByPCIBusID returns the device at a PCI address such as "0000:3b:00.0".
func DeviceByPCIBusID(id string) (*Device, error) {
	m, err := driver()
	if err != nil {
		return nil, err
	}
	var handle cuda.Device
	if err := cuda.DeviceGetByPCIBusID(&handle, id); err != nil {
		return nil, fmt.Errorf("device at PCI address %.64q: %w", id, err)
	}
	return m.device(handle)
}

// usable returns the error for calling the driver about d, if there is one.
func (d *Device) usable() error {
	switch {
	case d == nil || d.machine == nil:
		return life.Closed("device")
	case cthread.InCallback():
		return ErrInCallback
	}
	return nil
}

func (d *Device) identity() identity {
	if d == nil {
		return identity{}
	}
	return d.about
}

// Ordinal returns the number by which [GetDevice] finds d.
func (d *Device) Ordinal() int { return d.identity().ordinal }

// Name returns the product name, such as "NVIDIA H100 80GB HBM3".
func (d *Device) Name() string { return d.identity().name }

// UUID returns the UUID of the GPU, or of the MIG instance.
func (d *Device) UUID() UUID { return d.identity().uuid }

// PCIBusID returns the PCI address, such as "0000:3B:00.0".
func (d *Device) PCIBusID() string { return d.identity().pciBusID }

// ComputeCapability returns the hardware generation.
func (d *Device) ComputeCapability() ComputeCapability { return d.identity().capability }

// TotalMemory returns the size of the device's memory in bytes.
func (d *Device) TotalMemory() int { return d.identity().memory }

// Arch returns the architecture to compile for, such as "sm_90".
func (d *Device) Arch() string {
	c := d.ComputeCapability()
	if c.Major == 0 {
		return ""
	}
	return fmt.Sprintf("sm_%d%d", c.Major, c.Minor)
}

// Handle returns the driver's handle, for package cuda. That of a nil Device is
// one that the driver refuses.
func (d *Device) Handle() cuda.Device {
	if d == nil || d.machine == nil {
		return cuda.DeviceInvalid
	}
	return d.handle
}

// String describes the device, as in "device 0 (NVIDIA H100, sm_90)".
func (d *Device) String() string {
	if d == nil || d.machine == nil {
		return "no device"
	}
	return fmt.Sprintf("device %d (%s, %s)", d.Ordinal(), d.Name(), d.Arch())
}

// FreeMemory returns how many bytes of the device's memory no process has taken.
// What a pool keeps for reuse counts as taken.
func (d *Device) FreeMemory() (int, error) {
	c, err := d.Context()
	if err != nil {
		return 0, err
	}
	return c.freeMemory()
}

// CanAccessPeer reports whether kernels on d can be given access to peer's
// memory. A device is its own peer.
func (d *Device) CanAccessPeer(peer *Device) (bool, error) {
	if err := errors.Join(d.usable(), peer.usable()); err != nil {
		return false, err
	}
	if d == peer {
		return true, nil
	}
	var can int32
	err := cuda.DeviceCanAccessPeer(&can, d.handle, peer.handle)
	return err == nil && can != 0, err
}

// NewStream is [Context.NewStream] in the device's primary context.
func (d *Device) NewStream(options *StreamOptions) (*Stream, error) {
	c, err := d.Context()
	if err != nil {
		return nil, err
	}
	return c.NewStream(options)
}

// NewEvent is [Context.NewEvent] in the device's primary context.
func (d *Device) NewEvent(options *EventOptions) (*Event, error) {
	c, err := d.Context()
	if err != nil {
		return nil, err
	}
	return c.NewEvent(options)
}

// Sync is [Context.Sync] on the device's primary context, which also covers its
// green contexts.
func (d *Device) Sync(ctx context.Context) error {
	c, err := d.Context()
	if err != nil {
		return err
	}
	return c.Sync(ctx)
}
