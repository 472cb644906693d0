package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

// A diagnosis is a doctor's report under test.
type diagnosis struct {
	doctorReport
	t *testing.T
}

// diagnose checks what holds for every report.
func diagnose(t *testing.T, o outcome) diagnosis {
	t.Helper()
	report := decodeReport[doctorReport](t, o)
	failed := false
	for _, c := range report.Checks {
		assert.NotEmpty(t, c.Detail, c.Name)
		assert.Equal(t, c.Status == checkFailed || c.Status == checkWarned, c.Remedy != "", "remedy of %+v", c)
		if c.Status == checkFailed {
			failed = true
			assert.Contains(t, o.stderr, c.Name)
		}
	}
	assert.Equal(t, !failed, report.Healthy)
	assert.Equal(t, map[bool]exitCode{false: exitOK, true: exitFailure}[failed], o.code)
	return diagnosis{report, t}
}

// has checks the status of one check, and that its text holds each phrase.
func (d diagnosis) has(name string, status checkStatus, phrases ...string) {
	d.t.Helper()
	i := slices.IndexFunc(d.Checks, func(c check) bool { return c.Name == name })
	if !assert.GreaterOrEqual(d.t, i, 0, "no check %q in %+v", name, d.Checks) {
		return
	}
	c := d.Checks[i]
	assert.Equal(d.t, status, c.Status, "%+v", c)
	for _, phrase := range phrases {
		assert.Contains(d.t, c.Detail+"\n"+strings.Join(c.Notes, "\n")+"\nRemedy: "+c.Remedy, phrase)
	}
}

func TestGPUDoctor(t *testing.T) {
	dev := coretest.Device(t)
	text := purecuda(t, "doctor")
	t.Log("\n" + text.stdout + text.stderr)
	assert.Equal(t, exitOK, text.code)
	assert.True(t, strings.HasSuffix(text.stdout, "\nCUDA works.\n"))

	d := diagnose(t, purecuda(t, "doctor", "--json"))
	assert.True(t, d.Healthy)
	d.has("device 0", checkOK, dev.Name(), dev.Arch())
	d.has("launch PTX on 0", checkOK)
	d.has("launch CUDA C++ on 0", checkOK)

	hidden := diagnose(t, invocation{env: []string{"CUDA_VISIBLE_DEVICES="}}.run(t, "doctor", "--json"))
	hidden.has("devices", checkFailed, "CUDA_ERROR_NO_DEVICE")
}

func TestDoctorWithNothingInstalled(t *testing.T) {
	in := withOnly("PURECUDA_LIB_CUDA=none", "PURECUDA_LIB_NVRTC=none", "CUDA_VISIBLE_DEVICES=", "CUDA_HOME=/a\x1b[2J", "CUDA_TOKEN=secret")
	d := diagnose(t, in.run(t, "doctor", "--json"))
	d.has("library cuda", checkFailed, "switched off")
	d.has("library nvrtc", checkFailed)
	d.has("compile", checkSkipped)
	d.has("launch", checkSkipped)

	text := in.run(t, "doctor").requireExit(t, exitFailure).stdout
	assert.True(t, strings.HasPrefix(text, thisBuild().String()+"\n"))
	assert.Contains(t, text, "\nCUDA_HOME=/a\\x1b[2J\nCUDA_VISIBLE_DEVICES=\n")
	assert.NotContains(t, text, "secret")
	assert.NotContains(t, text, "CUDA works")
	for _, c := range d.Checks {
		assert.Contains(t, text, safeLine(c.Detail))
		assert.Contains(t, text, c.Remedy)
	}
}

// needNoDriver skips a test that would find the machine's own driver.
func needNoDriver(t *testing.T) {
	t.Helper()
	if at, err := loader.Find(loader.KindLibrary, loader.CUDA); err == nil {
		testenv.Unsupported(t, "this test needs a machine without a driver, and there is %s", at.Path)
	}
}

func TestDoctorCompilesWithoutADriver(t *testing.T) {
	needNoDriver(t)
	for _, set := range []string{"12.9", "13.2"} {
		d := diagnose(t, withOnly("PURECUDA_TOOLKIT="+realToolkit(t, set)).run(t, "doctor", "--json"))
		d.has("library cuda", checkFailed, "looked in (ld.so.cache)", "Remedy: Install the NVIDIA driver")
		d.has("library nvml", checkWarned, "monitoring")
		d.has("library nvrtc", checkOK, set+".")
		d.has("library cufft", checkWarned, "compute/fft", "conda-forge libcufft")
		for _, p := range optionalParts {
			if p.Name != loader.NVCC {
				d.has(p.String(), checkOK, set+".")
			}
		}
		d.has("binary nvcc", checkWarned, "--compiler nvcc", "conda-forge cuda-nvcc")
		d.has("compile", checkOK, "bytes of cubin")
	}
	diagnose(t, withOnly("PURECUDA_TOOLKIT="+realToolkit(t, nvccToolkit)).run(t, "doctor", "--json")).has("binary nvcc", checkOK, "nvcc-13.2")
}

func TestDoctorNamesTheStub(t *testing.T) {
	needNoDriver(t)
	stubs, err := filepath.Glob(filepath.Join(realToolkit(t, "13.2"), "targets", "*", "lib", "stubs", "libcuda.so"))
	require.NoError(t, err)
	require.Len(t, stubs, 1)
	for _, setting := range []string{"LD_LIBRARY_PATH=" + filepath.Dir(stubs[0]), "PURECUDA_LIB_CUDA=" + stubs[0]} {
		diagnose(t, withOnly(setting).run(t, "doctor", "--json")).has("library cuda", checkFailed, stubs[0], "a stub")
	}
}

