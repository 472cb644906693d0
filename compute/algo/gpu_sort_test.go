package algo_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/purecuda/purecuda/compute/algo"
)

func TestGPUSorts(t *testing.T) { forEachType(t, typeTests.sorts) }

func (m numbers[T]) sorts(r *rig) {
	for _, n := range r.lengths() {
		for _, descending := range []bool{false, true} {
			x := m.random(r, n)
			order := m.order(x, descending)
			r.doing += fmt.Sprint(", descending ", descending)

			onGPU, narrow, wide := upload(r, x), blank[int32](r, n), blank[int](r, n)
			sorted := orInPlace(r, onGPU)
			r.must(either(descending, algo.ArgSort[int32, T], algo.ArgSortDescending[int32, T])(r.stream, narrow.Buffer, onGPU.Buffer))
			r.must(either(descending, algo.ArgSort[int, T], algo.ArgSortDescending[int, T])(r.stream, wide.Buffer, onGPU.Buffer))
			onGPU.is(x...)
			r.must(either(descending, algo.Sort[T], algo.SortDescending[T])(r.stream, sorted.Buffer, onGPU.Buffer))
			sorted.is(permuted(x, order)...)
			narrow.is(as[int32](order)...)
			wide.is(order...)

			sortPairs[uint32](r, x, order, descending)
			sortPairs[[2]int32](r, x, order, descending)
			either(descending, sortPairs[[3]uint8, T], sortPairs[[3]int64, T])(r, x, order, descending)
		}
	}
}

func sortPairs[V any, K algo.Number](r *rig, keys []K, order []int, descending bool) {
	values := randomBits[V](r, len(keys))
	k, v := upload(r, keys), upload(r, values)
	sortedKeys, sortedValues := orInPlace(r, k), orInPlace(r, v)
	r.must(either(descending, algo.SortPairs[K, V], algo.SortPairsDescending[K, V])(r.stream, sortedKeys.Buffer, sortedValues.Buffer, k.Buffer, v.Buffer))
	sortedKeys.is(permuted(keys, order)...)
	sortedValues.is(permuted(values, order)...)
}

func TestGPURankings(t *testing.T) { forEachType(t, typeTests.rankings) }

func (m numbers[T]) rankings(r *rig) {
	for _, columns := range append(r.lengths(), 40_000) {
		for _, greatest := range []bool{false, true} {
			rows := either(r.IntN(2) == 0, 1, 2+r.IntN(min(20, 50_000/(columns+1)+1)))
			x := m.random(r, rows*columns)
			onGPU, doing := upload(r, x), r.doing
			orders := each(sequence[int](rows), func(row int) []int { return m.order(x[row*columns:][:columns], greatest) })
			for _, k := range either(testing.Short(), []int{0, 1, 2 + r.IntN(255), 257 + r.IntN(1000), 2048, 2049}, []int{100}) {
				k = min(k, columns)
				r.doing = fmt.Sprintf("%s, %d of each of %d rows, greatest %v", doing, k, rows, greatest)
				values, indices := blank[T](r, rows*k), blank[uint32](r, rows*k)
				if rows == 1 {
					r.must(either(greatest, algo.BottomK[T, uint32], algo.TopK[T, uint32])(r.stream, values.Buffer, indices.Buffer, onGPU.Buffer))
				} else {
					r.must(either(greatest, algo.BottomKRows[T, uint32], algo.TopKRows[T, uint32])(r.stream, values.Buffer, indices.Buffer, onGPU.Buffer, rows))
				}
				var wantValues []T
				var wantIndices []int
				for row, order := range orders {
					wantValues, wantIndices = append(wantValues, permuted(x[row*columns:], order[:k])...), append(wantIndices, order[:k]...)
				}
				indices.is(as[uint32](wantIndices)...)
				values.is(wantValues...)
			}
		}
	}
}

func TestGPUSearches(t *testing.T) { forEachType(t, typeTests.searches) }

func (m numbers[T]) searches(r *rig) {
	for _, n := range r.lengths() {
		sorted := m.random(r, n)
		slices.SortFunc(sorted, m.compare)
		targets := slices.Concat(m.random(r, r.IntN(300)), sorted[:min(n, 50)], sorted[max(n-50, 0):])
		positions := blank[int](r, len(targets))
		r.must(algo.Search(r.stream, positions.Buffer, upload(r, sorted).Buffer, upload(r, targets).Buffer))
		positions.is(each(targets, func(target T) int {
			i, _ := slices.BinarySearchFunc(sorted, target, m.compare)
			return i
		})...)
	}
}
