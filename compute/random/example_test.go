package random_test

import (
	"fmt"
	"log"

	"github.com/purecuda/purecuda/compute/random"
	"github.com/purecuda/purecuda/core"
)

func ExampleNormal() {
	dev := must(core.GetDevice(0))
	stream := must(dev.NewStream(nil))
	defer stream.Close()
	generator := must(random.New(dev, 42))
	defer generator.Close()
	heights := must(core.Alloc[float32](stream, 5))
	defer heights.Close()

	check(random.Normal(stream, heights, generator, 170, 8))
	result := make([]float32, heights.Len())
	check(heights.CopyToHost(stream, result))
	fmt.Println(result) // the same in every run
}

func must[T any](value T, err error) T { check(err); return value }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
