package system_test

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/system"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/apitest"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/standin/nvmlstandin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
	"github.com/purecuda/purecuda/nvml"
)

func device(t testing.TB, index int) *system.Device {
	t.Helper()
	d, err := system.GetDevice(index)
	require.NoError(t, err)
	return d
}

// must returns a result that the test cannot go on without.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// errorOf returns the error of a call with two results.
func errorOf[T any](_ T, err error) error { return err }

func TestWithoutNVML(t *testing.T) {
	if !testenv.Isolate(t, "PURECUDA_LIB_NVML=none", "PURECUDA_LIB_CUDA=none") {
		return
	}
	for i, err := range []error{
		errorOf(system.CUDAVersion()), errorOf(system.DriverVersion()), errorOf(system.NVMLVersion()),
		errorOf(system.DriverBranch()), errorOf(system.DeviceCount()), errorOf(system.Devices()),
		errorOf(system.GetDevice(0)), errorOf(system.DeviceByUUID(core.UUID{1})), errorOf(system.DeviceByPCIBusID("1:0.0")),
		errorOf(system.DevicesNearCPU(0)), errorOf(system.ProcessName(1)), errorOf(system.WatchDriver(0)),
	} {
		assert.ErrorIs(t, err, loader.ErrNotFound, i)
	}
}

func TestComputeWorksWithoutNVML(t *testing.T) {
	if standin.Start(t, standin.Options{Version: 12080, Env: []string{"PURECUDA_LIB_NVML=none"}}) == nil {
		return
	}
	assert.Equal(t, loader.Version{Major: 12, Minor: 8}, must(system.CUDAVersion()))
	dev := must(core.GetDevice(0))
	assert.ErrorIs(t, errorOf(system.FromCUDA(dev)), loader.ErrNotFound)
	assert.NoError(t, must(dev.NewStream(nil)).Close())
}

func TestFailedStartIsTriedAgain(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	nvmlstandin.Fail(t, "nvmlInit_v2", nvml.ErrDriverNotLoaded)
	assert.ErrorIs(t, errorOf(system.Devices()), nvml.ErrDriverNotLoaded)
	nvmlstandin.Fail(t, "nvmlInit_v2", nvml.Success)
	assert.Len(t, must(system.Devices()), 3)
}

func TestFindingDevices(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	all := must(system.Devices())
	slices := must(all[nvmlstandin.Partitioned].MIGDevices())
	require.Len(t, slices, 2)
	for _, d := range append(slices, all...) {
		assert.Same(t, d, must(system.DeviceByUUID(must(d.UUID()))))
	}
	assert.Same(t, all[1], device(t, 1))
	assert.Same(t, all[1], must(slices[1].Parent()))
	assert.Same(t, all[1], must(system.DeviceByPCIBusID(must(all[1].PCIInfo()).BusID)))

	var index uint32
	require.NoError(t, nvml.DeviceGetIndex(all[2].Handle(), &index))
	assert.EqualValues(t, 2, index)

	assert.ErrorIs(t, errorOf(system.DeviceByUUID(core.UUID{1})), nvml.ErrNotFound)
	assert.ErrorIs(t, errorOf(system.DeviceByPCIBusID("0:ff:0.0")), nvml.ErrNotFound)
	assert.ErrorContains(t, errorOf(system.DeviceByPCIBusID("first")), `"first"`)
	assert.ErrorContains(t, errorOf(system.DeviceByPCIBusID("1:3b:2\x00")), "NUL")

	nvmlstandin.Fail(t, "nvmlDeviceGetMigDeviceHandleByIndex", nvml.ErrGPUIsLost)
	assert.ErrorIs(t, errorOf(all[1].MIGDevices()), nvml.ErrGPUIsLost)

	id := must(all[0].UUID())
	nvmlstandin.Forbid(t, 0)
	rest, err := system.Devices()
	assert.Equal(t, all[1:], rest)
	assert.ErrorIs(t, err, fs.ErrPermission)
	assert.ErrorContains(t, err, "GPU 0")
	assert.ErrorIs(t, errorOf(system.DeviceByUUID(id)), fs.ErrPermission)
}

