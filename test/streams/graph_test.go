package streams

import (
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestGPUGraphs(t *testing.T)     { graphScenarios.onGPU(t) }
func TestStandInGraphs(t *testing.T) { graphScenarios.onStandIn(t) }

// reuseAddress has the stand-in give the next allocation node an earlier one's address, as
// the driver may.
func (r *rig) reuseAddress() {
	if r.fake != nil {
		r.fake.Control("reuse_graph_address")
	}
}

var graphScenarios = scenarios{
	"ABodyLeavesTheOuterStreamAlone": func(r *rig) {
		x := r.upload(r.a, 1)
		for want, inBody := range map[string]func(outer, fork, body *graph.Builder) error{
			"outside a conditional": func(_, _, _ *graph.Builder) error {
				return r.a.Do(func(s cuda.Stream) error { return cuda.MemsetD32Async(x.Ptr(), 7, 1, s) })
			},
			"use the Stream of the body": func(_, _, body *graph.Builder) error {
				late := must(core.Alloc[uint32](r.a, 1))(r.t)
				return errors.Join(late.Fill(body.Stream(), 3), late.Close())
			},
			"join that branch": func(outer, fork, body *graph.Builder) error {
				return errors.Join(outer.Join(fork), x.Fill(body.Stream(), 3))
			},
		} {
			_, err := graph.Capture(r.a, func(b *graph.Builder) error {
				fork := must(b.Fork())(r.t)
				r.ok(x.Fill(fork.Stream(), 2))
				return b.If(must(b.NewCondition(0))(r.t), func(body *graph.Builder) error { return inBody(b, fork, body) })
			}, nil)
			assert.ErrorContains(r.t, err, want)
		}
	},
	"ABodyMayCloseABufferOfAnotherBranch": func(r *rig) {
		y := r.upload(r.a, 0)
		g := coretest.Keep(graph.Capture(r.a, func(b *graph.Builder) error {
			x := must(core.Alloc[uint32](r.a, 1))(r.t)
			r.ok(x.Fill(must(b.Fork())(r.t).Stream(), 2))
			c := must(b.NewCondition(1))(r.t)
			return b.If(c, func(body *graph.Builder) error { return errors.Join(x.Close(), y.Fill(body.Stream(), 3)) })
		}, nil))(r.t)
		r.ok(coretest.Keep(g.Instantiate(nil))(r.t).Launch(r.a))
		assert.Equal(r.t, []uint32{3}, r.read(r.a, y))
	},
	"AFreeNodeComesBeforeInstantiation": func(r *rig) {
		g := coretest.Keep(graph.New(r.dev))(r.t)
		node := must(g.AddAlloc(graph.AllocParams{Size: 4}))(r.t)
		r.ok(must(g.Instantiate(nil))(r.t).Close())
		assert.ErrorContains(r.t, second(g.AddFree(must(node.Buffer())(r.t), node)), "only before it is instantiated")
	},
	"AnExplicitAllocationAtAnEarlierOnesAddress": func(r *rig) {
		g := must(graph.New(r.dev))(r.t)
		first := must(g.AddAlloc(graph.AllocParams{Size: 4}))(r.t)
		free := must(g.AddFree(must(first.Buffer())(r.t), first))(r.t)
		r.reuseAddress()
		next := must(g.AddAlloc(graph.AllocParams{Size: 4}, free))(r.t)
		x := must(core.Reinterpret[uint32](coretest.Keep(must(next.Buffer())(r.t).Retain())(r.t)))(r.t)
		exec := must(g.Instantiate(nil))(r.t)
		r.ok(exec.Launch(r.a), exec.Close(), g.Close())
		r.sync(r.a)
		r.collect()
		r.ok(x.Fill(r.a, 5))
		assert.Equal(r.t, []uint32{5}, r.read(r.a, x))
	},
	"ACapturedAllocationAtAnEarlierOnesAddress": func(r *rig) {
		var x *buffer
		var node graph.AllocNode
		g := coretest.Keep(graph.Capture(r.a, func(b *graph.Builder) error {
			r.ok(must(core.Alloc[uint32](r.a, 1))(r.t).Close())
			r.reuseAddress()
			x = coretest.Keep(core.Alloc[uint32](r.a, 1))(r.t)
			node = must(b.Tail())(r.t)[0].(graph.AllocNode)
			return nil
		}, nil))(r.t)
		r.ok(coretest.Keep(g.Instantiate(nil))(r.t).Launch(r.a))
		r.sameMemory(x, must(core.Reinterpret[uint32](must(node.Buffer())(r.t)))(r.t))
	},
	"ABufferThatItsCaptureFreedTakesNoStream": func(r *rig) {
		var node graph.AllocNode
		coretest.Keep(graph.Capture(r.a, func(b *graph.Builder) error {
			x := must(core.Alloc[uint32](r.a, 1))(r.t)
			node = must(b.Tail())(r.t)[0].(graph.AllocNode)
			return x.Close()
		}, nil))(r.t)
		assert.ErrorIs(r.t, must(node.Buffer())(r.t).SetStream(r.b), core.ErrClosed)
	},
	"AnArgumentEndsWithTheBufferThatItsCaptureFreed": func(r *rig) {
		coretest.Keep(graph.Capture(r.a, func(b *graph.Builder) error {
			x := must(core.Alloc[uint32](r.a, 1))(r.t)
			r.ok(r.mix(r.a, x, x, 0))
			p := must(must(b.LastKernel())(r.t).Params())(r.t)
			r.ok(x.Close())
			assert.ErrorIs(r.t, p.Kernel.Launch(r.a, p.Config, p.Args...), core.ErrClosed)
			return nil
		}, nil))(r.t)
	},
	"ScratchTakenInANestedDoStaysTaken": func(r *rig) {
		var first, again cuda.DevicePtr
		coretest.Keep(graph.Capture(r.a, func(*graph.Builder) error {
			op := must(r.a.Begin())(r.t)
			defer op.End()
			return op.Do(func(cuda.Stream) (err error) {
				r.ok(r.a.Do(func(cuda.Stream) (err error) { first, err = op.Scratch(64); return err }))
				again, err = op.Scratch(64)
				return err
			})
		}, nil))(r.t)
		assert.NotEqual(r.t, first, again)
	},
	"ACopyByTheCPUIsNotPartedFromItsBuffers": func(r *rig) {
		pinned := func() *buffer { return coretest.Keep(core.AllocFrom[uint32](r.a, memory.Pinned(), 1))(r.t) }
		dst, src := pinned(), pinned()
		var node graph.CallbackNode
		g := coretest.Keep(graph.Capture(r.a, func(b *graph.Builder) error {
			r.ok(dst.CopyByCPU(r.a, src))
			node = must(b.Tail())(r.t)[0].(graph.CallbackNode)
			return nil
		}, nil))(r.t)
		p, err := node.Params()
		if !assert.ErrorIs(r.t, err, errors.ErrUnsupported) {
			r.ok(node.SetParams(p))
		}
		r.follows(filling(src, 2), coretest.Keep(g.Instantiate(nil))(r.t).Launch)
		assert.Equal(r.t, []uint32{2}, must(dst.Host())(r.t))
	},
	"ANilNodeIsRefused": func(r *rig) {
		assert.ErrorIs(r.t, second(coretest.Keep(graph.New(r.dev))(r.t).AddEmpty((*graph.KernelNode)(nil))), core.ErrClosed)
	},
}

// The stand-in runs no kernels, so any that takes eight bytes can stand for the launcher.
func TestStandInAGraphThatAKernelLaunches(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		x, y := r.upload(r.a, 1), r.upload(r.a, 1)
		g, launcher := coretest.Keep(graph.New(r.dev))(t), coretest.Keep(graph.New(r.dev))(t)
		fill := must(g.AddFill(graph.FillParams{Dst: x}))(t)
		inner := coretest.Keep(g.Instantiate(&graph.InstantiateOptions{DeviceLaunch: true}))(t)
		must(launcher.AddKernel(graph.KernelParams{Kernel: r.kernels["spin"], Config: one, Args: []any{inner}}))(t)
		outer := coretest.Keep(launcher.Instantiate(nil))(t)
		r.follows(inner.Upload, outer.Launch)
		r.follows(outer.Launch, filling(x, 2))
		r.overlaps(outer.Launch, filling(y, 2))
		r.ok(inner.SetFill(fill, graph.FillParams{Dst: y}))
		r.follows(outer.Launch, filling(y, 2))
	})
}

