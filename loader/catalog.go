package loader

import "cmp"

// buildCatalog joins the tables below and fills in what their rows leave out.
func buildCatalog() []*entry {
	var all []*entry
	add := func(kind Kind, table []*entry, complete func(*entry)) {
		for _, e := range table {
			e.kind, e.pkg = kind, cmp.Or(e.pkg, string(e.name))
			complete(e)
		}
		all = append(all, table...)
	}
	add(KindLibrary, libraries(), func(e *entry) {
		e.linux = cmp.Or(e.linux, "lib"+string(e.name)+".so.#")
	})
	add(KindHeader, headers(), func(e *entry) {
		e.windows = e.linux
	})
	add(KindBinary, programs(), func(e *entry) {
		e.linux = string(e.name)
		e.windows = e.linux + ".exe " + e.linux + ".bat"
		e.wheel = cmp.Or(e.wheel, "nvidia/cuda_nvcc")
	})
	add(KindStatic, staticLibraries(), func(e *entry) {
		e.linux = "lib" + string(e.name) + ".a"
	})
	add(KindBitcode, bitcode(), func(*entry) {})
	return all
}

func libraries() []*entry {
	npp := func(name Name, needs string) *entry {
		return &entry{name: name, pkg: "libnpp", abi: "13 12", windows: string(name) + "64_#.dll", wheel: "nvidia/npp", needs: needs}
	}
	return []*entry{
		{name: CUDA, origin: fromDriver, linux: "libcuda.so.1 libcuda.so", windows: "nvcuda.dll", exports: "cuInit"},
		{name: NVML, origin: fromDriver, linux: "libnvidia-ml.so.1 libnvidia-ml.so", windows: "nvml.dll", exports: "nvmlInit"},
		{name: "nvcudla", origin: fromDriver, linux: "libnvcudla.so"},

		{name: NVRTC, origin: fromCompiler, pkg: "cuda-nvrtc", abi: "13 12", windows: "nvrtc64_#0_0.dll", wheel: "nvidia/cuda_nvrtc", exports: "nvrtc"},
		{name: NVRTCBuiltins, origin: fromCompiler, pkg: "cuda-nvrtc", abi: "13 12", linux: "libnvrtc-builtins.so.#.*", windows: "nvrtc-builtins64_#*.dll"},
		{name: NVJitLink, origin: fromCompiler, pkg: "libnvjitlink", abi: "13 12", windows: "nvJitLink_#0_0.dll", wheel: "nvidia/nvjitlink", exports: "nvJitLink __nvJitLink"},
		{
			name: NVVM, origin: fromCompiler, pkg: "cuda-nvvm-impl", wheel: "nvidia/cuda_nvcc", exports: "nvvm",
			linux: "libnvvm.so.4 libnvvm.so", linuxDirs: "nvvm/lib64",
			windows: "nvvm70.dll nvvm64_40_0.dll nvvm64.dll", windowsDirs: "nvvm/bin/$target nvvm/bin",
		},

		{name: CUDART, pkg: "cuda-cudart", abi: "13 12", windows: "cudart64_#.dll", wheel: "nvidia/cuda_runtime"},
		{name: "nvfatbin", pkg: "libnvfatbin", abi: "13 12", windows: "nvfatbin_#0_0.dll", wheel: "nvidia/nvfatbin"},
		{name: CUBLAS, pkg: "libcublas", abi: "13 12", windows: "cublas64_#.dll", wheel: "nvidia/cublas", needs: "cublasLt"},
		{name: CUBLASLt, pkg: "libcublas", abi: "13 12", windows: "cublasLt64_#.dll", wheel: "nvidia/cublas"},
		{name: "nvblas", pkg: "libcublas", abi: "13 12", windows: "nvblas64_#.dll", wheel: "nvidia/cublas", needs: "cublasLt cublas"},
		{name: CUFFT, pkg: "libcufft", abi: "12 11", windows: "cufft64_#.dll", wheel: "nvidia/cufft", plugins: true},
		{name: "cufftw", pkg: "libcufft", abi: "12 11", windows: "cufftw64_#.dll", wheel: "nvidia/cufft", needs: "cufft"},
		{name: CURAND, pkg: "libcurand", abi: "10", windows: "curand64_#.dll", wheel: "nvidia/curand"},
		{name: "cusolver", pkg: "libcusolver", abi: "12 11", windows: "cusolver64_#.dll", wheel: "nvidia/cusolver", needs: "nvJitLink cusparse cublasLt cublas"},
		{name: "cusolverMg", pkg: "libcusolver", abi: "12 11", windows: "cusolverMg64_#.dll", wheel: "nvidia/cusolver", needs: "nvJitLink cublasLt cublas"},
		{name: "cusparse", pkg: "libcusparse", abi: "12", windows: "cusparse64_#.dll", wheel: "nvidia/cusparse", needs: "nvJitLink"},
		{name: "nvjpeg", pkg: "libnvjpeg", abi: "13 12", windows: "nvjpeg64_#.dll", wheel: "nvidia/nvjpeg"},
		{name: "cufile", pkg: "libcufile", abi: "0", wheel: "nvidia/cufile"},
		{
			name: CUPTI, pkg: "cuda-cupti", abi: "13 12", wheel: "nvidia/cuda_cupti", linuxDirs: "extras/CUPTI/lib64",
			windows: "cupti64_20[2-9][0-9].[0-9].[0-9].dll", windowsDirs: "extras/CUPTI/lib/$target extras/CUPTI/lib64",
		},
		{name: "cudla", pkg: "libcudla", abi: "1"},
		npp("nppc", ""), npp("npps", "nppc"),
		npp("nppial", "nppc"), npp("nppicc", "nppc"), npp("nppidei", "nppc"), npp("nppif", "nppc"), npp("nppig", "nppc"),
		npp("nppim", "nppc"), npp("nppist", "nppc"), npp("nppisu", "nppc"), npp("nppitc", "nppc"),

		{
			name: "cudnn", origin: fromProduct, abi: "9", windows: "cudnn64_#.dll", wheel: "nvidia/cudnn", needs: "cublasLt nvrtc?",
			variable: "CUDNN_PATH", programFiles: "NVIDIA/CUDNN/v9.*", windowsDirs: "bin/1[23].*/$target bin/1[23].*", plugins: true,
		},
		{name: NCCL, origin: fromProduct, abi: "2", wheel: "nvidia/nccl", variable: "NCCL_HOME", linuxDirs: "build/lib"},
		{name: "nvshmem_host", origin: fromProduct, pkg: "nvshmem", abi: "3", wheel: "nvidia/nvshmem", linuxDirs: "lib/$triplet/nvshmem/1[23]"},
		{name: "cublasmp", origin: fromProduct, abi: "0", wheel: "nvidia/cublasmp/cu#", needs: "cublasLt cublas nvshmem_host"},
		{name: "cufftMp", origin: fromProduct, abi: "12 11", wheel: "nvidia/cufftmp/cu#", needs: "nvshmem_host", deepBind: true},
		{name: "cusolverMp", origin: fromProduct, abi: "0", needs: "cudart cublas cusolver nccl"},
		{name: "cusparseLt", origin: fromProduct, abi: "0", windows: "cusparseLt.dll", wheel: "nvidia/cusparselt"},
		{name: "cudss", origin: fromProduct, abi: "0", windows: "cudss64_#.dll", needs: "cublasLt cublas"},
		{name: "mathdx", origin: fromProduct, abi: "0", windows: "mathdx64_#.dll", needs: "nvrtc"},
		{name: "cutensor", origin: fromProduct, abi: "2", windows: "cutensor.dll", wheel: "cutensor", needs: "cublasLt"},
		{name: "cutensorMg", origin: fromProduct, pkg: "cutensor", abi: "2", windows: "cutensorMg.dll", wheel: "cutensor", needs: "cublasLt cutensor"},
		{name: "cutensorMp", origin: fromProduct, pkg: "cutensor", abi: "2", wheel: "cutensor", needs: "cudart cublasLt cutensor nccl"},
		{name: "cutensornet", origin: fromProduct, abi: "2", wheel: "cuquantum", needs: "cublas cusolver cutensor"},
		{name: "custatevec", origin: fromProduct, abi: "1", wheel: "cuquantum", needs: "cublasLt cublas"},
		{name: "cudensitymat", origin: fromProduct, abi: "0", wheel: "cuquantum", needs: "nvJitLink cublasLt cublas curand cusparse cusolver cutensor cutensornet"},
		{name: "cupauliprop", origin: fromProduct, abi: "0", wheel: "cuquantum"},
		{name: "custabilizer", origin: fromProduct, abi: "0", wheel: "cuquantum"},
		{name: "nvpl_fftw", origin: fromProduct, pkg: "nvpl-fft", abi: "0", wheel: "nvpl"},
	}
}

