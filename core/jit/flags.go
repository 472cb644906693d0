package jit

import (
	"errors"
	"fmt"
	"strings"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/internal/code/gpuarch"
	"github.com/purecuda/purecuda/internal/option"
)

// Flags returns the flags that o stands for: NVRTC's for CUDA C++, NVVM's for
// NVVM IR and nvJitLink's for PTX. It checks o as [Compile] does, and loads no
// library if Arch is set. [Report.Flags] has the flags of an actual compile,
// which add the toolkit's include directories and what the source turns out to need.
func (o *Options) Flags() ([]string, error) {
	plan, err := planCompile(o)
	if err != nil {
		return nil, fmt.Errorf("jit: %w", err)
	}
	return plan.flags, nil
}

// Flags returns nvJitLink's flags for o. It loads no library if Arch is set.
func (o *LinkOptions) Flags() ([]string, error) {
	plan, err := planLink(o)
	if err != nil {
		return nil, fmt.Errorf("jit: %w", err)
	}
	return plan.settings.flags(), nil
}

// A compilePlan is checked Options with the defaults filled in.
type compilePlan struct {
	Options
	arch  gpuarch.Arch
	flags []string
	notes []Diagnostic
}

func planCompile(opts *Options) (*compilePlan, error) {
	p := &compilePlan{Options: option.OrZero(opts)}
	if p.Language > LanguageNVVM {
		return nil, fmt.Errorf("the Language is %d, and must be LanguageCUDA, LanguagePTX or LanguageNVVM", p.Language)
	}
	p.Name = p.sourceName()
	var err error
	if p.arch, p.Target, err = resolveTarget(p.Arch, p.Target); err != nil {
		return nil, err
	}
	p.Arch = p.arch.String()

	all := p.settings()
	if err := all.err(); err != nil {
		return nil, err
	}
	if fields := all.setAmong("Modules", "LibDevice"); fields != "" && p.Language != LanguageNVVM {
		return nil, fmt.Errorf("only NVVM IR takes %s; set Language to LanguageNVVM", fields)
	}
	if (p.Debug || p.LineInfo) && strings.Contains(p.Name, `"`) {
		return nil, fmt.Errorf("debug information cannot hold the Name %q, because of its quotation mark", p.Name)
	}
	switch p.Language {
	case LanguagePTX:
		err = p.planPTX(all)
	case LanguageNVVM:
		err = p.planNVVM(all)
	default:
		if p.Optimize == Off && !p.Debug {
			return nil, errors.New("NVRTC turns Optimize off only with Debug; set that too")
		}
		p.flags = all.flags()
	}
	return p, err
}

func (o *Options) sourceName() string {
	switch {
	case o.Name != "":
		return o.Name
	case o.Language == LanguagePTX:
		return "program.ptx"
	case o.Language == LanguageNVVM:
		return "program.ll"
	}
	return "program.cu"
}

func (p *compilePlan) planPTX(all *settings) error {
	if p.Target == core.LTOIR {
		return fmt.Errorf("PTX cannot be compiled to %v; only CUDA C++ and NVVM IR can", p.Target)
	}
	if fields := all.setOutside("Arch", "Debug", "LineInfo", "MaxRegisters", "FlushToZero", "PreciseSqrt", "PreciseDiv", "FMA",
		"PTXASOptions", "SplitCompile", "TimeFile", "NoDriverCache", "ExtraFlags"); fields != "" {
		p.notes = append(p.notes, warning("PTX ignores %s", fields))
	}
	p.flags = p.assembly().settings().flags()
	return nil
}

func (p *compilePlan) planNVVM(all *settings) error {
	taken := []string{"Arch", "Target", "Debug", "NumbaDebug", "Optimize", "FlushToZero", "PreciseSqrt", "PreciseDiv", "FMA", "Modules", "LibDevice", "ExtraFlags"}
	if p.Target == core.Cubin {
		taken = append(taken, "MaxRegisters", "LineInfo", "PTXASOptions")
	}
	if fields := all.setOutside(taken...); fields != "" {
		return fmt.Errorf("compiling NVVM IR to %v does not take %s", p.Target, fields)
	}
	var s settings
	s.when(true, "Arch", "-arch="+p.arch.AsPTX(true).String())
	s.when(p.Debug, "Debug", "-g")
	s.when(p.NumbaDebug, "NumbaDebug", "-numba-debug")
	s.choice(p.Optimize, "Optimize", "-opt=3", "-opt=0")
	s.floats(p.FlushToZero, p.PreciseSqrt, p.PreciseDiv, p.FMA)
	s.when(p.Target == core.LTOIR, "Target", "-gen-lto")
	s.each(p.ExtraFlags, "ExtraFlags", "")
	p.flags = s.flags()
	return nil
}

