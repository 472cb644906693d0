package core

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/core/internal/stopped"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
)

// A few waiters spin, as C does, to notice the end at once. The others, and any
// that has spun for long, sleep and leave the asking to the poller.
const (
	// streamSpin is how long a waiter asks the stream itself, which saves an
	// event but also sees work that other goroutines add meanwhile.
	streamSpin = 200 * time.Microsecond
	// eventSpin is long enough that the poller's delay is at most 2% of the wait.
	eventSpin   = 50 * pollInterval
	maxSpinners = 4
)

// permits limits how many goroutines do something at once, without blocking.
type permits struct{ taken atomic.Int32 }

func (p *permits) take(limit int) bool {
	if int(p.taken.Add(1)) <= limit {
		return true
	}
	p.give()
	return false
}

func (p *permits) give() { p.taken.Add(-1) }

var (
	spinners     permits
	spinnerLimit = min(maxSpinners, max(1, runtime.GOMAXPROCS(0)/4))
)

func pending(err error) bool { return err != nil && errors.Is(err, cuda.ErrNotReady) }

// asking has room for the waiters that may be inside the driver at once, spinners
// aside. A crowd would queue for the driver's locks, each on a thread of its own.
var asking = make(chan struct{}, 8)

// ask runs fn, a waiter's few driver calls, when there is room.
func (c *scope) ask(ctx context.Context, fn func() error) error {
	if c.lock != nil {
		return fn() // a green context lets in one at a time already
	}
	select {
	case asking <- struct{}{}:
		defer func() { <-asking }()
		return fn()
	case <-ctx.Done():
		return stopped.By(ctx)
	}
}

// ask lets in one of the stream's waiters at a time, since a stream whose queue
// is full blocks them in the driver, where they must not take all the room.
func (q *queue) ask(ctx context.Context, fn func() error) error {
	if q.scope.lock == nil {
		q.asking.Lock()
		defer q.asking.Unlock()
	}
	return q.scope.ask(ctx, fn)
}

// spin repeats query while the answer is pending and it may go on, and returns
// the last answer. If enough others are spinning it returns the answer of once.
func spin(ctx context.Context, limit time.Duration, query, once func() error) error {
	if !spinners.take(spinnerLimit) {
		return once()
	}
	defer spinners.give()
	err := query()
	if !pending(err) {
		return err
	}
	start := time.Now()
	for round := 1; pending(err); round++ {
		if round%64 == 0 {
			if ctx.Err() != nil || time.Since(start) > limit {
				break
			}
			runtime.Gosched()
		}
		err = query()
	}
	return err
}

func checkContext(ctx context.Context) error {
	if ctx == nil {
		return errors.New("the context.Context is nil")
	}
	return stopped.By(ctx)
}

// marker is an event that someone waits for. Exactly one of release, wait and
// notify disposes of it.
type marker struct {
	scope     *scope
	event     cuda.Event
	hold      *life.Ref // keeps event or scope valid; nil if something else does
	temporary bool      // the event is the marker's own
	patient   bool      // do not spin
}

func (m *marker) query() error {
	return m.scope.call(func() error {
		err := cuda.EventQuery(m.event)
		if err == nil && m.temporary {
			return cuda.EventSynchronize(m.event) // returns at once; see queue.observe
		}
		return err
	})
}

// dropEvent reports no failure to destroy the event: that repeats the fault that
// the waiter is told of.
func (m *marker) dropEvent() {
	if m.temporary && m.event != 0 {
		_ = m.scope.destroyEvent(m.event)
		m.event = 0
	}
}

func (m *marker) release() {
	m.dropEvent()
	if m.hold != nil {
		m.hold.Release()
	}
}

func (m marker) wait(ctx context.Context) error {
	once := func() error {
		return m.scope.ask(ctx, func() error {
			err := m.query()
			if !pending(err) {
				m.dropEvent()
			}
			return err
		})
	}
	var err error
	if m.patient {
		err = once()
	} else {
		err = spin(ctx, eventSpin, m.query, once)
	}
	// The poller cannot enter a green context that this goroutine is in.
	for pending(err) && m.scope.lock != nil && m.scope.lock.Held() && ctx.Err() == nil {
		time.Sleep(pollInterval)
		err = m.query()
	}
	if !pending(err) {
		m.release()
		return err
	}
	done := make(chan error, 1)
	w := m.notify(func(err error) { done <- err })
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		w.abandoned.Store(true)
		return stopped.By(ctx)
	}
}

