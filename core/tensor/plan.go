package tensor

import (
	"cmp"
	"iter"
	"slices"

	"github.com/purecuda/purecuda/core/internal/transfer"
)

// A rowPlan describes a strided view as rows that are contiguous in its memory, so
// that 2D copies can move them to or from a staging buffer where they lie end to end.
// Sizes and the strides of rows are in bytes.
type rowPlan struct {
	width   int           // of a row
	rows    []stridedAxis // where the rows are in the span, in the staging buffer's order; the last is the longest
	size    int           // of the staging buffer
	first   int           // the index in the staging buffer of the view's first element
	strides []int         // of the view's axes in the staging buffer, in elements
}

// newRowPlan returns the plan for a view that is not empty.
func newRowPlan(g *geometry) *rowPlan {
	distance := func(axis int) int { return max(g.strides[axis], -g.strides[axis]) * g.dtype.Size() }
	var axes []int
	for axis, extent := range g.shape {
		if extent > 1 && g.strides[axis] != 0 {
			axes = append(axes, axis)
		}
	}
	slices.SortFunc(axes, func(a, b int) int { return cmp.Compare(distance(b), distance(a)) })

	type group struct {
		stridedAxis
		axes []int
	}
	var runs []stridedAxis
	var groups []group
	for _, axis := range axes {
		if runs = appendAxis(runs, stridedAxis{g.shape[axis], distance(axis)}); len(runs) > len(groups) {
			groups = append(groups, group{})
		}
		last := &groups[len(groups)-1]
		last.stridedAxis, last.axes = runs[len(runs)-1], append(last.axes, axis)
	}

	p := &rowPlan{width: g.dtype.Size(), strides: make([]int, len(g.shape))}
	outer := groups
	if last := len(groups) - 1; last >= 0 && groups[last].stride == p.width {
		p.width, outer = p.width*groups[last].extent, groups[:last]
	}
	slices.SortStableFunc(outer, func(a, b group) int { return cmp.Compare(a.extent, b.extent) })
	for _, each := range outer {
		p.rows = append(p.rows, each.stridedAxis)
	}

	count := 1
	for _, each := range slices.Backward(groups) {
		for _, axis := range slices.Backward(each.axes) {
			if p.strides[axis] = count; g.strides[axis] < 0 {
				p.strides[axis] = -count
				p.first += count * (g.shape[axis] - 1)
			}
			count *= g.shape[axis]
		}
	}
	p.size = count * g.dtype.Size()
	return p
}

// A rowBlock is some evenly spaced rows, which the driver copies in one call.
type rowBlock struct {
	memory, stage              int // offsets
	width, height, memoryPitch int
}

// blocks splits the rows into 2D copies whose pitches the driver accepts.
func (p *rowPlan) blocks(maxPitch int) iter.Seq[rowBlock] {
	return func(yield func(rowBlock) bool) {
		outer, inner := p.rows, stridedAxis{1, p.width}
		if last := len(outer) - 1; last >= 0 && p.width <= outer[last].stride && outer[last].stride <= maxPitch {
			outer, inner = outer[:last], outer[last]
		}
		stage := 0
		for memory := range offsets(outer) {
			for done := 0; done < p.width; done += maxPitch {
				b := rowBlock{memory + done, stage + done, min(p.width-done, maxPitch), inner.extent, min(inner.stride, maxPitch)}
				if !yield(b) {
					return
				}
			}
			stage += p.width * inner.extent
		}
	}
}

// offsets walks runs, none of them empty, with the last varying fastest.
func offsets(runs []stridedAxis) iter.Seq[int] {
	return func(yield func(int) bool) {
		index := make([]int, len(runs))
		for offset := 0; yield(offset); {
			i := len(runs) - 1
			for ; i >= 0 && index[i] == runs[i].extent-1; i-- {
				offset -= index[i] * runs[i].stride
				index[i] = 0
			}
			if i < 0 {
				return
			}
			index[i]++
			offset += runs[i].stride
		}
	}
}

// reorder copies on the CPU between host, which has g's elements in row-major
// order, and other, in which they have the given first index and strides.
func (g *geometry) reorder(way transfer.Direction, host, other []byte, first int, strides []int) {
	if len(host) == 0 {
		return
	}
	size := g.dtype.Size()
	var runs []stridedAxis
	for i, extent := range g.shape {
		runs = appendAxis(runs, stridedAxis{extent, strides[i] * size})
	}
	width, inner := size, stridedAxis{1, 0}
	if last := len(runs) - 1; last >= 0 && runs[last].stride == size {
		width, runs = size*runs[last].extent, runs[:last]
	}
	if last := len(runs) - 1; last >= 0 {
		inner, runs = runs[last], runs[:last]
	}
	next := 0
	for offset := range offsets(runs) {
		if offset += first * size; way == transfer.ToHost {
			copyStrided(host, next, width, other, offset, inner.stride, width, inner.extent)
		} else {
			copyStrided(other, offset, inner.stride, host, next, width, width, inner.extent)
		}
		next += width * inner.extent
	}
}

// copyStrided copies count evenly spaced pieces of width bytes.
func copyStrided(dst []byte, to, toStep int, src []byte, from, fromStep, width, count int) {
	for range count {
		// A constant size is a single instruction, where copy is a call.
		switch width {
		case 2:
			*(*[2]byte)(dst[to:]) = [2]byte(src[from:])
		case 4:
			*(*[4]byte)(dst[to:]) = [4]byte(src[from:])
		case 8:
			*(*[8]byte)(dst[to:]) = [8]byte(src[from:])
		default:
			copy(dst[to:to+width], src[from:from+width])
		}
		to, from = to+toStep, from+fromStep
	}
}
