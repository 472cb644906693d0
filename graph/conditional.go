package graph

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
)

// Condition is a number on the GPU that steers one conditional node. As a kernel
// argument it is a cudaGraphConditionalHandle, and one thread sets it with
//
//	extern "C" __device__ void cudaGraphSetConditional(unsigned long long condition, unsigned value);
//
// It belongs to its graph, and needs no Close. Only that graph's kernels may set
// it, and a graph with a condition that steers nothing cannot be instantiated.
type Condition struct {
	argumentLink
	tree *graphTree
	ctx  cuda.Context
	used bool // guarded by the tree's lock
}

// NewCondition returns a condition for a conditional of g. It has the value initial
// at the start of each launch; a loop around the conditional does not reset it.
func (g *Graph) NewCondition(initial uint32) (c *Condition, err error) {
	if err := g.withDriver(func() (err error) {
		c, err = g.newCondition(g.tree.ctx, initial)
		return err
	}); err != nil {
		return nil, err
	}
	return c, nil
}

func (g *Graph) newCondition(ctx *core.Context, initial uint32) (*Condition, error) {
	c := &Condition{tree: g.tree, ctx: contextHandle(ctx)}
	var handle cuda.GraphConditionalHandle
	if err := cuda.GraphConditionalHandleCreate(&handle, g.handle, c.ctx, initial, cuda.GraphCondAssignDefault); err != nil {
		return nil, fmt.Errorf("make a condition: %w", err)
	}
	*c.state() = life.Handle{Value: uint64(handle), Ref: g.tree.driverGraph}
	return c, nil
}

func (c *Condition) state() *life.Handle {
	if c == nil {
		return nil
	}
	return &bridge.State(&c.argumentLink).Handle
}

// Handle returns the driver's handle, to put in a struct or in memory, or 0 if the
// graph is closed.
func (c *Condition) Handle() cuda.GraphConditionalHandle {
	return cuda.GraphConditionalHandle(c.state().Expose())
}

// availableTo says why c cannot steer a new node of g in ctx, if it cannot.
func (c *Condition) availableTo(g *Graph, ctx *core.Context) error {
	switch {
	case c.tree != g.tree:
		return errors.New("the condition belongs to another graph")
	case c.ctx != contextHandle(ctx):
		return errors.New("the condition belongs to another context")
	case c.used:
		return errors.New("the condition already steers a conditional; make one for each")
	}
	return nil
}

// maxCases keeps a mistaken count from using up the host's memory.
const maxCases = math.MaxUint16

func describeConditional(c *Condition, control cuda.GraphConditionalNodeType, bodies int) func(*nodeSpec) error {
	return func(s *nodeSpec) (err error) {
		switch {
		case !c.state().Usable():
			return life.Closed("condition")
		case bodies < 1 || bodies > maxCases:
			return fmt.Errorf("a switch has from 1 to %d cases, not %d", maxCases, bodies)
		case control == cuda.GraphCondTypeSwitch:
			err = core.RequireDriver(12, 8, "a switch")
		case bodies > 1:
			err = core.RequireDriver(12, 8, "an else branch")
		}
		s.condition = c
		*s.params.Conditional() = cuda.ConditionalNodeParams{
			Handle: cuda.GraphConditionalHandle(c.state().Value), Type: control, Size: uint32(bodies), Ctx: contextHandle(s.ctx),
		}
		return err
	}
}

func (v *nodeState) takeBodies(s *nodeSpec) {
	p := s.params.Conditional()
	v.condition, v.control, s.condition.used = s.condition, p.Type, true
	for _, handle := range unsafe.Slice(p.PhGraphOut, p.Size) {
		v.graphs = append(v.graphs, &Graph{tree: v.graph.tree, handle: handle, body: true})
	}
}

// IfNode runs one body if its condition is not zero, and may have another for zero.
type IfNode struct{ conditional }

// WhileNode runs its body for as long as its condition is not zero.
type WhileNode struct{ conditional }

// SwitchNode runs the body that its condition is the index of, if there is one.
type SwitchNode struct{ conditional }

// conditional has the methods that the conditional nodes share.
type conditional struct{ node }

func (n node) conditional() Node {
	switch c := (conditional{n}); {
	case n.v.condition == nil:
		return OtherNode{n}
	case n.v.control == cuda.GraphCondTypeIf:
		return IfNode{c}
	case n.v.control == cuda.GraphCondTypeWhile:
		return WhileNode{c}
	default:
		return SwitchNode{c}
	}
}

func (g *Graph) addConditional(c *Condition, control cuda.GraphConditionalNodeType, bodies int, after []Node) (conditional, error) {
	n, err := g.add(cuda.GraphNodeTypeConditional, describeConditional(c, control, bodies), after)
	return conditional{n}, err
}

// AddIf adds a conditional with one empty body, to be filled through [IfNode.Then].
//
// A body can have kernels, copies and fills of the graph's context, empty nodes,
// child graphs of those, and further conditionals.
func (g *Graph) AddIf(c *Condition, after ...Node) (IfNode, error) {
	n, err := g.addConditional(c, cuda.GraphCondTypeIf, 1, after)
	return IfNode{n}, err
}

// AddIfElse is [Graph.AddIf] with a second body, [IfNode.Else]. It needs CUDA 12.8.
func (g *Graph) AddIfElse(c *Condition, after ...Node) (IfNode, error) {
	n, err := g.addConditional(c, cuda.GraphCondTypeIf, 2, after)
	return IfNode{n}, err
}

// AddWhile is [Graph.AddIf] for a loop, whose body must set c to zero in the end.
func (g *Graph) AddWhile(c *Condition, after ...Node) (WhileNode, error) {
	n, err := g.addConditional(c, cuda.GraphCondTypeWhile, 1, after)
	return WhileNode{n}, err
}

// AddSwitch is [Graph.AddIf] with a body for each value of c below cases, which is
// from 1 to 65535. It needs CUDA 12.8.
func (g *Graph) AddSwitch(c *Condition, cases int, after ...Node) (SwitchNode, error) {
	n, err := g.addConditional(c, cuda.GraphCondTypeSwitch, cases, after)
	return SwitchNode{n}, err
}

// Condition returns what steers the node, or nil for a zero node.
func (n conditional) Condition() *Condition {
	if n.v == nil {
		return nil
	}
	return n.v.condition
}

func (n conditional) bodies() (bodies []*Graph) {
	_ = n.withLock(func(v *nodeState) error { bodies = slices.Clone(v.graphs); return nil })
	return bodies
}

func (n conditional) body(i int) *Graph {
	if bodies := n.bodies(); i < len(bodies) {
		return bodies[i]
	}
	return nil
}

// Then returns the body for a condition that is not zero, or nil if the node
// cannot be used.
func (n IfNode) Then() *Graph { return n.body(0) }

// Else returns the body for a condition of zero, or nil if there is none.
func (n IfNode) Else() *Graph { return n.body(1) }

// Body returns the loop's body, or nil if the node cannot be used.
func (n WhileNode) Body() *Graph { return n.body(0) }

// Cases returns the body for each value, or nil if the node cannot be used.
func (n SwitchNode) Cases() []*Graph { return n.bodies() }
