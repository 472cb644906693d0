package core

import (
	"github.com/purecuda/purecuda/core/internal/probe"
	"github.com/purecuda/purecuda/internal/order"
)

// reportWait tells a running profile that the stream has been made to wait for p.
// In a capture that is an edge of the graph, and nothing waits yet.
func (o *operation) reportWait(p order.Point) {
	if profiler := probe.Running(); profiler != nil && o.capture == nil {
		c := o.queue.context
		profiler.Waited(probe.Wait{
			Device: c.dev.Ordinal(), Context: c.handle, Stream: o.queue.handle,
			Position: o.Position, For: p.Position, Memory: o.Cause(p),
		})
	}
}
