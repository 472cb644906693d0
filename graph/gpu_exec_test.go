package graph_test

import (
	"errors"
	"runtime"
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
	"github.com/purecuda/purecuda/internal/hostfn"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestGPUUpdate(t *testing.T) {
	r := onGPU(t)
	x := r.buffer(0)
	exec := r.instantiate(r.capture(r.digit(x, 1)))
	r.launch(exec, 1)
	require.NoError(t, exec.Update(r.kernelGraph(false, r.call("digit", x, uint32(2)))))
	r.launch(exec, 1)

	var refusal *graph.UpdateError
	err := exec.Update(r.kernelGraph(true, r.call("nothing"), r.call("nothing")))
	assert.ErrorIs(t, err, cuda.ErrGraphExecUpdateFailure)
	if assert.ErrorAs(t, err, &refusal) {
		assert.Equal(t, cuda.GraphExecUpdateErrorTopologyChanged, refusal.Reason)
	}
	other := r.graph()
	callback := must(other.AddCallback(graph.CallbackParams{Func: func() {}}))(t)
	if assert.ErrorAs(t, exec.Update(other), &refusal) {
		assert.Equal(t, cuda.GraphExecUpdateErrorNodeTypeChanged, refusal.Reason)
		assert.True(t, refusal.Node == callback, "the node at fault is %#v", refusal.Node)
	}
	r.launch(exec, 1)
	assert.EqualValues(t, 122, r.take(x))
}

func TestGPUSetKernelAndEnable(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig, captured bool) {
		x := r.buffer(0)
		g := r.kernelGraph(captured, r.call("digit", x, uint32(1)))
		n, exec := only[graph.KernelNode](t, g), r.instantiate(g)
		require.NoError(t, exec.Launch(r.stream))
		require.NoError(t, exec.SetKernel(n, r.call("add", x, uint32(2))))
		require.NoError(t, exec.Launch(r.stream))
		require.NoError(t, exec.SetEnabled(n, false))
		assert.False(t, must(exec.Enabled(n))(t))
		require.NoError(t, exec.Launch(r.stream))
		require.NoError(t, exec.SetEnabled(n, true))
		assert.True(t, must(exec.Enabled(n))(t))
		require.NoError(t, exec.Launch(r.stream))
		r.run(g)
		assert.EqualValues(t, 51, r.take(x))
	})
}

func TestGPULaunchAllocatesNothing(t *testing.T) {
	r := onGPU(t)
	x := r.buffer(0)
	exec := r.instantiate(r.kernelGraph(true, r.call("add", x, uint32(1))))
	failures := 0
	assert.Zero(t, testing.AllocsPerRun(200, func() {
		if exec.Launch(r.stream) != nil {
			failures++
		}
	}))
	assert.Zero(t, failures)
	assert.EqualValues(t, 201, r.take(x))
}

func TestGPULaunchFromManyGoroutines(t *testing.T) {
	r := onGPU(t)
	x, same := r.buffer(0), r.buffer(1)
	// mix is not atomic, so launches that overlapped would lose counts.
	exec := r.instantiate(r.kernelGraph(true, r.call("mix", x, same, uint32(1))))
	gputest.Sync(t, r.stream)
	streams := []*core.Stream{r.stream.Context().LegacyStream(), r.stream.Context().PerThreadStream(), coretest.Stream(t), coretest.Stream(t)}
	var wg sync.WaitGroup
	for _, stream := range streams {
		wg.Go(func() {
			for range 50 {
				assert.NoError(t, exec.Launch(stream))
			}
		})
	}
	wg.Wait()
	require.NoError(t, r.dev.Sync(t.Context()))
	assert.EqualValues(t, 200, r.take(x))
}

