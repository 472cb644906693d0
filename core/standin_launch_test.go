package core_test

import (
	"encoding/binary"
	"errors"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

type mixedRecord struct {
	ID     uint32
	Values [300]uint16
}

// launchAtDepth passes values from a stack frame that is depth calls down.
func launchAtDepth(k *core.Kernel, s *core.Stream, x *core.Buffer[float32], id, depth int) error {
	if depth > 0 {
		var padding [96]byte
		err := launchAtDepth(k, s, x, id, depth-1)
		runtime.KeepAlive(padding)
		return err
	}
	record := mixedRecord{ID: uint32(id)}
	record.Values[299] = uint16(id)
	return k.Launch(s, core.Grid1D(id, 1), id%2 == 1, x, int16(-id), complex(float64(id), 0.5), core.NewFloat16(1), record, float32(id))
}

// The race detector's run of this test also checks every unsafe.Pointer.
func TestStandInArgumentsArriveByteForByte(t *testing.T) {
	onStandIn(t, standin.Options{Env: []string{"GOGC=1"}}, func(r *rig) {
		lib := coretest.Keep(core.Load(r.code(standin.PTX(standin.Entry("mixed", 1, 8, 2, 16, 2, 604, 4)))))(t)
		mixed, x := coretest.Keep(lib.Kernel("mixed"))(t), r.floats(1)
		const launches = 600
		var wg sync.WaitGroup
		for id := 1; id <= launches; id++ {
			// Each new goroutine's stack grows at another point of the launch.
			wg.Go(func() { assert.NoError(t, launchAtDepth(mixed, r.stream, x, id, id)) })
			if id%8 == 0 {
				runtime.GC()
			}
		}
		wg.Wait()

		debug.SetGCPercent(100)
		seen := map[int]bool{}
		for _, launch := range r.Launches() {
			id := launch.Grid[0]
			seen[id] = true
			var want []standin.Bytes
			for _, value := range []any{
				id%2 == 1, uint64(x.Ptr()), int16(-id), complex(float64(id), 0.5), uint16(0x3c00),
				mixedRecord{uint32(id), [300]uint16{299: uint16(id)}}, float32(id),
			} {
				bytes, err := binary.Append(nil, binary.LittleEndian, value)
				require.NoError(t, err)
				want = append(want, bytes)
			}
			require.Equal(t, want, launch.Args)
		}
		assert.Len(t, seen, launches)
	})
}

func TestStandInLaunchIsCheckedAgainstCompiledCode(t *testing.T) {
	onStandIn(t, standin.Options{Env: []string{"PURECUDA_TOOLKIT=" + testenv.Toolkit(t, "13.2")}}, func(r *rig) {
		code, err := jit.Compile(t.Context(), `
			__constant__ float weights[3] = {1, 2, 3};
			struct Pair { char tag; double value; };
			extern "C" __global__ void __launch_bounds__(128) weigh(float a, float *x, Pair p, short n) {
				x[n] = a * weights[n] + p.value;
			}`, &jit.Options{Arch: "sm_90", Target: core.PTX})
		require.NoError(t, err)
		lib := coretest.Keep(core.Load(code))(t)
		weigh := coretest.Keep(lib.Kernel("weigh"))(t)
		params, err := weigh.Params(r.dev)
		require.NoError(t, err)
		assert.Equal(t, []core.Param{{Offset: 0, Size: 4}, {Offset: 8, Size: 8}, {Offset: 16, Size: 16}, {Offset: 32, Size: 2}}, params)
		assert.Equal(t, 3, coretest.Keep(core.Global[float32](lib, r.dev, "weights"))(t).Len())
		args := []any{float32(2), r.floats(3), [2]float64{}, int16(1)}
		assert.NoError(t, weigh.Launch(r.stream, core.Grid1D(3, 128), args...))
		assert.ErrorContains(t, weigh.Launch(r.stream, core.Grid1D(3, 256), args...), "more than the 128")
	})
}

func TestStandInBadLaunchesSayWhatToFix(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		scale, x, closed := r.kernel("scale"), r.floats(1), r.floats(1)
		require.NoError(t, closed.Close())
		one, n := float32(1), int32(1)
		for want, args := range map[string][]any{
			"argument 1 of 3: float64 has 8 bytes but the parameter has 4; pass float32(x)": {2.0, x, n},
			"argument 3 of 3: int has 8 bytes but the parameter has 4; pass int32(x)":       {one, x, 1},
			"the kernel takes 3 arguments but got 2":                                        {one, x},
			"the kernel takes 3 arguments but got 4":                                        {one, x, n, n},
			"argument 2 of 3: the *core.Buffer[float32] is closed or nil; pass an open one": {one, closed, n},
			"argument 2 of 3: []float32 holds a Go pointer":                                 {one, []float32{1}, n},
			"argument 2 of 3: *core.Stream holds a Go pointer":                              {one, r.stream, n},
			"argument 1 of 3: *core.Buffer[float32] has 8 bytes":                            {x, one, n},
		} {
			assert.ErrorContains(t, scale.Launch(r.stream, oneThread, args...), "launch scale: "+want)
		}
		unit := core.Dim3{X: 1}
		for want, config := range map[string]core.LaunchConfig{
			"a block of 0x1x1":                    {},
			"a grid of -1x1x1":                    core.Grid1D(-1, 1),
			"a grid of 4294967297x1x1":            core.Grid1D(1<<32+1, 1),
			"a block of 2048 threads":             core.Grid2D(1, 1, 64, 32),
			"a grid, counted in blocks, of":       {Grid: core.Dim3{X: 1, Y: 65535}, Block: unit, Cluster: core.Dim3{X: 1, Y: 2}},
			"-1 bytes of shared memory":           {Grid: unit, Block: unit, SharedMemory: -1},
			"4294967296 bytes of dynamic shared":  {Grid: unit, Block: unit, SharedMemory: 1 << 32},
			"priority 1 is outside":               {Grid: unit, Block: unit, Priority: 1},
			"5000 blocks were asked for, and 422": {Grid: core.Dim3{X: 5000}, Block: unit, Cooperative: true},
		} {
			assert.ErrorContains(t, scale.Launch(r.stream, config, one, x, n), "launch scale: "+want)
		}
		assert.Zero(t, r.Count("cuLaunchKernelEx"))
		require.NoError(t, x.Close())
		assert.Empty(t, r.Live("Memory"), "a refused launch kept its buffer")
	})
}

