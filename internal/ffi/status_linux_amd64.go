//go:build !purecuda_noasm

package ffi

import "unsafe"

// statusFrame is what the assembly reads. It may live on the goroutine's stack,
// which can move once C calls back into Go: the assembly has finished with it by
// then, and the status returns in a register.
type statusFrame struct {
	fn   uintptr
	args [MaxArgs]uintptr
}

// statusEntry is the address of the assembly, which has C's calling convention.
var statusEntry uintptr

// cgocall is how cgo and purego enter C. The runtime keeps its signature fixed.
//
//go:linkname cgocall runtime.cgocall
//go:noescape
func cgocall(fn uintptr, arg unsafe.Pointer) int32

// callCStatus calls the C function at fn with integer arguments, and returns its
// 32-bit result. It skips the work that purego does for floats, long argument lists
// and wide results.
func callCStatus(fn uintptr, args []uintptr) uint32 {
	var frame statusFrame
	frame.fn = fn
	copy(frame.args[:], args)
	return uint32(cgocall(statusEntry, unsafe.Pointer(&frame)))
}

// shortEntry is the address of the assembly that passes only the six arguments that
// fit in registers.
var shortEntry uintptr

// callShort is callCStatus for six arguments, of which fn may ignore some. Every call on
// a hot path comes this way, so it is kept small enough to be inlined.
func callShort(fn, a1, a2, a3, a4, a5, a6 uintptr) uint32 {
	return uint32(cgocall(shortEntry, unsafe.Pointer(&[...]uintptr{fn, a1, a2, a3, a4, a5, a6})))
}
