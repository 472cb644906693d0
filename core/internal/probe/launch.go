package probe

import (
	"sync/atomic"
	"unique"

	"github.com/purecuda/purecuda/internal/order"
	"github.com/purecuda/purecuda/internal/stack"
)

var launchStacks atomic.Bool

// RecordLaunchStacks makes the report of a fault say where each kernel was launched,
// at about a microsecond for each launch from now on.
func RecordLaunchStacks() { launchStacks.Store(true) }

// Launch describes a launch of kernel by the caller's caller.
func Launch(kernel unique.Handle[string]) (l order.Launch) {
	if l.Kernel = kernel; launchStacks.Load() {
		l.From = stack.Caller(2)
	}
	return l
}
