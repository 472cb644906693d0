package jit

import (
	"fmt"
	"io"
	"strings"

	"github.com/purecuda/purecuda/internal/option"
)

// A Backend is the library that does a compile or a link.
type Backend string

// The back ends.
const (
	BackendNVRTC     Backend = "NVRTC"
	BackendNVVM      Backend = "NVVM"
	BackendNVJitLink Backend = "nvJitLink"
	BackendDriver    Backend = "driver"
)

// PCHStatus tells whether a compile made a precompiled header. It is empty if
// none was asked for.
type PCHStatus string

// The outcomes of asking for a precompiled header.
const (
	PCHCreated      PCHStatus = "created"
	PCHNotAttempted PCHStatus = "not attempted" // as when an existing one was used
	PCHFailed       PCHStatus = "failed"        // the source was compiled without one
)

// A Report tells how a compile or a link went.
type Report struct {
	// Backend is the library that was given the input.
	Backend Backend
	// Flags are what it was told. The driver's linker takes no flags.
	Flags []string
	// Log is all that it wrote; for a linker, the errors and then the rest.
	Log string
	// Diagnostics are the messages in Log, and then this package's own warnings.
	Diagnostics []Diagnostic
	// Headers are the files on disk that a compile of CUDA C++ read, apart from the
	// toolkit's and the standard headers. They are known only with a Cache.
	Headers []string
	// PCH tells what came of [Options.PCH].
	PCH PCHStatus
	// Cached reports that the code and the log are those of an identical call,
	// earlier or concurrent.
	Cached bool
}

// An Error is a compiler's or a linker's refusal of its input. Its text has the
// first few errors and this package's advice; the %+v verb prints the whole log
// in place of the errors.
type Error struct {
	// Report has at least one diagnostic of [SeverityError].
	Report
	// Err is the library's status.
	Err error

	action string // such as "compile saxpy.cu"
	hints  []Diagnostic
}

// Error returns the first few errors and the advice, one to a line.
func (e *Error) Error() string {
	const shown = 5
	var lines []string
	for _, d := range option.OrZero(e).Diagnostics {
		if d.Severity == SeverityError {
			lines = append(lines, d.String())
		}
	}
	if more := len(lines) - shown; more > 0 {
		lines = append(lines[:shown], fmt.Sprintf("and %d more", more))
	}
	if lines = append(lines, e.advice()...); len(lines) > 1 {
		return e.heading() + "\n\t" + strings.Join(lines, "\n\t")
	}
	return e.heading() + " " + strings.Join(lines, "")
}

func (e *Error) advice() (lines []string) {
	for _, d := range option.OrZero(e).hints {
		lines = append(lines, d.String())
	}
	return lines
}

func (e *Error) heading() string { return "jit: " + option.OrZero(e).action + ":" }

// Unwrap returns Err.
func (e *Error) Unwrap() error { return option.OrZero(e).Err }

// Format prints the status and the whole log for %+v, and else [Error.Error].
func (e *Error) Format(f fmt.State, verb rune) {
	if verb == 'v' && f.Flag('+') && e != nil && e.Log != "" {
		_, _ = io.WriteString(f, fmt.Sprintf("%s %v\n%s", e.heading(), e.Err, joinLogs(e.Log, strings.Join(e.advice(), "\n"))))
		return
	}
	_, _ = fmt.Fprintf(f, fmt.FormatString(f, verb), e.Error())
}
