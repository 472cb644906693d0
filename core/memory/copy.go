package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/internal/unsupported"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/kargs"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/option"
	"github.com/purecuda/purecuda/internal/order"
	"github.com/purecuda/purecuda/loader"
)

// SourceOrder says when a copy may read its source.
type SourceOrder uint8

// With any order, a copy comes after earlier writes to its source, on any stream. Only
// the first also follows work that was given the source's bare address.
const (
	// InStreamOrder reads the source after the stream's earlier work.
	InStreamOrder SourceOrder = iota
	// DuringCall reads the source before the call returns, after which it may change. Unless
	// the source is ordinary host memory, the call waits for the stream.
	DuringCall
	// AnyTime reads the source at any time until the stream has passed the copy.
	AnyTime
)

// CopyOptions tunes [CopyBatch]. All but [DuringCall] are hints, which
// are dropped where the driver cannot take them: before CUDA 12.8, on the legacy
// stream, and in a graph capture. DuringCall there gives an error that matches
// [errors.ErrUnsupported] or [core.ErrCapturing].
type CopyOptions struct {
	// SourceOrder says when the source may be read.
	SourceOrder SourceOrder
	// SourceHint and DestinationHint say where managed or ordinary host memory
	// probably is.
	SourceHint, DestinationHint Location
	// OverlapCompute prefers a way of copying that runs beside kernels.
	OverlapCompute bool
}

func (o CopyOptions) raw() (cuda.MemcpyAttributes, error) {
	if o.SourceOrder > AnyTime {
		return cuda.MemcpyAttributes{}, fmt.Errorf("%d is not a SourceOrder", o.SourceOrder)
	}
	from, fromErr := o.SourceHint.resolve()
	to, toErr := o.DestinationHint.resolve()
	orders := [...]cuda.MemcpySrcAccessOrder{cuda.MemcpySrcAccessOrderStream, cuda.MemcpySrcAccessOrderDuringAPICall, cuda.MemcpySrcAccessOrderAny}
	attributes := cuda.MemcpyAttributes{SrcAccessOrder: orders[o.SourceOrder], SrcLocHint: from.raw(), DstLocHint: to.raw()}
	if o.OverlapCompute {
		attributes.Flags = uint32(cuda.MemcpyFlagPreferOverlapWithCompute)
	}
	return attributes, errors.Join(fromErr, toErr)
}

// Transfer is one copy of a [CopyBatch], between buffers of the same size in bytes.
type Transfer struct {
	Dst, Src core.Memory
	// Options, if not nil, replace those of the batch for this copy.
	Options *CopyOptions
}

var errBatchInCapture = bridge.NotCapturable("reading a copy's source during the call", "use InStreamOrder")

// CopyBatch makes many copies with one driver call where it can, and otherwise one
// by one; see [CopyOptions]. The batch, which is not empty, runs in stream order
// and its copies in any order, so no destination may overlap another buffer of
// the batch. Nothing is submitted unless every copy is valid.
func CopyBatch(stream *core.Stream, batch []Transfer, options *CopyOptions) error {
	if err := bridge.CheckStream(stream); err != nil {
		return err
	}
	if len(batch) == 0 {
		return errEmptyBatch
	}
	var holds life.Holds
	defer holds.Release()
	var plan copyPlan
	for i, t := range batch {
		if err := plan.add(&holds, t, option.OrZero(cmp.Or(t.Options, options))); err != nil {
			return fmt.Errorf("copy %d of %d: %w", i+1, len(batch), err)
		}
	}
	if err := plan.checkOverlap(); err != nil || len(plan.sizes) == 0 {
		return err
	}
	version, err := core.CUDAVersion()
	if err != nil {
		return err
	}
	switch {
	case !version.AtLeast(12, 8):
		err = core.RequireDriver(12, 8, "reading a copy's source during the call")
	case isLegacy(stream):
		err = unsupported.Errorf("the legacy stream cannot read a copy's source during the call; make a stream with NewStream")
	default:
		if err := plan.awaitTurn(stream, holds); err != nil {
			return err
		}
		err = submitBatch(stream, holds, errBatchInCapture, func(handle cuda.Stream) error { return plan.run(handle, version) })
		if !errors.Is(err, errBatchInCapture) {
			return err
		}
	}
	if len(plan.duringCall) > 0 {
		return err
	}
	for _, c := range plan.copies {
		if err := c.dst.CopyFrom(stream, c.src); err != nil {
			return err
		}
	}
	return nil
}

// copyPlan is the copies of a batch that are not empty.
type copyPlan struct {
	copies     []plannedCopy
	dsts, srcs []cuda.DevicePtr
	sizes      []uint64
	attributes runs[cuda.MemcpyAttributes]
	duringCall []order.Use // the sources that are read during the call
	blocking   bool        // the driver might wait for the stream
}

