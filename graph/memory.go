package graph

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
)

// MemoryResource is the memory that graphs allocate on one device. As a
// [core.MemoryResource] it works only in a capture, so a buffer from it is sure to
// belong to the graph. It needs no Close.
type MemoryResource struct{ dev *core.Device }

// MemoryOf returns the graph memory of dev.
func MemoryOf(dev *core.Device) MemoryResource { return MemoryResource{dev} }

// Placement returns the resource's device.
func (m MemoryResource) Placement() core.Placement {
	return core.Placement{Kind: core.DeviceMemory, Device: m.dev}
}

// do runs fn without spoiling captures.
func (m MemoryResource) do(fn func(cuda.Device) error) error {
	ctx, err := m.dev.Context()
	if err != nil {
		return err
	}
	return ctx.Do(func() error { return fn(m.dev.Handle()) })
}

var errNotCapturing = errors.New("graph memory can only be allocated on a stream that is being captured; use core.Alloc")

// Allocate adds an allocation to the graph that stream is being captured into.
// Use it through [core.AllocFrom].
func (m MemoryResource) Allocate(stream *core.Stream, size int) (cuda.DevicePtr, error) {
	var address uint64
	err := bridge.WithQueue(stream, func(q bridge.Queue) (err error) {
		if size <= 0 {
			return fmt.Errorf("cannot allocate %d bytes", size)
		}
		pool, err := m.pool()
		if err != nil {
			return err
		}
		if !stream.Capturing() {
			return errNotCapturing
		}
		address, err = q.Allocate(pool, size)
		return err
	})
	return cuda.DevicePtr(address), err
}

// pool returns the device's default pool. In a capture a pool only says where the
// memory is to be.
func (m MemoryResource) pool() (uintptr, error) {
	var pool cuda.MemoryPool
	err := m.do(func(dev cuda.Device) error { return cuda.DeviceGetDefaultMemPool(&pool, dev) })
	return uintptr(pool), err
}

// Free frees what Allocate returned: by a node of the graph if its capture goes on,
// and otherwise in stream order.
func (m MemoryResource) Free(stream *core.Stream, ptr cuda.DevicePtr, size int) error {
	return bridge.WithQueue(stream, func(q bridge.Queue) error {
		pool, err := m.pool()
		return errors.Join(err, q.Free(pool, uint64(ptr), size))
	})
}

// MemoryUsage counts the bytes of a device's graph memory.
type MemoryUsage struct {
	// Used is what graphs have been given, and PeakUsed the most that it has been.
	Used, PeakUsed int
	// Reserved is what the driver has set aside for graphs, and PeakReserved the
	// most that it has been.
	Reserved, PeakReserved int
}

// Usage returns the counters, which cover every graph in the process.
func (m MemoryResource) Usage() (usage MemoryUsage, err error) {
	err = m.do(func(dev cuda.Device) error {
		get := func(attribute cuda.GraphMemAttribute, counter *int) error {
			return cuda.DeviceGetGraphMemAttribute(dev, attribute, unsafe.Pointer(counter)) // 64 bits
		}
		return errors.Join(
			get(cuda.GraphMemAttrUsedMemCurrent, &usage.Used), get(cuda.GraphMemAttrUsedMemHigh, &usage.PeakUsed),
			get(cuda.GraphMemAttrReservedMemCurrent, &usage.Reserved), get(cuda.GraphMemAttrReservedMemHigh, &usage.PeakReserved))
	})
	return usage, err
}

// ResetPeaks starts both peaks again.
func (m MemoryResource) ResetPeaks() error {
	return m.do(func(dev cuda.Device) error {
		zero := unsafe.Pointer(new(uint64))
		return errors.Join(
			cuda.DeviceSetGraphMemAttribute(dev, cuda.GraphMemAttrUsedMemHigh, zero),
			cuda.DeviceSetGraphMemAttribute(dev, cuda.GraphMemAttrReservedMemHigh, zero))
	})
}

// Trim gives back to the system the memory that no launch is using or waiting to use.
func (m MemoryResource) Trim() error { return m.do(cuda.DeviceGraphMemTrim) }
