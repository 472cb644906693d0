package streams

import (
	"context"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

var forgetful = standin.Options{Memory: 64 << 20, Env: []string{gputest.MayLeak}}

// collect runs the collector, and waits for the frees that this starts.
func (r *rig) collect() {
	ctx, cancel := context.WithTimeout(r.t.Context(), 300*time.Millisecond)
	defer cancel()
	life.Collect(ctx)
}

func (r *rig) liveCount(kind string) int { return len(r.fake.Live(kind)) }

func TestStandInForgottenResourcesAreFreed(t *testing.T) {
	onStandIn(t, forgetful, func(r *rig) {
		out := r.upload(r.b, 0)
		r.read(r.b, out)
		before, profile := r.fake.Live(), core.TrackResources()
		resume, destroyed := r.pause(r.b), new(atomic.Int32)
		func() {
			s, lib := must(r.dev.NewStream(nil))(t), must(core.Load(r.code))(t)
			x := must(core.Upload(s, []uint32{4}))(t)
			r.ok(out.CopyFrom(r.b, x), s.Record(must(r.dev.NewEvent(nil))(t)), must(lib.Kernel("spin"))(t).Launch(r.b, one, int64(0)))
			must(x.Retain())(t)
			core.NewRef(func() error { destroyed.Add(1); return nil })
		}()
		r.collect()
		assert.Equal(t, 2, r.liveCount("Library"), "its kernel is still to run")
		resume()
		r.eventually(func() bool { r.collect(); return r.liveCount("Library") == 1 && destroyed.Load() == 1 }, "all is collected")
		assert.Empty(t, r.fake.Leaks(before))
		assert.Equal(t, []uint32{4}, r.read(r.a, out))
		assert.Equal(t, 6, profile.Count(), "the profile still shows what was forgotten")
	})
}

func TestStandInWhatIsInSightOrGivenOutIsKept(t *testing.T) {
	onStandIn(t, forgetful, func(r *rig) {
		fresh := func() *buffer { return must(core.Upload(r.a, []uint32{1, 2}))(t) }
		view, matrix := r.slice(fresh(), 0, 1).AsReadOnly(), must(tensor.Of(fresh()))(t)
		fresh().Ptr()
		must(fresh().Retain())(t).AsBytes().Ptr()
		must(must(core.AllocFrom[byte](r.a, memory.Pinned(), 1))(t).Host())(t)
		must(must(tensor.Of(fresh()))(t).ToDLPack(nil))(t)
		must(r.dev.NewStream(nil))(t).Handle()
		must(r.dev.NewEvent(nil))(t).Handle()
		must(core.Load(r.code))(t).Handle()
		must(must(core.Load(r.code))(t).Kernel("spin"))(t).Handle()
		recorded := fresh()
		g := must(graph.Capture(r.a, func(*graph.Builder) error { return recorded.Fill(r.a, 1) }, nil))(t)
		r.sync(r.a)
		before := r.fake.Live()
		r.collect()
		assert.Equal(t, before, r.fake.Live())
		assert.Equal(t, []uint32{1}, r.read(r.a, view))
		runtime.KeepAlive(matrix)
		r.ok(g.Close())
	})
}

func TestStandInABufferTakesItsUsersFinalizer(t *testing.T) {
	onStandIn(t, forgetful, func(r *rig) {
		var length atomic.Int64
		runtime.SetFinalizer(must(core.Alloc[uint32](r.a, 3))(t), func(b *buffer) {
			length.Store(int64(b.Len()))
			assert.NoError(t, b.Close())
		})
		r.eventually(func() bool { r.collect(); return r.liveCount("Memory") == 0 }, "the buffer is freed")
		assert.EqualValues(t, 3, length.Load(), "it was still open for the user's finalizer")
	})
}

func TestStandInAClosedBufferKeepsNoOtherFromTheCollector(t *testing.T) {
	onStandIn(t, forgetful, func(r *rig) {
		var closed []*buffer
		kept := r.upload(r.a, 5)
		for range 20 {
			b := must(core.Alloc[uint32](r.a, 1))(t)
			r.ok(b.Close())
			must(core.Alloc[uint32](r.a, 1))(t)
			r.ok(b.Close())
			closed = append(closed, b)
		}
		r.eventually(func() bool { r.collect(); return r.liveCount("Memory") == 1 }, "the forgotten ones are freed")
		assert.Equal(t, []uint32{5}, r.read(r.a, kept))
		runtime.KeepAlive(closed)
	})
}

func TestStandInAKernelsHandleKeepsAForgottenLibrary(t *testing.T) {
	onStandIn(t, forgetful, func(r *rig) {
		k := must(must(core.Load(r.code))(t).Kernel("spin"))(t)
		r.collect()
		assert.NotZero(t, k.Handle())
		r.ok(k.Close())
		r.collect()
		assert.Equal(t, 2, r.liveCount("Library"))
	})
}

func TestStandInTheCollectorSpoilsNoCapture(t *testing.T) {
	onStandIn(t, forgetful, func(r *rig) {
		must(core.Upload(r.a, []uint32{1}))(t)
		must(core.AllocFrom[byte](r.a, r.dev.UnpooledMemory(), 1))(t)
		r.ok(must(must(core.Load(r.code))(t).Kernel("spin"))(t).Launch(r.a, one, int64(0)))
		g := coretest.Keep(graph.Capture(r.a, func(*graph.Builder) error {
			r.ok(must(core.Alloc[uint32](r.a, 1))(t).Fill(r.a, 1))
			r.collect()
			return nil
		}, &graph.CaptureOptions{Mode: graph.Global}))(t)
		assert.Len(t, slices.Collect(must(g.Nodes())(t)), 2, "an allocation and a fill, and no free")
		r.eventually(func() bool { r.collect(); return r.liveCount("Memory") == 0 && r.liveCount("Library") == 1 }, "all is freed afterwards")
	})
}

func TestStandInAPoolIsDestroyedAfterItsFrees(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		for destroyed, inCapture := range []bool{false, true} {
			pool := must(memory.NewDevicePool(r.dev, nil))(t)
			x := must(core.AllocFrom[byte](r.a, pool, 1))(t)
			resume := r.pause(r.a)
			if r.ok(pool.Close()); inCapture {
				coretest.Keep(graph.Capture(r.a, func(*graph.Builder) error { return x.Close() }, nil))(t)
			}
			r.ok(x.Close())
			testenv.AwaitBlocked(t)
			assert.Equal(t, destroyed, r.fake.Count("cuMemPoolDestroy"))
			resume()
			r.eventually(func() bool { return r.fake.Count("cuMemPoolDestroy") > destroyed }, "the pool is destroyed")
		}
	})
}

