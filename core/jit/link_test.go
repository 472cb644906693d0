package jit_test

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/testing/objfiletest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

// launcher needs the device runtime.
const launcher = `__global__ void child(int *out) { out[threadIdx.x] = 100 + threadIdx.x; }
extern "C" __global__ void parent(int *out) { if (threadIdx.x == 0) child<<<1, blockDim.x>>>(out); }`

// relocatable compiles source for linking, and wraps it if the format is a container.
func relocatable(t testing.TB, source string, format core.Format, arch string) *core.ObjectCode {
	t.Helper()
	if format <= core.LTOIR {
		return compile(t, source, jit.Options{Arch: arch, Target: format, Relocatable: true})
	}
	var sm uint32
	_, err := fmt.Sscanf(arch, "sm_%d", &sm)
	require.NoError(t, err)
	data := objfiletest.Fatbin(relocatable(t, source, core.Cubin, arch).Bytes(), sm)
	if format >= core.Object {
		data = objfiletest.Object(data)
	}
	if format == core.Archive {
		data = objfiletest.Archive(data)
	}
	code, err := core.NewObjectCode(data)
	require.NoError(t, err)
	require.Equal(t, format, code.Format())
	return code
}

var everyFormat = []core.Format{core.Cubin, core.PTX, core.LTOIR, core.Fatbin, core.Object, core.Archive}

func TestLinkEveryFormat(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		backend, err := jit.LinkBackend()
		require.NoError(t, err)
		assert.Equal(t, jit.BackendNVJitLink, backend)
		main := relocatable(t, caller, core.Cubin, "sm_90")
		for _, format := range everyFormat {
			var report jit.Report
			code, err := link(t, jit.LinkOptions{Report: func(r jit.Report) { report = r }}, main, relocatable(t, callee, format, "sm_90"))
			if assert.NoError(t, err, "%v", format) {
				assert.Equal(t, `cubin "linked" for sm_90`, code.String())
				assert.Contains(t, string(code.Bytes()), ".text._Z6triplei", "%v", format)
				assert.Equal(t, jit.BackendNVJitLink, report.Backend)
				assert.Empty(t, report.Diagnostics)
			}
		}
	})
}

func TestLinkTimeOptimisation(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		a, b := relocatable(t, caller, core.LTOIR, "sm_90"), relocatable(t, callee, core.LTOIR, "sm_90")
		for _, o := range []jit.LinkOptions{{Target: core.PTX}, {Arch: "compute_90"}} {
			code, err := link(t, o, a, b)
			require.NoError(t, err)
			assert.Contains(t, string(code.Bytes()), ".entry apply")
			assert.NotContains(t, string(code.Bytes()), "call", "triple is inlined")
		}

		scales := compile(t, templates, jit.Options{Target: core.LTOIR, NameExpressions: []string{"scale<2>", "scale<3>"}})
		code, err := link(t, jit.LinkOptions{Target: core.PTX, KernelsUsed: []string{"scale<3>"}}, scales)
		require.NoError(t, err)
		assert.Equal(t, scales.Symbols(), code.Symbols())
		assert.Contains(t, string(code.Bytes()), code.Symbols()["scale<3>"])
		assert.NotContains(t, string(code.Bytes()), code.Symbols()["scale<2>"])

		_, err = link(t, jit.LinkOptions{Target: core.LTOIR}, a, b)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, "needs nvJitLink 13.3")
	})
}

func TestLinkerSwitchesAreDigits(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		input := compile(t, `__global__ void k(float *p) { p[0] = p[1] / p[2]; }`, jit.Options{Target: core.LTOIR})
		code, err := link(t, jit.LinkOptions{Target: core.PTX, FlushToZero: jit.On}, input)
		require.NoError(t, err)
		assert.Contains(t, string(code.Bytes()), ".ftz")
		_, err = link(t, jit.LinkOptions{Target: core.PTX, ExtraFlags: []string{"-ftz=true"}}, input)
		assert.ErrorContains(t, err, "-ftz=true")
	})
}

func TestNVJitLinkTakesEveryFlag(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		a, b := relocatable(t, caller, core.LTOIR, "sm_90"), relocatable(t, callee, core.LTOIR, "sm_90")
		for _, c := range linkFlags {
			if _, err := link(t, c.options, a, b); !c.options.Incremental {
				assert.NoError(t, err, c.flags)
			}
		}
		var log string
		_, err := link(t, jit.LinkOptions{PTXASOptions: []string{"-v"}, Report: func(r jit.Report) { log = r.Log }}, a, b)
		require.NoError(t, err)
		assert.Regexp(t, `(?i)used \d+ registers`, log)
	})
}

