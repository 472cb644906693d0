package graph

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
)

// RecordNode records an event, as [core.Stream.Record] does.
type RecordNode struct{ node }

// WaitNode waits for an event, as [core.Stream.Wait] does. To order nodes of one
// graph, use an edge instead.
type WaitNode struct{ node }

// AddRecord adds a node that records event once the nodes in after are done.
func (g *Graph) AddRecord(event *core.Event, after ...Node) (RecordNode, error) {
	n, err := g.add(cuda.GraphNodeTypeEventRecord, describeEvent(event), after)
	return RecordNode{n}, err
}

// AddWait adds a node that waits for event as well as for the nodes in after.
func (g *Graph) AddWait(event *core.Event, after ...Node) (WaitNode, error) {
	n, err := g.add(cuda.GraphNodeTypeWaitEvent, describeEvent(event), after)
	return WaitNode{n}, err
}

func describeEvent(event *core.Event) func(*nodeSpec) error {
	return func(s *nodeSpec) error {
		state := bridge.Of[life.Handle](event)
		if err := s.Holds.Acquire(state, "event"); err != nil {
			return err
		}
		if s.params.Type == cuda.GraphNodeTypeEventRecord {
			state.Ref.Expose() // core cannot see when a launch records it
			s.params.EventRecord().Event = cuda.Event(state.Value)
		} else {
			s.params.EventWait().Event = cuda.Event(state.Value)
		}
		return nil
	}
}

// SetEvent makes the node record another event.
func (n RecordNode) SetEvent(event *core.Event) error { return n.set(describeEvent(event)) }

// SetEvent makes the node wait for another event.
func (n WaitNode) SetEvent(event *core.Event) error { return n.set(describeEvent(event)) }

// Event lends the node's event. For one that other code manages, the error matches
// [errors.ErrUnsupported].
func (n RecordNode) Event() (*core.Event, error) { return n.event(cuda.GraphEventRecordNodeGetEvent) }

// Event lends the node's event, as [RecordNode.Event] does.
func (n WaitNode) Event() (*core.Event, error) { return n.event(cuda.GraphEventWaitNodeGetEvent) }

func (n node) event(query func(cuda.GraphNode, *cuda.Event) error) (*core.Event, error) {
	return read(n, func(v *nodeState) (*core.Event, error) {
		var handle cuda.Event
		if err := query(v.handle, &handle); err != nil {
			return nil, err
		}
		if event := bridge.Lend[core.Event](v.holds, uint64(handle)); event != nil {
			return event, nil
		}
		return nil, fmt.Errorf("event %#x belongs to other code: %w", handle, errors.ErrUnsupported)
	})
}
