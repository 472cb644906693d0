package memory_test

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/internal/mempool"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

// exercise checks that kernels, copies and, where allowed, the host see the same bytes.
func exercise(t *testing.T, from core.MemoryResource, kind core.MemoryKind) {
	t.Helper()
	s := coretest.Stream(t)
	increment := incrementer(t, s)
	b := alloc(t, s, from, 5000)
	assert.Equal(t, kind, b.Placement().Kind)
	setRamp(t, s, b, 10)
	increment(b)
	other := keep(core.Alloc[int32](s, b.Len()))(t)
	require.NoError(t, other.CopyFrom(s, b))
	assertRamp(t, s, other, 11)
	if kind.HostAccessible() {
		host := must(b.Host())(t)
		assert.Equal(t, ramp(11, b.Len()), host)
		copy(host, ramp(70, b.Len()))
		increment(b)
		assertRamp(t, s, b, 71)
	}
	assert.Zero(t, alloc(t, s, from, 0).Len())
	assert.NoError(t, b.Close())
	gputest.Sync(t, s)
}

func TestGPUDevicePool(t *testing.T) {
	exercise(t, devicePool(t, false), core.DeviceMemory)

	current := must(memory.CurrentDevicePool(coretest.Device(t)))(t)
	assert.True(t, current.Borrowed())
	assert.Equal(t, math.MaxInt, must(current.ReleaseThreshold())(t))
	exercise(t, current, core.DeviceMemory)
	assert.Empty(t, must(current.Peers())(t))
	require.NoError(t, current.Close())
	keep(core.Alloc[byte](coretest.Stream(t), 1))(t)
}

func TestGPUPinnedPoolOnANode(t *testing.T) {
	near := rawNear(t)
	needPool(t, cuda.MemAllocationTypePinned, near, cuda.MemHandleTypeNone)
	pool := keep(memory.NewPinnedPool(memory.NearDevice(coretest.Device(t)), &memory.PoolOptions{MaxSize: 64 * mib}))(t)
	assert.Equal(t, memory.OnNUMANode(int(near.ID)), pool.Location())
	assert.Nil(t, pool.Placement().Device)
	exercise(t, pool, core.PinnedMemory)
}

func TestGPUPinnedPoolOnTheHost(t *testing.T) {
	gputest.NeedDriver(t, 13, 0)
	needPool(t, cuda.MemAllocationTypePinned, rawHost, cuda.MemHandleTypeNone)
	pool := keep(memory.NewPinnedPool(memory.OnHost(), nil))(t)
	assert.Equal(t, memory.OnHost(), pool.Location())
	exercise(t, pool, core.PinnedMemory)
	exercise(t, must(memory.CurrentPinnedPool(memory.OnHost()))(t), core.PinnedMemory)
}

func TestGPUManagedPool(t *testing.T) {
	gputest.NeedDriver(t, 13, 0)
	needPool(t, cuda.MemAllocationTypeManaged, rawDevice, cuda.MemHandleTypeNone)
	dev, s := coretest.Device(t), coretest.Stream(t)
	for _, at := range []memory.Location{{}, memory.OnDevice(dev), memory.OnHost()} {
		pool := keep(memory.NewManagedPool(at))(t)
		exercise(t, pool, core.ManagedMemory)
		b := alloc(t, s, pool, 4096)
		assert.NoError(t, memory.Prefetch(s, memory.OnDevice(dev), b), at)
		gputest.Sync(t, s)
		advice, err := memory.AdviceOf(b)
		assert.NoError(t, err, at)
		assert.Equal(t, memory.OnDevice(dev), advice.LastPrefetch, at)
		assert.Equal(t, at, advice.Preferred)
		assert.NoError(t, errors.Join(b.Close(), pool.Close()))
		gputest.Sync(t, s)
	}
	exercise(t, must(memory.CurrentManagedPool(memory.OnDevice(dev)))(t), core.ManagedMemory)
}

func TestGPUPlainPinned(t *testing.T) { exercise(t, memory.Pinned(), core.PinnedMemory) }

func TestGPUPlainManaged(t *testing.T) { exercise(t, memory.Managed(), core.ManagedMemory) }

