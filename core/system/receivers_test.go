package system_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/system"
	"github.com/purecuda/purecuda/internal/testing/apitest"
	"github.com/purecuda/purecuda/internal/testing/standin/nvmlstandin"
)

func TestNilAndZeroValues(t *testing.T) {
	apitest.Check[system.AddressingMode](t, nil, apitest.Options{})
	apitest.Check[system.AffinityScope](t, nil, apitest.Options{})
	apitest.Check[system.Architecture](t, nil, apitest.Options{})
	apitest.Check[system.Brand](t, nil, apitest.Options{})
	apitest.Check[system.Bytes](t, nil, apitest.Options{})
	apitest.Check[system.Celsius](t, nil, apitest.Options{})
	apitest.Check[system.ClockDomain](t, nil, apitest.Options{})
	apitest.Check[system.ClockReasons](t, nil, apitest.Options{})
	apitest.Check[system.CoolerSignal](t, nil, apitest.Options{})
	apitest.Check[system.CoolerTargets](t, nil, apitest.Options{})
	apitest.Check[system.ECCPeriod](t, nil, apitest.Options{})
	apitest.Check[system.EventTypes](t, nil, apitest.Options{})
	apitest.Check[system.Fan](t, nil, apitest.Options{})
	apitest.Check[system.FanPolicy](t, nil, apitest.Options{})
	apitest.Check[system.InfoROMObject](t, nil, apitest.Options{})
	apitest.Check[system.KilobytesPerSecond](t, nil, apitest.Options{})
	apitest.Check[system.LoadDomain](t, nil, apitest.Options{})
	apitest.Check[system.Megahertz](t, nil, apitest.Options{})
	apitest.Check[system.Millijoules](t, nil, apitest.Options{})
	apitest.Check[system.Milliwatts](t, nil, apitest.Options{})
	apitest.Check[system.NVLink](t, nil, apitest.Options{})
	apitest.Check[system.NVLinkVersion](t, nil, apitest.Options{})
	apitest.Check[system.P2PCapability](t, nil, apitest.Options{})
	apitest.Check[system.P2PStatus](t, nil, apitest.Options{})
	apitest.Check[system.PState](t, nil, apitest.Options{})
	apitest.Check[system.Percent](t, nil, apitest.Options{})
	apitest.Check[system.DriverEventTypes](t, nil, apitest.Options{})
	apitest.Check[system.ThermalController](t, nil, apitest.Options{})
	apitest.Check[system.ThermalTarget](t, nil, apitest.Options{})
	apitest.Check[system.Threshold](t, nil, apitest.Options{})
	apitest.Check[system.TopologyLevel](t, nil, apitest.Options{})
	apitest.Check[system.FieldValue](t, nil, apitest.Options{Succeeds: []string{"Float64"}})
	apitest.Check[system.Optional[int]](t, nil, apitest.Options{Succeeds: []string{"MarshalJSON"}})
}

func TestClosedAndClosingWatchers(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	checkWatcher(t, func() *system.Watcher[system.Event] {
		return must(system.WatchDevices(0, device(t, nvmlstandin.Workstation)))
	})
	checkWatcher(t, func() *system.Watcher[system.DriverEvent] { return must(system.WatchDriver(0)) })
	assert.Eventually(t, func() bool { return nvmlstandin.EventSets(t) == 0 }, 10*time.Second, time.Millisecond)
}

// checkWatcher makes the calls itself that would wait for ever on an open watcher.
func checkWatcher[E any](t *testing.T, open func() *system.Watcher[E]) {
	t.Helper()
	apitest.Check[system.Watcher[E]](t, nil, apitest.Options{})
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	for round := range 6 {
		w, closed := open(), make(chan error, 1)
		time.AfterFunc(time.Duration(round)*100*time.Microsecond, func() { closed <- w.Close() })
		assert.ErrorIs(t, errorOf(w.Next(ctx)), core.ErrClosed)
		require.NoError(t, <-closed)
		assert.ErrorIs(t, errorOf(w.Next(ctx)), core.ErrClosed)
		assert.NoError(t, w.Close())
	}
}

func FuzzOptionalJSON(f *testing.F) {
	for _, seed := range []string{"null", "0", "-42", `"7"`, "1.5", "1e99", "[", ""} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		before := system.Optional[system.Celsius]{Value: 7, OK: true}
		read, again := before, before
		if read.UnmarshalJSON(data) != nil {
			assert.Equal(t, before, read, "a failure changes nothing")
			return
		}
		require.NoError(t, json.Unmarshal(must(json.Marshal(read)), &again))
		assert.Equal(t, read, again)
	})
}
