package jit

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/internal/code/gpuarch"
	"github.com/purecuda/purecuda/internal/cthread"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/loader"
	"github.com/purecuda/purecuda/nvrtc"
)

// A cudaCompile is one source of CUDA C++ with all that NVRTC is to be told.
type cudaCompile struct {
	compiler    *tool
	unit        *unit
	flags       []string
	settings    *settings
	arch        gpuarch.Arch
	target      core.Format
	expressions []string // sorted
	pch         bool
	headerHints []Diagnostic
}

func (j *job) prepareNVRTC(source string, p *compilePlan) error {
	u, err := newUnit(source, &p.Options)
	if err != nil {
		return err
	}
	compiler, err := openTool(loader.NVRTC)
	if err != nil {
		return err
	}
	headers, err := chooseToolkitHeaders(compiler, p)
	if err != nil {
		return err
	}
	// The stack is ours to size, so NVRTC need not raise the whole process's limit.
	j.backend, j.flags = BackendNVRTC, slices.Concat(withSafeCaching(compiler, p.flags), headers.flags, []string{"--modify-stack-limit=false"})
	c := &cudaCompile{
		compiler: compiler, unit: u, flags: j.flags, settings: p.settings(), arch: p.arch, target: p.Target,
		expressions: slices.Compact(slices.Sorted(slices.Values(p.NameExpressions))), pch: p.PCH.wanted(), headerHints: headers.hints,
	}
	if p.Debug || p.LineInfo {
		if err := u.prepareForDebugger(!c.pch); err != nil {
			j.warn("debuggers will not find the source: %v", err)
		}
	}
	if p.Target == core.PTX {
		j.warnIfAheadOfDriver(compiler)
	}
	j.unseen, j.effect = cacheObstacles(c.settings)
	if u.computed != "" {
		j.unseen = "what " + u.computed + " includes through a macro"
	}
	j.describe = func(k *keyWriter) {
		k.add(compiler.identity, c.target.String())
		k.add(headers.identities...)
		k.add(c.expressions...)
		u.describe(k)
	}
	j.run = c.run
	return nil
}

func chooseToolkitHeaders(compiler *tool, p *compilePlan) (toolkitHeaders, error) {
	switch {
	case p.BundledHeaders && compiler.before(13, 3):
		return toolkitHeaders{}, unsupportedf("BundledHeaders needs NVRTC 13.3, and this is %v", compiler.Version)
	case p.BundledHeaders:
		dir, err := DefaultCacheDir()
		return toolkitHeaders{flags: []string{"--use-bundled-headers=" + filepath.Join(dir, "headers", compiler.Version.String())}}, err
	case p.NoToolkitHeaders:
		return toolkitHeaders{}, nil
	}
	return findToolkitHeaders(), nil
}

// pchHeap is held by compiles that use the one heap for precompiled headers,
// since resizing it frees it.
var pchHeap sync.Mutex

func (c *cudaCompile) run(ctx context.Context) (out outcome) {
	if c.pch {
		pchHeap.Lock()
		defer pchHeap.Unlock()
	}
	compile := func() {
		var heap uint64
		if out, heap = c.attempt(ctx); heap > 0 && nvrtc.SetPCHHeapSize(heap) == nil {
			out, _ = c.attempt(ctx)
		}
	}
	if c.compiler.Version.IsZero() || c.compiler.before(13, 2) {
		cthread.KeepSignals(compile)
	} else {
		compile()
	}
	if errors.Is(out.err, nvrtc.ErrInvalidOption) {
		if err := c.whyUnsupported(out.log); err != nil {
			return outcome{err: err}
		}
	}
	return out
}

var (
	running ffi.Handles[context.Context]
	// shouldStop is what NVRTC asks between its steps.
	shouldStop = ffi.Trampoline[func(uintptr, uintptr) uintptr]{Func: func(handle, _ uintptr) uintptr {
		if ctx, ok := running.Get(handle); ok && ctx.Err() != nil {
			return 1
		}
		return 0
	}}
)

