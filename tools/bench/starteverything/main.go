// Starteverything imports every public package but coretest, and calls nothing. The
// benchmark times it beside startempty.
package main

import (
	_ "github.com/purecuda/purecuda/compute/algo"
	_ "github.com/purecuda/purecuda/compute/blas"
	_ "github.com/purecuda/purecuda/compute/collective"
	_ "github.com/purecuda/purecuda/compute/fft"
	_ "github.com/purecuda/purecuda/compute/random"
	_ "github.com/purecuda/purecuda/core"
	_ "github.com/purecuda/purecuda/core/checkpoint"
	_ "github.com/purecuda/purecuda/core/glinterop"
	_ "github.com/purecuda/purecuda/core/jit"
	_ "github.com/purecuda/purecuda/core/memory"
	_ "github.com/purecuda/purecuda/core/profile"
	_ "github.com/purecuda/purecuda/core/system"
	_ "github.com/purecuda/purecuda/core/tensor"
	_ "github.com/purecuda/purecuda/core/texture"
	_ "github.com/purecuda/purecuda/cuda"
	_ "github.com/purecuda/purecuda/cudax"
	_ "github.com/purecuda/purecuda/cudax/cublas"
	_ "github.com/purecuda/purecuda/cudax/cublaslt"
	_ "github.com/purecuda/purecuda/cudax/cufft"
	_ "github.com/purecuda/purecuda/cudax/cupti"
	_ "github.com/purecuda/purecuda/cudax/curand"
	_ "github.com/purecuda/purecuda/cudax/nccl"
	_ "github.com/purecuda/purecuda/graph"
	_ "github.com/purecuda/purecuda/loader"
	_ "github.com/purecuda/purecuda/nvjitlink"
	_ "github.com/purecuda/purecuda/nvml"
	_ "github.com/purecuda/purecuda/nvrtc"
	_ "github.com/purecuda/purecuda/nvvm"
)

func main() {}
