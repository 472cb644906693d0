package system_test

import (
	"errors"
	"math"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core/system"
	"github.com/purecuda/purecuda/internal/testing/standin/nvmlstandin"
	"github.com/purecuda/purecuda/nvml"
)

func assertMetricsDoNotAllocate(t *testing.T, d *system.Device) {
	t.Helper()
	allocations := testing.AllocsPerRun(50, func() { must(d.Metrics()) })
	// The race detector makes pools drop what they are given.
	if info, _ := debug.ReadBuildInfo(); !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		assert.Zero(t, allocations)
	}
}

func TestMetrics(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	all := must(system.Devices())
	for _, d := range append(must(all[nvmlstandin.Partitioned].MIGDevices()), all...) {
		assertMetricsDoNotAllocate(t, d)
	}
	d := all[nvmlstandin.Workstation]
	want := must(d.Metrics())
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 200 {
				assert.Equal(t, want, must(d.Metrics()))
			}
		})
	}
	group.Wait()

	want.Power = system.Optional[system.Milliwatts]{}
	for status, fails := range map[nvml.Return]bool{
		nvml.ErrNotSupported: false, nvml.ErrNoPermission: false, nvml.ErrGPUIsLost: true, nvml.ErrInvalidArgument: true,
	} {
		nvmlstandin.Fail(t, "nvmlDeviceGetPowerUsage", status)
		got, err := d.Metrics()
		assert.Equal(t, want, got, status)
		assert.Equal(t, fails, err != nil, status)
		assert.Equal(t, fails, errors.Is(err, status), status)
	}
}

func TestOlderRevisions(t *testing.T) {
	newer := []string{
		"nvmlDeviceGetMemoryInfo_v2", "nvmlDeviceGetTemperatureV", "nvmlDeviceGetPciInfoExt",
		"nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetSupportedClocksEventReasons",
	}
	check := func(t *testing.T) {
		d := device(t, nvmlstandin.Workstation)
		assert.Equal(t, system.Memory{Total: 48 << 30, Used: 7 << 30, Free: 41 << 30}, must(d.Memory()))
		assert.Equal(t, system.Celsius(62), must(d.Temperature()))
		assert.Equal(t, system.ReasonPowerCap, must(d.ClockReasons()))
		assert.Equal(t, system.ClockReasons(0xff), must(d.SupportedClockReasons()))
		assert.Equal(t, system.PCIInfo{
			BusID: "00000001:3B:02.0", Domain: 1, Bus: 0x3b, Device: 2,
			VendorID: 0x10de, DeviceID: 0x26b1, SubsystemVendorID: 0x1028, SubsystemID: 0x16a1,
		}, must(d.PCIInfo()))
		assertMetricsDoNotAllocate(t, d)
	}
	t.Run("functions are missing", func(t *testing.T) {
		if nvmlstandin.Isolate(t, &nvmlstandin.Options{Without: append(newer, "nvmlDeviceGetMarginTemperature")}) {
			check(t)
			err := errorOf(device(t, 0).TemperatureMargin())
			assert.ErrorIs(t, err, errors.ErrUnsupported)
			assert.ErrorContains(t, err, "12.8")
		}
	})
	t.Run("structs are refused", func(t *testing.T) {
		if !nvmlstandin.Isolate(t, nil) {
			return
		}
		for _, status := range []nvml.Return{nvml.ErrArgumentVersionMismatch, nvml.ErrFunctionNotFound} {
			for _, function := range newer {
				nvmlstandin.Fail(t, function, status)
			}
			check(t)
		}
		nvmlstandin.Fail(t, newer[0], nvml.ErrGPUIsLost)
		assert.ErrorIs(t, errorOf(device(t, 0).Memory()), nvml.ErrGPUIsLost)
	})
}

func TestUnfilledFieldsAreAbsent(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	zero := system.Field{ID: 1000 + system.FieldID(nvml.ValueTypeDouble), Scope: 4}
	values := must(device(t, nvmlstandin.Workstation).FieldValues(system.Field{ID: 998}, zero))
	assert.ErrorIs(t, errorOf(values[0].Float64()), errors.ErrUnsupported)
	assert.Zero(t, values[0].Time)
	assert.Zero(t, must(values[1].Float64()), "a reading of zero is a value")

	integrated := device(t, nvmlstandin.Integrated)
	assert.ErrorIs(t, errorOf(integrated.NVLinkCount()), errors.ErrUnsupported)
	assert.ErrorIs(t, errorOf(integrated.NVLinks()), errors.ErrUnsupported)
}

func TestFieldValues(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	d := device(t, nvmlstandin.Workstation)
	assert.Empty(t, must(d.FieldValues()))
	assert.ErrorContains(t, errorOf(d.FieldValues(make([]system.Field, 1<<20+1)...)), "limit")

	ofType := func(typ nvml.ValueType, scope uint32) system.Field {
		return system.Field{ID: 1000 + system.FieldID(typ), Scope: scope}
	}
	const unfit = 0
	for _, c := range []struct {
		field    system.Field
		float    float64
		signed   int64
		unsigned uint64
	}{
		{ofType(nvml.ValueTypeDouble, 0), 1.5, unfit, unfit},
		{ofType(nvml.ValueTypeDouble, 1), 4, 4, 4},
		{ofType(nvml.ValueTypeDouble, 3), math.Inf(1), unfit, unfit},
		{ofType(nvml.ValueTypeUnsignedShort, 0), math.MaxUint16, math.MaxUint16, math.MaxUint16},
		{ofType(nvml.ValueTypeUnsignedInt, 0), math.MaxUint32, math.MaxUint32, math.MaxUint32},
		{ofType(nvml.ValueTypeUnsignedLong, 0), 1 << 40, 1 << 40, 1 << 40},
		{ofType(nvml.ValueTypeUnsignedLongLong, 0), math.MaxUint64, unfit, math.MaxUint64},
		{ofType(nvml.ValueTypeSignedInt, 0), -7, -7, unfit},
		{ofType(nvml.ValueTypeSignedLongLong, 0), math.MinInt64, math.MinInt64 + 1, unfit},
	} {
		v := must(d.FieldValues(c.field))[0]
		assert.Equal(t, c.field, v.Field)
		assert.Equal(t, time.Unix(1700000000, 1000), v.Time)
		assert.Equal(t, 17*time.Microsecond, v.Latency)
		assert.Equal(t, c.float, must(v.Float64()))
		signed, err := v.Int64()
		assert.Equal(t, c.signed, signed)
		assert.Equal(t, c.signed == unfit, err != nil, "%v as int64: %v", c.field, err)
		unsigned, err := v.Uint64()
		assert.Equal(t, c.unsigned, unsigned)
		assert.Equal(t, c.unsigned == unfit, err != nil, "%v as uint64: %v", c.field, err)
	}

	values := must(d.FieldValues(system.Field{ID: 999}, ofType(nvml.ValueTypeCount, 0), ofType(nvml.ValueTypeDouble, 2)))
	require.Len(t, values, 3)
	for _, v := range values[:2] {
		assert.ErrorIs(t, v.Err, errors.ErrUnsupported)
		assert.Equal(t, v.Err, errorOf(v.Float64()))
		assert.Equal(t, v.Err, errorOf(v.Uint64()))
	}
	assert.True(t, math.IsNaN(must(values[2].Float64())))
	assert.ErrorContains(t, errorOf(values[2].Int64()), "NaN")
}
