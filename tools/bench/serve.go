package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/purecuda/purecuda/core"
)

// A fixture is what the Go worker's operations share. It lasts until the process ends.
type fixture struct {
	dir       string
	dev       *core.Device
	stream    *core.Stream
	kernel    *core.Kernel
	x, y, out *core.Buffer[float32]
	host      []byte // grows to the largest slice that is copied

	// The operation of the last request, and what it made.
	prepared request
	loop     loop
	made     []io.Closer
}

// A loop performs an operation n times.
type loop func(n int) error

// serve is the Go worker.
func serve(dir string, in io.Reader, out io.Writer) error {
	reply := func(text string, err error) error {
		if err != nil {
			_, err = fmt.Fprintln(out, "error", strings.Join(strings.Fields(err.Error()), " "))
		} else {
			_, err = fmt.Fprintln(out, "ok", text)
		}
		return err
	}
	f := &fixture{dir: dir}
	err := errors.Join(f.setUp(), profileIfAsked())
	if err := errors.Join(err, reply(fmt.Sprint(runtime.Version(), ", GOMAXPROCS=", runtime.GOMAXPROCS(0)), err)); err != nil {
		return err
	}
	for {
		var r request
		if _, err := fmt.Fscanln(in, &r.kind, &r.size, &r.n, &r.drain); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		s, err := f.sample(r)
		if err := reply(fmt.Sprint(int64(s.elapsed), s.allocs), err); err != nil {
			return err
		}
	}
}

func (f *fixture) setUp() (err error) {
	if f.dev, err = core.GetDevice(0); err != nil {
		return err
	}
	if f.stream, err = f.dev.NewStream(nil); err != nil {
		return err
	}
	for _, buffer := range []**core.Buffer[float32]{&f.x, &f.y, &f.out} {
		if *buffer, err = core.Alloc[float32](f.stream, small/4); err != nil {
			return err
		}
	}
	code, err := core.ReadObjectCode(filepath.Join(f.dir, cubinFile))
	if err != nil {
		return err
	}
	lib, err := core.Load(code)
	if err != nil {
		return err
	}
	f.kernel, err = lib.Kernel("axpy")
	return err
}

func (f *fixture) prepare(r request) (err error) {
	if f.loop != nil && r == f.prepared {
		return nil
	}
	for _, made := range f.made {
		err = errors.Join(err, made.Close())
	}
	f.prepared, f.loop, f.made = r, nil, nil
	switch prepare := goOperations[r.kind]; {
	case err != nil:
	case prepare == nil:
		err = errors.New("no such operation")
	default:
		if f.loop, err = prepare(f, r.size); err != nil {
			f.loop = nil
		}
	}
	return err
}

func (f *fixture) sample(r request) (s sample, err error) {
	if r.kind == launchInC {
		return f.sampleInC(r.n)
	}
	if err := f.prepare(r); err != nil {
		return s, err
	}
	if err := errors.Join(f.launch(f.stream, 1), f.loop(r.n/2), f.sync()); err != nil {
		return s, err
	}

	start := time.Now()
	err = f.batch(r)
	s.elapsed = time.Since(start)
	if err := errors.Join(err, f.sync()); err != nil {
		return s, err
	}

	// Counting stops the world and empties the allocator's caches, which would slow
	// the batch after it, so it has a batch of its own.
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err = f.batch(r)
	runtime.ReadMemStats(&after)
	s.allocs = after.Mallocs - before.Mallocs
	return s, errors.Join(err, f.sync())
}

func (f *fixture) batch(r request) error {
	if err := f.loop(r.n); err != nil || !r.drain {
		return err
	}
	return f.sync()
}

func (f *fixture) sync() error { return f.stream.Sync(context.Background()) }
