package tensor_test

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/python"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// peer is a Python library in this process, driven through testdata/peers.py.
type peer struct {
	py     *python.Interpreter
	stream *core.Stream // nil for one on the host
}

//go:embed testdata/peers.py
var peersSource string

func startPython(t *testing.T) *python.Interpreter {
	py, err := python.Start()
	if errors.Is(err, python.ErrNotFound) {
		testenv.Unsupported(t, "%v", err)
	}
	require.NoError(t, err)
	return py
}

// startPeer returns nil in the parent of the process that has Python.
func startPeer(t *testing.T, module, constructor string, onGPU bool) *peer {
	if onGPU {
		coretest.Device(t)
	}
	// Conda's PyTorch finds its libraries by a search path inside the python3 program.
	folders := filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))
	if program, err := exec.LookPath("python3"); err == nil {
		folders = append(folders, filepath.Join(program, "..", "..", "lib"))
	}
	if !testenv.Isolate(t, "LD_LIBRARY_PATH="+strings.Join(folders, ":")) {
		return nil
	}
	p := &peer{py: startPython(t)}
	p.exec(t, "%s", peersSource)
	if !eval[bool](t, p, "installed(%q)", module) {
		testenv.Unsupported(t, "python3 has no %s", module)
	}
	p.exec(t, "peer = %s", constructor)
	t.Log(module, eval[string](t, p, "peer.library.__version__"))
	if !eval[bool](t, p, "peer.usable()") {
		testenv.Unsupported(t, "%s was built without CUDA", module)
	}
	if onGPU {
		p.stream = coretest.Stream(t)
	}
	return p
}

func (p *peer) exec(t *testing.T, format string, args ...any) {
	t.Helper()
	require.NoError(t, p.py.Exec(format, args...))
}

func eval[T any](t *testing.T, p *peer, format string, args ...any) (value T) {
	t.Helper()
	require.NoError(t, p.py.Eval(&value, format, args...))
	return value
}

func (p *peer) sync(t *testing.T) {
	t.Helper()
	p.exec(t, "peer.sync()")
	if p.stream != nil {
		gputest.Sync(t, p.stream)
	}
}

// offer makes the variable "offer" export v.
func (p *peer) offer(t *testing.T, v *tensor.View) {
	device := v.DLDevice()
	require.NoError(t, p.py.Offer("offer", int(device.Type), int(device.ID), func(handle uintptr, versioned bool) (_ unsafe.Pointer, _ func(), err error) {
		streams := &tensor.Streams{Producer: p.stream}
		if handle != 0 {
			if streams.Consumer, err = tensor.BorrowStream(p.stream.Device(), cuda.Stream(handle)); err != nil {
				return nil, nil, err
			}
			defer streams.Consumer.Close()
		}
		if versioned {
			m, err := v.ToDLPack(streams)
			return unsafe.Pointer(m), m.Delete, err
		}
		m, err := v.ToLegacyDLPack(streams)
		return unsafe.Pointer(m), m.Delete, err
	}))
}

// take imports the variable x.
func (p *peer) take(t *testing.T, wantVersioned bool) (*tensor.View, *releases) {
	t.Helper()
	self, versioned, err := p.py.Take("x", uintptr(p.stream.Handle()), wantVersioned)
	require.NoError(t, err)
	streams := &tensor.Streams{Consumer: p.stream}
	if versioned {
		m := (*tensor.DLManagedTensorVersioned)(self)
		deleted := countDeletes(self, &m.Deleter)
		return coretest.Keep(tensor.FromDLPack(m, streams))(t), deleted
	}
	m := (*tensor.DLManagedTensor)(self)
	deleted := countDeletes(self, &m.Deleter)
	return coretest.Keep(tensor.FromLegacyDLPack(m, streams))(t), deleted
}

// matrix returns a 4 by 6 view of values where the peer's tensors are.
func matrix[T any](t *testing.T, p *peer, values []T) *tensor.View {
	if p.stream == nil {
		return coretest.Keep(tensor.FromSlice(values, 4, 6))(t)
	}
	return must(tensor.Of(coretest.Keep(core.Upload(p.stream, values))(t), 4, 6))
}

