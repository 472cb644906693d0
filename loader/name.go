package loader

// A Name identifies a part of CUDA. Together with a [Kind] it selects one file
// or directory. Any name that [Names] lists will do, such as "cudnn" or
// "cusparse"; case is ignored.
type Name string

// The libraries that this module binds.
const (
	CUDA      Name = "cuda"      // the driver
	NVML      Name = "nvml"      // the driver's management library
	NVRTC     Name = "nvrtc"     // the run-time compiler
	NVJitLink Name = "nvJitLink" // the run-time linker
	NVVM      Name = "nvvm"      // the compiler for NVVM IR

	CUBLAS   Name = "cublas"   // dense linear algebra
	CUBLASLt Name = "cublasLt" // matrix products with fused steps; loaded along with cuBLAS
	CUFFT    Name = "cufft"    // Fourier transforms
	CURAND   Name = "curand"   // random numbers
	NCCL     Name = "nccl"     // communication between GPUs
	CUPTI    Name = "cupti"    // tracing and profiling
)

// What compiling needs besides those libraries. These come from the same
// installation as [NVRTC] whenever it has them.
const (
	NVRTCBuiltins Name = "nvrtc-builtins" // [KindLibrary]: loaded along with NVRTC
	CUDART        Name = "cudart"         // [KindHeader]: cuda_runtime.h, cuda_fp16.h; also a library
	CCCL          Name = "cccl"           // [KindHeader]: cuda/std, cub, thrust
	CRT           Name = "crt"            // [KindHeader]: the directory that holds crt/host_defines.h
	LibDevice     Name = "device"         // [KindBitcode]: libdevice.10.bc
	CUDADevRT     Name = "cudadevrt"      // [KindStatic]: the device runtime
)

// A Kind is a sort of file that can be searched for.
type Kind string

// The kinds of file.
const (
	KindLibrary Kind = "library" // a dynamic library
	KindHeader  Kind = "header"  // a directory to put on the include path
	KindBinary  Kind = "binary"  // a program
	KindStatic  Kind = "static"  // a static library
	KindBitcode Kind = "bitcode" // an LLVM bitcode library
)

// Names lists the names of one kind, including those that do not exist for this
// operating system.
func Names(kind Kind) []Name {
	var names []Name
	for _, e := range catalog() {
		if e.kind == kind {
			names = append(names, e.name)
		}
	}
	return names
}
