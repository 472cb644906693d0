//go:build linux || windows

package loader

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// standIn returns the library built from testdata/NAME.c.
func standIn(t *testing.T, name string) []byte {
	t.Helper()
	dir, file := os.Getenv("PURECUDA_TEST_LIBS"), name+forOS(runtime.GOOS, ".so", ".dll")
	if dir == "" {
		dir = t.TempDir()
		testenv.CC(t, "-shared", "-fPIC", "-o", filepath.Join(dir, file), filepath.Join("testdata", name+".c"))
	}
	data, err := os.ReadFile(filepath.Join(dir, file))
	require.NoError(t, err)
	return data
}

// realMachine returns a machine whose libraries are really loaded, in a child
// process. Its tree belongs to the parent, as Windows cannot delete a loaded DLL.
func realMachine(t *testing.T) (*machine, bool) {
	t.Helper()
	const variable = "PURECUDA_TEST_TREE"
	m := newMachine(t, thisHost().target())
	if !testenv.Isolate(t, variable+"="+m.top) {
		return nil, false
	}
	m.top = cmp.Or(os.Getenv(variable), m.top)
	made := m.host
	m.host = func() *host {
		h := made()
		h.loaded = loadedFiles
		return h
	}
	return m, true
}

// install puts a stand-in under a root as CUDA 13.0's copy of a library.
func (m *machine) install(source, root string, name Name) string {
	file := strings.ReplaceAll(lookup(KindLibrary, name).fileNames(runtime.GOOS)[0].pattern, "*", "0")
	path := root + forOS(runtime.GOOS, "/lib/", "/bin/") + file
	m.write(path, standIn(m.t.(*testing.T), source))
	return path
}

func call(t *testing.T, lib *Library, symbol string, args ...uintptr) int {
	t.Helper()
	address, err := lib.Symbol(symbol)
	require.NoError(t, err)
	result, _, _ := purego.SyscallN(address, args...)
	return int(int32(result))
}

func TestSymbols(t *testing.T) {
	m, ok := realMachine(t)
	if !ok {
		return
	}
	m.write("any name.bin", standIn(t, "driver"))
	require.NoError(t, SetLibrary(CUDA, m.path("any name.bin")))
	lib, err := Open(CUDA)
	require.NoError(t, err)
	assert.Equal(t, m.path("any name.bin"), lib.Location().Path)
	assert.NotZero(t, lib.Handle())

	_, err = lib.Symbol("cuCtxCreate_v4")
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.NotErrorIs(t, err, ErrNotFound)
	assert.ErrorContains(t, err, "cuCtxCreate_v4")
	for _, name := range []string{"", "cuInit\x00more", "cuinit"} {
		_, err = lib.Symbol(name)
		assert.Error(t, err, "%q", name)
	}
	assert.Equal(t, 105, call(t, lib, "cuInit", 5))
	assert.Equal(t, 1, call(t, lib, "cuCtxCreate"))
	assert.Equal(t, 2, call(t, lib, "cuCtxCreate_v2"))

	assert.Contains(t, requireClass(t, SetLibrary(CUDA, ""), ErrOverride).Problem, "already open")
	require.NoError(t, SetToolkit(""), "the driver does not depend on the toolkit")
}

func TestZeroValues(t *testing.T) {
	for _, lib := range []*Library{nil, {}} {
		_, err := lib.Symbol("malloc")
		assert.Error(t, err)
		assert.Zero(t, lib.Location())
		assert.Zero(t, lib.Handle())
	}
	for _, err := range []*Error{nil, {}} {
		assert.NotPanics(t, func() { _ = err.Error() })
		assert.NoError(t, err.Unwrap())
	}
}

func TestDependenciesLoadFirst(t *testing.T) { loadsFirst(t, "cublasLt", "cublas") }

func TestBuiltinsLoadFirst(t *testing.T) { loadsFirst(t, NVRTCBuiltins, NVRTC) }

