package life

import (
	"runtime/pprof"
	"sync"
	"sync/atomic"
)

var (
	tracking atomic.Bool
	profile  = sync.OnceValue(func() *pprof.Profile { return pprof.NewProfile("purecuda") })
	warn     atomic.Pointer[func(error)]
)

// Track enters every Ref opened from now on in the profile that it returns.
func Track() *pprof.Profile {
	p := profile()
	tracking.Store(true)
	return p
}

func (r *Ref) track() {
	if tracking.Load() {
		profile().Add(r, 3) // the stack starts at Open's caller
	}
}

func (r *Ref) untrack() {
	if !tracking.Load() {
		return
	}
	r.untrackMemory()
	if !r.forgotten.Load() {
		profile().Remove(r) // which ignores one that it does not have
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
