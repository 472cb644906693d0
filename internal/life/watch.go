package life

import (
	"maps"
	"runtime/pprof"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/internal/stack"
)

var (
	tracking atomic.Bool
	profile  = sync.OnceValue(func() *pprof.Profile { return pprof.NewProfile("purecuda") })
	warn     atomic.Pointer[func(error)]
)

// Record describes a tracked object.
type Record struct {
	// Stack is where it was made.
	Stack stack.Trace
	// Bytes is the memory that it holds, and Kind is "device", "pinned" and so on.
	// Kind is empty if it holds none.
	Bytes int
	Kind  string
}

// records has the same objects as the profile, which can only count them.
var records = struct {
	sync.Mutex
	of map[*Ref]Record
}{of: map[*Ref]Record{}}

// Track enters every Ref opened from now on in the profile that it returns, and in
// [Records].
func Track() *pprof.Profile {
	p := profile()
	tracking.Store(true)
	return p
}

// Tracking reports whether [Track] has been called.
func Tracking() bool { return tracking.Load() }

// Records returns the tracked objects that are not yet destroyed, or were forgotten.
func Records() map[*Ref]Record {
	records.Lock()
	defer records.Unlock()
	return maps.Clone(records.of)
}

func (r *Ref) track() {
	if !Tracking() {
		return
	}
	profile().Add(r, 3) // the stack starts at Open's caller
	records.Lock()
	defer records.Unlock()
	records.of[r] = Record{Stack: stack.Caller(2)}
}

// TrackMemory notes, if r is tracked, that it holds memory until it is destroyed.
func (r *Ref) TrackMemory(bytes int, kind string) {
	if !Tracking() {
		return
	}
	records.Lock()
	defer records.Unlock()
	if _, ok := records.of[r]; ok {
		records.of[r] = Record{Stack: stack.Caller(1), Bytes: bytes, Kind: kind}
	}
}

// Retrack gives r, if it is tracked, the stack of the caller, for whom another goroutine has made it.
func (r *Ref) Retrack() {
	if !Tracking() {
		return
	}
	records.Lock()
	defer records.Unlock()
	if record, ok := records.of[r]; ok {
		record.Stack = stack.Caller(1)
		records.of[r] = record
		profile().Remove(r)
		profile().Add(r, 2)
	}
}

// Untrack takes r out of the profile and the records.
func (r *Ref) Untrack() {
	if !Tracking() {
		return
	}
	records.Lock()
	defer records.Unlock()
	delete(records.of, r)
	profile().Remove(r) // which ignores one that it does not have
}

// destroyed updates the record. A forgotten object stays in it, holding no memory.
func (r *Ref) destroyed() {
	if !r.forgotten.Load() {
		r.Untrack()
		return
	}
	records.Lock()
	defer records.Unlock()
	if record, ok := records.of[r]; ok {
		records.of[r] = Record{Stack: record.Stack}
	}
}

// SetWarningHandler makes handle receive what is given to [Warn].
func SetWarningHandler(handle func(error)) { warn.Store(&handle) }

// Warn reports a problem that has no caller to return to. It ignores nil.
func Warn(err error) {
	if err == nil {
		return
	}
	if handle := warn.Load(); handle != nil && *handle != nil {
		(*handle)(err)
	}
}
