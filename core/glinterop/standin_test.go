package glinterop_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/glinterop"
	"github.com/purecuda/purecuda/core/texture"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/apitest"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

func TestMain(m *testing.M) { gputest.Main(m) }

// rig is the stand-in driver, with its OpenGL context current, and a stream.
type rig struct {
	*standin.Driver
	t      *testing.T
	in     *core.Context
	stream *core.Stream
}

func onStandIn(t *testing.T, opts standin.Options, test func(*rig)) {
	t.Helper()
	if d := standin.Start(t, opts); d != nil {
		runtime.LockOSThread() // until the goroutine ends
		d.Control("gl_current", 1)
		stream := coretest.Stream(t)
		test(&rig{d, t, stream.Context(), stream})
	}
}

var writable = &glinterop.Options{Surface: true}

// buffer has 64 bytes.
func (r *rig) buffer() *glinterop.Resource {
	return coretest.Keep(glinterop.RegisterBuffer(r.in, 64, nil))(r.t)
}

// image is 8x8, with 3 levels.
func (r *rig) image() *glinterop.Resource {
	return coretest.Keep(glinterop.RegisterImage(r.in, 8, glinterop.Texture2D, writable))(r.t)
}

func (r *rig) floats(shared *glinterop.Resource) *core.Buffer[float32] {
	return coretest.Keep(glinterop.Map[float32](r.stream, shared))(r.t)
}

func (r *rig) assertUnmappedOn(stream *core.Stream) {
	r.t.Helper()
	calls := r.Calls("cuGraphicsUnmapResources")
	require.Len(r.t, calls, 1)
	assert.Contains(r.t, calls[0].Detail, fmt.Sprintf("on=%#x", stream.Handle()))
	r.Forget()
}

func failure[T any](_ T, err error) error { return err }

// elsewhere runs fn on a thread with no OpenGL context.
func elsewhere(fn func() error) error {
	result := make(chan error)
	go func() { result <- fn() }()
	return <-result
}

func closeEach(closers ...io.Closer) (err error) {
	for _, closer := range closers {
		err = errors.Join(err, closer.Close())
	}
	return err
}

func TestStandInMapAndUnmap(t *testing.T) {
	onStandIn(t, standin.Options{NeedContext: true}, func(r *rig) {
		shared, other := r.buffer(), coretest.Stream(t)
		assert.ErrorIs(t, shared.Unmap(r.stream), cuda.ErrNotMapped)

		x := r.floats(shared)
		assert.True(t, shared.Mapped())
		assert.Equal(t, 16, x.Len())
		assert.Equal(t, core.Placement{Kind: core.DeviceMemory, Device: r.stream.Device()}, x.Placement())
		assert.ErrorIs(t, failure(glinterop.Map[byte](r.stream, shared)), cuda.ErrAlreadyMapped)
		require.NoError(t, errors.Join(x.Fill(r.stream, 1), coretest.Keep(x.Clone(r.stream))(t).Close()))
		assert.True(t, shared.Mapped(), "a clone is not the mapping")
		require.NoError(t, x.Close())
		assert.False(t, shared.Mapped())
		r.assertUnmappedOn(r.stream)

		x = r.floats(shared)
		require.NoError(t, shared.Unmap(other))
		r.assertUnmappedOn(other)
		assert.ErrorIs(t, x.Fill(r.stream, 1), core.ErrClosed)

		x = r.floats(shared)
		require.NoError(t, shared.Close())
		r.assertUnmappedOn(r.stream)
		assert.Zero(t, x.Len())
		assert.Zero(t, shared.Handle())
		assert.Empty(t, r.Live("Graphics"))
		assert.ErrorIs(t, failure(glinterop.Map[byte](r.stream, shared)), core.ErrClosed)
	})
}

func TestStandInImages(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		shared := r.image()
		array := coretest.Keep(glinterop.MapArray[uint8](r.stream, shared, &glinterop.Part{Level: 1}))(t)
		assert.Equal(t, "array 4x4 of [4]uint8", array.String())
		surface := coretest.Keep(texture.NewSurface(array))(t)
		assert.ErrorContains(t, shared.Unmap(r.stream), "still uses it")
		assert.True(t, shared.Mapped())

		r.Pause(r.stream.Handle())
		require.NoError(t, r.stream.Callback(func() {}))
		require.NoError(t, surface.Close())
		assert.False(t, shared.Mapped(), "unmapping does not wait for the stream")
		r.Resume(r.stream.Handle())

		mipmap := coretest.Keep(glinterop.MapMipmap[uint8](r.stream, shared))(t)
		assert.Equal(t, "mipmap 8x8 of [4]uint8, 3 levels", mipmap.String())
	})
}

