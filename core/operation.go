package core

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/core/internal/probe"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/cthread"
	"github.com/purecuda/purecuda/internal/kargs"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// operation is how all work reaches a stream: begin, hold what it uses, submit,
// end. [Op] is its public form. Each stream reuses one, under its lock.
//
// Locks are taken in this order: a green context, a stream, a timeline's
// recording or an event, a place in driverThreads, a graph.
type operation struct {
	order.Operation
	queue    *queue
	stream   cuda.Stream // the queue's, or the per-thread stream
	capture  *capture    // nil unless package graph is capturing the stream
	timeline *timeline   // of the stream, or of its part in that capture
	nested   bool        // it runs inside another's Do, and shares that one's lock
	serial   atomic.Uint64

	launch launch // its args.Holds has all that the operation holds
	unheld kargs.Unheld
	listed int   // how many of the holds have their uses in Uses
	err    error // the first failure to hold something

	origin probe.Origin // for a profile, if the work is submitted for another goroutine

	allocated cuda.DevicePtr // heap storage for the driver to write to
	scratch   []scratch      // what [Op.Scratch] has taken from the stream
	lending   int            // how many calls of [Op.Do] are running

	asked, foreign bool // whether other code is capturing the stream

	// If wantMarker is set, submit leaves in marker one that comes after the work.
	wantMarker bool
	marker     *marker
}

// begin locks the stream for one operation. A stream is destroyed under its lock,
// so the operation needs no hold on it.
func (s *Stream) begin() (*operation, error) {
	if cthread.InCallback() {
		return nil, ErrInCallback
	}
	if !s.state().Usable() {
		return nil, errStreamClosed
	}
	q := s.queue
	q.context.lock()
	o := &q.op
	if !q.mu.TryLock() {
		if q.callerIsInDo() {
			o = &operation{queue: q, nested: true}
		} else if err := q.lockContended(); err != nil {
			q.context.unlock()
			return nil, err
		}
	}
	o.stream, o.timeline = cuda.Stream(s.state().Value), q.current.Load()
	o.capture = o.timeline.capture
	if !s.state().Usable() {
		o.end()
		return nil, errStreamClosed
	}
	return o, nil
}

// end unlocks the stream, and then destroys what only the operation still held.
func (o *operation) end() {
	var expired []*life.Ref
	holds := &o.launch.args.Holds
	for i := range *holds {
		if ref := (*holds)[i].Ref; ref.ReleaseLater() {
			expired = append(expired, ref)
		}
	}
	*holds, o.listed, o.Uses, o.unheld.Refs = (*holds)[:0], 0, o.Uses[:0], o.unheld.Refs[:0]
	o.Launch, o.err, o.asked, o.foreign, o.wantMarker = order.Launch{}, nil, false, false, false
	o.origin = probe.Origin{}
	q := o.queue
	if !o.nested {
		q.mu.Unlock()
	}
	q.context.unlock()
	for _, ref := range expired {
		ref.Expire()
	}
}

// dropStorage lets go of what a stream reuses between operations. It still points to the
// buffers and streams of past ones, so each closed stream would keep older ones.
func (o *operation) dropStorage() {
	o.Operation, o.launch, o.unheld, o.marker = order.Operation{}, launch{}, kargs.Unheld{}, nil
}

func (o *operation) fail(err error) {
	if o.err == nil {
		o.err = err
	}
}

// hold acquires h, which may be nil or closed, and returns its value or else 0.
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

// submit orders the operation and runs enqueue, which makes one driver call and
// can be repeated if that fails. A graph that records the call keeps the holds.
func (o *operation) submit(enqueue func() error) error {
	if !o.origin.Known() {
		o.origin = probe.Here()
	}
	if o.origin.Known() {
		unprofiled := enqueue
		enqueue = func() error { return o.origin.Run(o.Position, unprofiled) }
	}
	begun, err := o.order()
	switch c := o.queue.context; {
	case err != nil:
	case o.capture != nil:
		err = c.do(func() error { return o.capture.record(o, enqueue) })
	case o.foreign || isDefault(o.stream):
		err = c.do(enqueue)
	default:
		err = c.call(enqueue)
	}
	return o.finish(begun, err)
}

// lend is submit for a user's function, which may make any number of calls.
func (o *operation) lend(fn func(cuda.Stream) error) (err error) {
	q, origin := o.queue, probe.Here()
	begun, err := o.order()
	defer func() { err = o.finish(begun, err) }() // also if fn panics
	if err != nil {
		return err
	}
	if o.capture != nil {
		o.capture.keep(o)
	}
	q.share()
	return q.context.doFor(q, func() error {
		return origin.Run(o.Position, func() error { return o.withScratch(fn) })
	})
}

var (
	errOutOfCapture = bridge.NotCapturable("using memory that recorded work uses, on a stream outside the capture,",
		"bring the stream into the capture with WaitStream, wait until the capture has ended, or pass read-only views to both")
	errUnjoined = bridge.NotCapturable("using memory in the body of a conditional while another branch uses it",
		"join that branch before the conditional")
	errIntoCapture = bridge.NotCapturable("waiting for the unfinished work of another stream on the same memory",
		"wait for that stream before other code begins its capture")
)

