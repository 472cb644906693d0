package graph_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

// onStandin is onGPU for the stand-in driver. It returns nil in the parent process.
func onStandin(t *testing.T, options standin.Options) (*rig, *standin.Driver) {
	t.Helper()
	d := standin.Start(t, options)
	if d == nil {
		return nil, nil
	}
	return newRig(t, must(core.NewObjectCode(standin.PTX(
		standin.Entry("nothing"), standin.Entry("shape", 8), standin.Entry("digit", 8, 4),
		standin.Entry("choose", 8, 8), standin.Entry("mix", 8, 8, 4))))(t)), d
}

// digits returns what the launches of digit since the last call would spell.
func digits(d *standin.Driver) (spelt string) {
	for _, launch := range d.Launches() {
		if launch.Kernel == "digit" {
			spelt += fmt.Sprint(binary.NativeEndian.Uint32(launch.Args[1]))
		}
	}
	d.Forget()
	return spelt
}

var drivers = map[string]standin.Options{
	"13.2":          {},
	"12.4":          {Version: 12040},
	"needs context": {NeedContext: true},
}

func TestRandomGraphs(t *testing.T) {
	for name, options := range drivers {
		t.Run(name, func(t *testing.T) {
			if r, _ := onStandin(t, options); r != nil {
				checkRandomGraphs(r, ifStep)
			}
		})
	}
}

func TestStylesMix(t *testing.T) {
	for name, options := range drivers {
		t.Run(name, func(t *testing.T) {
			r, d := onStandin(t, options)
			if r == nil {
				return
			}
			x := r.buffer(0)
			var last []graph.Node
			g := r.capture(func(b *graph.Builder) error {
				err := errors.Join(r.digit(x, 1)(b), b.While(must(b.NewCondition(1))(t), func(b *graph.Builder) error {
					return errors.Join(b.AddChild(r.kernelGraph(false, r.call("digit", x, uint32(2)))), b.If(must(b.NewCondition(0))(t), r.digit(x, 9)))
				}))
				last = must(b.Tail())(t)
				return err
			})
			require.Equal(t, []graph.Node{only[graph.WhileNode](t, g)}, last)
			n := must(g.AddKernel(r.call("digit", x, uint32(3)), last...))(t)
			exec := r.instantiate(g)
			r.launch(exec, 1)
			assert.Equal(t, "123", digits(d))

			p := must(n.Params())(t)
			p.Args[1] = uint32(4)
			require.NoError(t, exec.SetKernel(n, p))
			r.launch(exec, 1)
			require.NoError(t, errors.Join(exec.Update(g), exec.SetEnabled(n, false)))
			r.launch(exec, 1)
			assert.Equal(t, "12412", digits(d))
		})
	}
}

func TestKernelNodesAreAddedWithoutEnteringTheContext(t *testing.T) {
	for name, want := range map[string]int{"13.2": 100, "needs context": 500} {
		t.Run(name, func(t *testing.T) {
			r, d := onStandin(t, drivers[name])
			if r == nil {
				return
			}
			g, work := r.graph(), r.call("digit", r.buffer(0), uint32(1))
			last := must(g.AddKernel(work))(t)
			d.Forget()
			for range 100 {
				last = must(g.AddKernel(work, last))(t)
			}
			assert.Equal(t, want, d.Count(""))
			// A node and its holds, and what the race detector takes from the pools.
			assert.LessOrEqual(t, testing.AllocsPerRun(1000, func() { last, _ = g.AddKernel(work, last) }), 5.0)
		})
	}
}

func TestLaunchIsOneCallAndNoAllocation(t *testing.T) {
	r, d := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	exec := r.instantiate(r.kernelGraph(true, r.call("nothing")))
	d.Forget()
	assert.Zero(t, testing.AllocsPerRun(100, func() { _ = exec.Launch(r.stream) }))
	assert.Equal(t, 101, d.Count(""))
	assert.Len(t, d.Launches(), 101)
}

