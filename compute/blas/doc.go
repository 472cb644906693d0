// Package blas is dense linear algebra on the GPU, through cuBLAS and cuBLASLt.
//
// A [Matrix] or [Vector] describes elements of a buffer, and owns nothing.
// Functions take the stream, the destination and the sources, enqueue the work and
// return. They are safe from any goroutine, and a graph can capture them. Shapes,
// lengths, devices and overlap are checked first: a destination may share no
// element with a source.
//
// The first call in a process opens the libraries, which takes up to a second, and
// the first use of a kernel may wait for the GPU while it is loaded. Without the
// libraries the error matches loader.ErrNotFound. A combination of types and
// layouts that they lack gives one that matches [errors.ErrUnsupported].
package blas
