package cufft_test

import (
	"fmt"

	"github.com/purecuda/purecuda/cudax/cufft"
)

func ExampleGetVersion() {
	var version int32
	if err := cufft.GetVersion(&version); err != nil {
		fmt.Println(err) // says where it looked and what to install
		return
	}
	fmt.Printf("cuFFT %d.%d\n", version/1000, version/100%10)
}
