package jit_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
	"github.com/purecuda/purecuda/nvrtc"
)

func TestTargets(t *testing.T) {
	onToolkits(t, everyNVRTC, func(t *testing.T) {
		for _, c := range []struct {
			arch         string
			target, want core.Format
			wantArch     string
		}{
			{"sm_90", 0, core.Cubin, "sm_90"},
			{"sm_75", core.Cubin, core.Cubin, "sm_75"},
			{"sm_90a", 0, core.Cubin, "sm_90a"},
			{"sm_100a", 0, core.Cubin, "sm_100a"},
			{"sm_120", 0, core.Cubin, "sm_120"},
			{"compute_80", 0, core.PTX, "sm_80"},
			{"sm_100f", core.PTX, core.PTX, "sm_100f"},
			{"sm_90", core.LTOIR, core.LTOIR, "sm_90"},
			{"compute_90a", core.LTOIR, core.LTOIR, "sm_90a"},
		} {
			code, report := compileReport(t, fill, jit.Options{Name: "fill.cu", Arch: c.arch, Target: c.target})
			assert.Equal(t, fmt.Sprintf(`%v "fill.cu" for %s`, c.want, c.wantArch), code.String())
			assert.Equal(t, jit.BackendNVRTC, report.Backend)
			assert.Contains(t, report.Flags, "-arch="+c.arch)
			assert.Empty(t, report.Diagnostics)
		}
	})
}

func TestFloatingPointOptionsBypassTheDriversCache(t *testing.T) {
	onToolkits(t, everyNVRTC, func(t *testing.T) {
		for _, o := range []jit.Options{{FlushToZero: jit.On}, {FMA: jit.Off}, {FastMath: true}, {ExtraFlags: []string{"-prec-div=false"}}} {
			_, report := compileReport(t, fill, o)
			assert.Contains(t, report.Flags, "-no-cache")
		}
		for _, o := range []jit.Options{{}, {FlushToZero: jit.On, NoDriverCache: true}} {
			_, report := compileReport(t, fill, o)
			assert.NotContains(t, report.Flags, "-no-cache")
		}
	})
}

func TestNameExpressions(t *testing.T) {
	onToolkits(t, everyNVRTC, func(t *testing.T) {
		code := compile(t, templates, jit.Options{NameExpressions: []string{"scale<3>", "&ns::table", "scale<3>"}})
		assert.Equal(t, map[string]string{"scale<3>": "_Z5scaleILi3EEvPi", "&ns::table": "_ZN2ns5tableE"}, code.Symbols())
		assert.Contains(t, string(code.Bytes()), "_Z5scaleILi3EEvPi")
		assert.ErrorContains(t, compileError(t, templates, jit.Options{NameExpressions: []string{"scael<3>"}}), `"scael" is undefined`)
	})
}

func TestRejectedCodeGivesDiagnostics(t *testing.T) {
	onToolkits(t, everyNVRTC, func(t *testing.T) {
		const name = "my (1): café.cu"
		var report jit.Report
		_, err := jit.Compile(t.Context(), "__global__ void k() {\n  int unused;\n  nope();\n}", forSM90(jit.Options{Name: name, Report: func(r jit.Report) { report = r }}))
		rejected := rejection(t, err)
		assert.ErrorIs(t, err, nvrtc.ErrCompilation)
		assert.Equal(t, report, rejected.Report)
		assert.EqualError(t, err, `jit: compile `+name+`: `+name+`:3:3: error: identifier "nope" is undefined`)
		assert.Contains(t, fmt.Sprintf("%+v", err), rejected.Log)
		require.Len(t, rejected.Diagnostics, 2)
		assert.Equal(t, jit.Diagnostic{
			File: name, Line: 2, Column: 7, Severity: jit.SeverityWarning, Number: 177,
			Message: `variable "unused" was declared but never referenced`, Detail: "    int unused;\n        ^",
		}, rejected.Diagnostics[1])

		many := compileError(t, strings.Repeat("static_assert(false, \"no\");\n", 8), jit.Options{})
		assert.Len(t, rejection(t, many).Diagnostics, 8)
		assert.True(t, strings.HasSuffix(many.Error(), "\n\tand 3 more"), "%v", many)

		assert.ErrorContains(t, compileError(t, `__global__ void k() { asm("frob;"); }`, jit.Options{}), "frob")
		pasted := rejection(t, compileError(t, strings.Replace(fill, " ", "\u00a0", 1), jit.Options{}))
		assert.Contains(t, fmt.Sprint(pasted.Diagnostics), "no-break space")
		assert.ErrorContains(t, compileError(t, caller, jit.Options{}), "_Z6triplei")
		assert.ErrorContains(t, compileError(t, fill, jit.Options{ExtraFlags: []string{"--frob"}}), "--frob")
		assert.ErrorContains(t, compileError(t, fill, jit.Options{ExtraFlags: []string{"-dlto"}}), "raw flag")
	})
}

