package core

import (
	"runtime"
	"unsafe"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/ffi"
)

// nativeAlignment is what malloc promises, and so what C expects of a void *.
const nativeAlignment = 16

// BindNative returns a function that calls the C function void fn(void *data), for
// [Stream.Callback] or a graph's callback node. For a zero fn the result is nil.
//
// An address is passed as it is. The caller keeps what it refers to valid until the
// last call, and that must not be Go memory.
//
// Bytes are copied, and the copy lasts as long as the function. Every call gets the
// same one, aligned as by malloc, or null if there are none. fn may change it, and
// must not keep its address.
func BindNative[D uintptr | []byte](fn cuda.HostFn, data D) func() {
	if fn == 0 {
		return nil
	}
	address, _ := any(data).(uintptr)
	var owned *byte
	if bytes, _ := any(data).([]byte); len(bytes) > 0 {
		room := make([]byte, len(bytes)+nativeAlignment)
		room = room[-uintptr(unsafe.Pointer(&room[0]))%nativeAlignment:]
		copy(room, bytes)
		owned, address = &room[0], uintptr(unsafe.Pointer(&room[0]))
	}
	return func() {
		_, _ = ffi.Call(uintptr(fn), address) // fails only for a zero fn
		runtime.KeepAlive(owned)
	}
}
