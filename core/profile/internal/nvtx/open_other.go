//go:build !linux && !windows

package nvtx

import "errors"

func lookUp(_, _ string) (uintptr, error) { return 0, errors.ErrUnsupported }