func TestStandInANodeLendsReadOnlyMemoryAsSuch(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		src := coretest.Keep(memory.Pin(r.a, make([]uint32, 1), &memory.PinOptions{ReadOnly: true}))(t)
		node := must(coretest.Keep(graph.New(r.dev))(t).AddCopy(graph.CopyParams{Dst: r.upload(r.a, 1), Src: src}))(t)
		p := must(node.Params())(t)
		assert.ErrorContains(t, node.SetParams(graph.CopyParams{Dst: p.Src, Src: p.Dst}), "read-only")
	})
}

func TestStandInGraphMemoryComesBack(t *testing.T) {
	onStandIn(t, forgetful, func(r *rig) {
		launch := func(g *graph.Graph, meanwhile func()) {
			exec := must(g.Instantiate(nil))(t)
			r.ok(exec.Launch(r.a))
			r.sync(r.a)
			meanwhile()
			r.ok(exec.Close(), g.Close())
			r.eventually(func() bool { return r.liveCount("Outstanding") == 0 }, "the graph's memory is freed")
		}
		g := must(graph.New(r.dev))(t)
		node := must(g.AddAlloc(graph.AllocParams{Size: 16}))(t)
		launch(g, func() { assert.Error(t, second(g.AddFree(must(node.Buffer())(t), node))) })

		g = must(graph.New(r.dev))(t)
		node = must(g.AddAlloc(graph.AllocParams{Size: 16}))(t)
		free := must(g.AddFree(must(node.Buffer())(t), node))(t)
		r.reuseAddress()
		must(g.AddAlloc(graph.AllocParams{Size: 16}, free))(t)
		launch(g, func() {
			r.ok(g.Close())
			r.collect()
			assert.Equal(t, 1, r.liveCount("Outstanding"), "the executable keeps it")
		})

		for range 4 { // the collector's Close races with the end of the capture, which forks prolong
			launch(must(graph.Capture(r.a, func(b *graph.Builder) error {
				for range 8 {
					must(b.Fork())(t)
				}
				must(core.Alloc[uint32](r.a, 4))(t)
				runtime.GC()
				testenv.AwaitBlocked(t)
				return nil
			}, nil))(t), func() {})
		}
	})
}
