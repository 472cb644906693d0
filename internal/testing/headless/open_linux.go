package headless

import (
	"fmt"

	"github.com/ebitengine/purego"
)

// openEGL returns the address of eglGetProcAddress, which finds all the rest.
func openEGL() (uintptr, error) {
	library, err := purego.Dlopen("libEGL.so.1", purego.RTLD_NOW)
	if err != nil {
		return 0, fmt.Errorf("%w: %w; on Debian and Ubuntu, install libegl1", ErrUnavailable, err)
	}
	return purego.Dlsym(library, "eglGetProcAddress")
}
