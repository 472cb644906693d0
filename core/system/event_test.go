package system_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/system"
	"github.com/purecuda/purecuda/internal/testing/standin/nvmlstandin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/nvml"
)

func TestDeviceEvents(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	d := device(t, nvmlstandin.Workstation)
	xids := must(system.WatchDevices(system.EventXid, d, device(t, nvmlstandin.Partitioned)))
	defer xids.Close()
	everything := must(system.WatchDevices(0, d))
	defer everything.Close()

	brief, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, errorOf(xids.Next(brief)), context.DeadlineExceeded)

	nvmlstandin.PostEvent(t, nvml.EventTypeClock, 0)
	nvmlstandin.PostEvent(t, nvml.EventTypeXIDCriticalError, 79)
	assert.ErrorIs(t, errorOf(xids.Next(brief)), context.DeadlineExceeded)
	assert.Equal(t, system.Event{Device: d, Type: system.EventXid, Data: 79, GPUInstance: system.Optional[int]{Value: 3, OK: true}},
		must(xids.Next(t.Context())))

	for event, err := range everything.Events(t.Context()) {
		require.NoError(t, err)
		assert.Equal(t, system.EventClock, event.Type)
		break
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var results []error
	for _, err := range everything.Events(ctx) {
		results = append(results, err)
		cancel()
	}
	assert.Equal(t, []error{nil, context.Canceled}, results)

	nvmlstandin.Fail(t, "nvmlEventSetWait_v2", nvml.ErrGPUIsLost)
	assert.ErrorIs(t, errorOf(xids.Next(t.Context())), nvml.ErrGPUIsLost)
}

func TestSystemEvents(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	w := must(system.WatchDriver(0))
	nvmlstandin.PostSystemEvent(t, nvml.SystemEventTypeGPUDriverBind, 0)
	nvmlstandin.PostSystemEvent(t, nvml.SystemEventTypeGPUDriverUnbind, 0x1_5e_02)
	event := must(w.Next(t.Context()))
	assert.Equal(t, system.DriverEvent{Type: system.EventDriverUnbind, PCIBusID: "00000001:5E:02.0"}, event)
	assert.Same(t, device(t, nvmlstandin.Partitioned), must(system.DeviceByPCIBusID(event.PCIBusID)))
	assert.NoError(t, w.Close())
	assert.Zero(t, nvmlstandin.EventSets(t))
}

func TestFailedWatchLeavesNothing(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	all := must(system.Devices())
	err := errorOf(system.WatchDevices(system.EventXid|system.EventClock, all[:2]...))
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, "devices[1]: it does not report clock change")
	assert.ErrorIs(t, errorOf(system.WatchDevices(0, all...)), errors.ErrUnsupported)
	assert.ErrorIs(t, errorOf(system.WatchDevices(0, all[0], nil)), core.ErrClosed)
	assert.ErrorContains(t, errorOf(system.WatchDevices(0)), "at least one")
	assert.ErrorIs(t, errorOf(system.WatchDriver(1<<40)), nvml.ErrInvalidArgument)
	for _, function := range []string{"nvmlDeviceRegisterEvents", "nvmlEventSetCreate"} {
		nvmlstandin.Fail(t, function, nvml.ErrUnknown)
		assert.ErrorContains(t, errorOf(system.WatchDevices(0, all[0])), function)
	}
	assert.Zero(t, nvmlstandin.EventSets(t))
}

func TestWaitersShareAThreadAndCanBeStopped(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	w := must(system.WatchDevices(0, device(t, nvmlstandin.Workstation)))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, c := range []struct {
		ctx  context.Context
		stop func()
		want error
	}{
		{ctx, cancel, context.Canceled},
		{t.Context(), func() { assert.NoError(t, w.Close()) }, core.ErrClosed},
	} {
		var group sync.WaitGroup
		for range 20 {
			group.Go(func() { assert.ErrorIs(t, errorOf(w.Next(c.ctx)), c.want) })
		}
		require.Eventually(t, func() bool { return nvmlstandin.Waiters(t) > 0 }, time.Minute, time.Millisecond)
		testenv.AwaitBlocked(t)
		assert.Never(t, func() bool { return nvmlstandin.Waiters(t) > 1 }, 50*time.Millisecond, 5*time.Millisecond)
		c.stop()
		group.Wait()
	}
	assert.NoError(t, w.Close())
	assert.Zero(t, nvmlstandin.EventSets(t))
}

func TestNilAndZeroWatchers(t *testing.T) {
	for _, w := range []*system.Watcher[system.Event]{nil, {}} {
		assert.ErrorIs(t, errorOf(w.Next(t.Context())), core.ErrClosed)
		var results []error
		for _, err := range w.Events(t.Context()) {
			results = append(results, err)
		}
		require.Len(t, results, 1)
		assert.ErrorIs(t, results[0], core.ErrClosed)
		assert.NoError(t, w.Close())
	}
}
