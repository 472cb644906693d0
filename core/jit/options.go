package jit

import (
	"io/fs"

	"github.com/purecuda/purecuda/core"
)

// MaxSourceSize is the most bytes that a source may have. Its headers, apart
// from the toolkit's, may have as many again, and so may its [Options.Modules].
const MaxSourceSize = 64 << 20

// Language is what a source is written in.
type Language uint8

// The languages of [Compile].
const (
	LanguageCUDA Language = iota // CUDA C++, to a cubin, PTX or LTO-IR
	LanguagePTX                  // PTX, to a cubin, or checked and returned as PTX
	LanguageNVVM                 // NVVM IR as text or bitcode, to a cubin, PTX or LTO-IR
)

// A Switch is an option that can be left to the compiler.
type Switch uint8

// The positions of a [Switch].
const (
	Default Switch = iota
	On
	Off
)

// AllCores is the number of threads that stands for one on each processor.
const AllCores = -1

// FastCompile is how much optimisation to give up for a shorter compile.
type FastCompile string

// The levels of [FastCompile].
const (
	FastCompileOff FastCompile = "0"
	FastCompileMin FastCompile = "min"
	FastCompileMid FastCompile = "mid"
	FastCompileMax FastCompile = "max"
)

// Options are the settings of [Compile] and [Build]. A nil or zero Options
// compiles CUDA C++ to a cubin. The calls only read it, so it may be shared.
//
// All but Modules and LibDevice apply to CUDA C++. NVVM IR takes those two,
// Debug, NumbaDebug, Optimize and the four floating-point switches, and refuses the
// rest in one error, except that for a cubin it also takes MaxRegisters, LineInfo and
// PTXASOptions. PTX takes Debug, LineInfo, MaxRegisters, the floating-point
// switches, PTXASOptions, SplitCompile, TimeFile and NoDriverCache, and ignores
// the rest with a warning.
type Options struct {
	// Name is the source's file name, for diagnostics and debuggers. An
	// #include "file" is also sought in its directory. The default is
	// "program.cu", "program.ptx" or "program.ll".
	Name string
	// Language is what the source is written in.
	Language Language
	// Arch is the architecture, such as "sm_90", "sm_90a" or "compute_90". The
	// default is that of the device given to Build, or of device 0 for Compile.
	Arch string
	// Target is [core.Cubin], [core.PTX] or [core.LTOIR]. The default is a cubin,
	// or PTX for a "compute_" architecture, which has no machine code.
	Target core.Format
	// NameExpressions are kernels and variables as C++ spells them, such as
	// "scale<float>" or "&ns::table". Templates among them are instantiated, and
	// the loaded library finds each by the same spelling.
	NameExpressions []string
	// NoParamTypes leaves out [core.ObjectCode.ParamTypes]. Learning them parses the
	// source a second time, if a kernel is extern "C" or takes a struct or an enum.
	// Launches then check only what the kernel's symbol or PTX tells.
	NoParamTypes bool

	// Headers holds files to #include by their path in it, ahead of any on disk.
	// They may include one another by relative paths. All of it is read on each
	// call; [fs.Sub] narrows it.
	Headers fs.FS
	// IncludeDirs are searched ahead of the standard headers and the toolkit's.
	IncludeDirs []string
	// PreIncludes are headers to include before the source.
	PreIncludes []string
	// NoSourceInclude stops #include "file" from looking beside the including
	// file on disk.
	NoSourceInclude bool
	// NoToolkitHeaders leaves the toolkit's directories off the include path.
	NoToolkitHeaders bool
	// BundledHeaders takes the toolkit's headers from inside NVRTC, which unpacks
	// them once under [DefaultCacheDir]. It needs NVRTC 13.3.
	BundledHeaders bool
	// Defines are macros, each "NAME" or "NAME=VALUE".
	Defines []string
	// Undefines are macros to remove.
	Undefines []string

	// Std is the dialect, such as "c++20". The default is NVRTC's, "c++17".
	Std string
	// DefaultDevice treats whatever has no execution space as __device__. A source
	// that needs this gets it anyway, at the cost of being parsed once more.
	DefaultDevice bool
	// Restrict promises that no kernel's pointer parameters overlap.
	Restrict bool
	// Int128 and Float128 allow the types __int128 and __float128.
	Int128, Float128 bool
	// BuiltinMoveForward and BuiltinInitializerList provide std::move, std::forward
	// and std::initializer_list without a header. They are on by default.
	BuiltinMoveForward, BuiltinInitializerList Switch
	// Minimal leaves out textures, surfaces and the device runtime, to compile sooner.
	Minimal bool

	// Relocatable makes code for [Link], which may refer to functions and variables
	// defined elsewhere. LTO-IR implies it.
	Relocatable bool
	// ExtensibleWholeProgram optimises as a whole program, but allows calls into
	// the device runtime.
	ExtensibleWholeProgram bool
	// OptimizeLTOIR runs the optimiser before LTO-IR is written.
	OptimizeLTOIR bool

	// Debug adds full debug information. In CUDA C++ it also turns optimisation
	// off unless Optimize is On.
	//
	// With Debug or LineInfo, and without PCH, CUDA C++ that is not in the file
	// Name is written under [DefaultCacheDir], where debuggers and profilers find
	// it. It is removed after a week without use.
	Debug bool
	// LineInfo records source lines for profilers, and leaves the code as it is.
	LineInfo bool
	// NumbaDebug shapes debug information for Numba. It needs Debug, and NVRTC or NVVM 13.2.
	NumbaDebug bool

	// Optimize turns the optimiser on or off. For CUDA C++, Off needs Debug.
	Optimize Switch
	// FastCompile trades speed of the code for speed of the compile.
	FastCompile FastCompile
	// MaxRegisters limits the registers of a thread. Zero is no limit.
	MaxRegisters int
	// ExtraVectorization vectorises more aggressively.
	ExtraVectorization bool
	// FastMath uses the fast intrinsics, turns FlushToZero and FMA on, and turns
	// PreciseSqrt and PreciseDiv off.
	FastMath bool
	// FlushToZero treats single-precision denormals as zero. It is off by default.
	FlushToZero Switch
	// PreciseSqrt and PreciseDiv round single-precision results as IEEE 754 does.
	// They are on by default.
	PreciseSqrt, PreciseDiv Switch
	// FMA fuses multiplications with additions. It is on by default.
	FMA Switch
	// PTXASOptions are flags for the assembler, such as "-v".
	PTXASOptions []string
	// SplitCompile is how many threads the optimiser may use, or [AllCores].
	SplitCompile int
	// RandomSeed fixes the random parts of symbol names, for repeatable output.
	RandomSeed string
	// NoDriverCache keeps NVIDIA's libraries from using the driver's cache of
	// compiled code. It has no effect on Cache. FastMath and the floating-point
	// switches imply it, because that cache can confuse their results.
	NoDriverCache bool
	// SyntaxOnly checks the source and returns code with nothing in it.
	SyntaxOnly bool

	// NoWarnings silences all warnings, and WarningsAsErrors, which NVRTC 12 lacks,
	// fails on any.
	NoWarnings, WarningsAsErrors bool
	// DiagError, DiagWarn and DiagSuppress make diagnostics errors, warnings or
	// nothing, by their [Diagnostic.Number].
	DiagError, DiagWarn, DiagSuppress []int
	// NoErrorNumbers leaves the numbers out of the log.
	NoErrorNumbers bool
	// BriefDiagnostics leaves source lines and columns out of the log.
	BriefDiagnostics Switch
	// ReportInlining adds a remark for each function that is inlined.
	ReportInlining bool
	// TimeFile is a CSV file to append the time of each phase to, or "-" for the
	// log. For PTX the times always go to the log.
	TimeFile string
	// TimeTraceFile names a JSON trace of the compile to write.
	TimeTraceFile string

	// PCH sets up precompiled headers. It needs NVRTC 12.8.
	PCH PCHOptions

	// Modules are more NVVM IR, linked with the source.
	Modules []Module
	// LibDevice links NVVM IR with what it uses of the toolkit's maths library,
	// whose functions start with __nv_.
	LibDevice bool

	// ExtraFlags are passed as they are, after all others, to NVRTC, to NVVM or
	// for PTX to nvJitLink.
	ExtraFlags []string

	// Cache, if not nil, is asked for the result first and given it afterwards.
	// Identical compiles that are under way at once then run once. See
	// [CacheKey] for what the key covers and what cannot be cached.
	Cache Cache
	// CacheSalt is added to the key. Setting it vouches that it changes whenever
	// an input does that [CacheKey] cannot see.
	CacheSalt string

	// Report, if not nil, is called on the caller's goroutine with the log and the
	// diagnostics, whether the code was accepted, rejected or found in Cache.
	Report func(Report)
}

