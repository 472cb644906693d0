package streams

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/core/texture"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// flood repeats add, which works on a paused stream, until that has no room for it. stop
// calls resume, and waits for the last call.
func (r *rig) flood(resume func(), add func() error) (stop func()) {
	var adding sync.WaitGroup
	var added atomic.Int32
	var stopped atomic.Bool
	adding.Go(func() {
		for ; !stopped.Load(); added.Add(1) {
			assert.NoError(r.t, add())
		}
	})
	for last := int32(-1); last != added.Load(); time.Sleep(100 * time.Millisecond) {
		testenv.AwaitBlocked(r.t)
		last = added.Load()
	}
	r.t.Logf("the stream took %d operations", added.Load())
	return func() {
		stopped.Store(true)
		resume()
		adding.Wait()
	}
}

// What waits for room in a stream has nothing that others need.
var fullStreamScenarios = scenarios{
	"ADeadlineForTheSameMemory": func(r *rig) {
		x := r.upload(r.a, 0)
		r.read(r.b, x)
		defer r.flood(r.pause(r.a), func() error { return x.Fill(r.a, 1) })()
		r.expires(func(ctx context.Context) error { return x.CopyToHostContext(ctx, r.b, []uint32{0}) })
	},
	"ItsGreenContext": func(r *rig) {
		green := r.greenStreams(2)
		x, y := r.upload(green[0], 0), r.upload(green[1], 0)
		r.sync(green...)
		defer r.flood(r.pause(green[0]), func() error { return x.Fill(green[0], 1) })()
		r.returns(func() { assert.NoError(r.t, errors.Join(y.Fill(green[1], 2), green[1].Sync(r.t.Context()))) })
	},
	"AnOperationThatExtendsToIt": func(r *rig) {
		x := r.upload(r.b, 0)
		defer r.flood(r.pause(r.b), func() error { return x.Fill(r.b, 1) })()
		r.returns(func() {
			op := must(r.a.Begin())(r.t)
			defer op.End()
			must(op.Extend(r.t.Context(), r.b))(r.t).End()
		})
	},
	"AnEventThatItWaitsFor": func(r *rig) {
		event := coretest.Keep(r.dev.NewEvent(nil))(r.t)
		defer r.flood(r.pause(r.a), func() error { return r.a.Wait(event) })()
		r.returns(func() { assert.NoError(r.t, r.b.Record(event)) })
	},
	"DeadlinesOfArraysAndViews": func(r *rig) {
		x, host := r.upload(r.a, 1, 2, 3, 4), []uint32{8, 9}
		array := coretest.Keep(texture.NewArray[uint32](r.dev, texture.Shape{Width: 2}, nil))(r.t)
		column := must(must(tensor.Of(x, 2, 2))(r.t).Index(1, 0))(r.t)
		pinned := must(tensor.Of(coretest.Keep(core.AllocFrom[uint32](r.a, memory.Pinned(), 2))(r.t)))(r.t)
		stop := r.flood(r.pause(r.a), func() error { return r.kernels["spin"].Launch(r.a, one, time.Duration(0)) })
		defer stop()
		r.expires(func(ctx context.Context) error { return array.CopyToHostContext(ctx, r.a, host) })
		r.expires(func(ctx context.Context) error { return array.CopyFromHostContext(ctx, r.a, host) })
		r.expires(func(ctx context.Context) error { return tensor.CopyToHostContext(ctx, r.a, host, pinned) })
		r.expires(func(ctx context.Context) error { return tensor.CopyFromHostContext(ctx, r.a, column, host) })
		stop()
		assert.Equal(r.t, []uint32{1, 2, 3, 4, 8, 9}, append(r.read(r.a, x), host...))
	},
	"LibraryCallsOfSeveralKernels": func(r *rig) {
		x := r.upload(r.a, 0)
		to, calls := x.Ptr(), new(atomic.Int32)
		defer r.flood(r.pause(r.a), func() error {
			calls.Add(1)
			return r.a.Do(func(s cuda.Stream) error { return cuda.MemsetD32Async(to, 1, 1, s) }, x)
		})()
		assert.InDelta(r.t, 112, calls.Load(), 20)
		r.expires(func(ctx context.Context) error { return second(r.a.BeginContext(ctx)) })
	},
	"UploadsThatTheQueueItselfHolds": func(r *rig) {
		host, calls := make([]uint32, 16<<10), new(atomic.Int32)
		x := r.upload(r.a, host...)
		defer r.flood(r.pause(r.a), func() error { calls.Add(1); return x.CopyFromHost(r.a, host) })()
		assert.Less(r.t, calls.Load(), int32(40), "the driver blocks at 64")
		r.expires(func(ctx context.Context) error { return x.CopyFromHostContext(ctx, r.a, host) })
	},
	"ThoseWhoGiveUpLeaveNothing": func(r *rig) {
		x := r.upload(r.a, 0)
		defer r.flood(r.pause(r.a), func() error { return x.Fill(r.a, 1) })()
		before := runtime.NumGoroutine()
		for range 100 {
			for _, call := range []func(context.Context) error{
				func(ctx context.Context) error { return x.CopyFromHostContext(ctx, r.a, []uint32{1}) },
				func(ctx context.Context) error { return x.CopyToHostContext(ctx, r.a, []uint32{1}) },
				func(ctx context.Context) error { return second(core.UploadContext(ctx, r.a, []uint32{1})) },
			} {
				ctx, cancel := context.WithTimeout(r.t.Context(), 300*time.Microsecond)
				assert.ErrorIs(r.t, call(ctx), context.DeadlineExceeded)
				cancel()
			}
		}
		testenv.AwaitBlocked(r.t)
		assert.Less(r.t, runtime.NumGoroutine()-before, 40)
	},
	"AFreeNeedsNoRoom": func(r *rig) {
		pool := coretest.Keep(memory.NewDevicePool(r.dev, nil))(r.t)
		x, address := r.upload(r.a, 0), must(pool.Allocate(r.a, 8))(r.t)
		defer r.flood(r.pause(r.a), func() error { return x.Fill(r.a, 1) })()
		r.returns(func() { assert.NoError(r.t, pool.Free(r.a, address, 8)) })
	},
	"ClosingABufferWhoseResourceAddsWork": func(r *rig) {
		resource := wipingResource{must(r.dev.MemoryResource())(r.t)}
		x, y := r.upload(r.a, 0), must(core.AllocFrom[uint32](r.a, resource, 1))(r.t)
		defer r.flood(r.pause(r.a), func() error { return x.Fill(r.a, 1) })()
		r.returns(func() { assert.NoError(r.t, y.Close()) })
	},
	"ClosingItsBuffers": func(r *rig) {
		for _, s := range []*core.Stream{r.a, r.greenStreams(1)[0]} {
			var buffers core.Group
			for range 2000 {
				buffers.Add(core.Alloc[byte](s, 8))
			}
			r.ok(buffers.Err(), s.Sync(r.t.Context()))
			resume := r.pause(s)
			r.returns(func() { assert.NoError(r.t, s.Context().Do(buffers.Close)) })
			resume()
		}
	},
}

