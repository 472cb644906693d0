package core

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/core/internal/stopped"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/option"
	"github.com/purecuda/purecuda/internal/order"
)

// Event marks a point in a stream's work, for other streams and goroutines to
// wait for or to time. See [Stream.Record]. Until it is recorded it counts as done.
type Event struct {
	handleLink
	*eventState
}

// eventState is what an event's owner and its dependents share.
type eventState struct {
	ref     *life.Ref
	context *contextState
	handle  cuda.Event
	options EventOptions

	mu     sync.RWMutex           // locked to record it, and read-locked to wait for it
	clock  order.Clock            // the work that it was last recorded after
	unseen atomic.Bool            // it can be recorded by a graph or by other code
	fork   atomic.Pointer[marker] // where it was last recorded, if in a capture
}

// recordedElsewhere reports whether the event may stand for other work than clock says.
func (e *eventState) recordedElsewhere() bool { return e.unseen.Load() || e.ref.Exposed() }

// capturedAt returns the marker that stands for the event in an open capture, or nil.
func (e *eventState) capturedAt() *marker {
	if m := e.fork.Load(); m != nil && m.timeline.capture.active() {
		return m
	}
	return nil
}

// EventOptions configures a new [Event].
type EventOptions struct {
	// Timing allows [Event.Since], and makes recording slower.
	Timing bool
	// BlockingSync is as in [StreamOptions].
	BlockingSync bool
	// Interprocess allows package memory to share the event with another
	// process. It excludes Timing.
	Interprocess bool
}

func (o EventOptions) flags() (flags cuda.EventFlags) {
	if !o.Timing {
		flags |= cuda.EventDisableTiming
	}
	if o.BlockingSync {
		flags |= cuda.EventBlockingSync
	}
	if o.Interprocess {
		flags |= cuda.EventInterprocess
	}
	return flags
}

// NewEvent returns a new event, which the caller closes. It can be recorded on
// the context's streams, and waited for by any stream.
func (c *Context) NewEvent(options *EventOptions) (*Event, error) {
	if err := c.acquire(); err != nil {
		return nil, err
	}
	defer c.ref.Release()
	o := option.OrZero(options)
	if o.Timing && o.Interprocess {
		return nil, errors.New("an event cannot have both Timing and Interprocess")
	}
	handle, err := c.createEvent(o.flags())
	if err != nil {
		return nil, err
	}
	state := c.contextState
	e := newEvent(state, handle, o, func() error { return state.destroyEvent(handle) })
	runtime.AddCleanup(e, (*life.Ref).Forget, e.ref)
	return e, nil
}

// BorrowEvent wraps an event that other code made in a context, with the given
// options. It is never destroyed from here, and must outlive the result. owner may be
// nil; otherwise it is closed once the result is. On failure owner stays open.
func BorrowEvent(in DeviceOrContext, handle cuda.Event, options *EventOptions, owner io.Closer) (*Event, error) {
	c, err := ContextOf(in)
	if err != nil {
		return nil, err
	}
	if err := c.acquire(); err != nil {
		return nil, err
	}
	defer c.ref.Release()
	if handle == 0 {
		return nil, fmt.Errorf("borrow a null event: %w", cuda.ErrInvalidHandle)
	}
	e := newEvent(c.contextState, handle, option.OrZero(options), func() error { return closeOwner(owner) })
	e.unseen.Store(true)
	return e, nil
}

func newEvent(c *contextState, handle cuda.Event, options EventOptions, destroy func() error) *Event {
	c.ref.Hold()
	e := &eventState{context: c, handle: handle, options: options}
	e.ref = life.New(func() error {
		return c.destroying(func() error {
			defer c.ref.Release()
			return destroy()
		})
	})
	e.ref.Subject = (*eventLender)(e)
	return e.event(life.Handle{Value: uint64(handle), Ref: e.ref})
}

func (e *eventState) event(h life.Handle) *Event {
	event := &Event{eventState: e}
	*event.state() = h
	return event
}

func (c *contextState) createEvent(flags cuda.EventFlags) (cuda.Event, error) {
	return create(c, func(handle *cuda.Event) error { return cuda.EventCreate(handle, uint32(flags)) }, cuda.EventDestroy)
}

func (c *contextState) destroyEvent(handle cuda.Event) error {
	return destroyFailed("event", uint64(handle), c.call(func() error { return cuda.EventDestroy(handle) }))
}

func (e *Event) state() *life.Handle {
	if e == nil {
		return nil
	}
	return bridge.State(&e.handleLink)
}

// Close destroys the event. Waits for it that have begun still finish.
func (e *Event) Close() error { return e.state().Close() }

// Handle returns the driver's handle, or 0 if e is closed.
func (e *Event) Handle() cuda.Event { return cuda.Event(e.state().Expose()) }

// Context returns the context that the event belongs to, as [Stream.Context] does.
func (e *Event) Context() *Context {
	if e == nil || e.eventState == nil {
		return nil
	}
	return e.context.view()
}

