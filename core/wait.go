package core

import (
	"context"
	"errors"
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/purecuda/purecuda/core/internal/relaxed"
	"github.com/purecuda/purecuda/core/internal/stopped"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/cthread"
	"github.com/purecuda/purecuda/internal/order"
)

// maxSpin is long enough that the poller's delay is at most 2% of a longer wait.
const maxSpin = 50 * maxPause

func notReady(err error) bool { return err != nil && errors.Is(err, cuda.ErrNotReady) }

// awaitable is a CUDA event, this package's or a user's, to which a waiter has a reference.
type awaitable interface {
	// query does not block, for a caller that has the green context if there is one.
	// Until the work is done it gives [cuda.ErrNotReady].
	query() error
	release()
}

// synchronizing lets one thread at a time wait for work that is known to be done. In such a
// call the driver lets go of destroyed pools, and it can hang if two threads do so at once.
var synchronizing sync.Mutex

// queryEvent calls cuEventQuery. stable says that nobody can record the event again meanwhile; a
// finished event is then also synchronized, which returns at once. Only a synchronizing call makes
// the driver print kernels' output and lets pools give memory back.
func (c *contextState) queryEvent(event cuda.Event, stable bool) error {
	var status error
	if err := relaxed.Do(func() error {
		status = c.try(func() error {
			err := cuda.EventQuery(event)
			if err == nil && stable {
				synchronizing.Lock()
				defer synchronizing.Unlock()
				return cuda.EventSynchronize(event)
			}
			return err
		})
		return nil
	}); err != nil {
		return err
	}
	return status
}

// await waits for event, which is in c, and releases it. A few waiters spin, as
// C does, to notice the end at once. The others sleep while the poller asks.
func (c *contextState) await(ctx context.Context, event awaitable, sleep bool) error {
	var err error = cuda.ErrNotReady
	if !sleep && spinners.tryAcquire(math.MaxInt32) {
		err = c.spin(ctx, event)
		spinners.release()
	}
	// A poller cannot enter a green context whose holder is, or waits for, this goroutine.
	for notReady(err) && c.exclusive != nil && c.callerIsAwaited() && ctx.Err() == nil {
		nap(minPause)
		if err = c.exclusive.lock(ctx); err == nil {
			err = event.query()
			c.unlock()
		}
	}
	if notReady(err) {
		w := c.poller().watch(event)
		select {
		case err = <-w.result:
		case <-ctx.Done():
			w.abandon()
			return stopped.By(ctx)
		}
	}
	event.release()
	return c.dev.explain(err)
}

// reached reports, without waiting, whether the work up to position is no longer running. Unless
// the work is known to be done, an event must have been recorded after it.
func (t *timeline) reached(position order.Position) bool {
	if (order.Point{Timeline: &t.Timeline, Position: position}).Done() {
		return true
	}
	m, _ := t.find(position, order.Never)
	defer releaseMarker(m)
	return m == nil || finishedOrWarn(m.context.call(m.query))
}

// spin polls event until it is done. It gives up with [cuda.ErrNotReady] after maxSpin, when ctx
// ends, or when another goroutine has the green context.
func (c *contextState) spin(ctx context.Context, event awaitable) error {
	start := time.Now()
	for round := 1; c.exclusive == nil || c.exclusive.TryLock(); round++ {
		err := event.query()
		if c.unlock(); !notReady(err) {
			return err
		}
		if round%64 == 0 {
			if ctx.Err() != nil || time.Since(start) > maxSpin {
				break
			}
			runtime.Gosched()
		}
	}
	return cuda.ErrNotReady
}

// congested reports whether adding to the stream might block, because a launch
// queue is full or another goroutine has the stream or its green context.
func (t *timeline) congested() bool {
	return driverThreads.taken.Load() > 0 || doThreads.taken.Load() > 0 || setupThreads.taken.Load() > 0 ||
		t.queue.op.isOpen() || t.queue.context.exclusive.busy() || t.full() || t.Backlog() > 64
}

// canDetach reports whether ctx can be cancelled, and another goroutine can work for the caller.
// None can for a host callback, whose calls must fail.
func (c *contextState) canDetach(ctx context.Context) bool {
	return ctx.Done() != nil && !c.callerIsAwaited() && !cthread.InCallback()
}

// mustDetach reports whether to add work to the stream from another goroutine, because ctx can be
// cancelled and the call might block in the driver. The answer can be out of date at once, so the
// caller still locks the stream with ctx.
func (t *timeline) mustDetach(ctx context.Context) bool {
	return t.queue.context.canDetach(ctx) && t.congested()
}

func releaseMarker(m *marker) {
	if m != nil {
		m.release()
	}
}