func TestGPUCallbackPanic(t *testing.T) {
	r := onGPU(t)
	exec := r.instantiate(r.capture(func(*graph.Builder) error { return r.stream.Callback(func() { panic("boom") }) }))
	other := coretest.Stream(t)
	require.NoError(t, exec.Launch(other))
	var failure *core.PanicError
	require.ErrorAs(t, other.Sync(t.Context()), &failure)
	assert.Equal(t, "boom", failure.Value)
	gputest.Sync(t, r.stream)
}

func TestGPUKeepsWhatItUses(t *testing.T) {
	derive := map[string]func(r *rig, g *graph.Graph) *graph.Graph{
		"itself": func(_ *rig, g *graph.Graph) *graph.Graph { return g },
		"clone":  func(r *rig, g *graph.Graph) *graph.Graph { return must(g.Clone())(r.t) },
		"child": func(r *rig, g *graph.Graph) *graph.Graph {
			return must(graph.Capture(r.stream, func(b *graph.Builder) error { return b.AddChild(g) }, nil))(r.t)
		},
	}
	for name, derive := range derive {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, r *rig, captured bool) {
				callbacks := hostfn.Pending()
				total, step, event := r.buffer(0), r.watched(3), must(r.dev.NewEvent(&core.EventOptions{Timing: true}))(t)
				lib := must(core.Load(r.code))(t)
				mix := must(lib.Kernel("mix"))(t)
				var calls atomic.Int32
				count := func() { calls.Add(1) }
				var g *graph.Graph
				if captured {
					g = r.capture(func(*graph.Builder) error {
						return errors.Join(mix.Launch(r.stream, one, total, step.Buffer, uint32(1)), r.stream.Callback(count), r.stream.Record(event))
					})
				} else {
					g = r.graph()
					kernel := must(g.AddKernel(graph.KernelParams{Kernel: mix, Config: one, Args: []any{total, step.Buffer, uint32(1)}}))(t)
					must(g.AddRecord(event, must(g.AddCallback(graph.CallbackParams{Func: count}, kernel))(t)))(t)
				}
				derived := derive(r, g)
				require.NoError(t, errors.Join(step.Close(), event.Close(), mix.Close(), lib.Close()))
				if derived != g {
					require.NoError(t, g.Close())
				}
				exec := r.instantiate(derived)
				require.NoError(t, derived.Close())
				runtime.GC()
				for range 16 {
					r.buffer(0xdead)
				}
				r.launch(exec, 100)
				assert.EqualValues(t, 300, r.take(total))
				assert.EqualValues(t, 100, calls.Load())
				step.assertKept(t, "while the executable is open")
				require.NoError(t, exec.Close())
				step.assertFreed(t, "after the executable is closed")
				assert.Eventually(t, func() bool { return hostfn.Pending() <= callbacks }, 5*time.Second, time.Millisecond)
			})
		})
	}
}

// Each way of letting go happens while a launch is held up on one stream, and a
// later one is waiting behind it on another.
func TestGPUKeepsThroughLaunchesInFlight(t *testing.T) {
	for _, way := range []string{"close", "update", "set"} {
		t.Run(way, func(t *testing.T) {
			if !testenv.Isolate(t) {
				return
			}
			r := onGPU(t)
			total, spare, step, paused := r.buffer(0), r.buffer(100), r.watched(3), coretest.Stream(t)
			g := r.kernelGraph(false, r.call("mix", total, spare, uint32(1)))
			n, exec := only[graph.KernelNode](t, g), r.instantiate(g)
			require.NoError(t, errors.Join(exec.SetKernel(n, r.call("mix", total, step.Buffer, uint32(1))), step.Close()))
			r.launch(exec, 1)

			resume := gputest.Pause(t, paused)
			var blocked atomic.Bool
			rescue := time.AfterFunc(3*time.Second, func() { blocked.Store(true); resume() })
			require.NoError(t, errors.Join(exec.Launch(paused), exec.Launch(r.stream)))
			time.Sleep(20 * time.Millisecond)
			assert.False(t, must(r.stream.Query())(t), "a launch waits for the one before it on another stream")
			assert.False(t, blocked.Load(), "the driver's launch waited for the paused stream")
			switch way {
			case "close":
				assert.NoError(t, exec.Close())
			case "update":
				assert.NoError(t, exec.Update(g))
			case "set":
				assert.NoError(t, exec.SetKernel(n, r.call("mix", total, spare, uint32(1))))
			}
			if assert.True(t, rescue.Stop(), "the driver waited for the paused stream") {
				step.assertKept(t, "while launches are pending")
			}
			resume()
			step.assertFreed(t, "after the launches")
			assert.EqualValues(t, 9, r.take(total))
		})
	}
}

