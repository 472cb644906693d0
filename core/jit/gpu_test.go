package jit_test

import (
	"errors"
	"math"
	"math/bits"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/objfiletest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

// check runs a kernel that stores one int for each thread, and compares with want.
func check(t *testing.T, lib *core.Library, name string, want func(thread int32) int32) {
	t.Helper()
	const threads = 64
	stream := coretest.Stream(t)
	out := coretest.Keep(core.Upload(stream, make([]int32, threads)))(t)
	require.NoError(t, gputest.KernelOf(t, lib, name).Launch(stream, core.Grid1D(threads, threads), out))
	expected := make([]int32, threads)
	for i := range expected {
		expected[i] = want(int32(i))
	}
	assert.Equal(t, expected, coretest.Download(t, stream, out), name)
}

func build(t *testing.T, source string, o jit.Options) *core.Library {
	t.Helper()
	lib, err := jit.Build(t.Context(), coretest.Device(t), source, &o)
	require.NoError(t, err)
	return coretest.Keep(lib, nil)(t)
}

func load(t *testing.T, code *core.ObjectCode) *core.Library {
	t.Helper()
	return coretest.Keep(core.Load(code))(t)
}

func linkAndLoad(t *testing.T, o jit.LinkOptions, inputs ...*core.ObjectCode) *core.Library {
	t.Helper()
	code, err := jit.Link(t.Context(), inputs, &o)
	require.NoError(t, err)
	return load(t, code)
}

// needPart skips unless the machine has a part of the toolkit.
func needPart(t *testing.T, kind loader.Kind, name loader.Name) {
	t.Helper()
	coretest.Device(t)
	if _, err := loader.Find(kind, name); errors.Is(err, loader.ErrNotFound) {
		testenv.Unsupported(t, "%s %s is not installed", kind, name)
	}
}

// needPTXFrom skips unless the driver can compile the PTX that a library makes.
func needPTXFrom(t *testing.T, name loader.Name) {
	t.Helper()
	lib, err := loader.Open(name)
	require.NoError(t, err)
	gputest.NeedDriver(t, lib.Location().Version.Major, lib.Location().Version.Minor)
}

func seven(int32) int32     { return 7 }
func square(i int32) int32  { return i * i }
func applied(i int32) int32 { return 3*i + 1 }

func TestGPUBuild(t *testing.T) {
	coretest.Device(t)
	privateCacheDir(t)
	for name, o := range map[string]jit.Options{
		"cubin":     {},
		"ptx":       {Target: core.PTX},
		"older ptx": {Arch: "compute_75"},
		"debug":     {Debug: true},
		"line info": {LineInfo: true, Name: "café au lait.cu"},
		"tuned":     {FastMath: true, MaxRegisters: 24, Restrict: true, Minimal: true, Std: "c++20"},
	} {
		t.Run(name, func(t *testing.T) {
			if strings.HasSuffix(name, "ptx") {
				needPTXFrom(t, loader.NVRTC)
			}
			o.NameExpressions = []string{"scale<2>", "scale<-5>", "&ns::table"}
			lib := build(t, templates, o)
			check(t, lib, "scale<2>", func(i int32) int32 { return 2 * i })
			stream := coretest.Stream(t)
			table := coretest.Keep(core.Global[int32](lib, coretest.Device(t), "&ns::table"))(t)
			require.NoError(t, table.CopyFromHost(stream, []int32{1000, 0, 0, 0}))
			gputest.Sync(t, stream)
			check(t, lib, "scale<-5>", func(i int32) int32 { return 1000 - 5*i })
		})
	}
}

func TestGPUFloatingPointOptions(t *testing.T) {
	const halve = `extern "C" __global__ void halve(int *out) { out[threadIdx.x] = __float_as_int(__int_as_float(out[threadIdx.x] + 0x800000) * 0.5f); }`
	denormal := int32(math.Float32bits(math.Float32frombits(0x800000) / 2))
	check(t, build(t, halve, jit.Options{}), "halve", func(int32) int32 { return denormal })
	check(t, build(t, halve, jit.Options{FlushToZero: jit.On}), "halve", func(int32) int32 { return 0 })
}

func TestGPUHeaders(t *testing.T) {
	source := strings.Replace(usesTree, "__global__ void k(int *p) { *p =", `extern "C" __global__ void k(int *p) { p[threadIdx.x] =`, 1)
	check(t, build(t, source, jit.Options{Headers: mapFS(tree)}), "k", func(int32) int32 { return 1234 })
	t.Run("toolkit", func(t *testing.T) {
		for _, name := range []loader.Name{loader.CUDART, loader.CCCL, loader.CRT} {
			needPart(t, loader.KindHeader, name)
		}
		check(t, build(t, usesToolkit, jit.Options{}), "sum", func(i int32) int32 { return i + 2 })
	})
	t.Run("precompiled", func(t *testing.T) {
		if !atLeast(t, loader.NVRTC, 12, 8) {
			testenv.Unsupported(t, "needs NVRTC 12.8")
		}
		o := jit.Options{Headers: mapFS(tree), PCH: jit.PCHOptions{Auto: true, Dir: t.TempDir()}}
		for _, want := range []jit.PCHStatus{jit.PCHCreated, jit.PCHNotAttempted} {
			o.Report = func(r jit.Report) { assert.Equal(t, want, r.PCH, r.Log) }
			check(t, build(t, source, o), "k", func(int32) int32 { return 1234 })
		}
	})
}

func TestGPUCachedCodeRuns(t *testing.T) {
	for _, cache := range bothCaches(t, jit.DefaultCacheSize) {
		for _, hit := range []bool{false, true} {
			lib := build(t, templates, jit.Options{NameExpressions: []string{"scale<4>"}, Cache: cache, Report: func(r jit.Report) { assert.Equal(t, hit, r.Cached) }})
			check(t, lib, "scale<4>", func(i int32) int32 { return 4 * i })
		}
	}
}

// withBothLinkers runs test here with nvJitLink, and in a process that lacks it.
func withBothLinkers(t *testing.T, test func(t *testing.T, backend jit.Backend)) {
	coretest.Device(t)
	for _, backend := range []jit.Backend{jit.BackendNVJitLink, jit.BackendDriver} {
		t.Run(string(backend), func(t *testing.T) {
			if backend == jit.BackendNVJitLink {
				needPart(t, loader.KindLibrary, loader.NVJitLink)
			} else if !testenv.Isolate(t, "PURECUDA_LIB_NVJITLINK=none") {
				return
			}
			got, err := jit.LinkBackend()
			require.NoError(t, err)
			require.Equal(t, backend, got)
			test(t, backend)
		})
	}
}

func TestGPULink(t *testing.T) {
	withBothLinkers(t, func(t *testing.T, backend jit.Backend) {
		arch := coretest.Device(t).Arch()
		main := relocatable(t, caller, core.Cubin, arch)
		for _, format := range everyFormat {
			t.Run(format.String(), func(t *testing.T) {
				other := relocatable(t, callee, format, arch)
				if backend == jit.BackendDriver && format == core.PTX {
					needPTXFrom(t, loader.NVRTC)
				} else if backend == jit.BackendDriver && format == core.LTOIR {
					_, err := jit.Link(t.Context(), []*core.ObjectCode{main, other}, nil)
					assert.ErrorContains(t, err, "the driver's linker cannot do LTO")
					return
				}
				check(t, linkAndLoad(t, jit.LinkOptions{MaxRegisters: 32, LineInfo: true, Verbose: true}, main, other), "apply", applied)
			})
		}
		_, err := jit.Link(t.Context(), []*core.ObjectCode{main}, nil)
		assert.ErrorContains(t, err, "_Z6triplei")

		check(t, build(t, squaresPTX, jit.Options{Language: jit.LanguagePTX}), "squares", square)
		_, err = jit.Build(t.Context(), coretest.Device(t), strings.Replace(squaresPTX, "mul.lo", "frob.lo", 1), &jit.Options{Language: jit.LanguagePTX})
		assert.ErrorContains(t, err, "program.ptx:11: error: ")
	})
}

func TestGPUNVVM(t *testing.T) {
	needPart(t, loader.KindLibrary, loader.NVVM)
	withBothLinkers(t, func(t *testing.T, backend jit.Backend) {
		if backend == jit.BackendDriver {
			needPTXFrom(t, loader.NVVM)
		}
		for _, ir := range []string{addFiveIR, addFiveBitcode} {
			check(t, build(t, mapIR, jit.Options{Language: jit.LanguageNVVM, Modules: []jit.Module{{IR: ir}}}), "map", func(i int32) int32 { return i + 5 })
		}
		if backend == jit.BackendNVJitLink {
			o := jit.Options{Arch: coretest.Device(t).Arch(), Target: core.LTOIR}
			step := compile(t, `extern "C" __device__ int step(int x) { return x * x; }`, o)
			o.Language = jit.LanguageNVVM
			check(t, linkAndLoad(t, jit.LinkOptions{}, compile(t, mapIR, o), step), "map", square)
		}
		needPart(t, loader.KindBitcode, loader.LibDevice)
		lib := build(t, mapIR, jit.Options{Language: jit.LanguageNVVM, LibDevice: true, Modules: []jit.Module{{IR: countBitsIR}}})
		check(t, lib, "map", func(i int32) int32 { return int32(bits.OnesCount32(uint32(i))) })
	})
}

func TestGPULinkTimeOptimisation(t *testing.T) {
	needPart(t, loader.KindLibrary, loader.NVJitLink)
	arch := coretest.Device(t).Arch()
	a, b := relocatable(t, caller, core.LTOIR, arch), relocatable(t, callee, core.LTOIR, arch)
	scales := compile(t, templates, jit.Options{Arch: arch, Target: core.LTOIR, NameExpressions: []string{"scale<2>", "scale<3>"}})
	lib := linkAndLoad(t, jit.LinkOptions{KernelsUsed: []string{"apply", "scale<3>"}}, a, b, scales)
	check(t, lib, "apply", applied)
	check(t, lib, "scale<3>", func(i int32) int32 { return 3 * i })
	t.Run("to ptx", func(t *testing.T) {
		needPTXFrom(t, loader.NVJitLink)
		check(t, linkAndLoad(t, jit.LinkOptions{Target: core.PTX}, a, b), "apply", applied)
	})
	t.Run("to ltoir", func(t *testing.T) {
		if !atLeast(t, loader.NVJitLink, 13, 3) {
			testenv.Unsupported(t, "needs nvJitLink 13.3")
		}
		joined, err := jit.Link(t.Context(), []*core.ObjectCode{a, b}, &jit.LinkOptions{Target: core.LTOIR})
		require.NoError(t, err)
		check(t, linkAndLoad(t, jit.LinkOptions{}, joined), "apply", applied)
	})
}

func TestGPUIncrementalLink(t *testing.T) {
	needPart(t, loader.KindLibrary, loader.NVJitLink)
	if !atLeast(t, loader.NVJitLink, 13, 2) {
		testenv.Unsupported(t, "needs nvJitLink 13.2")
	}
	arch := coretest.Device(t).Arch()
	partial, err := link(t, jit.LinkOptions{Arch: arch, Incremental: true}, relocatable(t, caller, core.Cubin, arch), relocatable(t, fill, core.Cubin, arch))
	require.NoError(t, err)
	lib := linkAndLoad(t, jit.LinkOptions{}, partial, relocatable(t, callee, core.Cubin, arch))
	check(t, lib, "apply", applied)
	check(t, lib, "fill", seven)
}

func TestGPUDeviceRuntime(t *testing.T) {
	needPart(t, loader.KindStatic, loader.CUDADevRT)
	withBothLinkers(t, func(t *testing.T, _ jit.Backend) {
		lib := linkAndLoad(t, jit.LinkOptions{DeviceRuntime: true}, relocatable(t, launcher, core.Cubin, coretest.Device(t).Arch()))
		check(t, lib, "parent", func(i int32) int32 { return 100 + i })
	})
}

func TestGPUMalformedCode(t *testing.T) {
	dev := coretest.Device(t)
	if !testenv.Isolate(t) { // so that a crash fails this test alone
		return
	}
	// use goes as far as the driver's lazy loading lets bad code get.
	use := func(data []byte, name string) error {
		code, err := core.NewObjectCode(data)
		if err != nil {
			return err
		}
		lib, err := core.Load(code)
		if err != nil {
			return err
		}
		defer lib.Close()
		kernel, err := lib.Kernel(name)
		if err != nil {
			return err
		}
		defer kernel.Close()
		_, err = kernel.Params(dev)
		return err
	}
	capability := dev.ComputeCapability()
	cubin := compile(t, fill, jit.Options{Arch: dev.Arch()}).Bytes()
	fatbin := objfiletest.Fatbin(cubin, uint32(10*capability.Major+capability.Minor))
	for _, whole := range []struct {
		data []byte
		name string
	}{{cubin, "fill"}, {fatbin, "fill"}, {[]byte(strings.TrimSpace(squaresPTX)), "squares"}} {
		assert.NoError(t, use(whole.data, whole.name))
		for size := 0; size < len(whole.data); size += 11 {
			assert.Error(t, use(whole.data[:size], whole.name), "%d bytes of %d", size, len(whole.data))
		}
	}
	assert.ErrorContains(t, use([]byte(strings.Replace(squaresPTX, "mul.lo", "frob.lo", 1)), "squares"), "frob", "the log is in the error")
	assert.ErrorContains(t, use([]byte(strings.Replace(squaresPTX, "7.0", "99.0", 1)), "squares"), "99.0")
	foreign := "sm_75"
	if capability.Major == 7 {
		foreign = "sm_90"
	}
	assert.ErrorContains(t, use(compile(t, fill, jit.Options{Arch: foreign}).Bytes(), "fill"), "for "+foreign)
	assert.ErrorContains(t, use(relocatable(t, fill, core.LTOIR, dev.Arch()).Bytes(), "fill"), "until it is linked")

	code, err := core.NewObjectCode(fatbin)
	require.NoError(t, err)
	check(t, load(t, code), "fill", seven)
}
