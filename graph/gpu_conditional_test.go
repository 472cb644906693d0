package graph_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// branches describes a conditional, and the digits that 1, it and 9 spell for each value.
var branches = map[string]struct {
	capture func(b *graph.Builder, c *graph.Condition, body func(uint32) func(*graph.Builder) error) error
	add     func(g *graph.Graph, c *graph.Condition, after graph.Node) (graph.Node, []*graph.Graph, error)
	want    []uint32
}{
	"if": {
		func(b *graph.Builder, c *graph.Condition, body func(uint32) func(*graph.Builder) error) error {
			return b.If(c, body(2))
		},
		func(g *graph.Graph, c *graph.Condition, after graph.Node) (graph.Node, []*graph.Graph, error) {
			n, err := g.AddIf(c, after)
			return n, []*graph.Graph{n.Then()}, err
		},
		[]uint32{19, 129, 129},
	},
	"ifelse": {
		func(b *graph.Builder, c *graph.Condition, body func(uint32) func(*graph.Builder) error) error {
			return b.IfElse(c, body(2), body(3))
		},
		func(g *graph.Graph, c *graph.Condition, after graph.Node) (graph.Node, []*graph.Graph, error) {
			n, err := g.AddIfElse(c, after)
			return n, []*graph.Graph{n.Then(), n.Else()}, err
		},
		[]uint32{139, 129, 129},
	},
	"switch": {
		func(b *graph.Builder, c *graph.Condition, body func(uint32) func(*graph.Builder) error) error {
			return b.Switch(c, body(2), body(3), body(4))
		},
		func(g *graph.Graph, c *graph.Condition, after graph.Node) (graph.Node, []*graph.Graph, error) {
			n, err := g.AddSwitch(c, 3, after)
			return n, n.Cases(), err
		},
		[]uint32{129, 139, 149, 19},
	},
}

func TestGPUBranches(t *testing.T) {
	for name, branch := range branches {
		for _, style := range []string{"captured", "explicit"} {
			t.Run(name+"/"+style, func(t *testing.T) {
				gputest.NeedDriver(t, 12, 8)
				r := onGPU(t)
				x, value := r.buffer(0), r.buffer(0)
				var g *graph.Graph
				if style == "captured" {
					g = r.capture(func(b *graph.Builder) error {
						c := must(b.NewCondition(0))(t)
						return errors.Join(
							r.digit(x, 1)(b),
							r.kernel("choose").Launch(r.stream, one, c, value),
							branch.capture(b, c, func(d uint32) func(*graph.Builder) error { return r.digit(x, d) }),
							r.digit(x, 9)(b))
					})
				} else {
					g = r.graph()
					c := must(g.NewCondition(0))(t)
					first := must(g.AddKernel(r.call("digit", x, uint32(1))))(t)
					n, bodies, err := branch.add(g, c, must(g.AddKernel(r.call("choose", c, value), first))(t))
					require.NoError(t, err)
					for i, body := range bodies {
						must(body.AddKernel(r.call("digit", x, uint32(2+i))))(t)
					}
					must(g.AddKernel(r.call("digit", x, uint32(9)), n))(t)
					assert.Contains(t, all(g.Nodes())(t), n)
				}
				exec := r.instantiate(g)
				for v, want := range branch.want {
					require.NoError(t, value.Fill(r.stream, uint32(v)))
					r.launch(exec, 1)
					assert.Equal(t, want, r.take(x), "with the condition %d", v)
				}
			})
		}
	}
}

func TestGPUWhile(t *testing.T) {
	for initial, want := range []uint32{0, 7777} {
		r := onGPU(t)
		x, count, g := r.buffer(0), r.buffer(0), r.graph()
		c := must(g.NewCondition(uint32(initial)))(t)
		loop := must(g.AddWhile(c, must(g.AddFill(graph.FillParams{Dst: count}))(t)))(t)
		assert.Same(t, c, loop.Condition())
		step := must(loop.Body().AddChild(r.capture(r.digit(x, 7))))(t)
		must(loop.Body().AddKernel(r.call("repeat", c, count, uint32(4)), step))(t)
		exec := r.instantiate(g)
		for launch := range 2 {
			r.launch(exec, 1)
			assert.Equal(t, want, r.take(x), "launch %d from the value %d", launch, initial)
		}
	}
}