func TestOldDriver(t *testing.T) {
	r, _ := onStandin(t, standin.Options{Version: 12040})
	if r == nil {
		return
	}
	g := r.graph()
	c := must(g.NewCondition(0))(t)
	for version, err := range map[string][]error{
		"12.8": {second(g.AddIfElse(c)), second(g.AddSwitch(c, 1))},
		"13.0": {second(g.AddAlloc(graph.AllocParams{Size: 1, Placement: core.Placement{Kind: core.ManagedMemory}}))},
		"13.1": {second(g.ID()), second(must(g.AddIf(c))(t).ToolsID()), second(r.instantiate(r.graph()).ID())},
	} {
		for _, err := range err {
			assert.ErrorIs(t, err, errors.ErrUnsupported)
			assert.ErrorContains(t, err, version)
		}
	}
}

func second[T any](_ T, err error) error { return err }

func TestTwoDevices(t *testing.T) {
	r, _ := onStandin(t, standin.Options{Devices: 2})
	if r == nil {
		return
	}
	peer := must(core.GetDevice(1))(t)
	far := coretest.Keep(peer.NewStream(nil))(t)
	g := r.capture(func(*graph.Builder) error {
		return errors.Join(far.WaitStream(r.stream), r.kernel("nothing").Launch(far, one))
	})
	n := only[graph.KernelNode](t, g)
	require.NoError(t, n.SetParams(r.call("nothing")))
	assert.Same(t, far.Context(), must(n.Params())(t).Context, "a change keeps the context")
	assert.Same(t, far.Context(), must(only[graph.KernelNode](t, coretest.Keep(g.Clone())(t)).Params())(t).Context)

	want := graph.AllocParams{Size: 8, Placement: core.Placement{Kind: core.DeviceMemory, Device: r.dev}, Peers: []*core.Device{peer}}
	alloc := must(g.AddAlloc(graph.AllocParams{Size: 8, Peers: []*core.Device{r.dev, peer, peer}}))(t)
	assert.Equal(t, want, must(alloc.Params())(t))
}

func TestKernelAttributes(t *testing.T) {
	r, d := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	clustered := func(grid, cluster int) graph.KernelParams {
		p := r.call("nothing")
		p.Config.Grid.X, p.Config.Cluster.X = grid, cluster
		return p
	}
	g := r.graph()
	n := must(g.AddKernel(clustered(3, 2)))(t)
	exec := r.instantiate(g)
	assert.ErrorIs(t, second(g.AddKernel(clustered(1, 64))), cuda.ErrInvalidClusterSize)
	assert.ErrorIs(t, n.SetParams(clustered(1, 64)), cuda.ErrInvalidClusterSize)
	assert.Equal(t, core.Dim3{X: 3, Y: 1, Z: 1}, must(only[graph.KernelNode](t, g).Params())(t).Config.Grid, "refusals change nothing")

	assert.NoError(t, exec.SetKernel(n, clustered(5, 2)))
	assert.ErrorContains(t, exec.SetKernel(n, clustered(3, 3)), "keeps its cluster")
	require.NoError(t, n.SetParams(clustered(3, 3)))
	assert.ErrorContains(t, exec.SetKernel(n, clustered(3, 3)), "keeps its cluster", "the executable still has the old one")
	require.NoError(t, exec.Update(g))
	assert.NoError(t, exec.SetKernel(n, clustered(5, 3)))
	r.launch(exec, 1)
	launch := d.Launches()[0]
	assert.Equal(t, [][3]int{{15, 1, 1}, {3, 1, 1}}, [][3]int{launch.Grid, launch.Attributes[cuda.LaunchAttributeClusterDimension]})
}

