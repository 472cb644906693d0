package jit_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

const cHeaderNames = `assert.h cassert float.h cfloat inttypes.h cinttypes limits.h climits math.h cmath memory.h stdarg.h cstdarg stdbool.h cstdbool
	stddef.h cstddef stdint.h cstdint stdio.h cstdio stdlib.h cstdlib string.h cstring time.h ctime sys/types.h new initializer_list`

func including(names string) string {
	return "#include <" + strings.Join(strings.Fields(names), ">\n#include <") + ">\n"
}

// standardValues asserts what Go knows the macros and types to be.
func standardValues() string {
	var text strings.Builder
	expect := func(condition string, args ...any) {
		condition = fmt.Sprintf(condition, args...)
		fmt.Fprintf(&text, "static_assert(%s, %q);\n", condition, condition)
	}
	for name, bits := range map[string]int{"INT8": 8, "INT16": 16, "INT32": 32, "INT64": 64, "INT_LEAST16": 16, "INTMAX": 64, "INTPTR": 64, "SHRT": 16, "INT": 32, "LLONG": 64} {
		limit := uint64(1)<<(bits-1) - 1
		expect("%[1]s_MAX == %[2]dLL && %[1]s_MIN == -%[2]dLL - 1 && U%[1]s_MAX == %[3]dULL", name, limit, 2*limit+1)
		if strings.HasPrefix(name, "INT") && name != "INT" {
			expect("sizeof(%[1]s_t) == %[2]d && (%[1]s_t)-1 < 0 && sizeof(std::u%[1]s_t) == %[2]d && (u%[1]s_t)-1 > 0", strings.ToLower(name), bits/8)
		}
	}
	for name, value := range map[string]float64{
		"M_E": math.E, "M_LOG2E": math.Log2E, "M_LOG10E": math.Log10E, "M_LN2": math.Ln2, "M_LN10": math.Ln10, "M_PI": math.Pi, "M_PI_2": math.Pi / 2,
		"M_PI_4": math.Pi / 4, "M_1_PI": 1 / math.Pi, "M_2_PI": 2 / math.Pi, "M_2_SQRTPI": 2 / math.SqrtPi, "M_SQRT2": math.Sqrt2, "M_SQRT1_2": 1 / math.Sqrt2,
		"FLT_MAX": math.MaxFloat32, "FLT_MIN": 0x1p-126, "FLT_EPSILON": 0x1p-23, "DBL_MAX": math.MaxFloat64, "DBL_MIN": 0x1p-1022, "DBL_EPSILON": 0x1p-52,
	} {
		expect("%s == %s", name, strconv.FormatFloat(value, 'e', -1, 64))
	}
	expect("sizeof(FLT_MAX) == 4 && sizeof(INFINITY) == 4 && sizeof(HUGE_VAL) == 8 && INFINITY > FLT_MAX && HUGE_VAL > DBL_MAX")
	expect("SIZE_MAX == (size_t)-1 && ULONG_MAX == (unsigned long)-1 && CHAR_BIT == 8 && UINT64_C(1) << 40 > 0 && offsetof(float4, z) == 8")
	expect("sizeof(sqrt(2)) == 8 && sizeof(std::sqrt(2.f)) == 4 && sizeof(pow(2.f, 2.)) == 8 && sizeof(fmax(1.f, 2.f)) == 4 && sizeof(std::fabs(1L)) == 8")
	return text.String() + "#if INT64_MAX <= UINT32_MAX || UINT8_MAX != 255\n#error the limits must work in conditions\n#endif\n"
}

const usesC = `extern "C" __global__ void k(uint8_t *out, float *f, std::size_t n) {
	assert(n > 0);
	std::printf("%" PRId64 "\n", (int64_t)n);
	std::memset(out, isnormal(*f), n);
	f[0] = std::isnan(*f) ? NAN : -INFINITY;
}`

func TestCHeaders(t *testing.T) {
	onToolkits(t, everyNVRTC, func(t *testing.T) {
		for _, std := range []string{"c++11", "c++20"} {
			_, report := compileReport(t, including(cHeaderNames)+standardValues()+usesC, jit.Options{Std: std})
			assert.Empty(t, report.Log)
		}
		assert.Contains(t, compileToPTX(t, including("math.h")+"__global__ void k(float *f) { f[0] = -INFINITY; f[1] = NAN; }", jit.Options{}), fmt.Sprint(0x7fc00000))
		const asserting = "#include <assert.h>\n__global__ void k(int n) { assert(n); }"
		assert.Contains(t, compileToPTX(t, asserting, jit.Options{}), "__assertfail")
		assert.NotContains(t, compileToPTX(t, "#define NDEBUG\n"+asserting, jit.Options{}), "__assertfail")
	})
}

