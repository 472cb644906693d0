package core_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/gputest"
)

// saxpyOnce allocates, copies, launches, checks and frees on a stream of its own.
func saxpyOnce(dev *core.Device, saxpy *core.Kernel, seed, n int) error {
	stream, err := dev.NewStream(nil)
	if err != nil {
		return err
	}
	defer stream.Close()
	xs, ys := make([]float32, n), make([]float32, n)
	for i := range xs {
		xs[i], ys[i] = float32(i%1000), float32(seed)
	}
	x, err := core.Upload(stream, xs)
	if err != nil {
		return err
	}
	defer x.Close()
	time.Sleep(time.Duration(seed%5) * time.Millisecond) // to wake on another thread
	y, err := core.Upload(stream, ys)
	if err != nil {
		return err
	}
	defer y.Close()
	if err := errors.Join(saxpy.Launch(stream, core.Grid1D(n, 256), float32(3), x, y, int32(n)), y.CopyToHost(stream, ys)); err != nil {
		return err
	}
	for i, got := range ys {
		if want := 3*xs[i] + float32(seed); got != want {
			return fmt.Errorf("run %d, element %d of %d: got %v, want %v", seed, i, n, got, want)
		}
	}
	return nil
}

func TestGPUThousandGoroutines(t *testing.T) {
	dev, saxpy := coretest.Device(t), gpuKernel(t, "saxpy")
	before := core.TrackResources().Count()
	var all sync.WaitGroup
	for g := range 1000 {
		all.Go(func() {
			for round := range 3 {
				n := 1 + (g*7919+round*104729)%50_000
				if g%100 == 0 {
					n += 3 << 20
				}
				assert.NoError(t, saxpyOnce(dev, saxpy, g, n))
			}
		})
	}
	all.Wait()
	assert.LessOrEqual(t, core.TrackResources().Count(), before)
}

func TestGPUEveryArgumentType(t *testing.T) {
	stream, kernel := coretest.Stream(t), gpuKernel(t, "everyType")
	type particle struct {
		Tag  int8
		Mass float64
		Cell [3]int16
	}
	out := gpuZeros[float64](t, stream, 14)
	require.NoError(t, kernel.Launch(stream, oneThread, out, true, int8(-5), uint16(65000), -1<<40, core.NewFloat16(1.5),
		core.NewBFloat16(-256), complex64(1+2i), 3+4i, particle{7, 0.125, [3]int16{1, 2, -3}}, cuda.DevicePtr(0)))
	assert.Equal(t, []float64{1, -5, 65000, -1 << 40, 1.5, -256, 1, 2, 3, 4, 7, 0.125, -3, 1}, coretest.Download(t, stream, out))
}

func TestGPUWrongArgumentsSayWhatToFix(t *testing.T) {
	stream, saxpy := coretest.Stream(t), gpuKernel(t, "saxpy")
	x, closed := gpuZeros[float32](t, stream, 4), gpuZeros[float32](t, stream, 4)
	require.NoError(t, closed.Close())
	for want, args := range map[string][]any{
		"launch saxpy: argument 1 of 4: float64 has 8 bytes but the parameter has 4; pass float32(x)": {2.0, x, x, int32(4)},
		"launch saxpy: argument 4 of 4: int has 8 bytes but the parameter has 4; pass int32(x)":       {float32(2), x, x, 4},
		"launch saxpy: the kernel takes 4 arguments but got 3":                                        {float32(2), x, x},
		"launch saxpy: argument 3 of 4: the *core.Buffer[float32] is closed":                          {float32(2), x, closed, int32(4)},
		"core.Upload": {float32(2), []float32{1}, x, int32(4)},
	} {
		assert.ErrorContains(t, saxpy.Launch(stream, oneThread, args...), want)
	}
	assert.ErrorContains(t, saxpy.Launch(stream, core.Grid1D(4, 2048), float32(2), x, x, int32(4)), "block")
	gputest.Sync(t, stream)
}

func TestGPUHotPathsAllocateNothing(t *testing.T) {
	stream, saxpy := coretest.Stream(t), gpuKernel(t, "saxpy")
	x, y, host := gpuZeros[float32](t, stream, 64), gpuZeros[float32](t, stream, 64), make([]float32, 64)
	event := coretest.Keep(stream.Device().NewEvent(nil))(t)
	a := float32(1000)
	for name, op := range map[string]func() error{
		"launch": func() error { a++; return saxpy.Launch(stream, oneThread, a, x, y, int32(a)) },
		"copy":   func() error { return y.CopyFrom(stream, x) },
		"upload": func() error { return y.CopyFromHost(stream, host) },
		"fill":   func() error { return y.Fill(stream, a) },
		"record": func() error { return stream.Record(event) },
	} {
		var err error
		assert.Zero(t, testing.AllocsPerRun(200, func() { err = op() }), name)
		assert.NoError(t, err, name)
	}
}

