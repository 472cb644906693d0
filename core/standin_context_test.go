package core_test

import (
	"errors"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

func (r *rig) currentContext() (handle cuda.Context) {
	assert.NoError(r.t, cuda.CtxGetCurrent(&handle))
	return handle
}

func TestStandInTwoDevicesFromOneGoroutine(t *testing.T) {
	onStandIn(t, standin.Options{Devices: 2}, func(r *rig) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		streams := []*core.Stream{r.stream, r.newStream(r.device(1))}
		scale := r.kernel("scale")
		for i := range 4 {
			s := streams[i%2]
			r.exercise(s, scale)
			r.eventually(func() bool { return len(r.Live("Memory")) == 1+i*2 }, "only a staging chunk and the earlier rounds' buffers are left")
			before := len(r.Live())
			coretest.Keep(s.Device().NewEvent(nil))(t)
			coretest.Keep(core.Alloc[byte](s, 1))(t)
			coretest.Keep(core.AllocFrom[byte](streams[1-i%2], s.Device().UnpooledMemory(), 1))(t)
			r.newStream(s.Device())
			made := r.Live()[before:]
			assert.Len(t, made, 4)
			for _, h := range made {
				assert.Equal(t, i%2, h.Device, h)
			}
			assert.Zero(t, r.currentContext())
		}

		event := coretest.Keep(r.dev.NewEvent(nil))(t)
		assert.ErrorContains(t, streams[1].Record(event), "another context, on device 0")

		x := coretest.Keep(core.Alloc[float32](streams[1], 2))(t)
		resume := r.stall(streams[1])
		require.NoError(t, x.Fill(streams[1], 5))
		require.NoError(t, r.stream.WaitStream(streams[1]))
		y := r.floats(2)
		require.NoError(t, y.CopyFrom(r.stream, x))
		resume()
		assert.Equal(t, []float32{5, 5}, coretest.Download(t, r.stream, y))
	})
}

func TestStandInCallersContextIsLeftAsFound(t *testing.T) {
	onStandIn(t, standin.Options{Devices: 2, NeedContext: true}, func(r *rig) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		foreign := r.foreignContext()
		require.NoError(t, cuda.CtxPushCurrent(foreign))
		defer func() { assert.NoError(t, cuda.CtxPopCurrent(nil)) }()

		r.exercise(r.newStream(r.device(1)), r.kernel("scale"))
		assert.Equal(t, foreign, r.currentContext())

		outer, inner := r.context(r.dev), r.green()
		assert.ErrorIs(t, outer.Do(func() error {
			assert.PanicsWithValue(t, "inner", func() {
				_ = inner.Do(func() error {
					assert.Equal(t, inner.Handle(), r.currentContext())
					panic("inner")
				})
			})
			assert.Equal(t, outer.Handle(), r.currentContext())
			return assert.AnError
		}), assert.AnError)
		assert.Equal(t, foreign, r.currentContext())

		r.Fail("cuStreamCreateWithPriority", cuda.ErrOutOfMemory)
		assert.ErrorIs(t, failureOf(r.dev.NewStream(nil)), core.ErrOutOfMemory)
		assert.Equal(t, foreign, r.currentContext())
	})
}

func TestStandInDefaultStreamsRunInTheirOwnContext(t *testing.T) {
	onStandIn(t, standin.Options{Devices: 2}, func(r *rig) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		c, scale := r.context(r.device(1)), r.kernel("scale")
		for _, s := range []*core.Stream{c.LegacyStream(), c.PerThreadStream(), r.green().LegacyStream()} {
			require.NoError(t, s.Close())
			r.exercise(s, scale)
			require.NoError(t, r.context(r.dev).Do(func() error {
				r.exercise(s, scale)
				return nil
			}))
		}
		for _, handle := range []cuda.Stream{0, cuda.StreamLegacy, cuda.StreamPerThread} {
			assert.ErrorContains(t, failureOf(core.BorrowStream(handle, nil)), "Context.LegacyStream")
		}

		r.stall(r.newStream(c))
		require.NoError(t, c.LegacyStream().Sync(t.Context()))
		resume := r.stall(coretest.Keep(c.NewStream(&core.StreamOptions{Blocking: true}))(t))
		done := c.LegacyStream().Done()
		r.stillWaiting(done)
		resume()
		assert.NoError(t, <-done)
	})
}

func TestStandInGreenContextIsCurrentOnOneThreadAtATime(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		green := r.green()
		own := r.newStream(green)
		streams := []*core.Stream{
			own, r.newStream(green),
			coretest.Keep(core.BorrowStream(own.Handle(), nil))(t),
			r.newStream(coretest.Keep(core.BorrowContext(green.Handle(), nil))(t)),
		}
		nop := r.kernel("nop")
		var wg sync.WaitGroup
		for _, s := range streams {
			assert.True(t, s.Context().IsGreen())
			wg.Go(func() {
				for range 100 {
					assert.NoError(t, errors.Join(nop.Launch(s, oneThread), <-s.Done(), s.Do(func(cuda.Stream) error {
						runtime.Gosched()
						return s.Sync(t.Context())
					})))
				}
			})
		}
		wg.Wait()
	})
}

func TestStandInWaitInsideAGreenContext(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		s := r.newStream(r.green())
		resume := r.stall(s)
		done := inBackground(func() error { return s.Do(func(cuda.Stream) error { return s.Sync(t.Context()) }) })
		r.stillWaiting(done)
		resume()
		assert.NoError(t, <-done)
	})
}

func TestStandInBorrowedObjectsAreNeverDestroyed(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		var contextOwner, streamOwner countingOwner
		c := coretest.Keep(core.BorrowContext(r.foreignContext(), &contextOwner))(t)
		var handle cuda.Stream
		require.NoError(t, c.Do(func() error { return cuda.StreamCreateWithPriority(&handle, 0, -2) }))
		s := coretest.Keep(core.BorrowStream(handle, &streamOwner))(t)
		assert.Equal(t, core.StreamOptions{Priority: -2, Blocking: true}, s.Options())
		assert.Equal(t, c.Handle(), s.Context().Handle())
		r.exercise(s, r.kernel("scale"))

		x, event := coretest.Keep(core.Alloc[byte](s, 1))(t), coretest.Keep(c.NewEvent(nil))(t)
		require.NoError(t, closeEach(c, s))
		assert.Zero(t, contextOwner.Load()+streamOwner.Load())
		require.NoError(t, closeEach(x, event, c, s))
		assert.Equal(t, []int32{1, 1}, []int32{contextOwner.Load(), streamOwner.Load()})
		assert.Empty(t, r.Calls("cuStreamDestroy", "cuCtxDestroy"))

		assert.Same(t, r.context(r.dev), coretest.Keep(core.BorrowStream(r.stream.Handle(), nil))(t).Context())
	})
}
