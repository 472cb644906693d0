package tensor

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"unsafe"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/kargs"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/option"
)

// Of returns a row-major view of all the elements of buffer. One extent may be
// -1, to be worked out from the others. With no shape the view has one axis.
// It needs no Close.
func Of[T any](buffer *core.Buffer[T], shape ...int) (*View, error) {
	dtype, err := dtypeOf[T]()
	if err != nil {
		return nil, err
	}
	v, err := New(buffer, Layout{DType: dtype, Shape: []int{buffer.Len()}})
	if err != nil || len(shape) == 0 {
		return v, err
	}
	return v.Reshape(shape...)
}

// New returns a view of memory with any layout. Every element must lie inside the
// memory, at an address aligned for its type. The view needs no Close. If memory
// is a read-only view, so is the result.
func New(memory core.Memory, layout Layout) (*View, error) {
	if memory == nil {
		return nil, life.Closed("buffer")
	}
	bytes := memory.AsBytes()
	size := bytes.Len()
	if bytes == nil || !bridge.Of[kargs.Object](bytes).Usable() {
		return nil, life.Closed("buffer")
	}
	v, offset, err := layout.view()
	if err != nil {
		return nil, err
	}
	if low, high := v.span(); offset < -low || offset > size-high {
		return nil, fmt.Errorf("shape %v with strides %v and offset %d reaches outside memory of %d bytes, which holds %d elements of %v",
			v.shape, v.strides, layout.Offset, size, size/v.dtype.Size(), v.dtype)
	}
	if errors.Is(kargs.CheckDestination(memory), kargs.ErrReadOnly) {
		v.readOnly = true
	}
	v.attach(bytes, offset)
	if err := v.checkAlignment(v.state().Value); err != nil {
		return nil, err
	}
	return v, nil
}

// view checks l and returns a view that has no memory yet, and l.Offset in bytes.
func (l *Layout) view() (v *View, offset int, err error) {
	if err := checkRank(len(l.Shape)); err != nil {
		return nil, 0, err
	}
	if l.Strides != nil && len(l.Strides) != len(l.Shape) {
		return nil, 0, fmt.Errorf("there are %d strides for %d axes", len(l.Strides), len(l.Shape))
	}
	v = newView(l.DType, len(l.Shape))
	v.readOnly = l.ReadOnly
	copy(v.shape, l.Shape)
	if err := v.checkShape(); err != nil {
		return nil, 0, err
	}
	v.pack()
	copy(v.strides, l.Strides)
	if err := v.checkStrides(); err != nil {
		return nil, 0, err
	}
	offset, fits := product(l.Offset, l.DType.Size())
	if !fits {
		return nil, 0, fmt.Errorf("an offset of %d elements overflows", l.Offset)
	}
	return v, offset, nil
}

func (g *geometry) checkAlignment(address uint64) error {
	if align := g.dtype.alignment(); address%uint64(align) != 0 && g.count() > 0 {
		return fmt.Errorf("address %#x is not a multiple of %d, as %v needs", address, align, g.dtype)
	}
	return nil
}

// Borrow returns a view of memory at ptr that other code allocated, as [core.Borrow]
// does for a buffer. It cannot check that the elements exist, and they may lie
// before ptr. options must not have a Resource. The caller closes the view. On
// failure the Owner stays open.
func Borrow(ptr cuda.DevicePtr, layout Layout, options *core.BorrowOptions) (*View, error) {
	f, err := describeForeign(ptr, layout)
	if err != nil {
		return nil, err
	}
	return f.wrap(option.OrZero(options))
}

// foreignMemory is a view of another library's memory before that has been borrowed:
// the size bytes at start, which hold all its elements.
type foreignMemory struct {
	view  *View
	start cuda.DevicePtr
	size  int
}

func describeForeign(ptr cuda.DevicePtr, layout Layout) (foreignMemory, error) {
	v, offset, err := layout.view()
	if err != nil || v.count() == 0 {
		return foreignMemory{view: v}, err
	}
	if ptr == 0 {
		return foreignMemory{}, fmt.Errorf("%d elements cannot be at a null address", v.count())
	}
	low, high := v.span()
	first := uint64(ptr) + uint64(offset)
	if (first < uint64(ptr)) != (offset < 0) || first <= uint64(-low) || first > math.MaxUint64-uint64(high) {
		return foreignMemory{}, fmt.Errorf("shape %v with strides %v and offset %d at %#x leaves the address space", v.shape, v.strides, layout.Offset, ptr)
	}
	return foreignMemory{v, cuda.DevicePtr(first + uint64(low)), high - low}, v.checkAlignment(first)
}

func (f foreignMemory) wrap(options core.BorrowOptions) (*View, error) {
	if options.Resource != nil {
		return nil, errors.New("a Resource frees whole allocations; give it to core.Borrow, and make a view of that buffer")
	}
	memory, err := core.Borrow[byte](f.start, f.size, &options)
	if err != nil {
		return nil, err
	}
	low, _ := f.view.span()
	f.view.attach(memory, -low)
	f.view.owns = true
	if options.Stream != nil { // other streams' work on the view comes after that one's so far
		life.Warn(options.Stream.Do(noWork, memory))
	}
	return f.view, nil
}

// locate returns where the elements are, and refuses memory that CUDA does not know.
func (f foreignMemory) locate() (where core.Placement, err error) {
	for _, address := range []cuda.DevicePtr{f.start + cuda.DevicePtr(max(f.size-1, 0)), f.start} {
		probe, err := core.Borrow[byte](address, 0, nil)
		if err != nil {
			return where, err
		}
		where = probe.Placement()
		_ = probe.Close() // it has nothing to free
		if !where.Kind.DeviceAccessible() {
			return where, fmt.Errorf("the elements take %d bytes from %#x, but CUDA knows no memory at %#x", f.size, f.start, address)
		}
	}
	return where, nil
}

// FromSlice is [Of] for a Go slice, with no copy. The slice is pinned, so that C
// may keep its address, until the view is closed and its exports are done. It is
// ordinary host memory, which kernels cannot use. The caller closes the view.
func FromSlice[T any](elements []T, shape ...int) (*View, error) {
	if _, err := dtypeOf[T](); err != nil {
		return nil, err
	}
	first := unsafe.SliceData(elements)
	unpin := pin(first)
	buffer, err := core.Borrow[T](cuda.DevicePtr(uintptr(unsafe.Pointer(first))), len(elements),
		&core.BorrowOptions{Owner: unpin, Placement: core.Placement{Kind: core.HostMemory}})
	if err != nil {
		return nil, errors.Join(err, unpin.Close())
	}
	defer buffer.Close()
	v, err := Of(buffer, shape...)
	if err != nil {
		return nil, err
	}
	return v.Retain()
}

// pinners keeps each Pinner reachable, since collecting one that is in use is fatal.
var pinners ffi.Handles[*runtime.Pinner]

// pin lets C keep the pointers until the result is closed.
func pin(pointers ...any) *life.Ref {
	pinner := new(runtime.Pinner)
	for _, p := range pointers {
		pinner.Pin(p)
	}
	handle := pinners.Add(pinner)
	return life.Untracked(func() error {
		pinner.Unpin()
		pinners.Take(handle)
		return nil
	})
}
