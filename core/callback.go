package core

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/hostfn"
)

var (
	errNilCallback       = errors.New("the callback is nil")
	errCallbackInBody    = bridge.NotCapturable("a callback in the body of a conditional", "put it after the conditional")
	errCallbackInForeign = bridge.NotCapturable("a Go callback while other code captures the stream", "capture with package graph")
)

// Callback runs fn on a driver thread once the work submitted so far is done.
// Later work waits for it to return, and so may other streams' callbacks, so it
// should be brief. In a capture it runs on every launch of the graph.
//
// fn must not use CUDA or wait for a goroutine that does: this module's calls
// fail there with [ErrInCallback], though Close is allowed. If fn panics, the
// stream goes on, and its next Sync, Done or Query gives a [*PanicError]. After
// a kernel has faulted, fn is not called.
func (s *Stream) Callback(fn func()) error {
	o, err := s.begin()
	if err != nil {
		return err
	}
	defer o.end()
	if fn == nil {
		return errNilCallback
	}
	return o.callback(fn)
}

func (o *operation) callback(fn func()) error {
	entry := cuda.HostFn(hostfn.Entry())
	if o.capture != nil {
		if o.capture.isBody() {
			return errCallbackInBody
		}
		closure := hostfn.Repeating(fn)
		o.launch.args.Holds = append(o.launch.args.Holds, closure)
		return o.submit(func() error { return cuda.LaunchHostFunc(o.stream, entry, uintptr(closure.Value)) })
	}
	if o.capturing() {
		return errCallbackInForeign
	}
	// fn may tell other goroutines that the work before it is done.
	before, queued := o.timeline.Submitted(), false
	data := hostfn.Once(func() { before.Complete(); fn() }, &o.queue.panics)
	err := o.submit(func() error {
		err := cuda.LaunchHostFunc(o.stream, entry, data)
		queued = err == nil
		return err
	})
	if !queued {
		hostfn.Cancel(data)
	}
	return err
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