func TestGraphMemory(t *testing.T) {
	r, d := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	resource := graph.MemoryOf(r.dev)
	assert.ErrorContains(t, second(core.AllocFrom[uint32](r.stream, resource, 1)), "being captured")
	var kept *core.Buffer[uint32]
	g := r.capture(func(b *graph.Builder) error {
		kept = must(core.AllocFrom[uint32](r.stream, resource, 2))(t)
		scratch := must(core.Alloc[uint32](r.stream, 2))(t)
		second := must(scratch.Retain())(t)
		child := must(graph.Capture(coretest.Stream(t), func(b *graph.Builder) error { return scratch.Fill(b.Stream(), 7) }, nil))(t)
		return errors.Join(b.AddChild(child), kept.CopyFrom(r.stream, second), child.Close(), second.Close(), scratch.Close())
	})
	assert.Equal(t, must(only[graph.CopyNode](t, g).Params())(t).Src.AsBytes().Ptr(), must(only[graph.FreeNode](t, g).Buffer())(t).Ptr())

	exec := r.instantiate(g)
	r.launch(exec, 1)
	assert.Equal(t, []uint32{7, 7}, r.read(kept))
	assert.Equal(t, graph.MemoryUsage{Used: 8, PeakUsed: 8, Reserved: 2 << 20, PeakReserved: 2 << 20}, must(resource.Usage())(t))
	assert.ErrorContains(t, exec.Launch(r.stream), "AutoFree")
	assert.ErrorContains(t, second(g.Instantiate(nil)), "one executable at a time")
	require.NoError(t, errors.Join(exec.Close(), kept.Close()))

	exec = coretest.Keep(g.Instantiate(&graph.InstantiateOptions{AutoFree: true}))(t)
	require.NoError(t, g.Close())
	r.launch(exec, 2)
	require.NoError(t, errors.Join(exec.Close(), resource.Trim(), resource.ResetPeaks()))
	assert.Eventually(t, func() bool { return len(d.Live("Outstanding", "Graph")) == 0 }, 10*time.Second, time.Millisecond)
}

func TestWriteDOT(t *testing.T) {
	r, _ := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	dir := t.TempDir() + "/a dossier é"
	require.NoError(t, os.Mkdir(dir, 0o700))
	t.Setenv("TMPDIR", dir)
	var text bytes.Buffer
	require.NoError(t, r.graph().WriteDOT(&text, cuda.GraphDebugDotFlagsVerbose|cuda.GraphDebugDotFlagsRuntimeTypes))
	assert.Equal(t, "digraph flags3 {}\n", text.String())
	assert.ErrorIs(t, r.graph().WriteDOT((*os.File)(nil), 0), os.ErrInvalid)
	assert.Empty(t, must(os.ReadDir(dir))(t))
}

func TestConcurrentUse(t *testing.T) {
	r, _ := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	x, a, b := r.buffer(0), r.graph(), r.graph()
	var calls atomic.Int32
	count := graph.CallbackParams{Func: func() { calls.Add(1) }}
	source := r.graph()
	callback, work := must(source.AddCallback(count))(t), r.call("digit", x, uint32(1))
	exec := r.instantiate(source)
	var wg sync.WaitGroup
	for _, pair := range [][2]*graph.Graph{{a, b}, {b, a}, {a, a}, {b, b}} {
		stream := coretest.Stream(t)
		wg.Go(func() {
			for range 20 {
				child, err := pair[0].AddChild(pair[1])
				kernel, err2 := pair[0].AddKernel(work, child)
				captured, err3 := graph.Capture(stream, func(c *graph.Builder) error { return c.AddChild(source) }, nil)
				assert.NoError(t, errors.Join(err, err2, err3, child.Destroy(), kernel.Destroy(),
					exec.Launch(stream), exec.SetCallback(callback, count), exec.Update(source), captured.Close()))
			}
		})
	}
	wg.Wait()
	require.NoError(t, r.dev.Sync(t.Context()))
	assert.EqualValues(t, 80, calls.Load())
}
