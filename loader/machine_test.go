package loader

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader/internal/dylib/dylibtest"
	"github.com/purecuda/purecuda/loader/internal/ldcache/ldcachetest"
)

// A machine is a made-up computer: a directory tree and an environment.
// Paths given to its methods are slash-separated and relative to the tree.
type machine struct {
	finder
	t      testing.TB
	target string
	top    string
	env    map[string]string
	loaded []string
	nsight map[string]string
}

func newMachine(t testing.TB, target string) *machine {
	t.Helper()
	goos, arch, _ := strings.Cut(target, "/")
	if goos == "linux" && runtime.GOOS == "windows" {
		testenv.Unsupported(t, "Linux layouts need symbolic links")
	}
	temp, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	m := &machine{t: t, target: target, top: filepath.Join(temp, "Zoë's [gpu] box"), env: map[string]string{}}
	m.mkdir(".")
	m.host = func() *host {
		return &host{
			os: goos, arch: arch, top: m.top,
			getenv:      func(name string) string { return m.env[name] },
			windowsDirs: func() []string { return []string{m.path("Windows/System32")} },
			nsightRoot:  func(product string) string { return m.nsight[product] },
			loaded: func(names []fileName) (paths []string) {
				for _, path := range m.loaded {
					if stem(filepath.Base(path)) == stem(names[0].pattern) {
						paths = append(paths, m.path(path))
					}
				}
				return paths
			},
		}
	}
	return m
}

func linux(t testing.TB) *machine { return newMachine(t, "linux/amd64") }

func (m *machine) path(path string) string { return filepath.Join(m.top, path) }

// set makes a variable a list of paths in the tree.
func (m *machine) set(name string, paths ...string) {
	var list []string
	for _, path := range paths {
		list = append(list, m.path(path))
	}
	m.env[name] = strings.Join(list, string(filepath.ListSeparator))
}

func (m *machine) mkdir(path string) {
	require.NoError(m.t, os.MkdirAll(m.path(path), 0o755))
}

func (m *machine) write(path string, data []byte) {
	m.mkdir(filepath.Dir(path))
	require.NoError(m.t, os.WriteFile(m.path(path), data, 0o755))
}

func (m *machine) link(path, target string) {
	m.mkdir(filepath.Dir(path))
	require.NoError(m.t, os.Symlink(target, m.path(path)))
}

func (m *machine) remove(path string) {
	require.NoError(m.t, os.RemoveAll(m.path(path)))
}

// add creates files in dir with contents that suit their names. A library
// written "libx.so.1=libx.so.1.2.3" is a link to the second name.
func (m *machine) add(dir, names string) {
	for name := range strings.FieldsSeq(names) {
		name, target, _ := strings.Cut(name, "=")
		data := []byte("text\n")
		switch ext := filepath.Ext(name); {
		case strings.Contains(name, ".so") || ext == ".dll":
			data = m.library(filepath.Base(name)).Bytes()
		case ext == ".a" || ext == ".lib":
			data = []byte("!<arch>\n")
		case ext == ".bc":
			data = []byte("BC\xc0\xde")
		}
		m.write(dir+"/"+cmp.Or(target, name), data)
		if target != "" {
			m.link(dir+"/"+name, target)
		}
	}
}

// library describes a genuine library with the given file name.
func (m *machine) library(name string) dylibtest.Library {
	lib := dylibtest.Library{Target: m.target, SOName: name, Exports: []string{"work"}}
	for word, export := range map[string]string{
		"cuda.": "cuInit", "ml.": "nvmlInit_v2", "nvrtc.": "nvrtcVersion", "nvrtc64": "nvrtcVersion", "nvJitLink": "nvJitLinkCreate", "nvvm": "nvvmVersion",
	} {
		if strings.Contains(name, word) {
			lib.Exports = []string{export}
		}
	}
	return lib
}

func (m *machine) ldconfig(paths ...string) {
	for i, path := range paths {
		paths[i] = m.path(path)
	}
	m.write("etc/ld.so.cache", ldcachetest.Bytes(paths...))
}

func (m *machine) driver(dir, release string) {
	m.add(dir, fmt.Sprintf("libcuda.so.1=libcuda.so.%s libnvidia-ml.so.1=libnvidia-ml.so.%[1]s", release))
}

// compiler lays out NVRTC, nvJitLink, cudart and the headers of a release such as "13.0".
func (m *machine) compiler(lib, include, release string) {
	v := ParseVersion(release)
	m.add(lib, fmt.Sprintf("libnvrtc.so.%d=libnvrtc.so.%s.88 libnvrtc-builtins.so.%[2]s=libnvrtc-builtins.so.%[2]s.88 "+
		"libnvJitLink.so.%[1]d=libnvJitLink.so.%[2]s.88 libcudart.so.%[1]d=libcudart.so.%[2]s.96 libcudadevrt.a", v.Major, release))
	m.headers(include, v)
}

