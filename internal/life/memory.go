package life

import (
	"maps"
	"runtime"
	"slices"
	"sync"
)

// Allocation is the memory that one tracked object holds.
type Allocation struct {
	Bytes int
	// Kind is "device", "pinned" and so on.
	Kind  string
	Stack []uintptr
}

// allocations is beside the leak profile, since a [runtime/pprof.Profile] only counts.
var allocations struct {
	sync.Mutex
	live map[*Ref]Allocation
}

// Tracking reports whether [Track] has been called.
func Tracking() bool { return tracking.Load() }

// TrackMemory notes, if resources are tracked, that a new object holds memory
// until it is destroyed.
func (r *Ref) TrackMemory(bytes int, kind string) {
	if !Tracking() {
		return
	}
	var stack [64]uintptr
	a := Allocation{bytes, kind, slices.Clone(stack[:runtime.Callers(2, stack[:])])}
	allocations.Lock()
	defer allocations.Unlock()
	if allocations.live == nil {
		allocations.live = map[*Ref]Allocation{}
	}
	allocations.live[r] = a
}

func (r *Ref) untrackMemory() {
	allocations.Lock()
	defer allocations.Unlock()
	delete(allocations.live, r)
}

// Allocations returns the tracked memory that is still held, in no order.
func Allocations() []Allocation {
	allocations.Lock()
	defer allocations.Unlock()
	return slices.Collect(maps.Values(allocations.live))
}
