//go:build unix

package tensor

import "github.com/ebitengine/purego"

// processSymbol returns the address of a symbol that the process has loaded, or 0.
func processSymbol(name string) uintptr {
	address, _ := purego.Dlsym(purego.RTLD_DEFAULT, name)
	return address
}