func headers() []*entry {
	return []*entry{
		{name: CUDART, origin: fromCompiler, pkg: "cuda-cudart-dev", linux: "cuda_runtime.h", wheel: "nvidia/cuda_runtime"},
		{
			name: CCCL, origin: fromCompiler, pkg: "cuda-cccl", linux: "cuda/std/version", wheel: "nvidia/cuda_cccl",
			linuxDirs: "include/cccl targets/$target/include/cccl", windowsDirs: "include/cccl include/targets/$target/cccl include/targets/$target",
		},
		{name: CRT, origin: fromCompiler, pkg: "cuda-crt", linux: "crt/host_defines.h", wheel: "nvidia/cuda_nvcc"},
		{name: NVRTC, origin: fromCompiler, pkg: "cuda-nvrtc-dev", linux: "nvrtc.h", wheel: "nvidia/cuda_nvrtc"},
		{name: "nvjitlink", origin: fromCompiler, pkg: "libnvjitlink-dev", linux: "nvJitLink.h", wheel: "nvidia/nvjitlink"},
		{name: NVVM, origin: fromCompiler, pkg: "cuda-nvvm-impl", linux: "nvvm.h", wheel: "nvidia/cuda_nvcc", linuxDirs: "nvvm/include", windowsDirs: "nvvm/include"},

		{name: "nvcc", pkg: "cuda-nvcc", linux: "fatbinary_section.h", wheel: "nvidia/cuda_nvcc"},
		{name: "profiler", pkg: "cuda-profiler-api", linux: "cuda_profiler_api.h", wheel: "nvidia/cuda_profiler_api"},
		{name: "nvfatbin", pkg: "libnvfatbin-dev", linux: "nvFatbin.h", wheel: "nvidia/nvfatbin"},
		{name: "cublas", pkg: "libcublas-dev", linux: "cublas.h", wheel: "nvidia/cublas"},
		{name: "cufft", pkg: "libcufft-dev", linux: "cufft.h", wheel: "nvidia/cufft"},
		{name: "curand", pkg: "libcurand-dev", linux: "curand.h", wheel: "nvidia/curand"},
		{name: "cusolver", pkg: "libcusolver-dev", linux: "cusolverDn.h", wheel: "nvidia/cusolver"},
		{name: "cusparse", pkg: "libcusparse-dev", linux: "cusparse.h", wheel: "nvidia/cusparse"},
		{name: "nvjpeg", pkg: "libnvjpeg-dev", linux: "nvjpeg.h", wheel: "nvidia/nvjpeg"},
		{name: "npp", pkg: "libnpp-dev", linux: "npp.h", wheel: "nvidia/npp"},
		{name: "cufile", pkg: "libcufile-dev", linux: "cufile.h", wheel: "nvidia/cufile"},
		{name: "cupti", pkg: "cuda-cupti-dev", linux: "cupti.h", wheel: "nvidia/cuda_cupti", linuxDirs: "extras/CUPTI/include", windowsDirs: "extras/CUPTI/include"},
		{name: "cudla", pkg: "libcudla-dev", linux: "cudla.h"},

		{
			name: "cudnn", origin: fromProduct, linux: "cudnn.h", wheel: "nvidia/cudnn", variable: "CUDNN_PATH",
			linuxDirs: "include/$triplet", programFiles: "NVIDIA/CUDNN/v9.*", windowsDirs: "include/1[23].*",
		},
		{name: "nccl", origin: fromProduct, linux: "nccl.h", wheel: "nvidia/nccl", variable: "NCCL_HOME", linuxDirs: "build/include"},
		{name: "nvshmem", origin: fromProduct, linux: "nvshmem.h", wheel: "nvidia/nvshmem", linuxDirs: "include/nvshmem_*"},
		{name: "cublasmp", origin: fromProduct, linux: "cublasmp.h", wheel: "nvidia/cublasmp/cu#"},
		{name: "cufftMp", origin: fromProduct, linux: "cufftMp.h", wheel: "nvidia/cufftmp/cu#"},
		{name: "cusolverMp", origin: fromProduct, linux: "cusolverMp.h"},
		{name: "cusparseLt", origin: fromProduct, linux: "cusparseLt.h", wheel: "nvidia/cusparselt"},
		{name: "cudss", origin: fromProduct, linux: "cudss.h"},
		{name: "mathdx", origin: fromProduct, linux: "libmathdx.h"},
		{name: "cutensor", origin: fromProduct, linux: "cutensor.h", wheel: "cutensor"},
		{name: "cutensornet", origin: fromProduct, linux: "cutensornet.h", wheel: "cuquantum"},
		{name: "custatevec", origin: fromProduct, linux: "custatevec.h", wheel: "cuquantum"},
		{name: "cudensitymat", origin: fromProduct, linux: "cudensitymat.h", wheel: "cuquantum"},
		{name: "cupauliprop", origin: fromProduct, linux: "cupauliprop.h", wheel: "cuquantum"},
		{name: "custabilizer", origin: fromProduct, linux: "custabilizer.h", wheel: "cuquantum"},
		{name: "cutlass", origin: fromProduct, linux: "cutlass/cutlass.h", wheel: "cutlass_library/source"},
		{name: "cute", origin: fromProduct, pkg: "cutlass", linux: "cute/tensor.hpp", wheel: "cutlass_library/source"},
	}
}