func TestStandInAnyOrderOfClosing(t *testing.T) {
	onStandIn(t, standin.Options{Latency: 8 * time.Millisecond}, func(r *rig) {
		random, data := rand.New(rand.NewPCG(1, 2)), coretest.Keep(core.Alloc[uint8](r.stream, 64))(t)
		gputest.Sync(t, r.stream)
		core.SetWarningHandler(func(err error) { t.Error(err) })
		for range 25 {
			stream, buffer, image := coretest.Stream(t), r.buffer(), r.image()
			x := coretest.Keep(glinterop.Map[float32](stream, buffer))(t)
			mipmap := coretest.Keep(glinterop.MapMipmap[uint8](stream, image))(t)
			level := coretest.Keep(mipmap.Level(1))(t)
			all := []io.Closer{
				stream, buffer, image, x, mipmap, level,
				coretest.Keep(x.Retain())(t),
				coretest.Keep(texture.New(texture.Linear[float32]{Buffer: x}, nil))(t),
				coretest.Keep(texture.NewSurface(level))(t),
			}
			require.NoError(t, errors.Join(x.Fill(stream, 1), level.CopyFrom(stream, data)))
			random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
			require.NoError(t, closeEach(all...))
			require.Empty(t, r.Live("Graphics"))
		}
	})
}

func TestStandInWrongThread(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		shared := r.buffer()
		for _, call := range []func() error{
			func() error { return failure(glinterop.Devices()) },
			func() error { return failure(glinterop.RegisterBuffer(r.in, 4, nil)) },
			func() error { return failure(glinterop.Map[byte](r.stream, shared)) },
		} {
			err := elsewhere(call)
			assert.ErrorIs(t, err, cuda.ErrInvalidGraphicsContext)
			assert.ErrorContains(t, err, "runtime.LockOSThread")
		}

		for _, mend := range []func() error{
			func() error { return shared.Unmap(r.stream) },
			func() error { return r.floats(shared).Close() },
			shared.Close,
		} {
			r.Forget()
			assert.ErrorContains(t, elsewhere(r.floats(shared).Close), "another thread")
			assert.Zero(t, r.Count("cuGraphicsUnmapResources"))
			assert.True(t, shared.Mapped())
			require.NoError(t, mend())
			assert.False(t, shared.Mapped())
		}

		idle, mapped, retained := r.buffer(), r.buffer(), r.buffer()
		r.floats(mapped)
		second := coretest.Keep(r.floats(retained).Retain())(t)
		r.Forget()
		assert.ErrorIs(t, elsewhere(idle.Close), cuda.ErrInvalidGraphicsContext)
		assert.ErrorIs(t, elsewhere(func() error { return mapped.Unmap(r.stream) }), cuda.ErrInvalidGraphicsContext)
		assert.ErrorIs(t, elsewhere(mapped.Close), cuda.ErrInvalidGraphicsContext)
		assert.Zero(t, r.Count("cuGraphicsUnmapResources")+r.Count("cuGraphicsUnregisterResource"))
		assert.NoError(t, elsewhere(retained.Close))
		require.NoError(t, closeEach(idle, mapped, second))
		assert.Empty(t, r.Live("Graphics"))
	})
}

func TestStandInWrongThreadWhenTheDriverCannotTell(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		idle, mapped := r.buffer(), r.buffer()
		r.floats(mapped)
		r.FailAlways("cuGLGetDevices", cuda.ErrNotSupported)
		for _, call := range []func() error{func() error { return mapped.Unmap(r.stream) }, mapped.Close, idle.Close} {
			err := elsewhere(call)
			assert.ErrorIs(t, err, cuda.ErrInvalidGraphicsContext)
			assert.ErrorContains(t, err, "on the thread that last mapped or registered it")
		}
		assert.Zero(t, r.Count("cuGraphicsUnmapResources")+r.Count("cuGraphicsUnregisterResource"))
		require.NoError(t, closeEach(idle, mapped))
		assert.Empty(t, r.Live("Graphics"))
	})
}

