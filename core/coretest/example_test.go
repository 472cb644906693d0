package coretest_test

import (
	"testing"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
)

const scaleSource = `extern "C" __global__ void scale(float *x, float by) { x[threadIdx.x] *= by; }`

func Example() {
	// In a _test.go file this is func TestScale(t *testing.T).
	_ = func(t *testing.T) {
		coretest.Compile(t, scaleSource, nil) // which runs even with no GPU

		stream, scale := coretest.Stream(t), coretest.Kernel(t, scaleSource, "scale")
		x := coretest.Upload(t, stream, []float32{1, 2, 3})
		if err := scale.Launch(stream, core.Grid1D(3, 3), x, float32(0.1)); err != nil {
			t.Fatal(err)
		}
		coretest.Near(t, stream, x, []float32{0.1, 0.2, 0.3}, 1e-6)
	}
}
