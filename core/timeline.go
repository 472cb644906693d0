package core

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// timeline is a stream's operations, with the events that let other streams and
// goroutines wait for them. A capture has one of its own for each of its streams.
//
// An event is recorded only when someone has to wait, so work that stays on one
// stream costs none. Such an event comes after all that the stream has been given
// since, which can be more than the waiter needs. A stream that others have just
// waited for therefore records one after each operation.
type timeline struct {
	order.Timeline
	queue   *queue
	capture *capture     // nil if the work runs
	eager   atomic.Int32 // how many more operations get an event

	// See pace. The first two are guarded by the stream's lock.
	unpaced    int
	milestones [3]order.Position // where the stream was at the last calls, the oldest first
	backlog    atomic.Uint64     // the position that new operations wait for, or 0
	pacing     *semaphore        // they queue here, so that one at a time wakes

	// In a capture, the buffers of [Op.Scratch], and how many the current operation has.
	scratch      []*Buffer[byte]
	scratchTaken int

	// recording is held while an event is recorded, which a full launch queue can
	// block. Waiters take it instead of the stream's lock.
	recording sync.Mutex
	sealing   sync.Mutex // sealed changes under both locks, and is read under either
	sealed    bool       // no event can be recorded, as the stream is capturing or gone
	fault     error      // what stopped the work of a stream that is gone; guarded by recording

	mu       sync.Mutex
	markers  []*marker // the latest, oldest first; each held
	recorded uint64    // the number of markers ever begun
}

const (
	maxMarkers      = 16
	eagerOperations = 64
)

func newTimeline(q *queue, c *capture) *timeline {
	t := &timeline{queue: q, capture: c, pacing: newSemaphore(1)}
	if c == nil {
		t.Start(t, nil)
	} else {
		t.Start(t, &c.identity)
	}
	return t
}

// expectWaiters makes the stream record an event after each of its next operations on memory.
func (t *timeline) expectWaiters() { t.eager.Store(eagerOperations) }

// marksEachOperation reports whether the operation that is ending needs an event.
// Later might be too late: other code may capture a borrowed stream, and another
// goroutine may be in a green context. On the legacy stream the event also keeps
// the per-thread streams in order.
func (t *timeline) marksEachOperation(usesMemory bool) bool {
	q := t.queue
	return q.context.exclusive != nil || q.borrowed || usesMemory && t.eager.Load() > 0 && t.eager.Add(-1) >= 0
}

// marker is a reference-counted CUDA event that this package records for its own waits. Its clock
// lists the work that is known to be done once the event is.
type marker struct {
	context   *contextState
	timeline  *timeline // nil if it follows a whole context
	event     cuda.Event
	position  order.Position
	serial    uint64 // its place among the timeline's markers
	clock     order.Clock
	holds     atomic.Int32
	done      atomic.Bool
	milestone atomic.Bool // pace will ask about it, so others are dropped first
}

func (c *contextState) newMarker() (*marker, error) {
	event, err := c.createEvent(cuda.EventDisableTiming)
	if err != nil {
		return nil, err
	}
	c.markers.Add(1)
	return &marker{context: c, event: event}, nil
}

func (m *marker) query() error {
	if m.done.Load() {
		return nil
	}
	err := m.context.queryEvent(m.event, true)
	if err == nil {
		m.clock.Complete()
		m.done.Store(true)
	}
	return err
}

func (m *marker) release() {
	if m.holds.Add(-1) == 0 {
		m.destroy()
	}
}

func (m *marker) destroy() {
	destroy := func() error {
		defer m.context.markers.Done()
		if err := m.context.destroyEvent(m.event); !errors.Is(err, ErrContextLost) {
			return err
		}
		return nil
	}
	// The holder of a green context may be waiting for the caller's operation.
	if green := m.context.exclusive; green != nil && !green.held() {
		life.Background(destroy)
	} else {
		life.Warn(destroy())
	}
}

// find returns the oldest event that covers position or has a serial number above begun, or nil.
// The caller releases it. The second result is the latest serial number.
func (t *timeline) find(position order.Position, begun uint64) (*marker, uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range t.markers {
		if m.position >= position || m.serial > begun {
			m.holds.Add(1)
			return m, t.recorded
		}
	}
	return nil, t.recorded
}

