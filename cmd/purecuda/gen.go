package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/purecuda/purecuda/cmd/purecuda/internal/gen"
)

// genFlags is the command line of gen, with paths as they were typed.
type genFlags struct {
	gen.Options
	output   string
	compiler compilerChoice
	check    bool
}

func newGenCommand() *cobra.Command {
	var f genFlags
	cmd := &cobra.Command{
		Use:   "gen FILE.cu",
		Short: "Compile kernels into a Go file with a typed method for each",
		Long: `Compile a file of CUDA C++ into a Go file that holds the code, and has a typed
method for each kernel and variable. This needs NVRTC, or nvcc for a file with host
code, and no GPU. A program built with the result needs the NVIDIA driver and
nothing else of CUDA.`,
		Example: `  //go:generate go tool purecuda gen kernels.cu
  purecuda gen --arch sm_80,sm_90 --instantiate 'scale<float>' kernels.cu
  purecuda gen --check kernels.cu`,
		Args: cobra.ExactArgs(1),
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
			return []cobra.Completion{"cu"}, cobra.ShellCompDirectiveFilterFileExt
		},
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&f.output, "output", "o", "", "write this `file` (default FILE_gen.go in the working directory)")
	flags.BoolVar(&f.check, "check", false, "write nothing, and fail if the output is stale")
	flags.StringVar(&f.Package, "package", "", "the Go package's `name` (default that of the output's directory)")
	flags.StringVar(&f.Type, "type", "", "the `name` of the Go type with the methods (default FileKernels)")
	flags.StringVar(&f.Prefix, "prefix", "", "start the Go names of structs and enums with this `text`")
	flags.StringSliceVar(&f.Archs, "arch", nil, "a `list` of cubins such as sm_90, and PTX such as compute_90 (default every generation from sm_75)")
	flags.BoolVar(&f.NoPTX, "no-ptx", false, "leave out the PTX for newer GPUs")
	flags.StringArrayVarP(&f.Instantiate, "instantiate", "t", nil, "instantiate a `template`, as 'scale<float>' or 'GoName=scale<float>'")
	flags.StringArrayVar(&f.Names, "name", nil, "name a kernel, variable, type or constant, as `GoName=name`")
	flags.StringArrayVar(&f.Skip, "skip", nil, "leave out the kernel, variable or constant of this `name`")
	flags.StringArrayVar(&f.Opaque, "opaque", nil, "declare the struct or union of this `name` as bytes")
	flags.StringArrayVarP(&f.IncludeDirs, "include-dir", "I", nil, "search this `directory` for headers")
	flags.StringArrayVarP(&f.Defines, "define", "D", nil, "define a `macro`, as NAME or NAME=VALUE")
	flags.StringVar(&f.Std, "std", "", "the `dialect`, such as c++20 (default c++17)")
	flags.BoolVar(&f.FastMath, "fast-math", false, "use the fast, less exact maths functions")
	flags.BoolVar(&f.LineInfo, "line-info", false, "record source lines, for profilers")
	flags.BoolVar(&f.Relocatable, "relocatable", false, "link with the device runtime, for kernels that launch kernels")
	f.compiler.register(cmd)
	flags.StringArrayVarP(&f.Flags, "nvrtc-flag", "X", nil, "pass a `flag` to NVRTC, or to nvcc, as it is")
	flags.BoolVar(&f.NoCache, "no-cache", false, "neither read nor fill the disk cache")
	return cmd
}

func newGenWorkerCommand() *cobra.Command {
	return &cobra.Command{
		Use: gen.WorkerCommand, Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return gen.Work(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
}

func (f *genFlags) run(cmd *cobra.Command, source string) error {
	if _, err := os.Stat(source); err != nil {
		return err
	}
	if f.output == "" {
		f.output = defaultOutput(source)
	}
	if filepath.Ext(f.output) != ".go" {
		return usageErrorf("--output %q does not end in .go", f.output)
	}
	output, err := filepath.Abs(f.output)
	if err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Dir(output)); err != nil {
		return fmt.Errorf("the directory of %s: %w", f.output, err)
	}
	if f.Package == "" {
		f.Package = packageOf(output)
	}
	f.NVCC = f.compiler == compilerNVCC
	if err := f.Validate(); err != nil {
		return usageErrorf("%w", err)
	}
	old, err := os.ReadFile(output)
	switch {
	case errors.Is(err, fs.ErrNotExist) && f.check:
		return fmt.Errorf("%s is %w: it does not exist; run go generate", f.output, gen.ErrStale)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case len(old) > 0 && !gen.IsGenerated(old):
		return fmt.Errorf("%s was not written by purecuda gen; remove it, or choose another --output", f.output)
	}
	if err := f.enterSourceDir(source); err != nil {
		return err
	}
	if f.check {
		if err = gen.Check(&f.Options, old); errors.Is(err, gen.ErrStale) {
			return fmt.Errorf("%s is %w; run go generate", f.output, err)
		}
		return err
	}
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	status := newStatusLine(cmd.ErrOrStderr())
	file, warnings, err := gen.Generate(ctx, &f.Options, func(p gen.Progress) {
		status.show(fmt.Sprintf("purecuda: %d of %d compiles done; %s", p.Done, p.Total, strings.Join(p.Running, " ")))
	})
	status.show("")
	for _, warning := range warnings {
		warn(cmd, "%s", warning)
	}
	if err != nil {
		return err
	}
	return replaceFile(output, file)
}

// enterSourceDir makes the source's directory the working one, and the paths
// relative to it. They reach the code through __FILE__ and the names of symbols.
func (f *genFlags) enterSourceDir(source string) error {
	dir, err := realPath(filepath.Dir(source))
	if err != nil {
		return err
	}
	f.Source = filepath.Base(source)
	for i, include := range f.IncludeDirs {
		if include, err = realPath(include); err != nil {
			return fmt.Errorf("--include-dir: %w", err)
		}
		if relative, err := filepath.Rel(dir, include); err == nil { // not so on another drive
			include = relative
		}
		f.IncludeDirs[i] = filepath.ToSlash(include)
	}
	return os.Chdir(dir)
}

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}
