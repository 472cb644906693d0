package cuda

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/bindtest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestMissingSymbolFailsOnlyItsOwnCall(t *testing.T) {
	if !bindtest.StandIn(t, "CUDA", "testdata/old.c") {
		return
	}
	var ctx Context
	err := CtxCreate(&ctx, nil, 0, 0)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, "does not export cuCtxCreate_v4; it needs CUDA 12.5")
	assert.Zero(t, ctx, "no other revision may stand in")
	assert.NoError(t, Init(0))
}

func TestEachRevisionHasItsOwnSymbol(t *testing.T) {
	if !bindtest.StandIn(t, "CUDA", "testdata/old.c") {
		return
	}
	var v2, v3 Context
	var plain, withContext Device
	require.NoError(t, errors.Join(CtxCreateV2(&v2, 0, 0), CtxCreateV3(&v3, nil, 0, 0, 0), CtxGetDevice(&plain), CtxGetDeviceV2(&withContext, 0)))
	assert.Equal(t, []Context{2, 3}, []Context{v2, v3})
	assert.Equal(t, []Device{1, 2}, []Device{plain, withContext})
}

func TestHotCallsAllocateNothing(t *testing.T) {
	if !bindtest.StandIn(t, "CUDA", "testdata/old.c") {
		return
	}
	config, params, ptr := new(LaunchConfig), new(unsafe.Pointer), new(DevicePtr)
	var err error
	assert.Zero(t, testing.AllocsPerRun(1000, func() {
		err = errors.Join(LaunchKernelEx(config, 1, params, nil), EventRecord(1, 2), MemAllocFromPoolAsync(ptr, 4, 1, 2),
			MemFreeAsync(*ptr, 2), MemcpyAsync(1, 2, 3, 4), MemsetD32Async(1, 2, 3, 4), GraphLaunch(1, 2))
	}))
	assert.NoError(t, err)
	assert.EqualValues(t, 512, *ptr)

	notReady := false
	assert.Zero(t, testing.AllocsPerRun(1000, func() { notReady = errors.Is(StreamQuery(1), ErrNotReady) }))
	assert.True(t, notReady)
}

func TestErrorsNeedNoLibrary(t *testing.T) {
	err := fmt.Errorf("wrapped: %w", newError("cuMemAlloc", uint32(ErrOutOfMemory)))
	assert.ErrorContains(t, err, "cuMemAlloc: CUDA_ERROR_OUT_OF_MEMORY: free memory")
	assert.ErrorIs(t, err, ErrOutOfMemory)
	assert.NotErrorIs(t, err, ErrInvalidValue)
	assert.NotErrorIs(t, err, errors.ErrUnsupported)
	var status Result
	require.ErrorAs(t, err, &status)
	assert.Equal(t, ErrOutOfMemory, status)

	assert.ErrorIs(t, newError("cuInit", uint32(ErrNotSupported)), errors.ErrUnsupported)
	assert.EqualError(t, newError("cuInit", 12345), "cuInit: CUresult(12345)")
}

func TestRealDriverExportsEverySymbol(t *testing.T) {
	driver := filepath.Join(testenv.Toolkit(t, "driver-13.2"), "cuda-compat", "libcuda.so.1")
	if testenv.Isolate(t, "PURECUDA_LIB_CUDA="+driver) {
		assert.Empty(t, generated.Missing(t))
	}
}

func TestGPURawRoundTrip(t *testing.T) {
	if err := Init(0); err != nil {
		testenv.NoGPU(t, err)
	}
	runtime.LockOSThread() // and never unlocked, so that the thread ends with its context
	var dev Device
	var ctx Context
	var ptr DevicePtr
	require.NoError(t, DeviceGet(&dev, 0))
	require.NoError(t, DevicePrimaryCtxRetain(&ctx, dev))
	require.NoError(t, CtxPushCurrent(ctx))
	got := make([]uint32, 3)
	require.NoError(t, MemAlloc(&ptr, 12))
	assert.NoError(t, MemsetD32(ptr, 0xc0ffee, 3))
	assert.NoError(t, MemcpyDtoH(unsafe.Pointer(&got[0]), ptr, 12))
	assert.Equal(t, []uint32{0xc0ffee, 0xc0ffee, 0xc0ffee}, got)
	assert.NoError(t, errors.Join(MemFree(ptr), CtxPopCurrent(&ctx), DevicePrimaryCtxRelease(dev)))
}
