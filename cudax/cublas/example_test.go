package cublas_test

import (
	"fmt"

	"github.com/purecuda/purecuda/cudax"
	"github.com/purecuda/purecuda/cudax/cublas"
)

// The program examples/cublas shows how to call cuBLAS on a stream.
func ExampleGetProperty() {
	var major int32
	if err := cublas.GetProperty(cudax.MajorVersion, &major); err != nil {
		fmt.Println(err) // says where it looked and what to install
		return
	}
	fmt.Println("cuBLAS", major)
}