// assembly returns the link that turns the source, or the PTX made from it,
// into a cubin.
func (p *compilePlan) assembly() *LinkOptions {
	link := &LinkOptions{
		Name: p.Name, Arch: p.arch.AsPTX(false).String(), Target: core.Cubin,
		Debug: p.Debug, LineInfo: p.LineInfo, MaxRegisters: p.MaxRegisters, PTXASOptions: p.PTXASOptions,
	}
	if p.Language == LanguagePTX {
		link.FlushToZero, link.PreciseSqrt, link.PreciseDiv, link.FMA = p.FlushToZero, p.PreciseSqrt, p.PreciseDiv, p.FMA
		link.SplitCompile, link.Time, link.NoDriverCache, link.ExtraFlags = p.SplitCompile, p.TimeFile != "", p.NoDriverCache, p.ExtraFlags
	}
	return link
}

// settings lists every option that is set, with its flag for NVRTC.
func (o *Options) settings() *settings {
	s := new(settings)
	s.line(o.Name, "Name")
	for _, expression := range o.NameExpressions {
		s.line(expression, "NameExpressions")
		s.when(true, "NameExpressions", "")
	}
	for _, module := range o.Modules {
		s.line("."+module.Name, "Modules") // the name may be empty
		s.when(true, "Modules", "")
	}
	s.when(o.LibDevice, "LibDevice", "")
	s.when(o.Headers != nil, "Headers", "")
	s.when(o.NoToolkitHeaders, "NoToolkitHeaders", "")
	s.when(o.BundledHeaders, "BundledHeaders", "")
	s.when(o.NoParamTypes, "NoParamTypes", "")

	s.text(o.Arch, "Arch", "-arch=")
	s.when(o.Relocatable, "Relocatable", "--relocatable-device-code=true")
	s.when(o.ExtensibleWholeProgram, "ExtensibleWholeProgram", "--extensible-whole-program")
	s.when(o.Target == core.LTOIR, "Target", "--dlink-time-opt")
	s.when(o.OptimizeLTOIR, "OptimizeLTOIR", "--gen-opt-lto")
	s.when(o.Debug, "Debug", "--device-debug")
	s.when(o.LineInfo, "LineInfo", "--generate-line-info")
	s.when(o.NumbaDebug, "NumbaDebug", "--numba-debug")

	s.choice(o.Optimize, "Optimize", "--dopt=on", "")
	s.text(string(o.FastCompile), "FastCompile", "--Ofast-compile=")
	s.count(o.MaxRegisters, "MaxRegisters", "--maxrregcount=")
	s.when(o.ExtraVectorization, "ExtraVectorization", "--extra-device-vectorization")
	s.when(o.FastMath, "FastMath", "--use_fast_math")
	s.boolean(o.FlushToZero, "FlushToZero", "--ftz=")
	s.boolean(o.PreciseSqrt, "PreciseSqrt", "--prec-sqrt=")
	s.boolean(o.PreciseDiv, "PreciseDiv", "--prec-div=")
	s.boolean(o.FMA, "FMA", "--fmad=")
	s.assembler(o.PTXASOptions, "--ptxas-options=")
	s.threads(o.SplitCompile, "SplitCompile", "--split-compile=")
	s.text(o.RandomSeed, "RandomSeed", "--frandom-seed=")
	s.when(o.NoDriverCache, "NoDriverCache", "--no-cache")
	s.when(o.SyntaxOnly, "SyntaxOnly", "--fdevice-syntax-only")

	s.each(o.Defines, "Defines", "--define-macro=")
	s.each(o.Undefines, "Undefines", "--undefine-macro=")
	s.each(o.IncludeDirs, "IncludeDirs", "--include-path=")
	s.each(o.PreIncludes, "PreIncludes", "--pre-include=")
	s.when(o.NoSourceInclude, "NoSourceInclude", "--no-source-include")

	s.text(o.Std, "Std", "--std=")
	s.when(o.DefaultDevice, "DefaultDevice", "--device-as-default-execution-space")
	s.when(o.Restrict, "Restrict", "--restrict")
	s.when(o.Int128, "Int128", "--device-int128")
	s.when(o.Float128, "Float128", "--device-float128")
	s.boolean(o.BuiltinMoveForward, "BuiltinMoveForward", "--builtin-move-forward=")
	s.boolean(o.BuiltinInitializerList, "BuiltinInitializerList", "--builtin-initializer-list=")
	s.when(o.Minimal, "Minimal", "--minimal")

	s.when(o.NoWarnings, "NoWarnings", "--disable-warnings")
	s.when(o.WarningsAsErrors, "WarningsAsErrors", "--warning-as-error=all-warnings")
	s.numbers(o.DiagError, "DiagError", "--diag-error=")
	s.numbers(o.DiagWarn, "DiagWarn", "--diag-warn=")
	s.numbers(o.DiagSuppress, "DiagSuppress", "--diag-suppress=")
	s.when(o.NoErrorNumbers, "NoErrorNumbers", "--no-display-error-number")
	s.boolean(o.BriefDiagnostics, "BriefDiagnostics", "--brief-diagnostics=")
	s.when(o.ReportInlining, "ReportInlining", "--optimization-info=inline")
	s.text(o.TimeFile, "TimeFile", "--time=")
	s.text(o.TimeTraceFile, "TimeTraceFile", "--fdevice-time-trace=")

	s.when(o.PCH.Auto, "PCH.Auto", "--pch")
	s.text(o.PCH.Create, "PCH.Create", "--create-pch=")
	s.text(o.PCH.Use, "PCH.Use", "--use-pch=")
	s.text(o.PCH.Dir, "PCH.Dir", "--pch-dir=")
	s.boolean(o.PCH.Verbose, "PCH.Verbose", "--pch-verbose=")
	s.boolean(o.PCH.Messages, "PCH.Messages", "--pch-messages=")
	s.boolean(o.PCH.InstantiateTemplates, "PCH.InstantiateTemplates", "--instantiate-templates-in-pch=")

	s.each(o.ExtraFlags, "ExtraFlags", "")
	return s
}

