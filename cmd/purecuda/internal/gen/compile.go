package gen

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/code/bundle"
	"github.com/purecuda/purecuda/internal/code/gpuarch"
	"github.com/purecuda/purecuda/loader"
	"github.com/purecuda/purecuda/nvrtc"
)

// defaultSMs cover every GPU since Turing. Those that NVRTC does not know are left out.
var defaultSMs = []int32{75, 80, 86, 90, 100, 110, 120}

// A compiler compiles one source in the ways that are needed.
type compiler struct {
	options *Options
	source  string
	release bundle.Release
	archs   []gpuarch.Arch
	addsPTX bool     // the last of archs was not asked for
	toolkit []string // the directories of its headers
}

// A build is the code for one architecture, and what the code declares.
type build struct {
	arch    gpuarch.Arch
	code    *core.ObjectCode
	program *program
}

func newCompiler(o *Options, source string) (*compiler, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	if path := filepath.ToSlash(filepath.Join(dir, o.Source)); strings.ContainsAny(path, "\"\\\r\n") {
		return nil, fmt.Errorf("NVRTC cannot describe the types in %q, because the path has a quotation mark, a backslash or a line break", path)
	}
	var major, minor int32
	if err := nvrtc.Version(&major, &minor); err != nil {
		return nil, err
	}
	c := &compiler{options: o, source: source, release: bundle.Release{Major: int(major), Minor: int(minor)}}
	for _, name := range []loader.Name{loader.CUDART, loader.CCCL} {
		if headers, err := loader.Find(loader.KindHeader, name); err == nil {
			c.toolkit = append(c.toolkit, headers.Path)
		}
	}
	return c, c.chooseArchs()
}

// chooseArchs lists the cubins from the oldest, and then the PTX.
func (c *compiler) chooseArchs() error {
	var cubins, ptx []gpuarch.Arch
	for _, name := range c.options.Archs {
		switch arch, err := gpuarch.Parse(name); {
		case err != nil:
			return err
		case arch.PTX:
			ptx = append(ptx, arch)
		default:
			cubins = append(cubins, arch)
		}
	}
	if len(c.options.Archs) == 0 {
		var count int32
		if err := nvrtc.GetNumSupportedArchs(&count); err != nil {
			return err
		}
		known := make([]int32, count+1)
		if err := nvrtc.GetSupportedArchs(&known[0]); err != nil {
			return err
		}
		for _, sm := range defaultSMs {
			if slices.Contains(known, sm) {
				cubins = append(cubins, gpuarch.Arch{SM: int(sm)})
			}
		}
		if len(cubins) == 0 {
			return fmt.Errorf("NVRTC %v knows none of the default architectures; name some with --arch", c.release)
		}
	}
	slices.SortFunc(cubins, gpuarch.Arch.Compare)
	slices.SortFunc(ptx, gpuarch.Arch.Compare)
	if c.addsPTX = len(ptx) == 0 && !c.options.NoPTX; c.addsPTX {
		ptx = append(ptx, gpuarch.Arch{PTX: true, SM: cubins[len(cubins)-1].SM})
	}
	c.archs = slices.Compact(append(cubins, ptx...))
	return nil
}

func (o *Options) jitOptions() *jit.Options {
	options := &jit.Options{
		Name: o.Source, IncludeDirs: o.IncludeDirs, Defines: o.Defines, Std: o.Std, FastMath: o.FastMath,
		ExtraFlags: slices.Clone(o.NVRTCFlags), NoDriverCache: true,
	}
	for _, text := range o.Instantiate {
		_, expression := splitNamed(text)
		options.NameExpressions = append(options.NameExpressions, expression)
	}
	return options
}

func (c *compiler) jitOptions(arch gpuarch.Arch) *jit.Options {
	options := c.options.jitOptions()
	options.Arch = arch.String()
	// Otherwise the symbols of an anonymous namespace depend on the absolute path.
	if c.release.Major > 12 || c.release.Minor >= 9 {
		options.RandomSeed = "1"
	}
	return options
}

func (c *compiler) compile(ctx context.Context, arch gpuarch.Arch, report func(jit.Report)) (*core.ObjectCode, error) {
	options := c.jitOptions(arch)
	options.Report = report
	return jit.Compile(ctx, c.source, options)
}

// inspect compiles the source, followed by queries, with debug information.
func (c *compiler) inspect(ctx context.Context, arch gpuarch.Arch, queries ...string) (*program, error) {
	options := c.jitOptions(arch.AsPTX(false))
	options.NoWarnings = true
	// Options.Debug would also save a copy of the changed source, for debuggers.
	options.ExtraFlags = append(options.ExtraFlags, "--device-debug")
	code, err := jit.Compile(ctx, withQueries(c.source, queries), options)
	if err != nil {
		return nil, fmt.Errorf("reading types from a debug build: %w", err)
	}
	return readProgram(code, c.toolkit)
}

// buildAll builds the first architecture alone, so that a mistake in the source is
// reported once and soon, and then the rest together.
func (c *compiler) buildAll(ctx context.Context, warn func(string)) ([]build, error) {
	builds := make([]build, len(c.archs))
	var err error
	builds[0].code, err = c.compile(ctx, c.archs[0], func(r jit.Report) {
		for _, d := range r.Diagnostics {
			if d.Severity == jit.SeverityWarning {
				warn(d.String())
			}
		}
	})
	if err != nil {
		return nil, c.blame(0, err)
	}
	first, queries, err := c.interrogate(ctx, c.archs[0])
	if err != nil {
		return nil, c.blame(0, err)
	}
	// PTX declares what the cubin of its architecture does.
	programs := map[gpuarch.Arch]func() (*program, error){c.archs[0].AsPTX(false): func() (*program, error) { return first, nil }}
	for _, arch := range c.archs {
		if programs[arch.AsPTX(false)] == nil {
			programs[arch.AsPTX(false)] = sync.OnceValues(func() (*program, error) { return c.inspect(ctx, arch, queries...) })
		}
	}
	errs := make([]error, len(builds))
	var group sync.WaitGroup
	for i, arch := range c.archs {
		group.Go(func() {
			b := &builds[i]
			if b.arch = arch; b.code == nil {
				b.code, errs[i] = c.compile(ctx, arch, nil)
			}
			if errs[i] == nil {
				b.program, errs[i] = programs[arch.AsPTX(false)]()
			}
			if errs[i] == nil {
				b.program, errs[i] = b.program.within(b.code)
			}
		})
	}
	group.Wait()
	for i, err := range errs {
		if err != nil {
			return nil, c.blame(i, err)
		}
	}
	return builds, nil
}

// blame says which architecture the compiler rejected the code for.
func (c *compiler) blame(i int, err error) error {
	if !errors.As(err, new(*jit.Error)) {
		return err
	}
	if c.addsPTX && i == len(c.archs)-1 {
		return fmt.Errorf("for %v, the PTX for newer GPUs, which --no-ptx leaves out: %w", c.archs[i], err)
	}
	return fmt.Errorf("for %v: %w", c.archs[i], err)
}
