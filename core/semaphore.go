package core

import (
	"context"
	"math"
	"runtime"
	"sync/atomic"

	"github.com/purecuda/purecuda/core/internal/stopped"
)

// semaphore limits how many goroutines do something at once. While there is
// room it costs one atomic operation, which a channel would not.
type semaphore struct {
	limit   int32
	taken   atomic.Int32  // with those that wait
	handoff chan struct{} // from a release to a waiter
}

func newSemaphore(limit int) *semaphore {
	return &semaphore{limit: int32(limit), handoff: make(chan struct{}, math.MaxInt32)}
}

// tryAcquire takes a place if fewer than most, and than the limit, are taken.
func (s *semaphore) tryAcquire(most int32) bool {
	for {
		taken := s.taken.Load()
		if taken >= min(most, s.limit) {
			return false
		}
		if s.taken.CompareAndSwap(taken, taken+1) {
			return true
		}
	}
}

func (s *semaphore) acquire(ctx context.Context) error {
	if s.taken.Add(1) <= s.limit {
		return nil
	}
	select {
	case <-s.handoff:
		return nil
	case <-ctx.Done():
		go func() {
			<-s.handoff
			s.release()
		}()
		return stopped.By(ctx)
	}
}

func (s *semaphore) release() {
	if s.taken.Add(-1) >= s.limit {
		s.handoff <- struct{}{}
	}
}

// driverThreads limits the goroutines that are inside the driver, since each
// holds a thread there. One that a full launch queue blocks keeps its place, and
// no stream has more than two, so the limit leaves room beside many such streams.
var driverThreads = newSemaphore(48)

// enterDriver waits for a place in driverThreads, and reports whether it took one.
func enterDriver() bool {
	if driverThreads.tryAcquire(math.MaxInt32) {
		return true
	}
	// A caller in Do has its thread already, and may have a place.
	return enclosingDos() == nil && driverThreads.acquire(context.Background()) == nil
}

func leaveDriver(entered bool) {
	if entered {
		driverThreads.release()
	}
}

// spinners limits the waiters that keep a processor busy.
var spinners = newSemaphore(min(4, max(1, runtime.GOMAXPROCS(0)/4)))
