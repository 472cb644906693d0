package graph_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/gputest"
)

// bothWays runs check on a graph of the same work, captured and explicit.
func bothWays(t *testing.T, check func(t *testing.T, r *rig, captured bool)) {
	t.Helper()
	t.Run("captured", func(t *testing.T) { check(t, onGPU(t), true) })
	t.Run("explicit", func(t *testing.T) { check(t, onGPU(t), false) })
}

// kernelGraph returns a graph with a chain of kernels.
func (r *rig) kernelGraph(captured bool, work ...graph.KernelParams) *graph.Graph {
	r.t.Helper()
	if captured {
		return r.capture(func(*graph.Builder) (err error) {
			for _, p := range work {
				err = errors.Join(err, p.Kernel.Launch(r.stream, p.Config, p.Args...))
			}
			return err
		})
	}
	g := r.graph()
	var after []graph.Node
	for _, p := range work {
		after = []graph.Node{must(g.AddKernel(p, after...))(r.t)}
	}
	return g
}

func TestGPUKernelParams(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig, captured bool) {
		x := r.buffer(0, 0, 0)
		tail := must(x.Slice(1, 3))(t)
		work := r.call("add", tail, uint32(5))
		work.Config = core.LaunchConfig{Grid: core.Dim3{X: 3, Y: 2, Z: 1}, Block: core.Dim3{X: 2, Y: 1, Z: 1}, SharedMemory: 64}
		g := r.kernelGraph(captured, work)
		before := r.instantiate(g)
		n := only[graph.KernelNode](t, g)

		p := must(n.Params())(t)
		assert.Equal(t, work.Config, p.Config)
		assert.Equal(t, work.Kernel.Handle(), p.Kernel.Handle())
		assert.Same(t, r.stream.Context(), p.Context)
		require.Len(t, p.Args, 2)
		buffer, ok := p.Args[0].(*graph.Argument).Buffer()
		assert.True(t, ok)
		assert.Equal(t, tail.Ptr(), buffer.Ptr())
		assert.Equal(t, binary.NativeEndian.AppendUint32(nil, 5), p.Args[1].(*graph.Argument).Bytes())

		p.Args[1] = uint32(100)
		require.NoError(t, n.SetParams(p))
		assert.ErrorContains(t, n.SetParams(r.call("add", x, 1.5)), "argument 2")
		r.run(g)
		r.launch(before, 1)
		assert.Equal(t, []uint32{0, 630, 630}, r.read(x))
	})
}

func TestGPUStructArgument(t *testing.T) {
	type job struct {
		target          cuda.DevicePtr
		amount, padding uint32
	}
	bothWays(t, func(t *testing.T, r *rig, captured bool) {
		x := r.buffer(0)
		g := r.kernelGraph(captured, r.call("job", job{x.Ptr(), 3, 0}))
		n := only[graph.KernelNode](t, g)
		require.NoError(t, n.SetParams(must(n.Params())(t)))
		r.run(g)
		assert.EqualValues(t, 3, r.take(x))
	})
}

func TestGPUClusterNode(t *testing.T) {
	gputest.NeedCapability(t, 9, 0)
	shaped := func(r *rig, out core.Memory, grid, cluster int) graph.KernelParams {
		p := r.call("shape", out)
		p.Config = core.LaunchConfig{Grid: core.Dim3{X: grid}, Block: core.Dim3{X: 32}, Cluster: core.Dim3{X: cluster}}
		return p
	}
	// Each case is the grid and cluster at first, and after a change.
	for _, c := range [][4]int{{3, 2, 3, 2}, {3, 2, 5, 2}, {3, 2, 3, 3}, {3, 2, 5, 0}, {5, 0, 3, 4}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			bothWays(t, func(t *testing.T, r *rig, captured bool) {
				out := r.buffer(0, 0, 0)
				want := func(grid, cluster int) []uint32 {
					return []uint32{uint32(grid * max(cluster, 1)), 32, uint32(max(cluster, 1))}
				}
				g := r.kernelGraph(captured, shaped(r, out, c[0], c[1]))
				n := only[graph.KernelNode](t, g)
				config := must(n.Params())(t).Config
				assert.Equal(t, c[:2], []int{config.Grid.X, config.Cluster.X}, "as read")
				exec := r.instantiate(g)
				r.launch(exec, 1)
				assert.Equal(t, want(c[0], c[1]), r.read(out), "as made")

				if err := exec.SetKernel(n, shaped(r, out, c[2], c[3])); c[1] != c[3] {
					assert.ErrorContains(t, err, "keeps its cluster")
				} else if assert.NoError(t, err) {
					r.launch(exec, 1)
					assert.Equal(t, want(c[2], c[3]), r.read(out), "changed in the executable")
				}
				require.NoError(t, n.SetParams(shaped(r, out, c[2], c[3])))
				r.run(g)
				assert.Equal(t, want(c[2], c[3]), r.read(out), "changed in the graph")
			})
		})
	}
}

