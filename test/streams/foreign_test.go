package streams

import (
	"context"
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/core/texture"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestGPUForeignCaptures(t *testing.T)     { foreignScenarios.onGPU(t) }
func TestStandInForeignCaptures(t *testing.T) { foreignScenarios.onStandIn(t) }

// foreignStream returns a stream that other code made, which lasts as the test does.
func (r *rig) foreignStream() (handle cuda.Stream) {
	r.ok(r.a.Context().Do(func() error { return cuda.StreamCreate(&handle, uint32(cuda.StreamNonBlocking)) }))
	return handle
}

// foreignCapture is another library's capture in global mode, on a thread of its
// own. It checks that this survives during, and then runs the graph.
func (r *rig) foreignCapture(stream cuda.Stream, during func()) {
	r.t.Helper()
	primary, step := r.a.Context().Handle(), make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		step <- errors.Join(cuda.CtxPushCurrent(primary), cuda.StreamBeginCapture(stream, cuda.StreamCaptureModeGlobal))
		<-step
		var g cuda.Graph
		var exec cuda.GraphExec
		err := cuda.StreamEndCapture(stream, &g)
		if err == nil {
			err = errors.Join(cuda.GraphInstantiateWithParams(&exec, g, new(cuda.GraphInstantiateParams)), cuda.GraphLaunch(exec, stream),
				cuda.StreamSynchronize(stream), cuda.GraphExecDestroy(exec), cuda.GraphDestroy(g))
		}
		step <- errors.Join(err, cuda.CtxPopCurrent(new(cuda.Context)))
	}()
	r.ok(<-step)
	defer func() {
		step <- nil
		assert.NoError(r.t, <-step, "the capture has survived")
	}()
	during()
}

