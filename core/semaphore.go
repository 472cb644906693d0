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
	if !s.acquireUnless(ctx.Done(), nil) {
		return stopped.By(ctx)
	}
	return nil
}

// acquireUnless waits for a place or for either channel, and reports whether it took one.
func (s *semaphore) acquireUnless(cancel, skip <-chan struct{}) bool {
	if s.taken.Add(1) <= s.limit {
		return true
	}
	select {
	case <-s.handoff:
		return true
	case <-cancel:
	case <-skip:
	}
	for taken := s.taken.Load(); taken > s.limit; taken = s.taken.Load() {
		if s.taken.CompareAndSwap(taken, taken-1) {
			return false
		}
	}
	go func() { // every waiter has been given a place
		<-s.handoff
		s.release()
	}()
	return false
}

func (s *semaphore) release() {
	if s.taken.Add(-1) >= s.limit {
		s.handoff <- struct{}{}
	}
}

// driverThreads limits the goroutines inside the driver, since each occupies an OS thread. A call
// blocked on a full launch queue keeps its slot, but a stream has at most two such calls. doThreads
// is a separate limit for [Op.Do]'s functions, which may wait for a lock whose holder needs a
// driverThreads slot.
var driverThreads, doThreads = newSemaphore(32), newSemaphore(32)

// setupThreads is the limit for calls that make graphs, libraries and memory outside the pools. They
// can be slow, so they take no slots that the streams' work needs.
var setupThreads = newSemaphore(8)

// enter waits for a slot or for either channel, and reports whether it took a slot.
// A caller inside a Do already occupies a thread, so it does not wait.
func (s *semaphore) enter(cancel, skip <-chan struct{}) bool {
	return s.tryAcquire(math.MaxInt32) || len(enclosingDos()) == 0 && s.acquireUnless(cancel, skip)
}

func (s *semaphore) leave(entered bool) {
	if entered {
		s.release()
	}
}

// spinners limits the waiters that keep a processor busy.
var spinners = newSemaphore(min(4, max(1, runtime.GOMAXPROCS(0)/4)))
