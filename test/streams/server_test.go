package streams

import (
	"context"
	"errors"
	"io"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

var shortQueues = standin.Options{Capacity: 64, Env: []string{"GOMAXPROCS=4"}}

// block is pause by a long kernel on a GPU, which cannot be ended early.
func (r *rig) block(s *core.Stream, gate *buffer) (resume func()) {
	if r.fake != nil {
		resume = r.pause(s)
		r.ok(gate.Fill(s, 1))
		return resume
	}
	r.ok(r.mix(s, gate, r.upload(s, 1), 2*time.Second))
	return func() {}
}

// request is the ith of a mix of uploads, launches, downloads and waits.
func (r *rig) request(ctx context.Context, i int, s *core.Stream, gate *buffer) error {
	switch i % 4 {
	case 0:
		return s.Sync(ctx)
	case 1:
		return gate.CopyToHostContext(ctx, s, make([]uint32, 1))
	}
	host := slices.Repeat([]uint32{uint32(i)}, 256)
	x, err := core.UploadContext(ctx, s, host)
	if err != nil || i%4 == 2 {
		return errors.Join(err, x.Close())
	}
	first, err := x.Slice(0, 1)
	err = errors.Join(err, r.mix(s, first, gate, 0), x.CopyToHost(s, host), x.Close())
	if r.fake == nil && host[0] != 3*uint32(i)+1 || host[255] != uint32(i) {
		return errors.Join(err, errors.New("a result is wrong"))
	}
	return err
}

// crowd has 20,000 goroutines work behind one kernel, on as many streams as given.
func crowd(streams int) func(*rig) {
	return func(r *rig) {
		goroutines := testenv.Size(20_000)
		gate, pool := r.upload(r.a, 0), []*core.Stream{r.a}
		for len(pool) < streams {
			pool = append(pool, r.stream())
		}
		r.sync(r.a)
		resume := r.block(r.a, gate)
		var started, all sync.WaitGroup
		started.Add(goroutines)
		for i := range goroutines {
			all.Go(func() {
				started.Done()
				assert.NoError(r.t, r.request(r.t.Context(), i, pool[i/4%streams], gate))
			})
		}
		started.Wait()
		time.AfterFunc(300*time.Millisecond, resume)
		all.Wait()
		threads := pprof.Lookup("threadcreate").Count()
		r.t.Logf("%d threads, with GOMAXPROCS=%d", threads, runtime.GOMAXPROCS(0))
		assert.Less(r.t, threads, 100)
	}
}

func TestStandInCrowdOnOneStream(t *testing.T)   { onStandIn(t, shortQueues, crowd(1)) }
func TestStandInCrowdOnManyStreams(t *testing.T) { onStandIn(t, shortQueues, crowd(200)) }
func TestGPUCrowdOnOneStream(t *testing.T)       { aloneOnGPU(t, crowd(1), "GOMAXPROCS=16") }
func TestGPUCrowdOnManyStreams(t *testing.T)     { aloneOnGPU(t, crowd(1000), "GOMAXPROCS=16") }

// Each kind of call has a crowd of its own, and the driver answers none of them.
func TestStandInCrowdInAStalledDriver(t *testing.T) {
	onStandIn(t, shortQueues, func(r *rig) {
		const each = 200
		g, idle := coretest.Keep(graph.New(r.dev))(t), make([]*core.Stream, each)
		for i := range idle {
			idle[i] = must(r.dev.NewStream(nil))(t)
			r.ok(idle[i].WaitStream(r.a), idle[i].Callback(func() {}), r.b.WaitStream(idle[i]))
		}
		closed := func(made io.Closer, err error) error { return errors.Join(err, made.Close()) }
		resume := r.fake.Stall()
		var all sync.WaitGroup
		for _, call := range []func(i int) error{
			func(i int) error { return idle[i].Close() },
			func(int) error { return closed(core.AllocFrom[byte](r.a, memory.Pinned(), 1)) },
			func(int) error { return closed(g.Instantiate(nil)) },
			func(int) error { return closed(core.Load(r.code)) },
		} {
			for i := range each {
				all.Go(func() { assert.NoError(t, call(i)) })
			}
			testenv.AwaitBlocked(t)
		}
		threads := pprof.Lookup("threadcreate").Count()
		resume()
		all.Wait()
		assert.Less(t, threads, 100)
	})
}

// A stream has a full launch queue and waiting copies, and stays paused until the
// end. So a call that it delayed would never return.
func nothingElseIsDelayed(r *rig) {
	x, large := r.upload(r.a, 7), coretest.Keep(core.Alloc[uint32](r.a, 8<<20))(r.t)
	event := coretest.Keep(r.dev.NewEvent(nil))(r.t)
	resume := r.pause(r.a)
	r.ok(r.a.Record(event))
	var blocked sync.WaitGroup
	for range 20 {
		blocked.Go(func() { assert.NoError(r.t, x.CopyToHost(r.a, make([]uint32, 1))) })
	}
	blocked.Go(func() { assert.NoError(r.t, large.CopyToHost(r.a, make([]uint32, large.Len()))) })
	stop := r.flood(resume, func() error { return r.kernels["spin"].Launch(r.a, one, time.Duration(0)) })
	defer blocked.Wait()
	defer stop() // also after a failure

	for _, n := range []int{1, 1 << 20} {
		y := must(core.Upload(r.b, slices.Repeat([]uint32{2}, n)))(r.t)
		r.ok(r.kernels["spin"].Launch(r.b, one, time.Duration(0)))
		assertAll(r.t, 2, r.read(r.b, y))
		r.ok(y.Close(), r.b.Sync(r.t.Context()))
	}
	assert.False(r.t, must(r.a.Query())(r.t))

	small, big := []uint32{1}, slices.Repeat([]uint32{1}, large.Len())
	for name, wait := range map[string]func(context.Context) error{
		"Sync": r.a.Sync, "Event.Sync": event.Sync, "Device.Sync": r.dev.Sync,
		"Done": func(ctx context.Context) error {
			select {
			case err := <-r.a.Done():
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		},
		"Upload":         func(ctx context.Context) error { return second(core.UploadContext(ctx, r.a, small)) },
		"small upload":   func(ctx context.Context) error { return x.CopyFromHostContext(ctx, r.a, small) },
		"small download": func(ctx context.Context) error { return x.CopyToHostContext(ctx, r.a, small) },
		"large upload":   func(ctx context.Context) error { return large.CopyFromHostContext(ctx, r.a, big) },
		"large download": func(ctx context.Context) error { return large.CopyToHostContext(ctx, r.a, big) },
	} {
		ctx, cancel := context.WithTimeout(r.t.Context(), 30*time.Millisecond)
		start := time.Now()
		assert.ErrorIs(r.t, wait(ctx), context.DeadlineExceeded, name)
		r.t.Logf("%s returned after %v", name, time.Since(start))
		cancel()
	}
	stop()
	blocked.Wait()
	assert.Equal(r.t, []uint32{7}, r.read(r.a, x), "an upload that was given up before its turn is not made")
	assertAll(r.t, 1, append(small, big...))
}

func TestStandInNothingElseIsDelayed(t *testing.T) { onStandIn(t, shortQueues, nothingElseIsDelayed) }
func TestGPUNothingElseIsDelayed(t *testing.T)     { aloneOnGPU(t, nothingElseIsDelayed) }

func TestStandInQueryWaitsForNoOperation(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		r.sync(r.a)
		var queries sync.WaitGroup
		for range 8 {
			queries.Go(func() {
				for range 200 {
					assert.True(t, must(r.a.Query())(t))
				}
			})
		}
		queries.Wait()
		op := must(r.a.Begin())(t)
		defer op.End()
		assert.False(t, must(r.a.Query())(t))
	})
}

