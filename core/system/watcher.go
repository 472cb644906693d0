package system

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/purecuda/purecuda/core/internal/stopped"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/nvml"
)

// Watcher is a stream of events, from [WatchDevices] or [WatchDriver]. The driver
// queues events from its creation until [Watcher.Close].
type Watcher[E any] struct {
	set life.Handle
	// waiting lets one goroutine at a time wait inside NVML, where it holds a thread.
	waiting chan struct{}
	// wait returns the next event, or nvml.ErrTimeout.
	wait func(milliseconds uint32) (E, error)
}

// maxWait is the longest wait inside NVML, which nothing can interrupt.
const maxWait = 100 * time.Millisecond

const errWatcherClosed = life.Closed("event watcher")

func newWatcher[E any](wait func(uint32) (E, error), free func() error) *Watcher[E] {
	return &Watcher[E]{set: life.Handle{Ref: life.New(free)}, waiting: make(chan struct{}, 1), wait: wait}
}

// Next blocks until there is an event. It returns ctx's error once ctx ends, and
// core.ErrClosed once w is closed, noticing either within 100 ms. Give ctx a deadline
// for a time-out; that loses no event. Each event goes to one caller.
func (w *Watcher[E]) Next(ctx context.Context) (E, error) {
	var none E
	if w == nil || w.waiting == nil {
		return none, errWatcherClosed
	}
	if err := stopped.Check(ctx); err != nil {
		return none, err
	}
	select {
	case w.waiting <- struct{}{}:
		defer func() { <-w.waiting }()
	case <-ctx.Done():
		return none, stopped.By(ctx)
	}
	for ctx.Err() == nil {
		timeout := maxWait
		if deadline, ok := ctx.Deadline(); ok {
			timeout = min(maxWait, max(time.Until(deadline), time.Millisecond))
		}
		if err := w.set.Acquire(errWatcherClosed); err != nil {
			return none, err
		}
		event, err := w.wait(uint32(timeout.Milliseconds()))
		w.set.Ref.Release()
		if !errors.Is(err, nvml.ErrTimeout) {
			return event, err
		}
	}
	return none, stopped.By(ctx)
}

// Events yields what [Watcher.Next] returns, up to and including the first error,
// which is ctx's if ctx ends. Leaving the loop does not close w.
func (w *Watcher[E]) Events(ctx context.Context) iter.Seq2[E, error] {
	return func(yield func(E, error) bool) {
		for {
			event, err := w.Next(ctx)
			if !yield(event, err) || err != nil {
				return
			}
		}
	}
}

// Close stops the recording and drops queued events. It does not block, and later calls do nothing.
func (w *Watcher[E]) Close() error {
	if w == nil {
		return nil
	}
	return w.set.Ref.Close()
}
