package graph_test

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

var modes = map[string]graph.Mode{"relaxed": graph.Relaxed, "threadlocal": graph.ThreadLocal, "global": graph.Global}

// elsewhere runs fn on a thread that the caller is not on.
func elsewhere(fn func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	done := make(chan error)
	go func() { done <- fn() }()
	return <-done
}

func TestGPUCaptureOrdinaryCalls(t *testing.T) {
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			r := onGPU(t)
			x, y := r.buffer(1, 2), r.buffer(0, 0)
			add := must(r.lib.Kernel("add"))(t) // first loaded in the capture
			defer add.Close()
			start, stop := r.event(&core.EventOptions{Timing: true}), r.event(&core.EventOptions{Timing: true})
			var calls atomic.Int32
			s := r.stream
			g := coretest.Keep(graph.Capture(s, func(*graph.Builder) error {
				assert.True(t, s.Capturing())
				return errors.Join(
					s.Record(start),
					y.Fill(s, 7),
					add.Launch(s, core.Grid1D(2, 2), x, uint32(10)),
					elsewhere(func() error { return r.kernel("mix").Launch(s, core.Grid1D(2, 2), y, x, uint32(100)) }),
					x.CopyFrom(s, y),
					s.Callback(func() { calls.Add(1) }),
					s.Record(stop))
			}, &graph.CaptureOptions{Mode: mode}))(t)

			assert.False(t, s.Capturing())
			assert.Equal(t, []uint32{1, 2}, r.read(x), "nothing runs in a capture")
			r.launch(r.instantiate(g), 2)
			assert.Equal(t, []uint32{1421, 1424}, r.read(x))
			assert.EqualValues(t, 2, calls.Load())
			assert.Positive(t, must(stop.Since(start))(t))
		})
	}
}

func TestGPUCaptureEmpty(t *testing.T) {
	r := onGPU(t)
	g := r.capture(func(*graph.Builder) error { return nil })
	assert.Empty(t, all(g.Nodes())(t))
	assert.Empty(t, all(g.Edges())(t))
	r.run(g)
}

func TestGPUCaptureForkAndJoin(t *testing.T) {
	r := onGPU(t)
	x, y, z := r.buffer(0), r.buffer(0), r.buffer(0)
	other, forked := coretest.Stream(t), r.event(nil)
	var first, joined []graph.Node
	g := r.capture(func(b *graph.Builder) error {
		require.NoError(t, r.digit(x, 1)(b))
		first = must(b.Tail())(t)
		assert.Equal(t, first, []graph.Node{must(b.LastKernel())(t)})
		left := must(b.Fork())(t)
		require.NoError(t, errors.Join(
			y.CopyFrom(left.Stream(), x), r.digit(y, 2)(left),
			r.stream.Record(forked), other.Wait(forked), z.CopyFrom(other, x), r.digit(z, 3)(b.On(other)),
			b.Join(left, b.On(other))))
		joined = must(b.Tail())(t)
		_, err := b.LastKernel()
		assert.ErrorContains(t, err, "right after a launch")
		require.NoError(t, r.kernel("mix").Launch(r.stream, one, x, y, uint32(100)))
		return r.digit(z, 4)(must(b.Fork())(t)) // joined by the end of the capture
	})
	assert.False(t, other.Capturing())
	require.Len(t, first, 1)
	assert.GreaterOrEqual(t, len(joined), 2)
	assert.GreaterOrEqual(t, len(must(first[0].Successors())(t)), 2)
	r.run(g)
	assert.Equal(t, []uint32{112, 12, 134}, []uint32{r.take(x), r.take(y), r.take(z)})
}

func TestGPUCaptureWaitsForOutsideEvent(t *testing.T) {
	r := onGPU(t)
	x, ready, other := r.buffer(0), r.event(nil), coretest.Stream(t)
	g := r.capture(func(b *graph.Builder) error { return errors.Join(r.stream.Wait(ready), r.digit(x, 2)(b)) })
	assert.Equal(t, ready.Handle(), must(only[graph.WaitNode](t, g).Event())(t).Handle())
	exec := r.instantiate(g)
	require.NoError(t, exec.Upload(r.stream))
	gputest.Sync(t, r.stream)
	resume := gputest.Pause(t, other)
	require.NoError(t, errors.Join(r.kernel("digit").Launch(other, one, x, uint32(1)), other.Record(ready), exec.Launch(r.stream)))
	resume()
	assert.EqualValues(t, 12, r.take(x))
}

