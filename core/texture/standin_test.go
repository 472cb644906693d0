package texture_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/texture"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/apitest"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

// rig is the stand-in driver and a stream on its first device.
type rig struct {
	*standin.Driver
	t      *testing.T
	in     *core.Context
	stream *core.Stream
}

func onStandIn(t *testing.T, opts standin.Options, test func(*rig)) {
	t.Helper()
	if d := standin.Start(t, opts); d != nil {
		stream := coretest.Stream(t)
		test(&rig{d, t, stream.Context(), stream})
	}
}

var (
	square   = size(8, 8, 0)
	writable = &arrayOptions{Surface: true}
	objects  = []string{"Array", "Mipmap", "Texture", "Surface"}
)

func (r *rig) array() *texture.Array[float32] {
	return coretest.Keep(texture.NewArray[float32](r.in, square, writable))(r.t)
}

func (r *rig) mipmap() *texture.Mipmap[float32] {
	return coretest.Keep(texture.NewMipmap[float32](r.in, square, 4, writable))(r.t)
}

func (r *rig) floats(n int) *core.Buffer[float32] {
	return coretest.Keep(core.Alloc[float32](r.stream, n))(r.t)
}

// kernel takes a texture and a surface.
func (r *rig) kernel() *core.Kernel {
	code, err := core.NewObjectCode(standin.PTX(standin.Entry("use", 8, 8)))
	require.NoError(r.t, err)
	return gputest.KernelOf(r.t, coretest.Keep(core.Load(code))(r.t), "use")
}

func (r *rig) awaitNone(kinds ...string) {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return len(r.Live(kinds...)) == 0 }, 30*time.Second, time.Millisecond, kinds)
}

func TestStandInCopies(t *testing.T) {
	onStandIn(t, standin.Options{NeedContext: true, Version: 12040}, func(r *rig) {
		checkCopies(t, r.stream)
		checkLevels(t, r.stream)
		r.SetLatency(5 * time.Millisecond)
		checkHostBuffers(t, r.stream)
	})
}

func checkCancelledCopies(t *testing.T, stream *core.Stream, pause func() (resume func())) {
	array := coretest.Keep(texture.NewArray[uint8](stream.Context(), size(4, 0, 0), nil))(t)
	pixels, unwritten := []uint8{1, 2, 3, 4}, make([]uint8, 4)
	require.NoError(t, array.CopyFromHostContext(t.Context(), stream, pixels))
	require.NoError(t, array.CopyToHost(stream, make([]uint8, 4))) // the driver loads its copy kernels now
	resume := pause()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, array.CopyToHostContext(ctx, stream, unwritten), context.DeadlineExceeded)
	assert.ErrorIs(t, array.CopyFromHostContext(ctx, stream, unwritten), context.DeadlineExceeded)
	resume()
	got := make([]uint8, 4)
	require.NoError(t, array.CopyToHostContext(t.Context(), stream, got))
	assert.Equal(t, pixels, got)
	assert.Equal(t, make([]uint8, 4), unwritten)
}

func TestGPUCancelledCopies(t *testing.T) {
	stream := coretest.Stream(t)
	checkCancelledCopies(t, stream, func() func() { return gputest.Pause(t, stream) })
}

func TestStandInCancelledCopies(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		checkCancelledCopies(t, r.stream, func() func() { r.Pause(r.stream.Handle()); return func() { r.Resume(r.stream.Handle()) } })
	})
}

func TestStandInArguments(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		kernel, array, one := r.kernel(), r.array(), core.Grid1D(1, 1)
		tex, surface := coretest.Keep(texture.New(array, nil))(t), coretest.Keep(texture.NewSurface(array))(t)
		require.NoError(t, kernel.Launch(r.stream, one, tex, surface))
		assert.Equal(t, []standin.Bytes{
			binary.NativeEndian.AppendUint64(nil, uint64(tex.Handle())),
			binary.NativeEndian.AppendUint64(nil, uint64(surface.Handle())),
		}, r.Launches()[0].Args)

		assert.Error(t, kernel.Launch(r.stream, one, array, surface), "an array is no argument")
		require.NoError(t, tex.Close())
		assert.Zero(t, tex.Handle())
		assert.ErrorIs(t, kernel.Launch(r.stream, one, tex, surface), core.ErrClosed)
	})
}

func TestStandInCloseWhileQueued(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		kernel, other, random := r.kernel(), coretest.Stream(t), seeded(0)
		for range 8 {
			mipmap, buffer, array := r.mipmap(), r.floats(64), r.array()
			level := coretest.Keep(mipmap.Level(1))(t)
			surface := coretest.Keep(texture.NewSurface(level))(t)
			overBuffer := coretest.Keep(texture.New(texture.Linear[float32]{Buffer: buffer}, nil))(t)
			all := []io.Closer{mipmap, buffer, array, level, surface, overBuffer}
			random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })

			// The buffer is freed in the order of r.stream, which is idle.
			r.Pause(other.Handle())
			require.NoError(t, array.CopyFrom(other, buffer))
			require.NoError(t, kernel.Launch(other, core.Grid1D(1, 1), overBuffer, surface))
			require.NoError(t, closeEach(all...))
			assert.Len(t, r.Live(objects...), 4)
			r.Resume(other.Handle())
			r.awaitNone(append(objects, "Memory")...)
		}
	})
}

type countingOwner struct{ atomic.Int32 }

