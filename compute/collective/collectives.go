package collective

import (
	"context"

	"github.com/purecuda/purecuda/core"
)

// AllReduce sets dst, on every rank, to the reduction of all ranks' src, element by
// element. They have one length, and may be the same buffer.
func AllReduce[T Number](ctx context.Context, stream *core.Stream, dst, src *core.Buffer[T], how Reduction, comm *Comm) error {
	c := newCall(allReduce, stream, comm)
	c.dst, c.src = operandOf(&c, "dst", dst), operandOf(&c, "src", src)
	c.reduces(how, dataType[T](), c.src)
	c.checkLengths(1, 1)
	return c.run(ctx, comm)
}

// Reduce is [AllReduce] that leaves the result only on the rank root. The other
// ranks' dst is not used, and may be nil.
func Reduce[T Number](ctx context.Context, stream *core.Stream, dst, src *core.Buffer[T], how Reduction, root int, comm *Comm) error {
	c := newCall(reduce, stream, comm)
	c.setPeer("root", root)
	c.src = operandOf(&c, "src", src)
	c.reduces(how, dataType[T](), c.src)
	if root == comm.Rank() {
		c.dst = operandOf(&c, "dst", dst)
		c.checkLengths(1, 1)
	}
	return c.run(ctx, comm)
}

// ReduceScatter reduces all ranks' src, cuts the result into as many equal parts as
// there are ranks, and sets dst to this rank's part. dst may be that part of src.
func ReduceScatter[T Number](ctx context.Context, stream *core.Stream, dst, src *core.Buffer[T], how Reduction, comm *Comm) error {
	c := newCall(reduceScatter, stream, comm)
	c.dst, c.src = operandOf(&c, "dst", dst), operandOf(&c, "src", src)
	c.reduces(how, dataType[T](), c.dst)
	c.checkLengths(1, comm.Size())
	return c.run(ctx, comm)
}

// Broadcast sets dst, on every rank, to the src of the rank root. They have one
// length, and may be the same buffer. The other ranks' src is not used, and may be nil.
func Broadcast[T any](ctx context.Context, stream *core.Stream, dst, src *core.Buffer[T], root int, comm *Comm) error {
	c := newCall(broadcast, stream, comm)
	c.setPeer("root", root)
	c.dst = operandOf(&c, "dst", dst)
	if root == comm.Rank() {
		c.src = operandOf(&c, "src", src)
		c.checkLengths(1, 1)
	}
	return c.run(ctx, comm)
}

// AllGather sets dst, on every rank, to all ranks' src, one after another in order
// of rank. src may be this rank's part of dst.
func AllGather[T any](ctx context.Context, stream *core.Stream, dst, src *core.Buffer[T], comm *Comm) error {
	c := newCall(allGather, stream, comm)
	c.dst, c.src = operandOf(&c, "dst", dst), operandOf(&c, "src", src)
	c.checkLengths(comm.Size(), 1)
	return c.run(ctx, comm)
}

// AllToAll cuts dst and src into as many equal parts as there are ranks. Part j of
// rank i's src becomes part i of rank j's dst. They have one length, and do not overlap.
func AllToAll[T any](ctx context.Context, stream *core.Stream, dst, src *core.Buffer[T], comm *Comm) error {
	c := newCall(allToAll, stream, comm)
	c.dst, c.src = operandOf(&c, "dst", dst), operandOf(&c, "src", src)
	c.checkLengths(comm.Size(), comm.Size())
	return c.run(ctx, comm)
}

// Send gives src to the rank to, which calls [Receive] with a buffer of the same
// size. Each waits on its stream for the other, so ranks that both send and receive,
// as in a ring, put their calls in a [Group].
func Send[T any](ctx context.Context, stream *core.Stream, src *core.Buffer[T], to int, comm *Comm) error {
	c := newCall(send, stream, comm)
	c.setPeer("receiver", to)
	c.src = operandOf(&c, "src", src)
	return c.run(ctx, comm)
}

// Receive sets dst to what the rank from gives to [Send].
func Receive[T any](ctx context.Context, stream *core.Stream, dst *core.Buffer[T], from int, comm *Comm) error {
	c := newCall(receive, stream, comm)
	c.setPeer("sender", from)
	c.dst = operandOf(&c, "dst", dst)
	return c.run(ctx, comm)
}