var foreignScenarios = scenarios{
	"OnAStreamThatIsNotKnownHere": func(r *rig) {
		live := core.TrackResources()
		r.foreignCapture(r.foreignStream(), func() {
			before := live.Count()
			s, lib := must(r.dev.NewStream(nil))(r.t), must(core.Load(r.code))(r.t)
			x, event := must(core.Upload(s, make([]uint32, 1<<20)))(r.t), must(r.dev.NewEvent(nil))(r.t)
			spin := must(lib.Kernel("spin"))(r.t)
			r.ok(spin.Launch(s, one, int64(0)), x.Fill(r.b, 1), s.Record(event), event.Sync(r.t.Context()), <-s.Done(), second(s.Query()))
			assertAll(r.t, 1, r.read(s, x))
			r.ok(x.Close(), event.Close(), spin.Close(), lib.Close(), s.Sync(r.t.Context()), s.Close())
			r.eventually(func() bool { return live.Count() <= before }, "all is freed")
			testenv.AwaitBlocked(r.t) // for the library to be unloaded
		})
	},
	"OnABorrowedStream": func(r *rig) {
		handle := r.foreignStream()
		borrowed := coretest.Keep(core.BorrowStream(handle, nil))(r.t)
		x, y, pending := r.upload(borrowed, 1), r.upload(r.a, 0), r.upload(r.a, 0)
		closed := must(core.Upload(borrowed, []uint32{2}))(r.t)
		exported := must(must(tensor.Of(x))(r.t).ToDLPack(&tensor.Streams{Consumer: borrowed}))(r.t)
		r.sync(r.a)
		resume := r.pause(r.b)
		r.ok(pending.Fill(r.b, 3))
		r.foreignCapture(handle, func() {
			assert.True(r.t, borrowed.Capturing())
			for i, err := range []error{
				x.CopyFromHost(borrowed, []uint32{9}), x.CopyToHost(borrowed, []uint32{9}), second(core.Alloc[byte](borrowed, 1)),
				second(core.AllocFrom[byte](borrowed, r.dev.UnpooledMemory(), 1)),
				borrowed.Sync(r.t.Context()), second(borrowed.Query()), borrowed.Callback(func() {}), r.a.WaitStream(borrowed),
				y.CopyFrom(borrowed, pending), r.dev.Sync(r.t.Context()),
			} {
				assert.ErrorIs(r.t, err, core.ErrCapturing, i)
			}
			exported.Delete()
			r.ok(closed.Close(), y.CopyFrom(borrowed, x))
			assert.Equal(r.t, []uint32{0, 1}, append(r.read(r.a, y), r.read(r.a, x)...), "the copy is recorded, and not made")
			testenv.AwaitBlocked(r.t) // for the deleter
			resume()
		})
		assert.Equal(r.t, []uint32{1}, r.read(borrowed, y))
	},
	"BesideOtherWaiters": func(r *rig) {
		r.foreignCapture(r.a.Handle(), func() {
			refused := func(wait func(context.Context) error) func() {
				return func() {
					for i := 0; i < 5000 && assert.ErrorIs(r.t, wait(context.Background()), core.ErrCapturing); i++ {
					}
				}
			}
			r.returns(refused(r.dev.Sync), refused(r.dev.Sync), refused(r.a.Sync))
		})
	},
	"OnAGreenStream": func(r *rig) {
		green := r.greenStreams(1)[0]
		r.foreignCapture(green.Handle(), func() {
			assert.ErrorIs(r.t, r.dev.Sync(r.t.Context()), core.ErrCapturing)
			assert.ErrorIs(r.t, green.Context().Sync(r.t.Context()), core.ErrCapturing)
		})
	},
	"OnAStreamWhoseHandleWasGivenOut": func(r *rig) {
		x, y := r.upload(r.a, 1), r.upload(r.a, 0)
		r.ok(y.CopyFrom(r.b, x)) // after which r.a would record an event for each operation
		r.sync(r.a, r.b)
		r.foreignCapture(r.a.Handle(), func() {
			r.ok(x.Fill(r.a, 2), y.CopyFrom(r.b, x))
			assert.Equal(r.t, []uint32{1}, r.read(r.b, y), "the other stream is not drawn into the capture")
			assert.ErrorIs(r.t, x.CopyFromHost(r.a, []uint32{9}), core.ErrCapturing)
			assert.ErrorIs(r.t, r.a.Sync(r.t.Context()), core.ErrCapturing)
		})
		assert.Equal(r.t, []uint32{2}, r.read(r.a, x))
	},
	"ABlockingStreamGuardsTheLegacyOne": func(r *rig) {
		blocking, legacy := coretest.Keep(r.dev.NewStream(&core.StreamOptions{Blocking: true}))(r.t), r.a.Context().LegacyStream()
		x, y, closed := r.upload(r.a, 0), r.upload(legacy, 0), must(core.Alloc[byte](legacy, 1))(r.t)
		g := coretest.Keep(graph.Capture(blocking, func(*graph.Builder) error {
			for i, err := range []error{y.Fill(legacy, 1), legacy.Sync(r.t.Context()), second(legacy.Query()), second(core.Alloc[byte](legacy, 1))} {
				assert.ErrorIs(r.t, err, core.ErrCapturing, i)
			}
			r.ok(closed.Close(), y.Fill(r.b, 2))
			return x.Fill(blocking, 3)
		}, nil))(r.t)
		r.ok(coretest.Keep(g.Instantiate(nil))(r.t).Launch(r.a))
		assert.Equal(r.t, []uint32{3, 2}, append(r.read(legacy, x), r.read(legacy, y)...))
	},
}

func TestStandInBorrowAGreenStreamOnCUDA12(t *testing.T) {
	onStandIn(t, standin.Options{Version: 12080}, orderScenarios["DefaultAndGreenStreams"])
}

func TestStandInAnArrayOutlivesACopyInAnotherContext(t *testing.T) {
	onStandIn(t, standin.Options{Env: []string{gputest.MayLeak}}, func(r *rig) {
		var handle cuda.Stream
		r.ok(r.a.Context().Do(func() error {
			c := new(cuda.Context)
			return errors.Join(cuda.CtxCreateV2(c, 0, r.dev.Handle()), cuda.StreamCreate(&handle, uint32(cuda.StreamNonBlocking)), cuda.CtxPopCurrent(c))
		}))
		other, x := coretest.Keep(core.BorrowStream(handle, nil))(t), r.upload(r.a, 1)
		array := must(texture.NewArray[uint32](r.dev, texture.Shape{Width: 1}, nil))(t)
		resume := r.pause(other)
		r.ok(array.CopyFrom(other, x), array.Close())
		testenv.AwaitBlocked(t)
		assert.Zero(t, r.fake.Count("cuArrayDestroy"))
		resume()
		r.eventually(func() bool { return r.fake.Count("cuArrayDestroy") == 1 }, "the array is destroyed")
	})
}
