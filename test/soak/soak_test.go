//go:build linux

package soak

import (
	"cmp"
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/internal/hostfn"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestMain(m *testing.M) { gputest.Main(m) }

const goroutines = 1000

// footprint is what must not grow.
type footprint struct{ HostMiB, GoHeapKiB, DeviceMiB, Threads, Resources, Callbacks int }

// trimC has glibc give back its free pages, as debug.FreeOSMemory does for Go's.
func trimC(t *testing.T) {
	trim, err := purego.Dlsym(purego.RTLD_DEFAULT, "malloc_trim")
	require.NoError(t, err)
	purego.SyscallN(trim, 0)
}

func measure(t *testing.T, dev *core.Device) footprint {
	require.NoError(t, dev.Sync(t.Context()))
	pool := gputest.Keep(memory.CurrentDevicePool(dev))(t)
	require.NoError(t, pool.Trim(0))
	require.NoError(t, pool.Close())
	time.Sleep(200 * time.Millisecond) // for frees in the background
	debug.FreeOSMemory()
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	trimC(t)
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		testenv.Unsupported(t, "%v", err)
	}
	pages, err := strconv.Atoi(strings.Fields(string(statm))[1])
	require.NoError(t, err)
	free, err := dev.FreeMemory()
	require.NoError(t, err)
	return footprint{pages * os.Getpagesize() >> 20, int(heap.HeapAlloc >> 10), (dev.TotalMemory() - free) >> 20, pprof.Lookup("threadcreate").Count(), core.TrackResources().Count(), hostfn.Pending()}
}

func TestGPUSoak(t *testing.T) {
	dev := gputest.Device(t)
	setting := os.Getenv("PURECUDA_SOAK")
	length, err := time.ParseDuration(cmp.Or(setting, "4s"))
	require.NoError(t, err)
	code, err := jit.Compile(t.Context(), source, nil)
	require.NoError(t, err)
	lib := gputest.Keep(core.Load(code))(t)
	s := &shop{
		dev: dev, code: code, add: gputest.KernelOf(t, lib, "add"), fetch: gputest.KernelOf(t, lib, "fetch"),
		pinned: memory.Pinned(), shared: gputest.Stream(t),
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	core.SetWarningHandler(func(err error) { t.Error(err) })
	defer core.SetWarningHandler(nil)

	// The first quarter warms up: staging chunks, threads and the driver's own tables.
	var quarters [4]footprint
	var turn atomic.Int64
	for i := range quarters {
		ctx, cancel := context.WithTimeout(t.Context(), length/4)
		var all sync.WaitGroup
		for range goroutines {
			all.Go(func() {
				for ctx.Err() == nil {
					if !assert.NoError(t, s.work(int(turn.Add(1)))) {
						cancel()
					}
				}
			})
		}
		all.Wait()
		cancel()
		require.False(t, t.Failed())
		quarters[i] = measure(t, dev)
		t.Logf("after %d checked jobs: %+v", turn.Load(), quarters[i])
	}
	first, last := quarters[1], quarters[3]
	assert.Equal(t, first.Resources, last.Resources)
	assert.Zero(t, last.Callbacks)
	if setting != "" { // the rest needs a long run, and the GPU to itself
		assert.LessOrEqual(t, last.HostMiB, first.HostMiB+first.HostMiB/10)
		assert.LessOrEqual(t, last.GoHeapKiB, first.GoHeapKiB+first.GoHeapKiB/10)
		assert.LessOrEqual(t, last.DeviceMiB, first.DeviceMiB+32)
		assert.LessOrEqual(t, last.Threads, first.Threads+first.Threads/10)
	}
}
