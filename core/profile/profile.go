package profile

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

// Profile is what a [Recording] saw.
type Profile struct {
	// Start and Duration are the time that was recorded.
	Start    time.Time
	Duration time.Duration
	// Samples has the totals, the longest first.
	Samples []Sample
	// Busy is, for the ordinal of each GPU that did anything, how much of Duration
	// it spent on at least one of this process's kernels, copies and fills.
	Busy map[int]time.Duration
	// Dropped counts what is missing.
	Dropped Dropped

	events events
	names  []workName // by work.name
	sites  []site     // by tag.site
}

var errNilWriter = errors.New("the writer is nil")

func (p *Profile) checkWrite(w io.Writer) error {
	switch {
	case p == nil:
		return errors.New("the profile is nil")
	case w == nil:
		return errNilWriter
	}
	return nil
}

// Kind is a kind of GPU work.
type Kind string

// The kinds of work that a profile records.
const (
	Kernel Kind = "kernel"
	Copy   Kind = "copy"
	Fill   Kind = "fill"
)

// Sample is all the work of one name that one Go stack gave to one GPU.
//
// In its text, what is not printable has been replaced by a Go escape such as \n.
type Sample struct {
	Kind Kind
	// Name is a kernel's name as C++ writes it, "fill", or one such as "copy host to device".
	Name string
	// Device is the GPU's ordinal.
	Device int
	// Stack starts at the call that submitted the work, such as Kernel.Launch. It is
	// empty for work that came through neither a core.Stream nor Context.Do.
	Stack []Frame
	// Labels are those that [runtime/pprof.Do] had given the goroutine.
	Labels map[string]string

	// Count is the number of kernels, copies or fills.
	Count int64
	// Time is the sum of their times on the device, where they may have overlapped.
	Time time.Duration
	// Bytes is how much was copied or filled.
	Bytes int64
}

// Frame is one call in a Go stack.
type Frame struct {
	Function, File string
	Line           int
}

// Dropped counts what a profile lacks. Every output shows it.
type Dropped struct {
	// Records is how many records CUPTI discarded, because they came faster than they
	// could be read. Each is a piece of work, or a note of who submitted one.
	Records int64
	// Unfinished is the work that has no times, mostly as it had not finished by Stop.
	Unfinished int64
	// Events is the work, waits and ranges past [Options.MaxEvents]. Only the
	// timeline lacks them.
	Events int64
	// Stacks is the operations that lost their labels, or their stack too, because
	// the profile had too many different ones. Their time still counts.
	Stacks int64
}

// String lists the counts that are not zero, or returns "nothing".
func (d Dropped) String() string {
	var parts []string
	note := func(count int64, what string) {
		if count != 0 {
			parts = append(parts, fmt.Sprintf("%s: %d", what, count))
		}
	}
	note(d.Records, "records that CUPTI had no room for")
	note(d.Unfinished, "unfinished kernels, copies and fills")
	note(d.Events, "events past the timeline's limit")
	note(d.Stacks, "labels or stacks past the limit")
	if parts == nil {
		return "nothing"
	}
	return strings.Join(parts, "; ")
}
