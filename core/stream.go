package core

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/hostfn"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/option"
)

type streamLink = bridge.Link[bridge.Stream]

// Stream is a queue of GPU work that runs in order. Work on different streams
// may overlap.
type Stream struct {
	streamLink
	queue *queue
}

// queue is the state of a stream, which its owner and its dependents share.
type queue struct {
	ref     *life.Ref
	context *contextState
	handle  cuda.Stream
	options StreamOptions
	lent    *Stream // works for as long as the stream lives

	mu       sync.Mutex // held from an operation's begin to its end
	holder   *holder    // of mu
	op       operation
	querying sync.Mutex // keeps one Query from taking another for work that is being added

	timeline *timeline                // of the work that runs
	current  atomic.Pointer[timeline] // that one, or one in a capture; changed under mu

	// borrowed says that other code owns the stream, and lentOut that it has been
	// given it. Either way it can add work, or begin a capture, unseen.
	borrowed bool
	lentOut  atomic.Bool

	allocating atomic.Int32 // how many calls of [AllocFrom] are running

	panics  hostfn.Panics
	freed   atomic.Uint64       // the position of its last free of pool memory, or 0 once that has been waited for
	staging [2]lazy[chunkShare] // its share of each chunkPool
}

// lentStream implements [bridge.Queue], through which the module's other packages use a stream. It
// works for as long as the stream lives, even after its owner's Close.
type lentStream Stream

const errStreamClosed = life.Closed("stream")

// StreamOptions configures a new [Stream].
type StreamOptions struct {
	// Priority is within [Context.PriorityRange]. Zero is the lowest, and more
	// negative numbers rank higher.
	Priority int
	// Blocking makes the stream and [Context.LegacyStream] wait for each other's
	// work. A green context does not allow it.
	Blocking bool
	// BlockingSync makes goroutines that wait for the stream sleep instead of
	// spinning. They use next to no CPU, and wake later: after a short wait by some tens
	// of microseconds, and after a long one by up to a millisecond.
	BlockingSync bool
}

// PriorityRange returns the lowest and the highest stream priority, such as 0 and -5.
func (c *Context) PriorityRange() (lowest, highest int) {
	if c == nil || c.contextState == nil {
		return 0, 0
	}
	return c.lowest, c.highest
}

func (c *contextState) checkPriority(priority int) error {
	if priority > c.lowest || priority < c.highest {
		return fmt.Errorf("priority %d is outside the range from %d, the lowest, to %d, the highest", priority, c.lowest, c.highest)
	}
	return nil
}

// NewStream returns a new stream, which the caller closes.
func (c *Context) NewStream(options *StreamOptions) (*Stream, error) {
	if err := c.acquire(); err != nil {
		return nil, err
	}
	defer c.ref.Release()
	o := option.OrZero(options)
	handle, err := c.createStream(o)
	if err != nil {
		return nil, fmt.Errorf("make a stream: %w", err)
	}
	return newStream(c.contextState, handle, o, false, func() error {
		return destroyFailed("stream", uint64(handle), c.do(func() error { return cuda.StreamDestroy(handle) }))
	}), nil
}

func (c *contextState) createStream(o StreamOptions) (cuda.Stream, error) {
	if err := c.checkPriority(o.Priority); err != nil {
		return 0, err
	}
	if o.Blocking && c.green != 0 {
		return 0, errors.New("a green context has no blocking streams")
	}
	flags := uint32(cuda.StreamNonBlocking)
	if o.Blocking {
		flags = uint32(cuda.StreamDefault)
	}
	return create(c, func(handle *cuda.Stream) error {
		if c.green != 0 {
			return cuda.GreenCtxStreamCreate(handle, c.green, flags, int32(o.Priority))
		}
		return cuda.StreamCreateWithPriority(handle, flags, int32(o.Priority))
	}, cuda.StreamDestroy)
}

