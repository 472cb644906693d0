package blas_test

import (
	"math/cmplx"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/compute/blas"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/internal/testing/gputest"
)

func TestMain(m *testing.M) { gputest.Main(m) }

type element interface{ blas.Input | blas.Output }

// narrow returns the nearest T to v, or to its real part.
func narrow[T element](v complex128) (out T) {
	switch p := any(&out).(type) {
	case *float32:
		*p = float32(real(v))
	case *float64:
		*p = real(v)
	case *complex64:
		*p = complex64(v)
	case *complex128:
		*p = v
	case *core.Float16:
		*p = core.NewFloat16(float32(real(v)))
	case *core.BFloat16:
		*p = core.NewBFloat16(float32(real(v)))
	case *core.Float8E4M3:
		*p = core.NewFloat8E4M3(float32(real(v)))
	case *int8:
		*p = int8(real(v))
	case *int32:
		*p = int32(real(v))
	}
	return out
}

func widen[T element](v T) complex128 {
	switch v := any(v).(type) {
	case float32:
		return complex(float64(v), 0)
	case float64:
		return complex(v, 0)
	case complex64:
		return complex128(v)
	case interface{ Float32() float32 }:
		return complex(float64(v.Float32()), 0)
	case int8:
		return complex(float64(v), 0)
	case int32:
		return complex(float64(v), 0)
	}
	return any(v).(complex128)
}

func isComplex[T element]() bool { return widen(narrow[T](1i)) == 1i }

// A trial makes random operands of small integers, whose sums are exact.
type trial struct {
	*testing.T
	*rand.Rand
	stream *core.Stream
	unit   int // sizes, strides and offsets are multiples of it
}

func newTrial(t *testing.T) *trial {
	return &trial{t, rand.New(rand.NewPCG(5, 6)), coretest.Stream(t), 1}
}

func (t *trial) size() int { return t.unit * t.IntN(1+40/t.unit) }

func (t *trial) coin() bool { return t.IntN(2) == 0 }

func (t *trial) small() complex128 { return complex(float64(t.IntN(5)-2), float64(t.IntN(5)-2)) }

// A mirror is matrices on the device, and what their whole buffer should hold.
type mirror[T element] struct {
	blas.Matrix[T]
	step int
	host []T
}

// newMirror makes count matrices, with random gaps around and within them.
func newMirror[T element](t *trial, count, rows, cols int, columnMajor bool) *mirror[T] {
	lines, width := rows, cols
	if columnMajor {
		lines, width = cols, rows
	}
	m := &mirror[T]{Matrix: blas.Matrix[T]{Rows: rows, Cols: cols, Stride: width + t.unit*t.IntN(3), ColumnMajor: columnMajor}}
	m.step = lines*m.Stride + t.unit*t.IntN(3)
	offset := t.unit * t.IntN(4)
	all := make([]T, offset+count*m.step+1)
	for i := range all {
		all[i] = narrow[T](t.small())
	}
	m.host = all[offset:]
	m.Data = coretest.Keep(coretest.Keep(core.Upload(t.stream, all))(t).Slice(offset, len(all)))(t)
	return m
}

func (m *mirror[T]) index(batch, i, j int) int {
	if m.ColumnMajor {
		i, j = j, i
	}
	return batch*m.step + i*m.Stride + j
}

func (m *mirror[T]) at(batch, i, j int) complex128 { return widen(m.host[m.index(batch, i, j)]) }

func (m *mirror[T]) set(batch, i, j int, v complex128) { m.host[m.index(batch, i, j)] = narrow[T](v) }

// vector returns a mirror of one column as a vector.
func (m *mirror[T]) vector(t *trial) blas.Vector[T] {
	v, err := m.Col(0)
	require.NoError(t, err)
	return v
}

// check compares the whole buffer, gaps included.
func (m *mirror[T]) check(t *trial, tolerance float64, about ...any) {
	t.Helper()
	for i, got := range coretest.Download(t, t.stream, m.Data) {
		if want := widen(m.host[i]); cmplx.IsNaN(widen(got)) || cmplx.Abs(widen(got)-want) > tolerance*max(1, cmplx.Abs(want)) {
			t.Fatalf("element %d is %v, and should be %v, in %+v for %+v", i, got, want, m.Matrix, about)
		}
	}
}

func filled[T any](t *testing.T, stream *core.Stream, rows, cols int, value T) blas.Matrix[T] {
	m, err := blas.Alloc[T](stream, rows, cols)
	coretest.Keep(m.Data, err)(t)
	require.NoError(t, m.Data.Fill(stream, value))
	return m
}

// allAre checks every element of m's buffer.
func allAre[T comparable](t *testing.T, stream *core.Stream, m blas.Matrix[T], want T) {
	t.Helper()
	for i, got := range coretest.Download(t, stream, m.Data) {
		if got != want {
			t.Errorf("element %d is %v, and should be %v", i, got, want)
			return
		}
	}
}