// attempt compiles once. If the heap was too small for a precompiled header, it
// also returns the size that would do.
func (c *cudaCompile) attempt(ctx context.Context) (out outcome, heap uint64) {
	var program nvrtc.Program
	names, texts := c.unit.inMemory()
	if out.err = nvrtc.CreateProgram(&program, texts[0], names[0], int32(len(names)-1), texts[1:], names[1:]); out.err != nil {
		return out, 0
	}
	defer func() { _ = nvrtc.DestroyProgram(&program) }() // fails only for an invalid program
	for _, expression := range c.expressions {
		if out.err = nvrtc.AddNameExpression(program, expression); out.err != nil {
			return out, 0
		}
	}
	handle := running.Add(ctx)
	defer running.Take(handle)
	if err := nvrtc.SetFlowCallback(program, nvrtc.FlowCallback(shouldStop.Addr()), handle); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return outcome{err: err}, 0
	}

	err := nvrtc.CompileProgram(program, int32(len(c.flags)), c.flags)
	out.log = c.unit.restoreNames(fetchLog(program, nvrtc.GetProgramLogSize, nvrtc.GetProgramLog))
	if out.reject(err) {
		if strings.Contains(out.log, "open source file") {
			out.hints = c.headerHints
		} else if strings.Contains(out.log, "unrecognized token") && strings.Contains(out.log, "\u00a0") {
			out.hints = []Diagnostic{{Severity: SeverityNote, Message: "the code has a no-break space (U+00A0), as text pasted from a web page may; replace it with a space"}}
		}
		return out, 0
	}
	if c.pch {
		out.pch, heap = pchStatus(program)
	}
	out.err = c.collect(program, &out)
	return out, heap
}

func (c *cudaCompile) collect(program nvrtc.Program, out *outcome) error {
	symbols := make(map[string]string, len(c.expressions))
	for _, expression := range c.expressions {
		var mangled string
		if err := nvrtc.GetLoweredName(program, expression, &mangled); err != nil {
			return fmt.Errorf("name expression %q: %w", expression, err)
		}
		symbols[expression] = mangled
	}
	size, get := nvrtc.GetCUBINSize, nvrtc.GetCUBIN
	switch c.target {
	case core.PTX:
		size, get = nvrtc.GetPTXSize, nvrtc.GetPTX
	case core.LTOIR:
		size, get = nvrtc.GetLTOIRSize, nvrtc.GetLTOIR
	}
	data, err := fetch(program, size, get)
	if err != nil {
		return err
	}
	out.setCode(data, c.unit.source.name, symbols)
	return out.err
}

func pchStatus(program nvrtc.Program) (status PCHStatus, heap uint64) {
	switch err := nvrtc.GetPCHCreateStatus(program); {
	case err == nil:
		return PCHCreated, 0
	case errors.Is(err, nvrtc.ErrNoPCHCreateAttempted):
		return PCHNotAttempted, 0
	case errors.Is(err, nvrtc.ErrPCHCreateHeapExhausted):
		_ = nvrtc.GetPCHHeapSizeRequired(program, &heap) // with no size there is no second attempt
	}
	return PCHFailed, heap
}

// whyUnsupported returns an error if NVRTC refused its flags only for being the
// wrong release.
func (c *cudaCompile) whyUnsupported(log string) error {
	if known := nvrtcArchs(); len(known) > 0 && !slices.Contains(known, int32(c.arch.SM)) {
		names := make([]string, len(known))
		for i, sm := range known {
			names[i] = gpuarch.Arch{PTX: c.arch.PTX, SM: int(sm)}.String()
		}
		return unsupportedf("NVRTC %v cannot compile for %v, only for %s; install a toolkit that knows that GPU", c.compiler.Version, c.arch, strings.Join(names, ", "))
	}
	for _, s := range c.settings.list {
		if s.field == "ExtraFlags" || s.flag == "" || !strings.Contains(log, "unrecognized option "+s.flag+" ") {
			continue
		}
		needed := "a newer NVRTC"
		if strings.HasPrefix(s.field, "PCH.") {
			needed = "NVRTC 12.8"
		}
		return unsupportedf("%s (%s) needs %s, and this is %v", s.field, s.flag, needed, c.compiler.Version)
	}
	return nil
}

// nvrtcArchs returns the SM numbers that NVRTC knows, or none if it cannot say.
func nvrtcArchs() []int32 {
	var count int32
	if nvrtc.GetNumSupportedArchs(&count) != nil || count <= 0 {
		return nil
	}
	known := make([]int32, count)
	if nvrtc.GetSupportedArchs(&known[0]) != nil {
		return nil
	}
	return known
}
