package graph

import (
	"maps"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/hostfn"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// holdSet has one hold on each of some objects, and says what is done to them.
type holdSet struct {
	refs      map[*life.Ref]bool
	uses      []order.Use
	callbacks []*hostfn.Func
	kernels   []string
}

// launchWork is what a launch has to know about the nodes.
type launchWork struct {
	uses      []order.Use
	callbacks []*hostfn.Func
	kernels   string // for the error after a fault
}

func appendUses(uses []order.Use, holds life.Holds) []order.Use {
	for _, h := range holds {
		if h.Use.History != nil {
			uses = append(uses, h.Use)
		}
	}
	return uses
}

func (s *holdSet) add(holds life.Holds) {
	if s.refs == nil {
		s.refs = map[*life.Ref]bool{}
	}
	s.uses = appendUses(s.uses, holds)
	for _, h := range holds {
		if s.refs[h.Ref] {
			continue
		}
		h.Ref.Hold()
		s.refs[h.Ref] = true
		if f, ok := h.Ref.Subject.(*hostfn.Func); ok {
			s.callbacks = append(s.callbacks, f)
		} else if kernel := bridge.Lend[core.Kernel](life.Holds{h}, h.Value); kernel != nil {
			s.kernels = append(s.kernels, kernel.Name())
		}
	}
}

// holdAll holds everything that the locked graph uses.
func holdAll(g *Graph) (s holdSet) {
	g.eachHold(s.add)
	return s
}

// use enters the holds of a node, or for nil those of the whole graph. The caller
// has the lock, or is the only user.
func (x *executable) use(v *vertex, holds holdSet) {
	if x.uses == nil {
		x.uses = map[*vertex]holdSet{}
	}
	holds.uses = order.Compact(holds.uses)
	x.uses[v] = holds
	work := &launchWork{uses: []order.Use{x.launches}}
	var kernels []string
	for _, s := range x.uses {
		work.uses, work.callbacks = append(work.uses, s.uses...), append(work.callbacks, s.callbacks...)
		kernels = append(kernels, s.kernels...)
	}
	slices.Sort(kernels)
	work.uses, work.kernels = order.Compact(work.uses), "a graph"
	if len(kernels) > 0 {
		work.kernels = "a graph of (" + strings.Join(slices.Compact(kernels), ", ") + ")"
	}
	x.work.Store(work)
}

// retirement is holds that an executable has given up, and that its launches so
// far may still need.
type retirement struct {
	sets     []holdSet
	kept     [2]holdSet // what the executable goes on holding, which need not be waited for
	launches []order.Point
}

// retireAll takes away every hold. The caller has the lock, or is the last user.
func (x *executable) retireAll() retirement {
	r := retirement{sets: slices.Collect(maps.Values(x.uses)), launches: x.launches.Pending(nil)}
	x.uses = nil
	return r
}

// replaceAll makes holds the only ones. The caller has the lock.
func (x *executable) replaceAll(holds holdSet) retirement {
	r := x.retireAll()
	r.kept[0] = holds
	x.use(nil, holds)
	return r
}

// replace makes holds those of one node. The caller has the lock.
func (x *executable) replace(v *vertex, holds holdSet) retirement {
	r := retirement{sets: []holdSet{x.uses[v]}, kept: [2]holdSet{holds, x.uses[nil]}, launches: x.launches.Pending(nil)}
	x.use(v, holds)
	return r
}

// finish releases the holds when it is safe. It does not wait, and its caller has
// no lock.
func (r retirement) finish() {
	var pending life.Holds
	for _, holds := range r.sets {
		for ref := range holds.refs {
			if r.kept[0].refs[ref] || r.kept[1].refs[ref] {
				ref.Release()
			} else {
				pending = append(pending, life.Handle{Ref: ref})
			}
		}
	}
	if len(pending) > 0 {
		life.Warn(life.After(r.launches, func() error { pending.Release(); return nil }))
	}
}
