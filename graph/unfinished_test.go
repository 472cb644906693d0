package graph_test

import (
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

// editedInCapture returns a graph that spells 12345 in x, and fills unjoined with 1 bytes.
func editedInCapture(r *rig, x, unjoined *core.Buffer[uint32]) *graph.Graph {
	t := r.t
	var open *graph.Graph
	g := r.capture(func(b *graph.Builder) error {
		open = must(b.Graph())(t)
		assert.NotZero(t, open.Handle())
		assert.Empty(t, all(open.Nodes())(t))

		require.NoError(t, r.digit(x, 9)(b))
		first := only[graph.KernelNode](t, open)
		p := must(first.Params())(t)
		p.Args[1] = uint32(1)
		require.NoError(t, first.SetParams(p))

		two := must(open.AddKernel(r.call("digit", x, uint32(2)), first))(t)
		require.NoError(t, b.Wait(two, two, first))
		assert.ElementsMatch(t, []graph.Node{first, two}, must(b.Tail())(t))
		require.NoError(t, r.digit(x, 3)(b))

		require.NoError(t, b.If(must(b.NewCondition(1))(t), func(body *graph.Builder) error {
			inner := must(body.Graph())(t)
			assert.ErrorContains(t, body.Wait(two), "belongs to another graph")
			return second(inner.AddKernel(r.call("digit", x, uint32(4))))
		}))
		require.NoError(t, r.digit(x, 5)(b))
		fill := must(open.AddFill(graph.FillParams{Dst: unjoined, Value: 1}))(t)
		return open.AddEdge(graph.Edge{From: first, To: fill})
	})
	assert.Same(t, g, open)
	return g
}

func TestGPUEditingDuringCapture(t *testing.T) {
	r := onGPU(t)
	x, unjoined := r.buffer(0), r.buffer(0)
	r.run(editedInCapture(r, x, unjoined))
	assert.Equal(t, []uint32{12345, 0x01010101}, []uint32{r.take(x), r.take(unjoined)})
}

func TestEditingDuringCapture(t *testing.T) {
	r, d := onStandin(t, standin.Options{NeedContext: true})
	if r == nil {
		return
	}
	x, unjoined := r.watched(0), r.buffer(0)
	g := editedInCapture(r, x.Buffer, unjoined)
	require.NoError(t, x.Close())
	x.assertKept(t, "while the graph is open")
	r.run(g)
	assert.Equal(t, "12345", digits(d))
	assert.EqualValues(t, 0x01010101, r.take(unjoined))
	require.NoError(t, g.Close())
	x.assertFreed(t, "after the graph")
}

func checkLimitsDuringCapture(r *rig) {
	t, x, other := r.t, r.buffer(0), r.graph()
	exec := r.instantiate(other)
	g := r.capture(func(b *graph.Builder) error {
		open := must(b.Graph())(t)
		require.NoError(t, r.digit(x, 1)(b))
		first := must(b.LastKernel())(t)
		require.NoError(t, r.digit(x, 2)(b))
		last := must(b.LastKernel())(t)
		scratch := must(core.Alloc[uint32](r.stream, 1))(t)
		user := must(graph.New(r.dev))(t)
		must(user.AddFill(graph.FillParams{Dst: scratch}))(t)
		for i, err := range []error{
			second(open.Instantiate(nil)), second(open.Clone()), second(other.AddChild(open)), b.AddChild(open), exec.Update(open),
			first.Destroy(), open.RemoveEdge(graph.Edge{From: first, To: last}),
			second(open.AddKernel(r.call("digit", scratch, uint32(3)))), last.SetParams(r.call("digit", scratch, uint32(3))),
			second(open.AddChild(user)),
		} {
			assert.ErrorIs(t, err, core.ErrCapturing, "case %d", i)
		}
		return errors.Join(user.Close(), scratch.Close(), open.WriteDOT(io.Discard, 0))
	})
	assert.Len(t, all(g.Nodes())(t), 4, "the kernels, the allocation and its free")

	_, err := graph.Capture(r.stream, func(b *graph.Builder) error { return must(b.Graph())(t).Close() }, nil)
	assert.ErrorIs(t, err, core.ErrClosed)
}

func TestGPULimitsDuringCapture(t *testing.T) { checkLimitsDuringCapture(onGPU(t)) }

func TestLimitsDuringCapture(t *testing.T) {
	if r, _ := onStandin(t, standin.Options{}); r != nil {
		checkLimitsDuringCapture(r)
	}
}

func TestGraphOfAnInvalidatedCaptureIsNotUsed(t *testing.T) {
	r, d := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	var open *graph.Graph
	_, err := graph.Capture(r.stream, func(b *graph.Builder) error {
		open = must(b.Graph())(t)
		require.Error(t, r.stream.Do(cuda.StreamSynchronize))
		assert.ErrorIs(t, second(open.Nodes()), cuda.ErrStreamCaptureInvalidated)
		assert.ErrorIs(t, second(open.AddKernel(r.call("nothing"))), cuda.ErrStreamCaptureInvalidated)
		return nil
	}, nil)
	assert.ErrorIs(t, err, cuda.ErrStreamCaptureInvalidated)
	assert.ErrorIs(t, second(open.Nodes()), core.ErrClosed)
	assert.Zero(t, d.Count("cuGraphGetNodes")+d.Count("cuGraphAddNode"))
}