func programs() []*entry {
	return []*entry{
		{name: "nvcc", pkg: "cuda-nvcc"},
		{name: "ptxas", pkg: "cuda-nvcc"},
		{name: "nvlink", pkg: "cuda-nvcc"},
		{name: "fatbinary", pkg: "cuda-nvcc"},
		{name: "bin2c", pkg: "cuda-nvcc"},
		{name: "nvdisasm", pkg: "cuda-nvdisasm"},
		{name: "cuobjdump", pkg: "cuda-cuobjdump"},
		{name: "nvprune", pkg: "cuda-nvprune"},
		{name: "cuda-gdb"},
		{name: "cuda-gdbserver", pkg: "cuda-gdb"},
		{name: "compute-sanitizer", pkg: "cuda-sanitizer-api", windowsDirs: "compute-sanitizer"},
		{name: "nvprof", pkg: "cuda-nvprof"},
		{
			name: "nsys", origin: fromProduct, pkg: "nsight-systems", wheel: "nvidia/nsight_systems", nsight: "Systems",
			windowsDirs: "target-windows-x64", windowsArmDirs: "target-windows-armv8",
		},
		{name: "nsight-sys", origin: fromProduct, pkg: "nsight-systems", wheel: "nvidia/nsight_systems"},
		{
			name: "ncu", origin: fromProduct, pkg: "nsight-compute", wheel: "nvidia/nsight_compute", nsight: "Compute",
			windowsDirs: ". target/windows-desktop-win7-x64", windowsArmDirs: ". target/windows-desktop-win10-t23x-a64",
		},
		{name: "nsight-compute", origin: fromProduct, wheel: "nvidia/nsight_compute"},
	}
}

