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

// callShort calls p with six arguments, of which it may ignore some, and returns its
// status as an error. Every call on a hot path comes this way.
func (p *Proc) callShort(a1, a2, a3, a4, a5, a6 uintptr) error {
	var frame [7]uintptr // a literal would be built elsewhere and copied, which stalls
	frame[0], frame[1], frame[2], frame[3], frame[4], frame[5], frame[6] = p.addr.Load(), a1, a2, a3, a4, a5, a6
	if frame[0] == 0 {
		return p.call(frame[1:]...)
	}
	return p.Check(uint32(cgocall(shortEntry, unsafe.Pointer(&frame))))
}
