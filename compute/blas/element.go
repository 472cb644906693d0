package blas

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/compute/internal/failure"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cudax"
)

// Number is the element types that every function takes.
type Number interface {
	float32 | float64 | complex64 | complex128
}

// Input is the element types that [MatMul] multiplies.
type Input interface {
	Number | core.Float16 | core.BFloat16 | core.Float8E4M3 | int8
}

// Output is the element types of a product.
type Output interface {
	Number | core.Float16 | core.BFloat16 | int32
}

func dataType[T Input | Output]() cudax.DataType {
	switch any((*T)(nil)).(type) {
	case *float32:
		return cudax.R32F
	case *float64:
		return cudax.R64F
	case *complex64:
		return cudax.C32F
	case *complex128:
		return cudax.C64F
	case *core.Float16:
		return cudax.R16F
	case *core.BFloat16:
		return cudax.R16BF
	case *core.Float8E4M3:
		return cudax.R8FE4M3
	case *int8:
		return cudax.R8I
	}
	return cudax.R32I
}

func isComplex[T any]() bool {
	switch any((*T)(nil)).(type) {
	case *complex64, *complex128:
		return true
	}
	return false
}

// Factors is alpha and beta in c = alpha*product + beta*c. The zero value is alpha
// 1 and beta 0. While beta is 0, c is not read.
type Factors struct {
	alpha, beta complex128
	set         bool
}

// Scaled returns the given factors. Complex ones need complex elements, and those
// of a product of int32 can only be 0 or 1.
func Scaled[S Number | int](alpha, beta S) Factors { return Factors{widen(alpha), widen(beta), true} }

func widen[S Number | int](s S) complex128 {
	switch s := any(s).(type) {
	case int:
		return complex(float64(s), 0)
	case float32:
		return complex(float64(s), 0)
	case float64:
		return complex(s, 0)
	case complex64:
		return complex128(s)
	}
	return any(s).(complex128)
}

func (f Factors) values() (alpha, beta complex128) {
	if !f.set {
		return 1, 0
	}
	return f.alpha, f.beta
}

// check returns an error unless the factors are values of the type t.
func (f Factors) check(t cudax.DataType) error {
	switch alpha, beta := f.values(); {
	case t == cudax.C32F || t == cudax.C64F:
	case imag(alpha) != 0 || imag(beta) != 0:
		return fmt.Errorf("alpha is %v and beta is %v, but the elements are real", alpha, beta)
	case t == cudax.R32I && (alpha != 0 && alpha != 1 || beta != 0 && beta != 1):
		return unsupported("alpha is %v and beta is %v, but for a product of int32 each must be 0 or 1", real(alpha), real(beta))
	}
	return nil
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), errors.ErrUnsupported)
}

var failed = failure.In("blas")