func TestStandInLaunchConfigReachesTheDriver(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		nop := r.kernel("nop")
		require.NoError(t, nop.Launch(r.stream, core.LaunchConfig{
			Grid: core.Dim3{X: 3, Y: 5}, Block: core.Dim3{X: 8, Y: 4, Z: 2}, Cluster: core.Dim3{X: 2, Z: 2},
			SharedMemory: 100 << 10, Priority: -3, Cooperative: true, ProgrammaticDependency: true,
		}))
		require.NoError(t, nop.Launch(r.stream, core.Grid2D(33, 8, 16, 4)))
		type attributes = map[cuda.LaunchAttributeID][3]int
		assert.Equal(t, []standin.Launch{{
			Kernel: "nop", Stream: r.stream.Handle(), Grid: [3]int{6, 5, 2}, Block: [3]int{8, 4, 2}, SharedMemory: 100 << 10, Args: []standin.Bytes{},
			Attributes: attributes{
				cuda.LaunchAttributeClusterDimension: {2, 1, 2}, cuda.LaunchAttributePriority: {-3},
				cuda.LaunchAttributeCooperative: {1}, cuda.LaunchAttributeProgrammaticStreamSerialization: {1},
			},
		}, {
			Kernel: "nop", Stream: r.stream.Handle(), Grid: [3]int{3, 2, 1}, Block: [3]int{16, 4, 1}, Args: []standin.Bytes{}, Attributes: attributes{},
		}}, r.Launches())
	})
}

func TestStandInKernelIsReadOnceForEachDevice(t *testing.T) {
	onStandIn(t, standin.Options{Devices: 2}, func(r *rig) {
		nop, streams := r.kernel("nop"), []*core.Stream{r.stream, r.newStream(r.device(1))}
		config := oneThread
		config.SharedMemory = 100 << 10
		for i := range 6 {
			require.NoError(t, nop.Launch(streams[i%2], config))
		}
		assert.Equal(t, []int{2, 2}, []int{r.Count("cuKernelGetParamCount"), r.Count("cuKernelSetAttribute")})
	})
}

func TestStandInTwoWrappersOfAKernelShareItsSharedMemoryLimit(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		own := r.kernel("nop")
		borrowed := coretest.Keep(core.BorrowKernel(own.Handle(), nil))(t)
		for i, kib := range []int{0, 200, 64, 200} {
			config := oneThread
			config.SharedMemory = kib << 10
			assert.NoError(t, []*core.Kernel{borrowed, own}[i%2].Launch(r.stream, config), "%d KiB", kib)
		}
	})
}

