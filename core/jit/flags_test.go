package jit_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// A flagCase is some options, the flags that they add to the architecture's, and
// the same options as keyword arguments for cuda.core, if it has them.
type flagCase[O any] struct {
	options       O
	flags, python string
}

var programFlags = []flagCase[jit.Options]{
	{jit.Options{Name: "a.cu"}, "", `"name": "a.cu"`},
	{jit.Options{Relocatable: true}, "--relocatable-device-code=true", `"relocatable_device_code": true`},
	{jit.Options{ExtensibleWholeProgram: true}, "--extensible-whole-program", `"extensible_whole_program": true`},
	{jit.Options{Target: core.LTOIR, OptimizeLTOIR: true}, "--dlink-time-opt --gen-opt-lto", `"link_time_optimization": true, "gen_opt_lto": true`},
	{jit.Options{Debug: true, Optimize: jit.On}, "--device-debug --dopt=on", `"debug": true, "device_code_optimize": true`},
	{jit.Options{Debug: true, Optimize: jit.Off}, "--device-debug", `"debug": true, "device_code_optimize": false`},
	{jit.Options{LineInfo: true}, "--generate-line-info", `"lineinfo": true`},
	{jit.Options{Debug: true, NumbaDebug: true}, "--device-debug --numba-debug", `"debug": true, "numba_debug": true`},
	{jit.Options{FastCompile: jit.FastCompileMax}, "--Ofast-compile=max", `"ofast_compile": "max"`},
	{jit.Options{FastCompile: jit.FastCompileOff}, "--Ofast-compile=0", `"ofast_compile": "0"`},
	{jit.Options{MaxRegisters: 32}, "--maxrregcount=32", `"max_register_count": 32`},
	{jit.Options{ExtraVectorization: true}, "--extra-device-vectorization", `"extra_device_vectorization": true`},
	{jit.Options{FastMath: true}, "--use_fast_math", `"use_fast_math": true`},
	{jit.Options{FlushToZero: jit.On, PreciseSqrt: jit.Off}, "--ftz=true --prec-sqrt=false", `"ftz": true, "prec_sqrt": false`},
	{jit.Options{PreciseDiv: jit.On, FMA: jit.Off}, "--prec-div=true --fmad=false", `"prec_div": true, "fma": false`},
	{jit.Options{PTXASOptions: []string{"-v", "-O2"}}, "--ptxas-options=-v --ptxas-options=-O2", `"ptxas_options": ["-v", "-O2"]`},
	{jit.Options{SplitCompile: 2}, "--split-compile=2", `"split_compile": 2`},
	{jit.Options{SplitCompile: jit.AllCores}, "--split-compile=0", `"split_compile": 0`},
	{jit.Options{RandomSeed: "42"}, "--frandom-seed=42", `"frandom_seed": "42"`},
	{jit.Options{NoDriverCache: true}, "--no-cache", `"no_cache": true`},
	{jit.Options{SyntaxOnly: true}, "--fdevice-syntax-only", `"fdevice_syntax_only": true`},
	{jit.Options{Defines: []string{"A=1"}, Undefines: []string{"B", "C"}}, "--define-macro=A=1 --undefine-macro=B --undefine-macro=C", `"define_macro": "A=1", "undefine_macro": ["B", "C"]`},
	{jit.Options{Defines: []string{"A", "B"}}, "--define-macro=A --define-macro=B", `"define_macro": ["A", "B"]`},
	{jit.Options{IncludeDirs: []string{"inc"}, PreIncludes: []string{"pre.h"}}, "--include-path=inc --pre-include=pre.h", `"include_path": ["inc"], "pre_include": ["pre.h"]`},
	{jit.Options{NoSourceInclude: true}, "--no-source-include", `"no_source_include": true`},
	{jit.Options{Std: "c++20"}, "--std=c++20", `"std": "c++20"`},
	{jit.Options{DefaultDevice: true}, "--device-as-default-execution-space", `"device_as_default_execution_space": true`},
	{jit.Options{Restrict: true}, "--restrict", `"restrict": true`},
	{jit.Options{Int128: true}, "--device-int128", `"device_int128": true`},
	{jit.Options{Arch: "sm_100", Float128: true}, "--device-float128", `"device_float128": true`},
	{jit.Options{BuiltinMoveForward: jit.Off, BuiltinInitializerList: jit.On}, "--builtin-move-forward=false --builtin-initializer-list=true", `"builtin_move_forward": false, "builtin_initializer_list": true`},
	{jit.Options{Minimal: true}, "--minimal", `"minimal": true`},
	{jit.Options{NoWarnings: true}, "--disable-warnings", `"disable_warnings": true`},
	{jit.Options{WarningsAsErrors: true}, "--warning-as-error=all-warnings", ""},
	{jit.Options{DiagError: []int{177, 550}, DiagWarn: []int{68}, DiagSuppress: []int{69}}, "--diag-error=177 --diag-error=550 --diag-warn=68 --diag-suppress=69", `"diag_error": [177, 550], "diag_warn": [68], "diag_suppress": [69]`},
	{jit.Options{NoErrorNumbers: true}, "--no-display-error-number", `"no_display_error_number": true`},
	{jit.Options{BriefDiagnostics: jit.On}, "--brief-diagnostics=true", `"brief_diagnostics": true`},
	{jit.Options{ReportInlining: true}, "--optimization-info=inline", `"optimization_info": "inline"`},
	{jit.Options{TimeFile: "t.csv", TimeTraceFile: "trace"}, "--time=t.csv --fdevice-time-trace=trace", `"time": "t.csv", "fdevice_time_trace": "trace"`},
	{jit.Options{PCH: jit.PCHOptions{Auto: true, Dir: "pch", Verbose: jit.Off}}, "--pch --pch-dir=pch --pch-verbose=false", `"pch": true, "pch_dir": "pch", "pch_verbose": false`},
	{jit.Options{PCH: jit.PCHOptions{Create: "a.pch", InstantiateTemplates: jit.Off}}, "--create-pch=a.pch --instantiate-templates-in-pch=false", `"create_pch": "a.pch", "instantiate_templates_in_pch": false`},
	{jit.Options{PCH: jit.PCHOptions{Use: "a.pch", Messages: jit.On}}, "--use-pch=a.pch --pch-messages=true", `"use_pch": "a.pch", "pch_messages": true`},
	{jit.Options{Minimal: true, ExtraFlags: []string{"-jtd", "50"}}, "--minimal -jtd 50", ""},
}

