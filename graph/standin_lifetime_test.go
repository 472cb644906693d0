package graph_test

import (
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/hostfn"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// Everything is closed, in each rotation of one order, while launches are held up.
func TestAnyOrderOfClosing(t *testing.T) {
	r, d := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	r.buffer(0)
	for first := range 10 {
		before := d.Live()
		green := must(r.dev.NewGreenContext([]core.SMs{must(r.dev.SMs())(t)}, nil))(t)
		stream, event := must(green.NewStream(nil))(t), must(green.NewEvent(&core.EventOptions{Timing: true}))(t)
		x, lib := must(core.Upload(r.stream, []uint32{0}))(t), must(core.Load(r.code))(t)
		kernel, calls := must(lib.Kernel("digit"))(t), 0
		g := must(graph.Capture(stream, func(*graph.Builder) error {
			return errors.Join(kernel.Launch(stream, one, x, uint32(1)), stream.Callback(func() { calls++ }), stream.Record(event))
		}, nil))(t)
		clone, parent := must(g.Clone())(t), must(graph.New(r.dev))(t)
		must(parent.AddChild(clone))(t)
		exec := must(parent.Instantiate(nil))(t)

		d.PauseAll()
		require.NoError(t, errors.Join(exec.Launch(r.stream), exec.Launch(stream)))
		done := stream.Done()
		closers := []func() error{green.Close, stream.Close, event.Close, x.Close, lib.Close, kernel.Close, g.Close, clone.Close, parent.Close, exec.Close}
		for i := range closers {
			assert.NoError(t, closers[(first+i)%len(closers)]())
		}
		runtime.GC()
		d.ResumeAll()
		require.NoError(t, <-done)
		assert.Equal(t, "11", digits(d))
		assert.Equal(t, 2, calls)
		assert.Empty(t, d.Leaks(before), "starting with closer %d", first)
		assert.Eventually(t, func() bool { return hostfn.Pending() == 0 }, time.Second, time.Millisecond)
	}
}

func TestNodesLetGo(t *testing.T) {
	r, _ := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	spare := r.buffer(0)
	for name, drop := range map[string]func(parent graph.ChildNode, n graph.KernelNode) error{
		"destroy":        func(_ graph.ChildNode, n graph.KernelNode) error { return n.Destroy() },
		"set":            func(_ graph.ChildNode, n graph.KernelNode) error { return n.SetParams(r.call("nothing")) },
		"destroy parent": func(parent graph.ChildNode, _ graph.KernelNode) error { return parent.Destroy() },
		"set parent":     func(parent graph.ChildNode, _ graph.KernelNode) error { return parent.SetChild(r.graph()) },
		"set one argument": func(_ graph.ChildNode, n graph.KernelNode) error {
			p := must(n.Params())(t)
			p.Args[0] = spare
			return n.SetParams(p)
		},
	} {
		w := r.watched(0)
		child := r.kernelGraph(true, r.call("mix", w.Buffer, spare, uint32(1)))
		parent := must(r.graph().AddChild(child))(t)
		n := only[graph.KernelNode](t, must(parent.Child())(t))
		require.NoError(t, errors.Join(w.Close(), child.Close()))
		p := must(n.Params())(t)
		require.NoError(t, n.SetParams(p), "the closed buffer is lent")
		w.assertKept(t, name)
		require.NoError(t, drop(parent, n))
		w.assertFreed(t, name)
		assert.ErrorIs(t, second(r.graph().AddKernel(p)), core.ErrClosed, name)
	}
}

func TestExecLetsGoAfterItsLaunches(t *testing.T) {
	r, d := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	spare, held := r.buffer(0), coretest.Stream(t)
	streams := map[string]*core.Stream{"same": held, "other": coretest.Stream(t), "per thread": r.stream.Context().PerThreadStream()}
	for where, latest := range streams {
		for _, way := range []string{"close", "update", "set"} {
			w, g := r.watched(0), r.graph()
			n := must(g.AddFill(graph.FillParams{Dst: spare}))(t)
			exec := r.instantiate(g)
			require.NoError(t, errors.Join(exec.SetFill(n, graph.FillParams{Dst: w.Buffer}), w.Close()))
			d.Pause(held.Handle())
			require.NoError(t, errors.Join(exec.Launch(held), elsewhere(func() error { return exec.Launch(latest) })))
			require.NoError(t, map[string]func() error{
				"close":  exec.Close,
				"update": func() error { return exec.Update(g) },
				"set":    func() error { return exec.SetFill(n, graph.FillParams{Dst: spare}) },
			}[way]())
			if where != "per thread" { // the stand-in's legacy stream waits only when it is given work
				w.assertKept(t, way+" on "+where)
			}
			d.Resume(held.Handle())
			w.assertFreed(t, way+" on "+where)
		}
	}
}

func TestExecClosedDuringCapture(t *testing.T) {
	r, d := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	w, x := r.watched(0), r.buffer(0)
	g := r.capture(r.digit(w.Buffer, 1))
	exec := r.instantiate(g)
	d.Pause(r.stream.Handle())
	require.NoError(t, errors.Join(exec.Launch(r.stream), g.Close(), w.Close()))
	next := r.capture(func(b *graph.Builder) error {
		err := exec.Close()
		testenv.AwaitBlocked(t) // for the release to find the stream capturing
		return errors.Join(err, r.digit(x, 2)(b))
	})
	w.assertKept(t, "while the launch is pending")
	d.Resume(r.stream.Handle())
	w.assertFreed(t, "after the launch")
	r.run(next)
	assert.Equal(t, "12", digits(d))
}

func TestChangingOnlyNumbersWaitsForNothing(t *testing.T) {
	r, d := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	x := r.buffer(0)
	g := r.capture(r.digit(x, 0))
	n, exec := only[graph.KernelNode](t, g), r.instantiate(g)
	d.Pause(r.stream.Handle())
	d.Forget()
	for i := range uint32(5) {
		require.NoError(t, errors.Join(exec.SetKernel(n, r.call("digit", x, i)), exec.Launch(r.stream)))
	}
	assert.Zero(t, d.Count("cuStreamQuery")+d.Count("cuEventCreate"))
	d.Resume(r.stream.Handle())
	assert.Equal(t, "01234", digits(d))
}

func TestAllocationNodeIsFreedInTheEnd(t *testing.T) {
	r, d := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	g, reader := r.graph(), r.graph()
	alloc := must(g.AddAlloc(graph.AllocParams{Size: 4}))(t)
	memory, out := must(alloc.Buffer())(t), r.buffer(0)
	must(g.AddFill(graph.FillParams{Dst: memory, Value: 7, ElementSize: 4}, alloc))(t)
	must(reader.AddCopy(graph.CopyParams{Dst: out, Src: memory}))(t)
	r.run(g)
	require.NoError(t, g.Close())
	r.run(reader)
	assert.EqualValues(t, 7, r.take(out))
	require.NoError(t, reader.Close())
	assert.Empty(t, d.Live("Outstanding", "Graph"))
}
