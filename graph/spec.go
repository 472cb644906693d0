package graph

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/kargs"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// spec is a node's work as the driver wants it. Adding a node, changing it and
// changing it in an executable all go through one.
type spec struct {
	params cuda.GraphNodeParams
	ctx    *core.Context
	// Block has a kernel's arguments, and the holds of every kind of node.
	kargs.Block

	config    core.LaunchConfig    // of a kernel, once checked
	child     *Graph               // a private copy of the graph to embed
	condition *Condition           // of a conditional
	placement core.Placement       // of an allocation
	access    []cuda.MemAccessDesc // of an allocation
	frees     *allocation          // what a free node frees, if AddAlloc made it

	after []cuda.GraphNode
	edges []cuda.GraphEdgeData // beside after
	node  cuda.GraphNode
}

var specs = sync.Pool{New: func() any { return new(spec) }}

// newSpec returns a spec for work in ctx, which the caller holds.
func newSpec(kind cuda.GraphNodeType, ctx *core.Context) *spec {
	s := specs.Get().(*spec)
	s.params.Type, s.ctx = kind, ctx
	return s
}

// dispose releases the holds, so the caller has no lock.
func (s *spec) dispose() {
	s.Holds.Release()
	life.Warn(s.child.Close())
	*s = spec{Block: s.Block, after: s.after[:0], edges: s.edges[:0]}
	specs.Put(s)
}

// runIn moves the work to ctx, unless that is nil.
func (s *spec) runIn(ctx *core.Context) (err error) {
	if ctx != nil {
		s.ctx, err = holdContext(&s.Holds, ctx)
	}
	return err
}

// hold acquires memory, and returns its bytes.
func (s *spec) hold(memory core.Memory, access order.Access) (*core.Buffer[byte], error) {
	return kargs.Hold[*core.Buffer[byte]](&s.Holds, memory, access)
}

// eachHold visits the holds of the node, and of the graph that it embeds.
func (s *spec) eachHold(visit func(life.Holds)) {
	visit(s.Holds)
	if s.child != nil {
		s.child.eachHold(visit)
	}
}

func address(held *core.Buffer[byte]) cuda.DevicePtr { return kargs.Address[cuda.DevicePtr](held) }

// noun names a kind of node in errors.
func noun(kind cuda.GraphNodeType) string {
	return map[cuda.GraphNodeType]string{
		cuda.GraphNodeTypeKernel:      "a kernel node",
		cuda.GraphNodeTypeMemcpy:      "a copy node",
		cuda.GraphNodeTypeMemset:      "a fill node",
		cuda.GraphNodeTypeMemAlloc:    "an allocation node",
		cuda.GraphNodeTypeMemFree:     "a free node",
		cuda.GraphNodeTypeEventRecord: "a record node",
		cuda.GraphNodeTypeWaitEvent:   "a wait node",
		cuda.GraphNodeTypeHost:        "a callback node",
		cuda.GraphNodeTypeGraph:       "a child graph",
		cuda.GraphNodeTypeEmpty:       "an empty node",
		cuda.GraphNodeTypeConditional: "a conditional",
	}[kind]
}

// add adds the node that describe fills in.
func (g *Graph) add(kind cuda.GraphNodeType, describe func(*spec) error, after []Node) (node, error) {
	if err := g.acquire(); err != nil {
		return node{}, err
	}
	defer g.release()
	s := newSpec(kind, g.family.ctx)
	defer s.dispose()
	var v *vertex
	err := describe(s)
	if err == nil {
		err = g.run(s, func() (err error) {
			if err := cmp.Or(g.follow(s, after), g.family.refuseCapturedMemory(s)); err != nil {
				return err
			}
			v, err = g.insert(s)
			return err
		})
	}
	if err != nil {
		return node{}, fmt.Errorf("add %s: %w", noun(kind), err)
	}
	return node{v}, nil
}

// needsContext is set once the driver has added a kernel node only when its
// context was current.
var needsContext atomic.Bool

// run is [Graph.in] for adding s. A kernel node names its context, and entering
// that would take about as long as adding the node, so it is first tried without.
func (g *Graph) run(s *spec, fn func() error) error {
	failedWithout := false
	if s.params.Type == cuda.GraphNodeTypeKernel && attributesOf(s.config) == (attributes{}) && !needsContext.Load() {
		if g.locked(func() error {
			err := g.family.checkCapture()
			if err == nil {
				err = fn()
				failedWithout = err != nil
			}
			return err
		}) == nil {
			return nil
		}
	}
	err := g.in(s.ctx, fn)
	if failedWithout && err == nil {
		needsContext.Store(true)
	}
	return err
}