// Device returns the device that the event belongs to.
func (e *Event) Device() *Device { return e.Context().Device() }

// Options returns the options that the event was made with.
func (e *Event) Options() EventOptions {
	if e == nil || e.eventState == nil {
		return EventOptions{}
	}
	return e.options
}

var errCapturedEvent = bridge.NotCapturable("asking about an event recorded in the capture", "order work with Stream.Wait, and wait after launching the graph")

// acquire adds a hold that the caller gives up with release.
func (e *Event) acquire() (*eventState, error) {
	if err := e.state().Acquire("event"); err != nil {
		return nil, err
	}
	if e.capturedAt() != nil {
		e.release()
		return nil, errCapturedEvent
	}
	return e.eventState, nil
}

func (e *eventState) release() { e.ref.Release() }

func (e *eventState) query() error {
	if !e.mu.TryRLock() {
		return cuda.ErrNotReady // it is being recorded
	}
	defer e.mu.RUnlock()
	stable := !e.recordedElsewhere()
	err := e.context.queryEvent(e.handle, stable)
	if err == nil && stable {
		e.clock.Complete()
	}
	return err
}

// Sync waits for the work that e was last recorded after, as [Stream.Sync] does.
// Recording e again meanwhile can prolong the wait.
func (e *Event) Sync(ctx context.Context) error {
	held, err := e.acquire()
	if err != nil {
		return err
	}
	supervised := supervise(ctx, held)
	if err := stopped.Check(ctx); err != nil {
		held.release()
		return supervised.outcome(err)
	}
	return supervised.outcome(held.wait(ctx, held.options.BlockingSync))
}

// wait takes over a hold on e.
func (e *eventState) wait(ctx context.Context, sleep bool) error {
	defer e.release()
	for {
		e.ref.Hold()
		err := e.context.await(ctx, e, sleep)
		if err == nil && e.recordedElsewhere() && !e.options.Interprocess {
			err = e.synchronizeIfDone(ctx)
		}
		if !notReady(err) {
			return err
		}
	}
}

// synchronizeIfDone makes the call that delivers what kernels have printed, which the poller could
// not risk. It gives [cuda.ErrNotReady] if the event has been recorded again, as the call would block.
func (e *eventState) synchronizeIfDone(ctx context.Context) error {
	if err := e.context.exclusive.lock(ctx); err != nil {
		return err
	}
	defer e.context.unlock()
	return e.context.do(func() error {
		if !e.mu.TryRLock() {
			return cuda.ErrNotReady
		}
		defer e.mu.RUnlock()
		if err := cuda.EventQuery(e.handle); err != nil {
			return err
		}
		return cuda.EventSynchronize(e.handle)
	})
}

// Done is [Stream.Done] for what [Event.Sync] would return. Call it once for each receiver.
func (e *Event) Done() <-chan error {
	held, err := e.acquire()
	if err != nil {
		return inBackground(func() error { return err })
	}
	supervised := supervise(context.Background(), held)
	return inBackground(func() error { return supervised.outcome(held.wait(context.Background(), true)) })
}

// Query reports whether the work that e was last recorded after is done, without
// waiting.
func (e *Event) Query() (done bool, err error) {
	held, err := e.acquire()
	if err != nil {
		return false, err
	}
	defer held.release()
	supervised := supervise(context.Background(), held)
	if err = held.context.call(held.query); notReady(err) {
		return false, nil
	}
	return err == nil, supervised.outcome(err)
}

// Since returns the GPU time from start to e, to about half a microsecond. Both
// need [EventOptions.Timing] and must have been recorded. If either is not done
// the error matches [cuda.ErrNotReady].
func (e *Event) Since(start *Event) (time.Duration, error) {
	to, err := e.acquire()
	if err != nil {
		return 0, err
	}
	defer to.release()
	from, err := start.acquire()
	if err != nil {
		return 0, err
	}
	defer from.release()
	if !e.options.Timing || !start.options.Timing {
		return 0, errors.New("an event was made without EventOptions.Timing, so it has no time")
	}
	elapsed := cuda.EventElapsedTime
	if !e.context.dev.machine.version.AtLeast(12, 8) {
		elapsed = cuda.EventElapsedTimeV1
	}
	var milliseconds float32
	switch err := e.context.do(func() error { return elapsed(&milliseconds, from.handle, to.handle) }); {
	case notReady(err):
		return 0, fmt.Errorf("an event is not done yet; wait with Event.Sync first: %w", err)
	case errors.Is(err, cuda.ErrInvalidHandle):
		return 0, fmt.Errorf("an event has not been recorded, or the two are in different contexts: %w", cuda.ErrInvalidHandle)
	case err != nil:
		return 0, err
	}
	return time.Duration(math.Round(float64(milliseconds) * float64(time.Millisecond))), nil
}
