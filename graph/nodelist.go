package graph

import "github.com/purecuda/purecuda/cuda"

// nodeList has the nodes of a graph that this package has added or been told of.
// Building a graph looks none up by handle, so the index is filled in only on demand.
type nodeList struct {
	all     []*nodeState
	index   map[cuda.GraphNode]int // positions in all[:indexed]
	indexed int
}

func (s *nodeList) position(handle cuda.GraphNode) (int, bool) {
	if s.index == nil {
		s.index = make(map[cuda.GraphNode]int, len(s.all))
	}
	for ; s.indexed < len(s.all); s.indexed++ {
		s.index[s.all[s.indexed].handle] = s.indexed
	}
	i, ok := s.index[handle]
	return i, ok
}

func (s *nodeList) remove(v *nodeState) {
	i, ok := s.position(v.handle)
	if !ok {
		return
	}
	s.indexed--
	last := s.all[s.indexed]
	s.all[i], s.index[last.handle] = last, i
	s.all[s.indexed] = nil
	s.all = s.all[:s.indexed]
	delete(s.index, v.handle)
}

// newNodeState lists a node that the driver has just added to g.
func (g *Graph) newNodeState(handle cuda.GraphNode) *nodeState {
	v := &nodeState{graph: g, handle: handle}
	g.nodes.all = append(g.nodes.all, v)
	return v
}

// stateFor returns the state of one of g's nodes, and lists the node if it is new.
func (g *Graph) stateFor(handle cuda.GraphNode) *nodeState {
	if i, ok := g.nodes.position(handle); ok {
		return g.nodes.all[i]
	}
	return g.newNodeState(handle)
}