var nvvmFlags = []flagCase[jit.Options]{
	{jit.Options{Language: jit.LanguageNVVM, Debug: true, Optimize: jit.Off}, "-g -opt=0", `"debug": true, "device_code_optimize": false`},
	{jit.Options{Language: jit.LanguageNVVM, Optimize: jit.On, FlushToZero: jit.On, PreciseSqrt: jit.Off}, "-opt=3 -ftz=1 -prec-sqrt=0", `"device_code_optimize": true, "ftz": true, "prec_sqrt": false`},
	{jit.Options{Language: jit.LanguageNVVM, Debug: true, NumbaDebug: true}, "-g -numba-debug", `"debug": true, "numba_debug": true`},
	{jit.Options{Language: jit.LanguageNVVM, PreciseDiv: jit.On, FMA: jit.Off}, "-prec-div=1 -fma=0", `"prec_div": true, "fma": false`},
	{jit.Options{Language: jit.LanguageNVVM, Target: core.LTOIR, ExtraFlags: []string{"-opt=3"}}, "-gen-lto -opt=3", ""},
}

var linkFlags = []flagCase[jit.LinkOptions]{
	{jit.LinkOptions{Name: "a", MaxRegisters: 32}, "-maxrregcount=32", `"name": "a", "max_register_count": 32`},
	{jit.LinkOptions{LTO: true}, "-lto", `"link_time_optimization": true`},
	{jit.LinkOptions{Target: core.PTX}, "-lto -ptx", `"link_time_optimization": true, "ptx": true`},
	{jit.LinkOptions{Incremental: true}, "-r", ""},
	{jit.LinkOptions{Debug: true, Optimize: jit.Off}, "-g -O0", `"debug": true, "optimization_level": 0`},
	{jit.LinkOptions{LineInfo: true, Optimize: jit.On}, "-lineinfo -O3", `"lineinfo": true, "optimization_level": 3`},
	{jit.LinkOptions{FlushToZero: jit.On, PreciseSqrt: jit.Off}, "-ftz=1 -prec-sqrt=0", `"ftz": true, "prec_sqrt": false`},
	{jit.LinkOptions{PreciseDiv: jit.On, FMA: jit.Off}, "-prec-div=1 -fma=0", `"prec_div": true, "fma": false`},
	{jit.LinkOptions{KernelsUsed: []string{"apply", "b"}, VariablesUsed: []string{"c"}}, "-kernels-used=apply -kernels-used=b -variables-used=c", `"kernels_used": ["apply", "b"], "variables_used": ["c"]`},
	{jit.LinkOptions{DropUnusedVariables: true}, "-optimize-unused-variables", `"optimize_unused_variables": true`},
	{jit.LinkOptions{PTXASOptions: []string{"-v", "-O2"}}, "-Xptxas=-v -Xptxas=-O2", `"ptxas_options": ["-v", "-O2"]`},
	{jit.LinkOptions{SplitCompile: jit.AllCores}, "-split-compile=0", `"split_compile": 0`},
	{jit.LinkOptions{SplitCompileExtended: 2}, "-split-compile-extended=2", `"split_compile_extended": 2`},
	{jit.LinkOptions{NoDriverCache: true}, "-no-cache", `"no_cache": true`},
	{jit.LinkOptions{Time: true, Verbose: true}, "-time -verbose", `"time": true, "verbose": true`},
	{jit.LinkOptions{ExtraFlags: []string{"-jump-table-density=50"}}, "-jump-table-density=50", ""},
}

