package glinterop

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/cthread"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// Resource is an OpenGL buffer or image that is registered with CUDA.
type Resource struct {
	object object
	access Access
	dev    *core.Device
	driver bridge.Context
	handle cuda.GraphicsResource

	// These change under mu, and can be read without it.
	open    atomic.Bool
	mapping atomic.Pointer[mapping] // nil while OpenGL has the object

	mu           sync.Mutex
	registration *life.Ref      // holds the context; nil once unregistered
	stream       *bridge.Stream // where the latest mapping ends; nil before the first
	thread       int64          // where that mapping began, or else the registration
}

// mapping is one period in which CUDA has the object. Resource.mu guards it.
type mapping struct {
	result io.Closer // the buffer, array or mipmap
	memory order.Use // that one's
	unused bool      // that and all its users are closed
}

const errClosed = life.Closed("OpenGL resource")

var errUsed = errors.New("a texture, surface, level, retained buffer or graph still uses it; closing the last of those unmaps it")

// Handle returns the driver's handle, or 0 if r is closed.
func (r *Resource) Handle() cuda.GraphicsResource {
	if r == nil || !r.open.Load() {
		return 0
	}
	return r.handle
}

// Mapped reports whether CUDA has the object, so that OpenGL must not use it.
func (r *Resource) Mapped() bool { return r != nil && r.mapping.Load() != nil }

// Unmap closes the mapped buffer, array or mipmap and gives the object back, so
// that OpenGL's later commands follow the work submitted so far to stream, and the
// work on the object on any other. Unmap needs the OpenGL context current.
//
// If the object is not mapped, the error matches [cuda.ErrNotMapped]. If a
// texture, surface, level, retained buffer or graph still uses it, Unmap fails, and
// closing the last of those unmaps it on stream.
func (r *Resource) Unmap(stream *core.Stream) error {
	var m *mapping
	if err := r.withStream(stream, "unmapping", func(s *bridge.Stream) error {
		if m = r.mapping.Load(); m == nil {
			return fmt.Errorf("unmap %v: %w", r.object, cuda.ErrNotMapped)
		}
		r.setUnmapStream(s)
		return nil
	}); err != nil {
		return err
	}
	if err := r.closeMapping(m); err != nil {
		return err
	}
	switch {
	case r.mapping.Load() != m:
		return nil
	case !r.open.Load():
		return errClosed
	}
	return fmt.Errorf("unmap %v: %w", r.object, errUsed)
}

// Close closes the mapped buffer, array or mipmap, if there is one, unmaps the
// object, waits for the stream that it was last unmapped on, and unregisters it.
// If something else still uses the mapping, closing the last user does all that.
//
// Close needs the OpenGL context current. If it fails for want of that, or because
// it could not wait, it can be called again.
func (r *Resource) Close() error {
	if r == nil {
		return nil
	}
	if cthread.InCallback() {
		return core.ErrInCallback
	}
	r.mu.Lock()
	r.open.Store(false)
	m := r.mapping.Load()
	r.mu.Unlock()
	return r.closeMapping(m)
}

// withStream runs use on an open resource, locked, with a stream of its device.
func (r *Resource) withStream(stream *core.Stream, doing string, use func(*bridge.Stream) error) error {
	if r == nil || !r.open.Load() {
		return errClosed
	}
	s, err := bridge.HoldStream(stream)
	if err != nil {
		return err
	}
	defer s.Ref.Release()
	switch {
	case stream.Device() != r.dev:
		return fmt.Errorf("the stream is on %v, and %v is registered with %v", stream.Device(), r.object, r.dev)
	case stream.Capturing():
		return notCapturable(doing)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.open.Load() {
		return errClosed
	}
	return use(s)
}

// setUnmapStream makes s the stream that the mapping ends on.
func (r *Resource) setUnmapStream(s *bridge.Stream) {
	s.Ref.Hold()
	if r.stream != nil {
		r.stream.Ref.Release()
	}
	r.stream = s
}

// closeMapping closes the buffer, array or mipmap of m, which may be nil. If nothing
// else uses that, it unmaps the object, and unregisters a closed resource.
func (r *Resource) closeMapping(m *mapping) error {
	if m != nil {
		if err := m.result.Close(); err != nil && !errors.Is(err, errWrongThread) {
			return err
		}
	}
	return r.finishPending(byUser)
}

// releaseMapping unmaps the object now that the last user of m has been closed.
func (r *Resource) releaseMapping(m *mapping) error {
	r.mu.Lock()
	m.unused = true
	r.mu.Unlock()
	return r.finishPending(byRelease)
}

// finishPending unmaps an object whose mapping has no more users, and then unregisters
// a closed resource. If package graph is capturing the stream, it does so when that capture
// ends. The end of any other capture cannot be awaited on OpenGL's thread.
func (r *Resource) finishPending(by caller) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.unmapIfDue(by)
	if err == nil || !r.open.Load() && !canRetry(err) {
		err = errors.Join(err, r.unregisterIfDue(by))
	}
	if errors.Is(err, core.ErrCapturing) && r.stream.Queue.Postpone(func() error { return r.finishPending(byRelease) }) {
		return nil
	}
	return err
}

