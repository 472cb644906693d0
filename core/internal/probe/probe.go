// Package probe is how package core tells a running profile what it is doing.
// While there is none, that costs one atomic load.
package probe

import (
	"sync/atomic"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/order"
)

// Profiler is a running profile. Its methods may still be called after it has stopped.
type Profiler interface {
	// Site returns a number for the stack and the pprof labels of [Here]'s caller.
	Site() uint32
	// Enter and Leave bracket the driver calls of one operation, on one goroutine.
	Enter(site uint32, position order.Position)
	Leave()
	// Waited reports a wait that has just been added to a stream, which is locked.
	Waited(Wait)
}

// Wait is a wait for another stream that an operation's memory made necessary.
type Wait struct {
	Device  int
	Context cuda.Context
	Stream  cuda.Stream
	// Position is the operation that waits, and For the one that it waits for.
	Position, For order.Position
	// Memory is what the first does to the memory that they share.
	Memory order.Use
}

var running atomic.Pointer[Profiler]

// Set makes p the running profile. nil means none.
func Set(p Profiler) {
	if p == nil {
		running.Store(nil)
	} else {
		running.Store(&p)
	}
}

// Running returns the running profile, or nil.
func Running() Profiler {
	if p := running.Load(); p != nil {
		return *p
	}
	return nil
}

// Origin is the Go code that some work is charged to. The zero value is none.
type Origin struct {
	profiler Profiler
	site     uint32
}

// Here returns the caller as an Origin, or none if no profile is running.
func Here() Origin {
	if p := running.Load(); p != nil {
		return originIn(p)
	}
	return Origin{}
}

// originIn is apart so that Here is inlined.
//
//go:noinline
func originIn(p *Profiler) Origin { return Origin{*p, (*p).Site()} }

// Known reports whether o is not the zero value.
func (o Origin) Known() bool { return o.profiler != nil }

// Run charges to o the work that fn gives to the driver.
func (o Origin) Run(position order.Position, fn func() error) error {
	if o.profiler != nil {
		o.profiler.Enter(o.site, position)
		defer o.profiler.Leave()
	}
	return fn()
}
