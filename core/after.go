package core

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// What work uses is released only once a wait has shown that the work is not running.

// finished reports whether the result of a wait shows that the work is no longer
// running. Any other failure says nothing about the work.
func finished(err error) bool {
	return err == nil || errors.Is(err, ErrContextLost) || errors.Is(err, cuda.ErrDeinitialized) || errors.Is(err, cuda.ErrContextIsDestroyed)
}

// finishedOrWarn is finished for a wait that has no caller to report to.
func finishedOrWarn(err error) bool {
	if !finished(err) && !notReady(err) {
		life.Warn(err)
	}
	return finished(err)
}

// outcomeOfAll waits for each piece of work, and returns the first fault. It goes on after a fault,
// since other contexts still run, but stops at an error that leaves work perhaps running.
func outcomeOfAll(work []order.Point) (fault error) {
	for _, p := range work {
		err := p.Timeline.Stream.Wait(context.Background(), p.Position)
		if !finished(err) {
			return err
		}
		fault = cmp.Or(fault, err)
	}
	return fault
}

// outlast repeats wait until the work is no longer running.
func outlast(wait func() error) {
	warned := false
	for pause := maxPause; ; pause = min(2*pause, 100*maxPause) {
		err := wait()
		if finished(err) {
			return
		}
		if !warned && !errors.Is(err, ErrCapturing) {
			life.Warn(err)
			warned = true
		}
		time.Sleep(pause)
	}
}

// after runs wait and then release. If the wait fails and the work may still be
// running, both go on in the background.
func after(wait, release func() error) error {
	err := wait()
	if finished(err) {
		return errors.Join(err, release())
	}
	life.Background(func() error {
		outlast(wait)
		return release()
	})
	if errors.Is(err, ErrCapturing) {
		return nil
	}
	return err
}

// After implements [bridge.Queue].
func (s *lentStream) After(release func() error) error {
	q := s.queue
	q.ref.Hold()
	wait := func() error {
		return after(s.Wait, func() error {
			defer q.ref.Release()
			return release()
		})
	}
	// The goroutine that ends a capture must not inherit the wait.
	if s.Postpone(func() error { life.Background(wait); return nil }) {
		return nil
	}
	return wait()
}

// Postpone implements [bridge.Queue].
func (s *lentStream) Postpone(fn func() error) bool {
	c := s.queue.current.Load().capture
	return c != nil && c.postpone(s.queue, fn)
}

// Later implements [bridge.Queue].
func (s *lentStream) Later(release func() error) error {
	s.queue.ref.Hold()
	return patiently(func() error {
		defer s.queue.ref.Release()
		return s.After(release)
	})
}
