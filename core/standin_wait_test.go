package core_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/hostfn"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func (r *rig) threads() int {
	tasks, err := os.ReadDir("/proc/self/task")
	require.NoError(r.t, err)
	return len(tasks)
}

func TestStandInTenThousandWaitersHoldFewThreads(t *testing.T) {
	waiters := testenv.Size(10_000)
	for name, c := range map[string]struct {
		version int
		wait    func(*rig, *core.Event, *core.Buffer[float32]) error
	}{
		"Stream":    {0, func(r *rig, _ *core.Event, _ *core.Buffer[float32]) error { return r.stream.Sync(r.t.Context()) }},
		"Event":     {0, func(r *rig, e *core.Event, _ *core.Buffer[float32]) error { return e.Sync(r.t.Context()) }},
		"Done":      {0, func(r *rig, _ *core.Event, _ *core.Buffer[float32]) error { return <-r.stream.Done() }},
		"Device":    {0, func(r *rig, _ *core.Event, _ *core.Buffer[float32]) error { return r.dev.Sync(r.t.Context()) }},
		"OldDevice": {12040, func(r *rig, _ *core.Event, _ *core.Buffer[float32]) error { return r.dev.Sync(r.t.Context()) }},
		"CopyToHost": {0, func(r *rig, _ *core.Event, x *core.Buffer[float32]) error {
			return x.CopyToHost(r.stream, make([]float32, 1))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onStandIn(t, standin.Options{Version: c.version, Env: []string{"GOMAXPROCS=4"}}, func(r *rig) {
				event, x := coretest.Keep(r.dev.NewEvent(nil))(t), r.floats(1)
				resume := r.stall(r.stream)
				require.NoError(t, r.stream.Record(event))
				threads, before := r.threads(), r.Live()
				var wg sync.WaitGroup
				var finished atomic.Int32
				var started sync.WaitGroup
				started.Add(waiters)
				for range waiters {
					wg.Go(func() {
						started.Done()
						assert.NoError(t, c.wait(r, event, x))
						finished.Add(1)
					})
				}
				started.Wait()
				r.stillWaiting()
				assert.Zero(t, finished.Load())
				assert.LessOrEqual(t, r.threads()-threads, 64)
				resume()
				wg.Wait()
				assert.LessOrEqual(t, r.threads()-threads, 64)
				assert.Empty(t, r.Leaks(before))
			})
		})
	}
}

func TestStandInCancelledWaitsLeaveTheWorkAndNoHandles(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		for _, s := range []*core.Stream{r.stream, r.newStream(r.green())} {
			event, x := coretest.Keep(s.Context().NewEvent(&core.EventOptions{BlockingSync: true}))(t), r.floats(1)
			before := r.Live()
			resume := r.stall(s)
			require.NoError(t, errors.Join(x.Fill(s, 3), s.Record(event)))
			for _, wait := range []func(context.Context) error{s.Sync, event.Sync, s.Context().Sync, r.dev.Sync} {
				ctx, cancel := context.WithCancelCause(t.Context())
				done := inBackground(func() error { return wait(ctx) })
				r.stillWaiting(done)
				cancel(assert.AnError)
				assert.ErrorIs(t, <-done, assert.AnError)
				assert.ErrorIs(t, wait(ctx), assert.AnError)
				assert.ErrorIs(t, wait(ctx), context.Canceled)
				assert.ErrorContains(t, wait(nil), "nil")
			}
			assert.Empty(t, r.Leaks(before))
			done, err := s.Query()
			require.NoError(t, err)
			assert.False(t, done)
			resume()
			assert.Equal(t, []float32{3}, coretest.Download(t, s, x))
		}
	})
}

func TestStandInWaitsCoverEarlierWorkAndOutliveClose(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		event := coretest.Keep(r.dev.NewEvent(&core.EventOptions{Timing: true}))(t)
		require.NoError(t, event.Sync(t.Context()), "an event that was never recorded is done")
		resume := r.stall(r.stream)
		require.NoError(t, r.stream.Record(event))
		assert.ErrorIs(t, failureOf(event.Since(event)), cuda.ErrNotReady)
		waits := []<-chan error{r.stream.Done(), event.Done()}
		later := make(chan struct{})
		require.NoError(t, r.stream.Callback(func() { <-later }))
		require.NoError(t, closeEach(r.stream, event))
		r.stillWaiting(waits...)
		resume()
		for _, done := range waits {
			assert.NoError(t, <-done)
			_, open := <-done
			assert.False(t, open)
		}
		close(later)
		assert.Empty(t, r.Leaks(nil))
	})
}

