package cudax_test

import (
	"fmt"

	"github.com/purecuda/purecuda/cudax"
)

func ExampleDevice() {
	result := cudax.Device[float32](0x7f00_0000_0000) // as from Op.Write
	fmt.Printf("%#x\n", result.Addr())
	// Output: 0x7f0000000000
}
