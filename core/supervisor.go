package core

import (
	"context"
	"errors"
	"slices"

	"github.com/purecuda/purecuda/core/internal/stopped"
	"github.com/purecuda/purecuda/internal/order"
)

// Supervisor answers for work that can hang, or be stopped with no result, while
// the driver sees nothing wrong. A collective whose peer has died is such work. Its
// work is whatever uses one of its Refs, in a graph too.
type Supervisor struct{ state order.Supervisor }

// NewSupervisor returns a Supervisor, which needs no Close. stop, which may be nil,
// is called when the context of a wait ends while that waits for the work. It may be
// called more than once, on any goroutine, and must not wait for the GPU.
func NewSupervisor(stop func(cause error)) *Supervisor {
	return &Supervisor{order.Supervisor{Stop: stop}}
}

// NewRef is [NewRef] for a resource whose work s answers for.
func (s *Supervisor) NewRef(destroy func() error) *Ref {
	if s == nil {
		return nil
	}
	var history *order.History
	r := NewRef(func() error {
		s.state.Remove(history)
		if destroy == nil {
			return nil
		}
		return destroy()
	})
	handle := *r.state() // a copy, so that the collector can have r
	history = handle.Use.History
	s.state.Add(history, handle.Usable)
	return r
}

// Fail declares that the work which is not known to have finished leaves no result.
// Call it before stopping that work. Only the first call with a cause has an effect.
//
// Operations that use one of the Refs then fail with cause. So do waits and copies
// of slices on the streams that had such work, and on those that wait for them or
// use memory that they write. These streams are sound again once every Ref is
// closed and some call has returned cause.
func (s *Supervisor) Fail(cause error) {
	if s == nil || cause == nil {
		return
	}
	var timelines []*order.Timeline
	if m := theMachine.value.Load(); m != nil {
		for _, d := range m.devices {
			for _, q := range d.streams.in(nil) {
				timelines = append(timelines, &q.timeline.Timeline)
			}
		}
	}
	s.state.Fail(cause, timelines)
}

// Err returns the cause given to [Supervisor.Fail], or nil.
func (s *Supervisor) Err() error {
	if s == nil {
		return nil
	}
	return s.state.Err()
}

// supervision connects one wait to the [Supervisor]s: it stops their work if the wait is cancelled,
// and adds their failures to its result. It is zero if there are no supervisors.
type supervision struct {
	supervisors []*order.Supervisor
	work        []order.Point
	disarm      func() bool
	giveUp      func()
}

// supervise begins a wait for work, whose result must go through outcome. ctx may be nil.
func supervise(ctx context.Context, of interface{ work() []order.Point }) supervision {
	supervisors := order.Supervisors()
	if len(supervisors) == 0 {
		return supervision{}
	}
	s := supervision{supervisors: supervisors, work: of.work()}
	s.arm(ctx)
	return s
}

// arm stops the work from another goroutine when ctx ends, since hung work can keep
// the waiter inside the driver.
func (s *supervision) arm(ctx context.Context) {
	if ctx == nil || ctx.Done() == nil {
		return
	}
	supervisors, work := s.supervisors, s.work
	s.giveUp = func() { order.GiveUp(supervisors, work, stopped.By(ctx)) }
	s.disarm = context.AfterFunc(ctx, s.giveUp)
}

// outcome adds to the result of the wait the failures that have spoilt its work.
func (s supervision) outcome(err error) error {
	if s.disarm != nil && (!s.disarm() || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)) {
		s.giveUp()
	}
	for _, each := range s.supervisors {
		switch failure := each.Check(s.work); {
		case failure == nil:
		case err == nil || errors.Is(failure, err):
			err = failure
		default:
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (q *queue) work() []order.Point {
	return []order.Point{{Timeline: &q.timeline.Timeline, Position: order.Never}}
}

func (c *contextState) work() (work []order.Point) {
	for _, q := range c.dev.streams.in(c) {
		work = append(work, q.work()...)
	}
	return work
}

// work returns what the event waits for, or all the context's work if that is not known.
func (e *eventState) work() []order.Point {
	if e.recordedElsewhere() || !e.mu.TryRLock() {
		return e.context.work()
	}
	defer e.mu.RUnlock()
	return slices.Clone(e.clock)
}
