package cupti_test

import (
	"fmt"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/cudax/cupti"
)

func ExampleGetVersion() {
	var version uint32
	err := cuda.Init(0) // CUPTI needs the driver first
	if err == nil {
		err = cupti.GetVersion(&version)
	}
	fmt.Println(version, err)
}