// wipingResource zeroes memory before it frees it.
type wipingResource struct{ core.MemoryResource }

func (w wipingResource) Free(stream *core.Stream, ptr cuda.DevicePtr, size int) error {
	err := stream.Do(func(s cuda.Stream) error { return cuda.MemsetD8Async(ptr, 0, uint64(size), s) })
	return errors.Join(err, w.MemoryResource.Free(stream, ptr, size))
}

func TestStandInAFullStream(t *testing.T) { fullStreamScenarios.onStandIn(t) }
func TestGPUAFullStream(t *testing.T)     { fullStreamScenarios.onGPU(t) }

// These streams have an event after each operation, and keep only the latest.
func TestStandInAShortBacklogIsNotFull(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		for _, s := range []*core.Stream{r.greenStreams(1)[0], coretest.Keep(core.BorrowStream(r.a.Handle(), nil))(t)} {
			x := r.upload(s, 0)
			fill := func(n int) {
				for range n {
					assert.NoError(t, x.Fill(s, 1))
				}
			}
			fill(490)
			resume := r.pause(s)
			r.returns(func() { fill(200) })
			resume()
		}
	})
}

func TestStandInDoneInAGreenContextLeavesOutLaterWork(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		s, later := r.greenStreams(1)[0], make(chan struct{})
		defer close(later)
		var done <-chan error
		r.ok(s.Context().Do(func() error {
			done = s.Done()
			return s.Callback(func() { <-later })
		}))
		r.returns(func() { assert.NoError(t, <-done) })
	})
}

