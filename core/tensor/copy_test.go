package tensor_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

// checkCopy reads and writes a layout over flat, a view of one axis, and checks
// every element of that.
func checkCopy(t *testing.T, stream *core.Stream, flat *tensor.View, layout tensor.Layout) {
	t.Helper()
	layout.DType = tensor.Int32
	want := count[int32](flat.Len())
	require.NoError(t, tensor.CopyFromHost(stream, flat, want))
	v, where := must(tensor.New(flat, layout)), positions(layout)
	assert.True(t, slices.Equal(where, read[int32](t, stream, v)), "reading %v", v)
	if !distinct(where) {
		return
	}
	values := make([]int32, len(where))
	for i, position := range where {
		values[i] = -1 - int32(i)
		want[position] = values[i]
	}
	require.NoError(t, tensor.CopyFromHost(stream, v, values), "%v", v)
	clear(values)
	assert.True(t, slices.Equal(want, read[int32](t, stream, flat)), "writing %v", v)
}

const flatLen = 1 << 18

func checkCopies(t *testing.T, stream *core.Stream, flat *tensor.View, rounds int) {
	for _, layout := range []tensor.Layout{
		{Shape: []int{}, Strides: []int{}, Offset: 7},
		{Shape: []int{3, 0}, Strides: []int{9, 2}},
		{Shape: []int{512, 512}, Strides: []int{1, 512}},
		{Shape: []int{flatLen / 2}, Strides: []int{2}, Offset: 1}, // more rows than 16 bits can count
		{Shape: []int{512}, Strides: []int{512}, Offset: 511},     // the last row ends with the memory
		{Shape: []int{3, 64, 5}, Strides: []int{100, -4096, 1}, Offset: 63 * 4096},
		{Shape: []int{2, 3, 2}, Strides: []int{0, 100000, -7}, Offset: 7},
		{Shape: []int{2, 4, 3}, Strides: []int{200000, 1, 1}}, // sliding windows
		{Shape: []int{2, 3, 2}, Strides: []int{200000, 2, 3}}, // interleaved
	} {
		checkCopy(t, stream, flat, layout)
	}
	r := rand.New(rand.NewPCG(3, 4))
	small := must(flat.Slice(0, 0, 5*4*6*3))
	for range rounds {
		v := wander(r, must(small.Reshape(5, 4, 6, 3)))
		layout := tensor.Layout{Shape: v.Shape(), Strides: v.Strides(), Offset: int(v.Ptr()-flat.Ptr()) / 4}
		checkCopy(t, stream, small, layout)
		if r.IntN(10) == 0 { // too sparse to read whole
			layout.Offset *= 700
			for i := range layout.Strides {
				layout.Strides[i] *= 700
			}
			checkCopy(t, stream, flat, layout)
		}
	}
}

func checkEveryKind(t *testing.T, rounds int) {
	stream := coretest.Stream(t)
	for _, kind := range cudaKinds {
		t.Run(kind.String(), func(t *testing.T) {
			checkCopies(t, stream, must(tensor.Of(allocate[int32](t, stream, kind, flatLen))), rounds)
		})
	}
	bytes := must(tensor.Of(coretest.Keep(core.Upload(stream, count[uint8](15)))(t), 3, 5))
	require.NoError(t, tensor.CopyFromHost(stream, must(bytes.Index(1, 3)), []uint8{100, 101, 102}))
	triples := must(must(must(bytes.Reshape(5, 3)).Reinterpret(tensor.Opaque(3))).Step(0, -2))
	assert.Equal(t, [][3]uint8{{12, 102, 14}, {6, 7, 101}, {0, 1, 2}}, read[[3]uint8](t, stream, triples))
}

func TestCopiesOnTheHost(t *testing.T) { checkCopies(t, nil, hostView(t, flatLen), 300) }

func TestGPUCopies(t *testing.T) { checkEveryKind(t, 40) }

func TestCopiesThroughTheDriver(t *testing.T) {
	if standin.Start(t, standin.Options{NeedContext: true}) != nil {
		checkEveryKind(t, 100)
	}
}

func TestCopiesRespectThePitchLimit(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	d.SetAttribute(0, cuda.DeviceAttributeMaxPitch, 16)
	stream := coretest.Stream(t)
	checkCopy(t, stream, deviceView(t, stream, 100), tensor.Layout{Shape: []int{3, 6}, Strides: []int{20, 1}})
	assert.Equal(t, 3*2, d.Count("cuMemcpy2DAsync"))
}

func TestCopiesTakeFewCalls(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	stream := coretest.Stream(t)
	base := deviceView(t, stream, 100, 3, 50)
	calls := func(v *tensor.View, err error) int {
		d.Forget()
		require.NoError(t, tensor.CopyFromHost(stream, must(v, err), make([]int32, v.Len())))
		return d.Count("cuMemcpy2DAsync")
	}
	assert.Zero(t, calls(base.Permute(2, 0, 1)))
	assert.Equal(t, 1, calls(base.Step(2, 2)))
	assert.Equal(t, 1, calls(base.Slice(2, 1, 9)))
	assert.Equal(t, 2, calls(must(base.Slice(1, 0, 2)).Slice(2, 1, 9)))
}

