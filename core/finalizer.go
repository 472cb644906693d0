package core

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/internal/life"
)

// finalizer closes a buffer that has been forgotten. Only that buffer points to it, so the two
// become unreachable together. The buffer itself is left free for its user's runtime.SetFinalizer.
type finalizer struct{ ref atomic.Pointer[life.Ref] }

// finalizers is a pool, so that runtime.SetFinalizer is called once for many buffers. Setting and
// clearing one for each buffer would cost a third of what the driver takes to allocate and free.
var finalizers = sync.Pool{New: func() any {
	f := new(finalizer)
	runtime.SetFinalizer(f, (*finalizer).run)
	return f
}}

func newFinalizer(buffer *life.Ref) *finalizer {
	f := finalizers.Get().(*finalizer)
	f.ref.Store(buffer)
	return f
}

// cancel gives up f, which may be nil, unless that has been done through a copy of the buffer.
func (f *finalizer) cancel(buffer *life.Ref) {
	if f != nil && f.ref.CompareAndSwap(buffer, nil) {
		finalizers.Put(f)
	}
}

func (f *finalizer) run() {
	switch buffer := f.ref.Swap(nil); {
	case buffer == nil:
	case buffer.Subject.(*block).graph == nil:
		buffer.Forget()
	default: // closing it in the capture that allocated it would add a node to the graph
		go func() {
			_ = betweenCaptures(func() error { return nil })
			buffer.Forget()
		}()
	}
}
