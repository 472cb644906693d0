package core

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/purecuda/purecuda/core/internal/bulk"
	"github.com/purecuda/purecuda/core/internal/probe"
	"github.com/purecuda/purecuda/core/internal/stopped"
	"github.com/purecuda/purecuda/core/internal/transfer"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/kargs"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
	"github.com/purecuda/purecuda/internal/plain"
)

// CopyFromHost copies src, which has b's length, to b in stream order. When it
// returns, src may be changed and later work on b, on any stream, sees the data. It
// may wait for the stream's earlier work; copies from pinned buffers never do.
func (b *Buffer[T]) CopyFromHost(stream *Stream, src []T) error {
	return b.copyHost(context.Background(), stream, src, transfer.ToDevice)
}

// CopyFromHostContext is [Buffer.CopyFromHost] that gives up when ctx ends. It does
// not touch src after that, and b may have been written in part.
func (b *Buffer[T]) CopyFromHostContext(ctx context.Context, stream *Stream, src []T) error {
	return b.copyHost(ctx, stream, src, transfer.ToDevice)
}

// CopyToHost waits for the stream's earlier work and for earlier writes to b, as
// [Stream.Sync] waits, and copies b to dst, which has b's length.
func (b *Buffer[T]) CopyToHost(stream *Stream, dst []T) error {
	return b.copyHost(context.Background(), stream, dst, transfer.ToHost)
}

// CopyToHostContext is [Buffer.CopyToHost] that gives up when ctx ends. It does
// not touch dst after that, which may have been written in part.
func (b *Buffer[T]) CopyToHostContext(ctx context.Context, stream *Stream, dst []T) error {
	return b.copyHost(ctx, stream, dst, transfer.ToHost)
}

// hostCopy is a copy between a Go slice and as many bytes of a buffer.
//
// The driver never sees the slice. Given ordinary memory it would wait for the
// stream, holding a thread and locks that other streams need, and could not be
// cancelled. So the bytes pass through pinned chunks, and only Go code waits.
type hostCopy struct {
	way    transfer.Direction
	host   []byte
	stream *Stream      // lent
	memory life.Handle  // lent
	origin probe.Origin // the caller, since other goroutines may submit the copy
}

func (b *Buffer[T]) copyHost(ctx context.Context, stream *Stream, host []T, way transfer.Direction) error {
	q, err := stream.acquire()
	if err != nil {
		return err
	}
	defer q.ref.Release()
	held, err := b.acquire()
	if err != nil {
		return err
	}
	defer held.Ref.Release()
	switch {
	case len(host) != b.length && way == transfer.ToHost:
		return lengthError(len(host), b.length)
	case len(host) != b.length:
		return lengthError(b.length, len(host))
	case way == transfer.ToDevice && held.Use.Access&order.ReadOnly != 0:
		return kargs.ErrReadOnly
	case q.current.Load().capture != nil:
		return bridge.ErrSliceInCapture
	}
	supervised := supervise(ctx, q)
	if err := stopped.Check(ctx); err != nil || len(host) == 0 {
		return supervised.outcome(err)
	}
	if held.Lent = true; way == transfer.ToHost {
		held.Use.Access |= order.ReadOnly
	}
	lent := bridge.State(&stream.streamLink).Queue.(*lentStream) // unlike q's, it may be the per-thread stream
	return supervised.outcome(hostCopy{way, plain.Bytes(host), (*Stream)(lent), held, probe.Here()}.run(ctx, b.block.placement.Kind))
}

func (c hostCopy) run(ctx context.Context, kind MemoryKind) error {
	if kind == PinnedMemory || kind == HostMemory {
		err := c.stream.awaitTurn(ctx, c.memory.Use)
		if err == nil {
			c.move(hostSlice[byte](c.memory.Value, len(c.host)))
		}
		return err
	}
	limits, err := c.stream.queue.context.dev.limits()
	switch {
	case err != nil:
		return err
	case c.way == transfer.ToDevice && len(c.host) <= inlineBytes && !limits.PageableMemoryAccessUsesHostPageTables:
		return c.uploadInline(ctx)
	case len(c.host) <= minPiece:
		return c.stage(ctx)
	}
	return c.stageInPieces(ctx)
}

// inlineBytes is the most ordinary memory that the driver puts into the stream
// itself, as it does a kernel's arguments. That waits for nothing.
const inlineBytes = 64 << 10

// ordinaryPages is large enough to have its pages to itself, so nobody pins them.
// The driver would read pinned memory after it has returned.
type ordinaryPages [inlineBytes]byte

var scratchPages = sync.Pool{New: func() any { return new(ordinaryPages) }}

func (c hostCopy) uploadInline(ctx context.Context) error {
	t := c.stream.queue.timeline
	if !t.mustDetach(ctx) {
		_, err := c.submit(ctx, nil)
		return err
	}
	if err := t.awaitRoom(ctx); err != nil { // before the slice is cloned
		return err
	}
	return c.detachInline(ctx, slices.Clone(c.host))
}