// order enters the operation's uses and makes the stream wait for the work that
// they conflict with. It reports whether the timeline has begun the operation.
func (o *operation) order() (begun bool, err error) {
	if o.queue.isForeign() {
		o.capturing()
	}
	if o.err != nil {
		return false, o.err
	}
	for holds := o.launch.args.Holds; o.listed < len(holds); o.listed++ {
		if use := &holds[o.listed].Use; use.History != nil {
			o.Uses = append(o.Uses, *use)
		}
	}
	if o.foreign {
		return false, o.enterForeignCapture()
	}
	t := o.timeline
	for {
		switch err := t.Begin(&o.Operation); {
		case err == nil:
		case errors.Is(err, order.ErrUnjoined):
			return false, errUnjoined
		case errors.Is(err, order.ErrCaptured):
			return false, errOutOfCapture
		default:
			return false, err // a [Supervisor]'s
		}
		if len(o.Waits) == 0 {
			break
		}
		if err := o.wait(); err != nil {
			t.Abandon(&o.Operation)
			return true, err
		}
		if !o.Stale() {
			break
		}
		o.endPosition()
	}
	if t.unpaced++; t.unpaced == paceInterval {
		t.pace()
	}
	for _, ref := range o.unheld.Refs {
		if !ref.Lives() {
			return true, life.Closed("kernel or one of its buffers")
		}
	}
	if o.Unordered || o.Splits && (o.capture != nil || o.queue.context.dev.streams.several()) {
		err = t.markSubmitted()
	}
	return true, err
}

// wait makes the stream wait for o.Waits.
func (o *operation) wait() error {
	if o.capturing() && o.foreign {
		return errIntoCapture
	}
	if o.err != nil {
		return o.err
	}
	for _, p := range o.Waits {
		if o.timeline.Follows(p) {
			continue
		}
		other := p.Timeline.Stream.(*timeline)
		if !p.Submitted() && !other.queue.callerIsInDo() {
			if err := o.awaitSubmission(p); err != nil {
				return err
			}
		}
		other.expectWaiters()
		m, err := other.mark(p.Position)
		if m != nil {
			if err = o.waitFor(m); err == nil {
				o.reportWait(p)
			}
			m.release()
		}
		if err != nil {
			return fmt.Errorf("order the work after that of another stream: %w", err)
		}
	}
	return nil
}

// waitFor makes the stream's later work wait for m.
func (o *operation) waitFor(m *marker) error {
	err := o.queue.call(func() error { return cuda.StreamWaitEvent(o.queue.handle, m.event, 0) })
	if err == nil {
		o.timeline.Follow(m.clock)
	}
	return err
}

// foreignPatience is how long it may take to see that finished work has finished.
const foreignPatience = 20 * time.Millisecond

// enterForeignCapture is order for work that other code's graph records. Its
// launches cannot be seen from here, so earlier work must have finished, and the
// garbage collector must leave alone what it uses.
func (o *operation) enterForeignCapture() error {
	if err := o.timeline.Plan(&o.Operation); err != nil {
		return errOutOfCapture
	}
	ctx, cancel := context.WithTimeout(context.Background(), foreignPatience)
	defer cancel()
	if err := order.WaitAll(ctx, o.Waits); errors.Is(err, context.DeadlineExceeded) {
		return errIntoCapture
	} else if err != nil {
		return err
	}
	for _, h := range o.launch.args.Holds {
		h.Ref.Expose()
	}
	return nil
}

// finish ends what order began, and returns the result of the operation.
func (o *operation) finish(begun bool, err error) error {
	if !begun {
		return err
	}
	t := o.timeline
	if err != nil && o.Kernel != "" {
		t.Refused(&o.Operation)
	}
	if o.wantMarker || t.marksEachOperation(len(o.Uses) > 0) && (o.capture != nil || !o.capturing()) {
		if err = o.markAfter(err); err == nil {
			life.Warn(o.err) // of asking about a capture, after the work was submitted
		}
	}
	o.endPosition()
	return o.queue.context.dev.explain(err)
}

func (o *operation) markAfter(result error) error {
	position := o.Position
	if o.nested {
		position = o.timeline.Submitted().Position
	}
	m, err := o.timeline.record(position)
	switch {
	case result == nil && o.wantMarker:
		o.marker = m
		return err
	case err == nil:
		m.release()
	case result == nil:
		life.Warn(err) // the work was submitted, and whoever needs a marker will try again
	}
	return result
}

func (o *operation) endPosition() {
	if !o.nested {
		o.timeline.End(&o.Operation)
	}
}

// Submit implements [bridge.Queue].
func (s *lentStream) Submit(uses []order.Use, kernels string, refusal error, enqueue func() error) error {
	o, err := (*Stream)(s).begin()
	if err != nil {
		return err
	}
	defer o.end()
	if refusal != nil && o.capturing() {
		return refusal
	}
	o.Launch, o.Uses = probe.Launch(kernels), append(o.Uses, uses...)
	return o.submit(enqueue)
}
