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

// family is what a graph shares with the child graphs and bodies inside it.
//
// Locks are taken in this order: a green context's, a stream's, a family's
// lock, an executable's lock. No hold is released under the last two, since that
// can free memory on a stream.
type family struct {
	root  *Graph
	ctx   *core.Context // where nodes run by default
	owner *life.Ref     // the user's claim, which keeps the nodes' holds
	// raw keeps the driver's graph, and with it the addresses of its allocations
	// and its conditions, which can outlive the owner.
	raw *life.Ref

	mu        sync.Mutex
	capturing bool
	origins   []cuda.Stream  // the streams that began the open captures, of the root and of bodies
	failure   error          // what has spoilt the capture
	abandoned bool           // the driver's graph is not safe to destroy
	aliases   map[any]*alias // by the Subject of each buffer allocated in the capture
	clock     uint64         // rises with each insertion and change of attributes
}

// newRoot returns an open graph that has no handle yet.
func newRoot(ctx *core.Context) (*Graph, error) {
	var holds life.Holds
	ctx, err := holdContext(&holds, ctx)
	if err != nil {
		holds.Release()
		return nil, err
	}
	f := &family{ctx: ctx}
	g := &Graph{family: f, kept: holds.Clone()}
	f.root = g
	f.raw = life.Untracked(func() error {
		defer holds.Release()
		if g.handle == 0 || f.abandoned {
			return nil
		}
		if err := destroyIn(ctx, func() error { return cuda.GraphDestroy(g.handle) }); err != nil {
			return fmt.Errorf("free graph %#x: %w", g.handle, err)
		}
		return nil
	})
	f.owner = life.New(func() error {
		err := f.raw.Close()
		var dropped life.Holds
		for _, v := range g.vertices.all { // one at a time, so that dropped stays short
			v.retire(&dropped)
			dropped.Release()
		}
		g.retire(&dropped)
		dropped.Release()
		return err
	})
	return g, nil
}

// destroyIn runs destroy in ctx, or without it if that cannot be entered.
func destroyIn(ctx *core.Context, destroy func() error) error {
	ran := false
	err := ctx.Do(func() error { ran = true; return destroy() })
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
	if g == nil || g.family == nil {
		return life.Closed("graph")
	}
	return (&life.Handle{Ref: g.family.owner}).Acquire("graph")
}

func (g *Graph) release() { g.family.owner.Release() }

// locked runs fn under the family's lock. The caller holds g.
func (g *Graph) locked(fn func() error) error {
	g.family.mu.Lock()
	defer g.family.mu.Unlock()
	if g.gone {
		return life.Closed("graph")
	}
	return fn()
}

// in is locked with ctx current.
func (g *Graph) in(ctx *core.Context, fn func() error) error {
	return ctx.Do(func() error {
		return g.locked(func() error {
			if err := g.family.checkCapture(); err != nil {
				return err
			}
			return fn()
		})
	})
}

// view holds and locks g, which may be nil or closed, for an fn that does not call
// the driver.
func (g *Graph) view(fn func() error) error {
	if err := g.acquire(); err != nil {
		return err
	}
	defer g.release()
	return g.locked(fn)
}

// do is view for an fn that calls the driver.
func (g *Graph) do(fn func() error) error {
	if err := g.acquire(); err != nil {
		return err
	}
	defer g.release()
	return g.in(g.family.ctx, fn)
}

// take appends to holds a hold of the graph's own for each of uses.
func (f *family) take(holds, uses life.Holds) life.Holds {
	if holds == nil && len(uses) > 0 {
		holds = make(life.Holds, 0, len(uses))
	}
	for _, h := range uses {
		if len(f.aliases) > 0 {
			if a := f.aliases[h.Ref.Subject]; a != nil {
				h.Ref = a.ref
			}
		}
		h.Ref.Hold()
		holds = append(holds, h)
	}
	return holds
}

// takeOver is take for a caller that has no more need of its own holds.
func (f *family) takeOver(holds life.Holds, uses *life.Holds) life.Holds {
	if len(f.aliases) > 0 {
		return f.take(holds, *uses)
	}
	holds = append(holds, *uses...)
	clear(*uses)
	*uses = (*uses)[:0]
	return holds
}

// eachHold visits the holds of g and of every graph inside it.
func (g *Graph) eachHold(visit func(life.Holds)) {
	visit(g.kept)
	for _, v := range g.vertices.all {
		visit(v.holds)
		for _, inner := range v.graphs {
			inner.eachHold(visit)
		}
	}
}

// retire closes g and everything in it, and moves their holds to dropped.
func (g *Graph) retire(dropped *life.Holds) {
	for _, v := range g.vertices.all {
		v.retire(dropped)
	}
	*dropped = append(*dropped, g.kept...)
	g.gone, g.vertices, g.kept = true, vertices{}, nil
}

// contextHandle returns the handle of a held context. Unlike its Handle method, this
// does not count as giving it to other code.
func contextHandle(ctx *core.Context) cuda.Context { return cuda.Context(bridge.HandleOf(ctx).Value) }