// A cut is the same part of a 4 by 6 matrix b in Python and in Go.
type cut struct {
	name, python string
	apply        func(b *tensor.View) (*tensor.View, error)
	elements     []float32
}

var (
	cuts = []cut{
		{"contiguous", "b", func(b *tensor.View) (*tensor.View, error) { return b, nil }, count[float32](24)},
		{"transposed", "b.T", func(b *tensor.View) (*tensor.View, error) { return b.Permute(1, 0) },
			[]float32{0, 6, 12, 18, 1, 7, 13, 19, 2, 8, 14, 20, 3, 9, 15, 21, 4, 10, 16, 22, 5, 11, 17, 23}},
		{"sliced", "b[1:3, ::2]", func(b *tensor.View) (*tensor.View, error) { return must(b.Slice(0, 1, 3)).Step(1, 2) }, []float32{6, 8, 10, 12, 14, 16}},
		{"empty", "b[2:2]", func(b *tensor.View) (*tensor.View, error) { return b.Slice(0, 2, 2) }, []float32{}},
		{"scalar", "b[2, 3, ...]", func(b *tensor.View) (*tensor.View, error) { return must(b.Index(0, 2)).Index(0, 3) }, []float32{15}},
	}
	reversed = cut{"reversed", "b[::-2, 5]", func(b *tensor.View) (*tensor.View, error) { return must(b.Step(0, -2)).Index(1, 5) }, []float32{23, 11}}
)

func scaled[T any](values []float32, factor float32, convert func(float32) T) []T {
	result := make([]T, len(values))
	for i, value := range values {
		result[i] = convert(value * factor)
	}
	return result
}

func same(f float32) float32 { return f }

// share checks that the view v and the variable x, cut from b, are the same memory.
func share[T any](t *testing.T, p *peer, v *tensor.View, c cut, convert func(float32) T) {
	t.Helper()
	assert.Equal(t, v.Shape(), eval[[]int](t, p, "list(x.shape)"))
	assert.Contains(t, eval[string](t, p, "str(x.dtype)"), v.DType().String())
	assert.Equal(t, tensor.DTypeOf[T](), v.DType())
	if v.Len() > 0 {
		assert.Equal(t, v.Ptr(), eval[cuda.DevicePtr](t, p, "peer.address(x)"), "there was a copy")
	}
	assert.Equal(t, c.elements, eval[[]float32](t, p, "peer.values(x)"))
	assert.Equal(t, scaled(c.elements, 1, convert), read[T](t, p.stream, v))

	p.exec(t, "x *= 2")
	p.sync(t)
	assert.Equal(t, scaled(c.elements, 2, convert), read[T](t, p.stream, v), "Go does not see Python's writes")
	require.NoError(t, tensor.CopyFromHost(p.stream, v, scaled(c.elements, -3, convert)))
	p.sync(t)
	assert.Equal(t, scaled(c.elements, -3, same), eval[[]float32](t, p, "peer.values(x)"), "Python does not see Go's writes")
}

func exchange[T any](t *testing.T, p *peer, convert func(float32) T, cuts ...cut) {
	dtype := tensor.DTypeOf[T]()
	for _, c := range cuts {
		t.Run(fmt.Sprintf("to Python/%v/%s", dtype, c.name), func(t *testing.T) {
			base, released := watched(matrix(t, p, scaled(count[float32](24), 1, convert)))
			defer base.Close()
			v := must(c.apply(base))
			p.offer(t, v)
			p.exec(t, "x = peer.library.from_dlpack(offer)")
			share(t, p, v, c, convert)
			require.NoError(t, base.Close())
			if v.Len() > 0 {
				released.stayZero(t)
			}
			p.exec(t, "del x")
			released.becomeOne(t)
		})
		t.Run(fmt.Sprintf("from Python/%v/%s", dtype, c.name), func(t *testing.T) {
			p.exec(t, "b = peer.matrix(%q); x = %s; alive = peer.watch(x)", dtype, c.python)
			v, deleted := p.take(t, true)
			share(t, p, v, c, convert)
			want := count[float32](24)
			for _, written := range c.elements {
				want[int(written)] *= -3
			}
			assert.Equal(t, want, eval[[]float32](t, p, "peer.values(b)"), "the rest of the matrix must not change")
			p.exec(t, "del b, x")
			assert.True(t, eval[bool](t, p, "alive()"))
			assert.Zero(t, deleted.Load())
			require.NoError(t, v.Close())
			assert.EqualValues(t, 1, deleted.Load())
			assert.False(t, eval[bool](t, p, "alive()"))
		})
	}
}

