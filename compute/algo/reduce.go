package algo

import "github.com/purecuda/purecuda/core"

// Sum sets the one element of total to the sum of x, or to zero if x is empty.
// Half floats are added as float32 and rounded once, at the end.
//
// Like the other reductions it takes at most 16 bytes of scratch memory for every
// 16,384 elements of a row, and none for rows that are no longer than that.
func Sum[T Number](stream *core.Stream, total, x *core.Buffer[T]) error {
	r := newReduction("total", total, x, whole)
	return failed("Sum", r.sum(stream))
}

// SumRows is [Sum] for each row of x, a row-major matrix with a row for each element
// of sums. A row's sum has the same bits as Sum would give.
func SumRows[T Number](stream *core.Stream, sums, x *core.Buffer[T]) error {
	r := newReduction("sums", sums, x, byRows)
	return failed("SumRows", r.sum(stream))
}

// SumSegments is [Sum] for each segment x[offsets[i]:offsets[i+1]], so offsets has
// one element more than sums. A segment is cut to the bounds of x, and is empty if it
// ends before it starts. Every segment gets the threads that one of the mean length
// needs, so one that is far longer than the others is slow.
func SumSegments[T Number, O Index](stream *core.Stream, sums, x *core.Buffer[T], offsets *core.Buffer[O]) error {
	r := newReduction("sums", sums, x, byOffsets(offsets))
	return failed("SumSegments", r.sum(stream))
}

// Min sets the one element of least to the least of x, which must not be empty. As
// with the built-in min, any NaN makes it NaN, and -0 is less than +0.
func Min[T Number](stream *core.Stream, least, x *core.Buffer[T]) error {
	r := newReduction("least", least, x, whole)
	return failed("Min", r.extreme(stream, minimum))
}

// MinRows is [Min] for each row, as in [SumRows].
func MinRows[T Number](stream *core.Stream, least, x *core.Buffer[T]) error {
	r := newReduction("least", least, x, byRows)
	return failed("MinRows", r.extreme(stream, minimum))
}

// MinSegments is [Min] for each segment, as in [SumSegments]. An empty one gives the
// greatest value of T, which for floats is +Inf.
func MinSegments[T Number, O Index](stream *core.Stream, least, x *core.Buffer[T], offsets *core.Buffer[O]) error {
	r := newReduction("least", least, x, byOffsets(offsets))
	return failed("MinSegments", r.extreme(stream, minimum))
}

// Max sets the one element of greatest to the greatest of x, which must not be empty.
// As with the built-in max, any NaN makes it NaN, and +0 is greater than -0.
func Max[T Number](stream *core.Stream, greatest, x *core.Buffer[T]) error {
	r := newReduction("greatest", greatest, x, whole)
	return failed("Max", r.extreme(stream, maximum))
}

// MaxRows is [Max] for each row, as in [SumRows].
func MaxRows[T Number](stream *core.Stream, greatest, x *core.Buffer[T]) error {
	r := newReduction("greatest", greatest, x, byRows)
	return failed("MaxRows", r.extreme(stream, maximum))
}

// MaxSegments is [Max] for each segment, as in [SumSegments]. An empty one gives the
// least value of T, which for floats is -Inf.
func MaxSegments[T Number, O Index](stream *core.Stream, greatest, x *core.Buffer[T], offsets *core.Buffer[O]) error {
	r := newReduction("greatest", greatest, x, byOffsets(offsets))
	return failed("MaxSegments", r.extreme(stream, maximum))
}

// ArgMin sets the one element of index to where x, which must not be empty, has its
// first NaN, or else first equals its [Min].
func ArgMin[I Index, T Number](stream *core.Stream, index *core.Buffer[I], x *core.Buffer[T]) error {
	r := newReduction("index", index, x, whole)
	return failed("ArgMin", r.extreme(stream, minimum|itsIndex))
}

// ArgMinRows is [ArgMin] for each row, as in [SumRows]. The indices are columns.
func ArgMinRows[I Index, T Number](stream *core.Stream, indices *core.Buffer[I], x *core.Buffer[T]) error {
	r := newReduction("indices", indices, x, byRows)
	return failed("ArgMinRows", r.extreme(stream, minimum|itsIndex))
}

// ArgMinSegments is [ArgMin] for each segment, as in [SumSegments]. An index counts from
// the start of its segment. That of an empty one has all bits set, which is -1 if I is signed.
func ArgMinSegments[I Index, T Number, O Index](stream *core.Stream, indices *core.Buffer[I], x *core.Buffer[T], offsets *core.Buffer[O]) error {
	r := newReduction("indices", indices, x, byOffsets(offsets))
	return failed("ArgMinSegments", r.extreme(stream, minimum|itsIndex))
}

// ArgMax sets the one element of index to where x, which must not be empty, has its
// first NaN, or else first equals its [Max].
func ArgMax[I Index, T Number](stream *core.Stream, index *core.Buffer[I], x *core.Buffer[T]) error {
	r := newReduction("index", index, x, whole)
	return failed("ArgMax", r.extreme(stream, maximum|itsIndex))
}

// ArgMaxRows is [ArgMax] for each row, as in [SumRows]. The indices are columns.
func ArgMaxRows[I Index, T Number](stream *core.Stream, indices *core.Buffer[I], x *core.Buffer[T]) error {
	r := newReduction("indices", indices, x, byRows)
	return failed("ArgMaxRows", r.extreme(stream, maximum|itsIndex))
}

// ArgMaxSegments is [ArgMax] for each segment, as in [ArgMinSegments].
func ArgMaxSegments[I Index, T Number, O Index](stream *core.Stream, indices *core.Buffer[I], x *core.Buffer[T], offsets *core.Buffer[O]) error {
	r := newReduction("indices", indices, x, byOffsets(offsets))
	return failed("ArgMaxSegments", r.extreme(stream, maximum|itsIndex))
}