func TestIncrementalLink(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		partial, err := link(t, jit.LinkOptions{Incremental: true}, relocatable(t, caller, core.Cubin, "sm_90"), relocatable(t, fill, core.PTX, "sm_90"))
		if !atLeast(t, loader.NVJitLink, 13, 2) {
			assert.ErrorIs(t, err, errors.ErrUnsupported)
			assert.ErrorContains(t, err, "Incremental needs nvJitLink 13.2, and this is 12.9")
			return
		}
		require.NoError(t, err)
		_, err = link(t, jit.LinkOptions{}, partial)
		assert.ErrorContains(t, err, "_Z6triplei")
		whole, err := link(t, jit.LinkOptions{}, partial, relocatable(t, callee, core.Cubin, "sm_90"))
		require.NoError(t, err)
		for _, name := range []string{"apply", "fill", "_Z6triplei"} {
			assert.Contains(t, string(whole.Bytes()), ".text."+name)
		}
	})
}

func TestDeviceRuntime(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		input := relocatable(t, launcher, core.Cubin, "sm_90")
		_, err := link(t, jit.LinkOptions{}, input)
		assert.ErrorContains(t, err, "Undefined reference")
		_, err = link(t, jit.LinkOptions{DeviceRuntime: true}, input)
		assert.NoError(t, err)
	})
}

func TestFailedLinks(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		a, b := relocatable(t, caller, core.Cubin, "sm_90"), relocatable(t, callee, core.Cubin, "sm_90").WithName("b.cubin")
		ir := relocatable(t, caller, core.LTOIR, "sm_90")
		cut, err := core.NewObjectCode(ir.Bytes()[:len(ir.Bytes())/2])
		require.NoError(t, err, "the end of LTO-IR is for the linker to check")
		bad, err := core.NewObjectCode([]byte(strings.Replace(squaresPTX, "mul.lo", "frob.lo", 1)))
		require.NoError(t, err)
		for _, c := range []struct {
			want    string
			options jit.LinkOptions
			inputs  []*core.ObjectCode
		}{
			{"Undefined reference to '_Z6triplei'", jit.LinkOptions{}, []*core.ObjectCode{a}},
			{"Unresolved extern function '_Z6triplei'", jit.LinkOptions{}, []*core.ObjectCode{ir}},
			{`program.cu: error: "_Z6triplei" is already defined in b.cubin`, jit.LinkOptions{}, []*core.ObjectCode{a, b, relocatable(t, callee, core.PTX, "sm_90")}},
			{"'apply': symbol multiply defined", jit.LinkOptions{}, []*core.ObjectCode{ir, ir}},
			{"b.cubin: error: a cubin for sm_90 cannot be linked for sm_80", jit.LinkOptions{Arch: "sm_80"}, []*core.ObjectCode{b}},
			{"a cubin for sm_90 cannot be linked for sm_100", jit.LinkOptions{Arch: "sm_100"}, []*core.ObjectCode{b}},
			{"a cubin for sm_90a cannot be linked for sm_90", jit.LinkOptions{}, []*core.ObjectCode{relocatable(t, callee, core.Cubin, "sm_90a")}},
			{"input0: error: it has no code that nvJitLink 1", jit.LinkOptions{}, []*core.ObjectCode{relocatable(t, callee, core.Fatbin, "sm_80")}},
			{"this cubin is a whole program", jit.LinkOptions{}, []*core.ObjectCode{compile(t, fill, jit.Options{})}},
			{"-frob", jit.LinkOptions{ExtraFlags: []string{"-frob"}}, []*core.ObjectCode{b}},
			{"input1:11: error: ", jit.LinkOptions{}, []*core.ObjectCode{b, bad}},
			{"error: ", jit.LinkOptions{}, []*core.ObjectCode{cut, b}},
		} {
			code, err := link(t, c.options, c.inputs...)
			assert.Nil(t, code)
			assert.ErrorContains(t, rejection(t, err), c.want)
			_, err = link(t, jit.LinkOptions{}, a, b)
			require.NoError(t, err, "after %s", c.want)
		}

		_, err = link(t, jit.LinkOptions{Arch: "sm_990"}, ir)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, "cannot link for sm_990")

		_, err = link(t, jit.LinkOptions{})
		assert.EqualError(t, err, "jit: link linked: there is nothing to link")
		for _, empty := range []*core.ObjectCode{nil, {}} {
			_, err = link(t, jit.LinkOptions{}, a, empty)
			assert.ErrorIs(t, err, core.ErrInvalidCode)
		}
		for _, target := range []core.Format{core.PTX, core.LTOIR} {
			_, err = link(t, jit.LinkOptions{Target: target}, ir, b)
			assert.ErrorContains(t, err, `needs LTO-IR in every input, and input 1 is cubin "b.cubin"`)
		}
	})
}

