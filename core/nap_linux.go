package core

import (
	"syscall"
	"time"
)

// nap sleeps for less than a millisecond, which [time.Sleep] rounds up to one
// in an idle process.
func nap(d time.Duration) {
	pause := syscall.NsecToTimespec(int64(d))
	_ = syscall.Nanosleep(&pause, nil) // a signal only shortens it
}