// A flagged is a case of any of the three tables, with the flags that it gave.
type flagged struct {
	Backend string          `json:"backend"`
	Arch    string          `json:"arch"`
	Options json.RawMessage `json:"options"`
	got     []string
	want    string
}

func allFlags(t *testing.T) (all []flagged) {
	add := func(backend, arch, want, python string, flags func() ([]string, error)) {
		got, err := flags()
		require.NoError(t, err, want)
		all = append(all, flagged{backend, arch, json.RawMessage("{" + python + "}"), got, want})
	}
	for _, c := range programFlags {
		o := forSM90(c.options)
		add("nvrtc", o.Arch, "-arch="+o.Arch+" "+c.flags, c.python, o.Flags)
	}
	for _, c := range nvvmFlags {
		add("nvvm", "sm_90", "-arch=compute_90 "+c.flags, c.python, forSM90(c.options).Flags)
	}
	for _, c := range linkFlags {
		c.options.Arch = "sm_90"
		add("nvjitlink", "sm_90", "-arch=sm_90 "+c.flags, c.python, c.options.Flags)
	}
	return all
}

func TestFlags(t *testing.T) {
	for _, c := range allFlags(t) {
		assert.Equal(t, strings.Fields(c.want), c.got)
	}
	flags, err := (&jit.Options{Language: jit.LanguagePTX, Arch: "compute_90", MaxRegisters: 40, FMA: jit.Off, TimeFile: "-", Std: "c++20"}).Flags()
	require.NoError(t, err)
	assert.Equal(t, []string{"-arch=sm_90", "-maxrregcount=40", "-fma=0", "-time"}, flags)
}

// A field that no case sets would also be missing from the comparisons with NVIDIA's libraries.
func TestEveryOptionHasACase(t *testing.T) {
	unset := func(values ...any) (names []string) {
		for _, field := range reflect.VisibleFields(reflect.TypeOf(values[0])) {
			if !slices.ContainsFunc(values, func(v any) bool { return !reflect.ValueOf(v).FieldByIndex(field.Index).IsZero() }) {
				names = append(names, field.Name)
			}
		}
		return names
	}
	var programs, pchs, links []any
	for _, c := range slices.Concat(programFlags, nvvmFlags) {
		programs, pchs = append(programs, c.options), append(pchs, c.options.PCH)
	}
	for _, c := range linkFlags {
		links = append(links, c.options)
	}
	assert.Equal(t, strings.Fields("NameExpressions NoParamTypes Headers NoToolkitHeaders BundledHeaders Modules LibDevice Cache CacheSalt Report"), unset(programs...))
	assert.Empty(t, unset(pchs...))
	assert.Equal(t, strings.Fields("Arch DeviceRuntime Cache CacheSalt Report"), unset(links...))
}