func TestGPUGreenContext(t *testing.T) {
	gputest.NeedDriver(t, 12, 5)
	if !testenv.Isolate(t) {
		return
	}
	bothWays(t, func(t *testing.T, r *rig, captured bool) {
		x, y := r.buffer(0), r.buffer(0)
		gputest.Sync(t, r.stream)
		green := coretest.Keep(r.dev.NewGreenContext([]core.SMs{must(r.dev.SMs())(t)}, nil))(t)
		stream := coretest.Keep(green.NewStream(nil))(t)
		var g *graph.Graph
		if captured {
			g = coretest.Keep(graph.Capture(stream, func(b *graph.Builder) error {
				return errors.Join(x.Fill(stream, 1), r.digit(x, 2)(b), y.CopyFrom(stream, x))
			}, nil))(t)
		} else {
			g = coretest.Keep(graph.New(green))(t)
			fill := must(g.AddFill(graph.FillParams{Dst: x, Value: 1, ElementSize: 4}))(t)
			must(g.AddCopy(graph.CopyParams{Dst: y, Src: x}, must(g.AddKernel(r.call("digit", x, uint32(2)), fill))(t)))(t)
		}
		require.NoError(t, green.Close())
		n, exec := only[graph.KernelNode](t, g), r.instantiate(g)
		require.NoError(t, errors.Join(exec.SetKernel(n, r.call("digit", x, uint32(3))), exec.Launch(stream)))
		gputest.Sync(t, stream)
		assert.EqualValues(t, 13, r.take(y))
	})
}

const launcherSource = `
extern "C" __device__ int cudaGraphLaunch(void *graph, void *stream);
extern "C" __global__ void launcher(void *graph) { cudaGraphLaunch(graph, (void *)0x0100000000000000); } // a tail launch`

func TestGPUDeviceLaunch(t *testing.T) {
	if !testenv.Isolate(t) {
		return
	}
	r := onGPU(t)
	x := r.buffer(0)
	options := &graph.InstantiateOptions{DeviceLaunch: true, Upload: r.stream}
	inner := coretest.Keep(r.capture(r.digit(x, 2)).Instantiate(options))(t)
	r.launch(inner, 1)
	assert.EqualValues(t, 2, r.take(x), "launched from the host")

	hosted := r.graph()
	callback := must(hosted.AddCallback(graph.CallbackParams{Func: func() {}}, must(hosted.AddKernel(r.call("nothing")))(t)))(t)
	_, err := hosted.Instantiate(options)
	if refusal := new(graph.InstantiateError); assert.ErrorAs(t, err, &refusal) {
		assert.Equal(t, cuda.GraphInstantiateNodeOperationNotSupported, refusal.Reason, err)
		assert.True(t, refusal.Node == callback, "the node at fault is %#v", refusal.Node)
	}

	launcher := graph.KernelParams{Kernel: coretest.Kernel(t, launcherSource, "launcher"), Config: one, Args: []any{inner}}
	outer := coretest.Keep(r.kernelGraph(false, r.call("digit", x, uint32(1)), launcher).Instantiate(options))(t)
	require.NoError(t, inner.Close())
	r.launch(outer, 1)
	assert.EqualValues(t, 12, r.take(x), "launched from the device")
}
