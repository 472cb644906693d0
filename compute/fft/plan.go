package fft

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/purecuda/purecuda/compute/internal/failure"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cudax/cufft"
)

// Real is the element types of real signals.
type Real interface{ float32 | float64 }

// Complex is the element types of complex signals, and of coefficients.
type Complex interface{ complex64 | complex128 }

// Options configures a plan.
type Options struct {
	// Batch is the number of arrays that one call transforms. Zero means one.
	Batch int
}

// Plan transforms complex arrays of one shape.
type Plan[C Complex] struct {
	transform *transform
	length    int
}

// NewPlan returns a plan for arrays of the given shape, with 1, 2 or 3 dimensions. It
// serves any stream of the same context as stream, and the caller closes it. options
// may be nil. Sizes whose prime factors are 2, 3, 5 and 7 are the fastest.
//
// Making a plan takes milliseconds, and may wait for the whole device, which no graph
// capture survives. So it fails with [core.ErrCapturing] if stream is being captured, or if
// the capture of another stream has not ended after ten seconds.
func NewPlan[C Complex](stream *core.Stream, shape []int, options *Options) (*Plan[C], error) {
	length, batch, err := measure(shape, options)
	if err != nil {
		return nil, failed("NewPlan", err)
	}
	kind := cufft.C2C
	if sizeOf[C]() == 16 {
		kind = cufft.Z2Z
	}
	t, err := newTransform(stream, kind, shape, batch)
	if err != nil {
		return nil, failed("NewPlan", err)
	}
	return &Plan[C]{t, length}, nil
}

// Forward sets dst to the coefficients of src. Each has exactly the elements of the
// plan's batch. They may be the same memory, and cannot otherwise overlap.
func (p *Plan[C]) Forward(stream *core.Stream, dst, src *core.Buffer[C]) error {
	return failed("Plan.Forward", p.run(stream, dst, src, cufft.Forward))
}

// Inverse sets dst to the sequence whose coefficients are src, times the number of
// elements in the shape. The buffers are as for [Plan.Forward].
func (p *Plan[C]) Inverse(stream *core.Stream, dst, src *core.Buffer[C]) error {
	return failed("Plan.Inverse", p.run(stream, dst, src, cufft.Inverse))
}

func (p *Plan[C]) run(stream *core.Stream, dst, src *core.Buffer[C], direction int32) error {
	if p == nil || p.transform == nil {
		return errClosed
	}
	return p.transform.run(stream, newArray(stream, "dst", dst, p.length, p.length), newArray(stream, "src", src, p.length, p.length), direction)
}

// Close frees the plan once the work and the graphs that use it are done. If none is
// left it does so at once, for which cuFFT may wait for the device.
func (p *Plan[C]) Close() error {
	if p == nil {
		return nil
	}
	return p.transform.close()
}

// RealPlan transforms real arrays of one shape. Of the n coefficients along the last
// dimension it keeps the first n/2 + 1, since the rest are their conjugates.
//
// To transform in place, pass the buffer of coefficients, and a view of all of it
// from [core.Reinterpret] for the real values. Each row of n then starts 2*(n/2 + 1)
// values after the last.
type RealPlan[R Real, C Complex] struct {
	forward, inverse     *transform
	length, coefficients int
}

// NewRealPlan is [NewPlan] for real arrays. C has the precision of R.
func NewRealPlan[R Real, C Complex](stream *core.Stream, shape []int, options *Options) (*RealPlan[R, C], error) {
	if sizeOf[C]() != 2*sizeOf[R]() {
		return nil, fmt.Errorf("fft.NewRealPlan: the coefficients of %T cannot be %T", R(0), C(0))
	}
	length, batch, err := measure(shape, options)
	if err != nil {
		return nil, failed("NewRealPlan", err)
	}
	forward, inverse := cufft.R2C, cufft.C2R
	if sizeOf[C]() == 16 {
		forward, inverse = cufft.D2Z, cufft.Z2D
	}
	n := shape[len(shape)-1]
	p := &RealPlan[R, C]{length: length, coefficients: length / n * (n/2 + 1)}
	if p.forward, err = newTransform(stream, forward, shape, batch); err == nil {
		p.inverse, err = newTransform(stream, inverse, shape, batch)
	}
	if err != nil {
		return nil, failed("NewRealPlan", errors.Join(err, p.Close()))
	}
	return p, nil
}

// Coefficients returns the number of coefficients in the plan's batch.
func (p *RealPlan[R, C]) Coefficients() int {
	if p == nil {
		return 0
	}
	return p.coefficients
}

// Forward sets dst to the coefficients of src. Each has exactly the elements of the
// plan's batch. They may be the same memory, and cannot otherwise overlap.
func (p *RealPlan[R, C]) Forward(stream *core.Stream, dst *core.Buffer[C], src *core.Buffer[R]) error {
	if p == nil || p.forward == nil {
		return failed("RealPlan.Forward", errClosed)
	}
	return failed("RealPlan.Forward", p.forward.run(stream,
		newArray(stream, "dst", dst, p.coefficients, p.coefficients), newArray(stream, "src", src, p.length, 2*p.coefficients), cufft.Forward))
}

// Inverse sets dst to the sequence whose coefficients are src, times the number of
// elements in the shape. src must have the symmetry of a real array's coefficients:
// in one dimension, the first is real, and for an even n so is the last.
//
// Unless it is in place, it copies src first, since cuFFT overwrites what it reads.
func (p *RealPlan[R, C]) Inverse(stream *core.Stream, dst *core.Buffer[R], src *core.Buffer[C]) error {
	if p == nil || p.inverse == nil {
		return failed("RealPlan.Inverse", errClosed)
	}
	return failed("RealPlan.Inverse", p.inverse.run(stream,
		newArray(stream, "dst", dst, p.length, 2*p.coefficients), newArray(stream, "src", src, p.coefficients, p.coefficients), cufft.Inverse))
}

// Close frees the plan once the work and the graphs that use it are done. If none is
// left it does so at once, for which cuFFT may wait for the device.
func (p *RealPlan[R, C]) Close() error {
	if p == nil {
		return nil
	}
	return errors.Join(p.forward.close(), p.inverse.close())
}

// measure checks a shape, and returns the elements in a batch and the arrays in it.
func measure(shape []int, options *Options) (length, batch int, err error) {
	const limit = 1 << 48 // more than any device holds
	batch = 1
	if options != nil && options.Batch != 0 {
		batch = options.Batch
	}
	if len(shape) < 1 || len(shape) > 3 {
		return 0, 0, fmt.Errorf("the shape has %d dimensions, and needs 1, 2 or 3", len(shape))
	}
	length = batch
	for _, n := range shape {
		if n < 1 || batch < 1 {
			return 0, 0, fmt.Errorf("the shape is %v and the batch %d; every size must be positive", shape, batch)
		}
		if n > limit/length {
			return 0, 0, fmt.Errorf("the shape %v in a batch of %d has more than 2⁴⁸ elements", shape, batch)
		}
		length *= n
	}
	return length, batch, nil
}

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

var errClosed = fmt.Errorf("the plan: %w", core.ErrClosed)

var failed = failure.In("fft")
