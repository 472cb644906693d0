package core

import (
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"unique"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/cthread"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// block is one piece of memory, which a buffer and its views share.
type block struct {
	ref       life.Ref
	history   order.History
	ptr       cuda.DevicePtr
	size      int
	placement Placement
	resource  MemoryResource
	owner     io.Closer
	queue     atomic.Pointer[queue] // held, if not nil; see Buffer.SetStream
	named     atomic.Bool           // by SetStream
	known     atomic.Bool           // it has been entered in addresses
	graph     *life.Ref             // held, if not nil; the graph whose node allocates the memory
	listed    int                   // 1 + its index in addresses, or 0; guarded by addresses.mu
}

// spareBlocks has a slice of blocks that have never been used.
var spareBlocks = sync.Pool{New: func() any { return new([]block) }}

// newBlock returns a block for memory from resource. It cannot be part of its
// buffer, which must become unreachable first, so those of the default resource
// are allocated several at a time.
func newBlock(resource MemoryResource) *block {
	if _, builtin := resource.(*currentPool); !builtin {
		return &block{resource: resource}
	}
	spare := spareBlocks.Get().(*[]block)
	defer spareBlocks.Put(spare)
	if len(*spare) == 0 {
		*spare = make([]block, 16)
	}
	b := &(*spare)[0]
	*spare, b.resource = (*spare)[1:], resource
	return b
}

// owned reports whether destroying the block frees its memory.
func (b *block) owned() bool {
	return b.resource != nil || b.owner != nil && !bridge.IsLoan(b.owner)
}

// use returns a write of the whole block.
func (b *block) use() order.Use {
	return order.Use{History: &b.history, Start: uint64(b.ptr), End: uint64(b.ptr) + uint64(b.size)}
}

var errFreeOutsideCapture = bridge.NotCapturable("naming a stream outside the capture for a buffer that was allocated in it",
	"name one of the capture's streams, or wait until it has ended")

// capture returns the open capture that has allocated the memory, or nil.
func (b *block) capture() *capture {
	if home := b.queue.Load(); home != nil && b.graph != nil {
		if c := home.current.Load().capture; c != nil && c.hasAllocated(b.ptr) {
			return c
		}
	}
	return nil
}

// Destroy frees the memory after all the work on it, without making any stream
// wait for another.
func (b *block) Destroy() error {
	var few [4]order.Point
	home, work := b.queue.Load(), b.use().Free(few[:0])
	if bridge.IsLoan(b.owner) {
		return b.free(home)
	}
	if b.capture() != nil {
		// The node that frees it comes after every branch that uses it.
		err := home.shared().Submit([]order.Use{b.use().With(order.Lifetime)}, unique.Handle[string]{}, nil, func() error { return nil })
		return errors.Join(err, b.free(home))
	}
	switch {
	case home == nil:
	case b.resource == nil || bridge.IsUnpooled(b.resource):
		return b.freeAfter(slices.Clone(work), home)
	case b.ref.Forgotten() && !b.named.Load() && b.graph == nil && home.timeline.InDo.Load() > 0:
		// That Do may have run out of scratch memory, and be waiting for the collector.
		return life.After(slices.Clone(work), func() error { return b.freeAside(home) })
	default:
		if q := b.streamAfter(work, home); q != nil {
			return b.freeOn(q)
		}
	}
	return life.After(slices.Clone(work), func() error { return b.free(home) })
}

// freeAfter waits for work, and frees the memory. It blocks only when called from the owner's
// Close; when another user dropped the last reference, it runs in the background.
func (b *block) freeAfter(work []order.Point, home *queue) error {
	free := func() error {
		return after(func() error { return outcomeOfAll(work) }, func() error { return b.free(home) })
	}
	if b.ref.Expired() {
		life.Background(free)
		return nil
	}
	return free()
}

// awaitIfBorrowed waits for the submitted work on memory that was borrowed with a stream. The lender
// may take it back when Close returns, but a graph or a texture holds the block until its work is
// done, even once closed, so Close may not have reached Destroy.
func (b *block) awaitIfBorrowed() error {
	if b.resource != nil || b.queue.Load() == nil || bridge.IsLoan(b.owner) || cthread.InCallback() {
		return nil
	}
	err := outcomeOfAll(slices.DeleteFunc(b.use().With(order.Lifetime).Pending(nil), func(p order.Point) bool {
		return p.Timeline.Capture != nil || !p.Submitted()
	}))
	if errors.Is(err, ErrCapturing) { // other code is capturing the stream; the owner stays open until that ends
		return nil
	}
	return err
}

// freeAside frees memory whose work is done on a new stream, which nothing holds up.
func (b *block) freeAside(home *queue) error {
	aside, err := (*sharedContext)(home.context).home().view().NewStream(nil) // a Do has its green context too
	if err != nil {
		return errors.Join(err, b.free(home))
	}
	return errors.Join(b.free(aside.queue), aside.Close())
}

// streamAfter returns a stream on which a free would follow all of work with no added wait: home,
// or else the stream that used the block last. The caller releases it. It returns nil for none.
func (b *block) streamAfter(work []order.Point, home *queue) *queue {
	if slices.ContainsFunc(work, func(p order.Point) bool { return !p.Submitted() }) {
		return nil
	}
	if home.timeline.Follows(work...) {
		home.ref.Hold()
		return home
	}
	last := work[0].Timeline.Stream.(*timeline)
	q := last.queue
	if b.ref.Exposed() || b.named.Load() || q.context != home.context || q.current.Load() != q.timeline ||
		!q.timeline.Follows(work...) || !q.lent.state().TryAcquire() {
		return nil
	}
	return q
}

// freeOn frees the memory in the order of q, and releases q.
func (b *block) freeOn(q *queue) error {
	// A free must neither wait nor be refused, and a user's resource may add work that needs room.
	if q.inUse() {
		life.Background(func() error {
			defer q.ref.Release()
			return b.free(q)
		})
		return nil
	}
	defer q.ref.Release()
	return b.free(q)
}

// free gives the memory back after the work of q, which is held, or nil if the
// block has no stream.
func (b *block) free(q *queue) (err error) {
	if home := b.queue.Load(); home != nil {
		defer home.ref.Release()
	}
	if b.ref.Exposed() {
		addresses.remove(b)
	}
	switch {
	case b.resource != nil && b.size > 0:
		var stream *Stream // host memory may have none
		if q != nil {
			stream = q.lent
		}
		err = b.resource.Free(stream, b.ptr, b.size)
	case b.resource == nil && q != nil:
		err = q.shared().After(func() error { return closeOwner(b.owner) })
	case b.owner != nil:
		err = b.owner.Close()
	}
	if b.graph != nil {
		defer b.graph.Release()
		if errors.Is(err, cuda.ErrInvalidValue) {
			return nil // the graph was never launched, or has freed the memory itself
		}
	}
	return destroyFailed("buffer", uint64(b.ptr), err)
}
