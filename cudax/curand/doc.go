// Package curand is the whole host API of cuRAND, for random numbers, generated
// from curand.h. Package compute/random is easier, and needs no library.
//
// Functions mirror C, with an error in place of the status; docs/bindings.md has
// the rules. The library is opened by the first call. Without it, calls return an
// error that matches loader.ErrNotFound. A function that the installed version
// lacks returns one that matches [errors.ErrUnsupported]. A failure is
// an [*Error], which [errors.Is] matches with constants such as [ErrLengthNotMultiple].
//
// Output is a [cudax.Pointer]: to the device for a generator from
// [CreateGenerator], and to the host for one from [CreateGeneratorHost], which
// needs no GPU.
package curand
