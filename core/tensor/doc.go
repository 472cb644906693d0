// Package tensor describes memory as arrays of several dimensions, shares them
// with other libraries with no copy, and makes tensor maps for kernels.
//
// # Views
//
// A [View] is a shape, strides and an element type over a [core.Buffer] ([Of],
// [New]), a Go slice ([FromSlice]) or foreign memory ([Borrow]). Slicing, permuting,
// reshaping and broadcasting make further views of the same memory. [CopyToHost]
// and [CopyFromHost] work on any of them.
//
// A view of a buffer or of another view needs no Close, and is closed when its
// source is. The results of [FromSlice], [Borrow], [View.Retain] and the imports own
// their memory, and the caller closes them. Views never change, and are safe from
// any goroutine.
//
// # Other libraries
//
// [View.ToDLPack] and [FromDLPack] speak DLPack, as PyTorch, CuPy, JAX and NumPy
// do. [ArrayInterface] has the fields of the CUDA array interface. Views of
// ordinary host memory need no driver.
//
// # Tensor maps
//
// A [Map] tells the tensor memory accelerator (TMA) of a GPU with compute
// capability 9.0 or higher how to move tiles of a view to and from shared memory.
package tensor
