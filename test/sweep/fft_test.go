package sweep

import (
	"errors"
	"testing"

	"github.com/purecuda/purecuda/compute/fft"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/internal/testing/apitest"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/loader"
)

type (
	complexPlan = fft.Plan[complex64]
	realPlan    = fft.RealPlan[float32, complex64]
	complexes   = []*core.Buffer[complex64]
)

func TestFFTWithoutItsLibrary(t *testing.T) {
	if standin.Start(t, standin.Options{Env: []string{"PURECUDA_LIB_CUFFT=none"}}) == nil {
		return
	}
	call[complex64]{nil, func(s *core.Stream, _ complexes) error {
		p, err := fft.NewPlan[complex64](s, []int{8}, nil)
		return errors.Join(upToTheLibrary(err), p.Close())
	}}.checkArguments(t)
	stream := coretest.Stream(t)
	options := apitest.Options{Args: []any{stream, zeros[complex64](t, stream, 8), zeros[float32](t, stream, 14)}}
	apitest.Check[complexPlan](t, nil, options)
	apitest.Check[realPlan](t, nil, options)
}

func TestGPUFFT(t *testing.T) {
	needLibrary(t, loader.CUFFT)
	stream := coretest.Stream(t)
	openComplex := func() *complexPlan { return coretest.Keep(fft.NewPlan[complex64](stream, []int{8}, nil))(t) }
	openReal := func() *realPlan { return coretest.Keep(fft.NewRealPlan[float32, complex64](stream, []int{14}, nil))(t) }
	options := apitest.Options{Args: []any{stream, zeros[complex64](t, stream, 8), zeros[float32](t, stream, 14)}}
	apitest.Check(t, openComplex, options)
	apitest.Check(t, openReal, options)

	plan := openComplex()
	call[complex64]{[]int{8, 8}, func(s *core.Stream, b complexes) error { return plan.Forward(s, b[0], b[1]) }}.checkArguments(t)
}
