package core

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/core/internal/relaxed"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/cthread"
	"github.com/purecuda/purecuda/internal/life"
)

type handleLink = bridge.Link[life.Handle]

// Context is the driver's state for a device: an address space, loaded code,
// streams and events. Most programs use only a device's primary context, through
// the methods of [Device].
type Context struct {
	handleLink
	*scope
}

// scope is the machinery of a context. Whoever uses it holds ref.
type scope struct {
	ref     *life.Ref
	handle  cuda.Context
	dev     *Device
	foreign bool // neither the primary context nor a green one made here
	green   cuda.GreenCtx
	// lock is not nil for a green context, which one thread may use at a time. It
	// is taken before any other lock in this package.
	lock *cthread.Mutex

	owner             *Context
	lent              *Context // works for as long as the context lives
	lowest, highest   int      // stream priorities
	legacy, perThread *Stream
	greenSMs          atomic.Int32 // zero until it is needed
}

// newContext completes c and makes a Context of it. destroy is nil for a context
// that lives for ever, and is not called on failure.
func newContext(c *scope, destroy func() error) (*Context, error) {
	var lowest, highest int32
	if err := c.enter(func() error { return cuda.CtxGetStreamPriorityRange(&lowest, &highest) }); err != nil {
		return nil, err
	}
	c.lowest, c.highest = int(lowest), int(highest)
	if destroy == nil {
		c.ref = life.Forever()
	} else {
		c.ref = life.New(destroy)
	}
	c.ref.Subject = (*sharedScope)(c)
	c.owner, c.lent = &Context{scope: c}, &Context{scope: c}
	*c.owner.state() = life.Handle{Value: uint64(c.handle), Ref: c.ref}
	*c.lent.state() = life.Handle{Value: uint64(c.handle), Ref: c.ref, Lent: true}
	c.legacy, c.perThread = defaultStream(c, cuda.StreamLegacy), defaultStream(c, cuda.StreamPerThread)
	return c.owner, nil
}

// Context returns the device's primary context, the one shared with the CUDA
// runtime and every library built on it. The first call creates it, which takes
// a good part of a second. It lasts as long as the process.
func (d *Device) Context() (*Context, error) {
	if err := d.usable(); err != nil {
		return nil, err
	}
	return d.primary.get(func() (*Context, error) {
		c := &scope{dev: d}
		if err := cuda.DevicePrimaryCtxRetain(&c.handle, d.handle); err != nil {
			return nil, fmt.Errorf("start %v: %w", d, err)
		}
		primary, err := newContext(c, nil)
		if err != nil {
			return nil, errors.Join(err, cuda.DevicePrimaryCtxRelease(d.handle))
		}
		return primary, nil
	})
}

// BorrowContext wraps a context that other code made. It is never destroyed from
// here, and must outlive the result. owner may be nil; otherwise it is closed
// once the result and all that was made in it are. On failure owner stays open.
func BorrowContext(handle cuda.Context, owner io.Closer) (*Context, error) {
	m, err := driver()
	if err != nil {
		return nil, err
	}
	if handle == 0 {
		return nil, fmt.Errorf("borrow a null context: %w", cuda.ErrInvalidContext)
	}
	c := &scope{handle: handle, foreign: true}
	if _, known := greenLocks.Load(handle); known {
		c.lock = greenLock(handle)
	}
	var device cuda.Device
	if err := c.enter(func() error {
		if err := cuda.CtxGetDevice(&device); err != nil {
			return err
		}
		return cuda.StreamGetGreenCtx(cuda.StreamLegacy, &c.green)
	}); err != nil {
		return nil, fmt.Errorf("borrow context %#x: %w", handle, err)
	}
	if c.dev, err = m.device(device); err != nil {
		return nil, err
	}
	if c.lock = nil; c.green != 0 {
		c.lock = greenLock(handle)
	}
	return newContext(c, func() error { return closeOwner(owner) })
}

func (c *scope) isPrimary() bool { return !c.foreign && c.green == 0 }

// view returns the Context that the context's streams and events give out.
func (c *scope) view() *Context {
	if c.isPrimary() {
		return c.owner
	}
	return c.lent
}

