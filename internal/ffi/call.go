package ffi

import (
	"errors"
	"fmt"
	"sync"

	"github.com/ebitengine/purego"
)

// MaxArgs is the most arguments that a call can take.
const MaxArgs = 24

// frames holds argument lists, which purego.SyscallN wants on the heap.
var frames = sync.Pool{New: func() any { return new([MaxArgs]uintptr) }}

// callC calls the C function at fn with integer arguments. It does not keep args.
func callC(fn uintptr, args []uintptr) uintptr {
	frame := frames.Get().(*[MaxArgs]uintptr)
	result, _, _ := purego.SyscallN(fn, frame[:copy(frame[:], args)]...)
	frames.Put(frame)
	return result
}

// Call calls the C function at the address fn with integer and pointer
// arguments, and returns its result register. Bits beyond the width of the C
// result are undefined. It fails only for a nil fn or more than [MaxArgs]
// arguments.
//
//go:uintptrescapes
func Call(fn uintptr, args ...uintptr) (uintptr, error) {
	if fn == 0 {
		return 0, errors.New("call of a nil C function pointer")
	}
	if len(args) > MaxArgs {
		return 0, fmt.Errorf("call of a C function with %d arguments; the limit is %d", len(args), MaxArgs)
	}
	return callC(fn, args), nil
}

// CallValue calls a function that returns an integer or nothing instead of a
// status. Bits beyond the width of the C result are undefined.
//
//go:uintptrescapes
func (p *Proc) CallValue(args ...uintptr) (uintptr, error) {
	fn, err := p.Addr()
	if err != nil {
		return 0, err
	}
	return callC(fn, args), nil
}

// CallText calls a function that returns a C string instead of a status, and
// copies the string. The arguments are integers.
func (p *Proc) CallText(args ...uintptr) (string, error) {
	text, err := p.CallValue(args...)
	return GoString((*byte)(Pointer(text))), err
}

// Typed returns p as a Go function of type F, for signatures with floats or
// with structs that [Word] cannot pack. F returns the status as a uint32, for
// [Proc.Check], and is the same on every use of p. Such calls go through
// reflection and allocate.
func Typed[F any](p *Proc) (F, error) {
	if fn, ok := p.typed.Load().(F); ok {
		return fn, nil
	}
	var fn F
	addr, err := p.Addr()
	if err != nil {
		return fn, err
	}
	purego.RegisterFunc(&fn, addr)
	p.typed.Store(fn)
	return fn, nil
}

func (p *Proc) call(args ...uintptr) error {
	fn, err := p.Addr()
	if err != nil {
		return err
	}
	return p.Check(callCStatus(fn, args))
}
