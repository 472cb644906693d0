package tensor_test

import (
	"encoding/binary"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/apitest"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

var onHost = &core.BorrowOptions{Placement: core.Placement{Kind: core.HostMemory}}

func TestDTypeOf(t *testing.T) {
	type celsius float32
	for want, got := range map[string]tensor.DType{
		"bool": tensor.DTypeOf[bool](), "uint8": tensor.DTypeOf[byte](), "int64": tensor.DTypeOf[int](),
		"uint64": tensor.DTypeOf[cuda.DevicePtr](), "float32": tensor.DTypeOf[celsius](),
		"float16": tensor.DTypeOf[core.Float16](), "bfloat16": tensor.DTypeOf[core.BFloat16](),
		"complex128": tensor.DTypeOf[complex128](), "opaque[12]": tensor.DTypeOf[[3]float32](),
		"opaque[2]": tensor.DTypeOf[struct{ A uint16 }](), "DType(0)": tensor.DTypeOf[string](),
	} {
		assert.Equal(t, want, got.String())
	}
	assert.Equal(t, 16, tensor.Complex128.Size())
	for _, invalid := range []tensor.DType{0, 99, tensor.Opaque(0), tensor.Opaque(-4), tensor.Opaque(1 << 32)} {
		assert.Zero(t, invalid.Size())
	}
}

func TestAccessors(t *testing.T) {
	base := hostView(t, 4, 6)
	v := must(must(base.Step(0, -1)).Slice(1, 1, 3))
	assert.Equal(t, "[4 2]int32 with strides [-6 1] in host memory", v.String())
	assert.Equal(t, tensor.Layout{DType: tensor.Int32, Shape: []int{4, 2}, Strides: []int{-6, 1}, Offset: 18}, v.Layout())
	assert.Equal(t, base.Ptr()+19*4, v.Ptr())
	assert.Equal(t, base.Ptr()+4, v.AsBytes().Ptr())
	assert.Equal(t, 20*4, v.AsBytes().Len())
	assert.Equal(t, read[int32](t, nil, v), read[int32](t, nil, must(tensor.New(v, v.Layout()))))
	v.Shape()[0], v.Strides()[0] = 9, 9
	assert.Equal(t, 8, v.Len())

	order := func(v *tensor.View, err error) [2]bool { return [2]bool{must(v, err).Contiguous(), v.ColumnMajor()} }
	assert.Equal(t, [2]bool{true, false}, order(base, nil))
	assert.Equal(t, [2]bool{false, true}, order(base.Permute(1, 0)))
	assert.Equal(t, [2]bool{true, true}, order(base.Slice(0, 2, 3)))
	assert.Equal(t, [2]bool{true, true}, order(v.Slice(0, 2, 2)))
	assert.Equal(t, [2]bool{false, false}, order(v, nil))
	assert.True(t, must(tensor.New(must(base.AsReadOnly()), base.Layout())).ReadOnly())
}

func TestLayoutsAreChecked(t *testing.T) {
	memory := hostView(t, 24)
	const huge = math.MaxInt
	for _, c := range []struct {
		shape, strides []int
		offset         int
		want           string
	}{
		{[]int{4, 6}, nil, 0, ""},
		{nil, nil, 23, ""},
		{[]int{24}, []int{-1}, 23, ""},
		{[]int{1 << 40, 24}, []int{0, 1}, 0, ""},
		{[]int{0, 1000}, nil, 24, ""},
		{slices.Repeat([]int{1}, 64), nil, 0, ""},
		{slices.Repeat([]int{1}, 65), nil, 0, "0 to 64 axes"},
		{[]int{25}, nil, 0, "outside memory of 96 bytes"},
		{nil, nil, 24, "outside"},
		{[]int{24}, []int{-1}, 22, "outside"},
		{[]int{0}, nil, 25, "outside"},
		{[]int{2}, nil, -1, "outside"},
		{[]int{2}, nil, huge / 4, "outside"},
		{[]int{2}, nil, huge, "overflows"},
		{[]int{2, -3}, nil, 0, "negative"},
		{[]int{2, 3}, []int{1}, 0, "1 strides for 2 axes"},
		{[]int{1 << 32, 1 << 32}, []int{0, 0}, 0, "overflows"},
		{[]int{0, 1 << 32, 1 << 32}, nil, 0, "overflows"},
		{[]int{5}, []int{1 << 60}, 0, "overflow"},
		{[]int{2}, []int{math.MinInt}, 0, "overflow"},
		{[]int{2, 2}, []int{1 << 60, -1 << 60}, 0, "overflow"},
	} {
		err := errorOf(tensor.New(memory, tensor.Layout{DType: tensor.Int32, Shape: c.shape, Strides: c.strides, Offset: c.offset}))
		if c.want == "" {
			assert.NoError(t, err, "%+v", c)
		} else {
			assert.ErrorContains(t, err, c.want, "%+v", c)
		}
	}
	assert.ErrorContains(t, errorOf(tensor.New(memory, tensor.Layout{})), "not an element type")
	assert.ErrorContains(t, errorOf(tensor.New(must(memory.AsBytes().Slice(2, 10)), tensor.Layout{DType: tensor.Int32})), "not a multiple of 4")
	assert.ErrorIs(t, errorOf(tensor.New(nil, memory.Layout())), core.ErrClosed)
	assert.ErrorIs(t, errorOf(tensor.Of[int32](nil)), core.ErrClosed)
	assert.ErrorContains(t, errorOf(tensor.FromSlice([]string{"a"})), "Go pointer")
	assert.ErrorContains(t, errorOf(tensor.FromSlice(make([]int8, 7), 2, -1)), "do not fill")
}

func FuzzLayout(f *testing.F) {
	f.Add(4, 6, 6, 1, 0)
	f.Add(4, 6, -6, 1, 18)
	f.Add(2, 2, math.MaxInt/4, math.MinInt/4, 1)
	f.Add(0, math.MaxInt, 1, 1, 0)
	memory := hostView(f, 24)
	f.Fuzz(func(t *testing.T, rows, columns, rowStride, columnStride, offset int) {
		layout := tensor.Layout{DType: tensor.Int32, Shape: []int{rows, columns}, Strides: []int{rowStride, columnStride}, Offset: offset}
		if v, err := tensor.New(memory, layout); err == nil && max(rows, columns) < 100 {
			assert.Equal(t, positions(layout), read[int32](t, nil, v))
		}
	})
}

func TestWrap(t *testing.T) {
	base := hostView(t, 24)
	backwards := tensor.Layout{DType: tensor.Int32, Shape: []int{3}, Strides: []int{-2}, Offset: -1}
	v := coretest.Keep(tensor.Borrow(base.Ptr()+40, backwards, onHost))(t)
	assert.Equal(t, []int32{9, 7, 5}, read[int32](t, nil, v))
	assert.Zero(t, coretest.Keep(tensor.Borrow(0, tensor.Layout{DType: tensor.Int32, Shape: []int{3, 0}}, onHost))(t).Len())

	var owner releases
	options := &core.BorrowOptions{Owner: &owner, Placement: base.Placement()}
	assert.ErrorContains(t, errorOf(tensor.Borrow(0, backwards, options)), "null")
	assert.ErrorContains(t, errorOf(tensor.Borrow(8, backwards, options)), "address space")
	assert.ErrorContains(t, errorOf(tensor.Borrow(math.MaxUint64-7, base.Layout(), options)), "address space")
	assert.ErrorContains(t, errorOf(tensor.Borrow(base.Ptr()+41, backwards, options)), "multiple of 4")
	assert.Zero(t, owner.Load())
}

func TestOwnership(t *testing.T) {
	owner, released := watched(hostView(t, 4, 6))
	row := must(owner.Index(0, 1))
	require.NoError(t, row.Close())
	kept := must(row.Retain())
	require.NoError(t, owner.Close())
	assert.ErrorIs(t, errorOf(row.Squeeze()), core.ErrClosed)
	assert.ErrorIs(t, tensor.CopyToHost(nil, make([]int32, 6), row), core.ErrClosed)
	assert.Zero(t, row.Ptr())
	assert.Zero(t, released.Load())

	runtime.GC()
	assert.Equal(t, []int32{6, 7, 8, 9, 10, 11}, read[int32](t, nil, kept))
	require.NoError(t, kept.Close())
	require.NoError(t, kept.Close())
	assert.EqualValues(t, 1, released.Load())
}

func TestUnusableReceivers(t *testing.T) {
	apitest.Check(t, func() *tensor.View { return must(tensor.FromSlice(count[int32](4), 4, 1)) },
		apitest.Options{Args: []any{1, tensor.Float32}, Skip: []string{"ToDLPack", "ToLegacyDLPack"}})
	closed := must(tensor.FromSlice(count[int32](4)))
	require.NoError(t, closed.Close())
	for _, v := range []*tensor.View{nil, {}, closed} {
		assert.ErrorIs(t, errorOf(v.ToDLPack(nil)), core.ErrClosed)
		assert.ErrorIs(t, errorOf(v.ToLegacyDLPack(nil)), core.ErrClosed)
	}
	apitest.Check[tensor.DLManagedTensor](t, nil, apitest.Options{})
	apitest.Check[tensor.DLManagedTensorVersioned](t, nil, apitest.Options{})
	apitest.Check[tensor.DLPackExchangeAPI](t, nil, apitest.Options{Args: []any{tensor.Int8}})
	apitest.Check[tensor.ArrayInterface](t, nil, apitest.Options{Succeeds: []string{"MarshalJSON"}})
}

var sink *tensor.View

func TestAViewTakesOneAllocation(t *testing.T) {
	v := hostView(t, 2, 3, 4)
	permuted := must(v.Permute(2, 0, 1))
	for name, derive := range map[string]func(){
		"Slice":     func() { sink, _ = v.Slice(1, 1, 2) },
		"Step":      func() { sink, _ = v.Step(1, -2) },
		"Index":     func() { sink, _ = v.Index(1, 1) },
		"Permute":   func() { sink, _ = v.Permute(2, 0, 1) },
		"Reshape":   func() { sink, _ = permuted.Reshape(2, 2, -1) },
		"Squeeze":   func() { sink, _ = v.Squeeze() },
		"Unsqueeze": func() { sink, _ = v.Unsqueeze(1) },
		"Broadcast": func() { sink, _ = v.Broadcast(5, 2, 3, 4) },
	} {
		assert.Equal(t, 1.0, testing.AllocsPerRun(100, derive), name)
		assert.NotNil(t, sink, name)
	}
}

func BenchmarkSlice(b *testing.B) {
	v := hostView(b, 2, 3, 4)
	for b.Loop() {
		sink, _ = v.Slice(1, 1, 2)
	}
}

func TestViewIsAPointerArgument(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	stream := coretest.Stream(t)
	base := deviceView(t, stream, 4, 6)
	require.NoError(t, declared(t, 8).Launch(stream, core.Grid1D(1, 1), must(base.Step(0, -1))))
	assert.EqualValues(t, base.Ptr()+18*4, binary.LittleEndian.Uint64(d.Launches()[0].Args[0]))
}

// declared returns a kernel for the stand-in with parameters of the given sizes.
func declared(t *testing.T, sizes ...int) *core.Kernel {
	lib := coretest.Keep(core.Load(must(core.NewObjectCode(standin.PTX(standin.Entry("k", sizes...))))))(t)
	return gputest.KernelOf(t, lib, "k")
}

func TestGPUViewAsArgument(t *testing.T) {
	stream := coretest.Stream(t)
	kernel := coretest.Kernel(t, `extern "C" __global__ void mark(int *p, long long down, long long across) {
		p[threadIdx.y * down + threadIdx.x * across] = -(int)(10 * threadIdx.y + threadIdx.x) - 1;
	}`, "mark")
	base := deviceView(t, stream, 3, 4)
	v := must(must(must(base.Permute(1, 0)).Step(0, -2)).Slice(1, 1, 3))
	require.NoError(t, kernel.Launch(stream, core.Grid2D(2, 2, 2, 2), v, int64(v.Strides()[0]), int64(v.Strides()[1])))
	assert.Equal(t, []int32{0, 1, 2, 3, 4, -11, 6, -1, 8, -12, 10, -2}, read[int32](t, stream, base))
}
