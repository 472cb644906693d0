package tensor

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/option"
)

const errMapClosed = life.Closed("tensor map")

// Map is a tensor map: a description of a view for the bulk copy instructions of
// compute capability 9.0 and higher. It keeps the view's memory alive, whoever
// closes that, and is for kernels on the device that it was made for.
//
// A kernel that is given it counts as writing the view, unless that is read-only.
//
// As a kernel argument it is a "const __grid_constant__ CUtensorMap". This package
// lists axes in the view's order, but those instructions take their coordinates
// in reverse, with the last axis first.
type Map struct {
	argumentLink
	encoded *encodedMap
}

// encodedMap is the descriptor of a map with the memory that it describes, and a [kargs.Encoder].
type encodedMap struct {
	dev       *core.Device
	geometry  geometry
	alignment int

	mu         sync.Mutex
	descriptor cuda.TensorMap
	memory     life.Handle // held and lent
}

// newMap returns a map that encode fills in.
func newMap(dev *core.Device, major int, v *View, options *MapOptions, encode func(*cuda.TensorMap, *mapSpec) error) (*Map, error) {
	memory, err := v.hold()
	if err != nil {
		return nil, err
	}
	e := &encodedMap{dev: dev, geometry: v.geometry, memory: memory}
	if err := e.encode(major, v, option.OrZero(options), encode); err != nil {
		memory.Ref.Release()
		return nil, fmt.Errorf("make a tensor map: %w", err)
	}
	m := &Map{encoded: e}
	object := bridge.State(&m.argumentLink)
	object.Encoder = e
	object.Ref = life.New(func() error {
		e.memory.Ref.Release()
		return nil
	})
	return m, nil
}

func (e *encodedMap) encode(major int, v *View, options MapOptions, encode func(*cuda.TensorMap, *mapSpec) error) error {
	primary, err := e.dev.Context()
	if err != nil {
		return err
	}
	if have := e.dev.ComputeCapability(); !have.AtLeast(major, 0) {
		return fmt.Errorf("this kind needs compute capability %d.0, and %v has %v: %w", major, e.dev, have, errors.ErrUnsupported)
	}
	spec, err := newMapSpec(v, options)
	if err != nil {
		return err
	}
	e.alignment = spec.alignment
	if err := e.checkMemory(v); err != nil {
		return err
	}
	return primary.Do(func() error { return encode(&e.descriptor, spec) })
}

// hold returns a handle to v's memory that works until the caller releases it.
func (v *View) hold() (life.Handle, error) {
	if err := v.state().Acquire(errViewClosed); err != nil {
		return life.Handle{}, err
	}
	held := *v.state()
	held.Lent = true
	return held, nil
}

func (e *encodedMap) checkMemory(v *View) error {
	where := v.Placement()
	if !where.Kind.DeviceAccessible() {
		return fmt.Errorf("a GPU cannot reach %v memory", where.Kind)
	}
	if address := v.state().Value; address%uint64(e.alignment) != 0 {
		return fmt.Errorf("the first element is at %#x, which is not a multiple of %d", address, e.alignment)
	}
	if where.Kind != core.DeviceMemory || where.Device == nil || where.Device == e.dev {
		return nil
	}
	reachable, err := e.dev.CanAccessPeer(where.Device)
	if err == nil && !reachable {
		err = fmt.Errorf("%v cannot reach the memory of %v", e.dev, where.Device)
	}
	return err
}

func (*encodedMap) Size() int { return int(unsafe.Sizeof(cuda.TensorMap{})) }

func (e *encodedMap) Encode(dst []byte, holds *life.Holds) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	copy(dst, unsafe.Slice((*byte)(unsafe.Pointer(&e.descriptor)), e.Size()))
	return holds.Acquire(&e.memory, errViewClosed)
}

func (m *Map) state() *life.Handle {
	if m == nil {
		return nil
	}
	return &bridge.State(&m.argumentLink).Handle
}

// Close lets go of the view's memory. Launches already made are unharmed, by the
// same rule as for closing a buffer.
func (m *Map) Close() error { return m.state().Close() }

// Device returns the device that the map was made for.
func (m *Map) Device() *core.Device {
	if m == nil || m.encoded == nil {
		return nil
	}
	return m.encoded.dev
}

// Descriptor returns a copy of the map's 128 bytes, to put in a struct or in
// device memory at a multiple of 128. The copy does not keep the memory alive.
func (m *Map) Descriptor() (cuda.TensorMap, error) {
	if !m.state().Usable() {
		return cuda.TensorMap{}, errMapClosed
	}
	m.encoded.mu.Lock()
	defer m.encoded.mu.Unlock()
	m.encoded.memory.Expose()
	return m.encoded.descriptor, nil
}

// ReplaceAddress points the map at v, which has the element type, shape and
// strides of its present view, and lets go of that one's memory. Earlier launches
// and graph nodes keep the old address. On failure the map is as it was.
func (m *Map) ReplaceAddress(v *View) error {
	if err := m.state().Acquire(errMapClosed); err != nil {
		return err
	}
	defer m.state().Ref.Release()
	memory, err := v.hold()
	if err != nil {
		return err
	}
	err = m.encoded.swap(v, &memory)
	memory.Ref.Release()
	if err != nil {
		return fmt.Errorf("replace the address of a tensor map: %w", err)
	}
	return nil
}

// swap exchanges e's memory with that of v, unless it fails.
func (e *encodedMap) swap(v *View, memory *life.Handle) error {
	g := &e.geometry
	same := v.dtype == g.dtype && slices.Equal(v.shape, g.shape)
	for i := 0; same && i < len(g.shape); i++ {
		same = g.shape[i] == 1 || v.strides[i] == g.strides[i]
	}
	if !same {
		return fmt.Errorf("the map is for %v%v with strides %v, not %v%v with strides %v", g.shape, g.dtype, g.strides, v.shape, v.dtype, v.strides)
	}
	if err := e.checkMemory(v); err != nil {
		return err
	}
	primary, err := e.dev.Context()
	if err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	descriptor := e.descriptor
	if err := primary.Do(func() error { return cuda.TensorMapReplaceAddress(&descriptor, cuda.DevicePtr(memory.Value)) }); err != nil {
		return err
	}
	e.descriptor, e.memory, *memory = descriptor, *memory, e.memory
	return nil
}
