package core

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/internal/cthread"
	"github.com/purecuda/purecuda/internal/order"
)

// The function that [Op.Do] or [Context.Do] runs may call this package. Its goroutine
// then has a thread, and in the first case a stream's lock and an operation that
// others may be waiting for.

// inDo has, for each thread, the streams whose Do it is in. A context's counts as nil.
var inDo = struct {
	sync.Mutex
	threads map[int64]*[]*queue
	count   atomic.Int32
}{threads: map[int64]*[]*queue{}}

// runInDo runs a user's function for q, or nil. The goroutine is locked to its thread.
func runInDo(q *queue, fn func() error) error {
	thread := cthread.ID()
	inDo.Lock()
	entry := inDo.threads[thread]
	if entry == nil {
		entry = new([]*queue)
		inDo.threads[thread] = entry
	}
	*entry = append(*entry, q)
	inDo.Unlock()
	inDo.count.Add(1)
	defer func() {
		inDo.count.Add(-1)
		inDo.Lock()
		*entry = slices.Delete(*entry, len(*entry)-1, len(*entry))
		inDo.Unlock()
	}()
	return fn()
}

// enclosingDos returns the calling goroutine's entry in inDo. It makes no driver
// call, since those that ask are about to wait without a thread.
func enclosingDos() []*queue {
	if inDo.count.Load() == 0 {
		return nil
	}
	inDo.Lock()
	defer inDo.Unlock()
	// No other goroutine runs on a thread that has an entry, and none can make one now.
	if entry := inDo.threads[cthread.ID()]; entry != nil && len(*entry) > 0 {
		return *entry
	}
	return nil
}

// callerIsInDo reports whether the calling goroutine is in this stream's Do.
func (q *queue) callerIsInDo() bool { return slices.Contains(enclosingDos(), q) }

// callerHasLock reports whether another goroutine could not add to the stream
// until the calling one has gone on.
func (q *queue) callerHasLock() bool {
	return q.callerIsInDo() || q.context.exclusive != nil && q.context.exclusive.Held()
}

// enclosingStreams returns the streams whose Do the calling goroutine is in.
func enclosingStreams() []*queue {
	return slices.DeleteFunc(slices.Clone(enclosingDos()), func(q *queue) bool { return q == nil })
}

var errDeadlock = errors.New("this call, made inside Do, needs a stream that is waiting for that Do to return; make it afterwards")

// awaitFromDo waits until ready, which depends on the operation at p, for a caller
// that is in the Do of each of enclosing. It fails if that operation is waiting for
// one of those.
func awaitFromDo(enclosing []*queue, p order.Point, ready func() bool) error {
	for _, q := range enclosing {
		q.blockedBy.Store(&p)
		defer q.blockedBy.Store(nil)
	}
	for ; !ready(); nap(minPause) {
		var seen []*queue
		for next := &p; next != nil && !next.Submitted(); {
			q := next.Timeline.Stream.(*timeline).queue
			if slices.Contains(enclosing, q) {
				return errDeadlock
			}
			if slices.Contains(seen, q) {
				break // a circle of others, one of whom will give way
			}
			seen, next = append(seen, q), q.blockedBy.Load()
		}
	}
	return nil
}

// beginContended returns an operation on the stream, whose lock is taken. If the caller
// has it, that is a nested one.
func (q *queue) beginContended() (*operation, error) {
	enclosing := enclosingStreams()
	switch {
	case slices.Contains(enclosing, q):
		return &operation{queue: q, nested: true}, nil
	case len(enclosing) > 0:
		return &q.op, awaitFromDo(enclosing, order.Point{Timeline: &q.timeline.Timeline, Position: order.Never}, q.mu.TryLock)
	}
	q.mu.Lock()
	return &q.op, nil
}

// awaitSubmission waits until the driver has been given the work at p, which is
// another goroutine's.
func (o *operation) awaitSubmission(p order.Point) error {
	if enclosing := enclosingStreams(); len(enclosing) > 0 {
		return awaitFromDo(append(enclosing, o.queue), p, p.Submitted)
	}
	o.queue.blockedBy.Store(&p)
	defer o.queue.blockedBy.Store(nil)
	return p.AwaitSubmission(context.Background())
}
