//go:build linux

package soak

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/internal/hostfn"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// footprint is what must not grow, in enough parts to tell whose memory did. A leak
// shows in GoHeapKiB or CUsedKiB. If only GoTotalKiB or CFreeKiB grows, a heap is
// fragmenting. The rest of RssAnonKiB is the threads' stacks and what the driver maps
// for itself. Pinned memory counts as RssShmemKiB or RssFileKiB.
type footprint struct {
	RssKiB, RssAnonKiB, RssFileKiB, RssShmemKiB int
	GoHeapKiB, GoStackKiB, GoTotalKiB           int // the total is what the runtime has not given back
	CUsedKiB, CFreeKiB                          int // of malloc, which the driver and the libraries use
	DeviceMiB                                   int
	Threads, Goroutines                         int
}

// mallinfo2 is glibc's struct of that name.
type mallinfo2 struct {
	Arena, Ordblks, Smblks, Hblks, Hblkhd, Usmblks, Fsmblks, Uordblks, Fordblks, Keepcost uint64
}

// trimC has glibc give back its free pages, as debug.FreeOSMemory does for Go's, and
// describes what is left.
func trimC(t *testing.T) mallinfo2 {
	if _, err := purego.Dlsym(purego.RTLD_DEFAULT, "mallinfo2"); err != nil {
		testenv.Unsupported(t, "needs glibc 2.33: %v", err)
	}
	var trim func(pad uint64) int32
	var info func() mallinfo2
	purego.RegisterLibFunc(&trim, purego.RTLD_DEFAULT, "malloc_trim")
	purego.RegisterLibFunc(&info, purego.RTLD_DEFAULT, "mallinfo2")
	trim(0)
	return info()
}

// processStatus returns the numbers in /proc/self/status, by name.
func processStatus(t *testing.T) map[string]int {
	text, err := os.ReadFile("/proc/self/status")
	if err != nil {
		testenv.Unsupported(t, "%v", err)
	}
	status := map[string]int{}
	for line := range strings.Lines(string(text)) {
		name, rest, _ := strings.Cut(line, ":")
		var value int
		if _, err := fmt.Sscan(rest, &value); err == nil {
			status[name] = value
		}
	}
	require.Positive(t, status["VmRSS"])
	return status
}

// awaitFrees fails the test unless only the resources that the jobs share stay open.
// Some are freed in the background, and some once their kernels have been collected.
func awaitFrees(t *testing.T, dev *core.Device, shared int) {
	open := core.TrackResources()
	require.NoError(t, dev.Sync(t.Context()))
	if !assert.Eventually(t, func() bool {
		runtime.GC()
		return open.Count() <= shared && hostfn.Pending() == 0
	}, 30*time.Second, 20*time.Millisecond) {
		require.NoError(t, open.WriteTo(t.Output(), 1))
		t.Fatalf("%d resources and %d callbacks are left", open.Count()-shared, hostfn.Pending())
	}
}

func measure(t *testing.T, dev *core.Device) footprint {
	pool := coretest.Keep(memory.CurrentDevicePool(dev))(t)
	require.NoError(t, pool.Trim(0))
	require.NoError(t, pool.Close())
	debug.FreeOSMemory()
	var mem runtime.MemStats
	runtime.ReadMemStats(&mem)
	c := trimC(t)
	status := processStatus(t)
	free, err := dev.FreeMemory()
	require.NoError(t, err)
	return footprint{
		RssKiB: status["VmRSS"], RssAnonKiB: status["RssAnon"], RssFileKiB: status["RssFile"], RssShmemKiB: status["RssShmem"],
		GoHeapKiB: int(mem.HeapAlloc >> 10), GoStackKiB: int(mem.StackSys >> 10), GoTotalKiB: int((mem.Sys - mem.HeapReleased) >> 10),
		CUsedKiB: int((c.Uordblks + c.Hblkhd) >> 10), CFreeKiB: int(c.Fordblks >> 10),
		DeviceMiB: (dev.TotalMemory() - free) >> 20,
		Threads:   status["Threads"], Goroutines: runtime.NumGoroutine(),
	}
}
