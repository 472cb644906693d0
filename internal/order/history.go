package order

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"unsafe"
)

// Access says how work uses memory. The zero value is an ordered write.
type Access uint8

const (
	// ReadOnly work overlaps other ReadOnly work.
	ReadOnly Access = 1 << iota
	// Unordered work overlaps all but Lifetime work.
	Unordered
	// Implicit work overlaps other Implicit work, and is otherwise a write. It is that of a
	// kernel on its library's variables.
	Implicit
	// Lifetime work allocates or frees the memory, and overlaps nothing.
	Lifetime
)

// Use is a range of some memory, and what work does to it. A Use with no
// History is not ordered at all.
type Use struct {
	History    *History
	Start, End uint64
	Access     Access
}

// unaddressed is where the parts of an object that has no addresses are numbered from. It
// is far from any real address, and from the ends of the range.
const unaddressed = 3 << 62

// Whole returns a write of a new object that has no addresses.
func Whole() Use { return Parts(1) }

// Parts is [Whole] for an object of n parts, such as a mipmap's levels.
func Parts(n int) Use {
	return Use{History: new(History), Start: unaddressed, End: unaddressed + uint64(n)}
}

// Everywhere returns a write of every address, in a new history.
func Everywhere() Use { return Use{History: new(History), End: unaddressed} }

// Part returns u for one of its [Parts].
func (u Use) Part(i int) Use {
	u.Start, u.End = u.Start+uint64(i), u.Start+uint64(i)+1
	return u
}

// HasAddresses reports whether u is a range of bytes, and not from [Parts].
func (u Use) HasAddresses() bool { return u.Start < unaddressed }

// With returns u with a further kind of access.
func (u Use) With(access Access) Use {
	u.Access |= access
	return u
}

// Within reports whether all work that conflicts with u conflicts with outer too.
func (u Use) Within(outer Use) bool {
	return u.History == outer.History && outer.Start <= u.Start && u.End <= outer.End &&
		(u.Access == outer.Access || outer.Access == 0 && u.Access&Lifetime == 0)
}

// span is a Use without its History.
type span struct {
	start, end uint64
	access     Access
}

// resolve follows merged histories to the one that records u, and returns u's range in that
// history's addresses.
func (u Use) resolve() (*History, span) {
	h, s := u.History, span{u.Start, u.End, u.Access}
	for ; h.merged != nil; h = h.merged {
		s.start, s.end = s.start+h.shift, s.end+h.shift
	}
	return h, s
}

func (s span) overlaps(t span) bool { return max(s.start, t.start) < min(s.end, t.end) }

func (s span) contains(t span) bool { return s.start <= t.start && t.end <= s.end }

func (s span) conflicts(t span) bool {
	either, both := s.access|t.access, s.access&t.access
	return s.overlaps(t) && (either&Lifetime != 0 || either&Unordered == 0 && both&(ReadOnly|Implicit) == 0)
}

// join returns the smallest span with s's access that contains s and t.
func (s span) join(t span) span {
	if s.start == s.end {
		return t
	}
	return span{min(s.start, t.start), max(s.end, t.end), s.access}
}

// entry is one use that may not have finished.
type entry struct {
	Point
	span
}

// replaces reports whether old can be forgotten, because e comes after it and all work that
// conflicts with old conflicts with e too.
func (e *entry) replaces(old *entry) bool {
	if e.Timeline == old.Timeline && e.access == old.access {
		return e.contains(old.span)
	}
	return e.access == 0 && old.access&^ReadOnly == 0 && e.contains(old.span) && e.Timeline.Capture == old.Timeline.Capture &&
		(old.Submitted() || old.Timeline.InDo.Load() == 0)
}