func newQueue(c *contextState, handle cuda.Stream, options StreamOptions, borrowed bool) *queue {
	q := &queue{context: c, handle: handle, options: options, borrowed: borrowed, holder: newHolder()}
	if c.exclusive != nil {
		q.holder = c.exclusive.holder
	}
	q.op.queue, q.timeline = q, newTimeline(q, nil)
	q.current.Store(q.timeline)
	return q
}

// newStream returns a stream that holds c until destroy has run.
func newStream(c *contextState, handle cuda.Stream, options StreamOptions, borrowed bool, destroy func() error) *Stream {
	c.ref.Hold()
	q := newQueue(c, handle, options, borrowed)
	free := func() error {
		defer c.ref.Release()
		return destroy()
	}
	q.ref = life.New(func() error {
		if q.inUse() || q.timeline.congested() {
			return patiently(func() error { return q.shutDown(free) })
		}
		return q.shutDown(free)
	})
	q.lent = q.lend(handle)
	c.dev.streams.add(q)
	s := &Stream{queue: q}
	*bridge.State(&s.streamLink) = bridge.Stream{Handle: life.Handle{Value: uint64(handle), Ref: q.ref}, Queue: q.shared()}
	if !borrowed {
		runtime.AddCleanup(s, (*life.Ref).Forget, q.ref)
	}
	return s
}

// defaultStreams returns the legacy and the per-thread stream, which live as long
// as c. They are one queue: each waits for the other, and only the legacy one
// means the same on every thread.
func defaultStreams(c *contextState) (legacy, perThread *Stream) {
	q := newQueue(c, cuda.StreamLegacy, StreamOptions{Blocking: true}, true)
	q.ref = c.ref
	q.lent = q.lend(cuda.StreamLegacy)
	c.dev.streams.add(q)
	return q.lent, q.lend(cuda.StreamPerThread)
}

func (q *queue) lend(handle cuda.Stream) *Stream {
	s := &Stream{queue: q}
	*bridge.State(&s.streamLink) = bridge.Stream{Handle: life.Handle{Value: uint64(handle), Ref: q.ref, Lent: true}, Queue: (*lentStream)(s)}
	return s
}

func (q *queue) shared() *lentStream { return (*lentStream)(q.lent) }

// Stream implements [bridge.Queue].
func (s *lentStream) Stream() bridge.Linked[bridge.Stream] { return (*Stream)(s) }

// Panics implements [bridge.Queue].
func (s *lentStream) Panics() *hostfn.Panics { return &s.queue.panics }

// inUse reports whether an operation might have to wait, for room or for another, or might
// be refused because the caller is in a Do.
func (q *queue) inUse() bool {
	if green := q.context.exclusive; q.timeline.full() || !green.held() && (green.busy() || len(enclosingDos()) > 0) {
		return true
	}
	if !q.mu.TryLock() {
		return true
	}
	q.mu.Unlock()
	return false
}

// shutDown runs destroy on a stream with no references left. Other streams may still have to wait
// for its work, so it first records an event, which is kept until the work is done.
func (q *queue) shutDown(destroy func() error) error {
	q.mu.Lock() // an operation that gets the lock later finds the stream closed
	t, last := q.timeline, q.timeline.Submitted()
	q.op.dropStorage()
	q.mu.Unlock()
	retire := func() {
		t.retire()
		q.context.dev.streams.remove(q)
	}
	return after(t.markSubmitted, func() error {
		t.seal(true)
		if !t.reached(last.Position) {
			go func() {
				t.Outlast(last.Position)
				retire()
			}()
		} else {
			retire()
		}
		return destroy()
	})
}

// share notes that other code has been given the stream.
func (q *queue) share() {
	if !q.lentOut.Load() {
		q.lentOut.Store(true)
	}
}

// isShared reports whether other code may use the stream unseen.
func (q *queue) isShared() bool { return q.lentOut.Load() || q.isForeign() }

// isForeign reports whether the stream is borrowed or its Handle has been given out, so that other
// code can use it at any time. Every operation then asks the driver whether it is capturing.
func (q *queue) isForeign() bool { return q.borrowed || q.ref.Exposed() }

