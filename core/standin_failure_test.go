package core_test

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/hostfn"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

// discard closes what a constructor made, with no call failing, and returns its error.
func (r *rig) discard(made io.Closer, err error) error {
	if err != nil {
		assert.Nil(r.t, made)
		return err
	}
	return r.Spare(func() error {
		defer r.eventually(func() bool { return r.Pending() == 0 }, "the streams are idle")
		return made.Close()
	})
}

// failingOperations prepare an operation of several driver calls, and return it.
var failingOperations = map[string]func(*rig) func() error{
	"NewStream": func(r *rig) func() error { return func() error { return r.discard(r.dev.NewStream(nil)) } },
	"NewEvent":  func(r *rig) func() error { return func() error { return r.discard(r.dev.NewEvent(nil)) } },
	"NewGreenContext": func(r *rig) func() error {
		groups, options := r.greenGroups(), &core.GreenContextOptions{Workqueues: &core.Workqueues{Concurrency: 2}}
		return func() error {
			defer func() { _ = r.Spare(func() error { r.awaitNone("Green"); return nil }) }()
			return r.discard(r.dev.NewGreenContext(groups, options))
		}
	},
	"GreenStream": func(r *rig) func() error {
		green := r.green()
		return func() error { return r.discard(green.NewStream(nil)) }
	},
	"BorrowContext": func(r *rig) func() error {
		handle := r.foreignContext()
		return func() error {
			var owner countingOwner
			c, err := core.BorrowContext(handle, &owner)
			assert.Zero(r.t, owner.Load())
			return r.discard(c, err)
		}
	},
	"BorrowStream": func(r *rig) func() error {
		return func() error { return r.discard(core.BorrowStream(r.stream.Handle(), nil)) }
	},
	"BorrowKernel": func(r *rig) func() error {
		handle := r.kernel("nop").Handle()
		return func() error { return r.discard(core.BorrowKernel(handle, nil)) }
	},
	"AllocAndClose": func(r *rig) func() error {
		return func() error {
			x, err := core.Alloc[int32](r.stream, 5)
			return errors.Join(err, x.Close())
		}
	},
	"AllocUnpooled": func(r *rig) func() error {
		return func() error { return r.discard(core.AllocFrom[int32](r.stream, r.dev.UnpooledMemory(), 5)) }
	},
	"AllocOnLegacyStream": func(r *rig) func() error {
		legacy := r.context(r.dev).LegacyStream()
		return func() error { return r.discard(core.Alloc[int32](legacy, 5)) }
	},
	"Upload": func(r *rig) func() error {
		return func() error { return r.discard(core.Upload(r.stream, []int32{1, 2})) }
	},
	"Clone": func(r *rig) func() error {
		x := r.floats(4)
		return func() error { return r.discard(x.Clone(r.stream)) }
	},
	"Borrow": func(r *rig) func() error {
		x := r.floats(4)
		return func() error { return r.discard(core.Borrow[byte](x.Ptr(), 4, &core.BorrowOptions{Stream: r.stream})) }
	},
	"CopyToHost": func(r *rig) func() error {
		x := r.floats(4)
		return func() error { return x.CopyToHost(r.stream, make([]float32, 4)) }
	},
	"StagedCopies": func(r *rig) func() error {
		x, host := r.floats(5<<18), make([]float32, 5<<18)
		r.t.Cleanup(func() { assert.Positive(r.t, r.pinnedBytes(), "nothing was staged") })
		return func() error { return errors.Join(x.CopyFromHost(r.stream, host), x.CopyToHost(r.stream, host)) }
	},
	"Fill": func(r *rig) func() error {
		x := coretest.Keep(core.Alloc[[3]int32](r.stream, 200_000))(r.t)
		return func() error { return x.Fill(r.stream, [3]int32{1, 2, 3}) }
	},
	"Load": func(r *rig) func() error {
		code := r.code(standInPTX)
		return func() error {
			defer func() { _ = r.Spare(func() error { r.awaitNone("Library"); return nil }) }()
			return r.discard(core.Load(code))
		}
	},
	"FirstLaunch": func(r *rig) func() error {
		x, config := r.floats(1), core.LaunchConfig{Grid: oneThread.Grid, Block: oneThread.Block, SharedMemory: 64 << 10, Cooperative: true}
		return r.withFreshLibrary(func(lib *core.Library) error {
			scale, err := lib.Kernel("scale")
			if err != nil {
				return err
			}
			return errors.Join(scale.Launch(r.stream, config, float32(1), x, int32(1)), scale.Close())
		})
	},
	"Global": func(r *rig) func() error {
		return r.withFreshLibrary(func(lib *core.Library) error { return r.discard(core.Global[int32](lib, r.dev, "table")) })
	},
	"Kernels": func(r *rig) func() error {
		lib := r.library()
		return func() error {
			return errors.Join(failureOf(lib.KernelNames()), failureOf(lib.Module(r.context(r.dev))))
		}
	},
	"KernelQueries": func(r *rig) func() error {
		nop, cluster := r.kernel("nop"), core.LaunchConfig{Grid: oneThread.Grid, Block: oneThread.Block, Cluster: core.Dim3{X: 2}}
		return func() error {
			return errors.Join(
				failureOf(nop.Attributes(r.dev)), nop.SetRequiredCluster(r.dev, core.Dim3{X: 2}),
				failureOf(nop.SuggestConfig(r.dev, 1000, &core.OccupancyOptions{MaxThreads: 64})),
				failureOf(nop.AvailableSharedMemory(r.dev, 2, 64)), failureOf(nop.MaxActiveClusters(r.stream, cluster)))
		}
	},
	"Split": func(r *rig) func() error {
		return func() error {
			all, err := r.dev.SMs()
			if err == nil {
				_, _, err = all.Split(core.SMGroup{Count: 8}, core.SMGroup{Count: 16})
			}
			return err
		}
	},
	"Callback": func(r *rig) func() error {
		return func() error {
			defer r.eventually(func() bool { return hostfn.Pending() == 0 }, "the closure is forgotten")
			return r.stream.Callback(func() {})
		}
	},
	"Timing": func(r *rig) func() error {
		e := coretest.Keep(r.dev.NewEvent(&core.EventOptions{Timing: true}))(r.t)
		require.NoError(r.t, r.stream.Record(e))
		return func() error {
			return errors.Join(r.stream.Record(e), r.stream.Wait(e), e.Sync(r.t.Context()), <-e.Done(), failureOf(e.Since(e)))
		}
	},
}

