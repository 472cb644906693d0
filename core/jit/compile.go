package jit

import (
	"context"
	"fmt"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/internal/option"
)

// Compile compiles source and returns the object code, by default a cubin. It
// needs neither a GPU nor a driver if [Options.Arch] is set, and blocks until the
// compiler is done or ctx is. A byte order mark and the style of line ends make
// no difference; an empty source, and one over [MaxSourceSize], are refused.
//
// If the compiler rejects the code, the error is an [*Error]. It matches
// loader.ErrNotFound if the compiler is not installed, and
// [errors.ErrUnsupported] if it does not know the architecture or an option.
func Compile(ctx context.Context, source string, opts *Options) (*core.ObjectCode, error) {
	return compileFor(ctx, nil, source, opts)
}

// compileFor compiles source. If the driver's linker is needed it runs on dev, or for
// nil on device 0.
func compileFor(ctx context.Context, dev *core.Device, source string, opts *Options) (*core.ObjectCode, error) {
	j, err := newCompileJob(dev, source, opts)
	if err != nil {
		return nil, err
	}
	return j.do(ctx)
}

func newCompileJob(dev *core.Device, source string, opts *Options) (*job, error) {
	o := option.OrZero(opts)
	j := &job{action: "compile " + o.sourceName(), cache: o.Cache, salt: o.CacheSalt, report: o.Report}
	if err := j.prepareCompile(dev, source, opts); err != nil {
		return nil, j.wrap(err)
	}
	return j, nil
}

func (j *job) prepareCompile(dev *core.Device, source string, opts *Options) error {
	source, err := cleanSource(source, option.OrZero(opts).Language)
	if err != nil {
		return fmt.Errorf("the source %w", err)
	}
	p, err := planCompile(opts)
	if err != nil {
		return err
	}
	j.notes = p.notes
	switch p.Language {
	case LanguagePTX:
		return j.preparePTX(dev, source, p)
	case LanguageNVVM:
		return j.prepareNVVM(dev, source, p)
	}
	return j.prepareNVRTC(source, p)
}

func (j *job) preparePTX(dev *core.Device, source string, p *compilePlan) error {
	assembler, err := j.newLinker(dev, p.assembly())
	if err != nil {
		return err
	}
	j.backend, j.flags = assembler.backend, assembler.flags
	j.describe = func(k *keyWriter) {
		assembler.describe(k)
		k.add(p.Target.String(), source)
	}
	j.run = func(context.Context) outcome {
		out := assembler.link([]input{ptxInput(p.Name, source)})
		if out.err == nil && p.Target == core.PTX {
			out.setCode([]byte(source), p.Name, nil)
		}
		return out
	}
	return nil
}
