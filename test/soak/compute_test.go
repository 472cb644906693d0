//go:build linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/compute/algo"
	"github.com/purecuda/purecuda/compute/blas"
	"github.com/purecuda/purecuda/compute/collective"
	"github.com/purecuda/purecuda/compute/fft"
	"github.com/purecuda/purecuda/compute/random"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

const signalLength, drawLength, seed = 1024, 4096, 7

// libraries is what the jobs share of the compute packages.
type libraries struct {
	plan      *fft.RealPlan[float64, complex128]
	generator *random.Generator
	firstDraw []float32        // of any generator with the seed
	comm      *collective.Comm // of one rank, or nil without NCCL
}

func openLibraries(t *testing.T) (l libraries) {
	for _, name := range []loader.Name{loader.CUBLAS, loader.CUFFT} {
		if _, err := loader.Find(loader.KindLibrary, name); err != nil {
			testenv.Missing(t, "%v", err)
		}
	}
	stream := coretest.Stream(t)
	l.plan = coretest.Keep(fft.NewRealPlan[float64, complex128](stream, []int{signalLength}, nil))(t)
	l.generator = coretest.Keep(random.New(stream.Device(), seed))(t)
	values := coretest.Keep(core.Alloc[float32](stream, drawLength))(t)
	require.NoError(t, random.Uniform(stream, values, l.generator))
	l.firstDraw = coretest.Download(t, stream, values)

	t.Setenv("NCCL_SOCKET_IFNAME", "lo")
	t.Setenv("NCCL_IB_DISABLE", "1")
	t.Setenv("NCCL_RAS_ENABLE", "0")
	comms, err := collective.New(t.Context(), stream.Device())
	if errors.Is(err, loader.ErrNotFound) {
		t.Logf("no collectives in the mix: %v", err)
		return l
	}
	require.NoError(t, err)
	l.comm = coretest.Keep(comms[0], nil)(t)
	return l
}

// sort reverses x on one stream, adds to it on another, and puts it back in order.
func (j *job) sort() error {
	if err := algo.SortDescending(j.stream, j.x, j.x); err != nil {
		return err
	}
	return errors.Join(expect(j.stream, "the descending sort", j.x, func(i int) int32 { return j.initial(j.n - 1 - i) }),
		j.addOn(j.shared, 3), algo.Sort(j.stream, j.x, j.x))
}

// rank reads x with three algorithms on two streams, and writes it without waiting for them.
func (j *job) rank() error {
	k := min(j.n, 10)
	total, err1 := alloc[int32](j, 1)
	sums, err2 := alloc[int32](j, j.n)
	top, err3 := alloc[int32](j, k)
	places, err4 := alloc[int64](j, k)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}
	sumThrough := func(i int) int32 { return j.first*int32(i+1) + int32(i*(i+1)/2) } // wraps as the GPU's does
	return errors.Join(
		algo.Sum(j.shared, total, j.x), algo.TopK(j.shared, top, places, j.x), algo.InclusiveSum(j.stream, sums, j.x), j.launch(),
		expect(j.stream, "the sum", total, func(int) int32 { return sumThrough(j.n - 1) }),
		expect(j.stream, "the running sums", sums, sumThrough),
		expect(j.stream, "the greatest", top, func(i int) int32 { return j.initial(j.n - 1 - i) }),
		expect(j.stream, "the places of the greatest", places, func(i int) int64 { return int64(j.n - 1 - i) }))
}

// multiply takes the product of the row [1 3] with x over a row of ones.
func (j *job) multiply() error {
	a, err1 := own[*core.Buffer[float64]](j)(core.Upload(j.stream, []float64{1, 3}))
	b, err2 := alloc[float64](j, 2*j.n)
	c, err3 := alloc[float64](j, j.n)
	upper, err4 := b.Slice(0, j.n)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}
	matrix := func(data *core.Buffer[float64], rows, cols int) blas.Matrix[float64] {
		return blas.Matrix[float64]{Rows: rows, Cols: cols, Stride: cols, Data: data}
	}
	return errors.Join(b.Fill(j.stream, 1), algo.Convert(j.shared, upper, j.x),
		blas.MatMul(j.stream, matrix(c, 1, j.n), matrix(a, 1, 2), matrix(b, 2, j.n), nil), algo.Convert(j.shared, j.x, c))
}

// transform takes x there on one stream and back on another.
func (j *job) transform() error {
	signal, err1 := alloc[float64](j, j.n)
	spectrum, err2 := alloc[complex128](j, j.plan.Coefficients())
	back := make([]float64, j.n)
	if err := errors.Join(err1, err2, algo.Convert(j.stream, signal, j.x), j.plan.Forward(j.stream, spectrum, signal),
		j.plan.Inverse(j.shared, signal, spectrum), signal.CopyToHost(j.stream, back)); err != nil {
		return err
	}
	for i, scaled := range back {
		if got := scaled / signalLength; !(math.Abs(got-float64(j.initial(i))) < 1e-3) {
			return fmt.Errorf("element %d came back from the transforms as %v, not %d", i, got, j.initial(i))
		}
	}
	return j.launch()
}

// draw takes the next values of the shared generator, and now and then the first of a new one.
func (j *job) draw() error {
	values, err := alloc[float32](j, drawLength)
	host := make([]float32, drawLength)
	if err := errors.Join(err, random.Uniform(j.shared, values, j.generator), values.CopyToHost(j.stream, host)); err != nil {
		return err
	}
	var mean float32
	for _, v := range host {
		mean += v / drawLength
	}
	// The mean's standard deviation is 0.0045.
	if low, high := slices.Min(host), slices.Max(host); !(low >= 0 && high < 1 && mean > 0.46 && mean < 0.54) || slices.Equal(host, j.firstDraw) {
		return fmt.Errorf("the uniform values start with %v, go from %v to %v and have the mean %v", host[:4], low, high, mean)
	}
	if j.first%16 != 0 {
		return j.launch()
	}
	fresh, err := own[*random.Generator](j)(random.New(j.dev, seed))
	return errors.Join(err, random.Uniform(j.stream, values, fresh), j.launch(),
		expect(j.stream, "a new generator's values", values, func(i int) float32 { return j.firstDraw[i] }))
}

// reduce passes x through an all-reduce, which for one rank is a copy.
func (j *job) reduce() error {
	if j.comm == nil {
		return j.launch()
	}
	sum, err := alloc[int32](j, j.n)
	return errors.Join(err, j.launch(), collective.AllReduce(context.Background(), j.stream, sum, j.x, collective.Sum, j.comm),
		j.x.Fill(j.stream, -1), j.x.CopyFrom(j.stream, sum))
}