func (c *countingOwner) Close() error {
	c.Add(1)
	return nil
}

func TestStandInBorrow(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		lender, owner := r.array(), new(countingOwner)
		_, err := texture.BorrowArray[uint8](r.in, lender.Handle(), owner)
		assert.ErrorContains(t, err, "its channels are of type float32, not uint8")
		_, err = texture.BorrowArray[uint8](r.in, 0, owner)
		assert.ErrorIs(t, err, cuda.ErrInvalidHandle)
		_, err = texture.BorrowMipmap[uint8](r.in, 0, owner)
		assert.ErrorIs(t, err, cuda.ErrInvalidHandle)

		borrowed := coretest.Keep(texture.BorrowArray[float32](r.in, lender.Handle(), owner))(t)
		surface := coretest.Keep(texture.NewSurface(borrowed))(t)
		r.Pause(r.stream.Handle())
		require.NoError(t, errors.Join(borrowed.CopyTo(r.stream, r.floats(64)), borrowed.Close(), surface.Close()))
		assert.Zero(t, owner.Load())
		r.Resume(r.stream.Handle())
		require.Eventually(t, func() bool { return owner.Load() == 1 }, 30*time.Second, time.Millisecond)
		assert.Len(t, r.Live("Array"), 1)

		var normalized cuda.Array
		require.NoError(t, r.in.Do(func() error {
			return cuda.Array3DCreate(&normalized, &cuda.Array3DDescriptor{Width: 2, Format: cuda.ADFormatUnormInt8x4, NumChannels: 4})
		}))
		colours := coretest.Keep(texture.BorrowArray[uint8](r.in, normalized, nil))(t)
		assert.Equal(t, "array 2 of [4]uint8", colours.String())
		_, err = texture.NewSurface(colours)
		assert.ErrorContains(t, err, "with the Surface option")
	})
}

func TestStandInContexts(t *testing.T) {
	onStandIn(t, standin.Options{Devices: 2, NeedContext: true}, func(r *rig) {
		second, err := core.GetDevice(1)
		require.NoError(t, err)
		all, err := second.SMs()
		require.NoError(t, err)
		green := coretest.Keep(second.NewGreenContext([]core.SMs{all}, nil))(t)
		stream := coretest.Keep(green.NewStream(nil))(t)
		array := coretest.Keep(texture.NewArray[float32](green, square, nil))(t)
		buffer := coretest.Keep(core.Upload(stream, fractions(64)))(t)
		require.NoError(t, green.Close())

		overArray := coretest.Keep(texture.New(array, nil))(t)
		overBuffer := coretest.Keep(texture.New(texture.Linear[float32]{Buffer: buffer}, nil))(t)
		assert.Same(t, second, array.Device())
		require.Len(t, r.Live(objects...), 3)
		for _, h := range r.Live(objects...) {
			assert.Equal(t, 1, h.Device, h)
		}
		require.NoError(t, array.CopyFrom(stream, buffer))
		assert.Equal(t, fractions(64), contents(t, stream, array))
		assert.ErrorContains(t, array.CopyFrom(r.stream, buffer), "a stream of the array's device")

		require.NoError(t, closeEach(stream, buffer, array, overArray, overBuffer))
		r.awaitNone(append(objects, "Green")...)
	})
}

func TestStandInFailures(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		buffer, host := r.floats(16), make([]float32, 16)
		r.FailEach(func() (err error) {
			var made []io.Closer
			keep := func(c io.Closer, failure error) bool {
				made, err = append(made, c), failure
				return err == nil
			}
			defer func() {
				err = errors.Join(err, r.Spare(func() error {
					defer r.awaitNone(objects...)
					return closeEach(made...)
				}))
			}()
			mipmap, err := texture.NewMipmap[float32](r.in, square, 2, writable)
			if !keep(mipmap, err) {
				return err
			}
			level, err := mipmap.Level(1)
			if keep(level, err) && keep(texture.NewSurface(level)) && keep(texture.New(level, nil)) &&
				keep(texture.New(texture.Linear[float32]{Buffer: buffer}, nil)) &&
				keep(texture.NewArray[uint8](r.in, square, nil)) &&
				keep(texture.BorrowArray[float32](r.in, level.Handle(), nil)) &&
				keep(texture.BorrowMipmap[float32](r.in, mipmap.Handle(), nil)) {
				err = errors.Join(level.CopyFromHost(r.stream, host), level.CopyTo(r.stream, buffer), level.CopyToHost(r.stream, host))
			}
			return err
		})

		warnings := make(chan error, 1)
		core.SetWarningHandler(func(err error) { warnings <- err })
		r.Fail("cuArrayDestroy", standin.Injected)
		err := r.array().Close()
		if err == nil {
			err = <-warnings
		}
		assert.ErrorIs(t, err, standin.Injected)
		assert.ErrorContains(t, err, "free array 0x")
	})
}

func TestStandInUnusableReceivers(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		valid, array := apitest.Options{Args: []any{r.stream, r.floats(64), make([]float32, 64)}}, r.array()
		apitest.Check(t, r.array, valid)
		apitest.Check(t, r.mipmap, valid)
		apitest.Check(t, func() *texture.Texture { return coretest.Keep(texture.New(array, nil))(t) }, valid)
		apitest.Check(t, func() *texture.Surface { return coretest.Keep(texture.NewSurface(array))(t) }, valid)
	})
}
