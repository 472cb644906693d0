package blas_test

import (
	"math"
	"math/cmplx"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/compute/blas"
	"github.com/purecuda/purecuda/core/coretest"
)

func vectors[R float32 | float64, T blas.Number](test *testing.T) {
	t := newTrial(test)
	for round := range 12 {
		n := round * t.IntN(300)
		x, y := newMirror[T](t, 1, n, 1, t.coin()), newMirror[T](t, 1, n, 1, t.coin())
		var dot, inner complex128
		var squares, largest float64
		at := int64(-1)
		for i := range n {
			v := x.at(0, i, 0)
			dot, inner, squares = dot+v*y.at(0, i, 0), inner+cmplx.Conj(v)*y.at(0, i, 0), squares+real(v*cmplx.Conj(v))
			if size := math.Abs(real(v)) + math.Abs(imag(v)); at < 0 || size > largest {
				at, largest = int64(i), size
			}
		}
		result, norm, index := filled[T](test, t.stream, 1, 1, 7), filled[R](test, t.stream, 1, 1, 7), filled[int64](test, t.stream, 1, 1, 7)
		require.NoError(t, blas.Dot(t.stream, result.Data, x.vector(t), y.vector(t)))
		allAre(test, t.stream, result, narrow[T](dot))
		require.NoError(t, blas.DotConjugate(t.stream, result.Data, x.vector(t), y.vector(t)))
		allAre(test, t.stream, result, narrow[T](inner))
		require.NoError(t, blas.Norm(t.stream, norm.Data, x.vector(t)))
		assert.InDelta(t, math.Sqrt(squares), coretest.Download(t, t.stream, norm.Data)[0], 1e-4)
		require.NoError(t, blas.IndexMax(t.stream, index.Data, x.vector(t)))
		allAre(test, t.stream, index, at)

		alpha, beta := narrow[T](2-1i), narrow[T](-3+2i)
		require.NoError(t, blas.Axpy(t.stream, y.vector(t), alpha, x.vector(t)))
		require.NoError(t, blas.Scale(t.stream, y.vector(t), beta))
		for i := range n {
			y.set(0, i, 0, widen(beta)*(y.at(0, i, 0)+widen(alpha)*x.at(0, i, 0)))
		}
		y.check(t, 0)
	}
}

func inTriangle(triangle blas.Triangle, i, j int) bool {
	return i == j || (i > j) == (triangle == blas.Lower)
}

func solves[T blas.Number](test *testing.T) {
	t := newTrial(test)
	for range 30 {
		m, n, triangle, unit := t.IntN(7), t.size(), blas.Triangle(1+t.IntN(2)), t.coin()
		b, a := newMirror[T](t, 1, m, n, t.coin()), newMirror[T](t, 1, m, m, t.coin())
		given, conjugate := a.Matrix, a.ColumnMajor != b.ColumnMajor && t.coin()
		if conjugate {
			given = given.T().H()
		}
		for i := range m {
			a.set(0, i, i, 4)
		}
		// b holds the answer, and the device gets a times that.
		product := mirror[T]{Matrix: b.Matrix, host: append([]T{}, b.host...)}
		for at := range m * n {
			i, j, sum := at/n, at%n, complex128(0)
			for l := range m {
				switch v := a.at(0, i, l); {
				case l == i && unit:
					sum += b.at(0, l, j)
				case inTriangle(triangle, i, l) && conjugate:
					sum += cmplx.Conj(v) * b.at(0, l, j)
				case inTriangle(triangle, i, l):
					sum += v * b.at(0, l, j)
				}
			}
			product.set(0, i, j, sum)
		}
		require.NoError(t, a.Data.CopyFromHost(t.stream, a.host))
		require.NoError(t, b.Data.CopyFromHost(t.stream, product.host))
		require.NoError(t, blas.Solve(t.stream, b.Matrix, given, triangle, &blas.SolveOptions{UnitDiagonal: unit}))
		b.check(t, 1e-4, given, triangle, unit)
	}
}

func rankUpdates[T blas.Number](test *testing.T) {
	t := newTrial(test)
	for round := range 20 {
		n, k, triangle := t.size(), min(round, t.size()), blas.Triangle(1+t.IntN(2))
		c, a := newMirror[T](t, 1, n, n, t.coin()), newMirror[T](t, 1, n, k, t.coin())
		require.NoError(t, blas.RankUpdate(t.stream, c.Matrix, a.Matrix, triangle, blas.Scaled(2, 3)))
		for at := range n * n {
			if i, j := at/n, at%n; inTriangle(triangle, i, j) {
				sum := 3 * c.at(0, i, j)
				for l := range k {
					sum += 2 * a.at(0, i, l) * a.at(0, j, l)
				}
				c.set(0, i, j, sum)
			}
		}
		c.check(t, 0, a.Matrix, triangle)
	}
}

func routines[R float32 | float64, T blas.Number](t *testing.T) {
	t.Run("vectors", vectors[R, T])
	t.Run("Solve", solves[T])
	t.Run("RankUpdate", rankUpdates[T])
}

func TestGPURoutines(t *testing.T) {
	t.Run("float32", routines[float32, float32])
	t.Run("float64", routines[float64, float64])
	t.Run("complex64", routines[float32, complex64])
	t.Run("complex128", routines[float64, complex128])
}
