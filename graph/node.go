package graph

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/life"
)

// Node is one piece of work in a graph. Its type is one of [KernelNode],
// [CopyNode], [FillNode], [AllocNode], [FreeNode], [RecordNode], [WaitNode],
// [CallbackNode], [ChildNode], [IfNode], [WhileNode], [SwitchNode], [EmptyNode]
// and [OtherNode].
//
// Nodes are small values. Two are equal if they are the same node, so they can be
// map keys. Using one that is zero or destroyed, or whose graph is closed, gives
// an error that matches [core.ErrClosed].
type Node interface {
	// Type returns the driver's name for the kind of node.
	Type() cuda.GraphNodeType
	// Graph returns the graph that the node was added to.
	Graph() *Graph
	// Handle returns the driver's handle, or 0 if the node cannot be used.
	Handle() cuda.GraphNode
	// Predecessors returns the nodes that it waits for.
	Predecessors() ([]Node, error)
	// Successors returns the nodes that wait for it.
	Successors() ([]Node, error)
	// ID returns its number within its graph. It needs CUDA 13.1.
	ID() (uint32, error)
	// ToolsID returns the number by which profilers name it. It needs CUDA 13.1.
	ToolsID() (uint64, error)
	// Destroy removes the node and its edges.
	Destroy() error

	state() *vertex
}

// vertex is what is known here about one of the driver's nodes.
type vertex struct {
	graph  *Graph
	handle cuda.GraphNode

	// These are set before a Node for it is given out.
	typed     bool // kind is known
	kind      cuda.GraphNodeType
	control   cuda.GraphConditionalNodeType
	condition *Condition // nil unless it is a conditional made here

	// The family's lock guards the rest.
	gone    bool
	ctx     *core.Context // nil for the family's
	holds   life.Holds
	few     [4]life.Handle // room for holds, which saves most nodes an allocation
	graphs  []*Graph       // a child, or bodies
	listed  uint64         // the clock when it was last named as a predecessor
	revised uint64         // the clock when its kernel attributes last changed
}

func (v *vertex) retire(dropped *life.Holds) {
	v.empty(dropped)
	v.gone = true
}

// empty closes the graphs in v, and moves all its holds to dropped.
func (v *vertex) empty(dropped *life.Holds) {
	for _, inner := range v.graphs {
		inner.retire(dropped)
	}
	*dropped = append(*dropped, v.holds...)
	v.holds, v.graphs, v.few = nil, nil, [4]life.Handle{}
}

// wrap returns one of g's nodes with its Go type.
func (g *Graph) wrap(handle cuda.GraphNode) (Node, error) {
	v := g.vertex(handle)
	if !v.typed {
		if err := cuda.GraphNodeGetType(handle, &v.kind); err != nil {
			return nil, err
		}
		v.typed = true
	}
	switch n := (node{v}); v.kind {
	case cuda.GraphNodeTypeKernel:
		return KernelNode{n}, nil
	case cuda.GraphNodeTypeMemcpy:
		return CopyNode{n}, nil
	case cuda.GraphNodeTypeMemset:
		return FillNode{n}, nil
	case cuda.GraphNodeTypeMemAlloc:
		return AllocNode{n}, nil
	case cuda.GraphNodeTypeMemFree:
		return FreeNode{n}, nil
	case cuda.GraphNodeTypeEventRecord:
		return RecordNode{n}, nil
	case cuda.GraphNodeTypeWaitEvent:
		return WaitNode{n}, nil
	case cuda.GraphNodeTypeHost:
		return CallbackNode{n}, nil
	case cuda.GraphNodeTypeGraph:
		return ChildNode{n}, nil
	case cuda.GraphNodeTypeEmpty:
		return EmptyNode{n}, nil
	case cuda.GraphNodeTypeConditional:
		return n.conditional(), nil
	default:
		return OtherNode{n}, nil
	}
}

