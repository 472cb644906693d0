package nvtx

import "golang.org/x/sys/windows"

// lookUp opens a library for good, and returns the address of one of its functions.
func lookUp(path, function string) (uintptr, error) {
	library, err := windows.LoadLibrary(path)
	if err != nil {
		return 0, err
	}
	return windows.GetProcAddress(library, function)
}
