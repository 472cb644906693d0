package core

import (
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/cthread"
)

// express is a lane for one launch, copy or fill at a time that takes no hold on
// its stream, nor on the buffers that this stream frees. Two atomic operations for
// each of those would be most of what it costs beyond C's.
//
// Such an operation enters and then looks whether they are open. Whoever destroys
// one, having closed it, drains first. So either the operation sees it closed, or
// the destroyer sees the operation.
type express struct {
	running atomic.Bool
	barred  atomic.Int32
	launch  *launch // made on first use, and for whoever is in the lane
}

// enter reports whether the caller is in the lane, in which case it calls leave.
func (e *express) enter() bool {
	if e.barred.Load() != 0 || !e.running.CompareAndSwap(false, true) {
		return false
	}
	if e.barred.Load() == 0 {
		return true
	}
	e.leave()
	return false
}

func (e *express) leave() { e.running.Store(false) }

// bar waits for the operation in progress, and sends others the general way until lift.
func (e *express) bar() {
	e.barred.Add(1)
	// That takes microseconds, unless the driver's queue is full.
	for round := 0; e.running.Load(); round++ {
		if round < 100 {
			runtime.Gosched()
		} else {
			time.Sleep(pollInterval)
		}
	}
}

func (e *express) lift() { e.barred.Add(-1) }

// drain waits for the operation in progress.
func (e *express) drain() {
	if e.running.Load() {
		e.bar()
		e.lift()
	}
}

func (q *queue) EnterExpress() bool {
	if !q.direct || !q.express.enter() {
		return false
	}
	if q.capture.Load() == nil && bridge.StrictCaptures.Load() == 0 {
		return true
	}
	q.express.leave()
	return false
}

func (q *queue) LeaveExpress() { q.express.leave() }

// enterExpress returns the stream's queue with the caller in its lane, or else nil.
func (s *Stream) enterExpress() *queue {
	if s == nil || s.queue == nil || cthread.InCallback() || !s.queue.EnterExpress() {
		return nil
	}
	if !s.state().Usable() {
		s.queue.express.leave()
		return nil
	}
	return s.queue
}

// safeIn reports whether b needs no hold in q's lane, and is device memory that is
// not empty. An operation on other memory can wait, which would block the lane.
func (b *Buffer[T]) safeIn(q *queue) bool {
	return b.state().Usable() && b.length > 0 && b.block != nil && b.block.queue.Load() == q && b.block.placement.Kind == DeviceMemory
}

// final reports whether err ends a copy or fill that was tried with no current context.
func final(err error) bool {
	return err == nil || !errors.Is(err, cuda.ErrInvalidContext) && !maySpanMappings(err)
}