func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestStandInHundredThousandCallbacks(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		var next atomic.Int64
		heap := 0
		for i := range int64(100_000) {
			require.NoError(t, r.stream.Callback(func() { next.CompareAndSwap(i, i+1) }))
			if i%1000 == 999 {
				gputest.Sync(t, r.stream)
			}
			if i == 9999 {
				heap = liveHeap()
			}
		}
		assert.EqualValues(t, 100_000, next.Load(), "every callback ran, in order")
		assert.Zero(t, hostfn.Pending())
		assert.Less(t, liveHeap()-heap, 8*90_000, "less than a word for each")
	})
}

func TestStandInCallbackCannotReenterButMayClose(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		s, x, lib, c := r.stream, r.floats(1), r.library(), r.context(r.dev)
		nop, event, green := coretest.Keep(lib.Kernel("nop"))(t), coretest.Keep(r.dev.NewEvent(nil))(t), r.green()
		unpooled := coretest.Keep(core.AllocFrom[byte](s, r.dev.UnpooledMemory(), 1))(t)
		sms := r.greenGroups()[0]
		results := make(chan []error, 1)
		require.NoError(t, s.Callback(func() {
			_, _, splitErr := sms.Split(core.SMGroup{})
			errs := append(startErrors(t), splitErr,
				failureOf(core.CUDAVersion()), failureOf(r.dev.NewStream(nil)), failureOf(r.dev.FreeMemory()), failureOf(r.dev.SMs()),
				failureOf(core.Alloc[byte](s, 1)), failureOf(lib.Kernel("scale")), failureOf(event.Query()),
				s.Sync(t.Context()), <-s.Done(), s.Callback(func() {}), s.Record(event), c.Sync(t.Context()),
				x.Fill(s, 1), x.CopyToHost(s, make([]float32, 1)), nop.Launch(s, oneThread), c.Do(func() error { return nil }))
			assert.NoError(t, closeEach(x, unpooled, nop, lib, event, green, s))
			results <- errs
		}))
		for i, err := range <-results {
			assert.ErrorIs(t, err, core.ErrInCallback, i)
		}
		assert.Empty(t, r.Leaks(nil))
	})
}

func TestStandInOtherGoroutinesWorkWhileACallbackRuns(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		entered, leave := make(chan struct{}), make(chan struct{})
		require.NoError(t, r.stream.Callback(func() { close(entered); <-leave }))
		<-entered
		synced := inBackground(func() error { return r.stream.Sync(t.Context()) })
		other := r.newStream(r.dev)
		assert.Equal(t, []int{4}, coretest.Download(t, other, coretest.Keep(core.Upload(other, []int{4}))(t)))
		r.stillWaiting(synced)
		close(leave)
		assert.NoError(t, <-synced)
	})
}

func TestStandInCallbackPanicIsReportedOnceOnItsStream(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		other := r.newStream(r.dev)
		for _, ask := range []func() error{
			func() error { return r.stream.Sync(t.Context()) },
			func() error { return <-r.stream.Done() },
			func() error { return failureOf(r.stream.Query()) },
		} {
			var wentOn atomic.Bool
			require.NoError(t, errors.Join(
				r.stream.Callback(func() { panic(assert.AnError) }),
				r.stream.Callback(func() { wentOn.Store(true) }),
				other.WaitStream(r.stream), other.Sync(t.Context())))
			assert.True(t, wentOn.Load())
			err := ask()
			var panicked *core.PanicError
			require.ErrorAs(t, err, &panicked)
			assert.ErrorIs(t, err, assert.AnError)
			assert.Contains(t, string(panicked.Stack), t.Name())
			assert.NoError(t, ask())
		}
	})
}