func TestWhatMayBeLinkedTogether(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		const shared = `#include <cuda_fp16.h>
template <class T> __device__ __noinline__ T twice(T x) { return x + x; }
inline __device__ __noinline__ int one() { return threadIdx.x; }
template <int N> __device__ int cell;
static __device__ int own;
extern __shared__ int dynamic[];
extern "C" __global__ void NAME(half *p) { __shared__ int s[4]; s[one()] = own++; printf("%d", s[1] + dynamic[0] + cell<1>); *p = twice(*p); }`
		for _, format := range []core.Format{core.Cubin, core.PTX} {
			for arch, target := range map[string]string{"sm_80": "sm_86", "sm_90": "sm_90a", "sm_100f": "sm_103", "sm_120a": "sm_120a"} {
				o := jit.Options{Arch: arch, Target: format, Relocatable: true, Debug: arch == "sm_90"}
				a, b := o, o
				a.Name, a.Defines, b.Name, b.Defines = "a.cu", []string{"NAME=a"}, "b.cu", []string{"NAME=b"}
				_, err := link(t, jit.LinkOptions{Arch: target}, compile(t, shared, a), compile(t, shared, b))
				assert.NoError(t, err, "%v for %s", format, arch)
			}
		}
	})
}

func TestAJammedLinkerGivesErrors(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		good := relocatable(t, callee, core.Cubin, "sm_90")
		mislabelled, err := core.NewObjectCode(objfiletest.Fatbin(relocatable(t, callee, core.Cubin, "sm_80").Bytes(), 90))
		require.NoError(t, err)
		var others sync.WaitGroup
		for range 8 {
			others.Go(func() {
				var err error
				for err == nil {
					_, err = link(t, jit.LinkOptions{}, good)
				}
				assert.ErrorContains(t, err, "cannot link again until the process restarts")
			})
		}
		_, err = link(t, jit.LinkOptions{}, mislabelled)
		assert.ErrorContains(t, rejection(t, err), "input0: error: it has no code")
		others.Wait()
		compile(t, fill, jit.Options{})
	}, "GOMAXPROCS=4")
}

func TestCodeCutShortNeverLinks(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		main := relocatable(t, caller, core.Cubin, "sm_90")
		for _, format := range everyFormat {
			data := bytes.TrimRight(relocatable(t, callee, format, "sm_90").Bytes(), "\n\t\x00")
			for size := 0; size < len(data); size += 7 {
				if format == core.LTOIR && size%4 == 0 && !atLeast(t, loader.NVJitLink, 13, 0) {
					continue // see the limits in docs/compiling.md
				}
				code, err := core.NewObjectCode(data[:size])
				if err == nil {
					_, err = link(t, jit.LinkOptions{}, main, code)
				}
				assert.Error(t, err, "%d bytes of %d of %v", size, len(data), format)
			}
		}
	})
}

func TestOnlyAbsenceBringsTheDriversLinker(t *testing.T) {
	t.Run("absent", func(t *testing.T) {
		onToolkits(t, []string{"nvrtc-13.3"}, func(t *testing.T) {
			backend, err := jit.LinkBackend()
			require.NoError(t, err)
			assert.Equal(t, jit.BackendDriver, backend)
			_, err = link(t, jit.LinkOptions{Time: true}, relocatable(t, callee, core.LTOIR, "sm_90"))
			assert.ErrorIs(t, err, loader.ErrNotFound)
			assert.ErrorContains(t, err, "the driver's linker cannot do LTO, Time")
			_, err = link(t, jit.LinkOptions{}, relocatable(t, callee, core.Cubin, "sm_90"))
			assert.ErrorContains(t, err, "the driver's linker needs a GPU")
		})
	})
	t.Run("unusable", func(t *testing.T) {
		if testenv.Isolate(t, "PURECUDA_LIB_NVJITLINK="+filepath.Join(writeFiles(t, map[string]string{"libnvJitLink.so.13": "junk"}), "libnvJitLink.so.13")) {
			_, err := jit.LinkBackend()
			assert.ErrorIs(t, err, loader.ErrOverride)
			assert.ErrorIs(t, compileError(t, squaresPTX, jit.Options{Language: jit.LanguagePTX}), loader.ErrOverride)
		}
	})
}