func (m *machine) headers(include string, v Version) {
	m.add(include, "cuda_runtime.h crt/host_defines.h nvrtc.h")
	m.write(include+"/cuda_runtime_api.h", fmt.Appendf(nil, "#define CUDART_VERSION  %d\r\n", 1000*v.Major+10*v.Minor))
	if v.Major >= cuda13 {
		include += "/cccl"
	}
	m.add(include, "cuda/std/version")
}

// toolkit lays out what NVIDIA's Linux installer does.
func (m *machine) toolkit(root, release string) {
	m.toolkitFor("x86_64-linux", root, release)
}

func (m *machine) toolkitFor(target, root, release string) {
	m.compiler(root+"/targets/"+target+"/lib", root+"/targets/"+target+"/include", release)
	m.link(root+"/lib64", "targets/"+target+"/lib")
	m.link(root+"/include", "targets/"+target+"/include")
	m.add(root, "nvvm/libdevice/libdevice.10.bc nvvm/include/nvvm.h bin/nvcc")
	m.add(root+"/nvvm/lib64", "libnvvm.so.4=libnvvm.so.4.0.0")
}

const site = "venv/lib/python3.12/site-packages"

// wheels13 lays out every CUDA 13.1 compiler wheel in an active virtual environment.
func (m *machine) wheels13() {
	m.set("VIRTUAL_ENV", "venv")
	m.add(site+"/nvidia/cu13", "lib/libnvrtc-builtins.so.13.1 lib/libcudadevrt.a nvvm/libdevice/libdevice.10.bc bin/nvcc")
	m.add(site+"/nvidia/cu13/lib", "libnvrtc.so.13 libnvJitLink.so.13 libnvvm.so.4")
	m.headers(site+"/nvidia/cu13/include", Version{13, 1, 0})
	for _, name := range []string{"cuda_nvrtc-13.1.80", "nvjitlink-13.1.80", "nvvm-13.1.81", "cuda_runtime-13.1.82"} {
		m.mkdir(site + "/nvidia_" + name + ".dist-info")
	}
}

// finds checks that a part is found at a path, by a step.
func (m *machine) finds(kind Kind, name Name, path string, step Step) Location {
	m.t.Helper()
	at, err := m.find(kind, name)
	require.NoError(m.t, err)
	assert.Equal(m.t, m.path(path), at.Path, "%s %s", kind, name)
	assert.Equal(m.t, step, at.Step, "%s %s", kind, name)
	explained, _, err := m.explain(kind, name)
	require.NoError(m.t, err)
	assert.Equal(m.t, at, explained, "Find and Explain disagree")
	return at
}

// findsCompiler checks that every part of the compiler comes from one root, without warnings.
func (m *machine) findsCompiler(root string) {
	m.t.Helper()
	for _, e := range append(compilerParts(), lookup(KindLibrary, NVRTCBuiltins)) {
		at, err := m.find(e.kind, e.name)
		require.NoError(m.t, err)
		assert.Equal(m.t, m.path(root), at.Root, e.String())
		assert.Empty(m.t, at.Warning)
	}
}

// fails checks that a search ends with one class of error, and with no other.
func (m *machine) fails(kind Kind, name Name, class error) *Error {
	m.t.Helper()
	_, err := m.find(kind, name)
	return requireClass(m.t, err, class)
}

func requireClass(t testing.TB, err, class error) *Error {
	t.Helper()
	require.ErrorIs(t, err, class)
	for _, other := range []error{ErrNotFound, ErrBroken, ErrOverride, ErrUnknownName} {
		if other != class { //nolint:errorlint // comparing the sentinels themselves
			assert.NotErrorIs(t, err, other)
		}
	}
	var detail *Error
	require.ErrorAs(t, err, &detail)
	assert.NotEmpty(t, detail.Remedy)
	return detail
}

// verdict checks what Explain says of one path.
func (m *machine) verdict(kind Kind, name Name, path string, verdict Verdict, reason string) {
	m.t.Helper()
	_, candidates, _ := m.explain(kind, name)
	for _, c := range candidates {
		if c.Path == m.path(path) {
			assert.Equal(m.t, verdict, c.Verdict)
			assert.Contains(m.t, c.Reason, reason)
			return
		}
	}
	m.t.Errorf("%s is not among %+v", path, candidates)
}
