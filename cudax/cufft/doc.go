// Package cufft is the whole API of cuFFT, for Fourier transforms, generated from
// cufft.h and cufftXt.h. Most programs want package compute/fft.
//
// Functions mirror C, with an error in place of the status; docs/bindings.md has
// the rules. The library is opened by the first call. Without it, calls return an
// error that matches loader.ErrNotFound. A function that the installed version
// lacks returns one that matches [errors.ErrUnsupported]. A failure is
// an [*Error], which [errors.Is] matches with constants such as [ErrInvalidSize].
//
// A plan has one stream and one work area, so it serves one transform at a time.
// A transform from complex to real overwrites its input.
package cufft