const usesCXX = `
static_assert(std::is_same<std::remove_const_t<const int>, int>::value && std::numeric_limits<short>::max() == SHRT_MAX, "");
static_assert(std::is_same<uint64_t, cuda::std::uint64_t>::value, "");
__global__ void cxx(int *x) {
	std::pair<int, int> p = std::make_pair(std::min(x[0], 3), std::move(x[1]));
	std::swap(p.first, p.second);
	std::array<int, 2> a{{p.first, p.second}};
	x[0] = a[1] + cuda::std::sqrt(1.f * x[2]) + std::sqrt(x[3]);
}
`

func TestStandardHeadersLiveWithTheToolkits(t *testing.T) {
	testenv.Long(t)
	onToolkits(t, fullToolkits, func(t *testing.T) {
		ours, theirs := including(cHeaderNames), including("cuda/std/cmath cuda/std/cstdint cuda_fp16.h cooperative_groups.h cuda_pipeline.h cuComplex.h cuda.h cuda_runtime.h")
		for _, headers := range []string{ours + theirs, theirs + ours} {
			_, report := compileReport(t, headers+including("type_traits limits utility algorithm array")+standardValues()+usesC+usesCXX, jit.Options{NoParamTypes: true})
			assert.Empty(t, report.Log)
		}
	})
}

func TestWhatNVCCTakesForGranted(t *testing.T) {
	testenv.Long(t)
	const kernel = "\n__global__ void k(float *x) { *x = %s; }"
	onToolkits(t, everyNVRTC, func(t *testing.T) {
		for before, expression := range map[string]string{
			"":                                "-INFINITY + M_PI + INT_MAX + sizeof(uint) + sizeof(int64_t) + sqrt(2) + std::exp(*x)",
			"typedef unsigned char uint8_t;":  "(uint8_t)NAN",
			"constexpr float M_PI = 3;":       "M_PI",
			"typedef unsigned long uint64_t;": "(uint64_t)INT64_MAX",
			"inline int half(int n) { return n / 2; } int unused() { return half(2); }":                                               "1",
			including("cuda.h cuda_runtime.h device_launch_parameters.h"):                                                             "1",
			including("stdint.h") + "typedef long int64_t; typedef unsigned long uint64_t; typedef char int8_t; typedef int int32_t;": "sizeof(int64_t)",
			including("stdint.h") + "typedef long long int64_t; typedef unsigned long uintptr_t;":                                     "sizeof(int64_t)",
			including("math.h stdlib.h stdio.h") + "#define NAME\ntypedef unsigned long long uint, uint32_t;":                         "sizeof(uint)",
			including("stdint.h") + "__device__ int f(long long) { return 1; }\n__device__ int f(int64_t) { return 2; }":              "max(sizeof(x), (uint64_t)1)",
			"%:include <float.h>": "FLT_MAX",
		} {
			compile(t, before+fmt.Sprintf(kernel, expression), jit.Options{})
		}
	})
	onToolkits(t, oneToolkit, func(t *testing.T) {
		compile(t, fmt.Sprintf(kernel, "std::numeric_limits<float>::max()"), jit.Options{})
		compile(t, including("cmath algorithm limits")+"using namespace std;"+fmt.Sprintf(kernel, "abs(*x) + abs(1) + sqrt(*x) + min(1, 2) + clamp(1, 2, 3)"), jit.Options{})
	})
}

func TestAUsersHeaderHidesAStandardOne(t *testing.T) {
	onToolkits(t, fullToolkits, func(t *testing.T) {
		const source = "#include <stdint.h>\n#include \"math.h\"\n__global__ void k(int32_t *p) { *p = V; }"
		for _, o := range eachWay(t, map[string]string{"math.h": "#include <cmath>\n#define V (int)(1000 * M_PI)"}) {
			assert.Contains(t, compileToPTX(t, source, o), "3141")
		}
		dir := writeFiles(t, map[string]string{"math.h": "#include <math.h>\n#define V (int)(1000 * M_E)", "next/math.h": "#include_next <math.h>\n#define V (int)(1000 * M_SQRT2)"})
		assert.Contains(t, compileToPTX(t, source, jit.Options{Name: filepath.Join(dir, "k.cu")}), "2718")
		assert.Contains(t, compileToPTX(t, source, jit.Options{ExtraFlags: []string{"-I", filepath.Join(dir, "next")}}), "1414")
	})
}

