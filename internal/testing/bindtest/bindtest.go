// Package bindtest checks a generated package against what C compilers make of
// the same headers, and against real and stand-in libraries.
package bindtest

import "github.com/purecuda/purecuda/internal/ffi"

// Package is the generator's table of everything in one package.
type Package struct {
	Headers      []string
	Defines      []string
	LegacyDefine string   // makes the headers declare older revisions too
	CXXOnly      string   // matches conditionals that hide plain C functions from C
	Omitted      []string // functions that the headers declare and the package leaves out
	Functions    []Function
	Layouts      []Layout
	Values       []Value
}

// Function is a Go function and the C function behind it.
type Function struct {
	Go   any
	Proc *ffi.Proc
}

// Layout is a C type and a nil pointer to its Go type.
type Layout struct {
	C       string
	Go      any
	Align   int      // C's alignment, where Go cannot match it
	Members []string // each is a C name, "=", and the Go field or method
}

// Value is a C constant and the value of its Go constant.
type Value struct {
	C  string
	Go int64
}