func staticLibraries() []*entry {
	return []*entry{
		{name: CUDADevRT, origin: fromCompiler, pkg: "cuda-cudart-static", windows: "cudadevrt.lib", wheel: "nvidia/cuda_runtime"},
		{name: "cudart_static", pkg: "cuda-cudart-static", windows: "cudart_static.lib", wheel: "nvidia/cuda_runtime"},
		{name: "cufft_static", pkg: "libcufft-static", wheel: "nvidia/cufft"},
	}
}

func bitcode() []*entry {
	return []*entry{
		{
			name: LibDevice, origin: fromCompiler, pkg: "cuda-nvvm-tools", wheel: "nvidia/cuda_nvcc",
			linux: "libdevice.10.bc", linuxDirs: "nvvm/libdevice lib/cuda/nvvm/libdevice lib/nvidia-cuda-toolkit/libdevice",
			windows: "libdevice.10.bc", windowsDirs: "nvvm/libdevice",
		},
		{name: "nccl_device", origin: fromProduct, pkg: "nccl", linux: "libnccl_device.bc", wheel: "nvidia/nccl", variable: "NCCL_HOME"},
		{name: "nvshmem_device", origin: fromProduct, pkg: "nvshmem", linux: "libnvshmem_device.bc", wheel: "nvidia/nvshmem", linuxDirs: "lib/$triplet/nvshmem/1[23]"},
	}
}
