package gen

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/purecuda/purecuda/internal/code/gpuarch"
	"github.com/purecuda/purecuda/internal/code/objfile"
	"github.com/purecuda/purecuda/loader"
)

// defaultSMs cover every GPU since Turing. Those that the compiler does not know are left out.
var defaultSMs = []int32{75, 80, 86, 90, 100, 110, 120}

// A compiler compiles one source in the ways that are needed.
type compiler struct {
	*backend
	options *Options
	archs   []gpuarch.Arch
	addsPTX bool          // the last of archs was not asked for
	slots   chan struct{} // one for each compile that is running

	mu       sync.Mutex // guards the rest
	progress func(Progress)
	state    Progress
}

// Progress tells how far [Generate] has come.
type Progress struct {
	// Done of Total compiles are over. Total can grow.
	Done, Total int
	// Running has the architectures of those that are under way.
	Running []string
}

// A build is the code for one architecture, and what the code declares.
type build struct {
	result
	arch    gpuarch.Arch
	program *program
}

func newCompiler(ctx context.Context, o *Options, source string, progress func(Progress)) (*compiler, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	if path := filepath.ToSlash(filepath.Join(dir, o.Source)); strings.ContainsAny(path, "\"\\\r\n") {
		return nil, fmt.Errorf("the compiler cannot describe the types in %q, because the path has a quotation mark, a backslash or a line break", path)
	}
	c := &compiler{options: o, progress: progress, slots: make(chan struct{}, runtime.GOMAXPROCS(0))}
	if o.NVCC {
		c.backend, err = newNVCC(ctx, o)
	} else {
		c.backend, err = newNVRTC(o, source)
	}
	if err != nil {
		return nil, err
	}
	for _, name := range []loader.Name{loader.CUDART, loader.CCCL, "curand"} {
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
		for _, sm := range defaultSMs {
			if slices.Contains(c.sms, sm) {
				cubins = append(cubins, gpuarch.Arch{SM: int(sm)})
			}
		}
		if len(cubins) == 0 {
			return fmt.Errorf("%s %v knows none of the default architectures; name some with --arch", c.name, c.release)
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

// run does a task once a processor is free.
func (c *compiler) run(ctx context.Context, t task) (result, error) {
	c.slots <- struct{}{}
	defer func() { <-c.slots }()
	if ctx.Err() != nil {
		return result{}, context.Cause(ctx)
	}
	c.update(func(p *Progress) { p.Running = append(p.Running, t.Arch.String()) })
	defer c.update(func(p *Progress) {
		at := slices.Index(p.Running, t.Arch.String())
		p.Running, p.Done = slices.Delete(p.Running, at, at+1), p.Done+1
	})
	return c.compile(ctx, t)
}

func (c *compiler) update(change func(*Progress)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.state)
	c.state.Total = max(c.state.Total, c.state.Done+len(c.state.Running))
	c.progress(Progress{c.state.Done, c.state.Total, slices.Compact(slices.Sorted(slices.Values(c.state.Running)))})
}

// buildAll builds every architecture twice: as it is embedded, and with debug
// information. constants are the queries that are known beforehand.
func (c *compiler) buildAll(ctx context.Context, constants []string) ([]build, error) {
	var group sync.WaitGroup
	defer group.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	oldest := c.archs[0].AsPTX(false)
	first := sync.OnceValues(func() (*program, error) { return c.inspectWithQueries(ctx, oldest, constants) })
	// PTX declares what the cubin of its architecture does.
	programs := map[gpuarch.Arch]func() (*program, error){oldest: first}
	codes := map[gpuarch.Arch]func() (result, error){}
	for _, arch := range c.archs {
		codes[arch] = sync.OnceValues(func() (result, error) { return c.run(ctx, task{Arch: arch}) })
		if cubin := arch.AsPTX(false); programs[cubin] == nil {
			programs[cubin] = sync.OnceValues(func() (*program, error) {
				p, err := first()
				if err != nil {
					return nil, err
				}
				return c.inspectWithQueries(ctx, cubin, p.accepted)
			})
		}
	}
	c.state.Total = len(codes) + len(programs)

	// A mistake in the source shows in the oldest architecture, before the rest have cost any time.
	group.Go(func() { _, _ = first() })
	if _, err := codes[c.archs[0]](); err != nil {
		return nil, c.suggestArchs(ctx, c.errorForArch(0, err))
	}
	for _, arch := range c.archs {
		group.Go(func() { _, _ = codes[arch]() })
		group.Go(func() { _, _ = programs[arch.AsPTX(false)]() })
	}
	var builds []build
	for i, arch := range c.archs {
		b := build{arch: arch}
		var err error
		if b.program, err = programs[arch.AsPTX(false)](); err == nil && arch.PTX && b.program.relocatable {
			if c.addsPTX {
				continue
			}
			return nil, fmt.Errorf("relocatable code is linked for each GPU, so it has no PTX; leave %v out of --arch", arch)
		}
		var optimisedErr error
		if b.result, optimisedErr = codes[arch](); optimisedErr != nil {
			err = optimisedErr
		}
		if err == nil {
			b.program, err = b.program.restrictTo(b.Code)
		}
		if err != nil {
			return nil, c.errorForArch(i, err)
		}
		builds = append(builds, b)
	}
	return builds, nil
}

// suggestArchs returns err, which is for the oldest architecture, with the --arch
// that would do if the source only needs other GPUs.
func (c *compiler) suggestArchs(ctx context.Context, err error) error {
	var refused *rejection
	if !errors.As(err, &refused) {
		return err
	}
	var newer, specific []gpuarch.Arch
	for _, arch := range c.archs {
		if !arch.PTX && arch != c.archs[0] {
			newer = append(newer, arch)
		}
		if !arch.PTX && arch.SM >= 90 && arch.Suffix == "" {
			specific = append(specific, gpuarch.Arch{SM: arch.SM, Suffix: "a"})
		}
	}
	// One more compile tells a plain mistake from a missing feature.
	if newest := newer[max(len(newer)-1, 0):]; c.listCompiling(ctx, newest) != "" {
		list := strings.TrimPrefix(c.listCompiling(ctx, newer[:len(newer)-1])+","+newest[0].String(), ",")
		return fmt.Errorf("%w\nthe source needs a newer GPU than %v; pass --arch %s", err, c.archs[0], list)
	}
	if !strings.Contains(refused.Log, ".target") { // as in the assembler's "not supported on .target"
		return err
	}
	if list := c.listCompiling(ctx, specific); list != "" {
		return fmt.Errorf("%w\nthe source needs features that only certain GPUs have; pass --arch %s --no-ptx", err, list)
	}
	return err
}

// listCompiling lists, with commas, those of archs that the source compiles for.
func (c *compiler) listCompiling(ctx context.Context, archs []gpuarch.Arch) string {
	names := make([]string, len(archs))
	var group sync.WaitGroup
	for i, arch := range archs {
		group.Go(func() {
			if _, err := c.run(ctx, task{Arch: arch}); err == nil {
				names[i] = arch.String()
			}
		})
	}
	group.Wait()
	return strings.Join(slices.DeleteFunc(names, func(name string) bool { return name == "" }), ",")
}

// errorForArch says which architecture the compiler rejected the code for.
func (c *compiler) errorForArch(i int, err error) error {
	if !isRejection(err) {
		return err
	}
	if c.addsPTX && i == len(c.archs)-1 {
		return fmt.Errorf("for %v, the PTX for newer GPUs, which --no-ptx leaves out: %w", c.archs[i], err)
	}
	return fmt.Errorf("for %v: %w", c.archs[i], err)
}

// inspect compiles the source, followed by queries, with debug information.
func (c *compiler) inspect(ctx context.Context, arch gpuarch.Arch, queries []string) (*program, error) {
	r, err := c.run(ctx, task{Arch: arch, Debug: true, More: queryText(queries)})
	if err != nil {
		return nil, fmt.Errorf("reading types from a debug build: %w", err)
	}
	p, err := readProgram(r.Code, c.toolkit)
	if err == nil {
		p.accepted, p.relocatable = queries, objfile.IsRelocatable(r.Code.Bytes())
	}
	return p, err
}
