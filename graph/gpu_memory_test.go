package graph_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

const scratchBytes = 4 << 20

// assertNoGraphMemory checks that every allocation of a graph has been freed.
func (r *rig) assertNoGraphMemory() {
	r.t.Helper()
	require.NoError(r.t, r.dev.Sync(r.t.Context()))
	require.NoError(r.t, graph.MemoryOf(r.dev).Trim())
	assert.Zero(r.t, must(graph.MemoryOf(r.dev).Usage())(r.t).Reserved)
}

func TestGPUCaptureAllocatesAndFrees(t *testing.T) {
	if !testenv.Isolate(t) {
		return
	}
	r := onGPU(t)
	total, resource := r.buffer(0), graph.MemoryOf(r.dev)
	_, err := core.AllocFrom[uint32](r.stream, resource, 1)
	assert.ErrorContains(t, err, "being captured")
	g := r.capture(func(b *graph.Builder) error {
		scratch := must(core.AllocFrom[uint32](r.stream, resource, scratchBytes/4))(t)
		return errors.Join(
			scratch.Fill(r.stream, 4),
			b.If(must(b.NewCondition(1))(t), r.digit(scratch, 2)),
			r.kernel("mix").Launch(r.stream, one, total, scratch, uint32(1)),
			scratch.Close())
	})
	alloc := only[graph.AllocNode](t, g)
	assert.Equal(t, graph.AllocParams{Size: scratchBytes, Placement: resource.Placement()}, must(alloc.Params())(t))
	assert.Equal(t, must(alloc.Buffer())(t).Ptr(), must(only[graph.FreeNode](t, g).Buffer())(t).Ptr())
	assert.Equal(t, scratchBytes, must(only[graph.FillNode](t, g).Params())(t).Dst.AsBytes().Len())
	exec := r.instantiate(g)
	r.launch(exec, 3)
	assert.EqualValues(t, 126, r.take(total))

	usage := must(resource.Usage())(t)
	assert.GreaterOrEqual(t, usage.PeakUsed, scratchBytes, "%+v", usage)
	assert.GreaterOrEqual(t, usage.PeakReserved, usage.PeakUsed, "%+v", usage)
	require.NoError(t, errors.Join(exec.Close(), g.Close()))
	r.assertNoGraphMemory()
	require.NoError(t, resource.ResetPeaks())
	assert.Zero(t, must(resource.Usage())(t))
}

func TestGPUCaptureLeavesAllocation(t *testing.T) {
	if !testenv.Isolate(t) {
		return
	}
	r := onGPU(t)
	var result *core.Buffer[uint32]
	record := func(b *graph.Builder) error {
		result = must(core.Alloc[uint32](r.stream, 1))(t)
		return errors.Join(result.Fill(r.stream, 4), r.digit(result, 2)(b))
	}

	g := r.capture(record)
	assert.NoError(t, errors.Join(g.Close(), result.Close()), "never launched")

	g = r.capture(record)
	exec := r.instantiate(g)
	r.launch(exec, 1)
	assert.ErrorContains(t, exec.Launch(r.stream), "AutoFree")
	_, err := g.Instantiate(nil)
	assert.ErrorContains(t, err, "one executable at a time")
	require.NoError(t, errors.Join(exec.Close(), g.Close()))
	assert.Equal(t, []uint32{42}, r.read(result), "after the graph is closed")
	assert.NoError(t, result.Close())

	g = r.capture(record)
	exec = coretest.Keep(g.Instantiate(&graph.InstantiateOptions{AutoFree: true}))(t)
	require.NoError(t, result.Close())
	r.launch(exec, 3)
	assert.Equal(t, []uint32{42}, r.read(must(only[graph.AllocNode](t, g).Buffer())(t)), "after the buffer is closed")
	require.NoError(t, errors.Join(exec.Close(), g.Close()))
	r.assertNoGraphMemory()
}

func TestGPUAllocNodes(t *testing.T) {
	for _, kind := range []core.MemoryKind{core.DeviceMemory, core.PinnedMemory, core.ManagedMemory} {
		t.Run(kind.String(), func(t *testing.T) {
			if !testenv.Isolate(t) {
				return
			}
			r := onGPU(t)
			out, g := r.buffer(0), r.graph()
			alloc, err := g.AddAlloc(graph.AllocParams{Size: 4, Placement: core.Placement{Kind: kind}})
			if kind != core.DeviceMemory && (errors.Is(err, errors.ErrUnsupported) || errors.Is(err, cuda.ErrNotSupported) || errors.Is(err, cuda.ErrInvalidValue)) {
				testenv.Unsupported(t, "this driver has no %v memory in graphs: %v", kind, err)
			}
			require.NoError(t, err)
			assert.Equal(t, kind, must(alloc.Params())(t).Placement.Kind)
			scratch := must(alloc.Buffer())(t)
			fill := must(g.AddFill(graph.FillParams{Dst: scratch, Value: 4, ElementSize: 4}, alloc))(t)
			copied := must(g.AddCopy(graph.CopyParams{Dst: out, Src: scratch}, must(g.AddKernel(r.call("digit", scratch, uint32(2)), fill))(t)))(t)
			must(g.AddFree(scratch, copied))(t)
			r.launch(r.instantiate(g), 2)
			assert.EqualValues(t, 42, r.take(out))

			_, err = g.AddFree(scratch, copied)
			assert.ErrorContains(t, err, "only once")
			_, err = g.Clone()
			assert.ErrorIs(t, err, errors.ErrUnsupported)
			assert.ErrorContains(t, fill.Destroy(), "allocates or frees")
		})
	}
}

func TestGPUAllocationOutlivesLaunch(t *testing.T) {
	for _, freer := range []string{"never launched", "close", "another graph"} {
		t.Run(freer, func(t *testing.T) {
			if !testenv.Isolate(t) {
				return
			}
			core.SetWarningHandler(func(err error) { t.Error("warning:", err) })
			r := onGPU(t)
			g, freeing := r.graph(), r.graph()
			alloc := must(g.AddAlloc(graph.AllocParams{Size: 4}))(t)
			memory := must(alloc.Buffer())(t)
			must(g.AddFill(graph.FillParams{Dst: memory, Value: 7, ElementSize: 4}, alloc))(t)
			if freer != "never launched" {
				r.run(g)
				assert.Equal(t, []uint32{7}, r.read(memory))
			}
			if freer == "another graph" {
				must(freeing.AddFree(memory))(t)
				r.run(freeing)
			}
			require.NoError(t, errors.Join(g.Close(), freeing.Close()))
			assert.Zero(t, memory.Ptr())
			r.assertNoGraphMemory()
		})
	}
}
