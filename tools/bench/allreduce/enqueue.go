//go:build linux

package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ebitengine/purego"

	"github.com/purecuda/purecuda/compute/collective"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/cudax/nccl"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/loader"
)

//go:embed workers/enqueue.c
var cSource string

// rounds is how many times each side makes its -n calls. One before them connects.
const rounds = 7

// A side adds -n all-reduces of x to the stream.
type side struct {
	name    string
	enqueue func(x *core.Buffer[float32]) error
	times   []time.Duration
}

// compareWithC times each side by turns, up to the return of its last call.
func (b *bench) compareWithC() error {
	comm, stream := b.comms[0], b.streams[0]
	sides := []*side{{name: "Go", enqueue: func(x *core.Buffer[float32]) (err error) {
		for i := 0; i < *timed && err == nil; i++ {
			err = collective.AllReduce(b.ctx, stream, x, x, collective.Sum, comm)
		}
		return err
	}}}
	loop, err := b.buildLoop()
	if err != nil {
		return err
	}
	for blocking, name := range []string{"C, not blocking", "C, blocking"} {
		raw, err := b.joinRaw(int32(blocking))
		if err != nil {
			return err
		}
		defer nccl.CommAbort(raw) //nolint:errcheck // the program is ending
		sides = append(sides, &side{name: name, enqueue: func(x *core.Buffer[float32]) error {
			return stream.Do(func(s cuda.Stream) error { return loop(raw, s, x.Ptr()) }, x)
		}})
	}
	x, err := core.Upload(stream, []float32{0})
	if err != nil {
		return err
	}
	defer x.Close()
	for range 1 + rounds {
		for _, s := range sides {
			start := time.Now()
			err := s.enqueue(x)
			s.times = append(s.times, time.Since(start)/time.Duration(*timed))
			if err = cmp.Or(err, comm.Barrier(b.ctx, stream)); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}
	b.printf("# host time to enqueue an all-reduce; %d ranks, %d rounds of %d calls, on %v\n", comm.Size(), rounds, *timed, comm.Device())
	for _, s := range sides {
		times := slices.Sorted(slices.Values(s.times[1:]))
		b.printf("%-16s  median %9v  least %9v  most %9v\n", s.name, times[rounds/2], times[0], times[rounds-1])
	}
	return nil
}

// buildLoop compiles C's side and loads it into this process.
func (b *bench) buildLoop() (func(nccl.Comm, cuda.Stream, cuda.DevicePtr) error, error) {
	dir, err := os.MkdirTemp("", "allreduce")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "enqueue.so")
	cc := exec.CommandContext(b.ctx, cmp.Or(os.Getenv("CC"), "cc"), "-O2", "-shared", "-fPIC", "-o", path, "-x", "c", "-")
	cc.Stdin, cc.Stderr = strings.NewReader(cSource), os.Stderr
	if err := cc.Run(); err != nil {
		return nil, fmt.Errorf("compile C's side: %w", err)
	}
	compiled, err := purego.Dlopen(path, purego.RTLD_NOW)
	if err != nil {
		return nil, err
	}
	library, err := loader.Open(loader.NCCL)
	if err != nil {
		return nil, err
	}
	loop, err1 := purego.Dlsym(compiled, "enqueue")
	allReduce, err2 := library.Symbol("ncclAllReduce")
	poll, err3 := library.Symbol("ncclCommGetAsyncError")
	return func(comm nccl.Comm, stream cuda.Stream, x cuda.DevicePtr) error {
		status, err := ffi.Call(loop, allReduce, poll, uintptr(comm), uintptr(stream), uintptr(x), uintptr(*timed))
		if result := nccl.Result(status); err == nil && result != nccl.Success {
			return result
		}
		return err
	}, errors.Join(err1, err2, err3)
}

// joinRaw returns this process's rank of a new communicator, for C.
func (b *bench) joinRaw(blocking int32) (raw nccl.Comm, err error) {
	comm, stream := b.comms[0], b.streams[0]
	var id nccl.UniqueID
	if comm.Rank() == 0 {
		if err := nccl.GetUniqueID(&id); err != nil {
			return 0, err
		}
	}
	shared, err := core.Upload(stream, id.Internal[:])
	if err != nil {
		return 0, err
	}
	defer shared.Close()
	if err := cmp.Or(collective.Broadcast(b.ctx, stream, shared, shared, 0, comm), shared.CopyToHostContext(b.ctx, stream, id.Internal[:])); err != nil {
		return 0, err
	}
	config := nccl.NewConfig()
	config.Blocking = blocking
	err = stream.Context().Do(func() error {
		return nccl.CommInitRankConfig(&raw, int32(comm.Size()), id, int32(comm.Rank()), &config)
	})
	for errors.Is(err, nccl.ErrInProgress) && b.ctx.Err() == nil {
		time.Sleep(time.Millisecond)
		var status nccl.Result
		if err = nccl.CommGetAsyncError(raw, &status); err == nil && status != nccl.Success {
			err = status
		}
	}
	return raw, err
}
