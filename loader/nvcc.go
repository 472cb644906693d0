package loader

// NVCC is the offline compiler, a [KindBinary]. Only "purecuda gen" and
// "purecuda compile" run it, and only when they are told to.
const NVCC Name = "nvcc"