func TestGPUPoolAttributes(t *testing.T) {
	pool, s := devicePool(t, false), coretest.Stream(t)
	assert.Equal(t, math.MaxInt, must(pool.ReleaseThreshold())(t))
	assert.Equal(t, memory.Reuse{AfterEvents: true, Opportunistic: true, AddDependencies: true}, must(pool.Reuse())(t))
	for _, reuse := range []memory.Reuse{{AfterEvents: true}, {Opportunistic: true}, {AddDependencies: true}} {
		require.NoError(t, pool.SetReuse(reuse))
		assert.Equal(t, reuse, must(pool.Reuse())(t))
	}

	b := alloc(t, s, pool, mib)
	gputest.Sync(t, s)
	usage := must(pool.Usage())(t)
	assert.Equal(t, 4*mib, usage.Used)
	assert.GreaterOrEqual(t, usage.Reserved, usage.Used)
	require.NoError(t, b.Close())
	gputest.Sync(t, s)
	usage = must(pool.Usage())(t)
	assert.Zero(t, usage.Used)
	assert.Equal(t, 4*mib, usage.PeakUsed)
	if fake == nil { // which keeps nothing
		assert.GreaterOrEqual(t, usage.Reserved, 4*mib, "freed memory is kept")
	}
	require.NoError(t, pool.Trim(0))
	require.NoError(t, pool.ResetPeaks())
	assert.Zero(t, must(pool.Usage())(t))

	require.NoError(t, pool.SetReleaseThreshold(mib))
	assert.Equal(t, mib, must(pool.ReleaseThreshold())(t))
	assert.ErrorContains(t, pool.SetReleaseThreshold(-1), "negative")
	assert.ErrorContains(t, pool.Trim(-1), "-1 bytes")
}

func TestGPUPoolRunsOut(t *testing.T) {
	pool, s := devicePool(t, false), coretest.Stream(t)
	_, err := core.AllocFrom[byte](s, pool, 1024*mib)
	var full *core.OutOfMemoryError
	require.ErrorAs(t, err, &full)
	assert.Equal(t, 1024*mib, full.Size)
	assert.Positive(t, full.Free)
	exercise(t, pool, core.DeviceMemory)
}

func TestGPUClosedPoolStillFrees(t *testing.T) {
	pool, s := devicePool(t, false), coretest.Stream(t)
	increment := incrementer(t, s)
	buffers := make([]*core.Buffer[int32], 200)
	for i := range buffers {
		buffers[i] = alloc(t, s, pool, 1000)
	}
	require.NoError(t, pool.Close())
	assert.ErrorIs(t, errOf(core.AllocFrom[byte](s, pool, 1)), core.ErrClosed)
	setRamp(t, s, buffers[0], 1)
	increment(buffers[0])
	assertRamp(t, s, buffers[0], 2)

	// Neither the frees nor the end of the pool wait for the stream.
	result := keep(core.Alloc[int32](s, 1000))(t)
	resume := pause(t, s)
	require.NoError(t, result.CopyFrom(s, buffers[0]))
	var closers sync.WaitGroup
	for _, b := range buffers {
		closers.Go(func() { assert.NoError(t, b.Close()) })
	}
	closers.Wait()
	resume()
	assertRamp(t, s, result, 2)
}

func TestGPUPoolInACapture(t *testing.T) {
	pool, s := devicePool(t, false), coretest.Stream(t)
	result := keep(core.Alloc[int32](s, 100))(t)
	pinned, earlier := alloc(t, s, memory.Pinned(), 100), alloc(t, s, pool, 100)
	gputest.Sync(t, s)
	captured(t, s, func() {
		scratch := alloc(t, s, pool, 100)
		assert.NoError(t, scratch.Fill(s, 7))
		assert.NoError(t, result.CopyFrom(s, scratch))
		assert.NoError(t, errors.Join(scratch.Close(), pinned.Close(), earlier.Close()))
	})
	assert.Equal(t, int32(7), coretest.Download(t, s, result)[99])
}