var errWaitInCapture = bridge.NotCapturable("waiting for the stream", "order work with Stream.Wait or Stream.WaitStream, and wait after launching the graph")

// mark returns an event that completes after the work at position, recording one if need be, or nil
// if the work is done. The caller releases it. For a position not yet submitted, such as
// [order.Never], the event follows all that the driver has been given so far, by any code.
func (t *timeline) mark(position order.Position) (*marker, error) {
	done := order.Point{Timeline: &t.Timeline, Position: position}.Done
	m, begun := t.find(position, order.Never)
	if m != nil || done() {
		return m, nil
	}
	if err := t.queue.context.lock(); err != nil {
		return nil, err
	}
	defer t.queue.context.unlock()
	t.recording.Lock()
	defer t.recording.Unlock()
	if m, _ = t.find(position, begun); m != nil || done() {
		return m, nil
	}
	if t.capture == nil && !t.sealed {
		if err := t.queue.refuseForeignCapture(); err != nil {
			return nil, err
		}
	}
	return t.recordLocked(t.Submitted().Position)
}

// markSubmitted makes sure that there is a marker after the work submitted so far.
func (t *timeline) markSubmitted() error {
	m, err := t.mark(t.Submitted().Position)
	releaseMarker(m)
	return err
}

// record records an event on the stream, which the caller releases. The caller has the stream's
// lock, and has given the driver the work up to position.
func (t *timeline) record(position order.Position) (*marker, error) {
	t.recording.Lock()
	defer t.recording.Unlock()
	return t.recordLocked(position)
}

func (t *timeline) recordLocked(position order.Position) (m *marker, err error) {
	if t.sealed {
		return nil, cmp.Or(t.fault, errWaitInCapture)
	}
	if m, err = t.takeMarker(); err != nil {
		return nil, err
	}
	m.position, m.clock = position, t.Clock(m.clock, position)
	m.done.Store(false)
	m.milestone.Store(false)
	m.holds.Store(1)
	if err := t.queue.call(func() error { return cuda.EventRecord(m.event, t.queue.handle) }); err != nil {
		m.destroy()
		return nil, err
	}
	m.holds.Add(1)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.markers = append(t.markers, m)
	return m, nil
}

// takeMarker returns an event to record. It reuses one that is known to be done, or an old one if
// there are maxMarkers, and creates one if there is none or a waiter still has it.
func (t *timeline) takeMarker() (m *marker, err error) {
	t.mu.Lock()
	t.recorded++
	serial := t.recorded
	i := slices.IndexFunc(t.markers, func(m *marker) bool { return m.holds.Load() == 1 && m.clock[len(m.clock)-1].Done() })
	if i < 0 && len(t.markers) == maxMarkers {
		i = max(0, slices.IndexFunc(t.markers[:maxMarkers/2], func(m *marker) bool { return !m.milestone.Load() }))
	}
	if i >= 0 {
		m = t.markers[i]
		t.markers = slices.Delete(t.markers, i, i+1)
	}
	t.mu.Unlock()
	if m == nil || m.holds.Add(-1) > 0 {
		if m, err = t.queue.context.newMarker(); err != nil {
			return nil, err
		}
	}
	m.timeline, m.serial = t, serial
	return m, nil
}

// seal changes whether events can be recorded.
func (t *timeline) seal(sealed bool) {
	t.recording.Lock()
	defer t.recording.Unlock()
	t.sealing.Lock()
	defer t.sealing.Unlock()
	t.sealed = sealed
}

// retire gives up the timeline's events. The caller has stopped events from being recorded, and knows
// that the work has finished or never runs. After a fault, waits for unfinished work still report it.
func (t *timeline) retire() {
	if fault := t.queue.context.dev.fault.Load(); fault != nil {
		t.recording.Lock()
		t.fault = fault.Err
		t.recording.Unlock()
	} else {
		t.Submitted().Complete()
	}
	t.Finish()
	t.mu.Lock()
	markers := t.markers
	t.markers = nil
	t.mu.Unlock()
	for _, m := range markers {
		m.release()
	}
}

// Wait implements [order.Stream].
func (t *timeline) Wait(ctx context.Context, position order.Position) error {
	return t.wait(ctx, position, t.queue.options.BlockingSync)
}

// Outlast implements [order.Stream].
func (t *timeline) Outlast(position order.Position) {
	outlast(func() error { return t.wait(context.Background(), position, true) })
}