// settings lists every option that is set, with its flag for nvJitLink.
func (o *LinkOptions) settings() *settings {
	s := new(settings)
	s.line(o.Name, "Name")
	s.text(o.Arch, "Arch", "-arch=")
	s.when(o.LTO, "LTO", "-lto")
	s.when(o.Target == core.PTX, "Target", "-ptx")
	s.when(o.Incremental, "Incremental", "-r")
	s.when(o.Debug, "Debug", "-g")
	s.when(o.LineInfo, "LineInfo", "-lineinfo")
	s.choice(o.Optimize, "Optimize", "-O3", "-O0")
	s.count(o.MaxRegisters, "MaxRegisters", "-maxrregcount=")
	s.floats(o.FlushToZero, o.PreciseSqrt, o.PreciseDiv, o.FMA)
	s.each(o.KernelsUsed, "KernelsUsed", "-kernels-used=")
	s.each(o.VariablesUsed, "VariablesUsed", "-variables-used=")
	s.when(o.DropUnusedVariables, "DropUnusedVariables", "-optimize-unused-variables")
	s.assembler(o.PTXASOptions, "-Xptxas=")
	s.threads(o.SplitCompile, "SplitCompile", "-split-compile=")
	s.threads(o.SplitCompileExtended, "SplitCompileExtended", "-split-compile-extended=")
	s.when(o.NoDriverCache, "NoDriverCache", "-no-cache")
	s.when(o.Time, "Time", "-time")
	s.when(o.Verbose, "Verbose", "-verbose")
	s.each(o.ExtraFlags, "ExtraFlags", "")
	return s
}
