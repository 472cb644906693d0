//go:build !linux

package python

import "fmt"

func (*installation) open() (map[string]uintptr, error) {
	return nil, fmt.Errorf("%w: the %d symbols that embedding needs are only looked for on Linux", ErrNotFound, len(symbolNames))
}
