package nvtx

import (
	"runtime"

	"github.com/ebitengine/purego"
)

// lookUp opens a library for good, and returns the address of one of its functions.
func lookUp(path, function string) (uintptr, error) {
	// The message of a failure is kept per thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	library, err := purego.Dlopen(path, purego.RTLD_LAZY)
	if err != nil {
		return 0, err
	}
	return purego.Dlsym(library, function)
}
