package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"

	"github.com/purecuda/purecuda/compute/blas"
	"github.com/purecuda/purecuda/compute/fft"
	"github.com/purecuda/purecuda/compute/random"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/loader"
)

// sideTuned uses a plan from blas.Tune.
const sideTuned side = "Go, tuned"

// The sizes that the other workers know too. Every operand repeats operandBits.
const (
	skinnySide, fftLength = 4096, 4096
	poissonMean           = 100
	operandBits           = 0x3c003c00
)

// mathPlan lists the operations of packages blas, fft and random. A size is the side
// of square matrices, the rows of a skinny product, or else the bytes of the output.
func mathPlan() (ops []operation) {
	add := func(kind string, size, n int, drain bool, targets ...target) {
		ops = append(ops, operation{fmt.Sprint("math-", kind, "/", size), request{"math-" + kind, size, n, drain}, targets})
	}
	cupy, pytorch := target{Subject: sideGo, Baseline: sideCuPy}, target{Subject: sideGo, Baseline: sidePyTorch}
	keepsUp := timesC(1 / 0.98)
	add("matmul", 64, 128, false, timesC(1.15), noAllocs, cupy, pytorch)
	add("matmul", 4096, 2, true, keepsUp, cupy, pytorch)
	add("matmul-half", 8192, 4, true, keepsUp, cupy, pytorch)
	add("matvec", 16384, 16, true, keepsUp, cupy, pytorch)
	add("fft", 8*fftLength, 128, false, besideC, noAllocs, cupy, pytorch)
	add("fft", 512<<20, 16, true, keepsUp, cupy, pytorch)
	add("uniform", 512<<20, 16, true, keepsUp, cupy, pytorch)
	add("normal", 512<<20, 16, true, keepsUp, cupy, pytorch)
	add("poisson", 512<<20, 16, true, keepsUp)
	for _, kind := range []string{"skinny", "skinny-half"} {
		for _, rows := range []int{4, 16, 64} {
			add(kind, rows, 64, true, besideC, target{Subject: sideTuned, Baseline: sideGo})
		}
	}
	return ops
}

// mathLibraries returns the files that the C worker opens, in the order of libraries.h.
// One that is absent fails only the operations that need it.
func mathLibraries() (paths []string) {
	for _, name := range []loader.Name{loader.CUBLASLt, loader.CUBLAS, loader.CUFFT, loader.CURAND} {
		at, _ := loader.Find(loader.KindLibrary, name)
		paths = append(paths, at.Path)
	}
	return paths
}

func init() {
	square := func(size int) (m, side int) { return size, size }
	skinny := func(size int) (m, side int) { return size, skinnySide }
	maps.Copy(goOperations, map[string]func(*fixture, int) (loop, error){
		"math-matmul":            products[float32](square, false),
		"math-matmul-half":       products[core.Float16](square, false),
		"math-skinny":            products[float32](skinny, false),
		"math-skinny-tuned":      products[float32](skinny, true),
		"math-skinny-half":       products[core.Float16](skinny, false),
		"math-skinny-half-tuned": products[core.Float16](skinny, true),
		"math-matvec": func(f *fixture, n int) (loop, error) {
			b, err := operands[float32](f, n, n*n, n)
			y, a, x := blas.VectorOf(b[0]), blas.Matrix[float32]{Rows: n, Cols: n, Stride: n, Data: b[1]}, blas.VectorOf(b[2])
			return repeat(func() error { return blas.MatVec(f.stream, y, a, x, nil) }), err
		},
		"math-fft": func(f *fixture, size int) (loop, error) {
			b, err := operands[complex64](f, size/8, size/8)
			plan, planErr := fft.NewPlan[complex64](f.stream, []int{fftLength}, &fft.Options{Batch: size / 8 / fftLength})
			f.own(plan)
			return repeat(func() error { return plan.Forward(f.stream, b[0], b[1]) }), errors.Join(err, planErr)
		},
		"math-uniform": fills(random.Uniform[float32]),
		"math-normal": fills(func(s *core.Stream, dst *core.Buffer[float32], g *random.Generator) error {
			return random.Normal(s, dst, g, 0, 1)
		}),
		"math-poisson": fills(func(s *core.Stream, dst *core.Buffer[uint32], g *random.Generator) error {
			return random.Poisson(s, dst, g, poissonMean)
		}),
	})
}

// operands returns a buffer of each length. After an error some are nil.
func operands[T any](f *fixture, lengths ...int) (buffers []*core.Buffer[T], err error) {
	for _, n := range lengths {
		b, allocErr := core.Alloc[T](f.stream, n)
		f.own(b)
		words, viewErr := core.Reinterpret[float32](b)
		buffers, err = append(buffers, b), errors.Join(err, allocErr, viewErr, words.Fill(f.stream, math.Float32frombits(operandBits)))
	}
	return buffers, err
}

// products multiplies m rows by the transpose of a square matrix.
func products[T float32 | core.Float16](shape func(size int) (m, side int), tuned bool) func(*fixture, int) (loop, error) {
	plans := map[int]*blas.Plan[T, T]{}
	return func(f *fixture, size int) (loop, error) {
		m, n := shape(size)
		buffers, err := operands[T](f, m*n, m*n, n*n)
		matrix := func(i, rows int) blas.Matrix[T] {
			return blas.Matrix[T]{Rows: rows, Cols: n, Stride: n, Data: buffers[i]}
		}
		c, a, b := matrix(0, m), matrix(1, m), matrix(2, n).T()
		if !tuned || err != nil {
			return repeat(func() error { return blas.MatMul(f.stream, c, a, b, nil) }), err
		}
		plan := plans[size]
		if plan == nil {
			plan, err = blas.Tune(context.Background(), f.stream, c, a, b, nil)
			plans[size] = plan
		}
		return repeat(func() error { return plan.MatMul(f.stream, c, a, b, nil) }), err
	}
}

func fills[T float32 | uint32](fill func(*core.Stream, *core.Buffer[T], *random.Generator) error) func(*fixture, int) (loop, error) {
	return func(f *fixture, size int) (loop, error) {
		b, err := operands[T](f, size/4)
		g, generatorErr := random.New(f.dev, 1)
		f.own(g)
		return repeat(func() error { return fill(f.stream, b[0], g) }), errors.Join(err, generatorErr)
	}
}