func loadsFirst(t *testing.T, needed, user Name) {
	m, ok := realMachine(t)
	if !ok {
		return
	}
	m.install("user", "cuda", user)
	path := m.install("needed", "cuda", needed)
	m.set("CUDA_PATH", "cuda")
	lib, err := m.open(user)
	require.NoError(t, err)
	assert.Equal(t, 1, call(t, lib, "nvrtcReady"))
	lib, err = m.open(needed)
	require.NoError(t, err)
	assert.Equal(t, m.path(path), lib.Location().Path)
}

func TestMissingDependencyIsNotAbsence(t *testing.T) {
	m, ok := realMachine(t)
	if !ok {
		return
	}
	_, err := m.open("cudnn")
	_ = requireClass(t, err, ErrNotFound)
	m.set("CUDA_PATH", "cuda")
	m.install("user", "cuda", "cudnn")
	_, err = m.open("cudnn")
	assert.Contains(t, requireClass(t, err, ErrBroken).Problem, "needs cublasLt")

	m.install("needed", "cuda", "cublasLt")
	_, err = m.open("cudnn")
	require.NoError(t, err, "failures are not remembered, and NVRTC is optional")
}

func TestLibraryThatWillNotLoad(t *testing.T) {
	m, ok := realMachine(t)
	if !ok {
		return
	}
	m.set("CUDA_PATH", "cuda")
	path := m.install("needed", "cuda", "curand")
	m.write(path, m.library(filepath.Base(path)).Bytes())
	_, err := m.open("curand")
	assert.Contains(t, requireClass(t, err, ErrBroken).Problem, m.path(path))
}

func TestFindDoesNotLoadAndSeesWhatIsLoaded(t *testing.T) {
	m, ok := realMachine(t)
	if !ok {
		return
	}
	m.set("CUDA_PATH", "cuda")
	onDisk, other := m.install("needed", "cuda", "curand"), m.install("needed", "other", "curand")
	m.finds(KindLibrary, "curand", onDisk, StepVariable)
	m.finds(KindLibrary, "curand", onDisk, StepVariable)

	handle, err := loadLibrary(m.path(other), &entry{})
	require.NoError(t, err)
	m.finds(KindLibrary, "curand", other, StepLoaded)
	lib, err := m.open("curand")
	require.NoError(t, err)
	assert.Equal(t, handle, lib.Handle())
}

func TestOpeningNVRTCSettlesItsInstallation(t *testing.T) {
	m, ok := realMachine(t)
	if !ok {
		return
	}
	for _, root := range []string{"a", "b"} {
		m.install("user", root, NVRTC)
		m.headers(root+"/include", Version{13, 0, 0})
	}
	m.set("CUDA_PATH", "a")
	_, err := m.open(NVRTC)
	require.NoError(t, err)
	m.set("CUDA_PATH", "b")
	m.finds(KindHeader, CUDART, "a/include", StepVariable)
	assert.Contains(t, requireClass(t, m.setToolkit(m.path("b")), ErrOverride).Problem, "already open")
}

func TestManyGoroutines(t *testing.T) {
	m, ok := realMachine(t)
	if !ok {
		return
	}
	m.set("CUDA_PATH", "cuda")
	m.headers("cuda/include", Version{13, 0, 0})
	names := []Name{"cublas", "cublasLt", NVRTC, NVRTCBuiltins}
	for i, name := range names {
		m.install([]string{"user", "needed"}[i%2], "cuda", name)
	}
	libraries := make([]*Library, 64)
	var group sync.WaitGroup
	for i := range libraries {
		group.Go(func() {
			name := names[i%len(names)]
			_, _, err := m.explain(KindLibrary, name)
			assert.NoError(t, err)
			assert.NoError(t, m.setLibrary("cufft", ""))
			libraries[i], err = m.open(name)
			assert.NoError(t, err)
			_, err = m.find(KindHeader, CUDART)
			assert.NoError(t, err)
		})
	}
	group.Wait()
	for i, lib := range libraries {
		assert.Same(t, libraries[i%len(names)], lib)
	}
}
