package blas

import (
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/cudax"
	"github.com/purecuda/purecuda/cudax/cublas"
)

// routines is cuBLAS's functions for one element type.
type routines[T Number] struct {
	dot, dotc func(cublas.Handle, int64, cuda.DevicePtr, int64, cuda.DevicePtr, int64, cudax.Pointer[T]) error
	axpy      func(cublas.Handle, int64, cudax.Pointer[T], cuda.DevicePtr, int64, cuda.DevicePtr, int64) error
	scal      func(cublas.Handle, int64, cudax.Pointer[T], cuda.DevicePtr, int64) error
	iamax     func(cublas.Handle, int64, cuda.DevicePtr, int64, cudax.Pointer[int64]) error
	trsm      func(cublas.Handle, cublas.SideMode, cublas.FillMode, cublas.Operation, cublas.DiagType, int64, int64,
		cudax.Pointer[T], cuda.DevicePtr, int64, cuda.DevicePtr, int64) error
	syrk func(cublas.Handle, cublas.FillMode, cublas.Operation, int64, int64,
		cudax.Pointer[T], cuda.DevicePtr, int64, cudax.Pointer[T], cuda.DevicePtr, int64) error
}

var (
	float32Routines    = routines[float32]{cublas.Sdot64, cublas.Sdot64, cublas.Saxpy64, cublas.Sscal64, cublas.Isamax64, cublas.Strsm64, cublas.Ssyrk64}
	float64Routines    = routines[float64]{cublas.Ddot64, cublas.Ddot64, cublas.Daxpy64, cublas.Dscal64, cublas.Idamax64, cublas.Dtrsm64, cublas.Dsyrk64}
	complex64Routines  = routines[complex64]{cublas.Cdotu64, cublas.Cdotc64, cublas.Caxpy64, cublas.Cscal64, cublas.Icamax64, cublas.Ctrsm64, cublas.Csyrk64}
	complex128Routines = routines[complex128]{cublas.Zdotu64, cublas.Zdotc64, cublas.Zaxpy64, cublas.Zscal64, cublas.Izamax64, cublas.Ztrsm64, cublas.Zsyrk64}
)

func routinesOf[T Number]() *routines[T] {
	for _, table := range [...]any{&float32Routines, &float64Routines, &complex64Routines} {
		if r, ok := table.(*routines[T]); ok {
			return r
		}
	}
	return any(&complex128Routines).(*routines[T])
}

// nrm2 is cuBLAS's norm of a vector of T as an R.
type nrm2[R any] = func(cublas.Handle, int64, cuda.DevicePtr, int64, cudax.Pointer[R]) error

// normOf also reports whether R is the real type that goes with T.
func normOf[R float32 | float64, T Number]() (nrm2[R], bool) {
	var routine any
	switch dataType[T]() {
	case cudax.R32F:
		routine = cublas.Snrm2_64
	case cudax.R64F:
		routine = cublas.Dnrm2_64
	case cudax.C32F:
		routine = cublas.Scnrm2_64
	default:
		routine = cublas.Dznrm2_64
	}
	norm, ok := routine.(nrm2[R])
	return norm, ok
}
