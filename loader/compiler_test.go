package loader

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

const wheelNVRTC = site + "/nvidia/cu13/lib/libnvrtc.so.13"

func TestCompleteInstallationBeatsPartialOne(t *testing.T) {
	m := linux(t)
	m.wheels13()
	m.toolkit("usr/local/cuda", "13.0")
	m.findsCompiler(site)

	m.remove(site + "/nvidia/cu13/lib/libnvJitLink.so.13")
	m.findsCompiler("usr/local/cuda")
	m.verdict(KindLibrary, NVRTC, wheelNVRTC, Outranked, "no matching library nvJitLink")
	m.verdict(KindStatic, CUDADevRT, site+"/nvidia/cu13/lib/libcudadevrt.a", Outranked, "it is 13.1.82, and nvrtc is 13.0.88")
	m.verdict(KindStatic, CUDADevRT, "usr/local/cuda/lib64/libcudadevrt.a", Chosen, "same installation as nvrtc")
}

func TestMixedReleasesInOneTree(t *testing.T) {
	m := linux(t)
	m.wheels13()
	m.remove(site + "/nvidia_nvjitlink-13.1.80.dist-info")
	m.mkdir(site + "/nvidia_nvjitlink-13.0.88.dist-info")
	at := m.finds(KindLibrary, NVJitLink, site+"/nvidia/cu13/lib/libnvJitLink.so.13", StepWheel)
	for _, want := range []string{"mixed releases", at.Path, "13.0.88", m.path(wheelNVRTC), "13.1.80"} {
		assert.Contains(t, at.Warning, want)
	}
	m.toolkit("usr/local/cuda", "13.0")
	m.findsCompiler("usr/local/cuda")
}

func TestMissingPartIsBorrowedAndReported(t *testing.T) {
	m := linux(t)
	m.wheels13()
	m.remove(site + "/nvidia/cu13/lib/libnvJitLink.so.13")
	m.set("LD_LIBRARY_PATH", "12.9", "13.0", "13.1")
	for _, release := range []string{"12.9", "13.0", "13.1"} {
		name := "libnvJitLink.so." + release[:2]
		m.add(release, name+"=libnvJitLink.so."+release+".5")
		at := m.finds(KindLibrary, NVJitLink, release+"/"+name, StepSystem)
		for _, want := range []string{"mixed installations", at.Path, release + ".5", m.path(wheelNVRTC), "13.1.80"} {
			assert.Contains(t, at.Warning, want)
		}
	}
}

func TestNVRTCWithoutBuiltinsComesLast(t *testing.T) {
	m := linux(t)
	m.wheels13()
	m.remove(site + "/nvidia/cu13/lib/libnvrtc-builtins.so.13.1")
	m.add(site+"/nvidia/cu13/lib", "libnvrtc-builtins.so.13.0")
	m.finds(KindLibrary, NVRTC, wheelNVRTC, StepWheel)
	_ = m.fails(KindLibrary, NVRTCBuiltins, ErrNotFound)
	m.add("usr/lib64", "libnvrtc.so.12 libnvrtc-builtins.so.12.4")
	m.finds(KindLibrary, NVRTC, "usr/lib64/libnvrtc.so.12", StepSystem)
	m.verdict(KindLibrary, NVRTC, wheelNVRTC, Outranked, "builtins library is missing")
}

