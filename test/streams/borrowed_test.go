package streams

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/core/texture"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestGPUClosingBorrowedMemory(t *testing.T)     { borrowedScenarios.onGPU(t) }
func TestStandInClosingBorrowedMemory(t *testing.T) { borrowedScenarios.onStandIn(t) }

// waitsFor checks that call returns only after resume.
func (r *rig) waitsFor(resume func(), call func() error) {
	r.t.Helper()
	var returned atomic.Bool
	result := make(chan error, 1)
	go func() {
		err := call()
		returned.Store(true)
		result <- err
	}()
	testenv.AwaitBlocked(r.t)
	assert.False(r.t, returned.Load(), "the call did not wait")
	resume()
	r.ok(<-result)
}

var borrowedScenarios = scenarios{
	"APinnedSliceAfterAGraph": func(r *rig) {
		host, x := make([]uint32, 1), r.upload(r.a, 7)
		pinned := must(memory.Pin(r.a, host, nil))(r.t)
		g := must(graph.Capture(r.a, func(*graph.Builder) error { return pinned.CopyFrom(r.a, x) }, nil))(r.t)
		exec := must(g.Instantiate(&graph.InstantiateOptions{Upload: r.a}))(r.t)
		resume := r.pause(r.a)
		r.ok(exec.Launch(r.a), exec.Close(), g.Close())
		r.waitsFor(resume, pinned.Close)
		assert.Equal(r.t, []uint32{7}, host)
	},
	"AnImportAfterATexture": func(r *rig) {
		pool, err := memory.NewDevicePool(r.dev, &memory.PoolOptions{Shareable: true})
		if errors.Is(err, errors.ErrUnsupported) && r.fake == nil {
			r.t.Skip(err)
		}
		x, out := coretest.Keep(core.AllocFrom[uint32](r.a, coretest.Keep(pool, err)(r.t), 1))(r.t), r.upload(r.b, 0)
		imported := must(memory.ImportBuffer[uint32](r.a, coretest.Keep(memory.ExportBuffer(x))(r.t)))(r.t)
		sampled := must(texture.New(texture.Linear[uint32]{Buffer: imported}, nil))(r.t)
		resume := r.pause(r.b)
		op := must(r.b.Begin())(r.t)
		op.Use(sampled)
		err = op.Do(func(cuda.Stream) error { return out.Fill(r.b, 1) })
		op.End()
		r.ok(err, sampled.Close())
		r.waitsFor(resume, imported.Close)
	},
	"ATensorWithNoOwner": func(r *rig) {
		lent := must(must(tensor.Of(r.upload(r.a, 1)))(r.t).DLTensor())(r.t)
		r.sync(r.a)
		view := must(tensor.FromDLTensor(&lent, &tensor.Streams{Consumer: r.b}))(r.t)
		r.sync(r.b)
		resume := r.pause(r.b)
		r.ok(r.b.Do(func(s cuda.Stream) error { return cuda.MemsetD32Async(view.Ptr(), 2, 1, s) }))
		r.waitsFor(resume, view.Close)
	},
	"InADoThatUsesIt": func(r *rig) {
		pinned := must(memory.Pin(r.a, make([]uint32, 1), nil))(r.t)
		r.returns(func() { assert.NoError(r.t, r.b.Do(func(cuda.Stream) error { return pinned.Close() }, pinned)) })
	},
}
