package jit_test

import (
	"context"
	_ "embed"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

const (
	fill = `extern "C" __global__ void fill(int *out) { out[threadIdx.x] = 7; }`
	// caller needs callee.
	caller = `extern __device__ int triple(int);
extern "C" __global__ void apply(int *out) { out[threadIdx.x] = triple(threadIdx.x) + 1; }`
	callee    = `__device__ int triple(int x) { return 3 * x; }`
	templates = `namespace ns { __device__ int table[4]; }
template <int N> __global__ void scale(int *out) { out[threadIdx.x] = N * threadIdx.x + ns::table[0]; }`

	// squaresPTX stores the square of each thread's index.
	squaresPTX = `.version 7.0
.target sm_75
.address_size 64
.visible .entry squares(.param .u64 out)
{
	.reg .b32 %r<2>;
	.reg .b64 %rd<3>;
	ld.param.u64 %rd0, [out];
	cvta.to.global.u64 %rd0, %rd0;
	mov.u32 %r0, %tid.x;
	mul.lo.s32 %r1, %r0, %r0;
	mul.wide.u32 %rd1, %r0, 4;
	add.s64 %rd2, %rd0, %rd1;
	st.global.u32 [%rd2], %r1;
	ret;
}
`
	irHeading = `target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
!nvvmir.version = !{!0}
!0 = !{i32 2, i32 0, i32 3, i32 1}
`
	// mapIR stores @step of each thread's index. countBitsIR and addFiveIR define @step.
	mapIR = irHeading + `define void @map(i32* %out) {
  %i = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %v = call i32 @step(i32 %i)
  %p = getelementptr i32, i32* %out, i32 %i
  store i32 %v, i32* %p
  ret void
}
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @step(i32)
@llvm.used = appending global [1 x i8*] [i8* bitcast (void (i32*)* @map to i8*)], section "llvm.metadata"
!nvvm.annotations = !{!1}
!1 = !{void (i32*)* @map, !"kernel", i32 1}
`
	countBitsIR = irHeading + `declare i32 @__nv_popc(i32)
define i32 @step(i32 %x) {
  %y = call i32 @__nv_popc(i32 %x)
  ret i32 %y
}
`
)

var (
	//go:embed testdata/addfive.ll
	addFiveIR string
	//go:embed testdata/addfive.bc
	addFiveBitcode string
)

// Sets that scripts/toolkit.sh installs.
var (
	everyNVRTC   = []string{"12.9", "13.2", "nvrtc-13.3"}
	fullToolkits = []string{"12.9", "13.2"}
	oneToolkit   = []string{"13.2"}
)

// onToolkits runs test once with each set, in a process that has no driver and
// a cache directory of its own.
func onToolkits(t *testing.T, sets []string, test func(t *testing.T), env ...string) {
	t.Helper()
	for _, set := range testenv.Toolkits(sets...) {
		t.Run(set, func(t *testing.T) {
			if !testenv.InChild(t) {
				t.Parallel()
			}
			if testenv.Isolate(t, append([]string{"PURECUDA_TOOLKIT=" + testenv.Toolkit(t, set), "PURECUDA_LIB_CUDA=none"}, env...)...) {
				privateCacheDir(t)
				test(t)
			}
		})
	}
}

func privateCacheDir(t *testing.T) string {
	t.Helper()
	variable := map[string]string{"linux": "XDG_CACHE_HOME", "windows": "LocalAppData", "darwin": "HOME"}[runtime.GOOS]
	t.Setenv(variable, t.TempDir())
	dir, err := jit.DefaultCacheDir()
	require.NoError(t, err)
	return dir
}

// atLeast reports whether a library is of a given release or later.
func atLeast(t testing.TB, name loader.Name, major, minor int) bool {
	t.Helper()
	lib, err := loader.Open(name)
	if err != nil {
		testenv.Missing(t, "%v", err)
	}
	return lib.Location().Version.AtLeast(major, minor)
}

// forSM90 fills in the architecture, unless o has one.
func forSM90(o jit.Options) *jit.Options {
	if o.Arch == "" {
		o.Arch = "sm_90"
	}
	return &o
}

func compile(t testing.TB, source string, o jit.Options) *core.ObjectCode {
	t.Helper()
	code, _ := compileReport(t, source, o)
	return code
}

func compileReport(t testing.TB, source string, o jit.Options) (code *core.ObjectCode, report jit.Report) {
	t.Helper()
	o.Report = func(r jit.Report) { report = r }
	code, err := jit.Compile(t.Context(), source, forSM90(o))
	require.NoError(t, err, "%s", report.Log)
	return code, report
}

func compileToPTX(t testing.TB, source string, o jit.Options) string {
	t.Helper()
	o.Target = core.PTX
	return string(compile(t, source, o).Bytes())
}

func compileError(t testing.TB, source string, o jit.Options) error {
	t.Helper()
	code, err := jit.Compile(t.Context(), source, forSM90(o))
	require.Error(t, err)
	require.Nil(t, code)
	return err
}

// rejection returns err as the back end's verdict.
func rejection(t testing.TB, err error) *jit.Error {
	t.Helper()
	var rejected *jit.Error
	require.ErrorAs(t, err, &rejected)
	return rejected
}

func link(t testing.TB, o jit.LinkOptions, inputs ...*core.ObjectCode) (*core.ObjectCode, error) {
	if o.Arch == "" {
		o.Arch = "sm_90"
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	return jit.Link(ctx, inputs, &o)
}

// writeFiles writes text under names with slashes, and returns their directory.
func writeFiles(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "café au, lait")
	for name, text := range files {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	}
	return dir
}