func TestGPUHalfPrecisionMatchesTheGPU(t *testing.T) {
	stream, narrow := coretest.Stream(t), gpuKernel(t, "narrow")
	random := rand.New(rand.NewPCG(1, 2))
	in := []float32{0, 65504, 65519.99, 65520, 0x1p-24, 0x1p-25, 0x1.8p-25, 0x1p-14, float32(math.Inf(-1)), math.MaxFloat32}
	for len(in) < 1<<18 {
		// Clearing low bits makes ties common.
		if f := math.Float32frombits(random.Uint32() &^ (1<<random.IntN(16) - 1)); !math.IsNaN(float64(f)) {
			in = append(in, f)
		}
	}
	h, bf := gpuZeros[core.Float16](t, stream, len(in)), gpuZeros[core.BFloat16](t, stream, len(in))
	require.NoError(t, narrow.Launch(stream, core.Grid1D(len(in), 256), coretest.Keep(core.Upload(stream, in))(t), h, bf, int32(len(in))))
	hs, bfs := coretest.Download(t, stream, h), coretest.Download(t, stream, bf)
	for i, f := range in {
		if hs[i] != core.NewFloat16(f) || bfs[i] != core.NewBFloat16(f) {
			t.Fatalf("%x: the GPU gives %v and %v, Go %v and %v", f, hs[i], bfs[i], core.NewFloat16(f), core.NewBFloat16(f))
		}
	}
}

func TestGPULaunchShapes(t *testing.T) {
	stream, shape := coretest.Stream(t), gpuKernel(t, "shape")
	out := gpuZeros[uint32](t, stream, 7)
	seen := func(config core.LaunchConfig) []uint32 {
		require.NoError(t, shape.Launch(stream, config, out))
		return coretest.Download(t, stream, out)
	}
	_, highest := stream.Context().PriorityRange()
	assert.Equal(t, []uint32{7, 3, 1, 16, 8, 1, 1}, seen(core.Grid2D(100, 17, 16, 8)))
	assert.Equal(t, []uint32{2, 1, 3, 4, 5, 6, 1}, seen(core.LaunchConfig{Grid: core.Dim3{X: 2, Z: 3}, Block: core.Dim3{X: 4, Y: 5, Z: 6}, Priority: highest}))

	gputest.NeedCapability(t, 9, 0)
	clusters := core.LaunchConfig{Grid: core.Dim3{X: 4}, Block: core.Dim3{X: 32}, Cluster: core.Dim3{X: 2, Y: 2}}
	assert.Equal(t, []uint32{8, 2, 1, 32, 1, 1, 4}, seen(clusters))
	size, err := shape.MaxClusterSize(stream, clusters)
	require.NoError(t, err)
	assert.Equal(t, 8, size)
	active, err := shape.MaxActiveClusters(stream, clusters)
	require.NoError(t, err)
	assert.Positive(t, active)

	clusters.Cluster = core.Dim3{X: 16}
	require.Error(t, shape.Launch(stream, clusters, out))
	require.NoError(t, shape.SetNonPortableCluster(stream.Device(), true))
	if size, _ = shape.MaxClusterSize(stream, clusters); size >= 16 {
		assert.Equal(t, uint32(16), seen(clusters)[6])
	}
}

func TestGPULargeSharedMemory(t *testing.T) {
	stream, reverse := coretest.Stream(t), gpuKernel(t, "reverseShared")
	properties, err := stream.Device().Properties()
	require.NoError(t, err)
	config := core.Grid1D(1, 256)
	config.SharedMemory = properties.MaxSharedMemoryPerBlockOptin
	want := make([]int32, config.SharedMemory/4)
	for i := range want {
		want[i] = int32(i)
	}
	data := coretest.Keep(core.Upload(stream, want))(t)
	require.NoError(t, reverse.Launch(stream, config, data, int32(len(want))))
	slices.Reverse(want)
	assert.True(t, slices.Equal(want, coretest.Download(t, stream, data)))
	config.SharedMemory++
	assert.ErrorContains(t, reverse.Launch(stream, config, data, int32(0)), "dynamic shared memory is more than")
}