type plannedCopy struct {
	dst, src *core.Buffer[byte]
	number   int // in the batch, from 1
}

func (p *copyPlan) add(holds *life.Holds, t Transfer, options CopyOptions) error {
	dst, err := hold(holds, t.Dst)
	if err = cmp.Or(err, kargs.CheckDestination(t.Dst)); err != nil {
		return fmt.Errorf("destination: %w", err)
	}
	src, err := kargs.Hold[*core.Buffer[byte]](holds, t.Src, order.ReadOnly)
	if err = cmp.Or(err, kargs.CheckSource(t.Src)); err != nil {
		return fmt.Errorf("source: %w", err)
	}
	if dst.Len() != src.Len() {
		return fmt.Errorf("cannot copy %d bytes to %d; slice the longer side to match", src.Len(), dst.Len())
	}
	attributes, err := options.raw()
	if err != nil || dst.Len() == 0 {
		return err
	}
	read := bridge.HandleOf(src).Use.With(order.ReadOnly)
	switch {
	case options.SourceOrder == DuringCall:
		p.duringCall = append(p.duringCall, read)
	case options.SourceOrder == AnyTime && len(read.Pending(nil)) > 0:
		attributes.SrcAccessOrder = cuda.MemcpySrcAccessOrderStream // or it might overtake a write
	}
	// The driver may wait to read ordinary host memory in stream order, and any other during the call.
	if src.Placement().Kind == core.HostMemory {
		p.blocking = p.blocking || attributes.SrcAccessOrder == cuda.MemcpySrcAccessOrderStream
	} else {
		p.blocking = p.blocking || options.SourceOrder == DuringCall
	}
	p.blocking = p.blocking || dst.Placement().Kind == core.HostMemory
	p.attributes.add(len(p.copies), attributes)
	p.copies = append(p.copies, plannedCopy{dst, src, len(*holds) / 2})
	p.dsts, p.srcs, p.sizes = append(p.dsts, spanOf(dst).start), append(p.srcs, spanOf(src).start), append(p.sizes, uint64(dst.Len()))
	return nil
}

// awaitTurn waits for writes that the driver might overtake, and for what it would itself
// wait for while holding a thread and its locks.
func (p *copyPlan) awaitTurn(stream *core.Stream, holds life.Holds) error {
	if !p.blocking && len(p.duringCall) == 0 || stream.Capturing() {
		return nil
	}
	if p.blocking {
		uses := make([]order.Use, len(holds))
		for i, h := range holds {
			uses[i] = h.Use
		}
		return bridge.WithQueue(stream, func(q bridge.Queue) error { return q.AwaitTurn(context.Background(), uses...) })
	}
	for _, use := range p.duringCall {
		if err := use.Wait(context.Background()); err != nil {
			return err
		}
	}
	return nil
}

// checkOverlap refuses a batch whose result would depend on the order of its copies.
func (p *copyPlan) checkOverlap() error {
	type side struct {
		span
		number  int
		written bool
	}
	sides := make([]side, 0, 2*len(p.copies))
	for i, c := range p.copies {
		size := int(p.sizes[i])
		sides = append(sides, side{span{p.dsts[i], size}, c.number, true}, side{span{p.srcs[i], size}, c.number, false})
	}
	slices.SortFunc(sides, func(a, b side) int { return cmp.Compare(a.start, b.start) })
	var written, used side // those so far that end last
	for _, s := range sides {
		writer, other := written, s
		if s.written {
			writer, other = s, used
		}
		if writer.start < other.end() && other.start < writer.end() {
			return fmt.Errorf("the destination of copy %d overlaps a buffer of copy %d; copy in separate calls", writer.number, other.number)
		}
		if s.written {
			written = s
		}
		if s.end() > used.end() {
			used = s
		}
	}
	return nil
}

func (p *copyPlan) run(stream cuda.Stream, version loader.Version) error {
	a, n := p.attributes, uint64(len(p.sizes))
	switch {
	case n == 1 && version.AtLeast(13, 2):
		return cuda.MemcpyWithAttributesAsync(p.dsts[0], p.srcs[0], p.sizes[0], &a.values[0], stream)
	case version.AtLeast(13, 0):
		return cuda.MemcpyBatchAsync(&p.dsts[0], &p.srcs[0], &p.sizes[0], n, &a.values[0], &a.starts[0], uint64(len(a.values)), stream)
	}
	var failed uint64
	return cuda.MemcpyBatchAsyncV1(&p.dsts[0], &p.srcs[0], &p.sizes[0], n, &a.values[0], &a.starts[0], uint64(len(a.values)), &failed, stream)
}
