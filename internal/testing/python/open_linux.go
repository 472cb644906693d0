package python

import (
	"fmt"
	"path/filepath"

	"github.com/ebitengine/purego"
)

// open loads the library and finds symbolNames.
func (where *installation) open() (map[string]uintptr, error) {
	// Extension modules expect to find Python's symbols already in the process.
	library, err := purego.Dlopen(where.Library, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil && !filepath.IsAbs(where.Library) {
		return nil, fmt.Errorf("%w: %s has no shared library: %w", ErrNotFound, where.Program, err)
	}
	symbols := map[string]uintptr{}
	for i := 0; err == nil && i < len(symbolNames); i++ {
		symbols[symbolNames[i]], err = purego.Dlsym(library, symbolNames[i])
	}
	return symbols, err
}