func closeOwner(owner io.Closer) error {
	if owner == nil {
		return nil
	}
	return owner.Close()
}

func (c *Context) state() *life.Handle {
	if c == nil {
		return nil
	}
	return bridge.State(&c.handleLink)
}

// acquire adds a hold that the caller gives up with c.ref.Release.
func (c *Context) acquire() error { return c.state().Acquire("context") }

// Close destroys a green context once everything made in it is closed and its
// work is done. It lets go of a borrowed one without waiting for that work. It
// does nothing to a primary context, or to the result of [Stream.Context].
func (c *Context) Close() error { return c.state().Close() }

// Handle returns the driver's handle, or 0 if c is closed.
func (c *Context) Handle() cuda.Context { return cuda.Context(c.state().Raw()) }

// Device returns the device that the context is on.
func (c *Context) Device() *Device {
	if c == nil || c.scope == nil {
		return nil
	}
	return c.dev
}

// Do runs fn on a locked thread on which c is the current context, for cuBLAS,
// package cuda and other code that expects one. Afterwards, also if fn panics,
// the thread is as it was. Calls made by fn do not invalidate graph captures on
// other streams. Do may be nested.
//
// A green context allows one thread at a time, so fn must not wait for another
// goroutine that uses the same one.
func (c *Context) Do(fn func() error) error {
	if err := c.acquire(); err != nil {
		return err
	}
	defer c.ref.Release()
	if fn == nil {
		return errors.New("the function to run in the context is nil")
	}
	return c.do(fn)
}

// threadState is what the driver returns about a thread, which has to be on the heap.
type threadState struct{ popped cuda.Context }

var threadStates = sync.Pool{New: func() any { return new(threadState) }}

// enter runs fn with the context current.
func (c *scope) enter(fn func() error) (err error) {
	if c.lock != nil {
		c.lock.Lock()
		defer c.lock.Unlock()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cuda.CtxPushCurrent(c.handle); err != nil {
		return err
	}
	defer func() {
		state := threadStates.Get().(*threadState)
		if failure := cuda.CtxPopCurrent(&state.popped); failure != nil {
			err = errors.Join(err, fmt.Errorf("context %#x is still current on this thread: %w", c.handle, failure))
		}
		threadStates.Put(state)
	}()
	return fn()
}

// claim runs fn, which takes another lock and then enters the context. Taking
// that lock inside the context would cost a thread for each goroutine that waits.
func (c *scope) claim(fn func() error) error {
	if c.lock != nil {
		c.lock.Lock()
		defer c.lock.Unlock()
	}
	return fn()
}

// do is enter for calls that the driver would forbid during a strict capture.
func (c *scope) do(fn func() error) error {
	return c.enter(func() error { return relaxed.Do(fn) })
}

// call runs fn, a driver call whose arguments imply the context. Recent drivers
// need no current context for those, and the others say so.
func (c *scope) call(fn func() error) error {
	if bridge.StrictCaptures.Load() != 0 {
		return c.do(fn)
	}
	return c.callAllowed(fn)
}

// callAllowed is call for a driver call that no capture forbids.
func (c *scope) callAllowed(fn func() error) error {
	if c.lock == nil {
		if err := fn(); err == nil || !errors.Is(err, cuda.ErrInvalidContext) {
			return err
		}
	}
	return c.enter(fn)
}

// create runs build, which stores a new handle, and undoes it with destroy if
// the thread cannot be restored afterwards.
func create[H comparable](c *scope, build func(*H) error, destroy func(H) error) (H, error) {
	var handle, none H
	built := false
	err := c.do(func() error {
		err := build(&handle)
		built = err == nil
		return err
	})
	if err == nil {
		return handle, nil
	}
	if built {
		err = errors.Join(err, c.do(func() error { return destroy(handle) }))
	}
	return none, err
}

func (c *scope) freeMemory() (int, error) {
	var free, total uint64
	err := c.do(func() error { return cuda.MemGetInfo(&free, &total) })
	return int(free), err
}
