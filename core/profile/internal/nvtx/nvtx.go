// Package nvtx reports ranges to a tool such as Nsight, by NVTX version 3.
//
// NVTX is only a set of headers. A tool names a library of its own in the
// environment; the program opens that and hands it tables of empty function
// pointers, in which the tool enters the functions that it wants called.
package nvtx

import (
	"fmt"
	"os"
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/life"
)

// Tool is the functions that a tool has entered.
type Tool struct{ start, end uintptr }

var attached struct {
	once sync.Once
	tool *Tool
}

// Attached returns the tool that watches ranges, or nil. The first call looks for one.
func Attached() *Tool {
	attached.once.Do(attach)
	return attached.tool
}

func attach() {
	const variable = "NVTX_INJECTION64_PATH"
	path := os.Getenv(variable)
	if path == "" {
		return
	}
	initialize, err := lookUp(path, "InitializeInjectionNvtx2")
	if err != nil {
		life.Warn(fmt.Errorf("ranges will not reach the tool %q that %s names: %w", path, variable, err))
		return
	}
	buildTables()
	if ok, _ := ffi.Call(initialize, getExportTable.Addr()); int32(ok) == 0 {
		return // as a tool does that was not asked to watch NVTX
	}
	core := &modules[coreModule].functions
	if tool := (Tool{core[rangeStartA], core[rangeEnd]}); tool.start != 0 && tool.end != 0 {
		attached.tool = &tool
	}
}

// Range is a range that a tool has been told of. The zero Range is none.
type Range struct {
	tool *Tool
	id   uintptr
}

// Start is nvtxRangeStartA, whose range belongs to no thread. name has no NUL.
func (t *Tool) Start(name string) Range {
	text := append([]byte(name), 0)
	id, _ := ffi.Call(t.start, uintptr(unsafe.Pointer(&text[0]))) // which fails only for a nil function
	return Range{t, id}
}

// End is nvtxRangeEnd.
func (r Range) End() {
	if r.tool != nil {
		_, _ = ffi.Call(r.tool.end, r.id)
	}
}
