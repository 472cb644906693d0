// Package cublas is the whole API of cuBLAS, for dense linear algebra, generated
// from cublas_v2.h and cublasXt.h. Most programs want package compute/blas.
//
// Functions mirror C, with an error in place of the status; docs/bindings.md has
// the rules. The library is opened by the first call. Without it, calls return an
// error that matches loader.ErrNotFound. A function that the installed version
// lacks returns one that matches [errors.ErrUnsupported]. A failure is
// an [*Error], which [errors.Is] matches with constants such as [ErrInvalidValue].
//
// Matrices are column-major. A scalar or a result is a [cudax.Pointer], which
// must point to the host or to the device as the handle's [PointerMode] says. C
// aligns a complex number to its size, and Go to half of that. A half float is a
// uint16. A name that ends in 64 takes sizes of 64 bits.
package cublas
