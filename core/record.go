package core

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/order"
)

var (
	errEventInBody  = bridge.NotCapturable("timing or sharing an event, or waiting for one from outside, in the body of a conditional", "do it before or after the conditional")
	errLeaveCapture = bridge.NotCapturable("waiting for a stream that is not in the capture", "wait before the capture, or fork that stream from this one first")
)

// Record sets e to the point after the work submitted so far. The event must
// belong to the stream's context.
//
// In a capture, e orders the captured streams that wait for it. If it has Timing
// or Interprocess, each launch of the graph records it as well.
func (s *Stream) Record(e *Event) error {
	o, err := s.begin()
	if err != nil {
		return err
	}
	defer o.end()
	if o.hold(e.state(), 0, "event"); o.err != nil {
		return o.err
	}
	if e.context.handle != o.queue.context.handle {
		return fmt.Errorf("the event belongs to another context, on %v; make it with the stream's Context().NewEvent", e.context.dev)
	}
	if o.capture != nil {
		return o.recordCaptured(e.eventState)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.fork.Store(nil)
	e.clock = e.clock[:0]
	err = o.submit(func() error { return cuda.EventRecord(e.handle, o.stream) })
	switch {
	case o.foreign:
		e.unseen.Store(true)
	case err == nil && !o.nested:
		e.clock = o.timeline.Clock(e.clock, o.Position)
	}
	return err
}

// recordCaptured records e in a capture. Waits inside the capture use an internal event, so that
// e's own stays usable afterwards. With Timing or Interprocess, e also gets a record node.
func (o *operation) recordCaptured(e *eventState) error {
	if e.options.Timing || e.options.Interprocess {
		if o.capture.isBody() {
			return errEventInBody
		}
		e.unseen.Store(true)
		if err := o.submit(func() error {
			return cuda.EventRecordWithFlags(e.handle, o.stream, uint32(cuda.EventRecordExternal))
		}); err != nil {
			return err
		}
	}
	m, err := o.timeline.record(o.timeline.Submitted().Position)
	if err == nil {
		o.capture.keepMarker(m)
		e.fork.Store(m)
	}
	return err
}

// Wait makes the stream's later work wait for the work that e was last recorded
// after, on any device. The caller does not wait.
//
// Waiting for an event recorded in a capture brings the stream into that capture.
// In a capture, waiting for any other event makes each launch wait for it.
func (s *Stream) Wait(e *Event) error {
	o, err := s.begin()
	if err != nil {
		return err
	}
	defer o.end()
	if o.hold(e.state(), 0, "event"); o.err != nil {
		return o.err
	}
	if m := e.capturedAt(); m != nil {
		return o.join(m)
	}
	if o.capture != nil {
		if o.capture.isBody() {
			return errEventInBody
		}
		return o.submit(func() error { return cuda.StreamWaitEvent(o.stream, e.handle, uint32(cuda.EventWaitExternal)) })
	}
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.recordedElsewhere() {
		o.queue.share() // the event may bring it into other code's capture
	}
	err = o.submit(func() error { return cuda.StreamWaitEvent(o.stream, e.handle, 0) })
	if err == nil && !e.recordedElsewhere() {
		o.timeline.Follow(e.clock)
	}
	return err
}

// WaitStream makes the stream's later work wait for the work submitted so far to
// other, on any device. The caller does not wait. If other is capturing, the
// stream enters that capture. Work on the same buffers needs no such call.
func (s *Stream) WaitStream(other *Stream) error {
	if !s.state().Usable() {
		return errStreamClosed
	}
	from, err := other.acquire()
	if err != nil {
		return err
	}
	defer from.ref.Release()
	m, err := from.markTail()
	if err != nil {
		return from.context.dev.explain(err)
	}
	defer releaseMarker(m)
	o, err := s.begin()
	if err != nil {
		return err
	}
	defer o.end()
	switch {
	case m != nil && m.timeline.capture != nil:
		return o.join(m)
	case o.capturing():
		return errLeaveCapture
	case m == nil:
		return o.err
	}
	err = o.submit(func() error { return cuda.StreamWaitEvent(o.queue.handle, m.event, 0) })
	if err == nil {
		o.timeline.Follow(m.clock)
	}
	return err
}

// markTail returns a held marker after the work submitted or captured so far. It
// may return nil if that work is done.
func (q *queue) markTail() (*marker, error) {
	t := q.current.Load()
	if m, err := t.mark(t.tail()); !errors.Is(err, ErrCapturing) {
		return m, err
	}
	// If a capture was beginning or ending, it has once the stream's lock is free.
	o, err := q.lent.begin()
	if err != nil {
		return nil, err
	}
	defer o.end()
	return o.timeline.mark(order.Never)
}