func TestGPUCaptureEndsCleanly(t *testing.T) {
	failure := errors.New("changed my mind")
	for name, leave := range map[string]func() error{"error": func() error { return failure }, "panic": func() error { panic(failure) }} {
		for _, inBody := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/body=", inBody), func(t *testing.T) {
				if inBody && !testenv.Isolate(t) {
					return
				}
				r := onGPU(t)
				x, other := r.buffer(0), coretest.Stream(t)
				var err error
				work := func(b *graph.Builder) error {
					assert.NoError(t, errors.Join(r.digit(x, 9)(b), other.WaitStream(b.Stream()), r.digit(x, 9)(b.On(other))))
					return leave()
				}
				func() {
					defer func() {
						if value := recover(); value != nil {
							err = value.(error)
						}
					}()
					_, err = graph.Capture(r.stream, func(b *graph.Builder) error {
						if inBody {
							return b.If(must(b.NewCondition(1))(t), work)
						}
						return work(b)
					}, nil)
				}()
				assert.ErrorIs(t, err, failure)
				require.NoError(t, r.kernel("digit").Launch(other, one, x, uint32(1)))
				gputest.Sync(t, other)
				r.run(r.capture(r.digit(x, 2)))
				assert.EqualValues(t, 12, r.take(x))
				assert.NoError(t, r.dev.Sync(t.Context()))
			})
		}
	}
}

func TestGPUCaptureRefusesWithoutHarm(t *testing.T) {
	r := onGPU(t)
	x, event := r.buffer(0), r.event(nil)
	exec := r.instantiate(r.capture(r.digit(x, 9)))
	s := r.stream
	g := r.capture(func(b *graph.Builder) error {
		require.NoError(t, errors.Join(r.digit(x, 1)(b), s.Record(event)))
		_, upload := core.Upload(s, []uint32{1})
		_, nested := graph.Capture(s, r.digit(x, 9), nil)
		_, query := s.Query()
		_, unfinished := must(b.Tail())(t)[0].Graph().Instantiate(nil)
		for name, err := range map[string]error{
			"from a slice": x.CopyFromHost(s, []uint32{1}), "to a slice": x.CopyToHost(s, []uint32{1}), "upload": upload,
			"sync": s.Sync(t.Context()), "query": query, "event": event.Sync(t.Context()), "device": r.dev.Sync(t.Context()),
			"nested": nested, "launch": exec.Launch(s), "unfinished": unfinished,
		} {
			assert.ErrorIs(t, err, core.ErrCapturing, name)
		}
		assert.ErrorContains(t, r.kernel("digit").Launch(s, one, x, 1.0), "argument 2")
		return r.digit(x, 2)(b)
	})
	r.run(g)
	assert.EqualValues(t, 12, r.take(x))
}

func TestGPUCaptureSurvivesOtherGoroutines(t *testing.T) {
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			if !testenv.Isolate(t) {
				return
			}
			r := onGPU(t)
			x, other := r.buffer(0), coretest.Stream(t)
			doomed := r.buffer(1)
			unpooled := coretest.Keep(core.AllocFrom[uint32](r.stream, r.dev.UnpooledMemory(), 1))(t)
			old := r.capture(r.digit(x, 9))
			oldExec := r.instantiate(old)
			r.launch(oldExec, 1)
			r.take(x)
			chores := map[string]func() error{
				"close a buffer of the stream": doomed.Close,
				"close unpooled memory":        unpooled.Close,
				"close a graph":                func() error { return errors.Join(oldExec.Close(), old.Close()) },
				"allocate": func() error {
					b, err := core.Upload(other, []uint32{1})
					c, err2 := core.AllocFrom[uint32](other, r.dev.UnpooledMemory(), 1)
					return errors.Join(err, err2, b.Close(), c.Close(), other.Sync(t.Context()))
				},
				"compile": func() error {
					lib, err := jit.Build(t.Context(), r.dev, `extern "C" __global__ void fresh() {}`, nil)
					k, err2 := lib.Kernel("fresh")
					return errors.Join(err, err2, k.Launch(other, one), k.Close(), lib.Close())
				},
				"build and launch a graph": func() error {
					g, err := graph.New(r.dev)
					_, err2 := g.AddKernel(r.call("nothing"))
					exec, err3 := g.Instantiate(nil)
					return errors.Join(err, err2, err3, exec.Launch(other), exec.Close(), g.Close())
				},
				"graph memory": func() error {
					_, err := graph.MemoryOf(r.dev).Usage()
					return errors.Join(err, graph.MemoryOf(r.dev).Trim())
				},
			}
			g := coretest.Keep(graph.Capture(r.stream, func(b *graph.Builder) error {
				require.NoError(t, r.digit(x, 1)(b))
				for name, chore := range chores {
					assert.NoError(t, elsewhere(chore), name)
					_, err := b.Tail()
					require.NoError(t, err, "the capture after: %s", name)
				}
				return r.digit(x, 2)(b)
			}, &graph.CaptureOptions{Mode: mode}))(t)
			assert.Len(t, all(g.Nodes())(t), 2)
			r.run(g)
			assert.EqualValues(t, 12, r.take(x))
		})
	}
}

