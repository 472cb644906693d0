package core

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"unique"

	"github.com/purecuda/purecuda/core/internal/probe"
	"github.com/purecuda/purecuda/core/internal/stopped"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/cthread"
	"github.com/purecuda/purecuda/internal/kargs"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// operation is how all work reaches a stream: lock the stream, take a reference to each object
// used, call the driver, unlock. [Op] is its public form. Each stream reuses one, under its lock.
//
// Locks are taken in this order: timeline.pacing, a green context's, a stream's, timeline.recording
// or an event's, a slot in driverThreads or setupThreads, a graph's.
type operation struct {
	order.Operation
	queue    *queue
	stream   cuda.Stream   // the queue's, or the per-thread stream
	capture  *capture      // nil unless package graph is capturing the stream
	timeline *timeline     // of the stream, or of its part in that capture
	nested   bool          // it runs inside another's Do, and shares that one's lock
	serial   atomic.Uint64 // odd while it is an [Op]

	first atomic.Pointer[queue] // if it is from [Op.Extend], the stream that the work began on

	launch launch // args.Holds has every reference that the operation takes
	listed int    // how many of the holds have their uses in Uses
	err    error  // the first failure to hold something

	enclosing []*timeline // streams whose Do encloses this operation and uses the same memory

	ctx    context.Context // of [Stream.BeginContext], or nil
	origin probe.Origin    // for a profile, if the work is submitted for another goroutine

	allocated cuda.DevicePtr // heap storage for the driver to write to
	scratch   []scratch      // what [Op.Scratch] has taken from the stream
	lending   int            // how many calls of [Op.Do] are running

	begun          bool // on the timeline, and not yet ended there
	asked, foreign bool // the driver has been asked; other code is capturing the stream
}

// begin waits until the stream has room, and locks it for one operation. A stream is
// destroyed under its lock, so the operation needs no hold on it.
func (s *Stream) begin() (*operation, error) { return s.lock(context.Background(), true) }

// lock locks the stream for one operation, or fails when ctx ends. If paced is set, it first waits
// while the stream has too much unfinished work.
func (s *Stream) lock(ctx context.Context, paced bool) (o *operation, err error) {
	if cthread.InCallback() {
		return nil, ErrInCallback
	}
	if !s.state().Usable() {
		return nil, errStreamClosed
	}
	q := s.queue
	if o = &q.op; q.context.exclusive != nil || !q.mu.TryLock() {
		if o, err = q.lockContended(ctx); err != nil {
			return nil, err
		}
	}
	if t := q.current.Load(); t != o.timeline {
		o.timeline, o.capture = t, t.capture
	}
	if o.stream = cuda.Stream(s.state().Value); !s.state().Usable() {
		o.end()
		return nil, errStreamClosed
	}
	if o.timeline.full() && paced {
		o.end()
		return s.beginWithRoom(ctx)
	}
	if q.isForeign() {
		o.capturing()
	}
	return o, nil
}

// nestedOperations has the operations for calls from inside Do, whose stream's own is in use.
var nestedOperations = sync.Pool{New: func() any { return &operation{nested: true} }}

// lockContended locks a stream that is green, or whose lock is taken. For a caller in the
// stream's Do, it returns a nested operation.
func (q *queue) lockContended(ctx context.Context) (o *operation, err error) {
	if err := q.context.exclusive.lock(ctx); err != nil {
		return nil, err
	}
	switch {
	case q.callerIsInDo():
		o = nestedOperations.Get().(*operation)
		o.queue = q
		return o, nil
	case q.context.exclusive != nil:
		q.mu.Lock()
	default:
		err = q.holder.lock(ctx, &q.mu)
	}
	return &q.op, err
}

// context returns the context that ends the operation's waits for other goroutines.
func (o *operation) context() context.Context { return cmp.Or(o.ctx, context.Background()) }

func (o *operation) isOpen() bool { return o.serial.Load()%2 == 1 }

// end unlocks the stream, and then destroys what only the operation still held.
func (o *operation) end() {
	var expired []*life.Ref
	if len(o.launch.args.Holds) > 0 {
		expired = o.launch.args.Holds.ReleaseLater()
	}
	o.Uses, o.listed, o.Launch, o.origin, o.err = o.Uses[:0], 0, order.Launch{}, probe.Origin{}, nil
	o.Unheld, o.asked, o.foreign = false, false, false
	q := o.queue
	if o.nested {
		nestedOperations.Put(o)
	} else {
		q.mu.Unlock()
	}
	q.context.unlock()
	for _, ref := range expired {
		ref.Expire()
	}
}

// dropStorage frees the slices that a stream reuses between operations. They still point to earlier
// buffers and streams, so a closed stream would keep those from being collected.
func (o *operation) dropStorage() {
	o.Operation, o.launch = order.Operation{}, launch{}
}

func (o *operation) fail(err error) {
	if o.err == nil {
		o.err = err
	}
}

// hold takes a reference to h until the operation ends, and returns the driver's handle or address.
// If h is nil or closed, hold fails the operation and returns 0.
func (o *operation) hold(h *life.Handle, access order.Access, kind life.Closed) uint64 {
	holds := &o.launch.args.Holds
	if err := holds.Acquire(h, kind); err != nil {
		o.fail(err)
		return 0
	}
	(*holds)[len(*holds)-1].Use.Access |= access
	return h.Value
}