// The stand-in's queue has no end here, so only package core can hold a launch back.
func TestStandInAStreamStaysShorterThanTheLaunchQueue(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		launch := func() { assert.NoError(t, r.kernels["spin"].Launch(r.a, one, time.Duration(0))) }
		r.fake.Forget()
		for range 10 {
			for range 100 {
				launch()
			}
			r.sync(r.a)
		}
		assert.Equal(t, 10, r.fake.Count("cuEventRecord"), "one for each wait")

		resume := r.pause(r.a)
		r.fake.Forget()
		var launching sync.WaitGroup
		launching.Go(func() {
			for range 2000 {
				launch()
			}
		})
		r.eventually(func() bool { return r.fake.Count("cuEventQuery") > 0 }, "the launch waits")
		assert.InDelta(t, 448, r.fake.Count("cuLaunchKernelEx"), 64)
		assert.False(t, must(r.a.Query())(t))
		resume()
		launching.Wait()
		assert.Equal(t, 2000, r.fake.Count("cuLaunchKernelEx"))
	})
}

func TestStandInAFailedSupervisorEndsTheWaitForRoom(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		supervisor := core.NewSupervisor(nil)
		work := coretest.Keep(supervisor.NewRef(nil), nil)(t)
		resume := r.pause(r.a)
		x, y := r.upload(r.b, 0), r.upload(r.b, 0)
		r.ok(rawCopy(r.a, x, y, work))
		var launching sync.WaitGroup
		launching.Go(func() {
			for range 600 {
				assert.NoError(t, r.kernels["spin"].Launch(r.a, one, time.Duration(0)))
			}
		})
		r.eventually(func() bool { return r.fake.Count("cuLaunchKernelEx") > 500 }, "the launches near the limit")
		testenv.AwaitBlocked(t)
		assert.Less(t, r.fake.Count("cuLaunchKernelEx"), 512)
		supervisor.Fail(io.EOF)
		launching.Wait()
		resume()
		assert.ErrorIs(t, r.a.Sync(t.Context()), io.EOF)
		r.ok(work.Close())
	})
}