func TestDoctorWithARealDriverAndNoDevice(t *testing.T) {
	needNoDriver(t)
	d := diagnose(t, withOnly(
		"LD_LIBRARY_PATH="+filepath.Join(realToolkit(t, "driver-13.2"), "cuda-compat"), "PURECUDA_TOOLKIT="+realToolkit(t, "nvrtc-13.3"),
	).run(t, "doctor", "--json"))
	d.has("library cuda", checkOK, "595.45.04")
	d.has("driver", checkOK, "CUDA 13.2")
	d.has("devices", checkFailed, "CUDA_ERROR_NO_DEVICE\n", "Remedy: the driver sees no GPU")
	d.has("library nvJitLink", checkWarned, "libnvjitlink")
	d.has("versions", checkWarned, "NVRTC is 13.3", "may refuse its PTX")
	d.has("compile", checkOK)
	d.has("launch", checkSkipped)
}

func TestDoctorOnABadToolkit(t *testing.T) {
	examine := func(env ...string) diagnosis {
		return diagnose(t, withOnly(append(env, "PURECUDA_LIB_CUDA=none")...).run(t, "doctor", "--json"))
	}
	d := examine("PURECUDA_TOOLKIT=" + t.TempDir())
	d.has("library nvrtc", checkFailed, "holds no part of CUDA")
	d.has("header cccl", checkSkipped, "see library nvrtc")

	root, linker := realToolkit(t, "13.2"), filepath.Join(realToolkit(t, "12.9"), "lib", "libnvJitLink.so.12")
	examine("PURECUDA_TOOLKIT="+root, "PURECUDA_LIB_NVJITLINK="+linker).has("library nvJitLink", checkWarned, "mixed installations", linker, root)

	// From this link, NVRTC's own run path does not reach its builtins.
	partial := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(partial, "lib"), 0o755))
	require.NoError(t, os.Symlink(filepath.Join(root, "lib", "libnvrtc.so.13"), filepath.Join(partial, "lib", "libnvrtc.so.13")))
	require.NoError(t, os.WriteFile(filepath.Join(partial, "lib", "libnvJitLink.so.13"), []byte("\x7fELF"), 0o644))
	d = examine("PURECUDA_TOOLKIT="+partial, "PURECUDA_LIB_NVRTC_BUILTINS=none")
	d.has("library nvJitLink", checkFailed, "cannot be used")
	d.has("compile", checkFailed, "libnvrtc-builtins.so.13.2")
}

func TestProbePTXAssembles(t *testing.T) {
	for set, arch := range map[string]string{"12.9": "sm_50", "13.2": "sm_90"} {
		t.Run(set, func(t *testing.T) {
			if !testenv.Isolate(t, "PURECUDA_TOOLKIT="+realToolkit(t, set)) {
				return
			}
			code, err := jit.Compile(t.Context(), probePTX, &jit.Options{Language: jit.LanguagePTX, Arch: arch})
			require.NoError(t, err)
			assert.Contains(t, string(code.Bytes()), ".text.probe")
		})
	}
}

// The stand-in runs no kernels and takes no cubins, so no case here is healthy.
func TestDoctorOnTheStandIn(t *testing.T) {
	failing := func(function string, status cuda.Result) func(*standin.Driver) {
		return func(driver *standin.Driver) { driver.FailAlways(function, status) }
	}
	for name, test := range map[string]struct {
		options standin.Options
		prepare func(*standin.Driver)
		check   string
		phrases []string
	}{
		"old driver":    {options: standin.Options{Version: 12020}, check: "devices", phrases: []string{"CUDA 12.2", "12.4", "Remedy: Update"}},
		"newer toolkit": {options: standin.Options{Version: 12080}, check: "versions", phrases: []string{"NVRTC is 13.2", "install CUDA 12.8 or older"}},
		"no version":    {prepare: failing("cuDriverGetVersion", cuda.ErrUnknown), check: "driver", phrases: []string{"nvidia-smi"}},
		"stale module":  {prepare: failing("cuInit", cuda.ErrSystemDriverMismatch), check: "devices", phrases: []string{"after a driver update, reboot"}},
		"busy device": {
			prepare: failing("cuDevicePrimaryCtxRetain", cuda.ErrDeviceUnavailable),
			check:   "launch PTX on 0", phrases: []string{"Remedy: another process has the GPU"},
		},
		"no PTX compiler": {
			prepare: failing("cuLibraryLoadData", cuda.ErrJITCompilerNotFound),
			check:   "launch PTX on 0", phrases: []string{"libnvidia-ptxjitcompiler"},
		},
		"dropped GPU": {
			prepare: func(driver *standin.Driver) { driver.SetAttribute(0, cuda.DeviceAttributeComputeCapabilityMajor, 6) },
			check:   "launch CUDA C++ on 0", phrases: []string{"both support sm_60", "13.2"},
		},
		"wrong result": {options: standin.Options{Devices: 2}, check: "launch PTX on 1", phrases: []string{"result is wrong: element 0"}},
	} {
		t.Run(name, func(t *testing.T) {
			test.options.Env = []string{"PURECUDA_TOOLKIT=" + realToolkit(t, "13.2")}
			driver := standin.Start(t, test.options)
			if driver == nil {
				return
			}
			if test.prepare != nil {
				test.prepare(driver)
			}
			before := driver.Live()
			var stdout, stderr strings.Builder
			code := run(t.Context(), []string{"doctor", "--json"}, nil, &stdout, &stderr)
			diagnose(t, outcome{code, stdout.String(), stderr.String()}).has(test.check, checkFailed, test.phrases...)
			assert.Empty(t, driver.Leaks(before))
		})
	}
}