// canRetry reports whether a call failed only for its time or its thread.
func canRetry(err error) bool {
	return errors.Is(err, cuda.ErrInvalidGraphicsContext) || errors.Is(err, core.ErrCapturing)
}

// caller says how a call that needs the OpenGL context came about.
type caller bool

const (
	byUser    caller = false // who has been told to make the context current
	byRelease caller = true  // which can happen on any goroutine
)

var errWrongThread = fmt.Errorf("its last user was closed on another thread than mapped it, so call Unmap or Close where the OpenGL context is current: %w", cuda.ErrInvalidGraphicsContext)

var errUnknownThread = fmt.Errorf("this driver cannot tell whether the OpenGL context has moved, so call Unmap or Close on the thread that last mapped or registered it: %w", cuda.ErrInvalidGraphicsContext)

// checkThread fails if OpenGL must not be called from this thread. The thread that
// last mapped or registered the object always passes. On another, a release in the
// background fails, and a user's call passes only if an OpenGL context is current: an
// unmap that fails for want of one leaves the object mapped for good.
func (r *Resource) checkThread(by caller) error {
	switch {
	case cthread.ID() == r.thread:
		return nil
	case by == byRelease:
		return errWrongThread
	}
	return checkContext(errUnknownThread)
}

// checkContext fails if no OpenGL context is current. If the driver cannot say, it
// returns unknown.
func checkContext(unknown error) error {
	switch _, err := Devices(); {
	case errors.Is(err, cuda.ErrInvalidGraphicsContext):
		return err
	case errors.Is(err, errors.ErrUnsupported):
		return unknown
	}
	return nil
}

func (r *Resource) unmapIfDue(by caller) error {
	m := r.mapping.Load()
	if m == nil || !m.unused {
		return nil
	}
	ordered := false // the stream comes after all the work on the object
	err := r.checkThread(by)
	if err == nil {
		err = explain(submit(r.stream, "unmapping", m.memory, func(stream cuda.Stream) error {
			ordered = true
			err := cuda.GraphicsUnmapResources(1, &r.handle, stream)
			// An earlier try may have done the job and failed all the same.
			if err == nil || errors.Is(err, cuda.ErrNotMapped) {
				r.mapping.Store(nil)
				return nil
			}
			return err
		}))
	}
	if err == nil {
		return nil
	}
	if !r.open.Load() && !canRetry(err) && (ordered || errors.Is(err, core.ErrContextLost)) {
		r.mapping.Store(nil) // nobody will try again, and unregistering ends it too
	}
	return fmt.Errorf("unmap %v: %w", r.object, err)
}

func (r *Resource) unregisterIfDue(by caller) error {
	if r.open.Load() || r.registration == nil || r.Mapped() {
		return nil
	}
	err := r.checkThread(by)
	if err == nil {
		err = checkContext(nil)
	}
	if err == nil && r.stream != nil {
		// The driver does not promise to wait for kernels itself.
		err = r.stream.Queue.Wait()
	}
	if err == nil || errors.Is(err, core.ErrContextLost) { // after any other failure, work may still be running
		// There is one try: the driver crashes on a handle that it has failed to unregister.
		err = errors.Join(err, explain(r.driver.Do(func() error { return cuda.GraphicsUnregisterResource(r.handle) })))
		if r.stream != nil {
			r.stream.Ref.Release()
		}
		err = errors.Join(err, r.registration.Close())
		r.registration, r.stream = nil, nil
	}
	if err != nil {
		return fmt.Errorf("unregister %v: %w", r.object, err)
	}
	return nil
}