// census has every block read how many have run, which needs a cooperative launch.
const censusSource = `
#include <cooperative_groups.h>
extern "C" __global__ void census(unsigned *total, unsigned *seen) {
	auto grid = cooperative_groups::this_grid();
	if (!grid.is_valid()) return;
	if (threadIdx.x == 0) atomicAdd(total, 1);
	grid.sync();
	if (threadIdx.x == 0) seen[blockIdx.x] = *(volatile unsigned *)total;
}`

func TestGPUCooperativeNode(t *testing.T) {
	census := coretest.Kernel(t, censusSource, "census")
	bothWays(t, func(t *testing.T, r *rig, captured bool) {
		total, seen := r.buffer(0), r.buffer(make([]uint32, 8)...)
		p := graph.KernelParams{Kernel: census, Args: []any{total, seen}}
		p.Config = core.LaunchConfig{Grid: core.Dim3{X: 8}, Block: core.Dim3{X: 64}, Cooperative: true}
		g := r.kernelGraph(captured, p)
		n, exec := only[graph.KernelNode](t, g), r.instantiate(g)
		assert.True(t, must(n.Params())(t).Config.Cooperative)
		r.launch(exec, 1)
		assert.Equal(t, slices.Repeat([]uint32{8}, 8), r.read(seen))

		p.Config.Grid.X = 4
		require.NoError(t, exec.SetKernel(n, p))
		r.launch(exec, 1)
		assert.Equal(t, []uint32{12, 12, 12, 12, 8, 8, 8, 8}, r.read(seen), "changed in the executable")

		p.Config.Grid.X = 2
		require.NoError(t, n.SetParams(p))
		r.run(g)
		assert.Equal(t, []uint32{14, 14, 12}, r.read(seen)[:3], "changed in the graph")

		p.Config.Cooperative = false
		require.NoError(t, n.SetParams(p))
		assert.False(t, must(n.Params())(t).Config.Cooperative)
	})
}

func TestGPUPriorityNode(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig, captured bool) {
		x := r.buffer(0)
		p := r.call("digit", x, uint32(1))
		p.Config.Priority = -1
		g := r.kernelGraph(captured, p)
		assert.Equal(t, -1, must(only[graph.KernelNode](t, g).Params())(t).Config.Priority)
		r.launch(coretest.Keep(g.Instantiate(&graph.InstantiateOptions{NodePriority: true, Upload: r.stream}))(t), 2)
		assert.EqualValues(t, 11, r.take(x))
	})
}

func TestGPUProgrammaticEdge(t *testing.T) {
	gputest.NeedCapability(t, 9, 0)
	bothWays(t, func(t *testing.T, r *rig, captured bool) {
		state := r.buffer(0, 0, 0)
		consumer := r.call("consumer", state)
		consumer.Config.ProgrammaticDependency = true
		g := r.kernelGraph(captured, r.call("producer", state), consumer)
		edges := all(g.Edges())(t)
		require.Len(t, edges, 1)
		e := edges[0]
		assert.True(t, e.Programmatic)
		p := must(e.To.(graph.KernelNode).Params())(t)
		assert.True(t, p.Config.ProgrammaticDependency)
		assert.Equal(t, "consumer", p.Kernel.Name())
		r.run(g)
		assert.Equal(t, []uint32{1, 1, 11}, r.read(state), "the consumer starts early")

		r.take(state)
		require.NoError(t, errors.Join(g.RemoveEdge(e), g.AddEdge(graph.Edge{From: e.From, To: e.To})))
		r.run(g)
		assert.Equal(t, []uint32{1, 0, 10}, r.read(state), "the consumer waits")
	})
}

