package core

import (
	"context"
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// beginCopy begins an operation that holds two buffers of equal length that do
// not overlap. Unless it fails the caller ends it.
func beginCopy[T any](stream *Stream, dst, src *Buffer[T]) (o *operation, to, from uint64, err error) {
	if o, err = stream.begin(); err != nil {
		return nil, 0, 0, err
	}
	if to = o.holdWritable(dst.state()); o.err != nil {
		err = fmt.Errorf("copy destination: %w", o.err)
	} else if from = o.hold(src.state(), order.ReadOnly, "buffer"); o.err != nil {
		err = fmt.Errorf("copy source: %w", o.err)
	} else if dst.length != src.length {
		err = lengthError(dst.length, src.length)
	} else if max(to, from)-min(to, from) < uint64(dst.length*sizeOf[T]()) {
		err = errors.New("the source and destination of a copy overlap; copy through a third buffer")
	}
	if err != nil {
		o.end()
	}
	return o, to, from, err
}

func lengthError(dst, src int) error {
	return fmt.Errorf("cannot copy %d elements to %d; slice the longer side to match", src, dst)
}

// CopyFrom copies src to b in stream order. They may be of any kind and on any
// devices, must have the same length, and must not overlap. It does not wait, unless
// one is ordinary host memory or both are on the host; see [Buffer.CopyByCPU].
func (b *Buffer[T]) CopyFrom(stream *Stream, src *Buffer[T]) error {
	// The driver would wait for such a copy's turn too, but holding a thread and its locks.
	to, from := b.Placement().Kind, src.Placement().Kind
	if (to == HostMemory || from == HostMemory || to == PinnedMemory && from == PinnedMemory) && b.Len() > 0 && b.Len() == src.Len() && !stream.Capturing() {
		if err := stream.awaitTurn(context.Background(), b.state().Use, src.state().Use.With(order.ReadOnly)); err != nil {
			return err
		}
	}
	o, dst, source, err := beginCopy(stream, b, src)
	if err != nil {
		return err
	}
	defer o.end()
	if b.length == 0 {
		return nil
	}
	return o.copy(dst, source, b.length*sizeOf[T]())
}

func (o *operation) copy(dst, src uint64, size int) error {
	return o.submit(func() error {
		return cuda.MemcpyAsync(cuda.DevicePtr(dst), cuda.DevicePtr(src), uint64(size), o.stream)
	})
}

// CopyByCPU is [Buffer.CopyFrom] done by the CPU in a [Stream.Callback], for two
// buffers that the host can reach. The driver's own copy between those makes the
// caller wait for the stream; this one does not.
func (b *Buffer[T]) CopyByCPU(stream *Stream, src *Buffer[T]) error {
	o, to, from, err := beginCopy(stream, b, src)
	if err != nil {
		return err
	}
	defer o.end()
	switch {
	case b.length == 0:
		return nil
	case !b.block.placement.Kind.HostAccessible() || !src.block.placement.Kind.HostAccessible():
		return errors.New("the host cannot reach device memory; use CopyFrom")
	}
	dst, source := hostSlice[T](to, b.length), hostSlice[T](from, b.length)
	return o.callback(func() { copy(dst, source) })
}

// Clone returns a copy of b from the same resource, or from that of the stream's
// device if b has none. The caller closes it.
func (b *Buffer[T]) Clone(stream *Stream) (clone *Buffer[T], err error) {
	if !b.state().Usable() {
		return nil, life.Closed("buffer")
	}
	if resource, ok := b.Resource(); ok {
		clone, err = AllocFrom[T](stream, resource, b.length)
	} else {
		clone, err = Alloc[T](stream, b.length)
	}
	if err != nil {
		return nil, err
	}
	if err := clone.CopyFrom(stream, b); err != nil {
		return nil, errors.Join(err, clone.Close())
	}
	return clone, nil
}
