package core

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/core/internal/mempool"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/life"
)

var errScratchOutsideDo = errors.New("scratch memory is only for the function that Op.Do runs")

// Scratch returns the address of size uninitialised bytes, such as a library's
// workspace, or 0 for none. Call it from the function that [Op.Do] runs. The memory
// is for the work which that function adds to the stream, and is then taken back in
// stream order. Each call gives other bytes.
//
// It comes from the default of [Device.MemoryResource] even if another has been set:
// that one may have a lock, which a goroutine holds while it waits for this stream.
//
// In a capture the graph keeps the memory, and has no node that allocates it. The
// operations recorded on one stream of a capture share theirs, and two graphs never do.
func (op Op) Scratch(size int) (cuda.DevicePtr, error) {
	switch {
	case !op.open():
		return 0, life.Closed("operation")
	case op.op.lending == 0:
		return 0, errScratchOutsideDo
	case size < 0:
		return 0, fmt.Errorf("scratch memory cannot have a negative size, %d", size)
	case size == 0:
		return 0, nil
	case op.op.capture != nil:
		return op.op.graphScratch(size)
	}
	return op.op.streamScratch(size)
}

// scratch is a piece of memory that an operation has taken. It has a buffer unless
// it came straight from the driver's pool.
type scratch struct {
	ptr    cuda.DevicePtr
	pool   *mempool.Pool
	size   int
	buffer *Buffer[byte]
}

func (o *operation) streamScratch(size int) (cuda.DevicePtr, error) {
	resource, err := o.queue.context.dev.builtinResource()
	if err != nil {
		return 0, err
	}
	// A buffer would be allocated on the Go heap. If the pool fails, Alloc tries harder.
	if pool, ok := resource.(*currentPool); ok && cuda.MemAllocFromPoolAsync(&o.allocated, uint64(size), pool.handle, o.stream) == nil {
		s := scratch{ptr: o.allocated, pool: mempool.Find(pool.handle), size: size}
		s.pool.Add(size)
		o.scratch = append(o.scratch, s)
		return o.allocated, nil
	}
	buffer, err := AllocFrom[byte](o.queue.lent, resource, size)
	if err != nil {
		return 0, err
	}
	o.scratch = append(o.scratch, scratch{buffer: buffer})
	return cuda.DevicePtr(buffer.state().Value), nil
}

// graphScratch returns scratch memory in a capture. Operations on one captured stream share it: the
// nth request of each gets the nth buffer, which is replaced if too small. The graph keeps every
// buffer alive, including the replaced ones.
func (o *operation) graphScratch(size int) (cuda.DevicePtr, error) {
	t, n := o.timeline, o.timeline.scratchTaken
	if n == len(t.scratch) {
		t.scratch = append(t.scratch, nil)
	}
	if t.scratch[n].Len() < size {
		resource, err := o.queue.context.dev.builtinResource()
		if err != nil {
			return 0, err
		}
		outside, err := o.queue.context.view().NewStream(nil)
		if err != nil {
			return 0, err
		}
		buffer, err := AllocFrom[byte](outside, resource, size)
		if err = errors.Join(err, outside.Close()); err != nil {
			return 0, errors.Join(err, buffer.Close())
		}
		o.capture.keep(life.Holds{*buffer.state()})
		o.capture.postpone(o.queue, buffer.Close) // the capture cannot end during an operation
		t.scratch[n] = buffer
	}
	t.scratchTaken++
	return cuda.DevicePtr(t.scratch[n].state().Value), nil
}

// withScratch runs fn, which may call [Op.Scratch], and takes back what it got. The
// context is current.
func (o *operation) withScratch(fn func(cuda.Stream) error) (err error) {
	first := len(o.scratch) // an enclosing Do keeps its own
	o.lending++
	defer func() {
		for _, s := range o.scratch[first:] {
			if s.buffer != nil {
				s.buffer.state().Drop()
				continue
			}
			s.pool.Add(-s.size)
			o.queue.freed.Store(o.Position)
			err = errors.Join(err, cuda.MemFreeAsync(s.ptr, o.stream))
		}
		clear(o.scratch[first:])
		o.scratch = o.scratch[:first]
		if o.lending--; o.lending == 0 && !o.nested {
			o.timeline.scratchTaken = 0
		}
	}()
	err = fn(o.stream)
	if o.err != nil && !errors.Is(err, o.err) { // of something that fn has declared
		return errors.Join(o.err, err)
	}
	return err
}
