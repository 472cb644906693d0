package cublaslt_test

import (
	"fmt"

	"github.com/purecuda/purecuda/cudax/cublaslt"
)

func ExampleGetVersion() {
	version, err := cublaslt.GetVersion()
	if err != nil {
		fmt.Println(err) // says where it looked and what to install
		return
	}
	fmt.Printf("cuBLASLt %d.%d\n", version/10000, version/100%100)
}
