package ffi

import (
	"sync"

	"github.com/ebitengine/purego"
)

// Callback is the set of Go functions that C can call on every target. For an
// argument narrower than a pointer the upper bits are undefined, so convert it
// before use. If the C type returns void, the result is ignored.
type Callback interface {
	func() uintptr |
		func(uintptr) uintptr |
		func(uintptr, uintptr) uintptr |
		func(uintptr, uintptr, uintptr) uintptr |
		func(uintptr, uintptr, uintptr, uintptr) uintptr |
		func(uintptr, uintptr, uintptr, uintptr, uintptr) uintptr
}

// Trampoline makes Func callable from C, on any thread.
//
// A process can make about 2,000 trampolines and never gets one back. Declare
// one package-level Trampoline for each C callback type, and tell its uses apart
// by a [Handle] in the user-data argument. Func must not let a panic escape into C.
type Trampoline[F Callback] struct {
	Func F

	once sync.Once
	addr uintptr
}

// Addr returns the C function pointer, making it on first use.
func (t *Trampoline[F]) Addr() uintptr {
	t.once.Do(func() { t.addr = purego.NewCallback(t.Func) })
	return t.addr
}

// Handle is an integer that C may keep in place of a Go value. It is never zero
// and never reused, so a stale one finds nothing.
type Handle = uintptr

// Handles keeps Go values alive while C refers to them. The zero value is an
// empty table, and its methods are safe for concurrent use.
type Handles[T any] struct {
	mu     sync.Mutex
	last   Handle
	values map[Handle]T
}

// Add stores v until [Handles.Take] removes it.
func (t *Handles[T]) Add(v T) Handle {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.values == nil {
		t.values = make(map[Handle]T)
	}
	t.last++
	t.values[t.last] = v
	return t.last
}

// Get returns the value of h and leaves it in the table.
func (t *Handles[T]) Get(h Handle) (v T, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	v, ok = t.values[h]
	return v, ok
}

// Take removes h and returns its value. Of several callers, one gets it.
func (t *Handles[T]) Take(h Handle) (v T, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	v, ok = t.values[h]
	delete(t.values, h)
	return v, ok
}

// Len returns the number of values in the table.
func (t *Handles[T]) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.values)
}
