package main

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/system"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/standin/nvmlstandin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
	"github.com/purecuda/purecuda/nvml"
)

// devicesHere runs the command in this process, where the stand-in can be steered.
func devicesHere(t *testing.T, args ...string) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	code := run(t.Context(), append([]string{"devices"}, args...), nil, &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

func TestDevicesReport(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	o := devicesHere(t).requireExit(t, exitOK)
	assert.Empty(t, o.stderr)
	assert.Equal(t, `Driver 580.65.06, CUDA 13.1

GPU  NAME                  UUID                                      CC   MEMORY              UTIL  TEMP   POWER              PROCESSES
0    Stand-in Workstation  GPU-a0a1a2a3-a4a5-a6a7-a8a9-aaabacadae01  8.9  6.0 GiB / 48.0 GiB  87%   63 °C  215.5 W / 280.0 W  3
1    Stand-in Partitioned  GPU-a0a1a2a3-a4a5-a6a7-a8a9-aaabacadaef0  9.0  6.0 GiB / 48.0 GiB  -     63 °C  215.5 W / 280.0 W  1
2    Stand-in Integrated   a0a1a2a3-a4a5-a6a7-a8a9-aaabacadae02      8.7  -                   -     -      -                  -

GPU  PID  MEMORY   PROCESS
0    100  1.0 GiB  /usr/bin/trainer
0    101  -        /usr/bin/trainer
0    102  -        -
1    900  1.0 GiB  /usr/bin/trainer
`, o.stdout)

	report := decodeReport[struct{ Devices []json.RawMessage }](t, devicesHere(t, "--json").requireExit(t, exitOK))
	require.Len(t, report.Devices, 3)
	assert.JSONEq(t, `{"index": 1, "name": "Stand-in Partitioned", "uuid": "GPU-a0a1a2a3-a4a5-a6a7-a8a9-aaabacadaef0",
		"compute_capability": "9.0", "memory_used_bytes": 6442450944, "memory_total_bytes": 51539607552,
		"utilization_percent": null, "temperature_celsius": 63, "power_milliwatts": 215500, "power_limit_milliwatts": 280000,
		"processes": [{"pid": 900, "name": "/usr/bin/trainer", "memory_bytes": 1073741824}]}`, string(report.Devices[1]))
}

func TestDevicesProcessNamesStayText(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	const name = "é\x1b]0;title\a\r\n\t\u009b2J\u202e"
	nvmlstandin.SetProcessName(t, name)
	text, encoded := devicesHere(t).requireExit(t, exitOK), devicesHere(t, "--json").requireExit(t, exitOK)
	assert.Contains(t, text.stdout, `  é\x1b]0;title\a\r\n\t\u009b2J\u202e`+"\n")
	assert.False(t, strings.ContainsAny(text.stdout+encoded.stdout, "\x1b\a\r\t\u009b\u202e"))
	assert.Equal(t, name, decodeReport[devicesReport](t, encoded).Devices[0].Processes.Value[0].Name.Value)
}

func TestDevicesGoesOnAfterFailures(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	nvmlstandin.Forbid(t, nvmlstandin.Partitioned)
	nvmlstandin.Fail(t, "nvmlDeviceGetPowerUsage", nvml.ErrUnknown)
	o := devicesHere(t, "--watch", "--count=2", "--interval=10ms").requireExit(t, exitOK)
	assert.Equal(t, 2, strings.Count(o.stdout, "63 °C  - / 280.0 W"))
	assert.Contains(t, o.stdout, "\n2    Stand-in Integrated")
	assert.NotContains(t, o.stdout, "\x1b", "a pipe is not redrawn")
	assert.Equal(t, 1, strings.Count(o.stderr, "GPU 1: nvmlDeviceGetHandleByIndex"), o.stderr)
	assert.Equal(t, 1, strings.Count(o.stderr, "GPU 0: nvmlDeviceGetPowerUsage"), o.stderr)

	nvmlstandin.Fail(t, "nvmlDeviceGetCount_v2", nvml.ErrLibRMVersionMismatch)
	assert.Contains(t, devicesHere(t).requireExit(t, exitFailure).stderr, "reboot")
}

func TestDevicesWithoutNVML(t *testing.T) {
	if standin.Start(t, standin.Options{Devices: 2, Env: []string{"PURECUDA_LIB_NVML=none"}}) == nil {
		return
	}
	o := devicesHere(t).requireExit(t, exitOK)
	assert.Regexp(t, `(?m)^1 .* a0a1a2a3-a4a5-a6a7-a8a9-aaabacadae01  9\.0  - / 8\.0 GiB  - +- +- +-$`, o.stdout)
	assert.Contains(t, o.stderr, "NVML is not installed")
	assert.Equal(t, loader.CUDA, decodeReport[devicesReport](t, devicesHere(t, "--json")).Source)
}

func TestDevicesWithoutADriver(t *testing.T) {
	o := invocation{env: []string{"PURECUDA_LIB_NVML=none", "PURECUDA_LIB_CUDA=none"}}.run(t, "devices").requireExit(t, exitFailure)
	assert.Empty(t, o.stdout)
	assert.Contains(t, o.stderr, "NVML is not installed, and CUDA shows no GPU")
}

func TestDevicesUsage(t *testing.T) {
	for line, message := range map[string]string{
		"0": `"0"`, "--count 2": "need --watch", "--interval 2s": "need --watch",
		"-w --interval 0": "at least 10ms", "-w --interval 5": "missing unit", "-w --count -1": "negative",
	} {
		assert.Contains(t, devicesHere(t, strings.Fields(line)...).requireExit(t, exitUsage).stderr, message)
	}
}

func TestDevicesWatchEndsOnInterrupt(t *testing.T) {
	library := nvmlstandin.Build(t, &nvmlstandin.Options{})
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, "devices", "--watch", "--json", "--interval=10ms")
	cmd.Env = append(cmd.Environ(), asCommandVariable+"=1", "PURECUDA_LIB_NVML="+library, "PURECUDA_LIB_CUDA=none")
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	decoder := json.NewDecoder(bufio.NewReader(stdout))
	var first, second devicesReport
	require.NoError(t, decoder.Decode(&first))
	require.NoError(t, decoder.Decode(&second))
	assert.True(t, second.Time.After(first.Time))
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	for err == nil {
		err = decoder.Decode(&second)
	}
	assert.ErrorIs(t, err, io.EOF, "the last report is whole")
	assert.NoError(t, cmd.Wait())
}