func TestWarningsOnSuccess(t *testing.T) {
	onToolkits(t, everyNVRTC, func(t *testing.T) {
		const source = `__global__ void k() { int unused; }`
		_, report := compileReport(t, source, jit.Options{})
		require.NotEmpty(t, report.Diagnostics)
		assert.Equal(t, `program.cu:1:27: warning: variable "unused" was declared but never referenced`, report.Diagnostics[0].String())
		for _, o := range []jit.Options{{NoWarnings: true}, {DiagSuppress: []int{177}}} {
			_, report = compileReport(t, source, o)
			assert.Empty(t, report.Diagnostics)
		}
		const promoted = `program.cu:1:27: error: variable "unused"`
		assert.ErrorContains(t, compileError(t, source, jit.Options{DiagError: []int{177}}), promoted)
		if err := compileError(t, source, jit.Options{WarningsAsErrors: true}); atLeast(t, loader.NVRTC, 13, 0) {
			assert.ErrorContains(t, err, promoted)
		} else {
			assert.ErrorIs(t, err, errors.ErrUnsupported)
			assert.ErrorContains(t, err, "WarningsAsErrors (--warning-as-error=all-warnings) needs a newer NVRTC, and this is 12.9")
		}
	})
}

func TestOptionsChangeTheCode(t *testing.T) {
	onToolkits(t, everyNVRTC, func(t *testing.T) {
		const source = `__global__ void k(float *p, const float *q) { p[0] = q[0] * q[1] + q[2]; p[1] = q[3] / q[4]; p[2] = sqrtf(q[5]) + __sinf(q[6]); }`
		plain := compileToPTX(t, source, jit.Options{})
		for instruction, o := range map[string]jit.Options{
			"fma.rn.ftz.f32":    {FlushToZero: jit.On},
			"mul.rn.f32":        {FMA: jit.Off},
			"div.full.f32":      {PreciseDiv: jit.Off},
			"sqrt.approx.f32":   {PreciseSqrt: jit.Off},
			"div.approx.ftz":    {FastMath: true},
			"ld.global.nc":      {Restrict: true},
			".loc\t":            {LineInfo: true},
			".target sm_90, de": {Debug: true},
		} {
			assert.Contains(t, compileToPTX(t, source, o), instruction)
			assert.NotContains(t, plain, instruction)
		}
		compile(t, `static_assert(ADD(1, 2) == 3 && sizeof(TEXT) == 7 && ONE == 1 && __cplusplus == 202002L);
#ifdef GONE
#error GONE
#endif`, jit.Options{Std: "c++20", Defines: []string{"ADD(a,b)=a + b", `TEXT="a,  b "`, "ONE", "GONE"}, Undefines: []string{"GONE"}})

		_, report := compileReport(t, fill, jit.Options{PTXASOptions: []string{"-v"}})
		assert.Regexp(t, `Used \d+ registers`, report.Log)
		trace := filepath.Join(t.TempDir(), "trace")
		compile(t, fill, jit.Options{TimeFile: trace + ".csv", TimeTraceFile: trace})
		assert.FileExists(t, trace+".csv")
		assert.FileExists(t, trace+".json")
		assert.NotContains(t, compileToPTX(t, fill, jit.Options{SyntaxOnly: true}), "fill")
	})
}

func TestNVRTCTakesEveryFlag(t *testing.T) {
	testenv.Long(t)
	onToolkits(t, everyNVRTC, func(t *testing.T) {
		t.Chdir(writeFiles(t, map[string]string{"pre.h": "", "inc/a.h": "", "pch/keep": ""}))
		for _, c := range programFlags {
			_, err := jit.Compile(t.Context(), fill, forSM90(c.options))
			if (c.options.NumbaDebug || c.options.WarningsAsErrors) && !atLeast(t, loader.NVRTC, 13, 2) {
				assert.ErrorIs(t, err, errors.ErrUnsupported)
			} else if c.options.PCH.Use == "" { // TestPrecompiledHeaders has a file to use
				assert.NoError(t, err, c.flags)
			}
		}
	})
}

func TestArchitectureOutsideTheToolkit(t *testing.T) {
	onToolkits(t, everyNVRTC, func(t *testing.T) {
		for _, arch := range []string{"sm_35", "sm_990"} {
			err := compileError(t, fill, jit.Options{Arch: arch})
			assert.ErrorIs(t, err, errors.ErrUnsupported)
			assert.Regexp(t, `NVRTC 1[23]\.\d+\.\d+ cannot compile for `+arch+`, only for .*sm_90`, err.Error())
		}
		assert.ErrorContains(t, compileError(t, fill, jit.Options{Arch: "sm_80a"}), "arch")
	})
}

