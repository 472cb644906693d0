//go:build !linux || !amd64 || purecuda_noasm

package ffi

// callCStatus calls the C function at fn with integer arguments, and returns its
// 32-bit result.
func callCStatus(fn uintptr, args []uintptr) uint32 { return uint32(callC(fn, args)) }

// callShort is callCStatus for six arguments, of which fn may ignore some.
func callShort(fn, a1, a2, a3, a4, a5, a6 uintptr) uint32 {
	return callCStatus(fn, []uintptr{a1, a2, a3, a4, a5, a6})
}