func TestGPUPoolsLeaveAStrictCaptureAlone(t *testing.T) {
	s, capturing := coretest.Stream(t), coretest.Stream(t)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	require.NoError(t, cuda.CtxPushCurrent(s.Context().Handle()))
	defer func() { assert.NoError(t, cuda.CtxPopCurrent(new(cuda.Context))) }()
	require.NoError(t, cuda.StreamBeginCapture(capturing.Handle(), cuda.StreamCaptureModeGlobal))

	pool, err := memory.NewDevicePool(s.Device(), &memory.PoolOptions{MaxSize: 64 * mib})
	assert.NoError(t, errors.Join(err, errOf(pool.Usage()), pool.SetReleaseThreshold(0), pool.Trim(0), errOf(pool.Peers()), pool.Close()))

	var graph cuda.Graph
	require.NoError(t, cuda.StreamEndCapture(capturing.Handle(), &graph))
	assert.NoError(t, cuda.GraphDestroy(graph))
}

func TestGPUPin(t *testing.T) {
	s := coretest.Stream(t)
	increment := incrementer(t, s)
	all := ramp(0, 300_000)
	middle := all[1001:200_003] // both ends share a page with the rest
	b := keep(memory.Pin(s, middle, nil))(t)
	runtime.GC()
	assert.Equal(t, core.PinnedMemory, b.Placement().Kind)
	assert.Same(t, &middle[0], &must(b.Host())(t)[0])
	assert.ErrorIs(t, errOf(memory.Pin(s, middle[5:], nil)), cuda.ErrHostMemoryAlreadyRegistered)

	onDevice := keep(core.Alloc[int32](s, len(middle)))(t)
	require.NoError(t, onDevice.CopyFrom(s, b))
	increment(onDevice)
	require.NoError(t, b.CopyFrom(s, onDevice))
	increment(b)
	assertRamp(t, s, keep(core.Upload(s, all[:1001]))(t), 0)
	assertRamp(t, s, keep(core.Upload(s, all[200_003:]))(t), 200_003)
	increment(b)
	require.NoError(t, b.Close(), "which waits for the stream")
	assert.Equal(t, []int32{1000, 1004, 200_005, 200_003}, []int32{all[1000], all[1001], all[200_002], all[200_003]})

	assert.Equal(t, len(all), keep(memory.Pin(s, all, nil))(t).Len(), "it can be pinned again")
	assert.Zero(t, keep(memory.Pin[int32](s, nil, nil))(t).Len())
	assert.ErrorContains(t, errOf(memory.Pin(s, []string{"a"}, nil)), "Go pointer")
}

func TestPinOptions(t *testing.T) {
	if !onStandIn(t, standin.Options{}) {
		return
	}
	fake.SetAttribute(0, cuda.DeviceAttributeCanUseHostPointerForRegisteredMem, 0)
	b := keep(memory.Pin(coretest.Stream(t), ramp(0, 10), &memory.PinOptions{ReadOnly: true}))(t)
	assert.Equal(t, []string{"size=40 flags=11"}, details("cuMemHostRegister"))
	assert.Equal(t, core.HostMemory, b.Placement().Kind)
	assert.ErrorContains(t, b.CopyFromHost(coretest.Stream(t), ramp(1, 10)), "read-only")
	assert.Equal(t, ramp(0, 10), coretest.Download(t, coretest.Stream(t), b))
}

