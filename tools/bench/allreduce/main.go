//go:build linux

// Allreduce times all-reduces of float32 sums. Its flags and its table are those of
// all_reduce_perf in NVIDIA's nccl-tests, so that the two can be laid side by side.
//
//	allreduce [-b 8] [-e 128M] [-f 2] [-g GPUS]
//	allreduce -size N -rank R -id FILE [-device D]
//	allreduce -size N -rank R -id FILE -enqueue
//
// The first form has all its ranks in this process. In the others rank 0 writes
// FILE, which the rest wait for, and removes it. With -enqueue it times instead what
// a call costs the host, beside C. docs/benchmarks.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"time"

	"github.com/purecuda/purecuda/compute/collective"
	"github.com/purecuda/purecuda/core"
)

// byteCount is a flag such as 8, 64K or 1G.
type byteCount int

func (b *byteCount) String() string { return strconv.Itoa(int(*b)) }

func (b *byteCount) Set(text string) error {
	digits := strings.TrimRight(text, "KMGkmg")
	shift, known := map[string]int{"": 0, "K": 10, "M": 20, "G": 30}[strings.ToUpper(text[len(digits):])]
	n, err := strconv.ParseUint(digits, 10, 40-shift)
	if err != nil || !known || n<<shift < 4 {
		return errors.New("want from 4 bytes to under 1024G, such as 8, 64K or 1G")
	}
	*b = byteCount(n << shift)
	return nil
}

var (
	least, most byteCount = 8, 128 << 20

	factor  = flag.Int("f", 2, "the `factor` from one size to the next")
	gpus    = flag.Int("g", 0, "how many `GPUs` this process uses; 0 is all")
	timed   = flag.Int("n", 20, "the timed `calls` for each size")
	warmUp  = flag.Int("w", 5, "the `calls` before those")
	size    = flag.Int("size", 0, "the number of `ranks`, if each is a process")
	rank    = flag.Int("rank", 0, "this process's `rank`, with -size")
	device  = flag.Int("device", 0, "this process's `GPU`, with -size")
	idPath  = flag.String("id", "", "a new `file` that all ranks can read, with -size")
	enqueue = flag.Bool("enqueue", false, "time the host's part of a call, beside C")
	limit   = flag.Duration("timeout", 10*time.Minute, "when to give up")
)

func main() {
	flag.Var(&least, "b", "the smallest `size` in bytes")
	flag.Var(&most, "e", "the largest `size` in bytes")
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "allreduce:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case *factor < 2 || *factor > 1024 || *timed < 1 || *warmUp < 0 || *gpus < 0 || least > most:
		return errors.New("-f must be from 2 to 1024, -n at least 1, -w and -g at least 0, and -b no more than -e")
	case (*size == 0) != (*idPath == ""), *enqueue && *size < 2:
		return errors.New("-size and -id go together, and -enqueue needs a -size of 2 or more")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, *limit)
	defer cancel()
	b := &bench{ctx: ctx}
	if b.comms, err = connect(ctx); err != nil {
		return err
	}
	defer func() {
		for _, comm := range b.comms {
			err = errors.Join(err, comm.Close())
		}
	}()
	for _, comm := range b.comms {
		stream, err := comm.Device().NewStream(nil)
		if err != nil {
			return err
		}
		defer stream.Close()
		b.streams = append(b.streams, stream)
	}
	if *enqueue {
		return b.compareWithC()
	}
	return b.table()
}

func connect(ctx context.Context) ([]*collective.Comm, error) {
	if *size == 0 {
		devices, err := core.Devices()
		if err != nil {
			return nil, err
		}
		if *gpus > len(devices) {
			return nil, fmt.Errorf("-g is %d, and there are %d GPUs", *gpus, len(devices))
		}
		return collective.New(ctx, devices[:*gpus]...)
	}
	dev, err := core.GetDevice(*device)
	if err != nil {
		return nil, err
	}
	id, err := shareID(ctx)
	if err != nil {
		return nil, err
	}
	if *rank == 0 {
		defer func() { _ = os.Remove(*idPath) }()
	}
	comm, err := collective.Join(ctx, dev, id, *rank, *size)
	return []*collective.Comm{comm}, err
}

func shareID(ctx context.Context) (id collective.ID, err error) {
	if *rank == 0 {
		if id, err = collective.NewID(); err != nil {
			return id, err
		}
		file, err := os.OpenFile(*idPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return id, err
		}
		_, err = fmt.Fprintln(file, id)
		return id, errors.Join(err, file.Close())
	}
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if text, err := os.ReadFile(*idPath); len(text) > 0 {
			return id, id.UnmarshalText(text)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return id, err
		}
	}
	return id, fmt.Errorf("wait for rank 0 to write %s: %w", *idPath, ctx.Err())
}
