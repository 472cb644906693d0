package graph_test

import (
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

// script runs steps until one fails, and then closes what they made.
type script struct {
	err     error
	closers []io.Closer
}

func (s *script) do(step func() error) {
	if s.err == nil {
		s.err = step()
	}
}

func got[T any](s *script, step func() (T, error)) (value T) {
	s.do(func() (err error) {
		if value, err = step(); err == nil {
			if closer, ok := any(value).(io.Closer); ok {
				s.closers = append(s.closers, closer)
			}
		}
		return err
	})
	return value
}

func (s *script) finish() error {
	for _, closer := range s.closers {
		s.err = errors.Join(s.err, closer.Close())
	}
	return s.err
}

func TestEachCallFailingInExplicitGraph(t *testing.T) {
	r, d := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	x, y, event := r.buffer(0), r.buffer(0), r.event(nil)
	plain, clustered := r.call("digit", x, uint32(1)), r.call("digit", y, uint32(2))
	clustered.Config.Cluster.X = 2
	inner := r.kernelGraph(false, plain)
	d.FailEach(func() error {
		s := new(script)
		g := got(s, func() (*graph.Graph, error) { return graph.New(r.dev) })
		kernel := got(s, func() (graph.KernelNode, error) { return g.AddKernel(clustered) })
		child := got(s, func() (graph.ChildNode, error) { return g.AddChild(inner, kernel) })
		record := got(s, func() (graph.RecordNode, error) { return g.AddRecord(event, child) })
		got(s, func() (graph.CallbackNode, error) { return g.AddCallback(graph.CallbackParams{Func: func() {}}) })
		s.do(func() error { return kernel.SetParams(plain) })
		s.do(func() error { return child.SetChild(inner) })
		s.do(func() error { return g.RemoveEdge(graph.Edge{From: child, To: record}) })
		s.do(func() error { return second(g.Edges()) })
		got(s, kernel.Params)
		clone := got(s, g.Clone)
		exec := got(s, func() (*graph.Exec, error) { return g.Instantiate(&graph.InstantiateOptions{Upload: r.stream}) })
		s.do(func() error { return exec.SetChild(child, inner) })
		s.do(func() error { return exec.Update(clone) })
		s.do(func() error { return exec.Launch(r.stream) })
		s.do(func() error { return r.stream.Sync(t.Context()) })
		s.do(record.Destroy)
		alloc := got(s, func() (graph.AllocNode, error) { return g.AddAlloc(graph.AllocParams{Size: 4}) })
		got(s, alloc.Buffer)
		c := got(s, func() (*graph.Condition, error) { return g.NewCondition(1) })
		got(s, func() (graph.IfNode, error) { return g.AddIf(c) })
		return s.finish()
	}, "cuStreamQuery", "cuEventQuery", "cuEventDestroy") // the wait to let go is made another way
}

func TestEachCallFailingInCapture(t *testing.T) {
	r, d := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	x, forked, other := r.buffer(0), r.event(nil), coretest.Stream(t)
	inner := r.capture(r.digit(x, 1))
	d.FailEach(func() error {
		g, err := graph.Capture(r.stream, func(b *graph.Builder) error {
			s := new(script)
			scratch := got(s, func() (*core.Buffer[uint32], error) { return core.Alloc[uint32](r.stream, 1) })
			s.do(func() error { return r.stream.Record(forked) })
			s.do(func() error { return other.Wait(forked) })
			s.do(func() error { return r.digit(x, 2)(b.On(other)) })
			s.do(func() error { return r.digit(scratch, 3)(b) })
			s.do(func() error { return b.AddChild(inner) })
			s.do(func() error { return r.stream.Callback(func() {}) })
			return s.finish()
		}, &graph.CaptureOptions{Mode: graph.Global})
		assert.False(t, r.stream.Capturing())
		return errors.Join(err, g.Close())
	})
}

func TestFailedBodySpoilsCapture(t *testing.T) {
	r, d := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	x := r.buffer(0)
	r.kernel("digit")
	failure := errors.New("no")
	cases := map[string]struct {
		call string
		body func(*graph.Builder) error
		want string
	}{
		"error":        {body: func(*graph.Builder) error { return failure }, want: "no"},
		"panic":        {body: func(*graph.Builder) error { panic(failure) }, want: "did not return"},
		"outer stream": {body: func(*graph.Builder) error { return x.Fill(r.stream, 1) }, want: "the Stream of the body's Builder"},
		"no stream":    {call: "cuStreamCreateWithPriority", want: "cuStreamCreateWithPriority"},
		"no capture":   {call: "cuStreamBeginCaptureToGraph", want: "cuStreamBeginCaptureToGraph"},
		"no edge":      {call: "cuStreamUpdateCaptureDependencies", want: "cuStreamUpdateCaptureDependencies"},
	}
	for name, c := range cases {
		before := d.Live()
		if c.call != "" {
			d.Fail(c.call, standin.Injected)
			c.body = r.digit(x, 1)
		}
		_, err := graph.Capture(r.stream, func(b *graph.Builder) error {
			defer func() { _ = recover() }()
			assert.Error(t, b.If(must(b.NewCondition(1))(t), c.body), name)
			return nil // as if nothing had happened
		}, nil)
		assert.ErrorContains(t, err, c.want, name)
		assert.Empty(t, d.Leaks(before), name)
	}
}

func TestInvalidatedCapture(t *testing.T) {
	r, d := onStandin(t, standin.Options{})
	if r == nil {
		return
	}
	w := r.watched(0)
	_, err := graph.Capture(r.stream, func(b *graph.Builder) error {
		require.NoError(t, errors.Join(r.digit(w.Buffer, 1)(b), w.Close()))
		assert.Error(t, r.stream.Do(cuda.StreamSynchronize))
		return nil
	}, nil)
	assert.ErrorIs(t, err, cuda.ErrStreamCaptureInvalidated)
	assert.Zero(t, d.Count("cuGraphDestroy"), "the driver has destroyed the graph")
	w.assertFreed(t, "after the capture")
}

func TestInvalidatedBodyIsNeverEnded(t *testing.T) {
	r, d := onStandin(t, standin.Options{Env: []string{gputest.MayLeak}})
	if r == nil {
		return
	}
	_, err := graph.Capture(r.stream, func(b *graph.Builder) error {
		return b.If(must(b.NewCondition(1))(t), func(b *graph.Builder) error { return b.Stream().Do(cuda.StreamSynchronize) })
	}, nil)
	assert.ErrorIs(t, err, cuda.ErrStreamCaptureInvalidated)
	life.Collect(t.Context())
	assert.Equal(t, []int{1, 0, 0}, []int{d.Count("cuStreamEndCapture"), d.Count("cuStreamDestroy"), d.Count("cuGraphDestroy")})
	r.run(r.capture(r.digit(r.buffer(0), 1)))
	assert.Equal(t, "1", digits(d))
}
