package testenv

import (
	"bytes"
	"regexp"
	"runtime"
	"testing"
	"time"
)

// goroutineHeading matches a line such as "goroutine 7 [chan receive, 2 minutes]:".
var goroutineHeading = regexp.MustCompile(`^goroutine (\d+) [^[]*\[(\w+)`)

// AwaitBlocked returns once every other goroutine that exists now has run until it
// blocked or ended, and timers have had a moment to fire. Call it before asserting
// that something has not happened: after a sleep alone, the goroutine that would do
// it may not have started.
func AwaitBlocked(t testing.TB) {
	t.Helper()
	const callsUntilBlocked = 10 // a goroutine that is seen in C this often is waiting there
	pending := map[string]int{}
	for id := range otherGoroutines() {
		pending[id] = callsUntilBlocked
	}
	for deadline := time.Now().Add(time.Minute); len(pending) > 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d goroutines have neither blocked nor ended in a minute", len(pending))
		}
		states := otherGoroutines()
		for id := range pending {
			switch states[id] {
			case "running", "runnable", "preempted", "GC":
			case "syscall":
				if pending[id]--; pending[id] == 0 {
					delete(pending, id)
				}
			default:
				delete(pending, id)
			}
		}
	}
	time.Sleep(10 * time.Millisecond)
}

// otherGoroutines returns the first word of each one's state, by ID.
func otherGoroutines() map[string]string {
	var stacks []byte
	for size := 1<<16 + 4096*runtime.NumGoroutine(); len(stacks) == cap(stacks); size *= 4 {
		stacks = make([]byte, size)
		stacks = stacks[:runtime.Stack(stacks, true)]
	}
	states := map[string]string{}
	for _, stack := range bytes.Split(stacks, []byte("\n\n"))[1:] { // the first is the caller
		if heading := goroutineHeading.FindSubmatch(stack[:min(len(stack), 128)]); heading != nil {
			states[string(heading[1])] = string(heading[2])
		}
	}
	return states
}
