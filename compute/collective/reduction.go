package collective

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cudax/nccl"
)

// Number is the element types that can be reduced. The FP8 types need NCCL 2.24 and
// compute capability 9.0. Functions that only move elements take any type.
type Number interface {
	int8 | uint8 | int32 | uint32 | int64 | uint64 | float32 | float64 |
		core.Float16 | core.BFloat16 | core.Float8E4M3 | core.Float8E5M2
}

// Reduction is how the ranks' elements are combined, in the precision of their type.
type Reduction uint8

// The reductions. The mean of integers is their sum, which can overflow, divided by
// the number of ranks and rounded towards zero.
const (
	Sum     = Reduction(nccl.Sum)
	Product = Reduction(nccl.Prod)
	Max     = Reduction(nccl.Max)
	Min     = Reduction(nccl.Min)
	Mean    = Reduction(nccl.Avg)
)

// String returns the name of r.
func (r Reduction) String() string {
	if r > Mean {
		return fmt.Sprintf("Reduction(%d)", uint8(r))
	}
	return [...]string{Sum: "Sum", Product: "Product", Max: "Max", Min: "Min", Mean: "Mean"}[r]
}

func dataType[T Number]() nccl.DataType {
	switch any((*T)(nil)).(type) {
	case *int8:
		return nccl.Int8
	case *uint8:
		return nccl.Uint8
	case *int32:
		return nccl.Int32
	case *uint32:
		return nccl.Uint32
	case *int64:
		return nccl.Int64
	case *uint64:
		return nccl.Uint64
	case *float32:
		return nccl.Float32
	case *float64:
		return nccl.Float64
	case *core.Float16:
		return nccl.Float16
	case *core.BFloat16:
		return nccl.BFloat16
	case *core.Float8E4M3:
		return nccl.Float8e4m3
	}
	return nccl.Float8e5m2
}

// check returns an error unless device can apply r to elements of type t.
func (r Reduction) check(t nccl.DataType, device *core.Device) error {
	switch {
	case r > Mean:
		return fmt.Errorf("there is no reduction %d", uint8(r))
	case t != nccl.Float8e4m3 && t != nccl.Float8e5m2:
		return nil
	case device.ComputeCapability().Major < 9:
		return fmt.Errorf("reducing FP8 needs compute capability 9.0, and %v has %v: %w", device, device.ComputeCapability(), errors.ErrUnsupported)
	}
	return requireNCCL(24, "reducing FP8")
}
