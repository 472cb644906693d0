package cudax

import (
	"unsafe"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/ffi"
)

// Pointer is the address of a T for a parameter that may point to the host or to
// the device, such as alpha in cuBLAS. The library is not told which it is: that
// follows from a setting such as the handle's pointer mode. The zero value is NULL.
type Pointer[T any] struct {
	host   *T
	device cuda.DevicePtr
}

// Void is what a void pointer points to.
type Void struct{}

// Host returns a Pointer to *p, which must hold no Go pointers. A call that is
// given it keeps *p alive until it returns. As with any pointer argument, *p
// moves to the heap.
func Host[T any](p *T) Pointer[T] {
	ffi.Escape(unsafe.Pointer(p))
	return Pointer[T]{host: p}
}

// Device returns a Pointer to the T at a device address.
func Device[T any](address cuda.DevicePtr) Pointer[T] { return Pointer[T]{device: address} }

// Void returns p for a void pointer parameter.
func (p Pointer[T]) Void() Pointer[Void] {
	return Pointer[Void]{(*Void)(unsafe.Pointer(p.host)), p.device}
}

// Addr returns the address that C sees. One on the host is good while p is alive.
func (p Pointer[T]) Addr() uintptr { return uintptr(unsafe.Pointer(p.host)) | uintptr(p.device) }
