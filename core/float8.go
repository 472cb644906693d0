package core

import (
	"fmt"
	"math"
)

// Float8E4M3 is CUDA's __nv_fp8_e4m3, with 4 bits of exponent and 3 of fraction.
// It has no infinities.
type Float8E4M3 struct{ bits uint8 }

// NewFloat8E4M3 returns the Float8E4M3 nearest to f, with ties going to even. As
// in CUDA, magnitudes above 448 become 448, infinite ones too.
func NewFloat8E4M3(f float32) Float8E4M3 {
	bits := math.Float32bits(f)
	encoded := min(narrow(bits&^signBit, 3, 7), 0x7e)
	if bits&^signBit > infinityBits {
		encoded = 0x7f
	}
	return Float8E4M3{uint8(bits>>24&0x80 | encoded)}
}

// Float8E4M3FromBits returns the Float8E4M3 with the given encoding.
func Float8E4M3FromBits(bits uint8) Float8E4M3 { return Float8E4M3{bits} }

// Bits returns the encoding of h.
func (h Float8E4M3) Bits() uint8 { return h.bits }

// Float32 returns h exactly.
func (h Float8E4M3) Float32() float32 {
	if h.bits&0x7f == 0x7f {
		return float32(math.NaN())
	}
	// In the place of a Float16's bits, it lacks only the difference of the biases.
	return Float16{uint16(h.bits&0x80)<<8 | uint16(h.bits&0x7f)<<7}.Float32() * 0x1p8
}

// String returns h in decimal.
func (h Float8E4M3) String() string { return decimal(h.Float32()) }

// Format makes package fmt print h as it would a float32.
func (h Float8E4M3) Format(state fmt.State, verb rune) { formatFloat(state, verb, h.Float32()) }

// Float8E5M2 is CUDA's __nv_fp8_e5m2, with 5 bits of exponent and 2 of fraction.
// It is the upper half of a [Float16].
type Float8E5M2 struct{ bits uint8 }

// NewFloat8E5M2 returns the Float8E5M2 nearest to f, with ties going to even. As
// in CUDA, magnitudes above 57344 become 57344, infinite ones too.
func NewFloat8E5M2(f float32) Float8E5M2 {
	bits := math.Float32bits(f)
	encoded := min(narrow(bits&^signBit, 2, 15), 0x7b)
	if bits&^signBit > infinityBits {
		encoded = 0x7f
	}
	return Float8E5M2{uint8(bits>>24&0x80 | encoded)}
}

// Float8E5M2FromBits returns the Float8E5M2 with the given encoding.
func Float8E5M2FromBits(bits uint8) Float8E5M2 { return Float8E5M2{bits} }

// Bits returns the encoding of h.
func (h Float8E5M2) Bits() uint8 { return h.bits }

// Float32 returns h exactly.
func (h Float8E5M2) Float32() float32 {
	return Float16{uint16(h.bits) << 8}.Float32()
}

// String returns h in decimal.
func (h Float8E5M2) String() string { return decimal(h.Float32()) }

// Format makes package fmt print h as it would a float32.
func (h Float8E5M2) Format(state fmt.State, verb rune) { formatFloat(state, verb, h.Float32()) }
