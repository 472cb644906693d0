package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/purecuda/purecuda/compute/algo"
	"github.com/purecuda/purecuda/core"
)

// The sides that package algo is timed beside. Their workers are slow to start, so
// each is started by its first request.
const (
	sideCUB     side = "CUB"
	sideCuPy    side = "CuPy"
	sidePyTorch side = "PyTorch"
)

// The rows and the k of "algo-top-k", and the bins of "algo-histogram".
const topRows, topK, histogramBins = 256, 100, 256

// algoPlan lists the operations of package algo. A size is the bytes of the 32-bit
// keys, and a kind may end in a colon and a pattern of algoPatterns.
func algoPlan() (ops []operation) {
	add := func(kind string, elements, n int, baseline side, ratio float64, others ...side) {
		targets := []target{{Subject: sideGo, Baseline: baseline, Ratio: ratio}}
		for _, s := range others {
			targets = append(targets, target{Subject: sideGo, Baseline: s})
		}
		ops = append(ops, operation{fmt.Sprint("algo-", kind, "/", elements), request{"algo-" + kind, 4 * elements, n, true}, targets})
	}
	const many = 1 << 27
	for _, each := range []struct {
		kind  string
		n     int
		ratio float64
	}{{"sum", 16, 1.05}, {"inclusive-sum", 8, 1.10}, {"select", 8, 1.15}, {"sort", 2, 1.25}} {
		add(each.kind, many, each.n, sideCUB, each.ratio, sideCuPy, sidePyTorch)
		add(each.kind, 1<<20, 32, sideCUB, 0, sideCuPy, sidePyTorch)
		add(each.kind, 1000, batch, sideCUB, 1, sideCuPy, sidePyTorch)
	}
	for _, kind := range []string{"sort:sorted", "sort:constant", "sort:few"} {
		add(kind, many, 2, sideCUB, 0, sideCuPy, sidePyTorch)
	}
	for _, kind := range []string{"sort-pairs", "arg-max", "unique:few", "histogram"} {
		add(kind, many, 4, sideCUB, 0)
		add(kind, 1000, batch, sideCUB, 1)
	}
	add("top-k", topRows*1_000_000, 2, sidePyTorch, 1)
	add("top-k:sorted", topRows*1_000_000, 2, sidePyTorch, 0)
	return ops
}

// algoPatterns gives key i of each pattern, where x is a hash of i. The other workers
// make the same keys.
var algoPatterns = map[string]string{"": "x", "sorted": "i", "constant": "0x12345678", "few": "(x & 15) * 0x11111111"}

// algoData is the buffers that the operations share, all of one length but count.
type algoData struct {
	stream                    *core.Stream
	keys, out, values, others *core.Buffer[uint32]
	flags                     *core.Buffer[bool]
	count                     *core.Buffer[uint32]
}

var algoCalls = map[string]func(d *algoData) (func() error, error){
	"algo-sum":           plainCall(func(d *algoData) error { return algo.Sum(d.stream, d.count, d.keys) }),
	"algo-arg-max":       plainCall(func(d *algoData) error { return algo.ArgMax(d.stream, d.count, d.keys) }),
	"algo-inclusive-sum": plainCall(func(d *algoData) error { return algo.InclusiveSum(d.stream, d.out, d.keys) }),
	"algo-select":        plainCall(func(d *algoData) error { return algo.Select(d.stream, d.out, d.count, d.keys, d.flags) }),
	"algo-unique":        plainCall(func(d *algoData) error { return algo.Unique(d.stream, d.out, d.count, d.keys) }),
	"algo-sort":          plainCall(func(d *algoData) error { return algo.Sort(d.stream, d.out, d.keys) }),
	"algo-sort-pairs":    plainCall(func(d *algoData) error { return algo.SortPairs(d.stream, d.out, d.others, d.keys, d.values) }),
	"algo-histogram": func(d *algoData) (func() error, error) {
		counts, err := d.out.Slice(0, histogramBins)
		return func() error { return algo.Histogram(d.stream, counts, d.keys, 0, 1<<32) }, err
	},
	"algo-top-k": func(d *algoData) (func() error, error) {
		scores, errScores := core.Reinterpret[float32](d.keys)
		all, errAll := core.Reinterpret[float32](d.out)
		best, errBest := all.Slice(0, topRows*topK)
		indices, errIndices := d.others.Slice(0, topRows*topK)
		return func() error { return algo.TopKRows(d.stream, best, indices, scores, topRows) },
			cmp.Or(errScores, errAll, errBest, errIndices, algo.Convert(d.stream, scores, d.keys))
	},
}

func plainCall(call func(*algoData) error) func(*algoData) (func() error, error) {
	return func(d *algoData) (func() error, error) { return func() error { return call(d) }, nil }
}

func init() {
	for _, op := range algoPlan() {
		name, pattern, _ := strings.Cut(op.kind, ":")
		goOperations[op.kind] = func(f *fixture, size int) (loop, error) {
			d, err := f.algoData(size/4, pattern)
			if err != nil {
				return nil, err
			}
			call, err := algoCalls[name](d)
			return repeat(call), err
		}
	}
}

func (f *fixture) algoData(n int, pattern string) (d *algoData, err error) {
	d = &algoData{stream: f.stream}
	for buffer, length := range map[**core.Buffer[uint32]]int{&d.keys: n, &d.out: n, &d.values: n, &d.others: n, &d.count: 1} {
		if *buffer, err = core.Alloc[uint32](f.stream, length); err != nil {
			return nil, err
		}
		f.own(*buffer)
	}
	if d.flags, err = core.Alloc[bool](f.stream, n); err != nil {
		return nil, err
	}
	f.own(d.flags)
	ctx := context.Background()
	const mix = "(x ^ x >> 16) * 0x45d9f3bu"
	return d, errors.Join(algo.Sequence(f.stream, d.values),
		algo.Map(ctx, f.stream, d.keys, d.values, mix), algo.Map(ctx, f.stream, d.keys, d.keys, mix), algo.Map(ctx, f.stream, d.keys, d.keys, mix),
		algo.Map(ctx, f.stream, d.flags, d.keys, "x >> 31"), algo.Map(ctx, f.stream, d.keys, d.keys, algoPatterns[pattern]))
}

// startAlgoSide starts the worker of s, if that is one of the sides above and has not
// been tried.
func (t *workerPool) startAlgoSide(ctx context.Context, s side) {
	if t.workers[s] != nil || t.absent[s] != nil {
		return
	}
	var w *worker
	var err error
	switch s {
	case sideCuPy, sidePyTorch:
		w, err = startWorker(exec.CommandContext(ctx, t.python, filepath.Join(t.dir, "workers", "peers.py"), string(s)))
	case sideCUB:
		w, err = startCUB(ctx, t.dir)
	default:
		return
	}
	if err != nil {
		t.absent[s] = err
	} else {
		t.workers[s] = w
	}
}

func startCUB(ctx context.Context, dir string) (*worker, error) {
	program := filepath.Join(dir, "cub")
	nvcc := exec.CommandContext(ctx, "nvcc", "-O3", "-std=c++17", "-arch=native", "-o", program, filepath.Join(dir, "workers", "algo.cu"))
	if out, err := nvcc.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("nvcc: %w\n%s", err, out)
	}
	return startWorker(exec.CommandContext(ctx, program))
}