func TestGPUCaptureFromManyGoroutines(t *testing.T) {
	r := onGPU(t)
	x, add := r.buffer(0), r.kernel("add")
	g := r.capture(func(b *graph.Builder) error {
		var wg sync.WaitGroup
		for i := range 8 {
			wg.Go(func() {
				mine := b
				if i%2 == 0 {
					fork, err := b.Fork()
					assert.NoError(t, err)
					mine = fork
				}
				for range 25 {
					assert.NoError(t, add.Launch(mine.Stream(), one, x, uint32(1)))
				}
			})
		}
		wg.Wait()
		return nil
	})
	r.run(g)
	assert.EqualValues(t, 200, r.take(x))
}

func TestGPUCaptureOtherCode(t *testing.T) {
	r := onGPU(t)
	w, bare := r.watched(0), r.buffer(0)
	g := r.capture(func(*graph.Builder) error {
		return r.stream.Do(func(s cuda.Stream) error {
			return errors.Join(cuda.MemsetD32Async(w.Ptr(), 0x01020304, 1, s), cuda.MemcpyAsync(bare.Ptr(), w.Ptr(), 4, s))
		}, w.Buffer)
	})
	require.NoError(t, w.Close())
	w.assertKept(t, "while the graph is open")
	assert.EqualValues(t, 0x01020304, must(only[graph.FillNode](t, g).Params())(t).Value)
	_, err := only[graph.CopyNode](t, g).Params()
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	r.run(g)
	assert.EqualValues(t, 0x01020304, r.take(bare))
	require.NoError(t, g.Close())
	w.assertFreed(t, "after the graph is closed")
}

func TestGPUCaptureInvalidated(t *testing.T) {
	if !testenv.Isolate(t) {
		return
	}
	r := onGPU(t)
	x := r.buffer(0)
	_, err := graph.Capture(r.stream, func(b *graph.Builder) error {
		scratch := coretest.Keep(core.Alloc[uint32](r.stream, 1))(t)
		assert.NoError(t, r.digit(scratch, 9)(must(b.Fork())(t)))
		assert.Error(t, r.stream.Do(cuda.StreamSynchronize))
		return nil
	}, nil)
	assert.ErrorIs(t, err, cuda.ErrStreamCaptureInvalidated)
	r.run(r.capture(r.digit(x, 1)))
	assert.EqualValues(t, 1, r.take(x))
}

func TestGPUCaptureEmbed(t *testing.T) {
	r := onGPU(t)
	x := r.buffer(0)
	inner := r.capture(r.digit(x, 2))
	middle := r.capture(func(b *graph.Builder) error { return errors.Join(b.AddChild(inner), r.digit(x, 3)(b)) })
	g := r.capture(func(b *graph.Builder) error {
		return errors.Join(r.digit(x, 1)(b), b.AddChild(middle), r.digit(x, 4)(b))
	})
	require.NoError(t, errors.Join(inner.Close(), middle.Close()))
	r.run(g)
	assert.EqualValues(t, 1234, r.take(x))

	nested := must(only[graph.ChildNode](t, must(only[graph.ChildNode](t, g).Child())(t)).Child())(t)
	kernel := only[graph.KernelNode](t, nested)
	p := must(kernel.Params())(t)
	require.Len(t, p.Args, 2)
	p.Args[1] = uint32(7)
	require.NoError(t, kernel.SetParams(p))
	r.run(g)
	assert.EqualValues(t, 1734, r.take(x))
}
