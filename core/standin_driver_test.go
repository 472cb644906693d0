package core_test

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

// startErrors returns the error of each function that starts the driver.
func startErrors(t *testing.T) []error {
	t.Helper()
	code, err := core.NewObjectCode(standInPTX)
	require.NoError(t, err)
	return []error{
		failureOf(core.Devices()),
		failureOf(core.GetDevice(0)),
		failureOf(core.DeviceByUUID(core.UUID{})),
		failureOf(core.DeviceByPCIBusID("0000:01:00.0")),
		failureOf(core.Load(code)),
		failureOf(core.BorrowContext(64, nil)),
		failureOf(core.BorrowStream(64, nil)),
		failureOf(core.BorrowKernel(64, nil)),
		failureOf(core.Borrow[byte](64, 1, nil)),
	}
}

func failureOf[T any](_ T, err error) error { return err }

func toolkitFile(t *testing.T, set, pattern string) string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(testenv.Toolkit(t, set), pattern))
	require.NoError(t, err)
	require.NotEmpty(t, found, pattern)
	return found[0]
}

func TestNoDriver(t *testing.T) {
	if !testenv.Isolate(t, "PURECUDA_LIB_CUDA=none") {
		return
	}
	for _, err := range append(startErrors(t), failureOf(core.CUDAVersion())) {
		assert.ErrorIs(t, err, loader.ErrNotFound)
	}
}

func TestStubDriverIsNamed(t *testing.T) {
	stub := toolkitFile(t, "13.2", "targets/*/lib/stubs/libcuda.so")
	if !testenv.Isolate(t, "PURECUDA_LIB_CUDA="+stub) {
		return
	}
	for _, err := range startErrors(t) {
		assert.ErrorContains(t, err, "a stub")
		assert.ErrorContains(t, err, stub)
		assert.NotErrorIs(t, err, loader.ErrNotFound)
	}
}

func TestRealDriverWithNoDevice(t *testing.T) {
	if !testenv.Isolate(t, "PURECUDA_LIB_CUDA="+toolkitFile(t, "driver-13.2", "cuda-compat/libcuda.so.1"), "CUDA_VISIBLE_DEVICES=") {
		return
	}
	version, err := core.CUDAVersion()
	require.NoError(t, err)
	assert.Equal(t, loader.Version{Major: 13, Minor: 2}, version)
	for _, err := range startErrors(t) {
		if errors.Is(err, cuda.ErrSystemDriverMismatch) || errors.Is(err, cuda.ErrCompatNotSupportedOnDevice) {
			testenv.Unsupported(t, "the 13.2 driver library does not suit this kernel module")
		}
		assert.ErrorIs(t, err, cuda.ErrNoDevice)
		assert.ErrorContains(t, err, "nvidia-smi")
		assert.NotErrorIs(t, err, loader.ErrNotFound)
	}
}

func TestStandInDriverTooOld(t *testing.T) {
	if standin.Start(t, standin.Options{Version: 12020}) == nil {
		return
	}
	for _, err := range startErrors(t) {
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, "supports CUDA 12.2, but 12.4")
	}
}

func TestStandInFailedStartIsNotRemembered(t *testing.T) {
	d := standin.Start(t, standin.Options{Devices: 2})
	if d == nil {
		return
	}
	d.FailEach(func() error { return failureOf(core.Devices()) })
	dev, err := core.GetDevice(1)
	require.NoError(t, err)
	d.FailEach(func() error { return failureOf(dev.Context()) })
	require.NoError(t, cuda.DevicePrimaryCtxRelease(dev.Handle()))
	var flags uint32
	var active int32
	require.NoError(t, cuda.DevicePrimaryCtxGetState(dev.Handle(), &flags, &active))
	assert.Zero(t, active, "the primary context was retained more than once")
}

func TestStandInFindingDevicesMakesNoContext(t *testing.T) {
	d := standin.Start(t, standin.Options{Devices: 3})
	if d == nil {
		return
	}
	d.SetPeers(0, 2, false)
	d.SetAttribute(1, cuda.DeviceAttributeComputeCapabilityMajor, 12)
	d.SetAttribute(1, cuda.DeviceAttributeMultiprocessorCount, 7)
	devices, err := core.Devices()
	require.NoError(t, err)
	require.Len(t, devices, 3)
	for i, dev := range devices {
		byUUID, err1 := core.DeviceByUUID(dev.UUID())
		byBus, err2 := core.DeviceByPCIBusID(dev.PCIBusID())
		reachable, err3 := devices[0].CanAccessPeer(dev)
		properties, err4 := dev.Properties()
		require.NoError(t, errors.Join(err1, err2, err3, err4))
		assert.Same(t, dev, byUUID)
		assert.Same(t, dev, byBus)
		assert.Equal(t, i != 2, reachable)
		assert.Equal(t, []int{132, 7, 132}[i], properties.MultiprocessorCount)
	}
	assert.Equal(t, "device 1 (Stand-in GPU 1, sm_120)", devices[1].String())
	for _, err := range []error{
		failureOf(core.GetDevice(-1)), failureOf(core.GetDevice(3)),
		failureOf(core.DeviceByUUID(core.UUID{1})), failureOf(core.DeviceByPCIBusID("0000:ff:00.0")),
	} {
		assert.ErrorIs(t, err, cuda.ErrInvalidDevice)
	}
	assert.Zero(t, d.Count("cuDevicePrimaryCtxRetain"))
}
