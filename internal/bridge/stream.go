package bridge

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"unique"

	"github.com/purecuda/purecuda/internal/hostfn"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// ErrCapturing is core.ErrCapturing.
var ErrCapturing = errors.New("not possible in a graph capture")

// NotCapturable returns the error for something that a capture cannot record.
func NotCapturable(what, instead string) error {
	return fmt.Errorf("%s is %w; %s", what, ErrCapturing, instead)
}

// ErrSliceInCapture refuses a copy that a graph could not repeat.
var ErrSliceInCapture = NotCapturable("a copy to or from a Go slice", "use a pinned buffer from package memory with CopyFrom")

// Stream is what a core.Stream shares. Stream handles and device addresses cross
// this package as plain integers.
type Stream struct {
	life.Handle
	Queue Queue
}

// Queue is the part of a stream that memory pools and graphs need beyond core.Op.
type Queue interface {
	// Stream returns a *core.Stream that works while the stream is held, whoever
	// closes it.
	Stream() Linked[Stream]
	// Submit is a core.Op with one Do, for a graph's work. enqueue makes one
	// driver call, and is tried with no current context first. kernels names the
	// work in a fault's error. In a capture the result is refusal, unless that is
	// nil; then enqueue runs with the [Recorder] locked.
	Submit(uses []order.Use, kernels unique.Handle[string], refusal error, enqueue func() error) error
	// Allocate takes size bytes from a memory pool in stream order.
	Allocate(pool uintptr, size int) (uint64, error)
	// Free returns size bytes to their pool in stream order.
	Free(pool uintptr, ptr uint64, size int) error
	// Wait is core.Stream.Sync, but does not report or clear a host callback's panic.
	Wait() error
	// AwaitTurn waits for the stream's work so far, and for all that uses conflict with.
	AwaitTurn(ctx context.Context, uses ...order.Use) error
	// Alloc is core.Alloc of bytes for a copy of a slice. It gives up when ctx ends, and
	// refuses a capture.
	Alloc(ctx context.Context, size int) (Counted, error)
	// Detach runs submit, which adds work to the stream. If submit blocks and ctx ends, Detach
	// returns while submit goes on in another goroutine.
	Detach(ctx context.Context, submit func() error) error
	// After waits for the work submitted so far and runs release. If it cannot
	// wait, as in a capture, it returns and release runs later.
	After(release func() error) error
	// Later runs release once the work submitted so far is done. It blocks for a few milliseconds
	// at most, and then leaves the rest to another goroutine.
	Later(release func() error) error
	// Postpone has fn run by the goroutine that ends package graph's capture of the stream. It
	// reports false if there is no such capture.
	Postpone(fn func() error) bool
	// Panics is where host callbacks report to this stream.
	Panics() *hostfn.Panics
	// BeginCapture runs begin, which starts the driver's capture, and from then
	// on tells r of each operation. For a conditional's body, which allows fewer
	// of them, outer is from Branch, and otherwise zero.
	BeginCapture(r Recorder, outer order.Branch, begin func() error) (Capture, error)
	// Branch returns where a captured stream stands, for the bodies of a conditional that
	// is being added to it.
	Branch() order.Branch
}

// Capture is a capture in progress.
type Capture interface {
	// End joins every stream that entered the capture and runs end, which stops
	// the driver's capture.
	End(end func() error) error
}

// Recorder is the graph being captured. It is locked around each call of its
// other methods.
type Recorder interface {
	sync.Locker
	// Enter notes that stream is now part of the capture. context is its
	// *core.Context.
	Enter(stream uintptr, context Linked[life.Handle])
	// Record notes that the node just added to stream uses these objects.
	Record(stream uintptr, uses life.Holds)
	// Lent notes that other code is about to add nodes to stream, which use these objects.
	Lent(stream uintptr, uses life.Holds)
	// Allocated notes that the node just added to stream allocates the memory at ptr.
	Allocated(stream uintptr, ptr uint64)
	// Keep notes that the graph as a whole uses these objects.
	Keep(uses life.Holds)
	// Adopt notes that one of the graph's nodes allocates buffer. It returns a hold on the driver's
	// graph, which the buffer releases once it has been freed.
	Adopt(buffer life.Handle) *life.Ref
}

// HoldStream acquires a core.Stream, which may be nil or closed. The caller
// releases the result's Ref.
func HoldStream(stream Linked[Stream]) (*Stream, error) {
	s := Of(stream)
	if s == nil {
		return nil, life.Closed("stream")
	}
	return s, s.Acquire("stream")
}

// CheckStream returns the error for using a core.Stream now, if there is one.
func CheckStream(stream Linked[Stream]) error {
	return WithQueue(stream, func(Queue) error { return nil })
}

// After is [Queue.After] for a core.Stream, which may be nil or closed.
func After(stream Linked[Stream], release func() error) error {
	return WithQueue(stream, func(q Queue) error { return q.After(release) })
}

// WithQueue holds a core.Stream, which may be nil or closed, while use runs.
func WithQueue(stream Linked[Stream], use func(Queue) error) error {
	s, err := HoldStream(stream)
	if err != nil {
		return err
	}
	defer s.Ref.Release()
	return use(s.Queue)
}
