package main

import (
	"fmt"
	"io"
	"os"
)

// A statusLine is one line of a terminal that is written over. Anywhere else it shows nothing.
type statusLine struct {
	terminal io.Writer // nil if there is none
	width    int       // of what it shows
}

func newStatusLine(out io.Writer) *statusLine {
	if file, ok := out.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return &statusLine{terminal: file}
		}
	}
	return &statusLine{}
}

// show replaces the line with text, which is ASCII. Empty text clears it.
func (s *statusLine) show(text string) {
	const columns = 79 // a line that wraps cannot be written over
	if text = text[:min(len(text), columns)]; s.terminal != nil {
		_, _ = fmt.Fprintf(s.terminal, "%-*s\r", s.width, text) // a status is no reason to fail
		s.width = len(text)
	}
}
