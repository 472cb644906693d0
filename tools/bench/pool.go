package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/loader"
)

// kernelFormat is what the kernel is compiled to. The stand-in driver needs PTX.
var kernelFormat = core.Cubin

// A workerPool is the workers of one run, and the folder that they share.
type workerPool struct {
	dir     string
	python  string
	machine string
	workers map[side]*worker
	absent  map[side]error
}

// startWorkers compiles the kernel and starts the workers. Only Go's must start.
func startWorkers(ctx context.Context, python string) (*workerPool, error) {
	dir, err := os.MkdirTemp("", "purecuda-bench")
	if err != nil {
		return nil, err
	}
	t := &workerPool{dir: dir, python: python, workers: map[side]*worker{}, absent: map[side]error{}}
	if err := t.writeFiles(ctx); err != nil {
		t.close()
		return nil, err
	}
	libcuda, _ := loader.Find(loader.KindLibrary, loader.CUDA) // already open
	libnvml, _ := loader.Find(loader.KindLibrary, loader.NVML) // without it, one operation fails

	var wg sync.WaitGroup
	var mu sync.Mutex
	for s, start := range map[side]func() (*worker, error){
		sideGo:       func() (*worker, error) { return startGo(ctx, dir) },
		sideTwo:      func() (*worker, error) { return startGo(ctx, dir, "GOMAXPROCS=2") },
		sideProfiled: func() (*worker, error) { return startGo(ctx, dir, profileVariable+"=1") },
		sideC:        func() (*worker, error) { return startC(ctx, dir, libcuda.Path, libnvml.Path) },
		sidePython:   func() (*worker, error) { return startPython(ctx, dir, python) },
	} {
		wg.Go(func() {
			w, err := start()
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				t.absent[s] = err
			} else {
				t.workers[s] = w
			}
		})
	}
	wg.Wait()
	if err := t.absent[sideGo]; err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

// writeFiles fills the shared folder, and notes what machine this is.
func (t *workerPool) writeFiles(ctx context.Context) error {
	dev, err := core.GetDevice(0)
	if err != nil {
		return err
	}
	driver, err := core.CUDAVersion()
	if err != nil {
		return err
	}
	t.machine = fmt.Sprintf("%s, CUDA %v driver, %s/%s with %d CPUs", dev.Name(), driver, runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	code, err := jit.Compile(ctx, kernelSource, &jit.Options{Arch: dev.Arch(), Target: kernelFormat, NoDriverCache: true})
	if err != nil {
		return err
	}
	return errors.Join(os.CopyFS(t.dir, workerFiles), os.WriteFile(filepath.Join(t.dir, cubinFile), code.Bytes(), 0o666))
}

func (t *workerPool) describe() map[side]string {
	sides := map[side]string{}
	for s, w := range t.workers {
		sides[s] = w.description
	}
	for s, err := range t.absent {
		sides[s] = "absent: " + err.Error()
	}
	return sides
}

func (t *workerPool) sample(ctx context.Context, s side, r request) (sample, error) {
	switch {
	case s == sideEmpty:
		return timeProgram(ctx, "startempty")
	case r.kind == startUp:
		return timeProgram(ctx, "starteverything")
	case s == sideTenth:
		s, r.size = sideGo, r.size/10
	case s == sideC && r.kind == "launch" && t.workers[sideC] != nil:
		s, r.kind = sideGo, launchInC
	case s == sideTyped:
		s, r.kind = sideGo, r.kind+"-typed"
	case s == sideTuned:
		s, r.kind = sideGo, r.kind+"-tuned"
	}
	if t.startAlgoSide(ctx, s); t.workers[s] == nil {
		return sample{}, errors.New("absent")
	}
	return t.workers[s].sample(r)
}

func (t *workerPool) close() {
	for _, w := range t.workers {
		w.stop()
	}
	_ = os.RemoveAll(t.dir) // a leftover temporary folder spoils no result
}
