package system_test

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core/system"
	"github.com/purecuda/purecuda/internal/testing/standin/nvmlstandin"
	"github.com/purecuda/purecuda/nvml"
)

// Setters would change a real card, so every test here starts with nvmlstandin.Isolate.

func TestSetPersistenceMode(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	d := device(t, nvmlstandin.Workstation)
	for _, on := range []bool{true, false} {
		require.NoError(t, d.SetPersistenceMode(on))
		assert.Equal(t, on, must(d.PersistenceMode()))
	}
	assert.ErrorIs(t, device(t, nvmlstandin.Integrated).SetPersistenceMode(true), errors.ErrUnsupported)
	nvmlstandin.Fail(t, "nvmlDeviceSetPersistenceMode", nvml.ErrNoPermission)
	assert.ErrorIs(t, d.SetPersistenceMode(true), fs.ErrPermission)
}

func TestSetFanSpeed(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	fans := must(device(t, nvmlstandin.Workstation).Fans())
	assert.Equal(t, 1801, must(fans[1].RPM()))
	require.NoError(t, fans[1].SetSpeed(80))
	for _, speed := range []system.Percent{-1, 101, 1 << 32} {
		assert.ErrorIs(t, fans[1].SetSpeed(speed), nvml.ErrInvalidArgument)
	}
	assert.Equal(t, system.Percent(80), must(fans[1].TargetSpeed()))
	assert.Equal(t, system.FanManual, must(fans[1].Policy()))
	assert.Equal(t, system.FanAutomatic, must(fans[0].Policy()))
	require.NoError(t, fans[1].ResetSpeed())
	assert.Equal(t, system.FanAutomatic, must(fans[1].Policy()))
}

func TestSetMIGMode(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	d := device(t, nvmlstandin.Workstation)
	assert.ErrorIs(t, d.SetMIGMode(true), nvml.ErrInUse)
	assert.Equal(t, system.Mode{Pending: true}, must(d.MIGMode()))
	assert.NoError(t, d.SetMIGMode(false))
	assert.Equal(t, system.Mode{}, must(d.MIGMode()))
	nvmlstandin.Fail(t, "nvmlDeviceSetMigMode", nvml.ErrNoPermission)
	assert.ErrorIs(t, d.SetMIGMode(true), fs.ErrPermission)
}

func TestClearFieldValues(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	d := device(t, nvmlstandin.Workstation)
	replays := system.Field{ID: nvml.FIDevPCIeReplayCounter}
	assert.NoError(t, d.ClearFieldValues())
	assert.EqualValues(t, 3, must(must(d.FieldValues(replays))[0].Int64()))
	err := d.ClearFieldValues(system.Field{ID: 999, Scope: 4}, replays)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, "field 999, scope 4")
	assert.Zero(t, must(must(d.FieldValues(replays))[0].Int64()))
	assert.NoError(t, d.ClearFieldValues(replays))
}
