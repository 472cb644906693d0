package system_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/system"
	"github.com/purecuda/purecuda/internal/testing/standin/nvmlstandin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
	"github.com/purecuda/purecuda/nvml"
)

// readings is the output of testdata/readings.py: subject, then key, then values.
type readings map[string]map[string][]any

// notGetters are the methods that a comparison must never call.
var notGetters = []string{
	"SetPersistenceMode", "SetMIGMode", "SetSpeed", "ResetSpeed", "ClearFieldValues", "WithCPUAffinity", "Handle", "CUDADevice",
}

var systemGetters = map[string]any{
	"CUDAVersion": system.CUDAVersion, "DriverVersion": system.DriverVersion, "NVMLVersion": system.NVMLVersion,
	"DriverBranch": system.DriverBranch, "DeviceCount": system.DeviceCount, "Devices": system.Devices,
	"DevicesNearCPU": system.DevicesNearCPU, "ProcessName": system.ProcessName,
}

// slack is how far each value of a moving reading may drift; the last entry
// covers the rest. Any other reading must be equal.
var slack = map[string][]float64{
	"Memory": {0, 1 << 30, 1 << 30, 0}, "BAR1Memory": {0, 1 << 30}, "Utilization": {30},
	"Temperature": {5}, "TemperatureMargin": {5}, "ThermalSensors": {0, 0, 5, 0, 0, 0, 0, 5, 0, 0, 0, 0, 5, 0},
	"Power": {30e3}, "Energy": {5e6}, "Clock": {100}, "PerformanceStateLoads": {30},
	"PCIeSendRate": {1e5}, "PCIeReceiveRate": {1e5},
	"Metrics": {0, 1 << 30, 1 << 30, 0, 30, 30, 5, 30e3, 100, 100, 0},
}

// read makes the chain of calls that key names, such as "Fan 0 Speed".
func read(t *testing.T, subject, key string) []any {
	t.Helper()
	var value reflect.Value
	if subject != "system" {
		id, err := core.ParseUUID(subject)
		require.NoError(t, err)
		d, err := system.DeviceByUUID(id)
		require.NoError(t, err)
		value = reflect.ValueOf(d)
	}
	for tokens := strings.Fields(key); len(tokens) > 0; {
		require.NotContains(t, notGetters, tokens[0])
		fn := reflect.ValueOf(systemGetters[tokens[0]])
		if value.IsValid() {
			fn = value.MethodByName(tokens[0])
		}
		require.True(t, fn.IsValid(), key)
		var args []reflect.Value
		for i := range fn.Type().NumIn() {
			args = append(args, argument(t, fn.Type().In(i), tokens[1+i]))
		}
		tokens = tokens[1+len(args):]
		results := fn.Call(args)
		if err, failed := results[len(results)-1].Interface().(error); failed {
			return failure(err)
		}
		if len(results) == 1 {
			return nil
		}
		value = results[0]
	}
	if version, ok := value.Interface().(loader.Version); ok {
		return []any{version.String()}
	}
	return flatten(value)
}

func argument(t *testing.T, want reflect.Type, token string) reflect.Value {
	t.Helper()
	n, err := strconv.Atoi(token)
	require.NoError(t, err)
	switch want {
	case reflect.TypeFor[*system.Device]():
		return reflect.ValueOf(device(t, n))
	case reflect.TypeFor[[]system.Field]():
		return reflect.ValueOf(system.Field{ID: system.FieldID(n)})
	}
	return reflect.ValueOf(n).Convert(want)
}

func failure(err error) []any {
	var status nvml.Return
	if !errors.As(err, &status) {
		if !errors.Is(err, errors.ErrUnsupported) {
			return []any{err.Error()}
		}
		status = nvml.ErrFunctionNotFound // pynvml's word for a missing symbol
	}
	return []any{map[string]any{"error": float64(status)}}
}

