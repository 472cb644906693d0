package loader

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// toolkit returns one of NVIDIA's real toolkits, which suit only the machine that installed them.
func toolkit(t testing.TB, set string) string {
	t.Helper()
	if os.Getenv("PURECUDA_TEST_LIBS") != "" {
		testenv.Unsupported(t, "the installed toolkits are not for %s", runtime.GOARCH)
	}
	root, err := filepath.EvalSymlinks(testenv.Toolkit(t, set))
	require.NoError(t, err)
	return root
}

func stubs(t *testing.T, set string) string {
	return filepath.Join(toolkit(t, set), "targets", thisHost().targets()[0], "lib", "stubs")
}

// compile runs a real NVRTC on a small kernel, and returns its status and log.
func compile(t *testing.T, lib *Library) (int32, string) {
	t.Helper()
	var (
		create  func(program *uintptr, source, name string, headers int32, texts, names uintptr) int32
		compile func(program uintptr, count int32, options uintptr) int32
		log     func(program uintptr, text *byte) int32
	)
	purego.RegisterLibFunc(&create, lib.Handle(), "nvrtcCreateProgram")
	purego.RegisterLibFunc(&compile, lib.Handle(), "nvrtcCompileProgram")
	purego.RegisterLibFunc(&log, lib.Handle(), "nvrtcGetProgramLog")
	var program uintptr
	require.Zero(t, create(&program, "__global__ void k() {}", "k.cu", 0, 0, 0))
	status, text := compile(program, 0, 0), make([]byte, 1<<16)
	require.Zero(t, log(program, &text[0]))
	return status, string(text)
}

func TestRealToolkits(t *testing.T) {
	for _, set := range []string{"12.9", "13.2"} {
		t.Run(set, func(t *testing.T) {
			root := toolkit(t, set)
			if !testenv.Isolate(t, toolkitVariable+"="+root) {
				return
			}
			for _, e := range append(compilerParts(), lookup(KindLibrary, NVRTCBuiltins)) {
				at, err := Find(e.kind, e.name)
				require.NoError(t, err)
				assert.Equal(t, root, at.Root)
				assert.Equal(t, set, Version{Major: at.Version.Major, Minor: at.Version.Minor}.String(), e.String())
				assert.NotContains(t, at.Warning, "mixed")
				if e.kind == KindLibrary {
					lib, err := Open(e.name)
					require.NoError(t, err)
					assert.Equal(t, at, lib.Location())
				}
			}
			lib, err := Open(NVRTC)
			require.NoError(t, err)
			status, log := compile(t, lib)
			assert.Zero(t, status, log)
		})
	}
}

func TestRealPartialToolkitLosesToCompleteOne(t *testing.T) {
	m := newMachine(t, thisHost().target())
	m.env["CONDA_PREFIX"], m.env["CUDA_HOME"] = toolkit(t, "nvrtc-13.3"), toolkit(t, "12.9")
	at, err := m.find(KindLibrary, NVRTC)
	require.NoError(t, err)
	assert.Equal(t, toolkit(t, "12.9"), at.Root)
}

func TestRealStubs(t *testing.T) {
	for _, set := range []string{"12.9", "13.2"} {
		for name, files := range map[Name][2]string{
			CUDA: {"libcuda.so", "libcuda.so.1"}, NVML: {"libnvidia-ml.so", "libnvidia-ml.so.1"}, NVRTC: {"libnvrtc.so", "libnvrtc.so." + set[:2]},
		} {
			// A copy, so that only its contents give it away.
			data, err := os.ReadFile(filepath.Join(stubs(t, set), files[0]))
			require.NoError(t, err)
			m := newMachine(t, thisHost().target())
			m.write("libs/"+files[1], data)
			m.set("LD_LIBRARY_PATH", "libs")
			assert.ErrorContains(t, m.fails(KindLibrary, name, ErrNotFound), m.path("libs/"+files[1])+" (LD_LIBRARY_PATH): a stub")
		}
	}
}

func TestRealDriverBehindTheStub(t *testing.T) {
	stubDir, driverDir := stubs(t, "13.2"), filepath.Join(toolkit(t, "driver-13.2"), "cuda-compat")
	m, ok := realMachine(t)
	if !ok {
		return
	}
	m.link("first/libcuda.so.1", filepath.Join(stubDir, "libcuda.so"))
	m.env["LD_LIBRARY_PATH"] = stubDir
	assert.ErrorContains(t, m.fails(KindLibrary, CUDA, ErrNotFound), filepath.Join(stubDir, "libcuda.so"))

	// Even a stub that other code has loaded must not answer for the driver.
	_, err := loadLibrary(m.path("first/libcuda.so.1"), &entry{})
	require.NoError(t, err)
	m.env["LD_LIBRARY_PATH"] = m.path("first") + ":" + stubDir + ":" + driverDir
	lib, err := m.open(CUDA)
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(driverDir, "libcuda.so.1"), lib.Location().Path)
	assert.Equal(t, "595.45.04", lib.Location().Version.String())

	var driverVersion func(*int32) int32
	var version int32
	purego.RegisterLibFunc(&driverVersion, lib.Handle(), "cuDriverGetVersion")
	require.Zero(t, driverVersion(&version))
	assert.EqualValues(t, 13020, version)
	const stubLibrary = 34
	assert.NotEqual(t, stubLibrary, call(t, lib, "cuInit", 0))
}

func TestRealNVRTCAndItsBuiltins(t *testing.T) {
	for name, withBuiltins := range map[string]bool{"present": true, "removed": false} {
		t.Run(name, func(t *testing.T) {
			root := toolkit(t, "13.2")
			m, ok := realMachine(t)
			if !ok {
				return
			}
			// From this link, NVRTC's own run path does not reach the builtins.
			m.link("links/libnvrtc.so.13", filepath.Join(root, "lib", "libnvrtc.so.13"))
			m.set("LD_LIBRARY_PATH", "links")
			if !withBuiltins {
				m.env["PURECUDA_LIB_NVRTC_BUILTINS"] = switchedOff
			}
			lib, err := m.open(NVRTC)
			require.NoError(t, err)
			status, log := compile(t, lib)
			assert.Equal(t, withBuiltins, status == 0, log)
			if !withBuiltins {
				assert.Contains(t, log, "libnvrtc-builtins.so.13.2")
			}
		})
	}
}

// BenchmarkFind times whole searches, with nothing remembered between them, among
// real files: a driver behind a stub, and a partial toolkit ahead of a complete one.
func BenchmarkFind(b *testing.B) {
	root := toolkit(b, "13.2")
	b.Setenv(toolkitVariable, "")
	b.Setenv("CONDA_PREFIX", toolkit(b, "nvrtc-13.3"))
	b.Setenv("CUDA_PATH", root)
	b.Setenv("LD_LIBRARY_PATH", root+"/targets/"+thisHost().targets()[0]+"/lib/stubs:"+toolkit(b, "driver-13.2")+"/cuda-compat")
	for _, test := range []struct {
		kind  Kind
		name  Name
		found bool
	}{{KindLibrary, CUDA, true}, {KindLibrary, NVRTC, true}, {KindHeader, CCCL, true}, {KindLibrary, "custabilizer", false}} {
		b.Run(string(test.name), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Find(test.kind, test.name); (err == nil) != test.found {
					b.Fatalf("found should be %t: %v", test.found, err)
				}
			}
		})
	}
}