// detachInline uploads private, a clone of c.host, from another goroutine.
func (c hostCopy) detachInline(ctx context.Context, private []byte) error {
	_, err := stopped.Detach(ctx, func() (*marker, error) {
		return hostCopy{c.way, private, c.stream, c.memory, c.origin}.submit(ctx, nil)
	}, releaseMarker)
	return err
}

// submit enqueues the copy between the buffer and the staging buffer k. It returns an event after
// the copy, which the caller releases, or nil if the copy is done. If k is nil it uploads c.host
// from pageable memory, and returns no event.
func (c hostCopy) submit(ctx context.Context, k *chunk) (*marker, error) {
	o, err := c.stream.lock(ctx, true)
	if err != nil {
		return nil, err
	}
	defer o.end()
	o.origin = c.origin
	if k == nil {
		o.timeline.unpaced += len(c.host) / bytesPerOperation
	}
	ptr := cuda.DevicePtr(o.hold(&c.memory, 0, "buffer"))
	return o.submitUncaptured(k != nil, func() error {
		// Past this check the copy has its place in the order, before any work that
		// a caller adds after giving up.
		if err := stopped.By(ctx); err != nil {
			return err
		}
		size := uint64(len(c.host))
		switch {
		case c.way == transfer.ToHost:
			return cuda.MemcpyDtoHAsync(k.memory, ptr, size, o.stream)
		case k != nil:
			return cuda.MemcpyHtoDAsync(ptr, k.memory, size, o.stream)
		}
		scratch := scratchPages.Get().(*ordinaryPages)
		defer scratchPages.Put(scratch)
		copy(scratch[:], c.host)
		return cuda.MemcpyHtoDAsync(ptr, unsafe.Pointer(scratch), size, o.stream)
	})
}

func (o *operation) submitUncaptured(marked bool, enqueue func() error) (*marker, error) {
	if o.capturing() {
		return nil, bridge.ErrSliceInCapture
	}
	if err := o.submit(enqueue); err != nil || !marked {
		return nil, err
	}
	return o.timeline.mark(o.Position)
}

// awaitTurn waits for the stream's work so far, and for all that uses conflict with.
func (s *Stream) awaitTurn(ctx context.Context, uses ...order.Use) error {
	q, err := s.acquire()
	if err != nil {
		return err
	}
	defer q.ref.Release()
	mark := func() (*marker, error) {
		o, err := s.lock(ctx, true)
		if err != nil {
			return nil, err
		}
		defer o.end()
		o.Uses = append(o.Uses, uses...)
		return o.submitUncaptured(true, func() error { return nil })
	}
	var m *marker
	if q.timeline.mustDetach(ctx) {
		m, err = detach(ctx, q.timeline, mark, releaseMarker)
	} else {
		m, err = mark()
	}
	if m == nil {
		return err
	}
	return q.context.await(ctx, m, q.options.BlockingSync)
}

// AwaitTurn implements [bridge.Queue].
func (s *lentStream) AwaitTurn(ctx context.Context, uses ...order.Use) error {
	return supervise(ctx, s.queue).outcome((*Stream)(s).awaitTurn(ctx, uses...))
}

// Detach implements [bridge.Queue].
func (s *lentStream) Detach(ctx context.Context, submit func() error) error {
	if !s.queue.context.canDetach(ctx) {
		return submit()
	}
	_, err := detach(ctx, s.queue.timeline, func() (struct{}, error) { return struct{}{}, submit() }, func(struct{}) {})
	return err
}

// move copies between c.host and other on the CPU, where other stands for the buffer.
func (c hostCopy) move(other []byte) {
	if c.way == transfer.ToHost {
		bulk.Copy(c.host, other)
	} else {
		bulk.Copy(other, c.host)
	}
}

// The CPU's half of a copy is several times slower than the bus, so a long one is
// cut into pieces for several goroutines. These were chosen by measurement.
const (
	minPiece   = 512 << 10
	maxWorkers = 12
)

func (c hostCopy) stageInPieces(ctx context.Context) error {
	workers := min(maxWorkers, runtime.GOMAXPROCS(0)+1, len(c.host)/minPiece)
	if c.stream.queue.context.callerIsAwaited() {
		workers = 1
	}
	size := min(largeChunks.size, max(minPiece, len(c.host)/(2*workers)&^4095))
	var taken atomic.Int64
	var failure atomic.Pointer[error]
	work := func() {
		for failure.Load() == nil {
			start := int(taken.Add(int64(size))) - size
			if start >= len(c.host) {
				return
			}
			piece := c
			piece.host = c.host[start:min(start+size, len(c.host))]
			piece.memory.Value += uint64(start)
			piece.memory.Use.Start, piece.memory.Use.End = piece.memory.Value, piece.memory.Value+uint64(len(piece.host))
			if err := piece.stage(ctx); err != nil {
				failure.CompareAndSwap(nil, &err)
			}
		}
	}
	var others sync.WaitGroup
	for range workers - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}