func TestSavedFormsCompileAlike(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		for language, source := range map[jit.Language]string{
			jit.LanguageCUDA: "// café\n#define SEVEN \\\n 7\n" + strings.Replace(fill, "7", "SEVEN", 1) + "\n",
			jit.LanguagePTX:  squaresPTX,
			jit.LanguageNVVM: addFiveIR,
		} {
			o := jit.Options{Language: language}
			want := compile(t, source, o).Bytes()
			for _, saved := range []string{"\uFEFF" + source, strings.ReplaceAll(source, "\n", "\r\n"), strings.ReplaceAll(source, "\n", "\r"), source + "\x00", strings.TrimSpace(source)} {
				assert.Equal(t, want, compile(t, saved, o).Bytes(), "%q", saved)
			}
		}
	})
}

func TestBadInputIsRefusedBeforeLoadingAnything(t *testing.T) {
	if !testenv.Isolate(t, "PURECUDA_LIB_CUDA=none", "PURECUDA_LIB_NVRTC=none", "PURECUDA_LIB_NVVM=none", "PURECUDA_LIB_NVJITLINK=none") {
		return
	}
	huge := strings.Repeat(" ", jit.MaxSourceSize+1)
	for source, want := range map[string]string{
		"":                   "the source is empty",
		"\uFEFF \r\n":        "the source is empty",
		"\xff\xfei\x00n\x00": "save it as UTF-8",
		"int a;\nint\x00b;":  "NUL byte on line 2",
		huge:                 "more than the limit of 64 MiB",
	} {
		assert.ErrorContains(t, compileError(t, source, jit.Options{}), want)
	}
	for want, o := range map[string]jit.Options{
		"with big.h, the headers have more than the limit of 64 MiB": {Headers: fstest.MapFS{"big.h": {Data: []byte(huge)}}},
		"the Modules have more than the limit of 64 MiB":             {Language: jit.LanguageNVVM, Modules: []jit.Module{{IR: huge}}},
		"module module0.ll is empty":                                 {Language: jit.LanguageNVVM, Modules: []jit.Module{{}}},
		"reading Headers: ":                                          {Headers: os.DirFS(filepath.Join(t.TempDir(), "absent"))},
	} {
		assert.ErrorContains(t, compileError(t, fill, o), want)
	}

	for _, language := range []jit.Language{jit.LanguageCUDA, jit.LanguagePTX, jit.LanguageNVVM} {
		err := compileError(t, fill, jit.Options{Language: language})
		assert.ErrorIs(t, err, loader.ErrNotFound)
		assert.NotErrorAs(t, err, new(*jit.Error))
	}
	_, err := jit.Compile(t.Context(), fill, nil)
	assert.ErrorIs(t, err, loader.ErrNotFound)
	assert.ErrorContains(t, err, "no architecture (such as sm_90) was given")
	for _, dev := range []*core.Device{nil, {}} {
		_, err = jit.Build(t.Context(), dev, fill, nil)
		assert.ErrorIs(t, err, core.ErrClosed)
	}
}

// slowSource keeps NVRTC busy for minutes, in many small steps.
const slowSource = `template <int N> __global__ void k(float *p) {
#pragma unroll
	for (int i = 0; i < 200; i++) p[i] = sinf(p[i + 1] * N);
}
template <int N> struct every { static __device__ void *get(int i) { return i == N ? (void *)k<N> : every<N - 1>::get(i); } };
template <> struct every<0> { static __device__ void *get(int) { return 0; } };
__global__ void use(void **p, int i) { *p = every<150>::get(i); }`

func TestCancellingStopsTheCompile(t *testing.T) {
	onToolkits(t, everyNVRTC, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		_, err := jit.Compile(ctx, slowSource, forSM90(jit.Options{Report: func(jit.Report) { t.Error("reported") }}))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		_, err = jit.Compile(ctx, fill, forSM90(jit.Options{}))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		// There is one slot, so this waits for NVRTC to give up.
		compile(t, fill, jit.Options{})
		assert.Zero(t, jit.CompilesUnderWay())
	}, "GOMAXPROCS=1")
}

func TestManyCompilesShareFewThreads(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		var wg sync.WaitGroup
		for i := range 48 {
			wg.Go(func() {
				code, err := jit.Compile(t.Context(), strings.Replace(fill, "7", fmt.Sprint(1000+i), 1), &jit.Options{Arch: "compute_90", Minimal: true})
				if assert.NoError(t, err) {
					assert.Contains(t, string(code.Bytes()), fmt.Sprint(1000+i))
				}
				assert.LessOrEqual(t, jit.CompilesUnderWay(), runtime.GOMAXPROCS(0))
			})
		}
		wg.Wait()
	})
}

