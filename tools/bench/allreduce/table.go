//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/purecuda/purecuda/compute/collective"
	"github.com/purecuda/purecuda/core"
)

// bench is this process's ranks, and a stream for each.
type bench struct {
	ctx     context.Context
	comms   []*collective.Comm
	streams []*core.Stream
}

// buffers has one for each rank.
type buffers []*core.Buffer[float32]

func (b *bench) printf(format string, args ...any) {
	if b.comms[0].Rank() == 0 {
		fmt.Printf(format, args...)
	}
}

// each calls fn with the index of each rank, until it fails.
func (b *bench) each(fn func(i int) error) (err error) {
	for i := 0; i < len(b.comms) && err == nil; i++ {
		err = fn(i)
	}
	return err
}

// allReduce makes n calls on every rank from this goroutine, and waits.
func (b *bench) allReduce(dst, src buffers, n int) error {
	for range n {
		if err := collective.Group(b.comms, func(comms []*collective.Comm) error {
			return b.each(func(i int) error {
				return collective.AllReduce(b.ctx, b.streams[i], dst[i], src[i], collective.Sum, comms[i])
			})
		}); err != nil {
			return err
		}
	}
	return b.each(func(i int) error { return b.streams[i].Sync(b.ctx) })
}

// total sums each of values over the processes.
func (b *bench) total(values ...float64) ([]float64, error) {
	if len(b.comms) == b.comms[0].Size() {
		return values, nil
	}
	x, err := core.Upload(b.streams[0], values)
	if err != nil {
		return nil, err
	}
	defer x.Close()
	if err := collective.AllReduce(b.ctx, b.streams[0], x, x, collective.Sum, b.comms[0]); err != nil {
		return nil, err
	}
	return values, x.CopyToHostContext(b.ctx, b.streams[0], values)
}

// countWrong reduces known values once, and counts the results that differ.
func (b *bench) countWrong(dst, src buffers) (wrong int, err error) {
	host, ranks := make([]float32, src[0].Len()), b.comms[0].Size()
	if err := b.each(func(i int) error {
		for j := range host {
			host[j] = float32(j%251 + b.comms[i].Rank())
		}
		return errors.Join(dst[i].Fill(b.streams[i], -1), src[i].CopyFromHost(b.streams[i], host))
	}); err != nil {
		return 0, err
	}
	if err := b.allReduce(dst, src, 1); err != nil {
		return 0, err
	}
	err = b.each(func(i int) error {
		err := dst[i].CopyToHostContext(b.ctx, b.streams[i], host)
		for j, got := range host {
			if got != float32(j%251*ranks+ranks*(ranks-1)/2) {
				wrong++
			}
		}
		return err
	})
	return wrong, err
}

// measure returns the seconds that a call takes, as a mean over the processes.
func (b *bench) measure(dst, src buffers) (seconds float64, wrong int, err error) {
	if wrong, err = b.countWrong(dst, src); err != nil {
		return 0, 0, err
	}
	if err := b.allReduce(dst, src, *warmUp); err != nil {
		return 0, 0, err
	}
	if _, err := b.total(0); err != nil { // so that the processes start together
		return 0, 0, err
	}
	start := time.Now()
	if err := b.allReduce(dst, src, *timed); err != nil {
		return 0, 0, err
	}
	totals, err := b.total(time.Since(start).Seconds()/float64(*timed), float64(wrong), 1)
	if err != nil {
		return 0, 0, err
	}
	return totals[0] / totals[2], int(totals[1]), nil
}

// row prints the line for count elements, and returns its mean bus bandwidth.
func (b *bench) row(count int) (busBandwidth float64, wrong int, err error) {
	dst, src := make(buffers, len(b.comms)), make(buffers, len(b.comms))
	defer func() {
		err = errors.Join(err, b.each(func(i int) error { return errors.Join(dst[i].Close(), src[i].Close()) }))
	}()
	if err := b.each(func(i int) (err error) {
		if dst[i], err = core.Alloc[float32](b.streams[i], count); err == nil {
			src[i], err = core.Alloc[float32](b.streams[i], count)
		}
		return err
	}); err != nil {
		return 0, 0, err
	}
	b.printf("%12d  %12d  %8s  %6s  %6d", 4*count, count, "float", "sum", -1)
	for _, from := range []buffers{src, dst} {
		seconds, bad, err := b.measure(dst, from)
		if err != nil {
			return 0, 0, err
		}
		ranks, bandwidth := float64(b.comms[0].Size()), float64(4*count)/seconds/1e9
		bus := bandwidth * 2 * (ranks - 1) / ranks
		b.printf("  %7.1f  %6.2f  %6.2f  %6d", seconds*1e6, bandwidth, bus, bad)
		busBandwidth, wrong = busBandwidth+bus/2, wrong+bad
	}
	b.printf("\n")
	return busBandwidth, wrong, nil
}

func (b *bench) table() error {
	const half = "  %7s  %6s  %6s  %6s"
	const heading = "#%11s  %12s  %8s  %6s  %6s" + half + half + "\n"
	b.printf("# %d ranks; rank 0 is on %v\n#%51s%25s%31s\n", b.comms[0].Size(), b.comms[0].Device(), "", "out-of-place", "in-place")
	b.printf(heading, "size", "count", "type", "redop", "root", "time", "algbw", "busbw", "#wrong", "time", "algbw", "busbw", "#wrong")
	b.printf(heading, "(B)", "(elements)", "", "", "", "(us)", "(GB/s)", "(GB/s)", "", "(us)", "(GB/s)", "(GB/s)", "")
	sum, rows, wrong := 0.0, 0, 0
	for bytes := int(least); bytes <= int(most); bytes *= *factor {
		bandwidth, bad, err := b.row(bytes / 4)
		if err != nil {
			return err
		}
		sum, rows, wrong = sum+bandwidth, rows+1, wrong+bad
	}
	b.printf("# Out of bounds values : %d\n# Avg bus bandwidth    : %.6g\n", wrong, sum/float64(rows))
	if wrong > 0 {
		return fmt.Errorf("%d results are wrong", wrong)
	}
	return nil
}
