package jit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/code/gpuarch"
	"github.com/purecuda/purecuda/internal/option"
)

// Build compiles source for dev, as [Compile] does, and loads it with [core.Load].
// The caller closes the library.
//
// A cubin, the default, also runs where the driver is older than the compiler
// within one major release. If dev is newer than all that NVRTC knows, and
// neither Arch nor Target is set, the source is compiled to PTX for the newest
// architecture that it does know, and the driver finishes the work.
func Build(ctx context.Context, dev *core.Device, source string, opts *Options) (*core.Library, error) {
	o := option.OrZero(opts)
	fail := func(err error) (*core.Library, error) {
		return nil, fmt.Errorf("jit: build %s: %w", o.sourceName(), err)
	}
	if o.Target == core.LTOIR {
		return fail(errors.New("LTO-IR cannot be loaded; use Compile, Link and core.Load"))
	}
	if _, err := dev.Context(); err != nil {
		return fail(err)
	}
	if o.Arch == "" {
		o.Arch = dev.Arch()
		if o.Language == LanguageCUDA && o.Target == 0 {
			o.Arch = archWithin(o.Arch, nvrtcArchs())
		}
	}
	code, err := compileFor(ctx, dev, source, &o)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, fmt.Errorf("%w (%s)", err, describeMachine(dev, o.Language))
	} else if err != nil {
		return nil, err
	}
	lib, err := core.Load(code)
	if errors.As(err, new(cuda.Result)) {
		err = fmt.Errorf("%w (%s)", err, describeMachine(dev, o.Language))
	}
	if err != nil {
		return fail(err)
	}
	return lib, nil
}

// archWithin returns the device's architecture, unless it is past all the known ones.
func archWithin(device string, known []int32) string {
	a, err := gpuarch.Parse(device)
	if err != nil || len(known) == 0 || a.SM <= int(slices.Max(known)) {
		return device
	}
	return gpuarch.Arch{PTX: true, SM: int(slices.Max(known))}.String()
}

// describeMachine names the three things that must suit one another.
func describeMachine(dev *core.Device, language Language) string {
	text := fmt.Sprintf("the GPU is %s, %s", dev.Name(), dev.Arch())
	if compiler, err := openTool(compilers[language]); err == nil {
		text += ", the compiler is " + compiler.String()
	}
	if version, err := driverVersion(); err == nil {
		text += ", the driver supports CUDA " + version.String()
	}
	return text
}