func TestDeepCodeFitsTheStack(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		const depth = 10000
		source := "__global__ void k(int *p) { *p = " + strings.Repeat("(", depth) + "4242" + strings.Repeat(")", depth) + "; }"
		assert.Contains(t, compileToPTX(t, source, jit.Options{}), "4242")
	})
}

func TestPrecompiledHeaders(t *testing.T) {
	onToolkits(t, everyNVRTC, func(t *testing.T) {
		const source = "#include \"seven.h\"\n" + `__global__ void k(int *p) { *p = SEVEN; }`
		status := func(pch jit.PCHOptions) (jit.PCHStatus, string) {
			code, report := compileReport(t, source, jit.Options{Target: core.PTX, PCH: pch, Headers: fstest.MapFS{"seven.h": {Data: []byte("#define SEVEN 7777\n")}}})
			assert.Contains(t, string(code.Bytes()), "7777")
			return report.PCH, report.Log
		}
		got, _ := status(jit.PCHOptions{})
		assert.Empty(t, got)

		require.NoError(t, nvrtc.SetPCHHeapSize(4096))
		dir := t.TempDir()
		got, _ = status(jit.PCHOptions{Auto: true, Dir: dir})
		assert.Equal(t, jit.PCHCreated, got, "after enlarging the heap")
		got, log := status(jit.PCHOptions{Auto: true, Dir: dir})
		assert.Equal(t, jit.PCHNotAttempted, got)
		assert.Contains(t, log, "using precompiled header")

		got, _ = status(jit.PCHOptions{Create: "named.pch", Dir: dir})
		assert.Equal(t, jit.PCHCreated, got)
		_, log = status(jit.PCHOptions{Use: "named.pch", Dir: dir})
		assert.Contains(t, log, "named.pch")

		_, report := compileReport(t, "#define WHEN __TIME__\n#pragma nv_no_pch\n"+fill, jit.Options{PCH: jit.PCHOptions{Create: "none.pch", Dir: dir}})
		assert.NotEqual(t, jit.PCHCreated, report.PCH)
		assert.NoFileExists(t, filepath.Join(dir, "none.pch"))
	})
}

func TestDebuggersFindTheSource(t *testing.T) {
	onToolkits(t, everyNVRTC, func(t *testing.T) {
		const header = "__device__ __noinline__ int seven(int *p) { return 7 * *p; }\n"
		const source = "#include \"seven.h\"\n__global__ void k(int *p) { int unused; *p = seven(p); }\n"
		o := jit.Options{Name: "k.cu", Target: core.PTX, LineInfo: true, Headers: fstest.MapFS{"seven.h": {Data: []byte(header)}}}
		named := func(code *core.ObjectCode) (paths, texts []string) {
			for _, match := range regexp.MustCompile(`\.file\s+\d+ "(.*?)"`).FindAllStringSubmatch(string(code.Bytes()), -1) {
				text, err := os.ReadFile(match[1])
				assert.NoError(t, err)
				paths, texts = append(paths, match[1]), append(texts, string(text))
			}
			return paths, texts
		}
		code, report := compileReport(t, source, o)
		paths, texts := named(code)
		require.ElementsMatch(t, []string{source, header}, texts)
		assert.Equal(t, `k.cu:2:33: warning: variable "unused" was declared but never referenced`, report.Diagnostics[0].String())

		old := time.Now().Add(-8 * 24 * time.Hour)
		require.NoError(t, os.Chtimes(paths[0], old, old))
		compile(t, fill, jit.Options{Debug: true})
		assert.NoFileExists(t, paths[0])
		assert.FileExists(t, paths[1])

		o.Name = filepath.Join(t.TempDir(), "saved.cu")
		require.NoError(t, os.WriteFile(o.Name, []byte(source), 0o644))
		paths, _ = named(compile(t, source, o))
		assert.Contains(t, paths, o.Name)

		require.NoError(t, os.WriteFile(privateCacheDir(t), nil, 0o644))
		_, report = compileReport(t, fill, jit.Options{Debug: true})
		assert.Contains(t, fmt.Sprint(report.Diagnostics), "debuggers will not find the source")
	})
}

func BenchmarkCompile(b *testing.B) {
	atLeast(b, loader.NVRTC, 12, 0)
	for b.Loop() {
		compile(b, fill, jit.Options{})
	}
}

func TestNVVMTakesNumbaDebug(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		ir := strings.Replace(irHeading, "i32 3, i32 1", "i32 3, i32 2", 1) + "define void @idle() { ret void }\n"
		o := jit.Options{Language: jit.LanguageNVVM, Target: core.PTX, Debug: true, NumbaDebug: true}
		if !atLeast(t, loader.NVVM, 13, 2) {
			assert.ErrorIs(t, compileError(t, ir, o), errors.ErrUnsupported)
			return
		}
		_, report := compileReport(t, ir, o)
		assert.Contains(t, report.Flags, "-numba-debug")
	})
}