func TestStandardHeadersNeedNoCacheDirectory(t *testing.T) {
	onToolkits(t, oneToolkit, func(t *testing.T) {
		source := including("stdint.h") + "__global__ void k(int32_t *) {}"
		dir := privateCacheDir(t)
		compile(t, fill, jit.Options{})
		assert.NoDirExists(t, dir)
		compile(t, source, jit.Options{})
		installed, err := filepath.Glob(filepath.Join(dir, "headers", "*", "c", "stdint.h"))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(installed[0], []byte("damaged"), 0o600))
		compile(t, source, jit.Options{})

		require.NoError(t, errors.Join(os.RemoveAll(dir), os.WriteFile(dir, nil, 0o600)))
		temp := t.TempDir()
		t.Setenv("TMPDIR", temp)
		compile(t, source, jit.Options{Cache: newSpy(t)})
		left, err := os.ReadDir(temp)
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}

func TestHeadersOfOtherLibrariesAreFound(t *testing.T) {
	if !testenv.InChild(t) {
		include := filepath.Join(t.TempDir(), "include")
		require.NoError(t, os.Mkdir(include, 0o755))
		for name, text := range map[string]string{"nccl.h": "", "nccl_more.h": "#define V 4321"} {
			require.NoError(t, os.WriteFile(filepath.Join(include, name), []byte(text), 0o644))
		}
		testenv.Isolate(t, "PURECUDA_TOOLKIT=", "CONDA_PREFIX="+testenv.Toolkit(t, "13.2"), "NCCL_HOME="+filepath.Dir(include))
		return
	}
	assert.Contains(t, compileToPTX(t, "#include <nccl_more.h>\n__global__ void k(int *p) { *p = V; }", jit.Options{}), "4321")
}

func TestAdvice(t *testing.T) {
	const nvcc = "pass --compiler nvcc"
	onToolkits(t, fullToolkits, func(t *testing.T) {
		for source, want := range map[string]string{
			`#include "mine.h"`:                                       `mine.h was sought in .*src, inc, .*include.*; add its directory with -I, or in Go with Options.IncludeDirs$`,
			`#include <mine.h>`:                                       `mine.h was sought in inc, `,
			`#include <curand_kernel.h>`:                              `libcurand-dev`,
			`#include <vector>`:                                       nvcc,
			`#include <unistd.h>`:                                     nvcc,
			`__host__ void f() {}`:                                    nvcc,
			`void f() { exit(1); }`:                                   nvcc,
			`void f(float *p) { cudaFree(p); }`:                       nvcc,
			fill + `void f(int *p) { fill<<<1, 1>>>(p); }`:            nvcc,
			fill + `__global__ void f() { fill<<<1, 1>>>(0); }`:       "pass --relocatable",
			including("math.h") + `void f() {} int g() { return h; }`: `"h" is undefined$`,
		} {
			err := compileError(t, source, jit.Options{Name: "src/k.cu", IncludeDirs: []string{"inc"}})
			assert.Regexp(t, want, err.Error(), source)
			assert.Equal(t, want == nvcc, strings.Contains(err.Error(), nvcc), "%v", err)
			assert.Equal(t, want == nvcc, strings.Contains(fmt.Sprintf("%+v", err), nvcc), "%+v", err)
		}
	})
	onToolkits(t, []string{"nvrtc-13.3"}, func(t *testing.T) {
		assert.ErrorContains(t, compileError(t, including("cuda_fp16.h"), jit.Options{}), "cuda-cudart-dev")
		assert.ErrorContains(t, compileError(t, including("cuda.h")+"__device__ CUtensorMap m;", jit.Options{}), "cuda-cudart-dev")
		assert.ErrorContains(t, compileError(t, including("type_traits"), jit.Options{}), "cuda-cccl")
		_, report := compileReport(t, including("limits.h float.h type_traits cuda/std/cfloat")+"__device__ std::true_type x;", jit.Options{BundledHeaders: true})
		assert.Empty(t, report.Log)
	})
}