// holdWritable is hold for a buffer that the operation writes.
func (o *operation) holdWritable(h *life.Handle) uint64 {
	if h.Usable() && h.Use.Access&order.ReadOnly != 0 {
		o.fail(kargs.ErrReadOnly)
		return 0
	}
	return o.hold(h, 0, "buffer")
}

// capturing reports whether package graph or other code is capturing the stream.
func (o *operation) capturing() bool {
	if o.capture == nil && !o.asked && o.queue.isShared() {
		foreign, err := o.queue.askIfCapturing()
		o.asked, o.foreign = true, foreign
		if err != nil {
			o.fail(err)
		}
	}
	return o.capture != nil || o.foreign
}

// submit makes the stream wait for conflicting work and runs enqueue, which makes one driver call
// and may be retried. In a capture the new node takes references to the objects used.
func (o *operation) submit(enqueue func() error) error {
	direct, err := o.start()
	if direct {
		err = enqueue()
	}
	return o.complete(direct, err, enqueue)
}

// start makes the stream wait for conflicting work. If the driver call needs no current context and
// no profiling, start takes a slot in driverThreads and tells the caller to make the call.
func (o *operation) start() (direct bool, err error) {
	if err = o.order(); err != nil || o.needsContext() || o.origin.Known() || probe.Running() != nil {
		return false, err
	}
	return driverThreads.tryAcquire(math.MaxInt32), nil
}

func (o *operation) needsContext() bool {
	return o.capture != nil || o.foreign || isDefault(o.stream) || o.queue.context.exclusive != nil
}

// complete makes the driver call unless start had the caller make it directly, and retries a direct
// call that wanted a current context. err is from start or from the direct call.
func (o *operation) complete(direct bool, err error, enqueue func() error) error {
	if direct {
		if err != nil && mayWantContext(err) {
			err = o.queue.context.enter(enqueue)
		}
		driverThreads.release()
	} else if err == nil {
		err = o.call(enqueue)
	}
	return o.finish(err)
}

// call runs enqueue with what it needs around it: a profile's tag, a context, a graph's lock.
func (o *operation) call(enqueue func() error) error {
	if !o.origin.Known() {
		o.origin = probe.Here()
	}
	profiled := func() error { return o.origin.Run(o.Position, enqueue) }
	switch c := o.queue.context; {
	case o.capture != nil:
		return c.do(func() error { return o.capture.record(o, profiled) })
	case o.needsContext():
		return c.do(profiled)
	default:
		return c.call(profiled)
	}
}

// lend implements [Op.Do]: it makes the stream wait for conflicting work, and passes the stream's
// handle to fn, which may make any number of driver calls.
func (o *operation) lend(fn func(cuda.Stream) error) (err error) {
	if o.lending > 0 { // inside its own Do, where all is ordered as it is declared
		if o.err != nil {
			return o.err
		}
		return o.queue.context.enter(func() error { return o.withScratch(fn) })
	}
	q, origin := o.queue, probe.Here()
	defer func() { err = o.finish(err) }() // also if fn panics
	o.timeline.unpaced += doOperations - 1
	if err := o.order(); err != nil {
		return err
	}
	if o.capture != nil {
		o.capture.lend(o)
	}
	q.share()
	entered := doThreads.enter(o.context().Done(), q.holder.needed)
	defer doThreads.leave(entered)
	if !entered && o.context().Err() != nil {
		return stopped.By(o.ctx)
	}
	o.timeline.InDo.Add(1)
	defer o.timeline.InDo.Add(-1)
	return q.context.doAs(activeDo{q, q.holder}, func() error {
		return origin.Run(o.Position, func() error { return o.withScratch(fn) })
	})
}

// finish records an event after the work if one is needed, and tells waiters that the driver has
// the work. It returns err, as a [*FaultError] after a fault.
func (o *operation) finish(err error) error {
	if !o.begun {
		return err
	}
	t := o.timeline
	if err != nil && o.Launch != (order.Launch{}) {
		t.Refused(&o.Operation)
	}
	if len(o.enclosing) > 0 {
		err = errors.Join(err, o.orderEnclosing())
	} else if t.marksEachOperation(len(o.Uses) > 0) && (o.capture != nil || !o.capturing()) {
		m, failure := o.mark()
		if releaseMarker(m); err == nil { // the work was submitted, and whoever needs a marker will try again
			life.Warn(errors.Join(failure, o.err))
		}
	}
	if o.begun = false; !o.nested {
		t.End(&o.Operation)
	}
	return o.queue.context.dev.explain(err)
}

// mark records an event after the operation's work. The caller releases the result.
func (o *operation) mark() (*marker, error) {
	if o.nested { // which shares its position with work that is yet to come
		return o.timeline.record(o.timeline.Submitted().Position)
	}
	return o.timeline.record(o.Position)
}

// Submit implements [bridge.Queue].
func (s *lentStream) Submit(uses []order.Use, kernels unique.Handle[string], inCapture error, enqueue func() error) error {
	o, err := (*Stream)(s).begin()
	if err != nil {
		return err
	}
	defer o.end()
	if inCapture != nil && o.capturing() {
		return inCapture
	}
	o.Launch, o.Uses = probe.Launch(kernels), append(o.Uses, uses...)
	return o.submit(enqueue)
}