func (p *peer) check(t *testing.T) {
	exchange(t, p, same, cuts...)
	exchange(t, p, core.NewFloat16, cuts[0], cuts[2])
	sliced := cuts[2]

	t.Run("unversioned", func(t *testing.T) {
		base, released := watched(matrix(t, p, count[float32](24)))
		defer base.Close()
		p.offer(t, must(sliced.apply(base)))
		p.exec(t, "x = peer.library.from_dlpack(Unversioned(offer))")
		require.NoError(t, base.Close())
		assert.Equal(t, sliced.elements, eval[[]float32](t, p, "peer.values(x)"))
		p.exec(t, "x = peer.matrix('float32').T")
		released.becomeOne(t)

		v, deleted := p.take(t, false)
		share(t, p, v, cuts[1], same)
		require.NoError(t, v.Close())
		assert.EqualValues(t, 1, deleted.Load())
	})
	t.Run("every type", func(t *testing.T) {
		for _, dtype := range []tensor.DType{tensor.Bool, tensor.Int8, tensor.Uint8, tensor.Int16, tensor.Int32, tensor.Int64, tensor.Float64, tensor.Complex64, tensor.Complex128} {
			p.exec(t, "x = peer.matrix(%q)", dtype)
			v, _ := p.take(t, true)
			assert.Equal(t, dtype, v.DType())
			p.offer(t, v)
			assert.True(t, eval[bool](t, p, "peer.library.from_dlpack(offer).dtype == x.dtype"), "%v", dtype)
		}
	})
	if !eval[bool](t, p, "peer.interface is not None") {
		return
	}
	t.Run("array interface", func(t *testing.T) {
		v := must(sliced.apply(matrix(t, p, count[float32](24))))
		p.sync(t)
		p.exec(t, "x = peer.adopt(described(peer.interface, %s))", python.Literal(must(v.ArrayInterface(p.stream))))
		share(t, p, v, sliced, same)

		p.exec(t, "x = peer.matrix('float32').T; peer.sync()")
		options := &core.BorrowOptions{Stream: p.stream}
		if p.stream == nil {
			options = onHost
		}
		a := eval[tensor.ArrayInterface](t, p, "getattr(x, peer.interface)")
		share(t, p, coretest.Keep(tensor.FromArrayInterface(a, options))(t), cuts[1], same)
	})
}

const slowSource = `extern "C" __global__ void slowFill(float *p, float value) {
	for (long long start = clock64(); clock64() - start < 200000000;) {}
	p[threadIdx.x] = value;
}`

// checkOrder has a slow kernel write the elements just before they change hands.
func (p *peer) checkOrder(t *testing.T) {
	slow := coretest.Kernel(t, slowSource, "slowFill")
	v := matrix(t, p, count[float32](24))
	p.offer(t, v)
	require.NoError(t, slow.Launch(p.stream, core.Grid1D(24, 24), v, float32(7)))
	assert.Equal(t, slices.Repeat([]float32{7}, 24), eval[[]float32](t, p, "peer.values(peer.library.from_dlpack(offer))"), "Python did not wait")

	p.exec(t, "x = peer.matrix('float32')")
	theirs := must(tensor.BorrowStream(p.stream.Device(), 1))
	require.NoError(t, slow.Launch(theirs, core.Grid1D(24, 24), eval[cuda.DevicePtr](t, p, "peer.address(x)"), float32(8)))
	imported, _ := p.take(t, true)
	assert.Equal(t, slices.Repeat([]float32{8}, 24), read[float32](t, p.stream, imported), "Go did not wait")
}

