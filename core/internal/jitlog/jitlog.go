// Package jitlog keeps the buffer that the driver writes its JIT errors to. The driver may
// compile a library's PTX at any time, so the buffer must last until the library is unloaded.
package jitlog

import (
	"strings"
	"unsafe"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/ffi"
)

// Log is the options that one library is loaded with, and the text that they point to.
type Log struct {
	options [2]cuda.JITOption
	values  [2]uintptr
	text    [16 << 10]byte
	handle  ffi.Handle
}

// kept has the log of every loaded library, also of one that is never closed.
var kept ffi.Handles[*Log]

// New returns a log that the garbage collector leaves alone until [Log.Drop].
func New() *Log {
	l := &Log{options: [...]cuda.JITOption{cuda.JITErrorLogBuffer, cuda.JITErrorLogBufferSizeBytes}}
	l.handle = kept.Add(l)
	l.values = [...]uintptr{uintptr(unsafe.Pointer(&l.text)), uintptr(len(l.text))}
	return l
}

// Options returns the JIT options as [cuda.LibraryLoadData] takes them.
func (l *Log) Options() (options *cuda.JITOption, values *unsafe.Pointer, count uint32) {
	return &l.options[0], (*unsafe.Pointer)(unsafe.Pointer(&l.values)), uint32(len(l.options))
}

// String returns what the driver has written.
func (l *Log) String() string { return strings.TrimSpace(ffi.BufferString(l.text[:])) }

// Drop is called once the driver can no longer write to l.
func (l *Log) Drop() { kept.Take(l.handle) }

// Kept returns the number of logs that have not been dropped.
func Kept() int { return kept.Len() }
