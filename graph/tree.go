package graph

import (
	"errors"
	"fmt"
	"sync"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
)

// graphTree is the state that a root graph shares with the child graphs and
// conditional bodies inside it: one lifetime and one lock.
//
// Locks are taken in this order: a green context's, a stream's, a tree's, an
// executable's. No hold is released under the last two, since that can free memory on
// a stream.
type graphTree struct {
	root  *Graph
	ctx   *core.Context // where nodes run by default
	owner *life.Ref     // ends after Close, and lets go of what the nodes use
	// driverGraph keeps the driver's graph, and with it the addresses of its allocations
	// and its conditions, which can outlive the owner.
	driverGraph *life.Ref

	mu              sync.Mutex
	capturing       bool
	origins         []cuda.Stream                  // the streams that began the open captures, of the root and of bodies
	failure         error                          // why the capture has failed
	unsafeToDestroy bool                           // a body's capture did not end, and the driver would crash
	exposed         bool                           // other code has its handle, and may launch it unseen
	capturedBuffers map[any]*capturedBuffer        // by the Subject of each buffer allocated in the capture
	allocations     map[cuda.DevicePtr]*allocation // what AddAlloc's nodes allocate, by address
	revision        uint64                         // rises with each insertion and change of attributes
}

// newRoot returns an open graph that has no handle yet.
func newRoot(ctx *core.Context) (*Graph, error) {
	var holds life.Holds
	ctx, err := holdContext(&holds, ctx)
	if err != nil {
		holds.Release()
		return nil, err
	}
	t := &graphTree{ctx: ctx}
	g := &Graph{tree: t, holds: holds.Clone()}
	t.root = g
	t.driverGraph = life.Untracked(func() error {
		defer holds.Release()
		if g.handle == 0 || t.unsafeToDestroy {
			return nil
		}
		if err := destroyIn(ctx, func() error { return cuda.GraphDestroy(g.handle) }); err != nil {
			return fmt.Errorf("free graph %#x: %w", g.handle, err)
		}
		return nil
	})
	t.owner = life.New(func() error {
		err := t.driverGraph.Close()
		var dropped life.Holds
		for _, v := range g.nodes.all { // one at a time, so that dropped stays short
			v.markClosed(&dropped)
			dropped.Release()
		}
		g.markClosed(&dropped)
		dropped.Release()
		return err
	})
	return g, nil
}

// destroyIn runs destroy in ctx, or without it if that cannot be entered.
func destroyIn(ctx *core.Context, destroy func() error) error {
	ran := false
	err := bridge.Limited(ctx).Do(func() error { ran = true; return destroy() })
	if !ran {
		return errors.Join(err, destroy())
	}
	return err
}

// holdContext acquires ctx, and returns a view of it that works until holds is
// released, whoever closes it meanwhile.
func holdContext(holds *life.Holds, ctx *core.Context) (*core.Context, error) {
	if err := holds.Acquire(bridge.Of[life.Handle](ctx), "context"); err != nil {
		return nil, err
	}
	if ctx = ctx.LegacyStream().Context(); ctx == nil {
		return nil, life.Closed("context")
	}
	return ctx, nil
}

// acquire adds a hold that the caller gives up with release.
func (g *Graph) acquire() error {
	if g == nil || g.tree == nil {
		return life.Closed("graph")
	}
	return (&life.Handle{Ref: g.tree.owner}).Acquire("graph")
}

func (g *Graph) release() { g.tree.owner.Release() }

// locked runs fn under the lock of g's tree, unless g belongs to a node that is
// gone. The caller holds g.
func (g *Graph) locked(fn func() error) error {
	g.tree.mu.Lock()
	defer g.tree.mu.Unlock()
	if g.gone {
		return life.Closed("graph")
	}
	return fn()
}

// inContext runs fn with ctx current and g locked. The caller holds g.
func (g *Graph) inContext(ctx *core.Context, fn func() error) error {
	return bridge.Limited(ctx).Do(func() error {
		return g.locked(func() error {
			if err := g.tree.checkCapture(); err != nil {
				return err
			}
			return fn()
		})
	})
}

// withLock keeps g open and locked while fn runs. g may be nil or closed. No context
// is made current, so fn must not call the driver.
func (g *Graph) withLock(fn func() error) error {
	if err := g.acquire(); err != nil {
		return err
	}
	defer g.release()
	return g.locked(fn)
}

// withDriver keeps g open and locked, and its context current, while fn calls the
// driver. g may be nil or closed.
func (g *Graph) withDriver(fn func() error) error {
	if err := g.acquire(); err != nil {
		return err
	}
	defer g.release()
	return g.inContext(g.tree.ctx, fn)
}

// holdEach takes a reference for the graph to each of uses, and appends it to holds. For a buffer
// that the open capture allocated, the reference is to its capturedBuffer instead.
func (t *graphTree) holdEach(holds, uses life.Holds) life.Holds {
	if holds == nil && len(uses) > 0 {
		holds = make(life.Holds, 0, len(uses))
	}
	for _, h := range uses {
		if len(t.capturedBuffers) > 0 {
			if a := t.capturedBuffers[h.Ref.Subject]; a != nil {
				h.Ref = a.ref
			}
		}
		h.Ref.Hold()
		holds = append(holds, h)
	}
	return holds
}

// moveHolds appends uses to holds and gives the graph the caller's references, which
// saves counting them up and down. The caller still releases what is left in uses.
func (t *graphTree) moveHolds(holds life.Holds, uses *life.Holds) life.Holds {
	if len(t.capturedBuffers) > 0 {
		return t.holdEach(holds, *uses)
	}
	holds = append(holds, *uses...)
	clear(*uses)
	*uses = (*uses)[:0]
	return holds
}

// eachHold visits the holds of g and of every graph inside it.
func (g *Graph) eachHold(visit func(life.Holds)) {
	visit(g.holds)
	for _, v := range g.nodes.all {
		visit(v.holds)
		for _, inner := range v.graphs {
			inner.eachHold(visit)
		}
	}
}

// markClosed closes g and the graphs inside it. It moves what they keep alive to
// dropped, which the caller releases once it has unlocked.
func (g *Graph) markClosed(dropped *life.Holds) {
	for _, v := range g.nodes.all {
		v.markClosed(dropped)
	}
	*dropped = append(*dropped, g.holds...)
	g.gone, g.nodes, g.holds = true, nodeList{}, nil
}

// contextHandle returns the handle of a held context. Unlike its Handle method, this
// does not count as giving it to other code.
func contextHandle(ctx *core.Context) cuda.Context { return cuda.Context(bridge.HandleOf(ctx).Value) }