func TestGPUCopyAndFillParams(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig, captured bool) {
		x, y, z := r.buffer(0, 0, 0), r.buffer(0, 0), r.buffer(0, 0)
		tail := must(x.Slice(1, 3))(t)
		var g *graph.Graph
		if captured {
			g = r.capture(func(*graph.Builder) error {
				return errors.Join(tail.Fill(r.stream, 0x01020304), y.CopyFrom(r.stream, tail))
			})
		} else {
			g = r.graph()
			must(g.AddCopy(graph.CopyParams{Dst: y, Src: tail}, must(g.AddFill(graph.FillParams{Dst: tail, Value: 0x01020304, ElementSize: 4}))(t)))(t)
		}
		exec := r.instantiate(g)
		r.launch(exec, 1)
		assert.Equal(t, []uint32{0x01020304, 0x01020304}, r.read(y))

		fillNode, copyNode := only[graph.FillNode](t, g), only[graph.CopyNode](t, g)
		fill, copying := must(fillNode.Params())(t), must(copyNode.Params())(t)
		assert.Equal(t, []any{tail.Ptr(), 8, uint32(0x01020304), 4}, []any{fill.Dst.AsBytes().Ptr(), fill.Dst.AsBytes().Len(), fill.Value, fill.ElementSize})
		assert.Equal(t, []any{y.Ptr(), tail.Ptr(), 8}, []any{copying.Dst.AsBytes().Ptr(), copying.Src.AsBytes().Ptr(), copying.Src.AsBytes().Len()})

		fill.Value, copying.Dst = 5, z
		assert.NoError(t, exec.SetFill(fillNode, fill))
		assert.NoError(t, exec.SetCopy(copyNode, copying))
		r.launch(exec, 1)
		assert.Equal(t, []uint32{5, 5}, r.read(z), "changed in the executable")

		fill.Value = 6
		assert.NoError(t, fillNode.SetParams(fill))
		assert.NoError(t, copyNode.SetParams(copying))
		r.run(g)
		assert.Equal(t, []uint32{6, 6}, r.read(z), "changed in the graph")
		assert.Equal(t, []uint32{0, 6, 6}, r.read(x))
	})
}

func TestGPUFillRectangle(t *testing.T) {
	r := onGPU(t)
	x, g := r.buffer(make([]uint32, 8)...), r.graph()
	n := must(g.AddFill(graph.FillParams{Dst: x, Value: 0x0102, ElementSize: 2, Width: 3, Pitch: 12}))(t)
	r.run(g)
	assert.Equal(t, []uint32{0x01020102, 0x0102, 0, 0x01020102, 0x0102, 0, 0x01020102, 0x0102}, r.read(x))
	p := must(n.Params())(t)
	assert.Equal(t, []int{3, 12, 30}, []int{p.Width, p.Pitch, p.Dst.AsBytes().Len()})
}

func TestGPUEventAndCallbackNodes(t *testing.T) {
	r := onGPU(t)
	timed := &core.EventOptions{Timing: true}
	start, first, second, third, idle := r.event(timed), r.event(timed), r.event(timed), r.event(timed), r.event(nil)
	var log []int
	note := func(i int) graph.CallbackParams { return graph.CallbackParams{Func: func() { log = append(log, i) }} }
	g := r.graph()
	wait := must(g.AddWait(start))(t)
	callback := must(g.AddCallback(note(1), wait))(t)
	record := must(g.AddRecord(first, callback))(t)
	require.NoError(t, r.stream.Record(start))
	exec := r.instantiate(g)
	r.launch(exec, 1)

	assert.NoError(t, errors.Join(exec.SetCallback(callback, note(2)), exec.SetRecord(record, second), exec.SetWait(wait, idle)))
	r.launch(exec, 1)
	assert.NoError(t, errors.Join(callback.SetParams(note(3)), record.SetEvent(third), wait.SetEvent(idle)))
	r.run(g)
	assert.Equal(t, []int{1, 2, 3}, log)
	assert.Positive(t, must(first.Since(start))(t))
	assert.Positive(t, must(second.Since(first))(t))
	assert.Positive(t, must(must(record.Event())(t).Since(second))(t))
	assert.Equal(t, idle.Handle(), must(wait.Event())(t).Handle())
}

