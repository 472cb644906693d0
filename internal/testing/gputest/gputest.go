// Package gputest adds to package coretest what only this module's tests need.
package gputest

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// MayLeak is for the environment of a child process that loses resources on purpose.
const MayLeak = "PURECUDA_CHECK_LEAKS=0"

// Main is a TestMain that fails if a resource is still open when the tests have
// passed, and shows where it was made.
func Main(m *testing.M) {
	if slices.Contains(os.Environ(), MayLeak) {
		os.Exit(m.Run())
	}
	live := core.TrackResources()
	code := m.Run()
	// Some frees finish in the background.
	for deadline := time.Now().Add(3 * time.Second); code == 0 && live.Count() > 0; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			fmt.Println("FAIL: the tests left resources open")
			_ = live.WriteTo(os.Stdout, 1)
			code = 1
		}
	}
	os.Exit(code)
}

// NeedDriver skips the test unless the driver supports CUDA major.minor.
func NeedDriver(t testing.TB, major, minor int) {
	t.Helper()
	coretest.Device(t)
	version, err := core.CUDAVersion()
	require.NoError(t, err)
	if !version.AtLeast(major, minor) {
		testenv.Unsupported(t, "needs a CUDA %d.%d driver, and this is %v", major, minor, version)
	}
}

// NeedCapability skips the test unless the GPU has compute capability major.minor.
func NeedCapability(t testing.TB, major, minor int) {
	t.Helper()
	if have := coretest.Device(t).ComputeCapability(); !have.AtLeast(major, minor) {
		testenv.Unsupported(t, "needs compute capability %d.%d, and this GPU has %v", major, minor, have)
	}
}

// KernelOf returns a kernel of lib, already loaded onto the first GPU.
func KernelOf(t testing.TB, lib *core.Library, name string) *core.Kernel {
	t.Helper()
	kernel := coretest.Keep(lib.Kernel(name))(t)
	_, err := kernel.Params(coretest.Device(t))
	require.NoError(t, err)
	return kernel
}

// Sync waits for the stream, for half a minute at most.
func Sync(t testing.TB, stream *core.Stream) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	require.NoError(t, stream.Sync(ctx))
}

// Pause holds up the stream's later work until resume is called or the test
// ends. After 20 seconds it fails the test and resumes. Loading a kernel, and
// freeing memory that is not from a pool, can wait for a paused stream.
func Pause(t testing.TB, stream *core.Stream) (resume func()) {
	t.Helper()
	require.NoError(t, stream.Do(func(handle cuda.Stream) error {
		resume = PauseHandle(t, handle)
		return nil
	}))
	return resume
}

// PauseHandle is [Pause] for a caller that is in the stream's Do.
func PauseHandle(t testing.TB, stream cuda.Stream) (resume func()) {
	t.Helper()
	var flag unsafe.Pointer // never freed, since that would wait for other paused streams
	require.NoError(t, cuda.MemHostAlloc(&flag, 4, cuda.MemHostAllocPortable))
	atomic.StoreUint32((*uint32)(flag), 0)
	require.NoError(t, cuda.StreamWaitValue32(stream, cuda.DevicePtr(uintptr(flag)), 1, uint32(cuda.StreamWaitValueEQ)))
	resume = sync.OnceFunc(func() { atomic.StoreUint32((*uint32)(flag), 1) })
	watchdog := time.AfterFunc(20*time.Second, func() {
		if atomic.LoadUint32((*uint32)(flag)) == 0 {
			t.Error("the stream was still paused after 20 seconds")
			resume()
		}
	})
	t.Cleanup(func() {
		watchdog.Stop()
		resume()
	})
	return resume
}
