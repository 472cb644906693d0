package core

import (
	"cmp"
	"context"
	"errors"

	"github.com/purecuda/purecuda/core/internal/stopped"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/kargs"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// Op adds work to a stream through other CUDA code, such as cuDNN, with the same
// care that launches and copies get: what it uses is kept alive, ordered with
// other streams, and kept by a graph that records it.
//
//	op, err := stream.Begin()
//	if err != nil {
//		return err
//	}
//	defer op.End()
//	x, y := op.Read(a), op.Write(b)
//	return op.Do(func(s cuda.Stream) error { return raw.Something(s, x, y) })
//
// An Op belongs to the goroutine that began it, and allocates nothing. Read, Write and
// Use may also be called inside Do, where they do allocate. Their failure is reported by
// Err and by Do.
type Op struct {
	op     *operation
	serial uint64 // op's, until End
}

// Resource is something other than memory that an [Op] can keep alive: a [*Ref],
// or a kernel, library, event, texture, surface, array or tensor map.
type Resource interface{ bridge.Counted }

// Begin starts an operation, which the caller ends. Until then the stream stays
// open, cannot begin or end a capture, and takes no other work. So allocate
// first, and add other work, to any stream, only after End, from inside Do, or with
// [Op.Extend].
func (s *Stream) Begin() (Op, error) { return s.BeginContext(context.Background()) }

// BeginContext is [Stream.Begin] that gives up when ctx ends while it waits for the
// stream: for room in it, or for another goroutine's operation. [Op.Do] gives up likewise
// while it waits for its turn to run, or for an operation on the same memory.
func (s *Stream) BeginContext(ctx context.Context) (Op, error) { return s.openOp(ctx, true) }

func (s *Stream) openOp(ctx context.Context, paced bool) (Op, error) {
	if err := stopped.Check(ctx); err != nil {
		return Op{}, err
	}
	o, err := s.lock(ctx, paced)
	if err != nil {
		return Op{}, err
	}
	o.ctx = ctx
	return Op{o, o.serial.Add(1)}, nil
}

var errSameStream = errors.New("the operation has that stream already")

// Extend is [Stream.BeginContext] for a further stream of work that spans several, as a
// collective's can. The caller runs the result's Do inside op's, and ends it before op.
// Goroutines that share streams take them in the same order.
//
// It does not wait for room in the stream, since that would hold up op's. To wait for it,
// begin and end an operation on the stream before beginning op.
func (op Op) Extend(ctx context.Context, stream *Stream) (Op, error) {
	switch {
	case !op.open():
		return Op{}, life.Closed("operation")
	case !stream.state().Usable():
		return Op{}, errStreamClosed
	}
	first := cmp.Or(op.op.first.Load(), op.op.queue)
	if stream.queue == first || stream.queue.op.first.Load() == first {
		return Op{}, errSameStream
	}
	defer first.holder.waitFor(blocker{holder: stream.queue.holder})()
	next, err := stream.openOp(ctx, false)
	if err == nil && !next.op.nested {
		next.op.first.Store(first)
		stream.queue.holder.waitFor(blocker{holder: first.holder}) // until End
	}
	return next, err
}

func (op Op) open() bool { return op.op != nil && op.op.serial.Load() == op.serial }

// End lets go of the stream and of what the operation used. It does not wait, and
// may be called twice.
func (op Op) End() {
	if !op.open() {
		return
	}
	if op.op.first.Load() != nil {
		op.op.first.Store(nil)
		op.op.queue.holder.blockedBy.Store(nil)
	}
	op.op.ctx = nil
	op.op.serial.Add(1)
	op.op.end()
}

// Capturing reports whether the work will be recorded in a graph instead of run.
func (op Op) Capturing() bool { return op.open() && op.op.capturing() }

// Read declares that the work reads memory, and so comes after earlier writes to
// it on any stream. It returns the address that a kernel would get, or 0 on
// failure. The address is for this operation alone.
func (op Op) Read(memory Memory) cuda.DevicePtr {
	if !op.open() {
		return 0
	}
	return cuda.DevicePtr(op.op.declared(1, op.op.hold(handleOf(memory), order.ReadOnly, "buffer")))
}

// Write is [Op.Read] for memory that the work may change, which comes after
// earlier reads too. It fails for a read-only view.
func (op Op) Write(memory Memory) cuda.DevicePtr {
	if !op.open() {
		return 0
	}
	return cuda.DevicePtr(op.op.declared(1, op.op.holdWritable(handleOf(memory))))
}

// handleOf returns nil for nil.
func handleOf(memory Memory) *life.Handle {
	if memory == nil {
		return nil
	}
	if counted, ok := memory.(bridge.Counted); ok {
		return bridge.HandleOf(counted)
	}
	return memory.AsBytes().state()
}

// Use keeps resource alive until the work is done, or for as long as a graph
// that records it may run. Work on a texture counts as a read of its source, and
// on a surface or an array as a write. A tensor map counts as its view does, and a kernel or
// a library as a launch of it.
func (op Op) Use(resource Resource) {
	if !op.open() {
		return
	}
	o, held := op.op, len(op.op.launch.args.Holds)
	o.hold(bridge.HandleOf(resource), 0, "resource")
	if argument, ok := resource.(bridge.Linked[kargs.Object]); ok && o.err == nil {
		o.fail(o.launch.args.HoldReferents(bridge.Of(argument)))
	}
	if m := moduleOf(resource); m != nil && o.err == nil {
		v, _ := m.usedOn(o.queue.context.dev)
		o.launch.args.Holds[held].Use = v.use
	}
	o.declared(len(o.launch.args.Holds)-held, 0)
}

// Err returns the first failure of Read, Write or Use, which Do would return too.
func (op Op) Err() error {
	if !op.open() {
		return life.Closed("operation")
	}
	return op.op.err
}

var errNilWork = errors.New("the function to run on the stream is nil")

// Do makes the stream wait for the earlier work on what was declared, and runs fn
// as [Context.Do] does. fn adds work to the stream, and should not wait for the
// GPU or for other goroutines: the stream's other users are waiting for it, and at
// most 32 such functions run at once. Do may be called more than once.
//
// fn may call this package, on any stream, and that work takes its place among fn's own.
// A call that would deadlock with another goroutine's fails instead. Calls made by fn
// wait for other goroutines' operations whatever their contexts.
//
// If an order cannot be made, because it would lead into or out of a graph
// capture, fn is not run and the error matches [ErrCapturing].
func (op Op) Do(fn func(cuda.Stream) error) error {
	switch {
	case !op.open():
		return life.Closed("operation")
	case fn == nil:
		return errNilWork
	}
	return op.op.lend(fn)
}

// Do is the short form of an [Op]: it runs fn, which writes uses, or only reads
// those that are read-only views.
func (s *Stream) Do(fn func(cuda.Stream) error, uses ...Memory) error {
	op, err := s.Begin()
	if err != nil {
		return err
	}
	defer op.End()
	for _, memory := range uses {
		op.op.hold(handleOf(memory), 0, "buffer")
	}
	return op.Do(fn)
}