func (r *rig) awaitNone(kind string) {
	r.t.Helper()
	r.eventually(func() bool { return len(r.Live(kind)) == 0 }, "no "+kind+" is left")
}

// withFreshLibrary returns an operation that fails only the calls of use.
func (r *rig) withFreshLibrary(use func(*core.Library) error) func() error {
	code := r.code(standInPTX)
	return func() error {
		var lib *core.Library
		require.NoError(r.t, r.Spare(func() (err error) {
			lib, err = core.Load(code)
			return err
		}))
		return errors.Join(use(lib), r.Spare(func() error {
			defer r.awaitNone("Library")
			return lib.Close()
		}))
	}
}

func TestStandInEveryCallFails(t *testing.T) {
	for name, prepare := range failingOperations {
		t.Run(name, func(t *testing.T) {
			onStandIn(t, standin.Options{Env: []string{"GOMAXPROCS=2"}}, func(r *rig) {
				r.FailEach(prepare(r))
			})
		})
	}
}

func TestStandInEveryCallOfAWaitFails(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		other := r.newStream(r.dev)
		for _, wait := range []func() error{
			func() error { return <-r.stream.Done() },
			func() error { return r.stream.WaitStream(other) },
			func() error { return r.dev.Sync(t.Context()) },
		} {
			r.FailEach(wait, "cuEventDestroy") // of an event that only the wait knows
		}
	})
}

func TestStandInFailedFreesAreVisible(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		warnings := make(chan error, 8)
		core.SetWarningHandler(func(err error) { warnings <- err })
		x := r.floats(1)
		r.Fail("cuMemFreeAsync", standin.Injected)
		err := x.Close()
		assert.ErrorIs(t, err, standin.Injected)
		assert.ErrorContains(t, err, "free buffer 0x")

		for _, status := range []cuda.Result{cuda.ErrDeinitialized, standin.Injected} {
			s := r.newStream(r.dev)
			y := coretest.Keep(core.Alloc[byte](s, 1))(t)
			r.Fail("cuStreamDestroy", status)
			require.NoError(t, closeEach(s, y))
		}
		require.Len(t, warnings, 1)
		assert.ErrorIs(t, <-warnings, standin.Injected)
	})
}

