// Package order works out which earlier work an operation on a stream has to
// wait for, from the bytes that each reads and writes. It makes no CUDA call:
// package core turns its answers into events and waits.
//
// Every operation gets a position from one counter for the process, and enters
// all its uses of memory under one lock. Operations therefore wait only for
// earlier ones, and never in a circle, unless one is made from inside another.
package order

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

var (
	// mu guards every History, and the fields of a Timeline that are not atomic.
	// It is never held while anything waits.
	mu sync.Mutex
	// latest is the highest position given out.
	latest uint64
	// abandoned counts the calls of [Timeline.Abandon].
	abandoned uint64
)

// Position numbers an operation. Later operations have higher positions.
type Position = uint64

// Never is beyond every position.
const Never Position = math.MaxUint64

// Stream is the stream that a [Timeline] describes.
type Stream interface {
	// Wait waits for the work up to a position.
	Wait(ctx context.Context, position Position) error
	// Outlast is Wait for a caller that is about to free what that work uses. It
	// tries until the work is sure not to be running.
	Outlast(position Position)
}

// Capture identifies a graph capture, or that of a conditional's body.
type Capture struct {
	// Outer is, for a body, where its conditional was recorded.
	Outer Branch
}

// Branch is a timeline as it stood at some time.
type Branch struct {
	Timeline *Timeline
	follows  Clock
}

// Branch returns t as it stands now.
func (t *Timeline) Branch() Branch {
	mu.Lock()
	defer mu.Unlock()
	return Branch{t, slices.Clone(t.follows)}
}

// after reports whether work that is added to b is known to come after p.
func (b Branch) after(p Point) bool {
	return p.Timeline == b.Timeline || p.Done() || b.follows.covers(p)
}

// Timeline is the operations of one stream, or those that one capture records
// on it. Only one goroutine at a time begins and ends operations on it.
type Timeline struct {
	Stream  Stream
	Capture *Capture // nil if the work runs
	// InDo is positive while a user's function adds the work of the operation in progress.
	// Operations that it makes cannot wait for all of that, so none replaces its uses.
	InDo atomic.Int32

	submitted atomic.Uint64 // the driver has the work up to here
	completed atomic.Uint64 // the work up to here is known to be done
	awaited   atomic.Bool   // progress is not nil

	begun    Position
	waits    []Point       // of the operation at begun
	progress chan struct{} // closed when submitted rises
	follows  Clock         // other streams' work that later operations here come after
	launches []launch
}

// Point is a position on a timeline. It stands for all the work up to there.
type Point struct {
	Timeline *Timeline
	Position Position
}

// Done reports whether the work is known to have finished.
func (p Point) Done() bool { return p.Timeline.completed.Load() >= p.Position }

// Submitted reports whether the driver has been given the work.
func (p Point) Submitted() bool { return p.Timeline.submitted.Load() >= p.Position }

// AwaitSubmission waits until the driver has been given the work, or ctx ends.
func (p Point) AwaitSubmission(ctx context.Context) error {
	for t := p.Timeline; !p.Submitted(); {
		mu.Lock()
		if t.progress == nil {
			t.progress = make(chan struct{})
			t.awaited.Store(true)
		}
		progress := t.progress
		mu.Unlock()
		if p.Submitted() {
			break
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// WaitAll waits for work.
func WaitAll(ctx context.Context, work []Point) error {
	for _, p := range work {
		if err := p.Timeline.Stream.Wait(ctx, p.Position); err != nil {
			return err
		}
	}
	return nil
}

// Complete notes that the work has finished.
func (p Point) Complete() {
	for completed := &p.Timeline.completed; ; {
		if old := completed.Load(); old >= p.Position || completed.CompareAndSwap(old, p.Position) {
			return
		}
	}
}

// Submitted returns the point after the work that the driver has been given.
func (t *Timeline) Submitted() Point { return Point{t, t.submitted.Load()} }

// Begun is [Timeline.Submitted] with the operation in progress, if there is one.
func (t *Timeline) Begun() Point {
	mu.Lock()
	defer mu.Unlock()
	return Point{t, t.begun}
}

// Backlog returns an upper bound on the number of operations not yet finished.
func (t *Timeline) Backlog() uint64 {
	mu.Lock()
	defer mu.Unlock()
	if completed := t.completed.Load(); completed < t.begun {
		return t.begun - completed
	}
	return 0
}

// Start readies a new timeline.
func (t *Timeline) Start(stream Stream, capture *Capture) {
	mu.Lock()
	defer mu.Unlock()
	t.Stream, t.Capture, t.begun = stream, capture, latest
	t.submitted.Store(latest)
	t.completed.Store(latest)
}

// Finish notes that the timeline gets no more work. It forgets the other timelines,
// which could otherwise form a chain without end.
func (t *Timeline) Finish() {
	mu.Lock()
	defer mu.Unlock()
	t.follows, t.waits = nil, nil
}

// Clock is a set of points, with at most one for each timeline.
type Clock []Point

// maxClock bounds a clock. Forgetting a point costs a needless wait at worst.
const maxClock = 64

func (c Clock) covers(p Point) bool {
	return slices.ContainsFunc(c, func(q Point) bool { return q.Timeline == p.Timeline && q.Position >= p.Position })
}

func (c *Clock) add(p Point) {
	oldest := 0
	for i, q := range *c {
		if q.Timeline == p.Timeline {
			(*c)[i].Position = max(q.Position, p.Position)
			return
		}
		if q.Position < (*c)[oldest].Position {
			oldest = i
		}
	}
	if len(*c) < maxClock {
		*c = append(*c, p)
	} else {
		(*c)[oldest] = p
	}
}

// Complete notes that all the work in c has finished.
func (c Clock) Complete() {
	for _, p := range c {
		p.Complete()
	}
}

// Clock returns the work that is done once an event recorded on the stream now is done: its own up
// to position, and what it has waited for on other streams. The result reuses into.
func (t *Timeline) Clock(into Clock, position Position) Clock {
	mu.Lock()
	defer mu.Unlock()
	t.follows = slices.DeleteFunc(t.follows, Point.Done)
	clear(into)
	return append(append(into[:0], t.follows...), Point{t, position})
}

// Follow notes that the stream has been made to wait for the work in c.
func (t *Timeline) Follow(c Clock) {
	mu.Lock()
	defer mu.Unlock()
	if failures.Load() > 0 {
		t.inherit(c)
	}
	t.follows = slices.DeleteFunc(t.follows, Point.Done)
	for _, p := range c {
		if p.Timeline != t && !p.Done() {
			t.follows.add(p)
		}
	}
}

// Follows reports whether the stream's later work is known to come after points.
func (t *Timeline) Follows(points ...Point) bool {
	mu.Lock()
	defer mu.Unlock()
	return !slices.ContainsFunc(points, func(p Point) bool { return !Branch{t, t.follows}.after(p) })
}

// newestFirst sorts points so that those that may come after others are first.
func newestFirst(points []Point) {
	slices.SortFunc(points, func(a, b Point) int { return cmp.Compare(b.Position, a.Position) })
}