// follow makes s wait for each of after, once.
func (g *Graph) follow(s *spec, after []Node) error {
	g.family.clock++
	s.after, s.edges = s.after[:0], s.edges[:0]
	for i, n := range after {
		v, err := g.member(n)
		if err != nil {
			return fmt.Errorf("predecessor %d of %d: %w", i+1, len(after), err)
		}
		if v.listed != g.family.clock {
			v.listed = g.family.clock
			s.after = append(s.after, v.handle)
			s.edges = append(s.edges, edgeData(s.config.ProgrammaticDependency && v.kind == cuda.GraphNodeTypeKernel))
		}
	}
	return nil
}

var (
	errNotInBody  = errors.New("the body of a conditional can only have kernels, copies, fills, child graphs, conditionals and empty nodes")
	errNotInChild = errors.New("a child graph cannot allocate, free or have a conditional")
)

// admits says why g cannot have s, if it cannot.
func (g *Graph) admits(s *spec) error {
	switch s.params.Type {
	case cuda.GraphNodeTypeHost, cuda.GraphNodeTypeEventRecord, cuda.GraphNodeTypeWaitEvent:
		if g.body {
			return errNotInBody
		}
	case cuda.GraphNodeTypeMemAlloc, cuda.GraphNodeTypeMemFree:
		if g.body {
			return errNotInBody
		}
		if g != g.family.root {
			return errNotInChild
		}
	case cuda.GraphNodeTypeConditional:
		if g != g.family.root && !g.body {
			return errNotInChild
		}
		return s.condition.availableTo(g, s.ctx)
	}
	return nil
}

// insert adds s to the locked graph.
func (g *Graph) insert(s *spec) (*vertex, error) {
	if err := g.admits(s); err != nil {
		return nil, err
	}
	var after *cuda.GraphNode
	var edges *cuda.GraphEdgeData
	if len(s.after) > 0 {
		after, edges = unsafe.SliceData(s.after), unsafe.SliceData(s.edges)
	}
	if err := cuda.GraphAddNode(&s.node, g.handle, after, edges, uint64(len(s.after)), &s.params); err != nil {
		return nil, err
	}
	v := g.newVertex(s.node)
	v.kind, v.typed = s.params.Type, true
	err := v.adopt(s, attributes{})
	if err != nil {
		if failure := cuda.GraphDestroyNode(v.handle); failure != nil {
			g.family.spoil(err)
			return nil, errors.Join(err, failure)
		}
		g.vertices.remove(v)
		v.retire(&s.Holds)
	}
	return v, err
}

// adopt finishes giving v the work s, whose parameters the driver has taken.
// had is the attributes that the driver has for it.
func (v *vertex) adopt(s *spec, had attributes) error {
	v.ctx, v.holds = s.ctx, v.graph.family.takeOver(v.few[:0], &s.Holds)
	switch v.kind {
	case cuda.GraphNodeTypeKernel:
		return v.setAttributes(had, attributesOf(s.config))
	case cuda.GraphNodeTypeGraph:
		err := v.embed(s.child)
		if err != nil {
			s.child.eachHold(func(holds life.Holds) { v.holds = v.graph.family.take(v.holds, holds) })
		}
		return err
	case cuda.GraphNodeTypeConditional:
		v.adoptBodies(s)
	case cuda.GraphNodeTypeMemAlloc:
		return v.graph.adoptAllocation(s)
	case cuda.GraphNodeTypeMemFree:
		s.frees.freedBy(v.graph.family)
	}
	return nil
}

// revise describes new work for the node, and runs apply on it with the node locked.
func (n node) revise(describe func(*spec) error, apply func(*vertex, *spec) error) error {
	g := n.Graph()
	if err := g.acquire(); err != nil {
		return err
	}
	defer g.release()
	s := newSpec(n.Type(), g.family.ctx)
	defer s.dispose()
	err := g.locked(n.alive(func(v *vertex) error { return s.runIn(v.ctx) }))
	if err == nil {
		err = describe(s)
	}
	if err == nil {
		err = g.in(s.ctx, n.alive(func(v *vertex) error { return apply(v, s) }))
	}
	if err != nil {
		return fmt.Errorf("change %s: %w", noun(n.Type()), err)
	}
	return nil
}

// set gives the node the work that describe fills in.
func (n node) set(describe func(*spec) error) error {
	var dropped life.Holds
	defer dropped.Release()
	return n.revise(describe, func(v *vertex, s *spec) error {
		if err := v.graph.family.refuseCapturedMemory(s); err != nil {
			return err
		}
		had, err := v.setParams(s)
		if err != nil {
			return err
		}
		v.empty(&dropped)
		return v.adopt(s, had)
	})
}

// setParams gives s to the driver, and returns the attributes that v then has.
func (v *vertex) setParams(s *spec) (attributes, error) {
	if v.kind == cuda.GraphNodeTypeKernel {
		return v.setKernelParams(s)
	}
	return attributes{}, cuda.GraphNodeSetParams(v.handle, &s.params)
}