func TestPoolArguments(t *testing.T) {
	if !onStandIn(t, standin.Options{Devices: 2}) {
		return
	}
	fake.SetAttribute(0, cuda.DeviceAttributeHostNUMAID, 1)
	fake.SetAttribute(1, cuda.DeviceAttributeMemoryPoolsSupported, 0)
	fake.SetAttribute(1, cuda.DeviceAttributeHostMemoryPoolsSupported, 0)
	dev, s, second := coretest.Device(t), coretest.Stream(t), must(core.GetDevice(1))(t)

	assert.ErrorIs(t, errOf(memory.NewDevicePool(nil, nil)), core.ErrClosed)
	assert.ErrorIs(t, errOf(memory.NewPinnedPool(memory.NearDevice(nil), nil)), core.ErrClosed)
	assert.ErrorIs(t, errOf(memory.NewDevicePool(second, nil)), errors.ErrUnsupported)
	assert.ErrorIs(t, errOf(memory.NewManagedPool(memory.OnHost())), errors.ErrUnsupported)
	assert.ErrorContains(t, errOf(memory.NewDevicePool(dev, &memory.PoolOptions{MaxSize: -1})), "negative")
	assert.ErrorContains(t, errOf(memory.NewPinnedPool(memory.OnNUMANode(-1), nil)), "-1 is not the number of a NUMA node")
	assert.ErrorContains(t, errOf(memory.NewPinnedPool(memory.OnDevice(dev), nil)), "NearDevice")
	assert.ErrorContains(t, errOf(memory.NewPinnedPool(memory.OnCurrentNUMANode(), nil)), "current NUMA node")
	assert.Zero(t, fake.Count("cuMemPoolCreate"))

	onHost := keep(memory.NewPinnedPool(memory.Location{}, nil))(t)
	assert.ErrorIs(t, errOf(core.AllocFrom[byte](keep(second.NewStream(nil))(t), onHost, 1)), errors.ErrUnsupported)
	assert.ErrorContains(t, errOf(onHost.Peers()), "no peers")
	shareable := keep(memory.NewPinnedPool(memory.OnHost(), &memory.PoolOptions{Shareable: true}))(t)
	assert.Equal(t, memory.OnNUMANode(1), shareable.Location())
	assert.Equal(t, []string{"0:3", "0:3 1:3"}, details("cuMemPoolSetAccess"))

	pool := devicePool(t, false)
	assert.ErrorContains(t, errOf(pool.Allocate(s, 0)), "0 bytes")
	assert.ErrorContains(t, pool.Free(s, 0x1000, 1), "not in a live allocation")
	fake.FailAlways("cuMemAllocFromPoolAsync", cuda.ErrInvalidValue)
	_, err := core.AllocFrom[byte](s, pool, 1)
	assert.ErrorIs(t, err, cuda.ErrInvalidValue)
	assert.NotErrorIs(t, err, core.ErrOutOfMemory)
	fake.Heal()

	sharedOnDevice := devicePool(t, true)
	captured(t, s, func() {
		for _, p := range []*memory.Pool{onHost, sharedOnDevice} {
			assert.ErrorIs(t, errOf(core.AllocFrom[byte](s, p, 1)), core.ErrCapturing)
		}
	})
}

func TestBorrowedPoolKeepsAChosenThreshold(t *testing.T) {
	if !onStandIn(t, standin.Options{}) {
		return
	}
	require.NoError(t, must(memory.CurrentDevicePool(coretest.Device(t)))(t).SetReleaseThreshold(5))
	assert.Equal(t, 5, must(must(memory.CurrentDevicePool(coretest.Device(t)))(t).ReleaseThreshold())(t))

	fake.Fail("cuMemGetMemPool", cuda.ErrNotSupported)
	assert.ErrorContains(t, errOf(memory.CurrentManagedPool(memory.OnHost())), "NewManagedPool")
}

func TestPoolsOnCUDA12(t *testing.T) {
	if !onStandIn(t, standin.Options{Version: 12040}) {
		return
	}
	pool := keep(memory.NewPinnedPool(memory.OnHost(), nil))(t)
	assert.Equal(t, memory.OnNUMANode(0), pool.Location())
	exercise(t, pool, core.PinnedMemory)
	for _, err := range []error{errOf(memory.CurrentPinnedPool(memory.OnHost())), errOf(memory.NewManagedPool(memory.OnHost()))} {
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, "CUDA 13.0")
	}
}

