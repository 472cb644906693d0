package core

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// capture is a graph capture as its streams see it, and a [bridge.Capture]. The
// Recorder's lock guards the fields after identity.
type capture struct {
	bridge.Recorder
	identity order.Capture

	ended     bool
	members   []*timeline // the stream of each is held; the first began the capture
	markers   []*marker   // held for the user's events that were recorded in it
	allocated map[cuda.DevicePtr]allocationState
	postponed []func()
}

// allocationState says whether a capture has allocated an address, and whether a [Buffer] owns it yet.
type allocationState uint8

const (
	notAllocated allocationState = iota // by this capture, or it has been freed
	withoutBuffer
	withBuffer
)

var (
	errDefaultCapture = errors.New("a default stream cannot be captured; make a stream with NewStream")
	errNestedCapture  = bridge.NotCapturable("beginning another capture on the stream", "capture on another stream and add the result as a child graph")
	errOtherCapture   = bridge.NotCapturable("waiting for work in another capture or conditional body", "wait before the conditional, or put both in one capture")
	errCaptureInDo    = errors.New("a stream cannot enter a capture inside its own Do")
	errCaptureEnded   = errors.New("the capture ended while a stream was joining it")
	errAllocating     = errors.New("a buffer is being allocated in the capture")
)

// isBody reports whether it is of a conditional's body, where fewer operations are allowed.
func (c *capture) isBody() bool { return c.identity.Outer.Timeline != nil }

// Branch implements [bridge.Queue].
func (s *lentStream) Branch() order.Branch { return s.queue.current.Load().Branch() }

// BeginCapture implements [bridge.Queue].
func (s *lentStream) BeginCapture(r bridge.Recorder, outer order.Branch, begin func() error) (bridge.Capture, error) {
	c := &capture{Recorder: r, identity: order.Capture{Outer: outer}, allocated: map[cuda.DevicePtr]allocationState{}}
	o, err := (*Stream)(s).begin()
	if err != nil {
		return nil, err
	}
	defer o.end()
	if o.capturing() {
		return nil, errNestedCapture
	}
	if err = c.admit(o, begin); len(c.members) == 0 {
		return nil, err
	}
	life.Warn(err) // the capture has begun, so the caller must get to end it
	return c, nil
}

// admit adds o's stream to the capture. enter makes the driver call that does so. During the
// capture no event can be recorded after the stream's earlier work, so admit records one first.
func (c *capture) admit(o *operation, enter func() error) error {
	q := o.queue
	switch {
	case o.err != nil:
		return o.err
	case isDefault(q.handle):
		return errDefaultCapture
	case o.nested, q.options.Blocking && q.context.legacy.queue.callerIsInDo():
		return errCaptureInDo
	}
	if err := q.timeline.markSubmitted(); err != nil {
		return err
	}
	// The legacy stream is unusable while a blocking one is captured. Its users ask
	// the driver about that first, so none may be between the question and the work.
	if q.options.Blocking {
		legacy := q.context.legacy.queue
		if err := legacy.holder.lock(context.Background(), &legacy.mu, q.holder); err != nil {
			return err
		}
		defer legacy.mu.Unlock()
		legacy.timeline.recording.Lock()
		defer legacy.timeline.recording.Unlock()
	}
	q.timeline.seal(true)
	q.context.dev.addCaptures(1)
	err := q.context.do(func() error {
		c.Lock()
		defer c.Unlock()
		if c.ended {
			return errCaptureEnded
		}
		if err := enter(); err != nil {
			return err
		}
		q.ref.Hold()
		o.capture, o.timeline = c, newTimeline(q, c)
		c.members = append(c.members, o.timeline)
		c.Enter(uintptr(q.handle), q.context.view())
		q.current.Store(o.timeline)
		return nil
	})
	if o.capture == nil {
		q.context.dev.addCaptures(-1)
		q.timeline.seal(false)
	}
	return err
}

// join makes the stream wait for m, an event recorded in a capture. A stream that is not yet
// capturing thereby enters m's capture.
func (o *operation) join(m *marker) error {
	c := m.timeline.capture
	switch {
	case o.capture == c:
		return o.timeline.waitFor(m)
	case o.capturing():
		return errOtherCapture
	}
	err := c.admit(o, func() error { return cuda.StreamWaitEvent(o.stream, m.event, 0) })
	if o.capture == c {
		o.timeline.Follow(m.clock)
	}
	return err
}

