package jit_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/loader"
)

func TestGPUStandardHeaders(t *testing.T) {
	needPart(t, loader.KindHeader, loader.CCCL)
	lib := build(t, including("cuda.h float.h stdint.h limits algorithm")+`
		inline int blocksFor(int n) { return (n + 127) / 128; }
		extern "C" __global__ void values(double *out, int32_t two) {
			double all[] = {
				M_PI, -INFINITY, HUGE_VAL, FLT_MAX, DBL_TRUE_MIN, std::numeric_limits<float>::epsilon(), (double)INT64_MIN, sqrt(two), pow(.5f, 1. * two),
				(double)std::max(two, 3), (double)isnan(NAN), (double)isnormal(FLT_MIN / two), (double)isnormal(1. * FLT_MIN / two),
			};
			for (double value : all) *out++ = value;
		}`, jit.Options{})
	want := []float64{math.Pi, math.Inf(-1), math.Inf(1), math.MaxFloat32, math.SmallestNonzeroFloat64, 0x1p-23, math.MinInt64, math.Sqrt2, 0.25, 3, 1, 0, 1}
	stream := coretest.Stream(t)
	out := coretest.Keep(core.Alloc[float64](stream, len(want)))(t)
	require.NoError(t, gputest.KernelOf(t, lib, "values").Launch(stream, core.Grid1D(1, 1), out, int32(2)))
	assert.Equal(t, want, coretest.Download(t, stream, out))
}
