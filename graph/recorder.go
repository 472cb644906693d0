package graph

import (
	"errors"
	"slices"
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// recorder is one capture, of a whole graph or of a body, and a [bridge.Recorder].
type recorder struct {
	graph   *Graph
	members sync.Map       // cuda.Stream → *member, for as long as the driver is capturing
	calls   sync.WaitGroup // of its builders, which must return before it ends

	// The family's lock guards the rest.
	ending bool
	forks  []*core.Stream
}

// member is a stream in a capture.
type member struct {
	ctx *core.Context
	// operations counts those that used a kernel, buffer, event or closure.
	operations int
}

// run captures what record does. begin and end are called with the lock held. For
// a body, outer is the stream that has the conditional.
func (r *recorder) run(stream *core.Stream, q, outer bridge.Queue, begin, end func(cuda.Stream) error, record func(*Builder) error) (err error) {
	handle := cuda.Stream(bridge.HandleOf(stream).Value)
	f := r.graph.family
	capture, err := q.BeginCapture(r, outer, func() error {
		err := begin(handle)
		if err == nil {
			f.origins = append(f.origins, handle)
		}
		return err
	})
	if err != nil {
		return err
	}
	defer func() {
		r.Lock()
		r.ending = true
		r.Unlock()
		r.calls.Wait()
		err = errors.Join(err, capture.End(func() error {
			r.members.Clear()
			f.origins = slices.DeleteFunc(f.origins, func(s cuda.Stream) bool { return s == handle })
			return end(handle)
		}))
		for _, fork := range r.forks {
			err = errors.Join(err, fork.Close())
		}
	}()
	return record(&Builder{r, stream})
}

func (r *recorder) Lock()   { r.graph.family.mu.Lock() }
func (r *recorder) Unlock() { r.graph.family.mu.Unlock() }

func (r *recorder) Enter(stream uintptr, context bridge.Linked[life.Handle]) {
	r.Keep(life.Holds{*bridge.Of(context)})
	r.members.Store(cuda.Stream(stream), &member{ctx: context.(*core.Context)})
}

// member returns nil for a stream that is not in this capture.
func (r *recorder) member(stream cuda.Stream) *member {
	found, _ := r.members.Load(stream)
	m, _ := found.(*member)
	return m
}

func (r *recorder) Keep(uses life.Holds) { r.graph.kept = r.graph.family.take(r.graph.kept, uses) }

func (r *recorder) Record(stream uintptr, uses life.Holds) {
	if len(uses) == 0 {
		return
	}
	m := r.member(cuda.Stream(stream))
	m.operations++
	last, _, err := r.tail(cuda.Stream(stream))
	if err != nil {
		r.graph.family.spoil(err)
	}
	if len(last) != 1 {
		r.Keep(uses)
		return
	}
	v := r.graph.vertex(last[0])
	v.holds = r.graph.family.take(v.holds, uses)
	if v.ctx == nil {
		v.ctx = m.ctx
	}
}

// tail returns the nodes that the stream's next work will wait for, and the edges
// that it will have to them. It also learns the graph's handle.
func (r *recorder) tail(stream cuda.Stream) ([]cuda.GraphNode, []cuda.GraphEdgeData, error) {
	var info struct {
		status cuda.StreamCaptureStatus
		graph  cuda.Graph
		nodes  *cuda.GraphNode
		edges  *cuda.GraphEdgeData
		count  uint64
	}
	if err := cuda.StreamGetCaptureInfo(stream, &info.status, nil, &info.graph, &info.nodes, &info.edges, &info.count); err != nil {
		return nil, nil, err
	}
	if info.status != cuda.StreamCaptureStatusActive {
		return nil, nil, cuda.ErrStreamCaptureInvalidated
	}
	r.graph.handle = info.graph
	edges := make([]cuda.GraphEdgeData, info.count)
	if info.edges != nil {
		copy(edges, unsafe.Slice(info.edges, info.count))
	}
	return slices.Clone(unsafe.Slice(info.nodes, info.count)), edges, nil
}

// alias stands in a graph's holds for a buffer that was allocated in its capture.
// Holding the buffer itself would keep its Close from adding a free node.
type alias struct {
	ref    *life.Ref
	buffer life.Handle // lent
	held   bool        // the buffer was still open when the capture ended
}

func (r *recorder) Adopt(buffer life.Handle) *life.Ref {
	f := r.graph.family
	buffer.Lent = true
	a := &alias{buffer: buffer}
	f.raw.Hold()
	a.ref = life.Untracked(func() error {
		if a.held {
			buffer.Ref.Release()
		}
		f.raw.Release()
		return nil
	})
	a.ref.Subject = buffer.Ref.Subject
	if f.aliases == nil {
		f.aliases = map[any]*alias{}
	}
	f.aliases[a.ref.Subject] = a
	buffer.Use.Access = order.Lifetime
	r.Keep(life.Holds{buffer})
	_ = a.ref.Close() // held, so nothing is destroyed
	f.raw.Hold()
	return f.raw
}

// holdUnfreed makes the aliases keep the buffers that the graph does not free.
func (f *family) holdUnfreed() {
	for _, a := range f.aliases {
		a.held = a.buffer.Acquire("buffer") == nil
	}
	f.aliases = nil
}