func TestBadOptions(t *testing.T) {
	for want, o := range map[string]jit.Options{
		`"90" is not an architecture`:                     {Arch: "90"},
		`"sm_90 -G" is not an architecture`:               {Arch: "sm_90 -G"},
		"a cubin needs sm_90":                             {Arch: "compute_90", Target: core.Cubin},
		"the target is fatbin":                            {Target: core.Fatbin},
		"Optimize off only with Debug":                    {Optimize: jit.Off},
		"the Language is 9":                               {Language: 9},
		"--help, which would end the process":             {PTXASOptions: []string{"-v,--help"}},
		"FMA is 7":                                        {FMA: 7},
		"MaxRegisters is -1":                              {MaxRegisters: -1},
		"SplitCompile is -2":                              {SplitCompile: -2},
		"IncludeDirs has an empty entry":                  {IncludeDirs: []string{""}},
		`Defines has "A=1\n#error", with a line break`:    {Defines: []string{"A=1\n#error"}},
		`NameExpressions has "k\n", with a line break`:    {NameExpressions: []string{"k\n"}},
		`Name has "a\x00b"`:                               {Name: "a\x00b"},
		"because of its quotation mark":                   {Name: `a"b.cu`, LineInfo: true},
		"only NVVM IR takes Modules, LibDevice":           {Modules: []jit.Module{{}}, LibDevice: true},
		"PTX cannot be compiled to ltoir":                 {Language: jit.LanguagePTX, Target: core.LTOIR},
		"NVVM IR to cubin does not take FastMath, Define": {Language: jit.LanguageNVVM, FastMath: true, Defines: []string{"A"}, LineInfo: true},
		"NVVM IR to ptx does not take LineInfo":           {Language: jit.LanguageNVVM, Target: core.PTX, LineInfo: true},
	} {
		_, err := forSM90(o).Flags()
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, compileError(t, fill, o), want)
	}
	_, err := (&jit.LinkOptions{Arch: "compute_90", Incremental: true}).Flags()
	assert.ErrorContains(t, err, "an Incremental link cannot make PTX")
}

// asBytes prints, for each case on its input, cuda.core's flags or its complaint.
const asBytes = `
import json, sys
from cuda.core import LinkerOptions, ProgramOptions

def flags(case):
    kind = LinkerOptions if case["backend"] == "nvjitlink" else ProgramOptions
    try:
        return [flag.decode() for flag in kind(arch=case["arch"], **case["options"]).as_bytes(case["backend"])]
    except Exception as error:
        return [repr(error)]

json.dump([flags(case) for case in json.load(sys.stdin)], sys.stdout)
`

// This needs no GPU itself, but cuda.core is found where there is one.
func TestGPUFlagsAgreeWithCudaCore(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	python, err := exec.LookPath("python3")
	if err == nil {
		err = exec.CommandContext(ctx, python, "-c", "import cuda.core; cuda.core.LinkerOptions()").Run()
	}
	if err != nil {
		testenv.NoGPU(t, fmt.Errorf("python3 with cuda.core: %w", err))
	}
	cases := slices.DeleteFunc(allFlags(t), func(c flagged) bool { return string(c.Options) == "{}" })
	input, err := json.Marshal(cases)
	require.NoError(t, err)
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, python, "-c", asBytes)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	output, err := cmd.Output()
	require.NoError(t, err, "%s", &stderr)
	var theirs [][]string
	require.NoError(t, json.Unmarshal(output, &theirs), "%s", output)
	require.Len(t, theirs, len(cases))
	// cuda.core writes the linker's switches as words, which
	// TestLinkerSwitchesAreDigits shows that nvJitLink cannot use.
	digits := strings.NewReplacer("=true", "=1", "=false", "=0")
	for i, c := range cases {
		if c.Backend == "nvjitlink" {
			theirs[i] = strings.Fields(digits.Replace(strings.Join(theirs[i], " ")))
		}
		assert.ElementsMatch(t, theirs[i], c.got, "%s %s", c.Backend, c.Options)
	}
}