func TestDriverDecidesTheMajor(t *testing.T) {
	m := linux(t)
	m.wheels13()
	m.add(site+"/nvidia/cu13/lib", "libcufft.so.12 libcurand.so.10")
	m.driver("usr/lib64", "575.57.08")
	assert.Contains(t, m.finds(KindLibrary, NVRTC, wheelNVRTC, StepWheel).Warning, "the driver runs only CUDA 12")

	m.toolkit("usr/local/cuda", "12.9")
	m.add("usr/local/cuda/lib64", "libcufft.so.11 libcurand.so.10")
	m.findsCompiler("usr/local/cuda")
	m.verdict(KindLibrary, NVRTC, wheelNVRTC, Outranked, "the driver runs only CUDA 12")
	m.finds(KindLibrary, "cufft", "usr/local/cuda/lib64/libcufft.so.11", StepWellKnown)
	m.finds(KindLibrary, "curand", "usr/local/cuda/lib64/libcurand.so.10", StepWellKnown)

	m.remove("usr/lib64")
	m.driver("usr/lib64", "580.65.06")
	m.findsCompiler(site)

	// Where the file's name has no release, its exports tell.
	driver := m.library("libcuda.so.1")
	m.write("usr/lib/wsl/lib/libcuda.so.1", driver.Bytes())
	m.findsCompiler("usr/local/cuda")
	driver.Exports = append(driver.Exports, "cuCtxSynchronize_v2")
	m.write("usr/lib/wsl/lib/libcuda.so.1", driver.Bytes())
	m.findsCompiler(site)
}

func TestTwoMajorsInOneDirectory(t *testing.T) {
	m := linux(t)
	m.compiler("usr/lib64", "usr/include", "13.0")
	m.compiler("usr/lib64", "usr/include", "12.9")
	m.driver("usr/lib64", "575.57.08")
	m.finds(KindLibrary, NVRTC, "usr/lib64/libnvrtc.so.12", StepSystem)
	m.finds(KindLibrary, NVRTCBuiltins, "usr/lib64/libnvrtc-builtins.so.12.9", StepSystem)
	m.finds(KindLibrary, NVJitLink, "usr/lib64/libnvJitLink.so.12", StepSystem)
}

func TestChosenNVRTCBringsItsInstallation(t *testing.T) {
	m := linux(t)
	m.wheels13()
	m.toolkit("other", "12.9")
	m.loaded = []string{"other/targets/x86_64-linux/lib/libnvrtc.so.12.9.88"}
	m.findsCompiler("other")

	m.loaded = nil
	m.set("PURECUDA_LIB_NVRTC", "other/lib64/libnvrtc.so.12")
	m.findsCompiler("other")
	m.finds(KindHeader, CUDART, "other/include", StepSibling)
}

func TestLinkerAnchorsWithoutNVRTC(t *testing.T) {
	m := linux(t)
	m.wheels13()
	m.toolkit("usr/local/cuda", "13.0")
	m.env["PURECUDA_LIB_NVRTC"] = switchedOff
	m.remove(site + "/nvidia/cu13/lib/libnvJitLink.so.13")
	m.finds(KindStatic, CUDADevRT, "usr/local/cuda/lib64/libcudadevrt.a", StepWellKnown)
}

func TestDependencyComesFromBesideItsUser(t *testing.T) {
	m := linux(t)
	m.wheels13()
	m.add(site+"/nvidia/cu13/lib", "libcublasLt.so.13")
	pick := func(user, needed Name) string {
		s := m.newSearch()
		c, err := s.dependency(lookup(KindLibrary, needed), s.find(lookup(KindLibrary, user), false).chosen)
		assert.Nil(t, err)
		return c.Path
	}
	m.toolkit("usr/local/cuda", "13.2")
	m.add("usr/local/cuda/lib64", "libcublas.so.13 libcublasLt.so.13 libcusparse.so.12")
	assert.Equal(t, m.path("usr/local/cuda/lib64/libcublasLt.so.13"), pick("cublas", "cublasLt"))
	assert.Equal(t, m.path("usr/local/cuda/lib64/libnvJitLink.so.13"), pick("cusparse", NVJitLink), "the wheel's is older")

	m.remove("usr/local/cuda")
	m.toolkit("usr/local/cuda", "13.0")
	m.add("usr/local/cuda/lib64", "libcublas.so.13 libcusparse.so.12")
	assert.Equal(t, m.path(site+"/nvidia/cu13/lib/libnvJitLink.so.13"), pick("cusparse", NVJitLink), "one copy serves both")
	assert.Equal(t, m.path(site+"/nvidia/cu13/lib/libcublasLt.so.13"), pick("cublas", "cublasLt"), "none beside it")
}
