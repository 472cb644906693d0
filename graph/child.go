package graph

import "github.com/purecuda/purecuda/cuda"

// ChildNode runs a whole graph.
type ChildNode struct{ node }

// AddChild adds a copy of child, as [Graph.Clone] makes, that runs once the nodes
// in after are done. The caller still closes child.
func (g *Graph) AddChild(child *Graph, after ...Node) (ChildNode, error) {
	n, err := g.add(cuda.GraphNodeTypeGraph, describeChild(child), after)
	return ChildNode{n}, err
}

// describeChild works from a private copy, so that two graphs are never locked at
// once and a graph can be embedded in itself.
func describeChild(child *Graph) func(*nodeSpec) error {
	return func(s *nodeSpec) (err error) {
		if s.child, err = child.Clone(); err == nil {
			s.params.Graph().Graph = s.child.handle
		}
		return err
	}
}

// SetChild replaces the node's graph with a copy of child. Earlier results of
// [ChildNode.Child] are closed.
func (n ChildNode) SetChild(child *Graph) error { return n.set(describeChild(child)) }

// Child returns the node's own graph. Changing that changes the node.
func (n ChildNode) Child() (*Graph, error) { return read(n.node, (*nodeState).child) }

func (v *nodeState) child() (*Graph, error) {
	if len(v.graphs) == 0 {
		inner := &Graph{tree: v.graph.tree, body: v.graph.body}
		if err := cuda.GraphChildGraphNodeGetGraph(v.handle, &inner.handle); err != nil {
			return nil, err
		}
		v.graphs = []*Graph{inner}
	}
	return v.graphs[0], nil
}

// copyChildHolds makes the node's child graph, which the driver has just copied from
// src, keep alive what src does.
func (v *nodeState) copyChildHolds(src *Graph) error {
	inner, err := v.child()
	if err != nil {
		return err
	}
	return inner.copyHoldsFrom(src)
}
