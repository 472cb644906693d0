package core_test

import (
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/internal/testing/apitest"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// family makes objects that depend on each other, with work for them pending
// until resume is called.
func (r *rig) family() (members []io.Closer, resume func()) {
	t := r.t
	green, lib := r.green(), r.library()
	s, scale := r.newStream(green), coretest.Keep(lib.Kernel("scale"))(t)
	table := coretest.Keep(core.Global[float32](lib, r.dev, "table"))(t)
	event := coretest.Keep(green.NewEvent(nil))(t)
	resume = r.stall(s)
	x := coretest.Keep(core.Alloc[float32](s, 4))(t)
	second := coretest.Keep(x.Retain())(t)
	require.NoError(t, errors.Join(
		x.CopyFrom(s, table), scale.Launch(s, oneThread, float32(1), second, int32(4)), s.Record(event)))
	return []io.Closer{green, lib, s, scale, table, event, x, second}, resume
}

func TestStandInAnyOrderOfClosing(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		before, random := r.Live(), rand.New(rand.NewPCG(1, 2))
		for round := range 120 {
			members, resume := r.family()
			steps := append(members, members[random.IntN(len(members))], resumer(resume))
			random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
			var wg sync.WaitGroup
			for _, step := range steps {
				if wg.Go(func() { assert.NoError(t, step.Close()) }); round%3 != 0 {
					wg.Wait()
				}
			}
			wg.Wait()
			require.Empty(t, r.Leaks(before), "round %d", round)
			require.Empty(t, r.Violations(), "round %d", round)
		}
	})
}

type resumer func()

func (f resumer) Close() error {
	f()
	return nil
}

func TestStandInLibraryOutlivesItsLaunches(t *testing.T) {
	onStandIn(t, standin.Options{Devices: 2}, func(r *rig) {
		borrowed := coretest.Keep(core.BorrowContext(r.context(r.dev).Handle(), nil))(t)
		for _, in := range []streamMaker{r.dev, r.device(1), r.green(), borrowed} {
			s, lib := r.newStream(in), r.library()
			nop := coretest.Keep(lib.Kernel("nop"))(t)
			require.NoError(t, lib.Close())
			require.NoError(t, nop.Launch(r.stream, oneThread))
			resume := r.stall(s)
			require.NoError(t, errors.Join(nop.Launch(s, oneThread), nop.Close()))
			testenv.AwaitBlocked(t)
			assert.Len(t, r.Live("Library"), 1, "%T", in)
			resume()
			r.awaitNone("Library")
		}
	})
}

func TestStandInBufferIsFreedInItsStreamsOrder(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		user := r.newStream(r.dev)
		own, moved := coretest.Keep(core.Alloc[byte](user, 100))(t), r.floats(250)
		used := func() int {
			free, err := r.dev.FreeMemory()
			require.NoError(t, err)
			return r.dev.TotalMemory() - free
		}
		resume := r.stall(user)
		require.NoError(t, errors.Join(own.Fill(user, 1), moved.Fill(user, 1), own.Close(), moved.CloseOn(user)))
		assert.Equal(t, 1100, used())
		resume()
		gputest.Sync(t, user)
		assert.Zero(t, used())

		var owner countingOwner
		wrapped := coretest.Keep(core.Borrow[byte](r.floats(1).Ptr(), 4, &core.BorrowOptions{Owner: &owner, Stream: user}))(t)
		resume = r.stall(user)
		closed := inBackground(wrapped.Close)
		r.stillWaiting(closed)
		assert.Zero(t, owner.Load())
		resume()
		require.NoError(t, <-closed)
		assert.EqualValues(t, 1, owner.Load())
	})
}

func TestStandInCollectorFreesOnlyWhatWasClosed(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		tracked := core.TrackResources().Count()
		lib, err := core.Load(r.code(standInPTX))
		require.NoError(t, err)
		require.NoError(t, errors.Join(failureOf(lib.Kernel("nop")), lib.Close()))
		x, err := core.Alloc[byte](r.stream, 1)
		require.NoError(t, err)
		view := x.AsBytes()
		r.eventually(func() bool { runtime.GC(); return len(r.Live("Library")) == 0 }, "the closed library is unloaded")
		assert.Len(t, r.Live("Memory"), 1)
		assert.Equal(t, tracked+1, core.TrackResources().Count())
		require.NoError(t, x.Close())
		assert.ErrorIs(t, view.Fill(r.stream, 0), core.ErrClosed)
	})
}

