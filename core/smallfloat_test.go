package core_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
)

func TestFloat8RoundsToNearestEvenAndSaturates(t *testing.T) {
	for name, f := range map[string]struct {
		top            uint8
		least, largest float32
		widen          func(uint8) float32
		narrow         func(float32) uint8
	}{
		"E4M3": {0x7e, 0x1p-9, 448, func(b uint8) float32 { return core.Float8E4M3FromBits(b).Float32() }, func(f float32) uint8 { return core.NewFloat8E4M3(f).Bits() }},
		"E5M2": {0x7b, 0x1p-16, 57344, func(b uint8) float32 { return core.Float8E5M2FromBits(b).Float32() }, func(f float32) uint8 { return core.NewFloat8E5M2(f).Bits() }},
	} {
		for bits := range f.top {
			low, high := f.widen(bits), f.widen(bits+1)
			middle := (low + high) / 2
			assert.Equal(t, []uint8{bits, bits | 0x80, bits, (bits + 1) &^ 1, bits + 1},
				[]uint8{f.narrow(low), f.narrow(-low), f.narrow(math.Nextafter32(middle, low)), f.narrow(middle), f.narrow(math.Nextafter32(middle, high))}, name)
		}
		assert.Equal(t, []float32{f.least, f.largest, -f.largest}, []float32{f.widen(1), f.widen(f.top), f.widen(f.narrow(float32(math.Inf(-1))))}, name)
		assert.True(t, math.IsNaN(float64(f.widen(f.narrow(float32(math.NaN()))))), name)
	}
}

func roundTrip[T core.SmallFloat](t *testing.T) {
	src, small, back := []float32{1, -0.5, 3.0001, 0}, make([]T, 4), make([]float32, 4)
	require.NoError(t, core.FromFloat32s(small, src))
	require.NoError(t, core.ToFloat32s(back, small))
	assert.Equal(t, []float32{1, -0.5, 3, 0}, back)
	assert.Equal(t, "[1 -0.5 3 0] [ 1.00 -0.50] 3e+00 -0.5", fmt.Sprintf("%v %5.2f %.0e %s", small, small[:2], any(small[2]), any(small[1])))
	assert.EqualError(t, core.FromFloat32s(small[1:], src), "cannot convert 4 numbers into a slice of 3")
	assert.EqualError(t, core.ToFloat32s(back, small[1:]), "cannot convert 3 numbers into a slice of 4")
}

func TestSmallFloatSlicesConvertAndPrint(t *testing.T) {
	roundTrip[core.Float16](t)
	roundTrip[core.BFloat16](t)
	roundTrip[core.Float8E4M3](t)
	roundTrip[core.Float8E5M2](t)
}

func BenchmarkFloat16Slices(b *testing.B) {
	wide, half := make([]float32, 32<<20), make([]core.Float16, 32<<20)
	for i := range wide {
		wide[i] = float32(rand.NormFloat64())
	}
	b.Run("narrow", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, core.FromFloat32s(half, wide))
		}
	})
	b.Run("widen", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, core.ToFloat32s(wide, half))
		}
	})
}