func TestStandInUnregisteringIsTriedOnce(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		shared := r.buffer()
		r.Fail("cuGLGetDevices", cuda.ErrInvalidGraphicsContext) // the context is not current
		assert.ErrorIs(t, shared.Close(), cuda.ErrInvalidGraphicsContext)
		assert.Zero(t, r.Count("cuGraphicsUnregisterResource"))
		r.Fail("cuGraphicsUnregisterResource", cuda.ErrInvalidGraphicsContext)
		assert.ErrorIs(t, shared.Close(), cuda.ErrInvalidGraphicsContext)
		assert.NoError(t, shared.Close())
		assert.Equal(t, 1, r.Count("cuGraphicsUnregisterResource"))
	})
}

// The wait for the mapping's stream fails, or the one that puts it after another stream.
func TestStandInAFailedWaitUnregistersNothing(t *testing.T) {
	for _, call := range []string{"cuEventQuery", "cuStreamWaitEvent"} {
		t.Run(call, func(t *testing.T) {
			onStandIn(t, standin.Options{}, func(r *rig) {
				shared, other := r.buffer(), coretest.Stream(t)
				x := r.floats(shared)
				r.Pause(other.Handle())
				require.NoError(t, x.Fill(other, 1))
				r.FailAlways(call, standin.Injected)
				assert.ErrorIs(t, shared.Close(), standin.Injected)
				assert.Zero(t, r.Count("cuGraphicsUnregisterResource"))
				r.Heal()
				r.Resume(other.Handle())
				require.NoError(t, shared.Close())
				assert.Empty(t, r.Live("Graphics"))
			})
		})
	}
}

func TestStandInCapture(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		used, unused, idle := r.buffer(), r.buffer(), r.buffer()
		x := r.floats(used)
		r.floats(unused)
		g := coretest.Keep(graph.Capture(r.stream, func(*graph.Builder) error {
			assert.ErrorIs(t, failure(glinterop.Map[byte](r.stream, idle)), core.ErrCapturing)
			assert.ErrorIs(t, used.Unmap(r.stream), core.ErrCapturing)
			return errors.Join(x.Fill(r.stream, 1), x.Close(), unused.Close())
		}, nil))(t)
		assert.Len(t, r.Live("Graphics"), 2, "the end of the capture finishes closing")
		assert.True(t, used.Mapped(), "the graph keeps the mapping")
		require.NoError(t, g.Close())
		assert.False(t, used.Mapped())
	})
}

// Other code captures the stream that the object was mapped on, or another that has used it.
func TestStandInOtherCodesCapture(t *testing.T) {
	for _, name := range []string{"SameStream", "OtherStream"} {
		t.Run(name, func(t *testing.T) {
			onStandIn(t, standin.Options{}, func(r *rig) {
				debug.SetMaxStack(1 << 20) // so that endless retries fail soon
				shared, captured := r.buffer(), r.stream
				if name == "OtherStream" {
					captured = coretest.Stream(t)
				}
				x, handle := r.floats(shared), captured.Handle()
				require.NoError(t, x.Fill(captured, 1))
				require.NoError(t, r.in.Do(func() error { return cuda.StreamBeginCapture(handle, cuda.StreamCaptureModeGlobal) }))
				assert.ErrorIs(t, x.Close(), core.ErrCapturing)
				assert.ErrorIs(t, shared.Close(), core.ErrCapturing)
				assert.True(t, shared.Mapped())
				require.NoError(t, r.in.Do(func() error {
					var g cuda.Graph
					err := cuda.StreamEndCapture(handle, &g)
					return errors.Join(err, cuda.GraphDestroy(g))
				}))
				require.NoError(t, shared.Close())
				assert.Empty(t, r.Live("Graphics"))
			})
		})
	}
}

func TestStandInFlags(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		for want, o := range map[int]glinterop.Options{
			0: {}, 1: {Access: glinterop.ReadOnly}, 6: {Access: glinterop.WriteDiscard, Surface: true}, 8: {Gather: true},
		} {
			r.Forget()
			coretest.Keep(glinterop.RegisterImage(r.in, 8, glinterop.Renderbuffer, &o))(t)
			assert.Equal(t, fmt.Sprint("target=0x8d41 flags=", want), r.Calls("cuGraphicsGLRegisterImage")[0].Detail)
		}
	})
}

func TestStandInAReadOnlyMappingIsNotWritten(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		readOnly := &glinterop.Options{Access: glinterop.ReadOnly}
		buffer := coretest.Keep(glinterop.Map[uint8](r.stream, coretest.Keep(glinterop.RegisterBuffer(r.in, 64, readOnly))(t)))(t)
		assert.ErrorContains(t, buffer.Fill(r.stream, 0), "read-only")

		image := coretest.Keep(glinterop.RegisterImage(r.in, 8, glinterop.Renderbuffer, readOnly))(t)
		array := coretest.Keep(glinterop.MapArray[uint8](r.stream, image, nil))(t)
		pixels := make([]uint8, array.Len())
		assert.NoError(t, array.CopyToHost(r.stream, pixels))
		assert.ErrorContains(t, array.CopyFromHost(r.stream, pixels), "read-only")
	})
}