func TestStandInThousandGoroutines(t *testing.T) {
	onStandIn(t, standin.Options{Devices: 2, Latency: 20 * time.Microsecond}, func(r *rig) {
		scale, before := r.kernel("scale"), r.Live()
		devices := []*core.Device{r.dev, r.device(1)}
		var wg sync.WaitGroup
		for i := range 1000 {
			wg.Go(func() {
				s, err1 := devices[i%2].NewStream(nil)
				x, err2 := core.Upload(s, []int32{int32(i)})
				got := make([]int32, 1)
				assert.NoError(t, errors.Join(err1, err2,
					scale.Launch(s, oneThread, float32(1), x, int32(1)), x.CopyToHost(s, got), s.Close(), x.Close()))
				assert.EqualValues(t, i, got[0])
			})
		}
		wg.Wait()
		assert.Empty(t, r.Leaks(before))
	})
}

func TestStandInNilZeroClosedAndClosingReceivers(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		timed := &core.EventOptions{Timing: true}
		newEvent := func() *core.Event {
			e := coretest.Keep(r.dev.NewEvent(timed))(t)
			require.NoError(t, r.stream.Record(e))
			return e
		}
		code, green := r.code(standInPTX), r.greenGroups()
		args := []any{
			r.dev, r.context(r.dev), r.stream, newEvent(), newEvent().Handle(), r.floats(1), make([]float32, 1), make([]byte, 1),
			oneThread, green, 1, "nop", func() {}, func() error { return nil },
		}
		with := func(succeeds ...string) apitest.Options { return apitest.Options{Args: args, Succeeds: succeeds} }

		apitest.Check(t, func() *core.Device { return r.dev }, with())
		apitest.Check(t, func() *core.Context { return coretest.Keep(r.dev.NewGreenContext(green, nil))(t) }, with())
		apitest.Check(t, func() *core.Stream { return r.newStream(r.dev) }, with())
		apitest.Check(t, newEvent, with())
		apitest.Check(t, func() *core.Buffer[float32] { return r.floats(1) }, with("CloseOn"))
		apitest.Check(t, func() *core.Library { return coretest.Keep(core.Load(code))(t) }, with())
		apitest.Check(t, func() *core.Kernel { return r.kernel("nop") }, with())
		apitest.Check(t, func() *core.Ref { return core.NewRef(nil) }, with())
		apitest.Check[core.Op](t, nil, with())
		apitest.Check[core.FaultError](t, nil, with("Unwrap"))
		apitest.Check[core.SMs](t, nil, with())
		apitest.Check[core.BufferIO](t, nil, with())
		apitest.Check[core.OutOfMemoryError](t, nil, with("Unwrap"))
		apitest.Check[core.PanicError](t, nil, with("Unwrap"))
		apitest.Check[core.UUID](t, nil, with("MarshalText"))
	})
}

func TestStandInNilAndClosedArguments(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		x, nop, lib := r.floats(1), r.kernel("nop"), r.library()
		stream, buffer, event := r.newStream(r.dev), r.floats(1), coretest.Keep(r.dev.NewEvent(nil))(t)
		require.NoError(t, closeEach(stream, buffer, event))
		var errs []error
		for _, s := range []*core.Stream{nil, new(core.Stream), stream} {
			errs = append(errs,
				failureOf(core.Alloc[byte](s, 1)), failureOf(core.Upload(s, []byte{1})), failureOf(x.Clone(s)),
				failureOf(core.AllocFrom[byte](s, r.dev.UnpooledMemory(), 0)), r.dev.UnpooledMemory().Free(s, 0, 1),
				x.Fill(s, 1), x.CloseOn(s), nop.Launch(s, oneThread), r.stream.WaitStream(s), failureOf(x.IO(s).ReadAt(nil, 0)))
		}
		for _, b := range []*core.Buffer[float32]{nil, new(core.Buffer[float32]), buffer} {
			errs = append(errs, x.CopyFrom(r.stream, b), x.CopyByCPU(r.stream, b), failureOf(core.Reinterpret[int32](b)))
		}
		for _, e := range []*core.Event{nil, new(core.Event), event} {
			errs = append(errs, r.stream.Record(e), r.stream.Wait(e))
		}
		for _, dev := range []*core.Device{nil, new(core.Device)} {
			errs = append(errs,
				failureOf(core.Global[byte](lib, dev, "table")), failureOf(nop.Params(dev)), failureOf(r.dev.CanAccessPeer(dev)),
				failureOf(core.AllocFrom[byte](r.stream, dev.UnpooledMemory(), 1)))
		}
		for i, err := range append(errs, failureOf(core.Global[byte](nil, r.dev, "table")), failureOf(lib.Module(nil))) {
			assert.ErrorIs(t, err, core.ErrClosed, i)
		}
		assert.Equal(t, 1, x.Len())
	})
}