func TestCompilePTX(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		code, report := compileReport(t, squaresPTX, jit.Options{Language: jit.LanguagePTX, Std: "c++20", FastMath: true, MaxRegisters: 32})
		assert.Equal(t, `cubin "program.ptx" for sm_90`, code.String())
		assert.Contains(t, string(code.Bytes()), ".text.squares")
		assert.Equal(t, []string{"-arch=sm_90", "-maxrregcount=32"}, report.Flags)
		assert.Equal(t, "[warning: PTX ignores FastMath, Std]", fmt.Sprint(report.Diagnostics))
		assert.Equal(t, squaresPTX, compileToPTX(t, squaresPTX, jit.Options{Language: jit.LanguagePTX}))

		for source, want := range map[string]string{
			strings.Replace(squaresPTX, "%r1, %r0, %r0", "%r1, %r0, %r9", 1): "k.ptx:11: error: ",
			squaresPTX[:len(squaresPTX)-3]:                                   "k.ptx:15: error: ",
			strings.Replace(squaresPTX, "7.0", "99.0", 1):                    "k.ptx:1: error: Unsupported .version 99.0",
			fill: "k.ptx",
		} {
			for _, target := range []core.Format{core.Cubin, core.PTX} {
				assert.ErrorContains(t, rejection(t, compileError(t, source, jit.Options{Name: "k.ptx", Language: jit.LanguagePTX, Target: target})), want)
			}
		}
	})
}

func TestCompileNVVM(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		o := jit.Options{Language: jit.LanguageNVVM, Modules: []jit.Module{{IR: addFiveIR}}}
		assert.Regexp(t, `(?s)\.entry map.*add\.s32 [^;]*, 5;`, compileToPTX(t, mapIR, o))
		code, report := compileReport(t, mapIR, o)
		assert.Equal(t, `cubin "program.ll" for sm_90`, code.String())
		assert.Equal(t, jit.BackendNVVM, report.Backend)
		for _, c := range nvvmFlags {
			c.options.Modules = o.Modules
			if !c.options.NumbaDebug { // which has a test of its own
				compile(t, mapIR, c.options)
			}
		}

		lto := jit.Options{Language: jit.LanguageNVVM, Target: core.LTOIR}
		linked, err := link(t, jit.LinkOptions{Target: core.PTX}, compile(t, mapIR, lto), compile(t, `extern "C" __device__ int step(int x) { return x ^ 12345; }`, jit.Options{Target: core.LTOIR}))
		require.NoError(t, err)
		assert.Regexp(t, `(?s)\.entry map.*xor.*12345`, string(linked.Bytes()))

		o.Modules = []jit.Module{{Name: "bits.ll", IR: countBitsIR}}
		assert.ErrorContains(t, compileError(t, mapIR, o), "__nv_popc")
		o.LibDevice = true
		ptx := compileToPTX(t, mapIR, o)
		assert.Contains(t, ptx, "popc.b32")
		assert.NotContains(t, ptx, "__nv_sin", "only what is used")

		o.Modules[0].IR = strings.Replace(addFiveIR, "add i32", "frob i32", 1)
		assert.ErrorContains(t, rejection(t, compileError(t, mapIR, o)), "bits.ll:7:8: error: expected instruction opcode")
		o.Modules = nil
		assert.ErrorContains(t, compileError(t, fill, o), "program.ll:1:1: error: expected top-level entity")
		assert.ErrorContains(t, compileError(t, strings.Replace(addFiveIR, "i32 2, i32 0", "i32 9, i32 0", 1), o), "program.ll: error: incompatible IR")
	})
}

func TestCompileBitcode(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		o := jit.Options{Language: jit.LanguageNVVM, Modules: []jit.Module{{IR: mapIR}}}
		assert.Equal(t, compileToPTX(t, addFiveIR, o), compileToPTX(t, addFiveBitcode, o))
		for size := 4; size < len(addFiveBitcode); size++ {
			assert.ErrorContains(t, compileError(t, addFiveBitcode[:size], o), "bitcode that is cut short")
		}
	})
}