func TestGPUDevices(t *testing.T) {
	dev := coretest.Device(t)
	gpu, err := system.FromCUDA(dev)
	require.NoError(t, err)
	if mig, _ := gpu.IsMIG(); mig {
		testenv.Unsupported(t, "CUDA's first device is a MIG slice, and the command lists whole GPUs")
	}
	for source, env := range map[loader.Name][]string{loader.NVML: nil, loader.CUDA: {"PURECUDA_LIB_NVML=none"}} {
		t.Log("\n" + invocation{env: env}.run(t, "devices").requireExit(t, exitOK).stdout)
		report := decodeReport[devicesReport](t, invocation{env: env}.run(t, "devices", "--json").requireExit(t, exitOK))
		assert.Equal(t, source, report.Source)
		found := 0
		for _, d := range report.Devices {
			if strings.HasSuffix(d.UUID.Value, dev.UUID().String()) {
				found++
				assert.Equal(t, dev.Name(), d.Name.Value)
				assert.Equal(t, dev.ComputeCapability().String(), d.ComputeCapability.Value)
				assert.GreaterOrEqual(t, d.MemoryTotal.Value, system.Bytes(dev.TotalMemory()))
				assert.Equal(t, source == loader.NVML, d.Temperature.OK)
			}
		}
		assert.Equal(t, 1, found, "%+v", report)
	}
}
