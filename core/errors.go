package core

import (
	"errors"
	"fmt"
	"runtime/pprof"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/cthread"
	"github.com/purecuda/purecuda/internal/life"
)

var (
	// ErrClosed is matched by the error for using a closed, nil or zero object.
	ErrClosed = life.ErrClosed
	// ErrCapturing is matched by the error for a call that a graph capture cannot
	// record. The capture is unharmed.
	ErrCapturing = bridge.ErrCapturing
	// ErrInCallback is the error for a call made from a host callback.
	ErrInCallback = cthread.ErrInCallback
	// ErrOutOfMemory is matched by every failure for want of GPU or pinned
	// memory. The program can go on. See [OutOfMemoryError] for the sizes.
	ErrOutOfMemory error = cuda.ErrOutOfMemory
)

// OutOfMemoryError is the error for a buffer that did not fit. It matches
// [ErrOutOfMemory].
type OutOfMemoryError struct {
	// Size is the number of bytes asked for.
	Size int
	// Placement is where the buffer was to be.
	Placement Placement
	// Free is the number of bytes that were free on the device just afterwards.
	// A pool with a size limit, or host memory, can run out regardless.
	Free int
	// Err is the memory resource's error.
	Err error
}

// Error gives the sizes and the cause.
func (e *OutOfMemoryError) Error() string {
	if e == nil {
		return "<nil>"
	}
	return fmt.Sprintf("allocate %d bytes of %v memory, with %d bytes free on the device: %v", e.Size, e.Placement.Kind, e.Free, e.Err)
}

// Unwrap returns Err.
func (e *OutOfMemoryError) Unwrap() error {
	if e == nil {
		return nil
	}
	return e.Err
}

// PanicError is a panic in a host callback. See [Stream.Callback].
type PanicError struct {
	// Value is what was passed to panic.
	Value any
	// Stack is the callback's stack when it panicked.
	Stack []byte
}

// Error gives the panic's value.
func (e *PanicError) Error() string {
	if e == nil {
		return "<nil>"
	}
	return fmt.Sprintf("a host callback panicked: %v", e.Value)
}

// Unwrap returns Value if it is an error.
func (e *PanicError) Unwrap() error {
	if e == nil {
		return nil
	}
	err, _ := e.Value.(error)
	return err
}

// TrackResources starts recording every resource made from now on, with the
// stack that made it, until it is freed. The result is the [runtime/pprof]
// profile named "purecuda", so net/http/pprof serves it too. Tracking costs
// about a microsecond per resource and cannot be stopped.
//
// What a graph or a library used is freed a moment after its work is done, so a test
// should poll for a count of zero. Views and a library's kernels are not counted.
func TrackResources() *pprof.Profile { return life.Track() }

// SetWarningHandler makes handle receive the problems that have no caller to
// return to, such as a free that failed after Close had returned. It can be
// called from any goroutine. By default, and with nil, they are dropped.
func SetWarningHandler(handle func(error)) {
	life.SetWarningHandler(func(err error) {
		if handle != nil && !errors.Is(err, cuda.ErrDeinitialized) {
			handle(err)
		}
	})
}

// unsupported returns an error that matches [errors.ErrUnsupported].
func unsupported(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), errors.ErrUnsupported)
}

// destroyFailed names the object in the error, if any, from destroying it.
func destroyFailed(kind string, handle uint64, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("free %s %#x: %w", kind, handle, err)
}

// orZero returns *options, or the defaults for nil.
func orZero[T any](options *T) (value T) {
	if options != nil {
		value = *options
	}
	return value
}
