package jit_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

func TestWhatTheDriversLinkerIsTold(t *testing.T) {
	if !testenv.InChild(t) {
		dir := t.TempDir()
		require.NoError(t, os.Symlink(standin.Build(t, standin.Options{}), filepath.Join(dir, "libcuda.so.1")))
		front := filepath.Join(dir, "libfront.so")
		testenv.CC(t, append(testenv.Includes(t), "-shared", "-fPIC", "-Wall", "-Werror", "testdata/culink.c", filepath.Join(dir, "libcuda.so.1"), "-ldl", "-Wl,-rpath,"+dir, "-o", front)...)
		testenv.Isolate(t, "PURECUDA_LIB_CUDA="+front, "PURECUDA_LIB_NVJITLINK=none", "PURECUDA_TOOLKIT="+testenv.Toolkit(t, "13.2"))
		return
	}
	standin.Attach(t, standin.Options{})
	var report jit.Report
	keep := func(r jit.Report) { report = r }
	inputs := []*core.ObjectCode{relocatable(t, caller, core.Cubin, "sm_90")}
	for _, format := range []core.Format{core.PTX, core.Fatbin, core.Object, core.Archive} {
		inputs = append(inputs, relocatable(t, callee, format, "sm_90"))
	}
	code, err := link(t, jit.LinkOptions{MaxRegisters: 40, Optimize: jit.Off, Debug: true, LineInfo: true, Verbose: true, FMA: jit.On, KernelsUsed: []string{"apply"}, Report: keep}, inputs...)
	require.NoError(t, err)
	assert.Equal(t, inputs[0].Bytes(), code.Bytes())
	assert.Equal(t, jit.BackendDriver, report.Backend)
	assert.Equal(t, "target=90 registers=40 level=0 debug=1 lines=1 verbose=1 cubin ptx fatbin object archive ", report.Log)
	assert.Equal(t, "[warning: nvJitLink is not installed, so the driver's linker is used warning: the driver's linker ignores FMA, KernelsUsed]", fmt.Sprint(report.Diagnostics))

	for arch, target := range map[string]cuda.JITTarget{"sm_90a": cuda.TargetCompute90A, "sm_120f": cuda.TargetCompute120F} {
		_, report = compileReport(t, squaresPTX, jit.Options{Language: jit.LanguagePTX, Arch: arch})
		assert.Equal(t, fmt.Sprintf("target=%d ptx ", uint32(target)), report.Log)
	}

	_, err = link(t, jit.LinkOptions{}, inputs[0], inputs[1].WithName("bad.ptx"))
	assert.ErrorIs(t, err, cuda.ErrInvalidPTX)
	assert.EqualError(t, err, "jit: link linked: bad.ptx:3: error: refused")

	driver, err := loader.Open(loader.CUDA)
	require.NoError(t, err)
	count, err := driver.Symbol("links_left_open")
	require.NoError(t, err)
	open, err := ffi.Call(count)
	require.NoError(t, err)
	assert.Zero(t, int32(open))
}

func TestACompilerNewerThanTheDriver(t *testing.T) {
	d := standin.Start(t, standin.Options{Version: 13000, Env: []string{"PURECUDA_TOOLKIT=" + testenv.Toolkit(t, "13.2")}})
	if d == nil {
		return
	}
	dev := coretest.Device(t)
	code, err := jit.Compile(t.Context(), fill, &jit.Options{Report: func(r jit.Report) { assert.Empty(t, r.Diagnostics) }})
	require.NoError(t, err)
	assert.Equal(t, `cubin "program.cu" for `+dev.Arch(), code.String())
	_, report := compileReport(t, fill, jit.Options{Target: core.PTX})
	assert.Regexp(t, `^\[warning: nvrtc 13\.2\.\d+ is newer than this machine's driver, which supports CUDA 13\.0 `, fmt.Sprint(report.Diagnostics))

	ptx := &jit.Options{Target: core.PTX}
	gputest.KernelOf(t, coretest.Keep(jit.Build(t.Context(), dev, fill, ptx))(t), "fill")
	all := `the GPU is .*` + dev.Arch() + `, the compiler is nvrtc 13\.2\.\d+, the driver supports CUDA 13\.0`
	d.Fail("cuLibraryLoadData", cuda.ErrUnsupportedPTXVersion)
	_, err = jit.Build(t.Context(), dev, fill, ptx)
	assert.ErrorIs(t, err, cuda.ErrUnsupportedPTXVersion)
	assert.Regexp(t, all, err)
	_, err = jit.Build(t.Context(), dev, fill, &jit.Options{Arch: "sm_52"})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.Regexp(t, all, err)
	_, err = jit.Build(t.Context(), dev, fill, &jit.Options{Target: core.LTOIR})
	assert.ErrorContains(t, err, "LTO-IR cannot be loaded")
}
