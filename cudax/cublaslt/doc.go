// Package cublaslt is the whole API of cuBLASLt, for matrix products with fused
// steps and a choice of algorithm, generated from cublasLt.h. Most programs want
// package compute/blas.
//
// Functions mirror C, with an error in place of the status; docs/bindings.md has
// the rules. The library is opened by the first call. Without it, calls return an
// error that matches loader.ErrNotFound. A function that the installed version
// lacks returns one that matches [errors.ErrUnsupported]. A failure is
// a [*cublas.Error], which [errors.Is] matches with constants such as [cublas.ErrNotSupported].
//
// Descriptors come from the Create functions. An attribute's value is passed by
// its address and size; where the value is a device address, pass the address of
// a [cuda.DevicePtr].
package cublaslt
