// Package nvmlstandin gives tests a stand-in NVML library, compiled against the
// real nvml.h. It shows what a healthy, shared GPU cannot: setters, failures, old
// drivers and other hardware. It proves no feature.
//
// It has three GPUs: [Workstation] offers everything, [Partitioned] is in MIG mode
// with slices in slots 0 and 2, and [Integrated] supports almost nothing.
package nvmlstandin

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
	"github.com/purecuda/purecuda/nvml"
)

// The GPUs' indexes.
const (
	Workstation = iota
	Partitioned
	Integrated
)

// Options describe the driver to stand in for.
type Options struct {
	Version string   // empty means 580.65.06
	Without []string // C functions that it does not export
	Env     []string // more NAME=value for the child, where CUDA is otherwise absent
}

// Isolate is [testenv.Isolate] with the stand-in as the child's NVML. It reports
// true only once it has seen that the library in use is the stand-in, so a test
// may then call setters.
func Isolate(t *testing.T, opts *Options) bool {
	t.Helper()
	if testenv.InChild(t) {
		control(t, "standinPresent", "")
		return true
	}
	if opts == nil {
		opts = &Options{}
	}
	env := []string{"PURECUDA_LIB_NVML=" + Build(t, opts), "PURECUDA_LIB_CUDA=none"}
	return testenv.Isolate(t, append(env, opts.Env...)...)
}

// Build compiles the library and returns its path, for PURECUDA_LIB_NVML.
func Build(t *testing.T, opts *Options) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		testenv.Unsupported(t, "the stand-in NVML is for Linux")
	}
	sources, err := filepath.Glob(filepath.Join(testenv.Root(t), "internal", "testing", "standin", "nvmlstandin", "testdata", "*.[ch]"))
	require.NoError(t, err)
	args := append(testenv.Includes(t), "-shared", "-fPIC", "-pthread", "-Wall", "-Werror",
		"-Wno-deprecated-declarations", "-Wl,-soname,libnvidia-ml.so.1")
	if opts.Version != "" {
		args = append(args, `-DDRIVER_VERSION="`+opts.Version+`"`)
	}
	hidden := "{ local: " + strings.Join(append([]string{"nothing"}, opts.Without...), "; ") + "; };"
	inputs := fmt.Sprint(args, hidden)
	for _, name := range sources {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		if inputs += string(text); strings.HasSuffix(name, ".c") {
			args = append(args, name)
		}
	}
	return testenv.Built(t, "libnvidia-ml-%x.so", inputs, func(work, out string) {
		script := filepath.Join(work, "hidden.map")
		require.NoError(t, os.WriteFile(script, []byte(hidden), 0o600))
		testenv.CC(t, append(args, "-Wl,--version-script="+script, "-o", out)...)
	})
}

// control calls one of the stand-in's own functions, which all take a string and two numbers.
func control(t testing.TB, function, text string, numbers ...uint64) uintptr {
	t.Helper()
	lib, err := loader.Open(loader.NVML)
	require.NoError(t, err)
	fn, err := lib.Symbol(function)
	require.NoError(t, err, "%s is not the stand-in", lib.Location().Path)
	arg, err := ffi.CString(text)
	require.NoError(t, err)
	numbers = append(numbers, 0, 0)
	result, err := ffi.Call(fn, uintptr(unsafe.Pointer(arg)), uintptr(numbers[0]), uintptr(numbers[1]))
	require.NoError(t, err)
	return result
}

// Fail makes every call of a C function return status, until it is given nvml.Success.
func Fail(t testing.TB, function string, status nvml.Return) {
	t.Helper()
	control(t, "standinFail", function, uint64(status))
}

// Forbid makes a GPU refuse to be opened.
func Forbid(t testing.TB, index int) {
	t.Helper()
	control(t, "standinForbid", "", uint64(index))
}

// SetProcesses gives [Workstation] count compute processes, with IDs from 100, and
// starts growth more each time that a list of them is too small.
func SetProcesses(t testing.TB, count, growth int) {
	t.Helper()
	control(t, "standinSetProcesses", "", uint64(count), uint64(growth))
}

// SetProcessName names every process.
func SetProcessName(t testing.TB, name string) {
	t.Helper()
	control(t, "standinSetProcessName", name)
}

// PostEvent reports an event of [Workstation] to the sets that asked for its type.
func PostEvent(t testing.TB, eventType, data uint64) {
	t.Helper()
	control(t, "standinPostEvent", "device", eventType, data)
}

// PostSystemEvent is [PostEvent] for system events.
func PostSystemEvent(t testing.TB, eventType uint64, gpuID uint32) {
	t.Helper()
	control(t, "standinPostEvent", "system", eventType, uint64(gpuID))
}

// EventSets returns the number of event sets that exist.
func EventSets(t testing.TB) int {
	t.Helper()
	return int(control(t, "standinEventSets", ""))
}

// Waiters returns the number of threads that wait for an event.
func Waiters(t testing.TB) int {
	t.Helper()
	return int(control(t, "standinWaiters", ""))
}