// wait waits for the work up to position, or with [order.Never] for all the stream's work so far.
// sleep leaves the polling to the poller goroutine instead of spinning.
func (t *timeline) wait(ctx context.Context, position order.Position, sleep bool) (err error) {
	switch p := (order.Point{Timeline: &t.Timeline, Position: position}); {
	case p.Done():
		return nil
	case t.capture != nil:
		return errWaitInCapture
	case position != order.Never:
		if err := t.awaitSubmission(ctx, position); err != nil {
			return err
		}
	}
	var m *marker
	if t.mustDetach(ctx) {
		m, err = stopped.Detach(ctx, func() (*marker, error) { return t.mark(position) }, releaseMarker)
	} else {
		m, err = t.mark(position)
	}
	if m == nil {
		return t.queue.context.dev.explain(err)
	}
	return t.queue.context.await(ctx, m, sleep)
}

// tail returns the position to wait for in order to wait for the whole stream. It is [order.Never],
// which forces a new event, if the stream may have work that is untracked or still being added, and
// also if it is idle, so that the driver still gets to report a fault. In a capture, joining
// another branch is such untracked work.
func (t *timeline) tail() order.Position {
	if p := t.Begun(); p.Submitted() && !p.Done() && t.capture == nil && !t.queue.isShared() {
		return p.Position
	}
	return order.Never
}

// wait waits for the work submitted so far.
func (q *queue) wait(ctx context.Context) error {
	if q.current.Load() != q.timeline {
		return errWaitInCapture
	}
	return q.timeline.Wait(ctx, q.timeline.tail())
}

// Wait implements [bridge.Queue].
func (s *lentStream) Wait() error { return s.queue.wait(context.Background()) }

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

// Sync waits for the work submitted so far, and delivers what its kernels have
// printed. It returns a [*FaultError] if a kernel faulted, a [*PanicError] from a
// callback, or the error and the cause of ctx, in which case the work goes on,
// unless its [Supervisor] stops it, as that of a collective does.
// Any number of goroutines can wait without each holding a thread.
func (s *Stream) Sync(ctx context.Context) error {
	q, err := s.acquire()
	if err != nil {
		return err
	}
	defer q.ref.Release()
	supervised := supervise(ctx, q)
	if err = stopped.Check(ctx); err == nil {
		err = q.outcome(q.wait(ctx))
	}
	return supervised.outcome(err)
}

// Done returns a channel for a select statement. It receives what [Stream.Sync]
// would return for the work submitted so far, and is then closed. Only the first
// receiver gets an error, so call Done once for each. The channel need not be read.
func (s *Stream) Done() <-chan error {
	q, err := s.acquire()
	if err != nil {
		return inBackground(func() error { return err })
	}
	done, supervised := make(chan error, 1), supervise(context.Background(), q)
	start := func() error {
		defer q.ref.Release()
		m, err := q.timeline.mark(order.Never)
		go func() {
			if err == nil {
				err = q.outcome(q.context.await(context.Background(), m, true))
			}
			done <- supervised.outcome(q.context.dev.explain(err))
			close(done)
		}()
		return nil
	}
	if q.context.exclusive.held() { // so another goroutine could not record the event
		_ = start()
	} else {
		_ = patiently(start) // if the launch queue is full, the channel may also wait for some later work
	}
	return done
}

// inBackground returns a channel that gets the result of wait and is then closed.
func inBackground(wait func() error) <-chan error {
	done := make(chan error, 1)
	go func() {
		done <- wait()
		close(done)
	}()
	return done
}

// Query reports whether all the stream's work is done, without waiting for it. Work that
// another goroutine is adding counts. Its errors are those of [Stream.Sync].
func (s *Stream) Query() (done bool, err error) {
	q, err := s.acquire()
	if err != nil {
		return false, err
	}
	defer q.ref.Release()
	supervised := supervise(context.Background(), q)
	if err = q.query(); notReady(err) {
		return false, nil
	}
	return err == nil, supervised.outcome(q.outcome(err))
}

// query never waits for the stream's lock, whose holder may be blocked in the driver.
func (q *queue) query() error {
	if err := q.context.lock(); err != nil {
		return err
	}
	defer q.context.unlock()
	q.querying.Lock()
	defer q.querying.Unlock()
	locked := q.mu.TryLock()
	if locked {
		defer q.mu.Unlock()
	}
	if q.current.Load().capture != nil {
		return errWaitInCapture
	} else if !locked {
		return cuda.ErrNotReady
	}
	if err := q.refuseForeignCapture(); err != nil {
		return err
	}
	return q.context.do(func() error {
		if err := cuda.StreamQuery(q.handle); err != nil {
			return err
		}
		defer q.timeline.Submitted().Complete()
		if !q.isForeign() { // or else other code may have added work since
			synchronizing.Lock()
			defer synchronizing.Unlock()
		}
		return cuda.StreamSynchronize(q.handle) // returns at once; see queryEvent
	})
}

// refuseForeignCapture is for a caller that is about to wait for the stream, which
// would spoil other code's capture of it.
func (q *queue) refuseForeignCapture() error {
	if !q.isShared() {
		return nil
	}
	foreign, err := q.askIfCapturing()
	if foreign && err == nil {
		return errWaitInCapture
	}
	return err
}
