package sweep

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/internal/testing/apitest"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

// A call is a function, and the lengths of the buffers that it is to be given.
type call[T any] struct {
	lengths []int
	run     func(s *core.Stream, b []*core.Buffer[T]) error
}

type calls[T any] map[string]call[T]

func zeros[T any](t *testing.T, stream *core.Stream, n int) *core.Buffer[T] {
	return coretest.Keep(core.Upload(stream, make([]T, n)))(t)
}

// prepare returns a stream and the buffers for c.
func (c call[T]) prepare(t *testing.T) (stream *core.Stream, buffers []*core.Buffer[T]) {
	stream = coretest.Stream(t)
	for _, n := range c.lengths {
		buffers = append(buffers, zeros[T](t, stream, n))
	}
	return stream, buffers
}

// failEach fails each of the driver calls that c makes.
func (c call[T]) failEach(t *testing.T, d *standin.Driver, absorbed ...string) {
	stream, buffers := c.prepare(t)
	d.FailEach(func() error { return c.run(stream, buffers) }, absorbed...)
}

// checkArguments tries the stream and each buffer as nil, zero, closed and closing.
func (c call[T]) checkArguments(t *testing.T) {
	stream, buffers := c.prepare(t)
	apitest.CheckArgument(t, "the stream", func() *core.Stream { return coretest.Stream(t) },
		func(s *core.Stream) error { return c.run(s, buffers) })
	for i, n := range c.lengths {
		apitest.CheckArgument(t, fmt.Sprint("buffer ", i), func() *core.Buffer[T] { return zeros[T](t, stream, n) },
			func(b *core.Buffer[T]) error { return c.run(stream, slices.Replace(slices.Clone(buffers), i, i+1, b)) })
	}
	require.NoError(t, stream.Device().Sync(t.Context()))
}

// each runs a subtest for each call.
func (all calls[T]) each(t *testing.T, test func(*testing.T, call[T])) {
	for name, c := range all {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
}

// inFallback is a call whose failure is dropped with that of a cubin, which the
// stand-in refuses, when the PTX then loads.
const inFallback = "cuThreadExchangeStreamCaptureMode"