func TestGPUCooperativeLaunch(t *testing.T) {
	stream, count := coretest.Stream(t), gpuKernel(t, "countBlocks")
	threads, blocks, err := count.BestBlock(stream.Device(), nil)
	require.NoError(t, err)
	config := core.LaunchConfig{Grid: core.Dim3{X: blocks}, Block: core.Dim3{X: threads}, Cooperative: true}
	total, seen := gpuZeros[int32](t, stream, 1), gpuZeros[int32](t, stream, blocks)
	require.NoError(t, count.Launch(stream, config, total, seen))
	assert.Equal(t, slices.Repeat([]int32{int32(blocks)}, blocks), coretest.Download(t, stream, seen))
	config.Grid.X++
	assert.ErrorIs(t, count.Launch(stream, config, total, seen), cuda.ErrCooperativeLaunchTooLarge)
}

func TestGPUProgrammaticDependency(t *testing.T) {
	gputest.NeedCapability(t, 9, 0)
	stream, lib := coretest.Stream(t), gpuLibrary(t)
	producer, consumer := gputest.KernelOf(t, lib, "producer"), gputest.KernelOf(t, lib, "consumer")
	for early, want := range map[bool][]int32{true: {1, 1, 11}, false: {1, 0, 10}} {
		state, config := gpuZeros[int32](t, stream, 3), oneThread
		config.ProgrammaticDependency = early
		require.NoError(t, producer.Launch(stream, oneThread, state))
		require.NoError(t, consumer.Launch(stream, config, state))
		assert.Equal(t, want, coretest.Download(t, stream, state), "early start: %v", early)
	}
}

func TestGPUKernelAttributes(t *testing.T) {
	dev, bounded := coretest.Device(t), gpuKernel(t, "bounded")
	a, err := bounded.Attributes(dev)
	require.NoError(t, err)
	assert.Equal(t, 128, a.MaxThreadsPerBlock)
	assert.Equal(t, 1024, a.StaticSharedMemory)
	assert.Equal(t, dev.ComputeCapability(), a.BinaryVersion)
	assert.Positive(t, a.Registers)
	params, err := gpuKernel(t, "saxpy").Params(dev)
	require.NoError(t, err)
	assert.Equal(t, []core.Param{{0, 4}, {8, 8}, {16, 8}, {24, 4}}, params)

	gputest.NeedCapability(t, 9, 0)
	assert.NoError(t, bounded.SetMaxDynamicSharedMemory(dev, 60_000))
	assert.NoError(t, bounded.SetSharedMemoryCarveout(dev, 50))
	assert.NoError(t, bounded.SetRequiredCluster(dev, core.Dim3{X: 2}))
	assert.NoError(t, bounded.SetNonPortableCluster(dev, true))
	assert.NoError(t, bounded.SetClusterScheduling(dev, cuda.ClusterSchedulingPolicySpread))
	a.MaxDynamicSharedMemory, a.SharedMemoryCarveout, a.RequiredCluster = 60_000, 50, core.Dim3{X: 2, Y: 1, Z: 1}
	a.NonPortableCluster, a.ClusterScheduling = true, cuda.ClusterSchedulingPolicySpread
	changed, err := bounded.Attributes(dev)
	require.NoError(t, err)
	assert.Equal(t, a, changed)
}

func TestGPUOccupancyAgreesWithTheDriver(t *testing.T) {
	dev := coretest.Device(t)
	for _, name := range []string{"bounded", "saxpy", "reverseShared"} {
		kernel := gpuKernel(t, name)
		for _, o := range []core.OccupancyOptions{{}, {MaxThreads: 100}, {SharedMemory: 40_000}} {
			var wantBlocks, wantThreads int32
			require.NoError(t, gpuContext(t).Do(func() error {
				return cuda.OccupancyMaxPotentialBlockSize(&wantBlocks, &wantThreads, cuda.Function(kernel.Handle()), 0, uint64(o.SharedMemory), int32(o.MaxThreads))
			}))
			threads, blocks, err := kernel.BestBlock(dev, &o)
			require.NoError(t, err)
			assert.Equal(t, []int{int(wantThreads), int(wantBlocks)}, []int{threads, blocks}, "%s %+v", name, o)
		}
	}
	reverse := gpuKernel(t, "reverseShared")
	config, err := reverse.SuggestConfig(dev, 1e6, &core.OccupancyOptions{SharedMemoryFor: func(threads int) int { return 400 * threads }})
	require.NoError(t, err)
	assert.Equal(t, 400*config.Block.X, config.SharedMemory)
	assert.GreaterOrEqual(t, config.Grid.X*config.Block.X, int(1e6))
	available, err := reverse.AvailableSharedMemory(dev, 2, 128)
	require.NoError(t, err)
	blocks, err := reverse.MaxActiveBlocks(dev, 128, available)
	require.NoError(t, err)
	assert.Equal(t, 2, blocks, "with %d bytes", available)
}