func TestStandInAWaitForOneDeviceLeavesAnotherAlone(t *testing.T) {
	onStandIn(t, standin.Options{Devices: 2}, func(r *rig) {
		other := must(core.GetDevice(1))(t)
		r.ok(r.a.Context().DoOutsideCaptures(t.Context(), func() error {
			r.returns(func() { assert.NoError(t, other.Sync(t.Context())) })
			return nil
		}))
	})
}

// The free of such memory waits for its stream, but only in its owner's Close.
func TestStandInNobodyInheritsAFree(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		pinned := func() *buffer { return must(core.AllocFrom[uint32](r.a, memory.Pinned(), 1))(t) }
		x, y := pinned(), pinned()
		g := must(graph.Capture(r.b, func(*graph.Builder) error { return x.Fill(r.b, 1) }, nil))(t)
		array := coretest.Keep(texture.NewArray[uint32](r.dev, texture.Shape{Width: 1}, nil))(t)
		r.ok(x.Close(), r.dev.SetMemoryResource(r.dev.UnpooledMemory()))
		defer r.pause(r.a)()
		r.returns(func() { assert.NoError(t, g.Close()) })
		r.expires(func(ctx context.Context) error { return array.CopyToHostContext(ctx, r.a, []uint32{0}) })

		ctx, cancel := context.WithCancel(t.Context())
		r.returns(func() { assert.ErrorIs(t, y.CopyToHostContext(ctx, r.a, []uint32{0}), context.Canceled) }, func() {
			testenv.AwaitBlocked(t)
			assert.NoError(t, y.Close())
			cancel()
		})
	})
}

func TestStandInScratchWithoutPoolsDoesNotWait(t *testing.T) {
	fake := standin.Start(t, standin.Options{})
	if fake == nil {
		return
	}
	fake.SetAttribute(0, cuda.DeviceAttributeMemoryPoolsSupported, 0)
	r := newRig(t, fake, must(core.NewObjectCode(standInPTX))(t))
	defer r.pause(r.a)()
	r.returns(func() {
		op := must(r.a.Begin())(t)
		defer op.End()
		assert.NoError(t, op.Do(func(cuda.Stream) error { return second(op.Scratch(8)) }))
	})
	assert.Equal(t, 1, fake.Count("cuMemAlloc"))
}

// The driver would wait for the stream, with a thread.
func TestStandInCopiesOfOrdinaryMemoryWaitOutsideTheDriver(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		x, host := r.upload(r.a, 6), make([]uint32, 1)
		var pinner runtime.Pinner
		pinner.Pin(&host[0])
		defer pinner.Unpin()
		ordinary := coretest.Keep(core.Borrow[uint32](cuda.DevicePtr(uintptr(unsafe.Pointer(&host[0]))), 1, nil))(t)
		array := coretest.Keep(texture.NewArray[uint32](r.dev, texture.Shape{Width: 1}, nil))(t)
		r.ok(array.CopyFrom(r.a, x))
		for _, download := range []func() error{
			func() error { return array.CopyTo(r.a, ordinary) },
			func() error { return memory.CopyBatch(r.a, []memory.Transfer{{Dst: ordinary, Src: x}}, nil) },
		} {
			host[0] = 0
			resume := r.pause(r.a)
			r.fake.Forget()
			r.returns(func() { assert.NoError(t, download()) }, func() {
				testenv.AwaitBlocked(t)
				assert.False(t, slices.ContainsFunc(r.calls(), func(name string) bool { return strings.HasPrefix(name, "cuMemcpy") }))
				resume()
			})
			r.sync(r.a)
			assert.Equal(t, []uint32{6}, host)
		}
	})
}

