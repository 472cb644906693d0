package algo_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/compute/algo"
)

func TestGPUSelections(t *testing.T) { forEachType(t, typeTests.selections) }

// checkSelection has run select want from x, and checks that nothing else is written.
func checkSelection[T any](r *rig, x, want []T, run func(dst guarded[T], count guarded[int32], x guarded[T]) error) {
	r.Helper()
	onGPU, count := upload(r, x), blank[int32](r, 1)
	dst := orInPlace(r, onGPU)
	before := dst.get()
	r.must(run(dst, count, onGPU))
	count.is(int32(len(want)))
	dst.is(slices.Concat(want, before[len(want):])...)
}

func (m numbers[T]) selections(r *rig) {
	for _, n := range r.lengths() {
		x := m.random(r, n)
		for _, share := range []float64{0, r.Float64(), 1} {
			var want []T
			flags := make([]uint8, n)
			for i := range flags {
				if r.Float64() < share {
					flags[i], want = 1<<r.IntN(8), append(want, x[i])
				}
			}
			checkSelection(r, x, want, func(dst guarded[T], count guarded[int32], x guarded[T]) error {
				return algo.Select(r.stream, dst.Buffer, count.Buffer, x.Buffer, upload(r, flags).Buffer)
			})
		}
		r.doing += ", unique"
		want := slices.CompactFunc(slices.Clone(x), func(a, b T) bool { return m.compare(a, b) == 0 && !m.isNaN(a) })
		checkSelection(r, x, want, func(dst guarded[T], count guarded[int32], x guarded[T]) error {
			return algo.Unique(r.stream, dst.Buffer, count.Buffer, x.Buffer)
		})
	}
}

func TestGPUHistograms(t *testing.T) { forEachType(t, typeTests.histograms) }

func (m numbers[T]) histograms(r *rig) {
	for _, n := range r.lengths() {
		x := m.random(r, n)
		for i := range x[:n/2] {
			x[i] = m.from(math.Floor(r.Float64()*12000) / 100)
		}
		bins := []int{1, 49, 100, 8192, 8193}[r.IntN(5)]
		low, high := either(r.IntN(2) == 0, 0, -3.5), either(r.IntN(2) == 0, 49., 100)
		want := make([]int, bins)
		for _, v := range each(x, m.float) {
			if v >= low && v < high {
				want[min(int((v-low)*float64(bins)/(high-low)), bins-1)]++
			}
		}
		onGPU, narrow, wide := upload(r, x), blank[uint32](r, bins), blank[int](r, bins)
		r.must(algo.Histogram(r.stream, narrow.Buffer, onGPU.Buffer, low, high))
		r.must(algo.Histogram(r.stream, wide.Buffer, onGPU.Buffer, low, high))
		narrow.is(as[uint32](want)...)
		wide.is(want...)
	}
}

func TestGPUGatherAndScatter(t *testing.T) {
	r := newRig(t)
	for _, n := range r.lengths() {
		gatherAndScatter[uint8, int32](r, n)
		gatherAndScatter[int16, uint64](r, n)
		gatherAndScatter[float32, int64](r, n)
		gatherAndScatter[float64, uint32](r, n)
		gatherAndScatter[[3]uint8, int](r, n)
		gatherAndScatter[[5]int64, int32](r, n)
	}
}

func gatherAndScatter[T any, I algo.Index](r *rig, n int) {
	r.doing = fmt.Sprintf("%d of %T", n, *new(T))
	limit, outside := r.IntN(2*n+2), int64(0)
	table, indices, gathered := randomBits[T](r, limit), make([]I, n), make([]T, n)
	for i := range indices {
		if limit > 0 && r.IntN(10) > 0 {
			indices[i] = I(r.IntN(limit))
			gathered[i] = table[indices[i]]
		} else {
			indices[i] = I([]int{-1, limit, limit + 1, math.MaxInt32, math.MinInt32, math.MaxInt64}[r.IntN(6)])
			outside++
		}
	}
	onGPU, at, dst, report := upload(r, table), upload(r, indices), blank[T](r, n), blank[int64](r, 1)
	options := either(r.IntN(3) == 0, &algo.IndexOptions{OutOfRange: report.Buffer}, nil)
	checkReport := func() {
		if options != nil {
			report.is(outside)
		}
	}
	r.must(algo.Gather(r.stream, dst.Buffer, onGPU.Buffer, at.Buffer, options))
	dst.is(gathered...)
	checkReport()

	x := randomBits[T](r, n)
	r.must(algo.Scatter(r.stream, onGPU.Buffer, upload(r, x).Buffer, at.Buffer, options))
	checkReport()
	got := onGPU.get()
	for i, index := range indices { // of equal indices, any may win
		if uint64(index) < uint64(limit) {
			table[index] = x[i]
		}
	}
	for i, index := range indices {
		if uint64(index) < uint64(limit) && bytes.Equal(bytesOf(got[index:index+1]), bytesOf(x[i:i+1])) {
			table[index] = x[i]
		}
	}
	require.True(r, bytes.Equal(bytesOf(table), bytesOf(got)), "scatter of %s", r.doing)
}
