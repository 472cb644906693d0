package core_test

import (
	"context"
	_ "embed"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/testing/gputest"
)

func TestMain(m *testing.M) { gputest.Main(m) }

//go:embed testdata/kernels.cu
var kernelSource string

var kernelCode = sync.OnceValues(func() (*core.ObjectCode, error) {
	return jit.Compile(context.Background(), kernelSource, nil)
})

// gpuLibrary loads a fresh copy of testdata/kernels.cu.
func gpuLibrary(t *testing.T) *core.Library {
	t.Helper()
	coretest.Device(t)
	code, err := kernelCode()
	require.NoError(t, err)
	return coretest.Keep(core.Load(code))(t)
}

func gpuKernel(t *testing.T, name string) *core.Kernel {
	t.Helper()
	return gputest.KernelOf(t, gpuLibrary(t), name)
}

func gpuZeros[T any](t *testing.T, stream *core.Stream, n int) *core.Buffer[T] {
	t.Helper()
	return coretest.Keep(core.Upload(stream, make([]T, n)))(t)
}

func gpuContext(t *testing.T) *core.Context {
	t.Helper()
	c, err := coretest.Device(t).Context()
	require.NoError(t, err)
	return c
}

var oneThread = core.Grid1D(1, 1)