func TestGPUEditTopology(t *testing.T) {
	r := onGPU(t)
	x, g := r.buffer(0), r.capture(func(*graph.Builder) error { return nil })
	a := must(g.AddKernel(r.call("digit", x, uint32(1))))(t)
	b := must(g.AddKernel(r.call("digit", x, uint32(2)), a, a))(t)
	c := must(g.AddKernel(r.call("digit", x, uint32(3)), b))(t)
	assert.ElementsMatch(t, []graph.Node{a, b, c}, all(g.Nodes())(t))
	assert.ElementsMatch(t, []graph.Edge{{From: a, To: b}, {From: b, To: c}}, all(g.Edges())(t))
	assert.Error(t, g.AddEdge(graph.Edge{From: a, To: b}))

	require.NoError(t, errors.Join(g.RemoveEdge(graph.Edge{From: a, To: b}), g.AddEdge(graph.Edge{From: c, To: a})))
	r.run(g)
	assert.EqualValues(t, 231, r.take(x))

	require.NoError(t, errors.Join(c.Destroy(), c.Destroy()))
	assert.Empty(t, all(g.Edges())(t))
	require.NoError(t, g.AddEdge(graph.Edge{From: b, To: a}))
	r.run(g)
	assert.EqualValues(t, 21, r.take(x))

	if err := g.AddEdge(graph.Edge{From: a, To: b}); err != nil {
		t.Log("the driver refuses a cycle at once:", err)
		return
	}
	_, err := g.Instantiate(nil)
	var refusal *graph.InstantiateError
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, cuda.GraphInstantiateInvalidStructure, refusal.Reason, err)
}

func TestGPUChildAndClone(t *testing.T) {
	r := onGPU(t)
	x, g := r.buffer(0), r.graph()
	n := must(g.AddChild(r.capture(r.digit(x, 1))))(t)
	clone, exec, old := coretest.Keep(g.Clone())(t), r.instantiate(g), must(n.Child())(t)
	assert.NoError(t, exec.SetChild(n, r.capture(r.digit(x, 2))))
	assert.NoError(t, n.SetChild(r.kernelGraph(false, r.call("digit", x, uint32(3)), r.call("digit", x, uint32(4)))))
	_, err := old.Nodes()
	assert.ErrorIs(t, err, core.ErrClosed)
	must(g.AddChild(g, n))(t)
	r.run(clone)
	r.launch(exec, 1)
	r.run(g)
	assert.EqualValues(t, 123434, r.take(x))
}

func TestGPULargeGraph(t *testing.T) {
	const size = 10_000
	r := onGPU(t)
	x, g := r.buffer(0), r.graph()
	root, work := must(g.AddEmpty())(t), r.call("add", x, uint32(1))
	nodes := make([]graph.Node, size)
	for i := range nodes {
		nodes[i] = must(g.AddKernel(work, root))(t)
	}
	t.Log("adding a kernel node needs a current context:", graph.NeedsContext())
	sink := must(g.AddEmpty(nodes...))(t)
	assert.Len(t, must(root.Successors())(t), size)
	assert.Len(t, must(sink.Predecessors())(t), size)
	assert.Len(t, all(g.Edges())(t), 2*size)
	r.run(r.kernelGraph(false, slices.Repeat([]graph.KernelParams{work}, size)...))
	assert.EqualValues(t, size, r.take(x))
}

func TestGPUWriteDOT(t *testing.T) {
	r := onGPU(t)
	g := r.capture(r.digit(r.buffer(0), 1))
	var brief, verbose bytes.Buffer
	require.NoError(t, errors.Join(g.WriteDOT(&brief, 0), g.WriteDOT(&verbose, cuda.GraphDebugDotFlagsVerbose)))
	assert.Contains(t, brief.String(), "digraph")
	assert.Contains(t, brief.String(), "digit")
	assert.Greater(t, verbose.Len(), brief.Len())
}

func TestGPUIDs(t *testing.T) {
	r := onGPU(t)
	g := r.graph()
	a, b := must(g.AddEmpty())(t), must(g.AddEmpty())(t)
	if !must(core.CUDAVersion())(t).AtLeast(13, 1) {
		_, err := g.ID()
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		return
	}
	assert.NotEqual(t, must(g.ID())(t), must(r.graph().ID())(t))
	assert.NotEqual(t, must(r.instantiate(g).ID())(t), must(r.instantiate(g).ID())(t))
	assert.NotEqual(t, must(a.ID())(t), must(b.ID())(t))
	assert.NotEqual(t, must(a.ToolsID())(t), must(b.ToolsID())(t))
}