// record runs enqueue, which adds a node, and has the node keep alive the objects that o uses.
func (c *capture) record(o *operation, enqueue func() error) error {
	c.Lock()
	defer c.Unlock()
	err := enqueue()
	if err == nil {
		c.Record(uintptr(o.stream), o.launch.args.Holds)
	}
	return err
}

// keep has the graph as a whole hold uses.
func (c *capture) keep(uses life.Holds) {
	c.Lock()
	defer c.Unlock()
	c.Keep(uses)
}

// lend has the whole graph keep alive the objects that o uses. It is for [Op.Do], whose nodes are
// added by the user's function and are not known.
func (c *capture) lend(o *operation) {
	c.Lock()
	defer c.Unlock()
	c.Lent(uintptr(o.stream), o.launch.args.Holds)
}

// keepMarker takes over a hold on m until the capture ends.
func (c *capture) keepMarker(m *marker) {
	c.Lock()
	defer c.Unlock()
	c.markers = append(c.markers, m)
}

func (c *capture) active() bool {
	c.Lock()
	defer c.Unlock()
	return !c.ended
}

// postpone runs fn, which may use q, when the capture has ended. It reports false
// if that has happened already.
func (c *capture) postpone(q *queue, fn func() error) bool {
	c.Lock()
	defer c.Unlock()
	if q.current.Load().capture != c {
		return false
	}
	q.ref.Hold()
	c.postponed = append(c.postponed, func() {
		defer q.ref.Release()
		life.Warn(fn())
	})
	return true
}

// End implements [bridge.Capture].
func (c *capture) End(end func() error) error {
	c.Lock()
	c.ended = true // so that members no longer grows
	c.Unlock()
	err := c.stop(end)
	for ; errors.Is(err, errAllocating); err = c.stop(end) {
		time.Sleep(maxPause)
	}
	for _, m := range c.markers {
		m.release()
	}
	for _, t := range c.members {
		t.retire()
	}
	for _, fn := range c.postponed {
		fn()
	}
	for _, t := range c.members {
		t.queue.ref.Release()
	}
	c.members, c.markers, c.postponed = nil, nil, nil
	return err
}

// allocating reports whether another goroutine may be about to make a buffer of memory that the
// capture has allocated. The graph can adopt that buffer only while the capture is open.
func (c *capture) allocating() bool {
	c.Lock()
	defer c.Unlock()
	return slices.Contains(slices.Collect(maps.Values(c.allocated)), withoutBuffer) &&
		slices.ContainsFunc(c.members, func(t *timeline) bool { return t.queue.allocating.Load() > 0 })
}

// stop joins the members and ends the driver's capture, with all of them locked. If it returns
// errAllocating it has done nothing.
func (c *capture) stop(end func() error) error {
	var held []*holder
	byContext := func(a, b *timeline) int { return cmp.Compare(a.queue.context.handle, b.queue.context.handle) }
	for _, t := range slices.SortedFunc(slices.Values(c.members), byContext) {
		if green := t.queue.context.exclusive; green != nil {
			green.lockRegardless(held...)
			defer green.Unlock()
			held = append(held, green.holder)
		}
	}
	for _, t := range c.members {
		t.queue.holder.lockRegardless(&t.queue.mu, held...)
		defer t.queue.mu.Unlock()
		held = append(held, t.queue.holder)
	}
	if c.allocating() {
		return errAllocating
	}
	origin := c.members[0].queue
	var errs []error
	for _, t := range c.members[1:] {
		m, err := t.record(t.Submitted().Position)
		if err == nil {
			err = origin.call(func() error { return cuda.StreamWaitEvent(origin.handle, m.event, 0) })
			m.release()
		}
		errs = append(errs, err)
	}
	for _, t := range c.members {
		t.seal(true)
	}
	// The driver's capture must end even if the context cannot be made current.
	ended := false
	finish := func() error {
		c.Lock()
		defer c.Unlock()
		ended = true
		clear(c.allocated)
		err := end()
		for _, t := range c.members {
			t.queue.current.Store(t.queue.timeline)
		}
		return err
	}
	errs = append(errs, origin.context.enter(finish))
	if !ended {
		errs = append(errs, finish())
	}
	for _, t := range slices.Backward(c.members) {
		t.Submitted().Complete()
		t.queue.timeline.seal(false)
		t.queue.context.dev.addCaptures(-1)
	}
	return errors.Join(errs...)
}
