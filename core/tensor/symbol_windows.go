package tensor

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// processSymbol returns the address of a symbol that the process has loaded, or 0.
// It asks every module, since the name of Python's DLL changes with its version.
func processSymbol(name string) uintptr {
	const handleSize = uint32(unsafe.Sizeof(windows.Handle(0)))
	var modules []windows.Handle
	for size := 64 * handleSize; size > uint32(len(modules))*handleSize; {
		modules = make([]windows.Handle, size/handleSize)
		if windows.EnumProcessModules(windows.CurrentProcess(), &modules[0], size, &size) != nil {
			return 0
		}
	}
	for _, module := range modules {
		if module == 0 {
			break
		}
		if address, err := windows.GetProcAddress(module, name); err == nil {
			return address
		}
	}
	return 0
}