// PCHOptions are the settings for precompiled headers, which save the state of
// the compiler after the #include lines that a source starts with. A
// precompiled header is good only within the process that made it.
//
// If the compiler's heap for them is too small, it is enlarged and the source is
// compiled once more. [Report.PCH] tells the outcome.
type PCHOptions struct {
	// Auto uses a precompiled header from Dir if one fits, and else makes one.
	Auto bool
	// Create and Use name a precompiled header to write, and one to read.
	Create, Use string
	// Dir is where the files are. The default is the working directory.
	Dir string
	// Verbose logs why a file did not fit, and Messages logs each file made or
	// used. They are on by default.
	Verbose, Messages Switch
	// InstantiateTemplates saves instantiated templates too. It is on by default.
	InstantiateTemplates Switch
}

func (p PCHOptions) wanted() bool { return p.Auto || p.Create != "" || p.Use != "" }

// A Module is a piece of NVVM IR.
type Module struct {
	Name string // for diagnostics
	IR   string // text or bitcode
}

// LinkOptions are the settings of [Link]. A nil or zero LinkOptions links to a
// cubin for device 0.
//
// The driver's linker, which stands in where nvJitLink is absent, makes only
// cubins. It refuses LTO, Incremental, Time, PTXASOptions, both split options
// and ExtraFlags, and ignores the floating-point and usage options with a warning.
type LinkOptions struct {
	// Name is the result's name. The default is "linked".
	Name string
	// Arch is the architecture, such as "sm_90". The default is that of device 0.
	Arch string
	// Target is [core.Cubin], [core.PTX] or [core.LTOIR]. The last two need all
	// inputs to hold LTO-IR, and LTO-IR needs nvJitLink 13.3. The default is a
	// cubin, or PTX for a "compute_" architecture.
	Target core.Format
	// LTO optimises across the inputs, using the LTO-IR inside fatbins, objects
	// and archives. An input in the LTO-IR format implies it.
	LTO bool
	// Incremental leaves undefined symbols for later, and makes code that can be
	// linked again. It needs nvJitLink 13.2.
	Incremental bool
	// DeviceRuntime adds the toolkit's cudadevrt, for kernels that launch kernels.
	DeviceRuntime bool

	// Debug adds full debug information, and LineInfo only source lines.
	Debug, LineInfo bool
	// Optimize turns optimisation on, as it is by default, or off.
	Optimize Switch
	// MaxRegisters limits the registers of a thread. Zero is no limit.
	MaxRegisters int
	// FlushToZero, PreciseSqrt, PreciseDiv and FMA are as in [Options], for LTO-IR.
	FlushToZero, PreciseSqrt, PreciseDiv, FMA Switch
	// KernelsUsed and VariablesUsed, if not empty, let the linker drop all others.
	// They take mangled names, and the name expressions of the inputs.
	KernelsUsed, VariablesUsed []string
	// DropUnusedVariables lets the linker drop variables that no device code uses.
	DropUnusedVariables bool
	// PTXASOptions are flags for the assembler, such as "-v".
	PTXASOptions []string
	// SplitCompile is how many threads the optimiser may use, or [AllCores].
	// SplitCompileExtended is the same for a bolder split under LTO, which can
	// make the code slower.
	SplitCompile, SplitCompileExtended int
	// NoDriverCache keeps the linker from using the driver's cache of compiled
	// code. It has no effect on Cache. The floating-point switches imply it.
	NoDriverCache bool
	// Time logs the time of each phase, and Verbose what the linker does.
	Time, Verbose bool

	// ExtraFlags are passed to nvJitLink as they are, after all others.
	ExtraFlags []string

	// Cache and CacheSalt are as in [Options]. A link with Time cannot be cached.
	Cache     Cache
	CacheSalt string
	// Report is as in [Options].
	Report func(Report)
}
