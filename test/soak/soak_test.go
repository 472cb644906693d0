//go:build linux

package soak

import (
	"cmp"
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/internal/testing/gputest"
)

func TestMain(m *testing.M) { gputest.Main(m) }

const goroutines, intervals = 1000, 8

// threadsInDriver is how many the manual says can be inside the driver.
const threadsInDriver = 80

func TestGPUSoak(t *testing.T) {
	dev := coretest.Device(t)
	setting := os.Getenv("PURECUDA_SOAK")
	length, err := time.ParseDuration(cmp.Or(setting, "4s"))
	require.NoError(t, err)
	code, err := jit.Compile(t.Context(), source, nil)
	require.NoError(t, err)
	lib := coretest.Keep(core.Load(code))(t)
	s := &shop{
		dev: dev, code: code, add: gputest.KernelOf(t, lib, "add"), fetch: gputest.KernelOf(t, lib, "fetch"),
		pinned: memory.Pinned(), shared: coretest.Stream(t), libraries: openLibraries(t),
	}
	shared := core.TrackResources().Count()
	for turn := range cycle { // loads the libraries and their kernels
		require.NoError(t, s.work(turn))
	}
	threads := processStatus(t)["Threads"]
	t.Logf("%d threads at the start", threads)
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	core.SetWarningHandler(func(err error) { t.Error(err) })
	defer core.SetWarningHandler(nil)

	// The first half warms up: staging chunks, threads and the driver's own tables. Malloc's heap
	// goes on growing a little, within bounds: by 120 KiB for each thread that first calls cuBLASLt
	// and NCCL, and by 1 KiB for each new shape of a product, until their caches are full.
	// A step of some 20 MiB can come with the first read of more of a library's file.
	var after [intervals]footprint
	var turn atomic.Int64
	for i := range after {
		ctx, cancel := context.WithTimeout(t.Context(), length/intervals)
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
		awaitFrees(t, dev, shared)
		after[i] = measure(t, dev)
		t.Logf("after %d checked jobs: %+v", turn.Load(), after[i])
	}
	if setting != "" { // these need a long run, and the GPU to itself
		first, last := after[intervals/2-1], after[intervals-1]
		assert.LessOrEqual(t, last.RssKiB, first.RssKiB+first.RssKiB/10)
		assert.LessOrEqual(t, last.GoHeapKiB, first.GoHeapKiB+first.GoHeapKiB/10)
		assert.LessOrEqual(t, last.DeviceMiB, first.DeviceMiB+32)
		assert.LessOrEqual(t, last.Threads, first.Threads+first.Threads/10)
		assert.LessOrEqual(t, last.Threads, threads+threadsInDriver+runtime.GOMAXPROCS(0))
	}
}