func TestStandInOutOfMemory(t *testing.T) {
	onStandIn(t, standin.Options{Memory: 1000}, func(r *rig) {
		first := r.floats(150)
		for _, err := range []error{
			failureOf(core.Alloc[float32](r.stream, 150)),
			failureOf(core.AllocFrom[float32](r.stream, r.dev.UnpooledMemory(), 150)),
		} {
			var oom *core.OutOfMemoryError
			require.ErrorAs(t, err, &oom)
			assert.ErrorIs(t, err, core.ErrOutOfMemory)
			assert.Equal(t, []int{600, 400}, []int{oom.Size, oom.Free})
		}
		var calls []string
		for _, call := range r.Calls("cuMemAllocFromPoolAsync", "cuMemAlloc", "cuMemPoolTrimTo")[1:] {
			calls = append(calls, call.Name())
		}
		assert.Equal(t, []string{
			"cuMemAllocFromPoolAsync", "cuMemPoolTrimTo", "cuMemAllocFromPoolAsync", "cuMemPoolTrimTo",
			"cuMemAlloc", "cuMemPoolTrimTo", "cuMemAlloc", "cuMemPoolTrimTo",
		}, calls, "each is tried once more after a trim, and the pool gives back what it took in trying")
		r.Forget()
		assert.ErrorIs(t, failureOf(core.Alloc[float32](r.stream, 251)), core.ErrOutOfMemory)
		assert.Zero(t, r.Count("cuMemAllocFromPoolAsync"), "more than the device has is not tried")
		require.NoError(t, first.Close())
		r.floats(250)
	})
}

// A wait that fails for any reason but a fault says nothing about the work.
func TestStandInNothingIsFreedAfterAFailedWait(t *testing.T) {
	for _, call := range []string{"cuEventCreate", "cuEventRecord", "cuEventQuery"} {
		t.Run(call, func(t *testing.T) {
			onStandIn(t, standin.Options{}, func(r *rig) {
				x := coretest.Keep(core.AllocFrom[float32](r.stream, r.dev.UnpooledMemory(), 1))(t)
				lib := r.library()
				scale := coretest.Keep(lib.Kernel("scale"))(t)
				resume := r.stall(r.stream)
				require.NoError(t, scale.Launch(r.stream, oneThread, float32(1), x, int32(1)))
				r.FailAlways(call, cuda.ErrOutOfMemory)
				require.NoError(t, closeEach(scale, lib))
				err := x.Close()
				assert.ErrorIs(t, err, cuda.ErrOutOfMemory)
				assert.NotErrorIs(t, err, core.ErrContextLost)
				r.eventually(func() bool { return r.Count(call) > 8 }, "the waits are repeated")
				assert.Len(t, r.Live("Library", "Memory"), 2)
				r.Heal()
				resume()
				r.awaitNone("Library")
				r.awaitNone("Memory")
			})
		})
	}
}

func TestStandInFaultWakesEveryWaiterAndCloseStillWorks(t *testing.T) {
	onStandIn(t, standin.Options{Devices: 2}, func(r *rig) {
		green, lib := r.green(), r.library()
		bystander, scale := r.newStream(green), coretest.Keep(lib.Kernel("scale"))(t)
		x, err1 := core.Alloc[float32](r.stream, 1)
		unpooled, err2 := core.AllocFrom[float32](r.stream, r.dev.UnpooledMemory(), 1)
		event, err3 := r.dev.NewEvent(nil)
		require.NoError(t, errors.Join(err1, err2, err3))

		r.stall(bystander)
		resume := r.stall(r.stream)
		r.Fault(r.stream.Handle(), cuda.ErrIllegalAddress)
		require.NoError(t, errors.Join(
			scale.Launch(r.stream, oneThread, float32(1), x, int32(1)),
			r.stream.Callback(func() { t.Error("a callback ran after the fault") }),
			r.stream.Record(event)))
		waits := []<-chan error{
			r.stream.Done(), bystander.Done(), event.Done(),
			inBackground(func() error { return r.stream.Sync(t.Context()) }),
			inBackground(func() error { return event.Sync(t.Context()) }),
			inBackground(func() error { return r.dev.Sync(t.Context()) }),
			inBackground(func() error { return x.CopyToHost(r.stream, make([]float32, 1)) }),
		}
		r.stillWaiting(waits...)
		resume()
		for i, done := range waits {
			select {
			case err := <-done:
				assert.ErrorIs(t, err, cuda.ErrIllegalAddress, i)
				assert.ErrorContains(t, err, "the context is lost", i)
				assert.ErrorContains(t, err, "compute-sanitizer", i)
			case <-time.After(30 * time.Second):
				t.Fatalf("wait %d was not woken", i)
			}
		}
		assert.ErrorIs(t, x.Fill(r.stream, 0), cuda.ErrIllegalAddress)

		for _, object := range []io.Closer{x, unpooled, event, scale, lib, green, bystander, r.stream} {
			if err := object.Close(); err != nil {
				assert.ErrorIs(t, err, cuda.ErrIllegalAddress)
			}
		}
		assert.Empty(t, r.Leaks(nil))
	})
}
