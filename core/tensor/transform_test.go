package tensor_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core/tensor"
)

func TestTransforms(t *testing.T) {
	v := hostView(t, 2, 3)
	check := func(shape []int, elements ...int32) func(*tensor.View, error) {
		return func(got *tensor.View, err error) {
			t.Helper()
			require.NoError(t, err)
			assert.Equal(t, shape, got.Shape())
			assert.Equal(t, append([]int32{}, elements...), read[int32](t, nil, got))
		}
	}
	check([]int{2, 2}, 1, 2, 4, 5)(v.Slice(1, 1, 3))
	check([]int{0, 3})(v.Slice(0, 2, 2))
	check([]int{2, 2}, 0, 2, 3, 5)(v.Step(1, 2))
	check([]int{2, 3}, 3, 4, 5, 0, 1, 2)(v.Step(0, -1))
	check([]int{2, 1}, 0, 3)(v.Step(1, math.MaxInt))
	check([]int{2, 1}, 2, 5)(v.Step(1, math.MinInt))
	check([]int{2}, 1, 4)(v.Index(1, 1))
	check([]int{2}, 2, 5)(v.Index(1, -1))
	check([]int{2}, 0, 3)(v.Index(1, -3))
	check([]int{3}, 0, 1, 2)(must(v.Step(0, -1)).Index(0, -1))
	check([]int{}, 5)(must(v.Index(0, 1)).Index(0, 2))
	check([]int{3, 2}, 0, 3, 1, 4, 2, 5)(v.Permute(1, 0))
	check([]int{3, 1, 2}, 0, 1, 2, 3, 4, 5)(v.Reshape(-1, 1, 2))
	check([]int{0, 7})(must(v.Slice(1, 0, 0)).Reshape(-1, 7))
	check([]int{3, 1, 2}, 0, 3, 1, 4, 2, 5)(must(v.Permute(1, 0)).Unsqueeze(1))
	check([]int{6}, 0, 1, 2, 3, 4, 5)(must(v.Reshape(1, 6, 1)).Squeeze())
	check([]int{1, 6}, 0, 1, 2, 3, 4, 5)(must(v.Reshape(1, 6, 1)).Squeeze(2))
	column := must(v.Slice(1, 1, 2))
	check([]int{2, 2, 2}, 1, 1, 4, 4, 1, 1, 4, 4)(column.Broadcast(2, 2, 2))
	check([]int{2, 0})(column.Broadcast(2, 0))
	assert.True(t, must(column.Broadcast(2, 2)).ReadOnly())
	assert.False(t, must(column.Broadcast(1, 2, 1)).ReadOnly())
	assert.True(t, must(must(v.AsReadOnly()).Index(0, 0)).ReadOnly())

	deep := must(v.Reshape(append(slices.Repeat([]int{1}, 63), 6)...))
	check([]int{}, 4)(must(deep.Index(63, 4)).Squeeze())
	for want, err := range map[string]error{
		"no axis 2":        errorOf(v.Slice(2, 0, 1)),
		"no axis -1":       errorOf(v.Index(-1, 0)),
		"slice [1:4]":      errorOf(v.Slice(1, 1, 4)),
		"slice [2:1]":      errorOf(v.Slice(1, 2, 1)),
		"index 2":          errorOf(v.Index(0, 2)),
		"index -3":         errorOf(v.Index(0, -3)),
		"index -1":         errorOf(must(v.Slice(0, 0, 0)).Index(0, -1)),
		"cannot be zero":   errorOf(v.Step(0, 0)),
		"named twice":      errorOf(v.Permute(1, 1)),
		"order of 1 axes":  errorOf(v.Permute(0)),
		"extent is not 1":  errorOf(v.Squeeze(0)),
		"cannot be at 3":   errorOf(v.Unsqueeze(3)),
		"not 65":           errorOf(deep.Unsqueeze(0)),
		"[2 3] to [3]":     errorOf(v.Broadcast(3)),
		"[2 3] to [2 6]":   errorOf(v.Broadcast(2, 6)),
		"overflows":        errorOf(v.Broadcast(1<<62, 2, 3)),
		"fill shape [4 -1": errorOf(v.Reshape(4, -1)),
		"negative":         errorOf(v.Reshape(-1, -1)),
		"any extent":       errorOf(v.Reshape(0, -1)),
		"without a copy":   errorOf(must(v.Permute(1, 0)).Reshape(6)),
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestReinterpret(t *testing.T) {
	v := hostView(t, 2, 4)
	middle := must(v.Slice(1, 1, 3))
	halves := must(middle.Reinterpret(tensor.Uint16))
	assert.Equal(t, []int{8, 1}, halves.Strides())
	assert.Equal(t, []uint16{1, 0, 2, 0, 5, 0, 6, 0}, read[uint16](t, nil, halves))
	assert.Equal(t, []int64{2 | 3<<32, 6 | 7<<32}, read[int64](t, nil, must(must(v.Slice(1, 2, 4)).Reinterpret(tensor.Int64))))
	assert.Equal(t, [][2]int32{{1, 2}, {5, 6}}, read[[2]int32](t, nil, must(middle.Reinterpret(tensor.Opaque(8)))))
	assert.Equal(t, []int{1, 4}, must(must(v.Permute(1, 0)).Reinterpret(tensor.Float32)).Strides())

	assert.ErrorContains(t, errorOf(middle.Reinterpret(tensor.Int64)), "not a multiple of 8")
	assert.ErrorContains(t, errorOf(v.Reinterpret(0)), "not an element type")
	for _, unsuited := range []*tensor.View{
		must(v.Step(1, 2)), must(v.Slice(1, 0, 3)), must(hostView(t, 2, 3).Slice(1, 0, 2)), must(hostView(t, 1).Squeeze()),
	} {
		assert.ErrorContains(t, errorOf(unsuited.Reinterpret(tensor.Int64)), "does not divide", "%v", unsuited)
	}
}

// wander applies a few random slices, steps and permutations.
func wander(r *rand.Rand, v *tensor.View) *tensor.View {
	for range r.IntN(5) {
		axis := r.IntN(v.Rank())
		switch extent := v.Shape()[axis]; r.IntN(3) {
		case 0:
			low := r.IntN(extent)
			v = must(v.Slice(axis, low, low+1+r.IntN(extent-low)))
		case 1:
			v = must(v.Step(axis, []int{-3, -2, -1, 2, 3}[r.IntN(5)]))
		default:
			v = must(v.Permute(r.Perm(v.Rank())...))
		}
	}
	return v
}

// Reshape must work exactly when some strides give the elements in their order.
func TestReshapeWheneverPossible(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	base := hostView(t, 4, 6, 2, 4)
	outcomes := map[bool]int{}
	for range 2000 {
		v := wander(r, base)
		elements := read[int32](t, nil, v)
		want := tensor.Layout{Offset: int(elements[0])}
		for left := len(elements); left > 1 || r.IntN(4) == 0; {
			extent := 1 + r.IntN(left)
			for left%extent != 0 {
				extent++
			}
			left /= extent
			want.Shape = append(want.Shape, extent)
			want.Strides = append(want.Strides, int(elements[min(extent-1, 1)*left]-elements[0]))
		}
		possible := slices.Equal(positions(want), elements)
		outcomes[possible]++
		got, err := v.Reshape(want.Shape...)
		require.Equal(t, possible, err == nil, "%v to %v: %v", v, want.Shape, err)
		if possible {
			require.Equal(t, elements, read[int32](t, nil, got), "%v to %v", v, want.Shape)
		}
	}
	assert.Greater(t, min(outcomes[true], outcomes[false]), 200)
}
