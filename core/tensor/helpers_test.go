package tensor_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestMain(m *testing.M) { gputest.Main(m) }

// must is for steps that a test relies on. A failure panics with its cause.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func count[T int32 | uint8 | uint16 | float32 | float64](n int) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = T(i)
	}
	return values
}

// hostView returns a view of the numbers from 0, closed when the test ends.
func hostView(t testing.TB, shape ...int) *tensor.View {
	t.Helper()
	n := 1
	for _, extent := range shape {
		n *= extent
	}
	return coretest.Keep(tensor.FromSlice(count[int32](n), shape...))(t)
}

// deviceView is hostView in the memory of the stream's device.
func deviceView(t testing.TB, stream *core.Stream, shape ...int) *tensor.View {
	t.Helper()
	return must(tensor.Of(coretest.Keep(core.Upload(stream, read[int32](t, nil, hostView(t, shape...))))(t), shape...))
}

func read[T any](t testing.TB, stream *core.Stream, v *tensor.View) []T {
	t.Helper()
	elements := make([]T, v.Len())
	require.NoError(t, tensor.CopyToHost(stream, elements, v))
	return elements
}

// positions lists where a layout's elements are, in row-major order.
func positions(l tensor.Layout) []int32 {
	list := []int32{int32(l.Offset)}
	for axis, extent := range l.Shape {
		next := []int32{}
		for _, start := range list {
			for i := range extent {
				next = append(next, start+int32(i*l.Strides[axis]))
			}
		}
		list = next
	}
	return list
}

func distinct(list []int32) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(list)))) == len(list)
}

// releases counts how often it is closed.
type releases struct{ atomic.Int32 }

func (r *releases) Close() error {
	r.Add(1)
	return nil
}

func (r *releases) becomeOne(t testing.TB) {
	t.Helper()
	assert.Eventually(t, func() bool { return r.Load() > 0 }, 10*time.Second, time.Millisecond, "the memory was not released")
	assert.EqualValues(t, 1, r.Load())
}

func (r *releases) stayZero(t testing.TB) {
	t.Helper()
	testenv.AwaitBlocked(t)
	assert.Zero(t, r.Load(), "the memory was released too soon")
}

// watched returns an owner of v's elements that tells when it is released.
func watched(v *tensor.View) (*tensor.View, *releases) {
	r := new(releases)
	layout := v.Layout()
	layout.Offset = 0
	return must(tensor.Borrow(v.Ptr(), layout, &core.BorrowOptions{Owner: r, Placement: v.Placement()})), r
}

// allocate returns n elements of any kind that CUDA knows, freed when the test ends.
func allocate[T any](t testing.TB, stream *core.Stream, kind core.MemoryKind, n int) *core.Buffer[T] {
	t.Helper()
	if kind == core.DeviceMemory {
		return coretest.Keep(core.Alloc[T](stream, n))(t)
	}
	size, in := uint64(n*tensor.DTypeOf[T]().Size()), stream.Context()
	var ptr cuda.DevicePtr
	free := func() error { return cuda.MemFree(ptr) }
	require.NoError(t, in.Do(func() error {
		if kind == core.ManagedMemory {
			return cuda.MemAllocManaged(&ptr, size, uint32(cuda.MemAttachGlobal))
		}
		var host unsafe.Pointer
		err := cuda.MemHostAlloc(&host, size, 0)
		ptr, free = cuda.DevicePtr(uintptr(host)), func() error { return cuda.MemFreeHost(host) }
		return err
	}))
	owner := life.Untracked(func() error { return in.Do(free) })
	return coretest.Keep(core.Borrow[T](ptr, n, &core.BorrowOptions{Owner: owner, Stream: stream}))(t)
}

var cudaKinds = []core.MemoryKind{core.DeviceMemory, core.PinnedMemory, core.ManagedMemory}