// call makes a driver call on the stream. A default stream's handle names no context, so for one
// the context is always made current.
func (q *queue) call(fn func() error) error {
	if isDefault(q.handle) {
		return q.context.do(fn)
	}
	return q.context.call(fn)
}

var errLegacyInCapture = bridge.NotCapturable("using a default stream while a blocking stream is captured", "use another stream, or capture one that is not Blocking")

// captureStatuses is heap storage for the driver to write to.
var captureStatuses = sync.Pool{New: func() any { return new(cuda.StreamCaptureStatus) }}

// askIfCapturing asks the driver, which knows of other code's captures too.
func (q *queue) askIfCapturing() (capturing bool, err error) {
	err = q.call(func() (err error) {
		capturing, err = isCapturing(q.handle)
		return err
	})
	return capturing, err
}

func isCapturing(stream cuda.Stream) (bool, error) {
	status := captureStatuses.Get().(*cuda.StreamCaptureStatus)
	defer captureStatuses.Put(status)
	err := cuda.StreamIsCapturing(stream, status)
	if err != nil && errors.Is(err, cuda.ErrStreamCaptureImplicit) {
		return true, errLegacyInCapture
	}
	return err == nil && *status != cuda.StreamCaptureStatusNone, err
}

// LegacyStream returns the context's default stream, which waits for and holds
// up every blocking stream. Libraries use it when given none. It needs no Close,
// and cannot be captured.
func (c *Context) LegacyStream() *Stream {
	if !c.state().Usable() {
		return nil
	}
	return c.legacy
}

// PerThreadStream returns the stream that stands for a different one on each
// thread, for use with C code built that way. Work added from here is ordered with
// every blocking stream, as on the legacy one, since goroutines change threads. It
// needs no Close, and cannot be captured.
func (c *Context) PerThreadStream() *Stream {
	if !c.state().Usable() {
		return nil
	}
	return c.perThread
}

func isDefault(handle cuda.Stream) bool { return handle <= cuda.StreamPerThread }

func (s *Stream) state() *life.Handle {
	if s == nil {
		return nil
	}
	return &bridge.State(&s.streamLink).Handle
}

// acquire adds a hold that the caller gives up with q.ref.Release.
func (s *Stream) acquire() (*queue, error) {
	if err := s.state().Acquire("stream"); err != nil {
		return nil, err
	}
	return s.queue, nil
}

// Close destroys the stream once the buffers allocated on it are closed. It does
// not wait, and work already submitted still runs.
func (s *Stream) Close() error { return s.state().Close() }

// Handle returns the driver's handle, or 0 if s is closed. [Stream.Do] lends it
// more safely. Once it has been given out, the garbage collector leaves s alone.
func (s *Stream) Handle() cuda.Stream { return cuda.Stream(s.state().Expose()) }

// Context returns the context that the stream belongs to. That of a green or
// borrowed context works for as long as the stream does, and needs no Close.
func (s *Stream) Context() *Context {
	if s == nil || s.queue == nil {
		return nil
	}
	return s.queue.context.view()
}

// Device returns the device that the stream runs on.
func (s *Stream) Device() *Device { return s.Context().Device() }

// Options returns the stream's priority and whether it is blocking.
func (s *Stream) Options() StreamOptions {
	if s == nil || s.queue == nil {
		return StreamOptions{}
	}
	return s.queue.options
}

// Capturing reports whether the stream's work is being recorded in a graph.
func (s *Stream) Capturing() bool {
	if s == nil || s.queue == nil {
		return false
	}
	if s.queue.current.Load().capture != nil {
		return true
	}
	q, err := s.acquire()
	if err != nil {
		return false
	}
	defer q.ref.Release()
	if !q.isShared() {
		return false
	}
	foreign, err := q.askIfCapturing()
	if !foreign {
		finishedOrWarn(err)
	}
	return foreign && err == nil
}