var cancelScenarios = scenarios{
	"ADownloadLeavesTheSliceAlone": func(r *rig) {
		for _, n := range []int{1, 1 << 18, 8 << 20} {
			x, host := r.upload(r.a, slices.Repeat([]uint32{5}, n)...), make([]uint32, n)
			resume := r.pause(r.a)
			ctx, cancel := context.WithCancelCause(r.t.Context())
			time.AfterFunc(20*time.Millisecond, func() { cancel(assert.AnError) })
			err := x.CopyToHostContext(ctx, r.a, host)
			assert.ErrorIs(r.t, err, assert.AnError)
			assert.ErrorIs(r.t, err, context.Canceled)
			resume()
			assertAll(r.t, 5, r.read(r.a, x))
			assertAll(r.t, 0, host)
		}
	},
	"AnUploadIsDoneWithTheSlice": func(r *rig) {
		x, host := r.upload(r.a, make([]uint32, 16<<20)...), slices.Repeat([]uint32{5}, 16<<20)
		r.sync(r.a)
		resume := r.pause(r.a)
		ctx, cancel := context.WithTimeout(r.t.Context(), 100*time.Millisecond)
		defer cancel()
		require.ErrorIs(r.t, x.CopyFromHostContext(ctx, r.a, host), context.DeadlineExceeded)
		for i := range host {
			host[i] = 6
		}
		resume()
		assert.False(r.t, slices.Contains(r.read(r.b, x), 6))
	},
}

func TestGPUCancelled(t *testing.T)     { cancelScenarios.onGPU(t) }
func TestStandInCancelled(t *testing.T) { cancelScenarios.onStandIn(t) }

func TestStandInBlockingSyncDoesNotSpin(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		s := coretest.Keep(r.dev.NewStream(&core.StreamOptions{BlockingSync: true}))(t)
		x := r.upload(s, 1)
		for _, wait := range []func(){func() { r.sync(s) }, func() { r.read(s, x) }} {
			time.AfterFunc(40*time.Millisecond, r.pause(s))
			r.fake.Forget()
			start := time.Now()
			wait()
			assert.Less(t, r.fake.Count("cuEventQuery"), 40+int(time.Since(start).Milliseconds()), "it asks about once a millisecond")
		}
	})
}
