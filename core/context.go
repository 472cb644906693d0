package core

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/core/internal/mempool"
	"github.com/purecuda/purecuda/core/internal/probe"
	"github.com/purecuda/purecuda/core/internal/relaxed"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
)

type handleLink = bridge.Link[life.Handle]

// Context is the driver's state for a device: an address space, loaded code,
// streams and events. Most programs use only a device's primary context, through
// the methods of [Device].
type Context struct {
	handleLink
	*contextState
}

// contextState is what a context's owner and its dependents share. Whoever uses
// it holds ref.
type contextState struct {
	ref     *life.Ref
	handle  cuda.Context
	dev     *Device
	foreign bool // neither the primary context nor a green one made here
	green   cuda.GreenCtx
	primary *contextState // the device's, if this is a green context
	// exclusive is not nil for a green context, which one thread may use at a time.
	exclusive *greenMutex
	markers   sync.WaitGroup // the events that this package has made for itself
	locals    sync.Map       // *ContextLocal → its value

	owner             *Context
	lent              *Context // works for as long as the context lives
	limited           *Context // lent, with a Do that takes a slot in setupThreads
	lowest, highest   int      // stream priorities
	legacy, perThread *Stream
	greenSMs          atomic.Int32 // zero until it is needed
}

// newContext completes c and makes a Context of it. destroy is nil for a context
// that lives for ever, and is not called on failure.
func newContext(c *contextState, destroy func() error) (*Context, error) {
	var lowest, highest int32
	if err := c.enter(func() error { return cuda.CtxGetStreamPriorityRange(&lowest, &highest) }); err != nil {
		return nil, err
	}
	c.lowest, c.highest = int(lowest), int(highest)
	if c.green != 0 {
		primary, err := c.dev.Context()
		if err != nil {
			return nil, err
		}
		c.primary = primary.contextState
	}
	if destroy == nil {
		c.ref = life.Forever()
	} else {
		c.ref = life.New(destroy)
	}
	c.ref.Subject = (*sharedContext)(c)
	c.owner, c.lent = &Context{contextState: c}, &Context{contextState: c}
	*c.owner.state() = life.Handle{Value: uint64(c.handle), Ref: c.ref}
	*c.lent.state() = life.Handle{Value: uint64(c.handle), Ref: c.ref, Lent: true}
	c.limited = &Context{handleLink: c.lent.handleLink, contextState: c}
	c.legacy, c.perThread = defaultStreams(c)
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
		c := &contextState{dev: d}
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

// DeviceOrContext is where something is made: a [*Context], or a [*Device], which
// stands for its primary context.
type DeviceOrContext interface{ asContext() (*Context, error) }

func (d *Device) asContext() (*Context, error)  { return d.Context() }
func (c *Context) asContext() (*Context, error) { return c, nil }

// ContextOf returns the context that in is or stands for, and adds no owner to it.
func ContextOf(in DeviceOrContext) (*Context, error) {
	if in == nil {
		return nil, life.Closed("context")
	}
	return in.asContext()
}

// shutDown ends the default streams of a context that nothing holds, and waits until
// its streams' work is done and their events are destroyed.
func (c *contextState) shutDown() error {
	err := c.legacy.queue.shutDown(func() error { return nil })
	c.markers.Wait()
	return err
}

func (c *contextState) isPrimary() bool { return !c.foreign && c.green == 0 }

// view returns the Context that the context's streams and events give out. Closing it does nothing.
func (c *contextState) view() *Context {
	if c.isPrimary() {
		return c.owner
	}
	return c.lent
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
// work is done. For a borrowed one, see [BorrowContext]. It
// does nothing to a primary context, or to the result of [Stream.Context].
func (c *Context) Close() error { return c.state().Close() }

// Handle returns the driver's handle, or 0 if c is closed.
func (c *Context) Handle() cuda.Context { return cuda.Context(c.state().Expose()) }

// Device returns the device that the context is on.
func (c *Context) Device() *Device {
	if c == nil || c.contextState == nil {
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
	if err := c.lock(); err != nil {
		return err
	}
	defer c.unlock()
	return probe.Here().Run(0, func() error {
		switch {
		case c.exclusive != nil:
			return c.doAs(activeDo{holder: c.exclusive.holder}, fn)
		case c == c.limited:
			defer setupThreads.leave(setupThreads.enter(nil, nil))
			return c.doAs(activeDo{}, fn)
		}
		return c.dev.explain(c.enter(func() error { return relaxed.Do(fn) }))
	})
}

// contextSlots is heap storage for the driver to write a context to.
var contextSlots = sync.Pool{New: func() any { return new(cuda.Context) }}

// enter runs fn with the context current.
func (c *contextState) enter(fn func() error) (err error) {
	if err := c.lock(); err != nil {
		return err
	}
	defer c.unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cuda.CtxPushCurrent(c.handle); err != nil {
		return err
	}
	defer func() {
		popped := contextSlots.Get().(*cuda.Context)
		if failure := cuda.CtxPopCurrent(popped); failure != nil {
			err = errors.Join(err, fmt.Errorf("context %#x is still current on this thread: %w", c.handle, failure))
		}
		contextSlots.Put(popped)
	}()
	return fn()
}

// try runs fn, a driver call whose arguments imply the context. Recent drivers
// need no current context for most of those, and making it current costs as much
// as the call. If the driver objects, fn is repeated in the context.
func (c *contextState) try(fn func() error) error {
	if c.exclusive == nil {
		if err := fn(); err == nil || !mayWantContext(err) {
			return err
		}
	}
	return c.enter(fn)
}

// mayWantContext reports whether err is one that the driver gives, with no current
// context, for any call, for a function's handle, or for a copy across two
// mappings of virtual memory.
func mayWantContext(err error) bool {
	return errors.Is(err, cuda.ErrInvalidContext) || errors.Is(err, cuda.ErrInvalidHandle) || errors.Is(err, cuda.ErrInvalidValue)
}

// call takes a slot in driverThreads and runs fn, making the context current only if the driver
// needs that. It does not switch to relaxed capture mode, so fn must be legal in any capture.
func (c *contextState) call(fn func() error) error {
	if err := c.lock(); err != nil {
		return err
	}
	entered := driverThreads.enter(nil, nil)
	err := c.try(fn)
	driverThreads.leave(entered)
	c.unlock()
	return c.dev.explain(err)
}

// do takes a slot in driverThreads and runs fn with the context current, in relaxed capture mode.
func (c *contextState) do(fn func() error) error {
	if err := c.lock(); err != nil {
		return err
	}
	defer c.unlock()
	defer driverThreads.leave(driverThreads.enter(nil, nil))
	return c.doAs(activeDo{}, fn)
}

// doAs runs fn with the context current, in relaxed capture mode, and with do listed in activeDos.
// The caller sees to any limit on threads.
func (c *contextState) doAs(do activeDo, fn func() error) error {
	return c.dev.explain(c.enter(func() error {
		return relaxed.Do(func() error { return do.run(fn) })
	}))
}

// create runs build, which stores a new handle, and undoes it with destroy if
// the thread cannot be restored afterwards.
func create[H comparable](c *contextState, build func(*H) error, destroy func(H) error) (H, error) {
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

func (c *contextState) freeMemory() (int, error) {
	var free, total uint64
	err := c.do(func() error { return cuda.MemGetInfo(&free, &total) })
	return int(free), err
}

// sharedContext is a context as a [bridge.Context].
type sharedContext contextState

// home returns the context that this one's objects belong to.
func (s *sharedContext) home() *contextState {
	if s.green == 0 {
		return (*contextState)(s)
	}
	return s.primary
}

func (s *sharedContext) Do(fn func() error) error { return s.home().do(fn) }

func (s *sharedContext) Limited() bridge.Linked[life.Handle] { return s.limited }

func (s *sharedContext) Create(build, undo func() error) error {
	return mempool.Retry(context.Background(), func() error {
		_, err := create(s.home(), func(*struct{}) error { return build() }, func(struct{}) error { return undo() })
		return err
	})
}

// WhenIdle waits for a primary context, which includes its green ones.
func (s *sharedContext) WhenIdle(object life.Handle, destroy func() error, then life.Holds) error {
	c := s.home()
	return whenIdle([]*contextState{c}, object, func() error { return c.enter(destroy) }, then...)
}
