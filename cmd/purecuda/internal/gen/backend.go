package gen

import (
	"context"
	"errors"
	"strings"

	"github.com/purecuda/purecuda/cmd/purecuda/internal/nvcc"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/internal/code/bundle"
	"github.com/purecuda/purecuda/internal/code/gpuarch"
	"github.com/purecuda/purecuda/internal/code/objfile"
)

// A backend is NVRTC or nvcc, set up for one source.
type backend struct {
	name    string
	release bundle.Release
	sms     []int32  // the architectures that it knows
	toolkit []string // the directories of NVIDIA's headers
	// compile links a relocatable cubin, unless it is a debug build. If the compiler
	// refuses the source, the error is a [*rejection].
	compile func(context.Context, task) (result, error)
}

// A task is one compile of the source.
type task struct {
	Arch  gpuarch.Arch
	Debug bool   // with debug information, and without warnings
	More  string // C++ that follows the source
}

// A result is what came of a task.
type result struct {
	Code     *core.ObjectCode
	Warnings []string
	Headers  []string // the user's
}

// A rejection is a compiler's refusal of the source.
type rejection struct{ Text, Log string }

func (r *rejection) Error() string { return r.Text }

func isRejection(err error) bool { return errors.As(err, new(*rejection)) }

// needsLink reports whether a task has given code that a driver cannot load as it is.
func (t task) needsLink(code *core.ObjectCode) bool {
	return !t.Debug && objfile.IsRelocatable(code.Bytes())
}

func newNVCC(ctx context.Context, o *Options) (*backend, error) {
	compiler, err := nvcc.Find(ctx)
	if err != nil {
		return nil, err
	}
	compile := func(ctx context.Context, t task) (result, error) {
		options := nvcc.Options{
			Source: o.Source, More: t.More, Arch: t.Arch, Target: core.Cubin, Instantiate: o.expressions(), IncludeDirs: o.IncludeDirs, Defines: o.Defines,
			Std: o.Std, FastMath: o.FastMath, LineInfo: o.LineInfo && !t.Debug, Relocatable: o.Relocatable, Debug: t.Debug, Flags: o.Flags,
		}
		if t.Arch.PTX {
			options.Target = core.PTX
		}
		r, err := compiler.Compile(ctx, options)
		if err == nil && t.needsLink(r.Code) {
			r.Code, err = compiler.Link(ctx, r.Code, t.Arch)
		}
		if refused := new(nvcc.Error); errors.As(err, &refused) {
			err = &rejection{refused.Error(), refused.Log}
		}
		var warnings []string
		if strings.TrimSpace(r.Log) != "" {
			warnings = []string{r.Log}
		}
		return result{r.Code, warnings, r.Headers}, err
	}
	return &backend{"nvcc", compiler.Release, compiler.SMs, compiler.HeaderDirs, compile}, nil
}
