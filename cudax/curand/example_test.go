package curand_test

import (
	"fmt"

	"github.com/purecuda/purecuda/cudax"
	"github.com/purecuda/purecuda/cudax/curand"
)

func ExampleCreateGeneratorHost() {
	var generator curand.Generator
	if err := curand.CreateGeneratorHost(&generator, curand.RNGPseudoPhilox4_32_10); err != nil {
		fmt.Println(err) // says where it looked and what to install
		return
	}
	values := make([]float32, 4)
	err := curand.GenerateNormal(generator, cudax.Host(&values[0]), uint64(len(values)), 100, 15)
	fmt.Println(values, err, curand.DestroyGenerator(generator))
}