// History is the uses of one piece of memory that may not have finished. It
// keeps the latest exactly, and of older ones a single range for each stream and
// kind of access. Its size thus does not grow with the number of views.
type History struct {
	merged *History  // if not nil, it has the uses instead, at addresses higher by shift
	only   *Timeline // if not nil, the one that all the uses are on, and freed is false
	recent []entry
	inline [3]entry // for recent: an allocation, a write and a read
	older  *[Lifetime + 1]summary
	split  bool // a write to only a part of the memory has been reported
	freed  bool
	// unallocated says that a graph allocates the memory, and has not been launched.
	unallocated bool
	shift       uint64
}

// maxRecent is how many uses are kept exactly.
const maxRecent = 64

// summary is the older uses that have one kind of access.
type summary struct {
	span    // of them all
	streams map[*Timeline]entry
	pruned  int // how many were left when finished ones were last dropped
}

// conflicts visits the unfinished uses that u cannot overlap, except those of own.
func (h *History) conflicts(u span, own *Timeline, visit func(Point)) {
	for i := range h.recent {
		if e := &h.recent[i]; e.Timeline != own && e.conflicts(u) && !e.Done() {
			visit(e.Point)
		}
	}
	if h.older == nil {
		return
	}
	for i := range h.older {
		if s := &h.older[i]; s.conflicts(u) {
			for t, e := range s.streams {
				if t != own && e.conflicts(u) && !e.Done() {
					visit(e.Point)
				}
			}
		}
	}
}

// repeat finds an identical use on p's stream, advances it to p, and reports whether there was one.
// It searches back from the latest use, and only past uses that can run concurrently with u.
func (h *History) repeat(p Point, u span) bool {
	for i := len(h.recent) - 1; i >= 0; i-- {
		e := &h.recent[i]
		if e.Timeline == p.Timeline && e.span == u {
			e.Position = p.Position
			return true
		}
		if u.access&e.access&(ReadOnly|Implicit) == 0 {
			break
		}
	}
	return false
}

// enter adds e, and drops what has finished or is no longer needed. It reports
// whether e is the first write to only a part of the memory.
func (h *History) enter(e entry) (splits bool) {
	h.unallocated = h.unallocated && e.Timeline.Capture != nil
	h.recent = slices.DeleteFunc(h.recent, func(old entry) bool {
		if old.Done() || e.replaces(&old) {
			return true
		}
		if !h.split && e.access == 0 && old.Timeline == e.Timeline && !e.contains(old.span) && old.contains(e.span) {
			h.split, splits = true, true
		}
		return false
	})
	if h.older != nil {
		for i := range h.older {
			if s := &h.older[i]; s.conflicts(e.span) {
				s.prune(e.replaces)
			}
		}
	}
	h.append(e)
	return splits
}

func (h *History) append(e entry) {
	if e.start == e.end {
		return
	}
	if h.recent == nil {
		h.recent = h.inline[:0]
	}
	if len(h.recent) == 0 && h.older == nil && !h.freed {
		h.only = e.Timeline
	} else if h.only != e.Timeline {
		h.only = nil
	}
	if len(h.recent) == maxRecent {
		for _, old := range h.recent[:maxRecent/2] {
			h.summarize(old)
		}
		h.recent = slices.Delete(h.recent, 0, maxRecent/2)
	}
	h.recent = append(h.recent, e)
}

func (h *History) summarize(e entry) {
	if h.older == nil {
		h.older = new([Lifetime + 1]summary)
	}
	s := &h.older[min(e.access, Lifetime)]
	if s.streams == nil {
		s.streams = map[*Timeline]entry{}
	}
	if old, found := s.streams[e.Timeline]; found && !old.Done() {
		e.span, e.Position = e.join(old.span), max(e.Position, old.Position)
	}
	s.streams[e.Timeline], s.span = e, s.join(e.span)
	if len(s.streams) > 2*s.pruned {
		s.prune(func(*entry) bool { return false })
	}
}

// prune drops the uses that have finished, and those that needless reports.
func (s *summary) prune(needless func(*entry) bool) {
	s.span = span{}
	maps.DeleteFunc(s.streams, func(_ *Timeline, e entry) bool {
		if e.Done() || needless(&e) {
			return true
		}
		s.span = s.join(e.span)
		return false
	})
	s.pruned = len(s.streams)
}

