package main

import (
	"context"
	"errors"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/jit"
)

const source = `
namespace image {
template <int radius> __global__ void box(unsigned char *out, const unsigned char *in, int side) {
	int i = blockIdx.x * blockDim.x + threadIdx.x, x = i % side, y = i / side, sum = 0;
	for (int v = y - radius; v <= y + radius; v++)
		for (int u = x - radius; u <= x + radius; u++)
			sum += in[min(max(v, 0), side - 1) * side + min(max(u, 0), side - 1)];
	out[i] = sum / ((2 * radius + 1) * (2 * radius + 1));
}

__global__ void mandelbrot(unsigned char *out, int side) {
	int i = blockIdx.x * blockDim.x + threadIdx.x, n = 0;
	float a = 3.0f * (i % side) / side - 2, b = 3.0f * (i / side) / side - 1.5f;
	for (float x = 0, y = 0; n < 2000 && x * x + y * y < 4; n++) {
		float next = x * x - y * y + a;
		y = 2 * x * y + b, x = next;
	}
	out[i] = n;
}
}`

const (
	side   = 2048
	pixels = side * side
	passes = 3
)

var grid = core.Grid1D(pixels, 256)

// service has two handlers, which know nothing of profiling. They copy on one stream
// and compute on another, so the timeline shows the waits between the two.
type service struct {
	copies, compute          *core.Stream
	lib                      *core.Library
	wide, narrow, mandelbrot *core.Kernel
	image, scratch           *core.Buffer[byte]
	host                     []byte
}

// newService returns a service to close, even with an error.
func newService(ctx context.Context) (*service, error) {
	s := &service{host: make([]byte, pixels)}
	dev, err := core.GetDevice(0)
	if err != nil {
		return s, err
	}
	names := []string{"image::box<4>", "image::box<1>", "image::mandelbrot"}
	if s.lib, err = jit.Build(ctx, dev, source, &jit.Options{NameExpressions: names}); err != nil {
		return s, err
	}
	var errs [7]error
	s.wide, errs[0] = s.lib.Kernel(names[0])
	s.narrow, errs[1] = s.lib.Kernel(names[1])
	s.mandelbrot, errs[2] = s.lib.Kernel(names[2])
	s.copies, errs[3] = dev.NewStream(nil)
	s.compute, errs[4] = dev.NewStream(nil)
	s.image, errs[5] = core.Alloc[byte](s.compute, pixels)
	s.scratch, errs[6] = core.Alloc[byte](s.compute, pixels)
	return s, errors.Join(errs[:]...)
}

func (s *service) close() {
	_ = errors.Join(s.image.Close(), s.scratch.Close(), s.lib.Close(), s.copies.Close(), s.compute.Close()) // the program is ending
}

func (s *service) blur() error {
	err := s.image.CopyFromHost(s.copies, s.host)
	for range passes {
		err = errors.Join(err,
			s.wide.Launch(s.compute, grid, s.scratch, s.image, int32(side)),
			s.narrow.Launch(s.compute, grid, s.image, s.scratch, int32(side)))
	}
	return errors.Join(err, s.image.CopyToHost(s.copies, s.host))
}

func (s *service) fractal() error {
	if err := s.mandelbrot.Launch(s.compute, grid, s.image, int32(side)); err != nil {
		return err
	}
	return s.image.CopyToHost(s.copies, s.host)
}