func TestGPUGlobals(t *testing.T) {
	stream, lib := coretest.Stream(t), gpuLibrary(t)
	weigh, dev := gputest.KernelOf(t, lib, "weigh"), stream.Device()
	weights, counter := coretest.Keep(core.Global[float32](lib, dev, "weights"))(t), coretest.Keep(core.Global[int32](lib, dev, "counter"))(t)
	assert.Equal(t, core.Placement{Kind: core.DeviceMemory, Device: dev}, counter.Placement())
	_, err := core.Global[float64](lib, dev, "counter")
	assert.ErrorContains(t, err, "4 bytes")
	_, err = core.Global[int32](lib, dev, "absent")
	assert.ErrorIs(t, err, cuda.ErrNotFound)
	_, err = lib.Kernel("absent")
	assert.ErrorContains(t, err, `"countBlocks"`)
	module, err := lib.Module(stream.Context())
	assert.NoError(t, err)
	assert.NotZero(t, module)

	require.NoError(t, lib.Close()) // the kernel and the variables keep the code
	runtime.GC()
	assert.Equal(t, []float32{1, 2, 3, 4}, coretest.Download(t, stream, weights))
	require.NoError(t, weights.CopyFromHost(stream, []float32{5, 6, 7, 8}))
	out := gpuZeros[float32](t, stream, 4)
	require.NoError(t, weigh.Launch(stream, core.Grid1D(4, 4), out))
	assert.Equal(t, []float32{5, 6, 7, 8}, coretest.Download(t, stream, out))
	assert.Equal(t, []int32{4}, coretest.Download(t, stream, counter))
}

func TestGPUManagedGlobal(t *testing.T) {
	stream := coretest.Stream(t)
	lib := coretest.Library(t, `__managed__ int shared = 20; extern "C" __global__ void bump() { shared++; }`)
	shared := coretest.Keep(core.Global[int32](lib, stream.Device(), "shared"))(t)
	require.NoError(t, gputest.KernelOf(t, lib, "bump").Launch(stream, oneThread))
	gputest.Sync(t, stream)
	host, err := shared.Host()
	require.NoError(t, err)
	assert.Equal(t, []int32{21}, host)
}

func TestGPUClosingCodeUnderARunningKernel(t *testing.T) {
	stream, lib := coretest.Stream(t), gpuLibrary(t)
	late, out := gputest.KernelOf(t, lib, "late"), gpuZeros[int32](t, stream, 1)
	require.NoError(t, late.Launch(stream, oneThread, out, int32(9), 100*time.Millisecond))
	require.NoError(t, errors.Join(lib.Close(), late.Close()))
	assert.ErrorIs(t, late.Launch(stream, oneThread, out, int32(1), 0), core.ErrClosed)
	assert.Equal(t, []int32{9}, coretest.Download(t, stream, out))
}

func TestGPUCodeThatDoesNotSuit(t *testing.T) {
	stream := coretest.Stream(t)
	firstUse := func(code *core.ObjectCode) error {
		lib, err := core.Load(code)
		if err != nil {
			return err
		}
		defer lib.Close()
		kernel, err := lib.Kernel("k")
		if err != nil {
			return err
		}
		defer kernel.Close()
		return kernel.Launch(stream, oneThread)
	}
	ptx, err := core.NewObjectCode([]byte(".version 8.0\n.target sm_75\n.address_size 64\n.entry k() {\n frobnicate;\n ret;\n}\n"))
	require.NoError(t, err)
	err = firstUse(ptx)
	assert.ErrorIs(t, err, cuda.ErrInvalidPTX)
	assert.ErrorContains(t, err, "frobnicate")

	gputest.NeedCapability(t, 8, 0)
	old, err := jit.Compile(t.Context(), `extern "C" __global__ void k() {}`, &jit.Options{Arch: "sm_75"})
	require.NoError(t, err)
	err = firstUse(old)
	assert.ErrorIs(t, err, cuda.ErrNoBinaryForGPU)
	assert.ErrorContains(t, err, "sm_75")
	assert.ErrorContains(t, err, stream.Device().Arch())
}