// Len returns how many uses h keeps.
func (h *History) Len() int {
	mu.Lock()
	defer mu.Unlock()
	n := len(h.recent)
	if h.older != nil {
		for _, s := range h.older {
			n += len(s.streams)
		}
	}
	return n
}

// Pending appends to points the unfinished work that u cannot overlap, newest first.
func (u Use) Pending(points []Point) []Point {
	if u.History == nil {
		return points
	}
	mu.Lock()
	defer mu.Unlock()
	return u.pending(points)
}

// Free marks u's memory as freed, and appends to points the work that the free must wait for. From
// then on [Timeline.Begin] refuses unheld or captured work on it with [ErrFreed].
func (u Use) Free(points []Point) []Point {
	mu.Lock()
	defer mu.Unlock()
	u.History.freed, u.History.only = true, nil
	h, _ := u.resolve()
	h.unallocated = false // a merged history may outlive the graph, and its addresses be reused
	return u.With(Lifetime).pending(points)
}

// SetAllocated says whether u's memory exists. While it does not, [Timeline.Begin] refuses to run
// work on it with [ErrUnallocated], until an operation comes that has a Lifetime use of it.
func (u Use) SetAllocated(allocated bool) {
	mu.Lock()
	defer mu.Unlock()
	h, _ := u.resolve()
	h.unallocated, h.only = !allocated, nil
}

func (u Use) pending(points []Point) []Point {
	h, s := u.resolve()
	h.conflicts(s, nil, func(p Point) { points = append(points, p) })
	// An operation that is yet to be submitted may be abandoned, so it does not stand for
	// the uses that it has replaced.
	for i := 0; i < len(points); i++ {
		if p := points[i]; !p.Submitted() {
			for _, before := range p.Timeline.waits {
				if !before.Done() && !slices.Contains(points, before) {
					points = append(points, before)
				}
			}
		}
	}
	newestFirst(points)
	return points
}

// Compact sorts uses, and joins those that touch and are otherwise alike.
func Compact(uses []Use) []Use {
	slices.SortFunc(uses, func(a, b Use) int {
		return cmp.Or(cmp.Compare(uintptr(unsafe.Pointer(a.History)), uintptr(unsafe.Pointer(b.History))),
			cmp.Compare(a.Access, b.Access), cmp.Compare(a.Start, b.Start))
	})
	joined := uses[:0]
	for _, u := range uses {
		if n := len(joined) - 1; n >= 0 && joined[n].History == u.History && joined[n].Access == u.Access && u.Start <= joined[n].End {
			joined[n].End = max(joined[n].End, u.End)
		} else {
			joined = append(joined, u)
		}
	}
	return joined
}

// Enter notes a use of new memory, which has nothing to wait for, by work that
// has been begun already.
func (u Use) Enter(p Point) {
	mu.Lock()
	defer mu.Unlock()
	h, s := u.resolve()
	h.append(entry{p, s})
}

// Wait waits for the work that conflicts with u. It also fails if the memory was written by work
// that a [Supervisor] has declared failed. If ctx ends, it calls [GiveUp].
func (u Use) Wait(ctx context.Context) error {
	return u.waitExcept(ctx, func(Point) bool { return false })
}

// WaitRunning is [Use.Wait] that leaves out the work which open captures have recorded.
func (u Use) WaitRunning(ctx context.Context) error {
	return u.waitExcept(ctx, func(p Point) bool { return p.Timeline.Capture != nil })
}

func (u Use) waitExcept(ctx context.Context, skip func(Point) bool) error {
	supervisors, work := Supervisors(), slices.DeleteFunc(u.Pending(nil), skip)
	if err := WaitAll(ctx, work); err != nil {
		if ctx.Err() != nil {
			GiveUp(supervisors, work, err)
		}
		return err
	}
	return u.check(supervisors)
}
