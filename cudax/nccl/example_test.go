package nccl_test

import (
	"fmt"

	"github.com/purecuda/purecuda/cudax/nccl"
)

func ExampleGetVersion() {
	var version int32
	if err := nccl.GetVersion(&version); err != nil {
		fmt.Println(err) // says where it looked and what to install
		return
	}
	fmt.Printf("NCCL %d.%d\n", version/10000, version/100%100)
}