func TestStandInABatchThatReadsDuringTheCallWaitsOutsideTheDriver(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		dst, src := r.upload(r.a, 0), r.upload(r.a, 6)
		r.sync(r.a)
		resume := r.pause(r.a)
		r.fake.Forget()
		r.waitsFor(func() {
			assert.False(t, slices.ContainsFunc(r.calls(), func(name string) bool { return strings.HasPrefix(name, "cuMemcpy") }))
			resume()
		}, func() error {
			return memory.CopyBatch(r.a, []memory.Transfer{{Dst: dst, Src: src}}, &memory.CopyOptions{SourceOrder: memory.DuringCall})
		})
		assert.Equal(t, []uint32{6}, r.read(r.a, dst))
	})
}

func TestStandInClosingSharedMemoryWaitsForNoStream(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		pool := coretest.Keep(memory.NewDevicePool(r.dev, &memory.PoolOptions{Shareable: true}))(t)
		x := must(core.AllocFrom[uint32](r.a, pool, 1))(t)
		coretest.Keep(memory.ImportBuffer[uint32](r.b, coretest.Keep(memory.ExportBuffer(x))(t)))(t)
		defer r.pause(r.a)()
		r.returns(func() { assert.NoError(t, x.Close()) })
	})
}

func TestStandInALongFillOfPinnedMemoryWaitsOutsideTheDriver(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		x := coretest.Keep(core.AllocFrom[float64](r.a, memory.Pinned(), 1<<18))(t)
		resume := r.pause(r.a)
		r.ok(x.Fill(r.a, 0))
		r.returns(func() { assert.ErrorContains(t, x.AsReadOnly().Fill(r.a, 1), "read-only") })
		go func() {
			testenv.AwaitBlocked(t)
			assert.Zero(t, r.fake.Count("cuMemcpyAsync"))
			resume()
		}()
		r.ok(x.Fill(r.a, 1))
		r.sync(r.a)
		assert.Equal(t, slices.Repeat([]float64{1}, x.Len()), must(x.Host())(t))
	})
}

// Copies wait for their streams, which get further long work before the copies are added.
func TestStandInBusyStreamsLeaveStagingMemoryForOthers(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		const n = 32 << 10
		x, short, long := r.upload(r.a, make([]uint32, n)...), r.stream(), r.stream()
		r.sync(r.a)
		var copies sync.WaitGroup
		defer copies.Wait()
		resume := r.pause(short)
		defer r.pause(long)()
		for _, first := range []*core.Stream{long, long, short, short, short, short} {
			s := r.stream()
			r.ok(s.WaitStream(first))
			for range 14 {
				copies.Go(func() { assert.NoError(t, x.CopyToHost(s, make([]uint32, n))) })
			}
			testenv.AwaitBlocked(t)
			r.ok(s.WaitStream(long))
		}
		resume()
		r.sync(short)
		testenv.AwaitBlocked(t)
		testenv.AwaitBlocked(t) // for those that the poller has woken
		r.returns(func() { assert.NoError(t, x.CopyToHost(r.b, make([]uint32, n))) })
	})
}

func TestStandInACaptureInheritsNoWait(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		exported := must(must(tensor.Of(r.upload(r.a, 1)))(t).ToDLPack(&tensor.Streams{Consumer: r.b}))(t)
		defer r.pause(r.b)()
		r.returns(func() {
			g, err := graph.Capture(r.a, func(*graph.Builder) error {
				err := r.b.WaitStream(r.a)
				exported.Delete()
				testenv.AwaitBlocked(t)
				return err
			}, nil)
			assert.NoError(t, errors.Join(err, g.Close()))
		})
	})
}

func TestStandInACallbackDoesNotWaitForAnotherGoroutinesDriverCall(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		r.ok(r.a.Callback(func() {
			assert.ErrorIs(t, second(core.UploadContext(t.Context(), r.a, []uint32{1})), core.ErrInCallback)
		}))
		r.sync(r.a)
		assert.Zero(t, r.fake.Count("cuMemAllocFromPoolAsync"))
	})
}
