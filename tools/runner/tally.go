package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// An outcome is named as test2json names the action.
type outcome string

const (
	passed  outcome = "pass"
	failed  outcome = "fail"
	skipped outcome = "skip"
)

// A result is that of one test or example. With no test, it is that of the unit.
type result struct {
	unit, test string
	outcome    outcome
	output     string
}

func (r result) name() string { return strings.TrimSpace(r.unit + " " + r.test) }

// A tally counts results, printing failures as they come and skips at the end.
type tally struct {
	out     io.Writer // what a person reads
	log     io.Writer // everything else
	verbose bool

	mu             sync.Mutex
	passed, failed int
	skips          []result
}

func (t *tally) add(r result) {
	t.mu.Lock()
	defer t.mu.Unlock()
	say(t.log, "--- %s %s\n%s", r.outcome, r.name(), r.output)
	switch r.outcome {
	case passed:
		t.passed++
		if t.verbose && r.output != "" {
			say(t.out, "ok %s\n%s", r.name(), trim(r.output))
		}
	case failed:
		t.failed++
		say(t.out, "FAIL %s\n%s", r.name(), trim(r.output))
	case skipped:
		t.skips = append(t.skips, r)
	}
}

// note adds a line to the log.
func (t *tally) note(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	say(t.log, format+"\n", args...)
}

// say prints. A full disk is no reason to stop running tests.
func say(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

var (
	errFailed = errors.New("some tests failed")

	skipReason = regexp.MustCompile(`(?m)(` + testenv.SkipNoGPU + `|` + testenv.SkipNoTool + `|` + testenv.SkipUnsupported + `|` + testenv.SkipShort + `).*$`)
)

// finish prints the skips and the closing line. It fails if a test did, or if none ran.
func (t *tally) finish() error {
	noGPU, noTool := 0, map[string]int{}
	for _, r := range t.skips {
		reason := skipReason.FindString(r.output)
		switch {
		case strings.HasPrefix(reason, testenv.SkipNoGPU):
			noGPU++
		case reason == testenv.SkipShort, strings.HasPrefix(reason, testenv.SkipNoTool) && !strings.HasPrefix(r.test, "TestGPU"):
			noTool[reason]++
		case reason == "":
			say(t.out, "SKIP %s\n%s", r.name(), trim(r.output))
		default:
			say(t.out, "SKIP %s: %s\n", r.name(), reason)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(noTool)) {
		say(t.out, "SKIP %d that need no GPU: %s\n", noTool[reason], reason)
	}
	if noGPU > 0 {
		say(t.out, "%d tests were skipped for want of a GPU.\n", noGPU)
	}
	say(t.out, "%d passed, %d failed, %d skipped\n", t.passed, t.failed, len(t.skips))
	switch {
	case t.failed > 0:
		return errFailed
	case t.passed+len(t.skips) == 0:
		return errors.New("no test ran")
	}
	return nil
}

// How much of one result's output is printed. The log has all of it.
const headLines, tailLines, lineBytes = 24, 8, 240

// trim shortens and indents output.
func trim(output string) string {
	var lines []string
	for line := range strings.Lines(output) {
		if line = strings.Join(strings.Fields(line), " "); len(line) > lineBytes {
			line = strings.ToValidUTF8(line[:lineBytes], "") + "..."
		}
		if line != "" {
			lines = append(lines, "    "+line+"\n")
		}
	}
	if cut := len(lines) - headLines - tailLines; cut > 1 {
		lines = slices.Replace(lines, headLines, headLines+cut, fmt.Sprintf("    (%d more lines in the log)\n", cut))
	}
	return strings.Join(lines, "")
}
