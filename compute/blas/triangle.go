package blas

import (
	"fmt"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cudax/cublas"
)

// Triangle is the part of a square matrix that a function uses. It includes the diagonal.
type Triangle uint8

// The triangles.
const (
	Lower Triangle = iota + 1
	Upper
)

// fillMode returns the triangle of o as cuBLAS, which is column-major, sees it.
func (t Triangle) fillMode(o *operand) (cublas.FillMode, error) {
	switch {
	case t != Lower && t != Upper:
		return 0, fmt.Errorf("the triangle is %d, and must be Lower or Upper", t)
	case (t == Lower) == o.columnMajor:
		return cublas.FillModeLower, nil
	}
	return cublas.FillModeUpper, nil
}

// SolveOptions configures [Solve].
type SolveOptions struct {
	// UnitDiagonal takes the diagonal to be all ones, without reading it.
	UnitDiagonal bool
}

// Solve replaces b with the x for which a × x = b, where a is triangular. Only that
// triangle of a is read. options may be nil. A zero on the diagonal is not an error,
// and gives infinities or NaNs.
//
// To solve x × a = b, pass b.T(), a.T() and the other triangle.
func Solve[T Number](stream *core.Stream, b, a Matrix[T], triangle Triangle, options *SolveOptions) error {
	if a.Rows != a.Cols || a.Rows != b.Rows {
		return fmt.Errorf("blas.Solve: b is %d×%d and a is %d×%d; they must be m×n and m×m", b.Rows, b.Cols, a.Rows, a.Cols)
	}
	o := [...]operand{matrix(stream, "b", b), matrix(stream, "a", a)}
	fill, err := triangle.fillMode(&o[1])
	if err != nil {
		return failed("Solve", err)
	}
	operation, err := o[1].operation(!b.ColumnMajor)
	if err != nil {
		return failed("Solve", err)
	}
	side, diagonal := cublas.SideRight, cublas.DiagNonUnit // a row-major b makes it xᵀ × aᵀ = bᵀ
	if b.ColumnMajor {
		side = cublas.SideLeft
	}
	if options != nil && options.UnitDiagonal {
		diagonal = cublas.DiagUnit
	}
	n, m := o[0].lines()
	return failed("Solve", update[T](stream, o[:], Factors{}, matrixWorkspace, func(h *handle) error {
		return routinesOf[T]().trsm(h.blas, side, fill, operation, diagonal, int64(m), int64(n),
			alphaOf[T](h), o[1].address, int64(o[1].stride), o[0].address, int64(o[0].stride))
	}))
}

// RankUpdate sets one triangle of the symmetric matrix c to that of alpha*a×aᵀ + beta*c,
// in half the work of [MatMul]. The rest of c is left alone. Complex elements are not conjugated.
func RankUpdate[T Number](stream *core.Stream, c, a Matrix[T], triangle Triangle, factors Factors) error {
	switch {
	case c.Rows != c.Cols || c.Rows != a.Rows:
		return fmt.Errorf("blas.RankUpdate: c is %d×%d and a is %d×%d; they must be n×n and n×k", c.Rows, c.Cols, a.Rows, a.Cols)
	case a.conjugate:
		return failed("RankUpdate", unsupported("a cannot be conjugated"))
	}
	o := [...]operand{matrix(stream, "c", c), matrix(stream, "a", a)}
	fill, err := triangle.fillMode(&o[0])
	if err != nil {
		return failed("RankUpdate", err)
	}
	operation, _ := o[1].operation(false) // fails only for a conjugate
	return failed("RankUpdate", update[T](stream, o[:], factors, matrixWorkspace, func(h *handle) (err error) {
		address, k, stride := o[1].address, a.Cols, o[1].stride
		if k == 0 { // c must still get its factor
			operation, k, stride = cublas.OpT, 1, 1
			if address, err = h.zeros(a.Rows * o[1].size); err != nil {
				return err
			}
		}
		return routinesOf[T]().syrk(h.blas, fill, operation, int64(a.Rows), int64(k),
			alphaOf[T](h), address, int64(stride), betaOf[T](h), o[0].address, int64(o[0].stride))
	}))
}
