package bindtest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
	return path
}

// flags returns the compiler flags for the headers of a toolkit set.
func (p *Package) flags(t *testing.T, set string) []string {
	t.Helper()
	root, stubs := testenv.Toolkit(t, set), t.TempDir()
	write(t, filepath.Join(stubs, "GL", "gl.h"), "typedef unsigned int GLuint, GLenum;\n")
	flags := []string{"-std=gnu11", "-Wno-deprecated-declarations", "-I" + stubs, "-I" + filepath.Join(root, "nvvm", "include")}
	flags = append(flags, "-I"+filepath.Join(testenv.Toolkit(t, "nccl"), "include"))
	for _, root := range []string{root, testenv.Toolkit(t, "headers-"+set)} {
		targets, err := os.ReadDir(filepath.Join(root, "targets"))
		require.NoError(t, err)
		for _, target := range targets {
			flags = append(flags, "-I"+filepath.Join(root, "targets", target.Name(), "include"))
		}
	}
	if p.CXXOnly != "" {
		p.reveal(t, testenv.Toolkit(t, "headers-"+set), stubs)
	}
	for _, name := range p.Defines {
		flags = append(flags, "-D"+name)
	}
	return flags
}

// reveal copies the headers under root to dir, without the conditionals that
// p.CXXOnly matches. C++ is also where the half floats are declared.
func (p *Package) reveal(t *testing.T, root, dir string) {
	const halves = "typedef struct __half __half;\ntypedef struct __nv_bfloat16 __nv_bfloat16;\n"
	for _, header := range p.Headers {
		paths, err := filepath.Glob(filepath.Join(root, "targets", "*", "include", header))
		require.NoError(t, err)
		require.Len(t, paths, 1)
		text, err := os.ReadFile(paths[0])
		require.NoError(t, err)
		write(t, filepath.Join(dir, header), halves+regexp.MustCompile(p.CXXOnly).ReplaceAllString(string(text), "#if 1$1"))
	}
}

func (p *Package) includes() string {
	var text strings.Builder
	for _, header := range append([]string{"stddef.h", "string.h"}, p.Headers...) {
		fmt.Fprintf(&text, "#include <%s>\n", header)
	}
	return text.String()
}

// StandIn compiles source, which is C, and runs the rest of the test in a child
// process where that is the library called name ("CUDA", "NVML" and so on). It
// reports true in the child, like [testenv.Isolate].
func StandIn(t *testing.T, name, source string) bool {
	t.Helper()
	return withLibrary(t, name, func() []string { return []string{source} })
}

func withLibrary(t *testing.T, name string, inputs func() []string) bool {
	t.Helper()
	if testenv.InChild(t) {
		return true
	}
	path := filepath.Join(t.TempDir(), "standin.so")
	testenv.CC(t, append([]string{"-shared", "-fPIC", "-o", path}, inputs()...)...)
	env := []string{"PURECUDA_LIB_" + name + "=" + path}
	if name == "CUBLAS" { // which is not opened without cuBLASLt
		env = append(env, "PURECUDA_LIB_CUBLASLT="+path)
	}
	return testenv.Isolate(t, env...)
}

// StandIn is like the function [StandIn], for C text that follows the package's headers.
func (p *Package) StandIn(t *testing.T, name, text string) bool {
	t.Helper()
	return withLibrary(t, name, func() []string {
		return append(p.flags(t, newest), write(t, filepath.Join(t.TempDir(), "standin.c"), p.includes()+text))
	})
}
