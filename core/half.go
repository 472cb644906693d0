package core

import (
	"fmt"
	"math"
	"strconv"
)

// Float16 is an IEEE half-precision number, CUDA's __half, for buffers and
// kernel arguments. Do arithmetic on its [Float16.Float32].
type Float16 struct{ bits uint16 }

// NewFloat16 returns the Float16 nearest to f, with ties going to even.
// Magnitudes of 65520 and above become infinite.
func NewFloat16(f float32) Float16 {
	bits := math.Float32bits(f)
	encoded := min(narrow(bits&^signBit, 10, 15), 0x7c00)
	if bits&^signBit > infinityBits {
		encoded = 0x7e00
	}
	return Float16{uint16(bits>>16&0x8000 | encoded)}
}

// The encodings in a float32.
const signBit, infinityBits = 1 << 31, 0xff << 23

// narrow rounds the bits of a float32 that is not negative to a format with the
// given number of fraction bits and exponent bias, and no largest exponent.
func narrow(bits, fraction, bias uint32) uint32 {
	if bits < (128-bias)<<23 {
		// The result is subnormal. Adding a number whose last place is the same rounds to it.
		large := (151 - bias - fraction) << 23
		return math.Float32bits(math.Float32frombits(bits)+math.Float32frombits(large)) - large
	}
	cut := 23 - fraction
	return (bits - (127-bias)<<23 + 1<<(cut-1) - 1 + bits>>cut&1) >> cut
}

// Float16FromBits returns the Float16 with the given encoding.
func Float16FromBits(bits uint16) Float16 { return Float16{bits} }

// Bits returns the encoding of h.
func (h Float16) Bits() uint16 { return h.bits }

// Float32 returns h exactly.
func (h Float16) Float32() float32 {
	sign, exponent, fraction := uint32(h.bits&0x8000)<<16, uint32(h.bits>>10&0x1f), uint32(h.bits&0x3ff)
	switch exponent {
	case 0:
		return math.Float32frombits(sign | math.Float32bits(float32(fraction)*0x1p-24))
	case 0x1f:
		return math.Float32frombits(sign | 0xff<<23 | fraction<<13)
	}
	return math.Float32frombits(sign | (exponent+127-15)<<23 | fraction<<13)
}

// String returns h in decimal.
func (h Float16) String() string { return decimal(h.Float32()) }

// Format makes package fmt print h as it would a float32.
func (h Float16) Format(state fmt.State, verb rune) { formatFloat(state, verb, h.Float32()) }

// BFloat16 is the upper half of a float32, CUDA's __nv_bfloat16, for buffers and
// kernel arguments. Do arithmetic on its [BFloat16.Float32].
type BFloat16 struct{ bits uint16 }

// NewBFloat16 returns the BFloat16 nearest to f, with ties going to even.
func NewBFloat16(f float32) BFloat16 {
	bits := math.Float32bits(f)
	if math.IsNaN(float64(f)) {
		return BFloat16{uint16(bits>>16) | 0x40}
	}
	return BFloat16{uint16((bits + 0x7fff + bits>>16&1) >> 16)}
}

// BFloat16FromBits returns the BFloat16 with the given encoding.
func BFloat16FromBits(bits uint16) BFloat16 { return BFloat16{bits} }

// Bits returns the encoding of h.
func (h BFloat16) Bits() uint16 { return h.bits }

// Float32 returns h exactly.
func (h BFloat16) Float32() float32 { return math.Float32frombits(uint32(h.bits) << 16) }

// String returns h in decimal.
func (h BFloat16) String() string { return decimal(h.Float32()) }

// Format makes package fmt print h as it would a float32.
func (h BFloat16) Format(state fmt.State, verb rune) { formatFloat(state, verb, h.Float32()) }

func decimal(f float32) string { return strconv.FormatFloat(float64(f), 'g', -1, 32) }

func formatFloat(state fmt.State, verb rune, f float32) {
	if state == nil {
		return
	}
	var value any = f
	if verb == 's' || verb == 'q' {
		value = decimal(f)
	}
	_, _ = fmt.Fprintf(state, fmt.FormatString(state, verb), value) // fmt reports its writer's errors
}
