package tensor

import (
	"unsafe"

	"github.com/purecuda/purecuda/internal/ffi"
)

// raiseInPython sets an exception on the calling thread, if the process has CPython
// and the thread has its lock. class is a C name, such as PyExc_BufferError.
func raiseInPython(class, message string) {
	var found [4]uintptr
	for i, name := range [...]string{"Py_IsInitialized", "PyGILState_Check", "PyErr_SetString", class} {
		if found[i] = processSymbol(name); found[i] == 0 {
			return
		}
	}
	initialized, hasLock, setString, classVariable := found[0], found[1], found[2], found[3]
	for _, check := range []uintptr{initialized, hasLock} {
		if yes, err := ffi.Call(check); err != nil || int32(yes) == 0 {
			return
		}
	}
	text := []byte(message + "\x00")
	// This fails only for a null function.
	_, _ = ffi.Call(setString, *(*uintptr)(ffi.Pointer(classVariable)), uintptr(unsafe.Pointer(&text[0])))
}
