package graph

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/purecuda/purecuda/cuda"
)

// Edge makes one node wait for another of the same graph.
type Edge struct {
	From, To Node
	// Programmatic, between two kernels, lets To start before From has ended, as
	// [core.LaunchConfig.ProgrammaticDependency] does in a stream.
	Programmatic bool
}

func edgeData(programmatic bool) (data cuda.GraphEdgeData) {
	if programmatic {
		data.Type, data.FromPort = byte(cuda.GraphDependencyTypeProgrammatic), cuda.GraphKernelNodePortProgrammatic
	}
	return data
}

func isProgrammatic(data cuda.GraphEdgeData) bool {
	return data.Type == byte(cuda.GraphDependencyTypeProgrammatic)
}

// Nodes returns the nodes that g has now, without those of the graphs inside it.
// The graph may be changed during the iteration.
func (g *Graph) Nodes() (iter.Seq[Node], error) {
	var nodes []Node
	err := g.withDriver(func() error {
		handles, err := g.nodeHandles()
		if err == nil {
			nodes, err = g.wrapAll(handles)
		}
		return err
	})
	return slices.Values(nodes), err
}

func (g *Graph) nodeHandles() ([]cuda.GraphNode, error) {
	var count uint64
	if err := cuda.GraphGetNodes(g.handle, nil, &count); err != nil || count == 0 {
		return nil, err
	}
	handles := make([]cuda.GraphNode, count)
	err := cuda.GraphGetNodes(g.handle, &handles[0], &count)
	return handles, err
}

// find returns the node of g, or of a graph inside it, that an error names. It
// returns nil if there is none, or if looking fails too.
func (g *Graph) find(handle cuda.GraphNode) Node {
	if handle == 0 {
		return nil
	}
	if handles, err := g.nodeHandles(); err == nil && slices.Contains(handles, handle) {
		n, _ := g.wrap(handle)
		return n
	}
	for _, v := range g.nodes.all {
		for _, inner := range v.graphs {
			if n := inner.find(handle); n != nil {
				return n
			}
		}
	}
	return nil
}

// Edges returns the edges that g has now, as [Graph.Nodes] does its nodes.
func (g *Graph) Edges() (iter.Seq[Edge], error) {
	var edges []Edge
	err := g.withDriver(func() (err error) {
		edges, err = g.edges()
		return err
	})
	return slices.Values(edges), err
}

func (g *Graph) edges() ([]Edge, error) {
	var count uint64
	if err := cuda.GraphGetEdges(g.handle, nil, nil, nil, &count); err != nil || count == 0 {
		return nil, err
	}
	ends, data := make([]cuda.GraphNode, 2*count), make([]cuda.GraphEdgeData, count)
	if err := cuda.GraphGetEdges(g.handle, &ends[0], &ends[count], &data[0], &count); err != nil {
		return nil, err
	}
	nodes, err := g.wrapAll(ends)
	if err != nil {
		return nil, err
	}
	edges := make([]Edge, len(data))
	for i := range edges {
		edges[i] = Edge{From: nodes[i], To: nodes[len(data)+i], Programmatic: isProgrammatic(data[i])}
	}
	return edges, nil
}

// neighbourQuery is the driver's function for a node's edges in one direction.
type neighbourQuery func(cuda.GraphNode, *cuda.GraphNode, *cuda.GraphEdgeData, *uint64) error

func (v *nodeState) neighbours(query neighbourQuery) ([]cuda.GraphNode, []cuda.GraphEdgeData, error) {
	var count uint64
	if err := query(v.handle, nil, nil, &count); err != nil || count == 0 {
		return nil, nil, err
	}
	handles, data := make([]cuda.GraphNode, count), make([]cuda.GraphEdgeData, count)
	err := query(v.handle, &handles[0], &data[0], &count)
	return handles, data, err
}

func (n node) neighbours(query neighbourQuery) ([]Node, error) {
	return read(n, func(v *nodeState) ([]Node, error) {
		handles, _, err := v.neighbours(query)
		if err != nil {
			return nil, err
		}
		return v.graph.wrapAll(handles)
	})
}

// Predecessors returns the nodes that n waits for.
func (n node) Predecessors() ([]Node, error) { return n.neighbours(cuda.GraphNodeGetDependencies) }

// Successors returns the nodes that wait for n.
func (n node) Successors() ([]Node, error) { return n.neighbours(cuda.GraphNodeGetDependentNodes) }

var (
	errLoop         = errors.New("a node cannot wait for itself")
	errProgrammatic = errors.New("a programmatic edge must join two kernels")
	errNoEdge       = errors.New("the graph has no such edge")
)

// onEdge runs fn on the two ends of e.
func (g *Graph) onEdge(e Edge, fn func(from, to *nodeState) error) error {
	return g.withDriver(func() error {
		from, err := g.checkOwnNode(e.From)
		if err != nil {
			return fmt.Errorf("the start of the edge: %w", err)
		}
		to, err := g.checkOwnNode(e.To)
		if err != nil {
			return fmt.Errorf("the end of the edge: %w", err)
		}
		return fn(from, to)
	})
}

// AddEdge adds an edge that g does not have yet. A cycle may be reported only by
// [Graph.Instantiate].
func (g *Graph) AddEdge(e Edge) error {
	return g.onEdge(e, func(from, to *nodeState) error {
		switch {
		case from == to:
			return errLoop
		case e.Programmatic && (from.kind != cuda.GraphNodeTypeKernel || to.kind != cuda.GraphNodeTypeKernel):
			return errProgrammatic
		}
		data := edgeData(e.Programmatic)
		err := cuda.GraphAddDependencies(g.handle, &from.handle, &to.handle, &data, 1)
		if errors.Is(err, cuda.ErrInvalidValue) {
			return fmt.Errorf("add an edge (the graph may have it already): %w", err)
		}
		return err
	})
}

// RemoveEdge removes the edge from e.From to e.To, programmatic or not. The driver
// refuses it in a graph that allocates or frees.
func (g *Graph) RemoveEdge(e Edge) error {
	return g.onEdge(e, func(from, to *nodeState) error {
		if err := g.tree.refuseInCapture("removing an edge from"); err != nil {
			return err
		}
		handles, data, err := to.neighbours(cuda.GraphNodeGetDependencies)
		if err != nil {
			return err
		}
		i := slices.Index(handles, from.handle)
		if i < 0 {
			return errNoEdge
		}
		if err := cuda.GraphRemoveDependencies(g.handle, &from.handle, &to.handle, &data[i], 1); err != nil {
			return removalError("remove an edge", err)
		}
		return nil
	})
}
