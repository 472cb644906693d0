//go:build !linux

package headless

import "fmt"

func openEGL() (uintptr, error) {
	return 0, fmt.Errorf("%w: EGL's device platform is only used on Linux", ErrUnavailable)
}
