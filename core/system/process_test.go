package system_test

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core/system"
	"github.com/purecuda/purecuda/internal/testing/standin/nvmlstandin"
	"github.com/purecuda/purecuda/nvml"
)

func TestProcessListsInEverySize(t *testing.T) {
	const function = "nvmlDeviceGetComputeRunningProcesses"
	for name, opts := range map[string]*nvmlstandin.Options{
		"16 bytes":            {Version: "450.80.02", Without: []string{function + "_v3", function + "_v2"}},
		"24 bytes revision 2": {Version: "470.57.02", Without: []string{function + "_v3"}},
		"24 bytes revision 3": {Without: []string{function + "_v2", function}},
		"32 bytes":            {Version: "535.54.03"},
	} {
		t.Run(name, func(t *testing.T) {
			if !nvmlstandin.Isolate(t, opts) {
				return
			}
			d := device(t, nvmlstandin.Workstation)
			nvmlstandin.SetProcesses(t, 0, 0)
			assert.Empty(t, must(d.ComputeProcesses()))

			for growth, length := range map[int]int{0: 3, 1: 4, 10: 23} {
				nvmlstandin.SetProcesses(t, 3, growth)
				processes := must(d.ComputeProcesses())
				require.Len(t, processes, length)
				for i, p := range processes {
					want := system.Process{PID: 100 + i}
					if i != 1 {
						want.Memory = system.Optional[system.Bytes]{Value: system.Bytes(i+1) << 30, OK: true}
					}
					assert.Equal(t, want, p)
				}
			}
		})
	}
}

func TestProcessListFailures(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	d := device(t, nvmlstandin.Workstation)
	nvmlstandin.SetProcesses(t, 1<<30, 0)
	assert.ErrorContains(t, errorOf(d.ComputeProcesses()), "does not fit")
	nvmlstandin.Fail(t, "nvmlDeviceGetComputeRunningProcesses_v3", nvml.ErrNoPermission)
	assert.ErrorIs(t, errorOf(d.ComputeProcesses()), fs.ErrPermission)
	// Too small, yet with no size to try.
	nvmlstandin.Fail(t, "nvmlDeviceGetComputeRunningProcesses_v3", nvml.ErrInsufficientSize)
	assert.ErrorIs(t, errorOf(d.ComputeProcesses()), nvml.ErrInsufficientSize)
}

func TestProcessNameNeedsNoEarlierListing(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	const name = "/opt/entraînement v2/\xff\x1b[2J"
	nvmlstandin.SetProcessName(t, name)
	assert.Equal(t, name, must(system.ProcessName(100)))
	assert.ErrorIs(t, errorOf(system.ProcessName(7)), nvml.ErrNotFound)
}
