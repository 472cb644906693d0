package system_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/system"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestMain(m *testing.M) { gputest.Main(m) }

// firstGPU finds a GPU without touching CUDA.
func firstGPU(t testing.TB) *system.Device {
	t.Helper()
	d, err := system.GetDevice(0)
	if err != nil {
		testenv.NoGPU(t, err)
	}
	return d
}

// useGPU gives the process a context on the test device.
func useGPU(t *testing.T) *system.Device {
	t.Helper()
	coretest.Stream(t)
	d, err := system.FromCUDA(coretest.Device(t))
	require.NoError(t, err)
	return d
}

func TestGPUMonitoringLeavesCUDAAlone(t *testing.T) {
	if !testenv.Isolate(t) {
		return
	}
	d := firstGPU(t)
	m, err := d.Metrics()
	require.NoError(t, err)
	t.Logf("%+v", m)
	assert.Positive(t, m.Memory.Value.Total)
	_, err = system.CUDAVersion()
	assert.NoError(t, err)
	assert.ErrorIs(t, cuda.DeviceGetCount(new(int32)), cuda.ErrNotInitialized)
}

func TestGPUMetricsDoNotAllocate(t *testing.T) {
	d := firstGPU(t)
	assertMetricsDoNotAllocate(t, d)
}

func TestGPUPairsWithCUDA(t *testing.T) {
	want := coretest.Device(t)
	d, err := system.FromCUDA(want)
	require.NoError(t, err)
	got, err := d.CUDADevice()
	assert.NoError(t, err)
	assert.Same(t, want, got)

	byAddress, err := system.DeviceByPCIBusID(want.PCIBusID())
	assert.NoError(t, err)
	if parent, err := d.Parent(); err == nil {
		d = parent
	}
	assert.Same(t, d, byAddress)
}

func TestGPUHiddenFromCUDAIsStillListed(t *testing.T) {
	if !testenv.Isolate(t, "CUDA_VISIBLE_DEVICES=") {
		return
	}
	d := firstGPU(t)
	_, err := d.Name()
	assert.NoError(t, err)
	_, err = d.CUDADevice()
	assert.Error(t, err)
}

func TestGPUListsThisProcess(t *testing.T) {
	d := useGPU(t)
	const size = 64 << 20
	buffer, err := core.Alloc[byte](coretest.Stream(t), size)
	require.NoError(t, err)
	defer buffer.Close()

	processes, err := d.ComputeProcesses()
	require.NoError(t, err)
	i := slices.IndexFunc(processes, func(p system.Process) bool { return p.PID == os.Getpid() })
	if i < 0 {
		testenv.Unsupported(t, "NVML lists %v and not process %d, as it does from another PID namespace", processes, os.Getpid())
	}
	if memory := processes[i].Memory; memory.OK {
		assert.GreaterOrEqual(t, memory.Value, system.Bytes(size))
	}
	name, err := system.ProcessName(os.Getpid())
	assert.NoError(t, err)
	assert.Equal(t, filepath.Base(os.Args[0]), filepath.Base(name))
}

func TestGPUWatchersWait(t *testing.T) {
	d := firstGPU(t)
	t.Run("device", func(t *testing.T) {
		w, err := system.WatchDevices(0, d)
		assertWaits(t, w, err)
	})
	t.Run("system", func(t *testing.T) {
		w, err := system.WatchDriver(0)
		assertWaits(t, w, err)
	})
}

func assertWaits[E any](t *testing.T, w *system.Watcher[E], err error) {
	t.Helper()
	if errors.Is(err, errors.ErrUnsupported) {
		testenv.Unsupported(t, "%v", err)
	}
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 250*time.Millisecond)
	defer cancel()
	for event, eventErr := range w.Events(ctx) {
		t.Logf("%+v, %v", event, eventErr)
		err = eventErr
	}
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.NoError(t, w.Close())
}

func BenchmarkMetrics(b *testing.B) {
	d := firstGPU(b)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := d.Metrics(); err != nil {
			b.Fatal(err)
		}
	}
}