// Drivers 580 and 595 hang within a few rounds if two threads synchronize at once.
func TestGPUWaitersBesideAClosedPool(t *testing.T) {
	aloneOnGPU(t, func(r *rig) {
		work := coretest.Keep(core.Alloc[byte](r.a, 64<<20))(t)
		for range 2000 {
			var g core.Group
			pool := must(memory.NewDevicePool(r.dev, nil))(t)
			for range 20 {
				g.Add(core.AllocFrom[byte](r.a, pool, 4000))
			}
			r.ok(g.Err(), pool.Close(), work.Fill(r.a, 1), g.Close())
			r.returns(slices.Repeat([]func(){func() { assert.NoError(t, r.a.Sync(t.Context())) }}, 5)...)
		}
	}, "GOMAXPROCS=16")
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }

// Destroying a library's handle may wait for the whole device.
func TestStandInAGreenContextsLocalsOutlastACapture(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		var closed atomic.Bool
		local := core.ContextLocal[closerFunc]{New: func() closerFunc { return func() error { closed.Store(true); return nil } }}
		green := must(r.dev.NewGreenContext([]core.SMs{must(r.dev.SMs())(t)}, nil))(t)
		s := must(green.NewStream(nil))(t)
		op := must(s.Begin())(t)
		local.Get(op)
		op.End()
		coretest.Keep(graph.Capture(r.a, func(*graph.Builder) error {
			r.ok(s.Close(), green.Close())
			testenv.AwaitBlocked(t)
			assert.False(t, closed.Load())
			return nil
		}, nil))(t)
		r.eventually(closed.Load, "the local is closed")
	})
}