func TestIndexesAreChecked(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	d := device(t, nvmlstandin.Workstation)
	for _, n := range []int{-1, 1 << 32, 1<<32 + 100} {
		for i, err := range []error{
			errorOf(system.GetDevice(n)), errorOf(d.Fan(n)), errorOf(d.NVLink(n)), errorOf(d.Cooler(n)),
			errorOf(system.DevicesNearCPU(n)), errorOf(system.ProcessName(n)),
		} {
			assert.ErrorIs(t, err, nvml.ErrInvalidArgument, "call %d with %d", i, n)
		}
	}
	assert.ErrorContains(t, errorOf(system.GetDevice(3)), "no GPU 3; the count is 3")
	assert.ErrorContains(t, errorOf(d.Fan(2)), "no fan 2; the count is 2")
	assert.ErrorContains(t, errorOf(d.NVLink(3)), "no NVLink 3; the count is 3")
	assert.ErrorIs(t, errorOf(device(t, nvmlstandin.Integrated).NVLink(0)), errors.ErrUnsupported)
}

// withCUDA runs a test with both stand-ins. CUDA's device 0 is the first MIG
// slice, and its device 1 is NVML's GPU 0.
func withCUDA(t *testing.T, opts standin.Options) *standin.Driver {
	t.Helper()
	if !nvmlstandin.Isolate(t, &nvmlstandin.Options{Env: []string{"PURECUDA_LIB_CUDA=" + standin.Build(t, opts)}}) {
		return nil
	}
	return standin.Attach(t, opts)
}

func TestPairingIgnoresOrder(t *testing.T) {
	driver := withCUDA(t, standin.Options{Devices: 2})
	if driver == nil {
		return
	}
	all := must(system.Devices())
	must(all[0].Metrics())
	assert.Empty(t, driver.Calls(), "monitoring called CUDA")

	for ordinal, d := range []*system.Device{must(all[nvmlstandin.Partitioned].MIGDevices())[0], all[0]} {
		dev := must(core.GetDevice(ordinal))
		assert.Same(t, d, must(system.FromCUDA(dev)))
		assert.Same(t, dev, must(d.CUDADevice()))
	}
	assert.ErrorContains(t, errorOf(all[nvmlstandin.Partitioned].CUDADevice()), "MIG mode")
	hidden := all[nvmlstandin.Integrated]
	assert.ErrorContains(t, errorOf(hidden.CUDADevice()), must(hidden.UUID()).String())
	assert.Zero(t, driver.Count("cuDevicePrimaryCtxRetain"))
}

func TestPairingWhenCUDASeesNothing(t *testing.T) {
	driver := withCUDA(t, standin.Options{Devices: 2})
	if driver == nil {
		return
	}
	driver.FailAlways("cuInit", cuda.ErrNoDevice)
	assert.ErrorContains(t, errorOf(device(t, 0).CUDADevice()), "CUDA_VISIBLE_DEVICES")
	assert.Len(t, must(system.Devices()), 3)
}

func TestNilAndZeroReceivers(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	d := device(t, 0)
	apitest.Check[system.Device](t, nil, apitest.Options{Args: []any{d}})
	assert.ErrorIs(t, errorOf(new(system.Device).Metrics()), core.ErrClosed)
	assert.ErrorIs(t, system.Fan{}.SetSpeed(50), core.ErrClosed)
	assert.ErrorIs(t, errorOf(system.NVLink{}.Active()), core.ErrClosed)
	assert.Zero(t, (*system.Device)(nil).Handle())
	assert.ErrorIs(t, errorOf(d.CommonAncestor(nil)), core.ErrClosed)
	assert.ErrorIs(t, errorOf(system.FromCUDA(nil)), core.ErrClosed)
	status, err := d.P2PStatus(nil, system.P2PRead)
	assert.ErrorIs(t, err, core.ErrClosed)
	assert.Equal(t, system.P2PUnknown, status)
}