var errWaitInCapture = bridge.NotCapturable("waiting for the stream", "order work with Stream.Wait or Stream.WaitStream, and wait after launching the graph")

func (q *queue) query() error {
	return q.uncaptured(errWaitInCapture, func() error { return cuda.StreamQuery(q.handle) })
}

// mark returns a marker for the work submitted so far.
func (q *queue) mark() (m marker, err error) {
	q.scope.ref.Hold()
	m = marker{scope: q.scope, hold: q.scope.ref, temporary: true}
	if m.event, err = q.scope.createEvent(cuda.EventDisableTiming); err == nil {
		err = q.uncaptured(errWaitInCapture, func() error { return cuda.EventRecord(m.event, q.handle) })
	}
	if err != nil {
		m.release()
	}
	return m, err
}

// markInTurn is mark for one of what may be a crowd of waiters.
func (q *queue) markInTurn(ctx context.Context) (m marker, err error) {
	err = q.ask(ctx, func() (err error) {
		m, err = q.mark()
		return err
	})
	return m, err
}

func (q *queue) wait(ctx context.Context) error {
	for {
		if err := spin(ctx, streamSpin, q.query, func() error { return q.ask(ctx, q.query) }); !pending(err) {
			return err
		}
		m, err := q.markInTurn(ctx)
		if err == nil {
			return m.wait(ctx)
		}
		// Freeing memory waits too, so a wait must not fail for want of it.
		if !errors.Is(err, ErrOutOfMemory) {
			return err
		}
		if ctx.Err() != nil {
			return stopped.By(ctx)
		}
		time.Sleep(pollInterval)
	}
}

// outcome adds a callback's panic to the result of a finished wait.
func (q *queue) outcome(err error) error {
	if err != nil {
		return err
	}
	if p := q.panics.Take(); p != nil {
		return &PanicError{Value: p.Value, Stack: p.Stack}
	}
	return nil
}

// Sync waits for the work submitted so far. It returns the error of a kernel
// that faulted, a [*PanicError] from a callback, or the error and the cause of
// ctx, in which case the work goes on. Any number of goroutines can wait without
// each holding a thread.
func (s *Stream) Sync(ctx context.Context) error {
	q, err := s.acquire()
	if err != nil {
		return err
	}
	defer q.ref.Release()
	if err := checkContext(ctx); err != nil {
		return err
	}
	if err = q.wait(ctx); err == nil && q.freed.Load() {
		err = q.observe()
	}
	return q.outcome(err)
}

// observe tells the driver that the stream's frees are done, if the stream is
// idle. A pool gives memory back only after a call that waits, not one that asks.
func (q *queue) observe() error {
	return q.ask(context.Background(), func() error {
		return q.scope.do(func() error {
			// With nothing being submitted, the driver's wait returns at once.
			if !q.gate.TryLock() {
				return nil
			}
			defer q.gate.Unlock()
			if !q.express.enter() {
				return nil
			}
			defer q.express.leave()
			if q.capture.Load() != nil || cuda.StreamQuery(q.handle) != nil {
				return nil
			}
			q.freed.Store(false)
			return cuda.StreamSynchronize(q.handle)
		})
	})
}

// Done returns a channel for a select statement. It receives what [Stream.Sync]
// would return for the work submitted so far, and is then closed, so only the
// first receiver gets an error. It need not be read.
func (s *Stream) Done() <-chan error {
	done, finish := oneResult()
	q, err := s.acquire()
	if err != nil {
		finish(err)
		return done
	}
	defer q.ref.Release()
	if m, err := q.markInTurn(context.Background()); err != nil {
		finish(err)
	} else {
		m.notify(func(err error) { finish(q.outcome(err)) })
	}
	return done
}

func oneResult() (<-chan error, func(error)) {
	done := make(chan error, 1)
	return done, func(err error) {
		done <- err
		close(done)
	}
}

// Query reports whether all the stream's work is done, without waiting. Its
// errors are those of [Stream.Sync].
func (s *Stream) Query() (done bool, err error) {
	q, err := s.acquire()
	if err != nil {
		return false, err
	}
	defer q.ref.Release()
	if err = q.query(); pending(err) {
		return false, nil
	}
	return err == nil, q.outcome(err)
}
