package fft_test

import (
	"fmt"
	"log"

	"github.com/purecuda/purecuda/compute/fft"
	"github.com/purecuda/purecuda/core"
)

func ExampleRealPlan() {
	stream := must(must(core.GetDevice(0)).NewStream(nil))
	defer stream.Close()
	plan := must(fft.NewRealPlan[float32, complex64](stream, []int{4}, nil))
	defer plan.Close()
	signal := must(core.Upload(stream, []float32{1, 0, -1, 0}))
	defer signal.Close()
	spectrum := must(core.Alloc[complex64](stream, plan.Coefficients()))
	defer spectrum.Close()

	check(plan.Forward(stream, spectrum, signal))
	result := make([]complex64, spectrum.Len())
	check(spectrum.CopyToHost(stream, result))
	fmt.Println(result) // [(0+0i) (2+0i) (0+0i)]
}

func must[T any](value T, err error) T { check(err); return value }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
