package core_test

import (
	"bytes"
	"errors"
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

// nativeHook is what the C function nativeFunc does with its argument.
var (
	nativeHook func(data uintptr)
	nativeFunc = ffi.Trampoline[func(uintptr) uintptr]{Func: func(data uintptr) uintptr {
		nativeHook(data)
		return 0
	}}
)

func checkNativeCallbacks(t *testing.T, stream *core.Stream, pause func() (resume func())) {
	fn := cuda.HostFn(nativeFunc.Addr())
	arguments := make(chan uintptr, 2)
	nativeHook = func(data uintptr) { arguments <- data }
	resume := pause()
	require.NoError(t, errors.Join(stream.Callback(core.BindNative(fn, uintptr(42))), stream.Callback(core.BindNative(fn, []byte{}))))
	assert.Empty(t, arguments, "they wait for the stream")
	resume()
	gputest.Sync(t, stream)
	require.Len(t, arguments, 2)
	assert.Equal(t, []uintptr{42, 0}, []uintptr{<-arguments, <-arguments})

	for _, size := range []int{1, 7, 24, 5000} {
		seen := make(chan []byte, 2)
		nativeHook = func(data uintptr) {
			assert.Zero(t, data%16)
			owned := unsafe.Slice((*byte)(ffi.Pointer(data)), size)
			seen <- bytes.Clone(owned)
			owned[0]++
		}
		data, resume := bytes.Repeat([]byte{7}, size), pause()
		bound := core.BindNative(fn, data)
		require.NoError(t, errors.Join(stream.Callback(bound), stream.Callback(bound)))
		clear(data)
		runtime.GC()
		resume()
		gputest.Sync(t, stream)
		require.Len(t, seen, 2)
		want := bytes.Repeat([]byte{7}, size)
		assert.Equal(t, want, <-seen)
		want[0]++
		assert.Equal(t, want, <-seen, "the second call sees what the first wrote")
		assert.Zero(t, data[0])
	}

	assert.ErrorContains(t, stream.Callback(core.BindNative(0, []byte{1})), "nil")
}

func TestStandInNativeCallbacks(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		checkNativeCallbacks(t, r.stream, func() func() { return r.stall(r.stream) })
	})
}

func TestGPUNativeCallbacks(t *testing.T) {
	stream := coretest.Stream(t)
	checkNativeCallbacks(t, stream, func() func() { return gputest.Pause(t, stream) })
}
