package texture

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/internal/staged"
	"github.com/purecuda/purecuda/core/internal/stopped"
	"github.com/purecuda/purecuda/core/internal/transfer"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/kargs"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
	"github.com/purecuda/purecuda/internal/plain"
)

// CopyFrom copies src, which has the array's [Array.Len], to the whole array in
// stream order. The buffer may be of any kind. The stream is on the array's device.
func (a *Array[T]) CopyFrom(stream *core.Stream, src *core.Buffer[T]) error {
	return a.state().copyBuffer(context.Background(), stream, src.AsBytes(), transfer.ToDevice)
}

// CopyTo is the reverse of [Array.CopyFrom].
func (a *Array[T]) CopyTo(stream *core.Stream, dst *core.Buffer[T]) error {
	return a.state().copyBuffer(context.Background(), stream, dst.AsBytes(), transfer.ToHost)
}

// CopyFromHost copies src, which has the array's [Array.Len], to the whole array,
// through a temporary buffer and as [core.Buffer.CopyFromHost] does. In a graph
// capture it fails with [core.ErrCapturing].
func (a *Array[T]) CopyFromHost(stream *core.Stream, src []T) error {
	return a.CopyFromHostContext(context.Background(), stream, src)
}

// CopyFromHostContext is [Array.CopyFromHost] that stops waiting when ctx ends. It
// does not touch src after that, and the array has all of src or none.
func (a *Array[T]) CopyFromHostContext(ctx context.Context, stream *core.Stream, src []T) error {
	if err := a.state().checkSlice(ctx, stream, len(src)); err != nil {
		return err
	}
	return staged.FromHost(ctx, stream, plain.Bytes(src), func(buffer *core.Buffer[byte]) error {
		return a.state().copyBuffer(ctx, stream, buffer, transfer.ToDevice)
	})
}

// CopyToHost is the reverse of [Array.CopyFromHost]. It returns when dst is filled.
func (a *Array[T]) CopyToHost(stream *core.Stream, dst []T) error {
	return a.CopyToHostContext(context.Background(), stream, dst)
}

// CopyToHostContext is [Array.CopyToHost] that stops waiting when ctx ends. It does
// not touch dst after that, which may have been written in part.
func (a *Array[T]) CopyToHostContext(ctx context.Context, stream *core.Stream, dst []T) error {
	if err := a.state().checkSlice(ctx, stream, len(dst)); err != nil {
		return err
	}
	return staged.ToHost(ctx, stream, plain.Bytes(dst), func(buffer *core.Buffer[byte]) error {
		return a.state().copyBuffer(ctx, stream, buffer, transfer.ToHost)
	})
}

func (s *storage) checkSlice(ctx context.Context, stream *core.Stream, length int) error {
	if !s.handle.Usable() {
		return life.Closed("array")
	}
	if err := s.checkCopy(stream, "slice", length); err != nil {
		return err
	}
	return stopped.Check(ctx)
}

// linearMemory is the memory that an array is copied to or from.
type linearMemory struct {
	kind   cuda.MemoryType
	host   unsafe.Pointer
	device cuda.DevicePtr
}

// copyBuffer copies the buffer to the array for ToDevice, and the reverse for ToHost, wherever
// the buffer is.
func (s *storage) copyBuffer(ctx context.Context, stream *core.Stream, buffer *core.Buffer[byte], way transfer.Direction) error {
	array := s.handle
	if err := array.Acquire("array"); err != nil {
		return err
	}
	defer array.Ref.Release()
	length := buffer.Len()
	if !bridge.HandleOf(buffer).Usable() {
		return life.Closed("buffer")
	}
	if err := s.checkCopy(stream, "buffer", length/s.element.size); err != nil {
		return err
	}
	use := bridge.HandleOf(buffer).Use
	switch {
	case way == transfer.ToHost:
		array.Use.Access = order.ReadOnly
	case array.Use.Access&order.ReadOnly != 0:
		return kargs.ErrReadOnly
	default:
		use.Access |= order.ReadOnly
	}
	// The driver would wait for such a copy's turn too, but holding a thread and its locks.
	if buffer.Placement().Kind == core.HostMemory && !stream.Capturing() {
		if err := bridge.WithQueue(stream, func(q bridge.Queue) error { return q.AwaitTurn(ctx, use, array.Use) }); err != nil {
			return err
		}
	}
	op, err := stream.BeginContext(ctx)
	if err != nil {
		return err
	}
	defer op.End()
	other := linearMemory{kind: cuda.MemoryTypeDevice}
	if way == transfer.ToDevice {
		other.device = op.Read(buffer)
	} else {
		other.device = op.Write(buffer)
	}
	op.Use(bridge.Resource(array))
	switch buffer.Placement().Kind {
	case core.ManagedMemory:
		other.kind = cuda.MemoryTypeUnified
	case core.PinnedMemory, core.HostMemory:
		other = linearMemory{kind: cuda.MemoryTypeHost, host: ffi.Pointer(uintptr(other.device))}
	}
	return op.Do(func(stream cuda.Stream) error {
		if err := stopped.By(ctx); err != nil { // and the caller may have gone on to other work
			return err
		}
		return cuda.Memcpy3DAsync(s.describeCopy(other, way), stream)
	})
}

func (s *storage) checkCopy(stream *core.Stream, what string, length int) error {
	if err := bridge.CheckStream(stream); err != nil {
		return err
	}
	if length != s.length() {
		return fmt.Errorf("the %s has length %d, but a copy moves the whole array, %v, which needs %d", what, length, s.layout, s.length())
	}
	if stream.Device() != s.dev {
		return fmt.Errorf("the stream is on %v and the array on %v; copy on a stream of the array's device", stream.Device(), s.dev)
	}
	return nil
}

func (s *storage) describeCopy(other linearMemory, way transfer.Direction) *cuda.Memcpy3DParams {
	row, rows := uint64(s.shape.Width*s.element.bytes()), uint64(max(s.shape.Height, 1))
	c := &cuda.Memcpy3DParams{WidthInBytes: row, Height: rows, Depth: uint64(max(s.shape.Depth, 1))}
	if way == transfer.ToDevice {
		c.DstMemoryType, c.DstArray = cuda.MemoryTypeArray, cuda.Array(s.handle.Value)
		c.SrcMemoryType, c.SrcHost, c.SrcDevice, c.SrcPitch, c.SrcHeight = other.kind, other.host, other.device, row, rows
	} else {
		c.SrcMemoryType, c.SrcArray = cuda.MemoryTypeArray, cuda.Array(s.handle.Value)
		c.DstMemoryType, c.DstHost, c.DstDevice, c.DstPitch, c.DstHeight = other.kind, other.host, other.device, row, rows
	}
	return c
}