func TestGPUConditionalsNest(t *testing.T) {
	gputest.NeedDriver(t, 12, 8)
	r := onGPU(t)
	x, y, count, yes := r.buffer(0), r.buffer(0), r.buffer(0), r.buffer(1)
	child, choose := r.capture(r.digit(x, 3)), r.kernel("choose")
	g := r.capture(func(b *graph.Builder) error {
		again := must(b.NewCondition(1))(t)
		return b.While(again, func(b *graph.Builder) error {
			round, side := must(b.NewCondition(0))(t), must(b.Fork())(t)
			return errors.Join(
				r.digit(y, 5)(side),
				choose.Launch(b.Stream(), one, round, count),
				b.Switch(round, r.digit(x, 1), func(b *graph.Builder) error {
					c := must(b.NewCondition(0))(t)
					return errors.Join(choose.Launch(b.Stream(), one, c, yes), b.IfElse(c, r.digit(x, 2), r.digit(x, 8)))
				}, func(b *graph.Builder) error { return b.AddChild(child) }),
				b.Join(side),
				r.kernel("repeat").Launch(b.Stream(), one, again, count, uint32(4)))
		})
	})
	r.run(g)
	assert.Equal(t, []uint32{123, 5555}, []uint32{r.take(x), r.take(y)})

	cases := only[graph.SwitchNode](t, only[graph.WhileNode](t, g).Body()).Cases()
	require.Len(t, cases, 3)
	otherwise := only[graph.IfNode](t, cases[1]).Else()
	assert.Equal(t, "digit", must(only[graph.KernelNode](t, otherwise).Params())(t).Kernel.Name())
}

func TestGPUConditionalOnFork(t *testing.T) {
	r := onGPU(t)
	x := r.buffer(0)
	r.run(r.capture(func(b *graph.Builder) error {
		require.NoError(t, r.digit(x, 1)(b))
		fork := must(b.Fork())(t)
		return errors.Join(fork.If(must(fork.NewCondition(1))(t), r.digit(x, 2)), b.Join(fork), r.digit(x, 3)(b))
	}))
	assert.EqualValues(t, 123, r.take(x))
}

func TestGPUConditionalUpdates(t *testing.T) {
	r := onGPU(t)
	x := r.buffer(0)
	build := func(initial, d uint32) *graph.Graph {
		return r.capture(func(b *graph.Builder) error { return b.If(must(b.NewCondition(initial))(t), r.digit(x, d)) })
	}
	g := build(1, 1)
	exec := r.instantiate(g)
	r.launch(exec, 1)
	assert.NoError(t, exec.SetKernel(only[graph.KernelNode](t, only[graph.IfNode](t, g).Then()), r.call("digit", x, uint32(2))))
	r.launch(exec, 1)
	assert.NoError(t, exec.Update(build(1, 3)))
	r.launch(exec, 1)
	assert.NoError(t, exec.Update(build(0, 4)))
	r.launch(exec, 1)
	assert.EqualValues(t, 123, r.take(x))
}

func TestGPUConditionalRefusals(t *testing.T) {
	r := onGPU(t)
	x := r.buffer(0)
	r.run(r.capture(func(b *graph.Builder) error {
		return b.If(must(b.NewCondition(1))(t), func(b *graph.Builder) error {
			_, err := core.Alloc[uint32](b.Stream(), 1)
			assert.ErrorIs(t, err, core.ErrCapturing)
			assert.ErrorIs(t, b.Stream().Callback(func() {}), core.ErrCapturing)
			assert.ErrorIs(t, b.Stream().Sync(t.Context()), core.ErrCapturing)
			return r.digit(x, 1)(b)
		})
	}))
	assert.EqualValues(t, 1, r.take(x))

	g := r.graph()
	must(g.NewCondition(0))(t)
	must(g.AddKernel(r.call("nothing")))(t)
	_, err := g.Instantiate(nil)
	var refusal *graph.InstantiateError
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, cuda.GraphInstantiateConditionalHandleUnused, refusal.Reason, err)
}

func TestGPUBodyInvalidated(t *testing.T) {
	for name, spoil := range map[string]func(cuda.Stream) error{
		"alone":          cuda.StreamSynchronize,
		"with the outer": func(cuda.Stream) error { return cuda.CtxSynchronize() },
	} {
		t.Run(name, func(t *testing.T) {
			if !testenv.Isolate(t, gputest.MayLeak) {
				return
			}
			r := onGPU(t)
			x := r.buffer(0)
			_, err := graph.Capture(r.stream, func(b *graph.Builder) error {
				return b.If(must(b.NewCondition(1))(t), func(b *graph.Builder) error {
					assert.NoError(t, r.digit(x, 9)(b))
					assert.Error(t, b.Stream().Do(spoil))
					return nil
				})
			}, nil)
			t.Log(err)
			assert.ErrorIs(t, err, cuda.ErrStreamCaptureInvalidated)
			r.run(r.capture(r.digit(x, 1)))
			assert.EqualValues(t, 1, r.take(x))
			t.Log("waiting for the device afterwards:", r.dev.Sync(t.Context()))
		})
	}
}