// dropBuffers allocates three times the device's memory, and closes nothing.
func dropBuffers(r *rig) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	size := r.dev.TotalMemory() / 16
	for i := range 48 {
		x := must(core.Alloc[byte](r.a, size))(r.t)
		r.ok(must(x.Slice(0, 8))(r.t).Fill([]*core.Stream{r.a, r.b}[i%2], 1))
	}
	r.ok(must(core.AllocFrom[byte](r.a, r.dev.UnpooledMemory(), 10*size))(r.t).Close())

	for _, s := range append(r.greenStreams(1), r.a) {
		must(core.Alloc[byte](s, 10*size))(r.t)
		if s != r.a { // during a Do, nobody else can ask about a green context's work
			r.sync(s)
		}
		op := must(s.Begin())(r.t)
		err := op.Do(func(cuda.Stream) error { return second(op.Scratch(10 * size)) })
		op.End()
		r.ok(err)
	}
}

func TestStandInAFailedAllocationCollects(t *testing.T) { onStandIn(t, forgetful, dropBuffers) }
func TestGPUAFailedAllocationCollects(t *testing.T)     { aloneOnGPU(t, dropBuffers, gputest.MayLeak) }

// allocateBehindAFree needs memory whose free is queued behind another stream's work.
func allocateBehindAFree(r *rig) {
	size := r.dev.TotalMemory() / 8 * 5
	x := must(core.Alloc[byte](r.a, size))(r.t)
	resume := r.pause(r.a)
	r.ok(x.Close())
	time.AfterFunc(500*time.Millisecond, resume)
	r.ok(must(core.AllocFrom[byte](r.b, r.dev.UnpooledMemory(), size))(r.t).Close())
}

func TestStandInAFailedAllocationWaitsForFrees(t *testing.T) {
	onStandIn(t, standin.Options{Memory: 64 << 20}, allocateBehindAFree)
}

func TestGPUAFailedAllocationWaitsForFrees(t *testing.T) { aloneOnGPU(t, allocateBehindAFree) }

func TestStandInAFailedAllocationDoesNotWaitForWorkAfterTheFrees(t *testing.T) {
	onStandIn(t, standin.Options{Memory: 64 << 20}, func(r *rig) {
		const size = 40 << 20
		coretest.Keep(core.Alloc[byte](r.b, size))(t)
		r.ok(must(core.Alloc[byte](r.a, 1))(t).Close())
		r.sync(r.a)
		defer r.pause(r.a)()
		r.fake.Forget()
		assert.ErrorIs(t, second(core.Alloc[byte](r.b, size)), core.ErrOutOfMemory)
		assert.Zero(t, r.fake.Count("cuEventQuery"))
	})
}

func TestGPUUnusedPoolMemoryGoesBack(t *testing.T) {
	aloneOnGPU(t, func(r *rig) {
		const size = 1 << 30
		pools := []*memory.Pool{must(memory.CurrentDevicePool(r.dev))(t), coretest.Keep(memory.NewDevicePool(r.dev, nil))(t)}
		r.ok(pools[1].SetReleaseThreshold(2 * size))
		reserved := func(i int) int { return must(pools[i].Usage())(t).Reserved }
		r.ok(must(core.Alloc[byte](r.a, size))(t).Close(), must(core.AllocFrom[byte](r.a, pools[1], size))(t).Close())
		start := time.Now()
		r.eventually(func() bool { // which a trickle of small buffers does not prevent
			r.ok(must(core.Alloc[byte](r.b, 1<<10))(t).Close())
			return reserved(0) < size/8
		}, "the memory goes back")
		t.Logf("it went back after %v", time.Since(start))
		assert.Greater(t, time.Since(start), 9*time.Second)
		assert.GreaterOrEqual(t, reserved(1), size, "a pool with a threshold is left alone")
	})
}

func TestStandInACancellableUploadIsTrackedToItsCaller(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		x := coretest.Keep(core.UploadContext(t.Context(), r.a, []uint32{1}))(t)
		record := life.Records()[bridge.HandleOf(x).Ref]
		assert.Contains(t, record.Stack.String(), "core.UploadContext")
		assert.Equal(t, 4, record.Bytes)
		var profile strings.Builder
		r.ok(core.TrackResources().WriteTo(&profile, 1))
		assert.Contains(t, profile.String(), "core.UploadContext")
	})
}