// flatten lists the leaves of a result as encoding/json would decode pynvml's.
func flatten(v reflect.Value) (leaves []any) {
	switch x := v.Interface().(type) {
	case *system.Device:
		id, _ := x.PrefixedUUID()
		return []any{id}
	case core.UUID:
		return []any{x.String()}
	case system.Fan, system.NVLink:
		return []any{float64(v.FieldByName("index").Uint())}
	case system.FieldValue:
		f, err := x.Float64()
		if err != nil {
			return failure(err)
		}
		return []any{f}
	case bool:
		return []any{map[bool]float64{true: 1}[x]}
	}
	switch v.Kind() {
	case reflect.String:
		return []any{v.String()}
	case reflect.Slice:
		for i := range v.Len() {
			leaves = append(leaves, flatten(v.Index(i))...)
		}
	case reflect.Struct:
		if ok := v.FieldByName("OK"); ok.IsValid() {
			if !ok.Bool() {
				return []any{nil}
			}
			return flatten(v.FieldByName("Value"))
		}
		for i := range v.NumField() {
			leaves = append(leaves, flatten(v.Field(i))...)
		}
	default:
		return []any{v.Convert(reflect.TypeFor[float64]()).Float()}
	}
	return leaves
}

func agree(got, want []any, slack []float64) bool {
	if len(got) != len(want) {
		return false
	}
	for i := range got {
		g, gotNumber := got[i].(float64)
		w, wantNumber := want[i].(float64)
		near := gotNumber && wantNumber && slack != nil && math.Abs(g-w) <= slack[min(i, len(slack)-1)]
		if !near && !reflect.DeepEqual(got[i], want[i]) {
			return false
		}
	}
	return true
}

// differences describes each reading on which this package and pynvml disagree.
func differences(t *testing.T, want readings, slack map[string][]float64) map[string]string {
	t.Helper()
	found := map[string]string{}
	for subject, values := range want {
		for key, value := range values {
			method, _, _ := strings.Cut(key, " ")
			if got := read(t, subject, key); !agree(got, value, slack[method]) {
				found[subject+" "+key] = fmt.Sprintf("got %v, pynvml has %v", got, value)
			}
		}
	}
	return found
}

func report(t *testing.T, found map[string]string) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(found)) {
		t.Errorf("%s: %s", name, found[name])
	}
}

func recorded(t *testing.T) (want readings) {
	t.Helper()
	data, err := os.ReadFile("testdata/standin.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &want))
	return want
}

func TestGettersAgreeWithRecordedPynvml(t *testing.T) {
	if nvmlstandin.Isolate(t, nil) {
		report(t, differences(t, recorded(t), nil))
	}
}

func TestComparisonCoversEveryGetter(t *testing.T) {
	compared := slices.Clone(notGetters)
	for _, values := range recorded(t) {
		for key := range values {
			compared = append(compared, strings.Fields(key)...)
		}
	}
	for _, receiver := range []any{&system.Device{}, system.Fan{}, system.NVLink{}} {
		typ := reflect.TypeOf(receiver)
		for i := range typ.NumMethod() {
			assert.True(t, slices.Contains(compared, typ.Method(i).Name), "readings.py lacks %v.%s", typ, typ.Method(i).Name)
		}
	}
}

func TestGPUGettersAgreeWithPynvml(t *testing.T) {
	useGPU(t) // so that the list of processes is not empty
	python := testenv.Program(t, "python3")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	if out, err := exec.CommandContext(ctx, python, "-c", "import pynvml").CombinedOutput(); err != nil {
		testenv.Missing(t, "python3 cannot import pynvml: %v: %q", err, out)
	}

	// Clocks and states jump, so a reading is wrong only if it differs every time.
	var wrong map[string]string
	for round := 0; round == 0 || round < 4 && len(wrong) > 0; round++ {
		var stderr strings.Builder
		cmd := exec.CommandContext(ctx, python, "testdata/readings.py")
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		require.NoError(t, err, stderr.String())
		var want readings
		require.NoError(t, json.Unmarshal(out, &want))
		require.Greater(t, len(want), 1, "pynvml saw no GPU")
		now := differences(t, want, slack)
		if round == 0 {
			t.Logf("pynvml: %s", out)
			wrong = now
		}
		maps.DeleteFunc(wrong, func(name, _ string) bool { return now[name] == "" })
	}
	report(t, wrong)
}
