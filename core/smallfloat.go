package core

import "fmt"

// SmallFloat is the floating-point types that are narrower than a float32.
type SmallFloat interface {
	Float16 | BFloat16 | Float8E4M3 | Float8E5M2
}

// FromFloat32s sets each element of dst to the value nearest to that of src, as
// [NewFloat16] and its like do. It fails if the lengths differ.
func FromFloat32s[T SmallFloat](dst []T, src []float32) error {
	if len(dst) != len(src) {
		return fmt.Errorf("cannot convert %d numbers into a slice of %d", len(src), len(dst))
	}
	// With a loop for each type, the conversion is no indirect call.
	switch dst := any(dst).(type) {
	case []Float16:
		for i, f := range src {
			dst[i] = NewFloat16(f)
		}
	case []BFloat16:
		for i, f := range src {
			dst[i] = NewBFloat16(f)
		}
	case []Float8E4M3:
		for i, f := range src {
			dst[i] = NewFloat8E4M3(f)
		}
	case []Float8E5M2:
		for i, f := range src {
			dst[i] = NewFloat8E5M2(f)
		}
	}
	return nil
}

// ToFloat32s sets each element of dst to that of src, exactly. It fails if the
// lengths differ.
func ToFloat32s[T SmallFloat](dst []float32, src []T) error {
	if len(dst) != len(src) {
		return fmt.Errorf("cannot convert %d numbers into a slice of %d", len(src), len(dst))
	}
	switch src := any(src).(type) {
	case []Float16:
		for i, h := range src {
			dst[i] = h.Float32()
		}
	case []BFloat16:
		for i, h := range src {
			dst[i] = h.Float32()
		}
	case []Float8E4M3:
		for i, h := range src {
			dst[i] = h.Float32()
		}
	case []Float8E5M2:
		for i, h := range src {
			dst[i] = h.Float32()
		}
	}
	return nil
}
