// Package cthread deals with operating-system threads where C cares about them.
// It tells them apart, for host callbacks, green contexts and OpenGL, and runs
// functions on disposable ones with a large stack.
//
// C code runs on its thread's own stack, and that of a Go thread is whatever
// ulimit and the C library made it: 8 MiB, 2 MiB, or as little as 128 KiB. A
// compiler that recurses past it kills the process.
package cthread

import (
	"fmt"
	"runtime"

	"github.com/purecuda/purecuda/internal/ffi"
)

// StackSize is the address space that each thread reserves. Only the pages it
// touches take memory.
const StackSize = 64 << 20

var (
	pending ffi.Handles[func()]
	entry   = ffi.Trampoline[func(uintptr) uintptr]{Func: run}
)

// Go runs fn on a new thread, which ends when fn returns. It does not wait.
func Go(fn func()) error {
	handle := pending.Add(fn)
	if err := start(handle); err != nil {
		pending.Take(handle)
		return fmt.Errorf("starting a thread with a %d MiB stack: %w", StackSize>>20, err)
	}
	return nil
}

func run(handle ffi.Handle) uintptr {
	// The runtime never clones a locked thread, so none of its own inherits
	// what fn does to this one.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if fn, ok := pending.Take(handle); ok {
		fn()
	}
	return 0
}