func TestBytewiseWorkRefusesViewsThatItWouldDamage(t *testing.T) {
	if standin.Start(t, standin.Options{}) == nil {
		return
	}
	stream := coretest.Stream(t)
	dense, other := deviceView(t, stream, 4, 4), deviceView(t, stream, 4, 4)
	g := coretest.Keep(graph.New(stream.Device()))(t)
	batch := func(dst, src core.Memory) error {
		return memory.CopyBatch(stream, []memory.Transfer{{Dst: dst, Src: src}}, nil)
	}
	node := func(dst, src core.Memory) error { return errorOf(g.AddCopy(graph.CopyParams{Dst: dst, Src: src})) }
	transposed, readOnly := must(dense.Permute(1, 0)), must(dense.AsReadOnly())
	for _, transfer := range []func(dst, src core.Memory) error{batch, node} {
		assert.ErrorContains(t, transfer(transposed, other), "not contiguous")
		assert.ErrorContains(t, transfer(other, transposed), "not contiguous")
		assert.ErrorContains(t, transfer(readOnly, other), "read-only")
		assert.NoError(t, transfer(other, readOnly))
		assert.NoError(t, transfer(transposed.AsBytes(), other))
	}
	assert.ErrorContains(t, errorOf(g.AddFill(graph.FillParams{Dst: must(dense.Slice(1, 0, 2))})), "not contiguous")
}

func TestCopiesWaitForTheStream(t *testing.T) {
	if standin.Start(t, standin.Options{Latency: 5 * time.Millisecond}) == nil {
		return
	}
	stream := coretest.Stream(t)
	for _, kind := range cudaKinds {
		buffer := allocate[int32](t, stream, kind, flatLen)
		require.NoError(t, buffer.Fill(stream, 7))
		assert.Equal(t, []int32{7, 7}, read[int32](t, stream, must(must(tensor.Of(buffer)).Step(0, flatLen-1))), "%v", kind)
	}
}

func checkCancelledCopies(t *testing.T, pause func(testing.TB, *core.Stream) (resume func())) {
	stream := coretest.Stream(t)
	for _, kind := range cudaKinds {
		buffer := allocate[int32](t, stream, kind, flatLen)
		require.NoError(t, buffer.Fill(stream, 7))
		dense := must(tensor.Of(buffer))
		for _, v := range []*tensor.View{dense, must(dense.Step(0, 2)), must(dense.Step(0, flatLen-1))} {
			sevens, elements := read[int32](t, stream, v), make([]int32, v.Len()) // the driver loads its copy kernels now
			resume := pause(t, stream)
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
			assert.ErrorIs(t, tensor.CopyToHostContext(ctx, stream, elements, v), context.DeadlineExceeded, "%v", v)
			assert.ErrorIs(t, tensor.CopyFromHostContext(ctx, stream, v, elements), context.DeadlineExceeded, "%v", v)
			cancel()
			resume()
			assert.Equal(t, sevens, read[int32](t, stream, v))
			assert.NotContains(t, elements, int32(7))
		}
	}
	assert.ErrorContains(t, tensor.CopyToHostContext(nil, nil, make([]int32, 1), hostView(t, 1)), "is nil") //nolint:staticcheck // the bad input
}

func TestGPUCancelledCopies(t *testing.T) { checkCancelledCopies(t, gputest.Pause) }

func TestCancelledCopies(t *testing.T) {
	if d := standin.Start(t, standin.Options{}); d != nil {
		checkCancelledCopies(t, func(_ testing.TB, stream *core.Stream) func() {
			d.Pause(stream.Handle())
			return func() { d.Resume(stream.Handle()) }
		})
	}
}

func TestCopyRefusals(t *testing.T) {
	v := hostView(t, 2, 3)
	repeating := must(tensor.New(v, tensor.Layout{DType: tensor.Int32, Shape: []int{6}, Strides: []int{0}}))
	assert.ErrorContains(t, tensor.CopyToHost(nil, make([]float32, 6), v), "float32 and the view of int32")
	assert.ErrorContains(t, tensor.CopyToHost(nil, make([]int32, 5), v), "5 elements")
	assert.ErrorContains(t, tensor.CopyFromHost(nil, must(v.AsReadOnly()), make([]int32, 6)), "read-only")
	assert.ErrorContains(t, tensor.CopyFromHost(nil, repeating, make([]int32, 6)), "repeats")
	assert.ErrorIs(t, tensor.CopyToHost(new(core.Stream), make([]int32, 6), v), core.ErrClosed)
	assert.Equal(t, count[int32](6), read[int32](t, nil, v))
}

func TestCopyFailures(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	stream := coretest.Stream(t)
	v := must(must(deviceView(t, stream, 3, 3, 20000).Step(2, 9000)).Step(0, 2))
	elements := make([]int32, v.Len())
	assert.ErrorIs(t, tensor.CopyToHost(nil, elements, v), core.ErrClosed)
	d.FailEach(func() error {
		return errors.Join(tensor.CopyToHost(stream, elements, v), tensor.CopyFromHost(stream, v, elements))
	})
}

func BenchmarkTransposeOnHost(b *testing.B) {
	v := must(hostView(b, 1000, 1000).Permute(1, 0))
	elements := make([]int32, v.Len())
	b.SetBytes(int64(4 * v.Len()))
	for b.Loop() {
		require.NoError(b, tensor.CopyToHost(nil, elements, v))
	}
}
