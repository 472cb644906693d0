// Package stack records call stacks as small values that can be compared.
package stack

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"unique"
)

const depth = 64

// Trace is the innermost frames of a goroutine. The zero Trace has none.
type Trace struct{ pcs unique.Handle[[depth]uintptr] }

// Caller returns the stack of its caller, without the first skip frames. It
// allocates only for a stack that it has not seen.
func Caller(skip int) Trace {
	var pcs [depth]uintptr
	runtime.Callers(2+skip, pcs[:])
	return Trace{unique.Make(pcs)}
}

// PCs returns the frames as [runtime.Callers] does.
func (t Trace) PCs() []uintptr {
	if t == (Trace{}) {
		return nil
	}
	pcs := t.pcs.Value()
	return slices.DeleteFunc(pcs[:], func(pc uintptr) bool { return pc == 0 })
}

// String gives two indented lines for each frame, as a panic does.
func (t Trace) String() string {
	var text strings.Builder
	for frames, more := runtime.CallersFrames(t.PCs()), t != (Trace{}); more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		fmt.Fprintf(&text, "\t%s\n\t\t%s:%d\n", frame.Function, frame.File, frame.Line)
	}
	return text.String()
}