func (g *Graph) wrapAll(handles []cuda.GraphNode) (nodes []Node, err error) {
	nodes = make([]Node, len(handles))
	for i, handle := range handles {
		if nodes[i], err = g.wrap(handle); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

var errForeignNode = errors.New("the node belongs to another graph")

// member returns the vertex of n, which must be in g.
func (g *Graph) member(n Node) (*vertex, error) {
	switch v := stateOf(n); {
	case v == nil:
		return nil, errNoNode
	case v.graph != g:
		return nil, errForeignNode
	case v.gone:
		return nil, errNoNode
	default:
		return v, nil
	}
}

func stateOf(n Node) *vertex {
	if n == nil {
		return nil
	}
	return n.state()
}

const errNoNode = life.Closed("node")

// node has the methods that every kind of node shares.
type node struct{ v *vertex }

func (n node) state() *vertex { return n.v }

// alive returns fn guarded against the node having been destroyed.
func (n node) alive(fn func(*vertex) error) func() error {
	return func() error {
		if n.v.gone {
			return errNoNode
		}
		return fn(n.v)
	}
}

// view is [Graph.view] for a node.
func (n node) view(fn func(*vertex) error) error { return n.Graph().view(n.alive(fn)) }

// do is [Graph.do] for a node.
func (n node) do(fn func(*vertex) error) error { return n.Graph().do(n.alive(fn)) }

// read returns what get finds out about the node.
func read[T any](n node, get func(*vertex) (T, error)) (T, error) {
	var value, zero T
	if err := n.do(func(v *vertex) (err error) {
		value, err = get(v)
		return err
	}); err != nil {
		return zero, err
	}
	return value, nil
}

func (v *vertex) context() *core.Context {
	if v.ctx != nil {
		return v.ctx
	}
	return v.graph.family.ctx
}

// Type returns the driver's name for the kind of node. That of a zero node is
// [cuda.GraphNodeTypeEmpty].
func (n node) Type() cuda.GraphNodeType {
	if n.v == nil {
		return cuda.GraphNodeTypeEmpty
	}
	return n.v.kind
}

// Graph returns the graph that the node was added to, or nil for a zero node.
func (n node) Graph() *Graph {
	if n.v == nil {
		return nil
	}
	return n.v.graph
}

// Handle returns the driver's handle, or 0 if the node is destroyed or its graph
// is closed.
func (n node) Handle() (handle cuda.GraphNode) {
	_ = n.view(func(v *vertex) error { handle = v.handle; return nil })
	return handle
}

// ID returns the node's number within its graph, as [Graph.WriteDOT] shows it. It
// needs CUDA 13.1.
func (n node) ID() (uint32, error) {
	return read(n, func(v *vertex) (id uint32, err error) {
		err = cuda.GraphNodeGetLocalID(v.handle, &id)
		return id, err
	})
}

// ToolsID returns the number by which profilers name the node. It needs CUDA 13.1.
func (n node) ToolsID() (uint64, error) {
	return read(n, func(v *vertex) (id uint64, err error) {
		err = cuda.GraphNodeGetToolsID(v.handle, &id)
		return id, err
	})
}

// Destroy removes the node and its edges, and lets go of what it uses. It does
// nothing if the node is already gone. The driver refuses it in a graph that
// allocates or frees.
func (n node) Destroy() error {
	var dropped life.Holds
	defer dropped.Release()
	err := n.do(func(v *vertex) error {
		if err := v.graph.family.refuseInCapture("removing a node from"); err != nil {
			return err
		}
		if err := cuda.GraphDestroyNode(v.handle); err != nil {
			return removalError("destroy a node", err)
		}
		v.graph.vertices.remove(v)
		v.retire(&dropped)
		return nil
	})
	if errors.Is(err, life.ErrClosed) {
		return nil
	}
	return err
}

func removalError(what string, err error) error {
	if errors.Is(err, cuda.ErrInvalidValue) || errors.Is(err, cuda.ErrNotSupported) {
		return fmt.Errorf("%s (nothing can be removed from a graph that allocates or frees): %w", what, err)
	}
	return fmt.Errorf("%s: %w", what, err)
}

// EmptyNode does nothing. It joins many nodes to many others with few edges.
type EmptyNode struct{ node }

// AddEmpty adds a node that only waits for those in after.
func (g *Graph) AddEmpty(after ...Node) (EmptyNode, error) {
	n, err := g.add(cuda.GraphNodeTypeEmpty, func(*spec) error { return nil }, after)
	return EmptyNode{n}, err
}

// OtherNode is a node that other code added, of a kind that this package does not
// make, or a conditional whose condition it does not know.
type OtherNode struct{ node }
