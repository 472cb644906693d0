package ffi

import "unsafe"

// Pointer turns the address of memory that C owns into a pointer. It is not for
// Go memory, device addresses or small integers dressed as pointers.
func Pointer(addr uintptr) unsafe.Pointer {
	return *(*unsafe.Pointer)(unsafe.Pointer(&addr))
}

// Escape makes the compiler put *p on the heap, where it does not move, so that
// its address can be taken as an integer ahead of a call.
func Escape(p unsafe.Pointer) {
	if escape.never {
		escape.to = p
	}
}

var escape struct {
	never bool
	to    unsafe.Pointer
}

// Word packs a struct of integers into one argument. T is 1, 2, 4 or 8 bytes,
// the sizes that every supported ABI passes in one integer register.
func Word[T any](v T) uintptr {
	var word uintptr
	*(*T)(unsafe.Pointer(&word)) = v
	return word
}

// Align returns p if it is nil or a multiple of align, a power of two, and
// otherwise a copy of *p that is. T contains no pointers. Follow the call that
// uses the result with [CopyBack].
func Align[T any](p *T, align uintptr) *T {
	if uintptr(unsafe.Pointer(p))%align == 0 {
		return p
	}
	room := unsafe.Pointer(unsafe.SliceData(make([]byte, unsafe.Sizeof(*p)+align)))
	aligned := (*T)(unsafe.Add(room, -uintptr(room)%align))
	*aligned = *p
	return aligned
}

// CopyBack updates *p from aligned, which [Align] returned for p.
func CopyBack[T any](p, aligned *T) {
	if p != aligned {
		*p = *aligned
	}
}