func TestStandInOlderGPU(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	d.SetAttribute(0, cuda.DeviceAttributeComputeCapabilityMajor, 8)
	for _, feature := range []cuda.DeviceAttribute{cuda.DeviceAttributeClusterLaunch, cuda.DeviceAttributeCooperativeLaunch, cuda.DeviceAttributeMemoryPoolsSupported} {
		d.SetAttribute(0, feature, 0)
	}
	r := &rig{Driver: d, t: t}
	r.stream = r.newStream(r.device(0))
	r.exercise(r.stream, r.kernel("scale"))
	assert.Equal(t, 2, d.Count("cuMemAlloc"))

	nop, configs := r.kernel("nop"), slices.Repeat([]core.LaunchConfig{oneThread}, 3)
	configs[0].Cluster.X, configs[1].Cooperative, configs[2].ProgrammaticDependency = 2, true, true
	for _, config := range configs {
		assert.ErrorIs(t, nop.Launch(r.stream, config), errors.ErrUnsupported)
	}

	lib := coretest.Keep(core.Load(r.code([]byte(".version 8.0\n.target sm_90\n" + standin.Entry("newer")))))(t)
	err := coretest.Keep(lib.Kernel("newer"))(t).Launch(r.stream, oneThread)
	assert.ErrorIs(t, err, cuda.ErrNoBinaryForGPU)
	for _, part := range []string{"sm_90", "sm_80", "CUDA 13.2"} {
		assert.ErrorContains(t, err, part)
	}
}

func TestStandInLibraryErrors(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		err := failureOf(core.Load(r.code(standin.PTX(".entry bad(.reg x)\n{\n}\n"))))
		assert.ErrorIs(t, err, cuda.ErrInvalidPTX)
		assert.ErrorContains(t, err, "stand-in: a parameter does not start with .param")

		lib := r.library()
		err = failureOf(lib.Kernel("saxpy"))
		assert.ErrorIs(t, err, cuda.ErrNotFound)
		assert.ErrorContains(t, err, `no kernel "saxpy", only ["nop" "scale"]`)
		assert.ErrorIs(t, failureOf(core.Global[byte](lib, r.dev, "chair")), cuda.ErrNotFound)
		assert.ErrorContains(t, failureOf(core.Global[[3]byte](lib, r.dev, "table")), "has 16 bytes")
		require.NoError(t, lib.Close())
		r.awaitNone("Library")
	})
}

func TestStandInHotPathsAllocateNothing(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		scale, x, y, host := r.kernel("scale"), r.floats(64), r.floats(64), make([]float32, 64)
		wide := coretest.Keep(core.Alloc[complex128](r.stream, 4))(t)
		cooperative, n := oneThread, 1000
		cooperative.Cooperative = true
		for kind, s := range map[string]*core.Stream{"plain": r.stream, "legacy": r.context(r.dev).LegacyStream(), "green": r.newStream(r.green())} {
			event := coretest.Keep(s.Context().NewEvent(nil))(t)
			for name, op := range map[string]func() error{
				"Launch":       func() error { return scale.Launch(s, oneThread, float32(n), x, int32(n)) },
				"Cooperative":  func() error { return scale.Launch(s, cooperative, float32(n), x, int32(n)) },
				"CopyFrom":     func() error { return x.CopyFrom(s, y) },
				"CopyFromHost": func() error { return x.CopyFromHost(s, host) },
				"CopyToHost":   func() error { return x.CopyToHost(s, host) },
				"Fill":         func() error { return x.Fill(s, float32(n)) },
				"FillWide":     func() error { return wide.Fill(s, complex(float64(n), 1)) },
				"Record":       func() error { return s.Record(event) },
				"Wait":         func() error { return s.Wait(event) },
				"Sync":         func() error { return s.Sync(t.Context()) },
				"Query":        func() error { return errors.Join(failureOf(s.Query()), failureOf(event.Query())) },
			} {
				// The fewest of several single runs, as the race detector empties pools at random.
				fewest := 100.0
				for try := 0; try < 20_000 && fewest > 0; try++ {
					fewest = min(fewest, testing.AllocsPerRun(1, func() {
						if n++; op() != nil {
							t.Error(name, op())
						}
					}))
				}
				assert.Zero(t, fewest, "%s on a %s stream", name, kind)
			}
		}
	})
}
