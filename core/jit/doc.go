// Package jit compiles and links GPU code while the program runs.
//
// [Build] turns CUDA C++ into a library of kernels for a device. [Compile] stops
// at object code, needs no GPU when it is told the architecture, and also takes
// PTX and NVVM IR. [Link] joins object code, with link-time optimisation where
// the inputs allow it. Nothing here needs closing but the library from Build.
//
// # Headers
//
// The toolkit's headers, such as cuda_fp16.h and cuda/std, are on the include
// path already, and so are the standard headers that device code uses. Your own
// come from [Options.Headers], which takes an embed.FS, or from
// [Options.IncludeDirs]. [Includes] lists those that are on disk. A file with host
// code needs nvcc, which "purecuda gen" and "purecuda compile" can use.
//
// # Diagnostics
//
// Rejected code gives an [*Error], with the log and each [Diagnostic] in it.
// [Options.Report] receives the same for code that compiles, which is where
// warnings are.
//
// # Caching
//
// With [Options.Cache] set to a [MemoryCache], a [DiskCache] or your own [Cache],
// a compile that has been done before is looked up instead.
//
// # Goroutines
//
// Every function is safe for concurrent use. At most GOMAXPROCS compiles and
// links run at once, each on a thread with a 64 MiB stack; the rest wait without
// holding a thread. Cancelling the context ends the call at once. NVRTC 12.8 and
// later then stop at their next check, while other work finishes unobserved.
package jit
