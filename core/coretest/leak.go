package coretest

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/purecuda/purecuda/core/internal/probe"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/stack"
)

// A resource does not know which test made it. So tests that overlap are checked
// together, against what was open before the first of them.
var watched struct {
	sync.Mutex
	running int // calls of watch whose tests have not ended
	before  map[*life.Ref]life.Record
}

// watch checks for leaks after the cleanups that t registers from now on.
func watch(t testing.TB) {
	t.Helper()
	probe.RecordLaunchStacks()
	if os.Getenv("PURECUDA_CHECK_LEAKS") == "0" {
		return
	}
	life.Track()
	watched.Lock()
	defer watched.Unlock()
	if watched.running++; watched.running == 1 {
		watched.before = life.Records()
	}
	t.Cleanup(func() {
		t.Helper()
		watched.Lock()
		defer watched.Unlock()
		// A test that stopped early has said why, and may not have closed all.
		if watched.running--; watched.running == 0 && !t.Failed() && !t.Skipped() {
			if leaks := leaksSince(watched.before); leaks != "" {
				t.Errorf("resources were not closed:\n%s", leaks)
			}
		}
	})
}

// freeTime is how long the frees that run in the background may take.
const freeTime = 5 * time.Second

// leaksSince describes the resources that are open now and not among before.
func leaksSince(before map[*life.Ref]life.Record) string {
	made := map[stack.Trace]int{}
	for deadline := time.Now().Add(freeTime); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		clear(made)
		for ref, record := range life.Records() {
			if _, old := before[ref]; !old {
				made[record.Stack]++
			}
		}
		if len(made) == 0 {
			break
		}
	}
	var leaks []string
	for trace, count := range made {
		leaks = append(leaks, fmt.Sprintf("%d made by\n%v", count, trace))
	}
	slices.Sort(leaks)
	return strings.Join(leaks, "")
}