func TestWithoutConcurrentManagedAccess(t *testing.T) {
	if !onStandIn(t, standin.Options{}) {
		return
	}
	fake.SetAttribute(0, cuda.DeviceAttributeConcurrentManagedAccess, 0)
	var warnings []error
	core.SetWarningHandler(func(err error) { warnings = append(warnings, err) })
	s := coretest.Stream(t)
	b := alloc(t, s, memory.Managed(), 1)
	alloc(t, s, memory.Managed(), 1)
	require.Len(t, warnings, 1)
	assert.ErrorContains(t, warnings[0], "no concurrent managed access")
	assert.ErrorIs(t, memory.Prefetch(s, memory.OnHost(), b), errors.ErrUnsupported)
	assert.ErrorIs(t, memory.SetPreferredLocation(memory.OnDevice(s.Device()), b), errors.ErrUnsupported)
	assert.NoError(t, memory.SetAccessedBy([]memory.Location{memory.OnHost()}, b))
	assert.ErrorContains(t, errOf(memory.NewManagedPool(memory.Location{})), "use Managed")
}

func TestCostOfAllocateAndClose(t *testing.T) {
	if !onStandIn(t, standin.Options{}) {
		return
	}
	s, pool := coretest.Stream(t), devicePool(t, false)
	fake.Forget()
	assert.LessOrEqual(t, testing.AllocsPerRun(99, func() {
		b, err := core.AllocFrom[byte](s, pool, 256)
		if err != nil || b.Close() != nil {
			t.Fatal(err)
		}
	}), 3.0, "allocations in Go, with leak tracking")
	assert.Equal(t, 2*100, fake.Count("")-fake.Count("cuThreadExchangeStreamCaptureMode"), "driver calls, each in relaxed mode")
}

func BenchmarkGPUPoolAllocateAndClose(b *testing.B) {
	s := coretest.Stream(b)
	for name, from := range map[string]core.MemoryResource{
		"default": must(s.Device().MemoryResource())(b),
		"own":     keep(memory.NewDevicePool(s.Device(), nil))(b),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				buffer, err := core.AllocFrom[byte](s, from, 4096)
				if err != nil || buffer.Close() != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestUnusedMemoryIsTrimmedUnlessAThresholdIsSet(t *testing.T) {
	if !onStandIn(t, standin.Options{}) {
		return
	}
	mempool.Interval = 2 * time.Millisecond
	s, pool, kept := coretest.Stream(t), devicePool(t, false), devicePool(t, false)
	require.NoError(t, kept.SetReleaseThreshold(math.MaxInt))
	cycle := func(p *memory.Pool, size int) { require.NoError(t, must(core.AllocFrom[byte](s, p, size))(t).Close()) }
	trims := func() (details []string) {
		for _, call := range fake.Calls("cuMemPoolTrimTo") {
			details = append(details, call.Detail)
		}
		return details
	}
	coretest.Keep(core.AllocFrom[byte](s, pool, 100))(t)
	cycle(kept, 7000)
	cycle(pool, 5000)
	require.Eventually(t, func() bool { return len(trims()) > 0 }, 10*time.Second, time.Millisecond)
	assert.Positive(t, fake.Count("cuEventSynchronize"), "the driver has been shown that the free is done")
	time.Sleep(30 * mempool.Interval)
	assert.Equal(t, []string{"keep=100"}, trims(), "once, down to what is in use, and only for the pool with no threshold")
}

func TestAGraphsMemoryDoesNotKeepThePoolFromShrinking(t *testing.T) {
	if !onStandIn(t, standin.Options{}) {
		return
	}
	mempool.Interval = 2 * time.Millisecond
	s := coretest.Stream(t)
	coretest.Keep(core.Alloc[byte](s, 100))(t)
	trimmed := func() {
		t.Helper()
		require.Eventually(t, func() bool { return slices.Contains(details("cuMemPoolTrimTo"), "keep=100") }, 10*time.Second, time.Millisecond)
		fake.Forget()
	}
	require.NoError(t, must(core.Alloc[byte](s, 5000))(t).Close())
	var output *core.Buffer[byte]
	coretest.Keep(graph.Capture(s, func(*graph.Builder) error {
		output = must(core.Alloc[byte](s, 7000))(t)
		return nil
	}, nil))(t)
	trimmed()
	require.NoError(t, must(core.Alloc[byte](s, 5000))(t).Close())
	trimmed()
	require.NoError(t, output.Close())
	require.NoError(t, must(core.Alloc[byte](s, 5000))(t).Close())
	trimmed()
}
