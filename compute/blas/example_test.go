package blas_test

import (
	"fmt"
	"log"

	"github.com/purecuda/purecuda/compute/blas"
	"github.com/purecuda/purecuda/core"
)

// A layer of a neural network: y = max(x × wᵀ + bias, 0).
func ExampleMatMul() {
	stream := must(must(core.GetDevice(0)).NewStream(nil))
	defer stream.Close()
	x := must(blas.Upload(stream, 1, 3, 3, []float32{1, 2, 3}))
	defer x.Data.Close()
	w := must(blas.Upload(stream, 2, 3, 3, []float32{1, 1, 1, 0, -1, 0}))
	defer w.Data.Close()
	bias := must(core.Upload(stream, []float32{10, 1}))
	defer bias.Close()
	y := must(blas.Alloc[float32](stream, 1, 2))
	defer y.Data.Close()

	check(blas.MatMul(stream, y, x, w.T(), &blas.Options[float32]{Bias: bias, Activation: blas.ReLU}))
	result := make([]float32, 2)
	check(y.CopyToHost(stream, 2, result))
	fmt.Println(result) // [16 0]
}

func must[T any](value T, err error) T { check(err); return value }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
