package graph_test

import (
	"context"
	_ "embed"
	"iter"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestMain(m *testing.M) { gputest.Main(m) }

//go:embed testdata/kernels.cu
var kernelSource string

var kernelCode = sync.OnceValues(func() (*core.ObjectCode, error) {
	return jit.Compile(context.Background(), kernelSource, nil)
})

var one = core.Grid1D(1, 1)

// must returns a function that fails the test on an error, and otherwise gives the value.
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func all[T any](seq iter.Seq[T], err error) func(testing.TB) []T {
	return must(slices.Collect(seq), err)
}

// only returns the one node of type N in g.
func only[N graph.Node](t testing.TB, g *graph.Graph) N {
	t.Helper()
	var found []N
	for _, n := range all(g.Nodes())(t) {
		if typed, ok := n.(N); ok {
			found = append(found, typed)
		}
	}
	require.Len(t, found, 1, "nodes of type %T", *new(N))
	return found[0]
}

// rig is a stream and a library of kernels, on a GPU or on the stand-in.
type rig struct {
	t       *testing.T
	dev     *core.Device
	stream  *core.Stream
	code    *core.ObjectCode
	lib     *core.Library
	kernels map[string]*core.Kernel
}

func newRig(t *testing.T, code *core.ObjectCode) *rig {
	t.Helper()
	return &rig{t, coretest.Device(t), coretest.Stream(t), code, coretest.Keep(core.Load(code))(t), map[string]*core.Kernel{}}
}

func onGPU(t *testing.T) *rig {
	t.Helper()
	coretest.Device(t)
	return newRig(t, must(kernelCode())(t))
}

func (r *rig) kernel(name string) *core.Kernel {
	r.t.Helper()
	if r.kernels[name] == nil {
		r.kernels[name] = gputest.KernelOf(r.t, r.lib, name)
	}
	return r.kernels[name]
}

// call is the work of one thread of a kernel.
func (r *rig) call(name string, args ...any) graph.KernelParams {
	r.t.Helper()
	return graph.KernelParams{Kernel: r.kernel(name), Config: one, Args: args}
}

// digit is a capture's function that appends d to x.
func (r *rig) digit(x *core.Buffer[uint32], d uint32) func(*graph.Builder) error {
	kernel := r.kernel("digit")
	return func(b *graph.Builder) error { return kernel.Launch(b.Stream(), one, x, d) }
}

func (r *rig) buffer(values ...uint32) *core.Buffer[uint32] {
	r.t.Helper()
	return coretest.Keep(core.Upload(r.stream, values))(r.t)
}

func (r *rig) event(options *core.EventOptions) *core.Event {
	r.t.Helper()
	return coretest.Keep(r.dev.NewEvent(options))(r.t)
}

func (r *rig) graph() *graph.Graph {
	r.t.Helper()
	return coretest.Keep(graph.New(r.dev))(r.t)
}

func (r *rig) capture(record func(*graph.Builder) error) *graph.Graph {
	r.t.Helper()
	return coretest.Keep(graph.Capture(r.stream, record, nil))(r.t)
}

func (r *rig) instantiate(g *graph.Graph) *graph.Exec {
	r.t.Helper()
	return coretest.Keep(g.Instantiate(nil))(r.t)
}

func (r *rig) launch(exec *graph.Exec, times int) {
	r.t.Helper()
	for range times {
		require.NoError(r.t, exec.Launch(r.stream))
	}
	gputest.Sync(r.t, r.stream)
}

// run launches g once.
func (r *rig) run(g *graph.Graph) {
	r.t.Helper()
	exec := r.instantiate(g)
	r.launch(exec, 1)
	require.NoError(r.t, exec.Close())
}

func (r *rig) read(x core.Memory) []uint32 {
	r.t.Helper()
	return coretest.Download(r.t, r.stream, must(core.Reinterpret[uint32](x))(r.t))
}

// take returns the first element of x, and zeroes x.
func (r *rig) take(x *core.Buffer[uint32]) uint32 {
	r.t.Helper()
	value := r.read(x)[0]
	require.NoError(r.t, x.Fill(r.stream, 0))
	return value
}

// watched is a buffer that says when it has been let go.
type watched struct {
	*core.Buffer[uint32]
	memory *core.Buffer[uint32]
	freed  chan struct{}
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }

func (r *rig) watched(values ...uint32) *watched {
	r.t.Helper()
	w := &watched{memory: must(core.Upload(r.stream, values))(r.t), freed: make(chan struct{})}
	gputest.Sync(r.t, r.stream)
	w.Buffer = coretest.Keep(core.Borrow[uint32](w.memory.Ptr(), len(values), &core.BorrowOptions{
		Placement: w.memory.Placement(),
		Owner:     closerFunc(func() error { defer close(w.freed); return w.memory.Close() }),
	}))(r.t)
	return w
}

func (w *watched) assertKept(t *testing.T, when string) {
	t.Helper()
	testenv.AwaitBlocked(t)
	select {
	case <-w.freed:
		assert.Fail(t, "the buffer was freed too early", when)
	default:
	}
}

func (w *watched) assertFreed(t *testing.T, when string) {
	t.Helper()
	select {
	case <-w.freed:
	case <-time.After(5 * time.Second):
		assert.Fail(t, "the buffer was not freed", when)
	}
}