// checkTable calls PyTorch's exchange table, in the versions that have one.
func (p *peer) checkTable(t *testing.T) {
	const table = "getattr(peer.library.Tensor, '__dlpack_c_exchange_api__', None)"
	if eval[string](t, p, "type(%s).__name__", table) != "PyCapsule" {
		testenv.Unsupported(t, "this PyTorch has no exchange table")
	}
	api := (*tensor.DLPackExchangeAPI)(must(p.py.Capsule(table, "dlpack_exchange_api")))
	device := matrix(t, p, count[float32](24)).DLDevice()
	v := coretest.Keep(tensor.FromDLPack(must(api.Allocate(device, tensor.Float32, 2, 3)), &tensor.Streams{Consumer: p.stream}))(t)
	assert.Equal(t, device, v.DLDevice())
	assert.Equal(t, []int{2, 3}, v.Shape())
	p.sync(t)
	require.NoError(t, tensor.CopyFromHost(p.stream, v, count[float32](6)))
	assert.Equal(t, count[float32](6), read[float32](t, p.stream, v))
	if p.stream != nil {
		assert.Equal(t, eval[cuda.Stream](t, p, "peer.library.cuda.current_stream().cuda_stream"), must(api.WorkStream(device)))
	}
}

func TestNumPy(t *testing.T) {
	if p := startPeer(t, "numpy", "NumPy()", false); p != nil {
		p.check(t)
		exchange(t, p, same, reversed)
		p.offer(t, must(matrix(t, p, count[float32](24)).AsReadOnly()))
		p.exec(t, "x = peer.library.from_dlpack(offer)")
		assert.False(t, eval[bool](t, p, "x.flags.writeable"))
		p.exec(t, "del x")
	}
}

func TestPyTorchOnTheHost(t *testing.T) {
	if p := startPeer(t, "torch", "PyTorch('cpu')", false); p != nil {
		p.check(t)
		exchange(t, p, core.NewBFloat16, cuts...)
		t.Run("exchange table", p.checkTable)
	}
}

func TestGPUPyTorch(t *testing.T) {
	if p := startPeer(t, "torch", "PyTorch('cuda')", true); p != nil {
		p.check(t)
		exchange(t, p, core.NewBFloat16, cuts...)
		t.Run("order", p.checkOrder)
		t.Run("exchange table", p.checkTable)
	}
}

func TestGPUCuPy(t *testing.T) {
	if p := startPeer(t, "cupy", "CuPy()", true); p != nil {
		p.check(t)
		t.Run("order", p.checkOrder)
		t.Run("managed", func(t *testing.T) {
			v := must(tensor.Of(allocate[float32](t, p.stream, core.ManagedMemory, 24), 4, 6))
			require.NoError(t, tensor.CopyFromHost(p.stream, v, count[float32](24)))
			p.offer(t, v)
			p.exec(t, "x = peer.library.from_dlpack(offer)")
			share(t, p, v, cuts[0], same)
			back, _ := p.take(t, true)
			assert.Equal(t, core.ManagedMemory, back.Placement().Kind)
			p.exec(t, "del x")
		})
		// CuPy has bfloat16 only through another package.
		if eval[bool](t, p, "peer.has_bfloat16()") {
			exchange(t, p, core.NewBFloat16, cuts[0], cuts[2])
		} else {
			t.Log("this CuPy has no bfloat16")
		}
	}
}

func TestExchangeTableRaisesInPython(t *testing.T) {
	if !testenv.Isolate(t) {
		return
	}
	p := &peer{py: startPython(t)}
	// A PYFUNCTYPE keeps Python's lock and raises what was set; a CFUNCTYPE lets go of the lock.
	p.exec(t, `import ctypes
def outcome(kind, address):
    try:
        return str(kind(ctypes.c_int, *[ctypes.c_void_p] * 3)(address)(None, None, None))
    except Exception as error:
        return repr(error)`)
	api := tensor.ExchangeAPI()
	for function, want := range map[uintptr]string{
		api.ManagedTensorFromPyObjectNoSync: "BufferError('purecuda cannot convert a Python object",
		api.ManagedTensorToPyObjectNoSync:   "BufferError('purecuda cannot make a Python object",
		api.CurrentWorkStream:               "ValueError('the place for the stream is null",
	} {
		assert.Contains(t, eval[string](t, p, "outcome(ctypes.PYFUNCTYPE, %d)", function), want)
		assert.Equal(t, "-1", eval[string](t, p, "outcome(ctypes.CFUNCTYPE, %d)", function))
	}
}
