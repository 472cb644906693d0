//go:build !linux || !amd64 || purecuda_noasm

package ffi

// callCStatus calls the C function at fn with integer arguments, and returns its
// 32-bit result.
func callCStatus(fn uintptr, args []uintptr) uint32 { return uint32(callC(fn, args)) }

// callShort calls p with six arguments, of which it may ignore some, and returns its
// status as an error.
func (p *Proc) callShort(a1, a2, a3, a4, a5, a6 uintptr) error { return p.call(a1, a2, a3, a4, a5, a6) }
