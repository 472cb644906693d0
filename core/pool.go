package core

import (
	"context"
	"errors"

	"github.com/purecuda/purecuda/core/internal/mempool"
	"github.com/purecuda/purecuda/core/internal/relaxed"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

func init() { mempool.AwaitFrees = awaitFrees }

// currentPool is the pool that the driver keeps for a device.
type currentPool struct {
	dev    *Device
	handle cuda.MemoryPool
}

func (p *currentPool) Placement() Placement { return Placement{DeviceMemory, p.dev} }

func (p *currentPool) Allocate(stream *Stream, size int) (cuda.DevicePtr, error) {
	if err := mempool.CheckSize(size); err != nil {
		return 0, err
	}
	return stream.allocate(p.handle, size)
}

func (p *currentPool) Free(stream *Stream, ptr cuda.DevicePtr, size int) error {
	q, err := stream.acquire()
	if err != nil {
		return err
	}
	defer q.ref.Release()
	return q.free(p.handle, ptr, size)
}

var (
	errAllocInBody    = bridge.NotCapturable("allocating in the body of a conditional", "allocate before the conditional")
	errAllocInForeign = bridge.NotCapturable("allocating while other code captures the stream", "allocate before its capture")
)

// allocate takes memory from a pool. Like a free, that would spoil other code's
// capture in global mode unless it were made in relaxed mode.
func (s *Stream) allocate(pool cuda.MemoryPool, size int) (cuda.DevicePtr, error) {
	o, err := s.begin()
	if err != nil {
		return 0, err
	}
	switch {
	case o.capturing() && o.foreign:
		err = errAllocInForeign
	case o.capture != nil && o.capture.isBody():
		err = errAllocInBody
	}
	allocated := false
	if err == nil {
		err = o.submit(func() error {
			return relaxed.Do(func() error {
				err := cuda.MemAllocFromPoolAsync(&o.allocated, uint64(size), pool, o.stream)
				if allocated = err == nil; allocated && o.capture != nil {
					o.capture.allocated[o.allocated] = withoutBuffer
					o.capture.Allocated(uintptr(o.stream), uint64(o.allocated))
				}
				return err
			})
		})
	}
	if allocated && o.capture == nil {
		mempool.Find(pool).Add(size)
	}
	q, ptr := o.queue, o.allocated
	o.end()
	if allocated && err != nil {
		err = errors.Join(err, q.free(pool, ptr, size))
	}
	return ptr, err
}

// free gives memory back to its pool in stream order. The caller holds q. It does not wait for room,
// since a free takes none in the driver's launch queue.
func (q *queue) free(pool cuda.MemoryPool, ptr cuda.DevicePtr, size int) error {
	o, err := q.lent.lock(context.Background(), false)
	if err != nil {
		return err
	}
	managed := mempool.Find(pool)
	later := func() func() error { return managed.Later(func() error { return q.free(pool, ptr, size) }) }
	if c := o.capture; c != nil && !c.hasAllocated(ptr) { // a graph can only free what it allocates
		c.postpone(q, later())
		o.end()
		return nil
	}
	if o.capturing() && o.foreign || !finished(o.err) {
		err := o.err
		o.end()
		if errors.Is(err, ErrCapturing) {
			err = nil
		}
		return errors.Join(err, q.shared().After(later()))
	}
	o.err = nil // a fault, which the free reports too
	defer o.end()
	if o.capture == nil {
		managed.Add(-size)
	}
	o.Uses = managed.AppendFree(o.Uses)
	return o.submit(func() error {
		if o.capture != nil {
			delete(o.capture.allocated, ptr)
		}
		q.freed.Store(o.Position)
		return relaxed.Do(func() error { return cuda.MemFreeAsync(ptr, o.stream) })
	})
}

func (c *capture) hasAllocated(ptr cuda.DevicePtr) bool {
	c.Lock()
	defer c.Unlock()
	return c.allocated[ptr] != notAllocated
}

// Allocate implements [bridge.Queue].
func (s *lentStream) Allocate(pool uintptr, size int) (uint64, error) {
	ptr, err := (*Stream)(s).allocate(cuda.MemoryPool(pool), size)
	return uint64(ptr), err
}

// Free implements [bridge.Queue].
func (s *lentStream) Free(pool uintptr, ptr uint64, size int) error {
	return s.queue.free(cuda.MemoryPool(pool), cuda.DevicePtr(ptr), size)
}

// noteAllocation makes other streams' work on a new buffer wait for its allocation on q. If a
// capture allocated the buffer, it returns a reference to the graph, for the buffer to release.
func (q *queue) noteAllocation(buffer life.Handle) *life.Ref {
	t := q.current.Load()
	if c := t.capture; c != nil {
		c.Lock()
		defer c.Unlock()
		if ptr := cuda.DevicePtr(buffer.Value); c.allocated[ptr] != notAllocated {
			c.allocated[ptr] = withBuffer
			buffer.Use.With(order.Lifetime).Enter(t.Begun())
			return c.Adopt(buffer)
		}
	}
	allocation := q.timeline.Submitted()
	if q.callerIsInDo() {
		allocation = q.timeline.Begun()
	}
	buffer.Use.With(order.Lifetime).Enter(allocation)
	return nil
}