func TestStandInBadInput(t *testing.T) {
	onStandIn(t, standin.Options{Devices: 2}, func(r *rig) {
		devices, err := glinterop.Devices()
		require.NoError(t, err)
		require.Len(t, devices, 1)
		assert.Equal(t, 1, devices[0].Ordinal())

		buffer, image, far := r.buffer(), r.image(), coretest.Keep(devices[0].NewStream(nil))(t)
		for _, c := range []struct {
			err  error
			want string
		}{
			{failure(glinterop.RegisterBuffer(nil, 4, nil)), "the context is closed or nil"},
			{failure(glinterop.RegisterBuffer(r.in, 0, nil)), "stands for no object"},
			{failure(glinterop.RegisterBuffer(r.in, 4, writable)), "only for images"},
			{failure(glinterop.RegisterBuffer(r.in, 4, &glinterop.Options{Access: 3})), "3 is not an Access"},
			{failure(glinterop.RegisterImage(r.in, 4, 0x0DE0, nil)), "target 0xde0"},
			{failure(glinterop.Map[byte](nil, buffer)), "the stream is closed or nil"},
			{failure(glinterop.Map[byte](r.stream, nil)), "the OpenGL resource is closed or nil"},
			{failure(glinterop.Map[byte](far, buffer)), "is registered with"},
			{failure(glinterop.Map[string](r.stream, buffer)), "Go pointer"},
			{failure(glinterop.Map[[3]float32](r.stream, buffer)), "64 bytes are not a whole number of [3]float32"},
			{failure(glinterop.Map[byte](r.stream, image)), "use MapArray"},
			{failure(glinterop.MapMipmap[byte](r.stream, buffer)), "use Map"},
			{failure(glinterop.MapArray[float32](r.stream, image, nil)), "of type uint8, not float32"},
			{failure(glinterop.MapArray[byte](r.stream, image, &glinterop.Part{Level: 3})), "find layer 0, level 3"},
			{failure(glinterop.MapArray[byte](r.stream, image, &glinterop.Part{Layer: 1 << 32})), "no image has layer"},
		} {
			assert.ErrorContains(t, c.err, c.want)
		}
		assert.False(t, buffer.Mapped() || image.Mapped())
		assert.Equal(t, r.Count("cuGraphicsMapResources"), r.Count("cuGraphicsUnmapResources"))
	})
}

func TestStandInFailures(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		r.FailEach(func() (err error) {
			var buffer, image *glinterop.Resource
			defer func() { err = errors.Join(err, r.Spare(func() error { return closeEach(buffer, image) })) }()
			if buffer, err = glinterop.RegisterBuffer(r.in, 64, nil); err != nil {
				return err
			}
			if image, err = glinterop.RegisterImage(r.in, 8, glinterop.Texture2D, nil); err != nil {
				return err
			}
			x, mapErr := glinterop.Map[float32](r.stream, buffer)
			if err := errors.Join(mapErr, x.Close(), failure(glinterop.MapArray[uint8](r.stream, image, nil))); err != nil {
				return err
			}
			return errors.Join(image.Unmap(r.stream), failure(glinterop.MapMipmap[uint8](r.stream, image)))
		})
	})
}

func TestStandInCloseAfterFault(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		stream, err := r.in.NewStream(nil)
		require.NoError(t, err)
		shared := r.buffer()
		coretest.Keep(glinterop.Map[byte](stream, shared))(t)
		coretest.ExpectFault()
		r.Fault(stream.Handle(), cuda.ErrIllegalAddress)
		assert.ErrorIs(t, shared.Close(), cuda.ErrIllegalAddress)
		assert.Empty(t, r.Live("Graphics"))
		assert.ErrorIs(t, closeEach(stream, r.stream), cuda.ErrIllegalAddress)
	})
}

func TestStandInUnusableReceivers(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		r.Control("gl_everywhere") // the check closes from many goroutines
		apitest.Check(t, func() *glinterop.Resource {
			shared := r.buffer()
			r.floats(shared)
			return shared
		}, apitest.Options{Args: []any{r.stream}})
	})
}
