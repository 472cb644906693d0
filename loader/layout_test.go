package loader

import (
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWheels13(t *testing.T) {
	m := linux(t)
	m.wheels13()
	m.findsCompiler(site)
	const tree = site + "/nvidia/cu13"
	assert.Equal(t, Version{13, 1, 80}, m.finds(KindLibrary, NVRTC, tree+"/lib/libnvrtc.so.13", StepWheel).Version)
	assert.Equal(t, Version{13, 1, 81}, m.finds(KindLibrary, NVVM, tree+"/lib/libnvvm.so.4", StepWheel).Version)
	assert.Equal(t, Version{13, 1, 82}, m.finds(KindHeader, CUDART, tree+"/include", StepWheel).Version)
	m.finds(KindHeader, CCCL, tree+"/include/cccl", StepWheel)
	m.finds(KindHeader, CRT, tree+"/include", StepWheel)
	m.finds(KindBinary, "nvcc", tree+"/bin/nvcc", StepWheel)

	m.remove(site + "/nvidia_cuda_nvrtc-13.1.80.dist-info")
	assert.Equal(t, Version{13, 1, 0}, m.finds(KindLibrary, NVRTC, tree+"/lib/libnvrtc.so.13", StepWheel).Version, "from its builtins")
}

func TestWheels12(t *testing.T) {
	m := linux(t)
	m.set("VIRTUAL_ENV", "venv")
	m.add(site+"/nvidia/cuda_nvrtc/lib", "libnvrtc.so.12 libnvrtc-builtins.so.12.9")
	m.add(site+"/nvidia/nvjitlink/lib", "libnvJitLink.so.12")
	m.add(site+"/nvidia/cuda_nvcc/nvvm/lib64", "libnvvm.so")
	m.add(site+"/nvidia", "cuda_nvcc/nvvm/libdevice/libdevice.10.bc cuda_nvcc/bin/ptxas cuda_nvcc/include/crt/host_defines.h "+
		"cuda_cccl/include/cuda/std/version cuda_runtime/include/cuda_runtime.h cuda_runtime/lib/libcudadevrt.a")
	m.mkdir(site + "/nvidia_cuda_nvcc_cu12-12.9.86.dist-info")
	m.mkdir(site + "/nvidia_nvvm-13.0.88.dist-info")
	m.findsCompiler(site)
	assert.Equal(t, Version{12, 9, 86}, m.finds(KindLibrary, NVVM, site+"/nvidia/cuda_nvcc/nvvm/lib64/libnvvm.so", StepWheel).Version)
	m.finds(KindHeader, CCCL, site+"/nvidia/cuda_cccl/include", StepWheel)
	m.finds(KindBinary, "ptxas", site+"/nvidia/cuda_nvcc/bin/ptxas", StepWheel)

	// One wheel's directory on the library path leads to all the others.
	delete(m.env, "VIRTUAL_ENV")
	m.set("LD_LIBRARY_PATH", site+"/nvidia/cuda_nvrtc/lib")
	m.findsCompiler(site)
}

func TestProductWheels(t *testing.T) {
	m := linux(t)
	m.set("VIRTUAL_ENV", "venv")
	m.mkdir(site + "/nvidia_nccl_cu13-2.27.7.dist-info")
	for _, test := range []struct {
		kind      Kind
		name      Name
		dir, file string
	}{
		{KindLibrary, "nccl", "nvidia/nccl/lib", "libnccl.so.2"},
		{KindLibrary, "cublasmp", "nvidia/cublasmp/cu13/lib", "libcublasmp.so.0"},
		{KindLibrary, "cufftMp", "nvidia/cufftmp/cu12/lib", "libcufftMp.so.11"},
		{KindLibrary, "mathdx", "nvidia/cu12/lib", "libmathdx.so.0"},
		{KindLibrary, "custatevec", "cuquantum/lib", "libcustatevec.so.1"},
		{KindBitcode, "nvshmem_device", "nvidia/nvshmem/lib", "libnvshmem_device.bc"},
		{KindBinary, "ncu", "nvidia/nsight_compute/bin", "ncu"},
	} {
		m.add(site+"/"+test.dir, test.file)
		m.finds(test.kind, test.name, site+"/"+test.dir+"/"+test.file, StepWheel)
	}
	assert.Equal(t, Version{2, 27, 7}, m.finds(KindLibrary, "nccl", site+"/nvidia/nccl/lib/libnccl.so.2", StepWheel).Version)
	m.add(site, "cutlass_library/source/include/cute/tensor.hpp")
	m.finds(KindHeader, "cute", site+"/cutlass_library/source/include", StepWheel)
}

func TestPythonSites(t *testing.T) {
	const library = "/nvidia/cu13/lib/libcublas.so.13"
	sites := []string{
		site, "home/.local/lib/python3.12/site-packages", "conda/lib/python3.13/site-packages", "conda/lib/python3.9/site-packages",
		"usr/local/lib/python3.11/dist-packages", "usr/lib/python3/dist-packages",
	}
	populate := func(m *machine) {
		for _, dir := range sites {
			m.add(dir+"/nvidia/cu13/lib", "libcublas.so.13")
		}
		m.add("venv/bin", "python3")
		m.set("HOME", "home")
		m.set("CONDA_PREFIX", "conda")
		m.set("PATH", "sbin", "venv/bin")
	}
	t.Run("in Python's order", func(t *testing.T) {
		m := linux(t)
		populate(m)
		m.write("venv/pyvenv.cfg", []byte("home = /usr/bin\r\nInclude-System-Site-Packages = True\r\n"))
		m.add(site+"/nvidia/cublas/lib", "libcublas.so.12")
		for _, dir := range sites {
			m.finds(KindLibrary, "cublas", dir+library, StepWheel)
			m.remove(dir + library)
		}
		m.finds(KindLibrary, "cublas", site+"/nvidia/cublas/lib/libcublas.so.12", StepWheel)
	})
	t.Run("an isolated environment hides the others", func(t *testing.T) {
		m := linux(t)
		populate(m)
		m.write("venv/pyvenv.cfg", []byte("\ufeffinclude-system-site-packages = false\r\n"))
		assert.Equal(t, "python on PATH", m.finds(KindLibrary, "cublas", site+library, StepWheel).Source)
		m.remove(site + library)
		_ = m.fails(KindLibrary, "cublas", ErrNotFound)
	})
}

func TestCondaOnLinux(t *testing.T) {
	m := linux(t)
	m.set("CONDA_PREFIX", "env")
	m.compiler("env/targets/x86_64-linux/lib", "env/targets/x86_64-linux/include", "12.9")
	m.add("env/targets/sbsa-linux/include", "cuda_runtime.h")
	m.link("env/lib/libnvrtc.so.12", "../targets/x86_64-linux/lib/libnvrtc.so.12.9.88")
	m.add("env", "nvvm/libdevice/libdevice.10.bc bin/nvdisasm conda-meta/history conda-meta/cuda-nvvm-impl-12.9.86-h4bc722e_2.json")
	m.add("env/nvvm/lib64", "libnvvm.so.4=libnvvm.so.4.0.0")
	m.findsCompiler("env")
	m.finds(KindLibrary, NVRTC, "env/lib/libnvrtc.so.12", StepConda)
	m.finds(KindHeader, CUDART, "env/targets/x86_64-linux/include", StepConda)
	m.finds(KindBinary, "nvdisasm", "env/bin/nvdisasm", StepConda)
	assert.Equal(t, Version{12, 9, 86}, m.finds(KindLibrary, NVVM, "env/nvvm/lib64/libnvvm.so.4", StepConda).Version)
}

func TestToolkitOnLinux(t *testing.T) {
	m := linux(t)
	m.toolkit("opt/cuda", "12.4")
	m.findsCompiler("opt/cuda")
	m.toolkit("usr/local/cuda-12.9", "12.9")
	m.toolkit("usr/local/cuda-12.10", "12.10")
	m.findsCompiler("usr/local/cuda-12.10")
	m.link("usr/local/cuda", "cuda-12.9")
	const root = "usr/local/cuda-12.9"
	m.findsCompiler(root)
	assert.Equal(t, Version{12, 9, 0}, m.finds(KindBitcode, LibDevice, root+"/nvvm/libdevice/libdevice.10.bc", StepWellKnown).Version)
	m.write(root+"/version.json", []byte("\ufeff"+`{"cuda_nvcc": {"name": "CUDA NVCC", "version": "12.9.41"}}`))
	assert.Equal(t, Version{12, 9, 41}, m.finds(KindBinary, "nvcc", root+"/bin/nvcc", StepWellKnown).Version)
	m.add(root+"/extras/CUPTI/lib64", "libcupti.so.12")
	m.finds(KindLibrary, "cupti", root+"/extras/CUPTI/lib64/libcupti.so.12", StepWellKnown)
}

func TestToolkitKnownOnlyToLdconfig(t *testing.T) {
	m := linux(t)
	const root, lib = "srv/cuda", "srv/cuda/targets/x86_64-linux/lib"
	m.toolkit(root, "13.0")
	m.add(root+"/extras/CUPTI/lib64", "libcupti.so.13")
	m.ldconfig(lib + "/libcudart.so.13")
	m.findsCompiler(root)
	m.finds(KindLibrary, CUDART, lib+"/libcudart.so.13", StepSystem)
	m.finds(KindLibrary, "cupti", root+"/extras/CUPTI/lib64/libcupti.so.13", StepSibling)
	m.finds(KindBinary, "nvcc", root+"/bin/nvcc", StepSibling)
}

func TestArmToolkits(t *testing.T) {
	for _, target := range []string{"sbsa-linux", "aarch64-linux"} {
		m := newMachine(t, "linux/arm64")
		m.toolkitFor(target, "usr/local/cuda", "12.6")
		m.remove("usr/local/cuda/lib64")
		m.remove("usr/local/cuda/include")
		m.findsCompiler("usr/local/cuda")
	}
}

func TestDebianPackages(t *testing.T) {
	for _, dir := range []string{"usr/lib/cuda/nvvm/libdevice", "usr/lib/nvidia-cuda-toolkit/libdevice"} {
		m := linux(t)
		const lib = "usr/lib/x86_64-linux-gnu"
		m.link("lib", "usr/lib")
		m.compiler(lib, "usr/include", "12.4")
		m.add(lib, "libnvvm.so.4=libnvvm.so.4.0.0")
		m.add(dir, "libdevice.10.bc")
		m.add("usr", "bin/nvcc include/nvshmem_12/nvshmem.h")
		m.mkdir("usr/lib/cuda/lib64")
		m.set("CUDA_HOME", "usr/lib/cuda")
		m.findsCompiler("usr")
		m.finds(KindBinary, "nvcc", "usr/bin/nvcc", StepSibling)
		m.finds(KindHeader, "nvshmem", "usr/include/nvshmem_12", StepSibling)
	}
}

func TestNixStorePaths(t *testing.T) {
	m := linux(t)
	m.add("nix/store/a-cuda_nvrtc/lib", "libnvrtc.so.12=libnvrtc.so.12.8.93 libnvrtc-builtins.so.12.8")
	m.add("nix/store/b-libnvjitlink/lib", "libnvJitLink.so.12=libnvJitLink.so.12.8.93")
	m.set("LD_LIBRARY_PATH", "nix/store/a-cuda_nvrtc/lib", "nix/store/b-libnvjitlink/lib")
	m.finds(KindLibrary, NVRTC, "nix/store/a-cuda_nvrtc/lib/libnvrtc.so.12", StepSystem)
	m.finds(KindLibrary, NVJitLink, "nix/store/b-libnvjitlink/lib/libnvJitLink.so.12", StepSystem)
}

func TestDriverDirectories(t *testing.T) {
	for _, test := range []struct {
		target, dir string
		step        Step
	}{
		{"linux/amd64", "usr/lib/x86_64-linux-gnu", StepSystem},
		{"linux/amd64", "usr/lib64", StepSystem},
		{"linux/amd64", "usr/local/nvidia/lib64", StepWellKnown},
		{"linux/amd64", "usr/lib/wsl/lib", StepWellKnown},
		{"linux/amd64", "usr/lib/x86_64-linux-gnu/nvidia/current", StepWellKnown},
		{"linux/amd64", "run/opengl-driver/lib", StepWellKnown},
		{"linux/arm64", "usr/lib/aarch64-linux-gnu/tegra", StepWellKnown},
		{"linux/arm64", "usr/lib/aarch64-linux-gnu/nvidia", StepWellKnown},
		{"linux/arm64", "opt/nvidia/l4t-gpu-libs/openrm", StepWellKnown},
	} {
		m := newMachine(t, test.target)
		m.driver(test.dir, "580.65.06")
		m.driver("usr/local/cuda/compat", "595.45.04")
		assert.Equal(t, "580.65.06", m.finds(KindLibrary, CUDA, test.dir+"/libcuda.so.1", test.step).Version.String())
		m.finds(KindLibrary, NVML, test.dir+"/libnvidia-ml.so.1", test.step)
	}
}

func (m *machine) windowsCompiler(root, bin, nvvm string, v Version) {
	names := strings.NewReplacer("#", strconv.Itoa(v.Major), "$", strconv.Itoa(v.Minor))
	m.add(root+"/"+bin, names.Replace("nvrtc64_#0_0.dll nvrtc-builtins64_#$.dll nvJitLink_#0_0.dll cudart64_#.dll"))
	m.add(root+"/"+nvvm, "nvvm64_40_0.dll")
	lib := map[string]string{"windows/amd64": "lib/x64", "windows/arm64": "lib/arm64"}[m.target]
	m.add(root, lib+"/cudadevrt.lib nvvm/libdevice/libdevice.10.bc bin/nvcc.exe")
	m.headers(root+"/include", v)
}

func TestToolkitOnWindows(t *testing.T) {
	m := newMachine(t, "windows/amd64")
	const top = "Programs/NVIDIA GPU Computing Toolkit/CUDA"
	m.set("ProgramFiles", "Programs")
	m.windowsCompiler(top+"/v12.9", "bin", "nvvm/bin", Version{12, 9, 0})
	m.windowsCompiler(top+"/v13.0", "bin/x64", "nvvm/bin/x64", Version{13, 0, 0})
	m.findsCompiler(top + "/v13.0")

	m.set("CUDA_PATH", top+"/v12.9")
	m.findsCompiler(top + "/v12.9")
	assert.Equal(t, Version{12, 9, 0}, m.finds(KindLibrary, NVRTC, top+"/v12.9/bin/nvrtc64_120_0.dll", StepVariable).Version)

	m.set("PATH", top+"/v13.0/bin/x64")
	m.findsCompiler(top + "/v13.0")
	m.finds(KindLibrary, NVVM, top+"/v13.0/nvvm/bin/x64/nvvm64_40_0.dll", StepSystem)

	m.add("Windows/System32", "nvcuda.dll") // without CUDA 13's exports
	m.add("Programs/NVIDIA Corporation/NVSMI", "nvml.dll")
	m.finds(KindLibrary, CUDA, "Windows/System32/nvcuda.dll", StepSystem)
	m.finds(KindLibrary, NVML, "Programs/NVIDIA Corporation/NVSMI/nvml.dll", StepWellKnown)
	m.findsCompiler(top + "/v12.9")

	m.add(top+"/v12.9/extras/CUPTI/lib64", "cupti64_2025.2.1.dll")
	m.finds(KindLibrary, "cupti", top+"/v12.9/extras/CUPTI/lib64/cupti64_2025.2.1.dll", StepVariable)
	m.add("Programs/NVIDIA/CUDNN", "v9.8/bin/cudnn64_9.dll v9.10/bin/12.9/cudnn64_9.dll")
	m.finds(KindLibrary, "cudnn", "Programs/NVIDIA/CUDNN/v9.10/bin/12.9/cudnn64_9.dll", StepWellKnown)
	m.add("Nsight", "Systems/target-windows-x64/nsys.exe Compute/ncu.bat")
	m.nsight = map[string]string{"Systems": m.path("Nsight/Systems"), "Compute": m.path("Nsight/Compute")}
	m.finds(KindBinary, "nsys", "Nsight/Systems/target-windows-x64/nsys.exe", StepWellKnown)
	m.finds(KindBinary, "ncu", "Nsight/Compute/ncu.bat", StepWellKnown)
	assert.Contains(t, m.fails(KindLibrary, "nccl", ErrNotFound).Problem, "does not exist for windows/amd64")
}

// A toolkit for Windows on Arm has the x64 files too.
func TestWindowsTakesTheFoldersOfItsProcessor(t *testing.T) {
	const root = "Programs/NVIDIA GPU Computing Toolkit/CUDA/v13.4"
	for arch, want := range map[string]struct{ dir, nsys, ncu string }{
		"amd64": {"x64", "target-windows-x64", "windows-desktop-win7-x64"},
		"arm64": {"arm64", "target-windows-armv8", "windows-desktop-win10-t23x-a64"},
	} {
		m := newMachine(t, "windows/"+arch)
		m.set("ProgramFiles", "Programs")
		m.set("CUDNN_PATH", "cudnn")
		for _, dir := range []string{"x64", "arm64"} {
			m.windowsCompiler(root, "bin/"+dir, "nvvm/bin", Version{13, 4, 0})
			m.add(root, "lib/"+dir+"/cudadevrt.lib extras/CUPTI/lib/"+dir+"/cupti64_2026.3.0.dll")
			m.add("cudnn/bin/"+dir, "cudnn64_9.dll")
		}
		m.add("Systems", "target-windows-x64/nsys.exe target-windows-armv8/nsys.exe")
		m.add("Compute/target", "windows-desktop-win7-x64/ncu.exe windows-desktop-win10-t23x-a64/ncu.exe")
		m.nsight = map[string]string{"Systems": m.path("Systems"), "Compute": m.path("Compute")}

		m.findsCompiler(root)
		m.finds(KindLibrary, NVRTC, root+"/bin/"+want.dir+"/nvrtc64_130_0.dll", StepWellKnown)
		m.finds(KindStatic, CUDADevRT, root+"/lib/"+want.dir+"/cudadevrt.lib", StepWellKnown)
		m.finds(KindLibrary, CUPTI, root+"/extras/CUPTI/lib/"+want.dir+"/cupti64_2026.3.0.dll", StepWellKnown)
		m.finds(KindLibrary, "cudnn", "cudnn/bin/"+want.dir+"/cudnn64_9.dll", StepVariable)
		m.finds(KindBinary, "nsys", "Systems/"+want.nsys+"/nsys.exe", StepWellKnown)
		m.finds(KindBinary, "ncu", "Compute/target/"+want.ncu+"/ncu.exe", StepWellKnown)
	}
}

func TestCondaOnWindows(t *testing.T) {
	m := newMachine(t, "windows/amd64")
	m.windowsCompiler("env/Library", "bin", "nvvm/bin", Version{12, 9, 0})
	m.remove("env/Library/include/cuda")
	m.add("env", "Library/include/targets/x64/cuda/std/version conda-meta/cuda-nvrtc-12.9.86-hac47afa_1.json")
	for _, variable := range []string{"CONDA_PREFIX", toolkitVariable} {
		m.env = map[string]string{variable: m.path("env")}
		m.findsCompiler("env/Library")
		at, err := m.find(KindLibrary, NVRTC)
		require.NoError(t, err)
		assert.Equal(t, Version{12, 9, 86}, at.Version)
	}
}

func TestWheelsOnWindows(t *testing.T) {
	checkWindowsWheels(newMachine(t, "windows/amd64"), "bin/x86_64")
	checkWindowsWheels(newMachine(t, "windows/arm64"), "bin/arm64")
}

func checkWindowsWheels(m *machine, bin string) {
	const packages = "venv/Lib/site-packages"
	m.add("venv", "Scripts/python.exe pyvenv.cfg")
	m.set("PATH", "venv/Scripts")
	m.set("APPDATA", "Roaming")
	m.windowsCompiler(packages+"/nvidia/cu13", bin, bin, Version{13, 0, 0})
	m.findsCompiler(packages)
	m.add("Roaming/Python/Python312/site-packages/nvidia/cublas/bin", "cublas64_12.dll")
	m.finds(KindLibrary, "cublas", "Roaming/Python/Python312/site-packages/nvidia/cublas/bin/cublas64_12.dll", StepWheel)
}

func TestNothingExistsForMacOS(t *testing.T) {
	m := newMachine(t, "darwin/arm64")
	for _, e := range catalog() {
		assert.Contains(t, m.fails(e.kind, e.name, ErrNotFound).Problem, "does not exist for darwin/arm64")
	}
}

func TestEveryNameCanBeFound(t *testing.T) {
	for _, target := range []string{"linux/amd64", "windows/amd64"} {
		goos, _, _ := strings.Cut(target, "/")
		if goos == "linux" && runtime.GOOS == "windows" {
			continue
		}
		m := newMachine(t, target)
		m.set("CUDA_PATH", "cuda")
		m.set(forOS(goos, "LD_LIBRARY_PATH", "PATH"), "driver")
		concrete := strings.NewReplacer("*", "0", "[2-9]", "2", "[0-9]", "5")
		var present []*entry
		for _, e := range catalog() {
			names := e.fileNames(goos)
			if names == nil {
				continue
			}
			dirs := e.directories(m.host())
			dir := "cuda/" + dirs[len(dirs)-1]
			if e.origin == fromDriver {
				dir = "driver"
			}
			m.add(dir, concrete.Replace(names[0].pattern))
			present = append(present, e)
		}
		for _, e := range present {
			_, err := m.find(e.kind, Name(strings.ToUpper(string(e.name))))
			assert.NoError(t, err)
			for need := range strings.FieldsSeq(e.needs) {
				assert.Contains(t, present, lookup(KindLibrary, Name(strings.TrimSuffix(need, "?"))), "%s needs %s", e, need)
			}
		}
	}
}
