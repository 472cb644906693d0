package profile

import (
	"time"

	"github.com/purecuda/purecuda/core/profile/internal/nvtx"
)

// Range is a named stretch of the host's time, such as one request. The zero Range
// is one that nothing watches.
type Range struct {
	recorder *recorder // nil unless it is on a timeline, at index
	index    int
	tool     nvtx.Range
}

// maxNameBytes keeps the memory of a timeline bounded.
const maxNameBytes = 256

// Begin starts a range, which any goroutine may end. Ranges need not nest.
//
// It shows on the timeline of the recording that is running now, and in a tool that
// watches the process through NVTX, such as Nsight Systems. With neither, Begin and End
// cost a few nanoseconds and allocate nothing. The name is cut off at 256 bytes.
func Begin(name string) (r Range) {
	recorder, tool := current.Load(), nvtx.Attached()
	if recorder == nil && tool == nil {
		return r
	}
	name = printable(shorten(name, maxNameBytes))
	if tool != nil {
		r.tool = tool.Start(name)
	}
	if recorder != nil {
		if index, ok := recorder.timeline.beginRange(name, time.Since(recorder.began)); ok {
			r.recorder, r.index = recorder, index
		}
	}
	return r
}

// End ends the range, and is called once. It does not wait for the GPU. On a
// timeline, a range that is still open at Stop ends there.
func (r Range) End() {
	if r.recorder != nil {
		r.recorder.timeline.endRange(r.index, time.Since(r.recorder.began))
	}
	r.tool.End()
}
