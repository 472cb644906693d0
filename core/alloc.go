package core

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/purecuda/purecuda/core/internal/mempool"
	"github.com/purecuda/purecuda/core/internal/stopped"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/plain"
)

// byteSize returns the size of n elements of type T.
func byteSize[T any](n int) (int, error) {
	element, err := plain.Element[T]()
	switch {
	case err != nil:
		return 0, err
	case n < 0:
		return 0, fmt.Errorf("a buffer cannot have a negative length, %d", n)
	case n|element >= 1<<31 && n > math.MaxInt/element:
		return 0, fmt.Errorf("the size of %d elements of %d bytes overflows", n, element)
	}
	return n * element, nil
}

// Alloc returns a buffer of n uninitialised elements from the
// [Device.MemoryResource] of the stream's device. The caller closes it.
//
// It can be used at once, on any stream. T must not contain Go pointers. If the
// buffer does not fit, even after forgotten buffers have been collected and the
// pools trimmed, the error is an [*OutOfMemoryError].
func Alloc[T any](stream *Stream, n int) (*Buffer[T], error) {
	return alloc[T](context.Background(), stream, n)
}

// allocContext is [Alloc] for a copy of a slice, which gives up when ctx ends.
func allocContext[T any](ctx context.Context, stream *Stream, n int) (*Buffer[T], error) {
	switch {
	case !stream.state().Usable():
		return nil, errStreamClosed
	case stream.queue.current.Load().capture != nil:
		return nil, bridge.ErrSliceInCapture
	case stream.queue.context.canDetach(ctx): // a MemoryResource takes no context
		b, err := detach(ctx, stream.queue.timeline, func() (*Buffer[T], error) { return alloc[T](ctx, stream, n) }, func(b *Buffer[T]) { life.Warn(b.Close()) })
		if err == nil {
			b.block.ref.Retrack()
		}
		return b, err
	}
	return alloc[T](ctx, stream, n)
}

// Alloc implements [bridge.Queue].
func (s *lentStream) Alloc(ctx context.Context, size int) (bridge.Counted, error) {
	return allocContext[byte](ctx, (*Stream)(s), size)
}

// alloc is [Alloc] that stops waiting for memory to come back when ctx ends.
func alloc[T any](ctx context.Context, stream *Stream, n int) (*Buffer[T], error) {
	if !stream.state().Usable() {
		return nil, errStreamClosed
	}
	resource, err := stream.queue.context.dev.MemoryResource()
	if err != nil {
		return nil, err
	}
	return allocFrom[T](ctx, stream, resource, n)
}

// AllocFrom is [Alloc] from the given resource. stream may be nil if that is one of
// [HostMemory].
func AllocFrom[T any](stream *Stream, resource MemoryResource, n int) (*Buffer[T], error) {
	return allocFrom[T](context.Background(), stream, resource, n)
}

func allocFrom[T any](ctx context.Context, stream *Stream, resource MemoryResource, n int) (*Buffer[T], error) {
	size, err := byteSize[T](n)
	if err != nil {
		return nil, err
	}
	if resource == nil {
		return nil, life.Closed("memory resource")
	}
	where := resource.Placement()
	var q *queue
	var lent *Stream
	if stream != nil || where.Kind != HostMemory {
		if q, err = stream.acquire(); err != nil {
			return nil, err
		}
		lent = q.lent
		q.allocating.Add(1)
		defer q.allocating.Add(-1)
	}
	var ptr cuda.DevicePtr
	switch _, builtin := resource.(*currentPool); {
	case size == 0:
	case where.Kind == DeviceMemory && where.Device.usable() == nil && size > where.Device.TotalMemory():
		err = fmt.Errorf("that is more than the device has in all: %w", ErrOutOfMemory)
	case !builtin && q != nil && q.current.Load().capture == nil && stream.Capturing(): // other code's graph would not keep it alive
		err = errAllocInForeign
	default:
		err = mempool.Retry(ctx, func() (err error) {
			ptr, err = resource.Allocate(lent, size)
			return err
		})
	}
	if err != nil {
		if q != nil {
			defer q.ref.Release()
		}
		return nil, allocationError(q, where, size, err)
	}
	b := newBlock(resource)
	b.ptr, b.size, b.placement = ptr, size, where
	buffer := new(Buffer[T])
	buffer.open(b, n, q)
	if q != nil && !bridge.IsUnpooled(resource) {
		b.graph = q.noteAllocation(*buffer.state())
	}
	buffer.finalizer.Store(newFinalizer(&b.ref))
	return buffer, nil
}

// OutOfMemoryError is the error for a buffer that did not fit. It matches
// [ErrOutOfMemory].
type OutOfMemoryError struct {
	// Size is the number of bytes asked for.
	Size int
	// Placement is where the buffer was to be.
	Placement Placement
	// Free is the number of bytes that were free on the device just afterwards.
	// A pool with a size limit, or pinned memory, can run out regardless. For
	// [HostMemory] it is 0.
	Free int
	// Err is the memory resource's error.
	Err error
}

// Error gives the sizes and the cause.
func (e *OutOfMemoryError) Error() string {
	if e == nil {
		return "<nil>"
	}
	if e.Placement.Kind == HostMemory {
		return fmt.Sprintf("allocate %d bytes of host memory: %v", e.Size, e.Err)
	}
	return fmt.Sprintf("allocate %d bytes of %v memory, with %d bytes free on the device: %v", e.Size, e.Placement.Kind, e.Free, e.Err)
}

// Unwrap returns Err.
func (e *OutOfMemoryError) Unwrap() error {
	if e == nil {
		return nil
	}
	return e.Err
}

func allocationError(q *queue, where Placement, size int, err error) error {
	var known *OutOfMemoryError
	if errors.As(err, &known) {
		return err
	}
	if !errors.Is(err, ErrOutOfMemory) {
		return fmt.Errorf("allocate %d bytes: %w", size, err)
	}
	if where.Kind == HostMemory {
		return &OutOfMemoryError{Size: size, Placement: where, Err: err}
	}
	// If even this fails, zero is as near the truth as can be had.
	free, _ := q.context.freeMemory()
	if where.Device != nil && where.Device != q.context.dev {
		free, _ = where.Device.FreeMemory()
	}
	return &OutOfMemoryError{Size: size, Placement: where, Free: free, Err: err}
}

// Upload returns a new buffer with a copy of src, which the caller closes. It is
// [Alloc] followed by [Buffer.CopyFromHost].
func Upload[T any](stream *Stream, src []T) (*Buffer[T], error) {
	return UploadContext(context.Background(), stream, src)
}

// UploadContext is [Upload] that gives up when ctx ends, as
// [Buffer.CopyFromHostContext] does.
func UploadContext[T any](ctx context.Context, stream *Stream, src []T) (b *Buffer[T], err error) {
	if err := stopped.Check(ctx); err != nil {
		return nil, err
	}
	if b, err = allocContext[T](ctx, stream, len(src)); err != nil {
		return nil, err
	}
	if err := b.CopyFromHostContext(ctx, stream, src); err != nil {
		b.state().Drop()
		return nil, err
	}
	return b, nil
}
