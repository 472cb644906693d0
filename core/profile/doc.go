// Package profile shows where a program's GPU time goes, with no change to the
// code that uses the GPU.
//
// Between [Start] and [Recording.Stop] it records the device's own times for every
// kernel, copy and fill in the process, those of graphs and of libraries such as
// cuBLAS included, and charges each to the Go stack that submitted it. The
// [Profile] can be written for go tool pprof, as a timeline for Perfetto, or as a
// table. [Handler] serves these over HTTP. Recording needs CUPTI, which comes with
// the CUDA toolkit.
//
// [Begin] marks a named range, for that timeline and for NVIDIA's Nsight tools.
// [WriteMemory] shows who holds memory.
//
// Importing the package loads nothing, registers nothing and opens no port.
package profile
