package algo_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/compute/algo"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/jit"
)

func TestGPUExpressionsMap(t *testing.T) {
	r := newRig(t)
	for _, n := range r.lengths() {
		x, y, p := each(randomBits[int32](r, n), func(v int32) int32 { return v>>8 | 1 }), randomBits[uint8](r, n), r.Int32()
		onGPU, flags := upload(r, x), blank[bool](r, n)
		r.must(algo.Map2(t.Context(), r.stream, flags.Buffer, onGPU.Buffer, upload(r, y).Buffer, "(x & 255) < y // grüße"))
		flags.is(each(sequence[int](n), func(i int) bool { return uint8(x[i]) < y[i] })...)

		dst := orInPlace(r, onGPU)
		r.must(algo.Map(t.Context(), r.stream, dst.Buffer, onGPU.Buffer, "p[1] / x\r\n + i", 0, p))
		dst.is(each(sequence[int32](n), func(i int32) int32 { return p/x[i] + i })...)

		halves := each(x, func(v int32) core.Float16 { return core.NewFloat16(float32(v % 1000)) })
		scaled := blank[core.BFloat16](r, n)
		r.must(algo.Map(t.Context(), r.stream, scaled.Buffer, upload(r, halves).Buffer, "fabsf(x) * p[0]", core.NewFloat16(0.25)))
		scaled.is(each(x, func(v int32) core.BFloat16 { return core.NewBFloat16(float32(math.Abs(float64(v%1000)) / 4)) })...)
	}
}

func TestGPUExpressionsFilter(t *testing.T) {
	r := newRig(t)
	for _, n := range r.lengths() {
		x, least := float64s.random(r, n), r.NormFloat64()
		var want []float64
		for i, v := range x {
			if v > least || i%7 == 0 {
				want = append(want, v)
			}
		}
		checkSelection(r, x, want, func(dst guarded[float64], count guarded[int32], x guarded[float64]) error {
			return algo.Filter(t.Context(), r.stream, dst.Buffer, count.Buffer, x.Buffer, "x > p[0] || i % 7 == 0", least)
		})
	}
}

// compose treats a number as the function v → high × v + low, so it does not commute.
const composition = "(a >> 32) * (b >> 32) << 32 | unsigned((b >> 32) * a + b)"

func compose(a, b uint64) uint64 { return (a>>32)*(b>>32)<<32 | uint64(uint32((b>>32)*a+b)) }

func TestGPUExpressionsReduceAndScan(t *testing.T) {
	r := newRig(t)
	for _, n := range r.lengths() {
		r.doing = fmt.Sprint(n, " elements")
		odd := each(randomBits[uint8](r, n), func(v uint8) uint8 { return v | 1 })
		product, want := blank[uint8](r, 1), uint8(1)
		for _, v := range odd {
			want *= v
		}
		r.must(algo.Reduce(t.Context(), r.stream, product.Buffer, upload(r, odd).Buffer, "a * b", 1))
		product.is(want)

		x, composed := each(randomBits[uint64](r, n), func(v uint64) uint64 { return v | 1<<32 }), []uint64{1 << 32}
		for i, v := range x {
			composed = append(composed, compose(composed[i], v))
		}
		for _, exclusive := range []bool{false, true} {
			onGPU := upload(r, x)
			dst := orInPlace(r, onGPU)
			r.must(either(exclusive, algo.InclusiveScan[uint64], algo.ExclusiveScan[uint64])(t.Context(), r.stream, dst.Buffer, onGPU.Buffer, composition, 1<<32))
			dst.is(either(exclusive, composed[1:], composed[:n])...)
		}

		walk := each(sequence[int](n), func(i int) float32 { return float32(r.IntN(i/200 + 2)) })
		halves, peaks := upload(r, each(walk, core.NewFloat16)), slices.Clone(walk)
		for i := 1; i < n; i++ {
			peaks[i] = max(peaks[i], peaks[i-1])
		}
		r.must(algo.InclusiveScan(t.Context(), r.stream, halves.Buffer, halves.Buffer, "max(a, b)", core.NewFloat16(float32(math.Inf(-1)))))
		halves.is(each(peaks, core.NewFloat16)...)
	}
}

func TestGPUExpressionsAreCompiledOnce(t *testing.T) {
	r := newRig(t)
	x := upload(r, []int32{1, 2})
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, algo.Map(cancelled, r.stream, x.Buffer, x.Buffer, "x * 3"), context.Canceled)
	r.must(algo.Map(t.Context(), r.stream, x.Buffer, x.Buffer, "x * 3"))
	r.must(algo.Map(cancelled, r.stream, x.Buffer, x.Buffer, "x * 3")) // which has nothing to wait for
	x.is(9, 18)

	var rejected *jit.Error
	require.ErrorAs(t, algo.Map(t.Context(), r.stream, x.Buffer, x.Buffer, "x + y"), &rejected)
	assert.Regexp(t, `expression:1:5: .*"y"`, rejected.Error())
}
