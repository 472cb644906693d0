package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

const storeKernel = "extern \"C\" __global__ void store(int *p) { *p = 4242; }\n"

// compileIn returns a machine with a toolkit and no driver, in a directory of files.
func compileIn(t *testing.T, files map[string]string) invocation {
	t.Helper()
	cache := t.TempDir()
	in := invocation{dir: t.TempDir(), env: []string{
		"PURECUDA_TOOLKIT=" + testenv.Toolkit(t, "13.2"), "PURECUDA_LIB_CUDA=none", "XDG_CACHE_HOME=" + cache, "LocalAppData=" + cache,
	}}
	for name, text := range files {
		path := filepath.Join(in.dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	}
	return in
}

func TestCompileChoosesFormatsAndNames(t *testing.T) {
	in := compileIn(t, map[string]string{"src/k.cu": storeKernel, "IR.LL": "target triple = \"nvptx64-nvidia-cuda\"\ntarget datalayout = \"e-i64:64-i128:128-v16:16-v32:32-n16:32:64\"\n!nvvmir.version = !{!0}\n!0 = !{i32 2, i32 0}\n"})
	for _, c := range []struct{ line, file, want string }{
		{"src/k.cu --arch sm_90", "k.cubin", "cubin for sm_90"},
		{"src/k.cu --arch compute_80", "k.ptx", "ptx for sm_80"},
		{"src/k.cu --arch sm_90 --target LTOIR", "k.ltoir", "ltoir for sm_90"},
		{"src/k.cu --arch sm_86 -o a.ptx", "a.ptx", "ptx for sm_86"},
		{"src/k.cu --arch sm_86 -o b.ptx --target cubin --relocatable", "b.ptx", "cubin for sm_86"},
		{"k.ptx --arch sm_89 -o c", "c", "cubin for sm_89"},
		{"IR.LL --arch sm_90", "IR.cubin", "cubin for sm_90"},
	} {
		o := in.run(t, strings.Fields("compile "+c.line)...).requireExit(t, exitOK)
		assert.Empty(t, o.stdout+o.stderr, c.line)
		code, err := core.ReadObjectCode(filepath.Join(in.dir, c.file))
		require.NoError(t, err, c.line)
		assert.Equal(t, c.want, code.WithName("").String(), c.line)
	}

	in.stdin = storeKernel
	o := in.run(t, "compile", "-", "--target", "ptx", "-o", "-").requireExit(t, exitOK)
	assert.Regexp(t, `(?s)\.target sm_75.*4242`, o.stdout)
	assert.Contains(t, o.stderr, "there is no GPU here, so compiling for sm_75")
}

func TestCompileFindsHeadersAndMacros(t *testing.T) {
	in := compileIn(t, map[string]string{
		"mes sources/é.cu":     "\uFEFF#include <cuda_fp16.h>\r\n#include \"beside.h\"\r\n#include <far.h>\r\n__global__ void k(int *p) { *p = BESIDE + ADD(FAR, ONE); }",
		"mes sources/beside.h": "#define BESIDE 4000",
		"a, b/far.h":           "\uFEFF#define FAR 320\r\n",
	})
	o := in.run(t, "compile", "mes sources/é.cu", "--arch=compute_90", "-Ia, b", "-D", "ADD(a,b)=a+b", "-DONE", "--flag=--generate-line-info", "-o", "-")
	assert.Regexp(t, `(?s)\.loc.*4321`, o.requireExit(t, exitOK).stdout)
}

func TestCompilePrintsDiagnostics(t *testing.T) {
	in := compileIn(t, map[string]string{
		"warn.cu": "__global__ void k() { int unused; }", "bad.cu": "\n__global__ void k() { nope(); } // \x1b[2J", "bad.cubin": "old",
	})
	o := in.run(t, "compile", "warn.cu", "--arch", "sm_90").requireExit(t, exitOK)
	assert.True(t, strings.HasPrefix(o.stderr, `warn.cu:1:27: warning: variable "unused"`), o.stderr)

	o = in.run(t, "compile", "bad.cu", "--arch", "sm_90").requireExit(t, exitFailure)
	assert.Equal(t, `bad.cu:2:23: error: identifier "nope" is undefined
  __global__ void k() { nope(); } // \x1b[2J
                        ^
purecuda: bad.cu did not compile
`, o.stderr)
	old, err := os.ReadFile(filepath.Join(in.dir, "bad.cubin"))
	require.NoError(t, err)
	assert.Equal(t, "old", string(old))
}

func TestCompileRefusals(t *testing.T) {
	in := compileIn(t, map[string]string{"k.cu": storeKernel, "empty.cu": "", "wide.cu": "\xff\xfea\x00", "huge.cu": ""})
	require.NoError(t, os.Truncate(filepath.Join(in.dir, "huge.cu"), 16*jit.MaxSourceSize))
	for _, c := range []struct {
		line string
		code exitCode
		want string
	}{
		{"", exitUsage, "accepts 1 arg"},
		{"-", exitUsage, "use -o"},
		{"k.cu --arch 90", exitUsage, `"90" is not an architecture`},
		{"k.cu --target exe", exitUsage, `unknown --target "exe"`},
		{"k.cu --target fatbin", exitUsage, "must be cubin, ptx or ltoir"},
		{"k.cu --language c", exitUsage, `unknown --language "c"`},
		{"k.cu -o ./k.cu", exitUsage, "is the source"},
		{"absent.cu", exitFailure, "absent.cu"},
		{"empty.cu", exitFailure, "the source is empty"},
		{"wide.cu", exitFailure, "save it as UTF-8"},
		{"huge.cu", exitFailure, "more than the limit of 64 MiB"},
		{"k.cu --arch sm_35", exitFailure, "cannot compile for sm_35"},
		{"k.cu -o absent/k.cubin", exitFailure, "absent/k.cubin"},
	} {
		o := in.run(t, strings.Fields("compile "+c.line)...).requireExit(t, c.code)
		assert.Contains(t, o.stderr, c.want)
	}
	in.env = append(in.env, "PURECUDA_LIB_NVRTC=none")
	assert.Contains(t, in.run(t, "compile", "k.cu").requireExit(t, exitFailure).stderr, "PURECUDA_LIB_NVRTC")
	assert.NoFileExists(t, filepath.Join(in.dir, "k.cubin"))
}
