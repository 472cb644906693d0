package system_test

import (
	"encoding/json"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core/system"
)

func TestValuesPrintAsWords(t *testing.T) {
	for value, want := range map[fmt.Stringer]string{
		system.Bytes(1023): "1023 B", system.Bytes(1536): "1.5 KiB", system.Bytes(1<<30 - 1): "1.0 GiB",
		system.Bytes(math.MaxUint64): "16.0 EiB", system.Percent(7): "7%", system.Celsius(-3): "-3 °C",
		system.Megahertz(1980): "1980 MHz", system.Milliwatts(71500): "71.5 W", system.Millijoules(2500): "2.5 J",
		system.KilobytesPerSecond(9): "9 KB/s", system.Optional[system.Percent]{Value: 5}: "-",
		system.Optional[system.Percent]{OK: true}: "0%",

		system.BrandGeForceRTX: "GeForce RTX", system.Brand(77): "unknown (77)",
		system.ArchitectureHopper: "Hopper", system.ArchitectureUnknown: "unknown", system.Architecture(55): "unknown (55)",
		system.PState(0): "P0", system.PState(15): "P15", system.PState(16): "unknown (16)", system.PStateUnknown: "unknown",
		system.AddressingATS: "ATS", system.ECCAggregate: "aggregate", system.ClockSM: "SM", system.LoadBus: "bus",
		system.ThresholdSlowdown: "slowdown", system.ThermalPowerSupply: "power supply", system.ThermalTarget(-2): "unknown (-2)",
		system.ThermalController(1): "GPU internal", system.FanManual: "manual", system.CoolerToggle: "on or off",
		system.InfoROMECC: "ECC", system.ScopeSocket: "socket", system.TopologyHostBridge: "host bridge",
		system.P2PAtomics: "atomics", system.P2PDisabled: "disabled in the driver", system.NVLink4_0: "4.0",

		system.ClockReasons(0):                            "none",
		system.ReasonPowerCap | system.ReasonIdle:         "idle, power cap",
		system.EventXid | 1<<63:                           "Xid error, unknown (0x8000000000000000)",
		system.CoolsGPU | system.CoolsPowerSupply:         "GPU, power supply",
		system.EventDriverBind | system.EventDriverUnbind: "driver unbind, driver bind",
	} {
		assert.Equal(t, want, value.String())
	}
}

func TestOptionalJSON(t *testing.T) {
	values := []system.Optional[system.Celsius]{{}, {OK: true}, {Value: -4, OK: true}}
	data := must(json.Marshal(values))
	assert.JSONEq(t, "[null, 0, -4]", string(data))
	decoded := []system.Optional[system.Celsius]{{Value: 1, OK: true}}
	require.NoError(t, json.Unmarshal(data, &decoded))
	assert.Equal(t, values, decoded)
	assert.Error(t, decoded[2].UnmarshalJSON([]byte(`"hot"`)))
	assert.Equal(t, values, decoded)
	assert.Error(t, (*system.Optional[int])(nil).UnmarshalJSON([]byte("1")))
}
