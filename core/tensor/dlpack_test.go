package tensor_test

import (
	"errors"
	"math"
	"runtime"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

var (
	// deleters has a func(uintptr) for the address of each tensor given to countDeletes.
	deleters sync.Map
	counting = ffi.Trampoline[func(uintptr) uintptr]{Func: func(self uintptr) uintptr {
		if deleter, ok := deleters.Load(self); ok {
			deleter.(func(uintptr))(self)
		}
		return 0
	}}
)

// countDeletes replaces the deleter of the managed tensor at self with one that
// counts, and passes the first call on.
func countDeletes(self unsafe.Pointer, deleter *uintptr) *releases {
	calls, original := new(releases), *deleter
	deleters.Store(uintptr(self), func(self uintptr) {
		if calls.Add(1) == 1 && original != 0 {
			must(ffi.Call(original, self))
		}
	})
	*deleter = counting.Addr()
	return calls
}

// produced describes v as another library would.
func produced(v *tensor.View) (*tensor.DLManagedTensorVersioned, *releases) {
	m := &tensor.DLManagedTensorVersioned{Version: tensor.DLPackVersion{Major: 1}, Tensor: must(v.DLTensor())}
	return m, countDeletes(unsafe.Pointer(m), &m.Deleter)
}

func TestExportFields(t *testing.T) {
	base := hostView(t, 4, 6)
	m := must(must(must(base.Slice(0, 1, 3)).AsReadOnly()).ToDLPack(nil))
	defer m.Delete()
	assert.Equal(t, tensor.DLPackVersion{Major: 1, Minor: 3}, m.Version)
	assert.Equal(t, tensor.DLReadOnly, m.Flags)
	assert.Equal(t, base.Ptr()+24, m.Tensor.Data)
	assert.Equal(t, tensor.DLDevice{Type: tensor.DLCPU}, m.Tensor.Device)
	assert.Equal(t, tensor.DLDataType{Bits: 32, Lanes: 1}, m.Tensor.DType)
	assert.Equal(t, []int64{2, 6}, unsafe.Slice(m.Tensor.Shape, m.Tensor.NDim))
	assert.Equal(t, []int64{6, 1}, unsafe.Slice(m.Tensor.Strides, m.Tensor.NDim))

	assert.Zero(t, must(must(base.Slice(1, 2, 2)).DLTensor()).Data)
	assert.ErrorContains(t, errorOf(must(base.Reinterpret(tensor.Opaque(4))).ToDLPack(nil)), "no type for opaque[4]")
	assert.ErrorContains(t, errorOf(must(base.AsReadOnly()).ToLegacyDLPack(nil)), "read-only")
	assert.ErrorIs(t, errorOf(base.ToDLPack(&tensor.Streams{Consumer: new(core.Stream)})), core.ErrClosed)
}

func TestRoundTrips(t *testing.T) {
	base := hostView(t, 4, 8)
	views := []*tensor.View{must(must(base.Step(0, -2)).Permute(1, 0)), must(base.Slice(0, 1, 1)), must(hostView(t, 1).Squeeze())}
	for dtype := tensor.Bool; dtype <= tensor.Complex128; dtype++ {
		views = append(views, must(base.Reinterpret(dtype)))
	}
	for _, v := range views {
		lent := must(v.DLTensor())
		for _, back := range []*tensor.View{
			must(tensor.FromDLPack(must(v.ToDLPack(nil)), nil)),
			must(tensor.FromLegacyDLPack(must(v.ToLegacyDLPack(nil)), nil)),
			must(tensor.FromDLTensor(&lent, nil)),
		} {
			assert.Equal(t, v.Layout(), back.Layout())
			assert.Equal(t, lent.Data, back.Ptr())
			assert.NoError(t, back.Close())
		}
	}
}

func TestExportKeepsMemoryUntilDeleted(t *testing.T) {
	v, released := watched(hostView(t, 4))
	versioned, legacy := must(v.ToDLPack(nil)), must(v.ToLegacyDLPack(nil))
	require.NoError(t, v.Close())
	var group sync.WaitGroup
	for range 8 {
		group.Go(versioned.Delete)
	}
	group.Wait()
	released.stayZero(t)
	legacy.Delete()
	released.becomeOne(t)
}

func TestImportOffsetAndDefaults(t *testing.T) {
	m, deleted := produced(must(must(hostView(t, 8).Slice(0, 0, 6)).Reshape(2, 3)))
	m.Version.Minor, m.Flags, m.Tensor.Strides, m.Tensor.ByteOffset = 99, tensor.DLCopied|1<<40, nil, 8
	v := must(tensor.FromDLPack(m, nil))
	assert.Equal(t, []int32{2, 3, 4, 5, 6, 7}, read[int32](t, nil, v))
	assert.False(t, v.ReadOnly())
	again := must(v.ToDLPack(nil))
	require.NoError(t, v.Close())
	deleted.stayZero(t)
	again.Delete()
	deleted.becomeOne(t)

	m, _ = produced(hostView(t, 2))
	m.Deleter = 0
	assert.NoError(t, must(tensor.FromDLPack(m, nil)).Close())
}

func TestMalformedTensorsAreRefusedAndDeleted(t *testing.T) {
	type managed = tensor.DLManagedTensorVersioned
	for want, spoil := range map[string]func(*managed){
		"version is 2.0":    func(m *managed) { m.Version.Major, m.Tensor = 2, tensor.DLTensor{} },
		"version is 0.0":    func(m *managed) { m.Version.Major = 0 },
		"4 lanes":           func(m *managed) { m.Tensor.DType.Lanes = 4 },
		"0 lanes":           func(m *managed) { m.Tensor.DType.Lanes = 0 },
		"24 bits":           func(m *managed) { m.Tensor.DType.Bits = 24 },
		"code 3":            func(m *managed) { m.Tensor.DType.Code = 3 },
		"device type 10":    func(m *managed) { m.Tensor.Device.Type = 10 },
		"device type 0":     func(m *managed) { m.Tensor.Device.Type = 0 },
		"not -1":            func(m *managed) { m.Tensor.NDim = -1 },
		"not 65":            func(m *managed) { m.Tensor.NDim = 65 },
		"no shape":          func(m *managed) { m.Tensor.Shape = nil },
		"negative extent":   func(m *managed) { *m.Tensor.Shape = -2 },
		"of int32 overflow": func(m *managed) { *m.Tensor.Shape = math.MaxInt64 },
		"overflow with":     func(m *managed) { *m.Tensor.Strides = math.MinInt64 },
		"leaves the":        func(m *managed) { *m.Tensor.Strides = -1 << 60 },
		"null address":      func(m *managed) { m.Tensor.Data, m.Tensor.ByteOffset = 0, 64 },
		"byte offset":       func(m *managed) { m.Tensor.ByteOffset = math.MaxUint64 - 3 },
		"multiple of 4":     func(m *managed) { m.Tensor.ByteOffset = 2 },
	} {
		m, deleted := produced(hostView(t, 2, 3))
		spoil(m)
		assert.ErrorContains(t, errorOf(tensor.FromDLPack(m, nil)), want)
		assert.EqualValues(t, 1, deleted.Load(), want)
	}
	assert.ErrorContains(t, errorOf(tensor.FromDLPack(nil, nil)), "nil")
	assert.ErrorContains(t, errorOf(tensor.FromLegacyDLPack(nil, nil)), "nil")
	assert.ErrorContains(t, errorOf(tensor.FromDLTensor(nil, nil)), "nil")
}

func FuzzDLTensor(f *testing.F) {
	f.Add(uint64(4096), uint64(8), int32(2), uint8(2), uint8(32), int64(2), int64(3), int64(3), int64(-1))
	f.Add(uint64(math.MaxUint64-7), uint64(0), int32(1), uint8(1), uint8(8), int64(9), int64(0), int64(1), int64(1))
	f.Fuzz(func(t *testing.T, data, offset uint64, rank int32, code, bits uint8, rows, columns, down, across int64) {
		shape, strides := [tensor.MaxRank]int64{rows, columns}, [tensor.MaxRank]int64{down, across}
		v, err := tensor.FromDLTensor(&tensor.DLTensor{
			Data: cuda.DevicePtr(data), ByteOffset: offset, Device: tensor.DLDevice{Type: tensor.DLCPU}, NDim: rank,
			DType: tensor.DLDataType{Code: code, Bits: bits, Lanes: 1}, Shape: &shape[0], Strides: &strides[0],
		}, nil)
		if err != nil {
			return
		}
		defer v.Close()
		if span := v.AsBytes(); v.Len() > 0 {
			assert.EqualValues(t, data+offset, v.Ptr())
			assert.True(t, 0 < span.Ptr() && span.Ptr() <= v.Ptr() && v.Ptr() < span.Ptr()+cuda.DevicePtr(span.Len()))
		}
	})
}

func checkKinds(t *testing.T) {
	stream := coretest.Stream(t)
	for i, want := range []tensor.DLDeviceType{tensor.DLCUDA, tensor.DLCUDAHost, tensor.DLCUDAManaged} {
		v := must(tensor.Of(allocate[int32](t, stream, cudaKinds[i], 6), 2, 3))
		require.NoError(t, tensor.CopyFromHost(stream, v, count[int32](6)))
		m := must(must(v.Permute(1, 0)).ToDLPack(nil))
		assert.Equal(t, tensor.DLDevice{Type: want}, m.Tensor.Device)
		back := coretest.Keep(tensor.FromDLPack(m, nil))(t)
		assert.Equal(t, v.Placement(), back.Placement())
		assert.Equal(t, []int32{0, 3, 1, 4, 2, 5}, read[int32](t, stream, back))

		empty := coretest.Keep(tensor.FromDLPack(must(must(v.Slice(0, 0, 0)).ToDLPack(nil)), nil))(t)
		assert.Equal(t, v.Placement(), empty.Placement())

		described := coretest.Keep(tensor.FromArrayInterface(must(v.ArrayInterface(stream)), nil))(t)
		assert.Equal(t, v.Placement(), described.Placement())
		assert.Equal(t, count[int32](6), read[int32](t, stream, described))
	}

	m, _ := produced(hostView(t, 4))
	m.Tensor.Device.Type = tensor.DLCUDA
	assert.ErrorContains(t, errorOf(tensor.FromDLPack(m, nil)), "CUDA knows no memory")
	assert.ErrorContains(t, errorOf(tensor.FromArrayInterface(must(hostView(t, 4).ArrayInterface(nil)), nil)), "CUDA knows no memory")
	m, _ = produced(deviceView(t, stream, 4))
	*m.Tensor.Shape = 1 << 50
	assert.ErrorContains(t, errorOf(tensor.FromDLPack(m, nil)), "CUDA knows no memory")
	m, _ = produced(deviceView(t, stream, 4))
	m.Tensor.Device.ID = 1000
	assert.ErrorContains(t, errorOf(tensor.FromDLPack(m, nil)), "1000")
}

func TestGPUMemoryKinds(t *testing.T) { checkKinds(t) }

func TestMemoryKinds(t *testing.T) {
	if standin.Start(t, standin.Options{Devices: 2}) == nil {
		return
	}
	checkKinds(t)
	second := must(core.GetDevice(1))
	m := must(deviceView(t, coretest.Keep(second.NewStream(nil))(t), 4).ToDLPack(nil))
	assert.Equal(t, tensor.DLDevice{Type: tensor.DLCUDA, ID: 1}, m.Tensor.Device)
	assert.Same(t, second, coretest.Keep(tensor.FromDLPack(m, nil))(t).Placement().Device)
}

// checkOrder takes a function that holds up a stream until its result is called.
func checkOrder(t *testing.T, pause func(*core.Stream) (resume func())) {
	producer, consumer := coretest.Stream(t), coretest.Stream(t)
	streams := &tensor.Streams{Producer: producer, Consumer: consumer}
	buffer := coretest.Keep(core.Alloc[int32](producer, 4))(t)
	require.NoError(t, buffer.Fill(producer, 0))
	gputest.Sync(t, producer)

	for name, hand := range map[string]func(*tensor.View) (end func()){
		"export": func(v *tensor.View) func() { return must(v.ToDLPack(streams)).Delete },
		"import": func(v *tensor.View) func() {
			imported := must(tensor.FromDLPack(must(v.ToDLPack(&tensor.Streams{Consumer: producer})), streams))
			return func() { assert.NoError(t, imported.Close()) }
		},
		"array interface": func(v *tensor.View) func() {
			imported := must(tensor.FromArrayInterface(must(v.ArrayInterface(producer)), &core.BorrowOptions{Owner: must(v.Retain()), Stream: consumer}))
			return func() { assert.NoError(t, imported.Close()) }
		},
	} {
		v, released := watched(must(tensor.Of(buffer)))
		resume := pause(producer)
		value := int32(len(name) + int(name[0]))
		require.NoError(t, buffer.Fill(producer, value))
		end := hand(v)
		require.NoError(t, v.Close())
		assert.False(t, must(consumer.Query()), "%s: the consumer did not wait", name)
		var ending sync.WaitGroup
		ending.Go(end)
		released.stayZero(t)
		resume()
		assert.Equal(t, []int32{value, value, value, value}, coretest.Download(t, consumer, buffer), name)
		ending.Wait()
		released.becomeOne(t)
	}

	// With no consumer the caller waits, also for work on a stream that it did not name.
	for _, streams := range []*tensor.Streams{{Producer: producer}, nil} {
		resume := pause(producer)
		require.NoError(t, buffer.Fill(producer, 1))
		var returned releases
		go func() {
			must(must(tensor.Of(buffer)).ToDLPack(streams)).Delete()
			returned.Add(1)
		}()
		returned.stayZero(t)
		resume()
		returned.becomeOne(t)
	}

	// The consumer waits for such work too, and a third stream for an import's producer.
	resume := pause(producer)
	require.NoError(t, buffer.Fill(producer, 2))
	exported := must(must(tensor.Of(buffer)).ToDLPack(&tensor.Streams{Consumer: consumer}))
	assert.False(t, must(consumer.Query()))
	resume()
	gputest.Sync(t, consumer)
	resume = pause(producer)
	require.NoError(t, producer.Do(func(s cuda.Stream) error { return cuda.MemsetD32Async(buffer.Ptr(), 3, 4, s) }))
	imported, third := coretest.Keep(tensor.FromDLPack(exported, streams))(t), coretest.Stream(t)
	result := coretest.Keep(core.Alloc[int32](third, 4))(t)
	require.NoError(t, result.AsBytes().CopyFrom(third, imported.AsBytes()))
	resume()
	assert.Equal(t, []int32{3, 3, 3, 3}, coretest.Download(t, third, result))

	// The deleter runs on another thread than the one whose stream has the work.
	perThread := must(tensor.BorrowStream(producer.Device(), cuda.StreamPerThread))
	v, released := watched(must(tensor.Of(buffer)))
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	exported = must(v.ToDLPack(&tensor.Streams{Consumer: perThread}))
	gate := coretest.Keep(producer.Device().NewEvent(nil))(t)
	resume = pause(producer)
	require.NoError(t, producer.Record(gate))
	require.NoError(t, perThread.Context().Do(func() error { return cuda.StreamWaitEvent(cuda.StreamPerThread, gate.Handle(), 0) }))
	require.NoError(t, v.Close())
	exported.Delete()
	released.stayZero(t)
	resume()
	released.becomeOne(t)
}

func TestGPUStreamsAreOrdered(t *testing.T) {
	checkOrder(t, func(s *core.Stream) func() { return gputest.Pause(t, s) })
}

func TestStreamsAreOrdered(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	checkOrder(t, func(s *core.Stream) func() {
		d.Pause(s.Handle())
		return func() { d.Resume(s.Handle()) }
	})
	dev := coretest.Device(t)
	for number, want := range []cuda.Stream{cuda.StreamLegacy, cuda.StreamLegacy, cuda.StreamPerThread} {
		assert.Equal(t, want, coretest.Keep(tensor.BorrowStream(dev, cuda.Stream(number)))(t).Handle())
	}
}

// The stand-in fails the test if a host function calls CUDA.
func TestDeleterInAForeignHostFunction(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	stream := coretest.Stream(t)
	buffer := must(core.Alloc[int32](stream, 4))
	m := must(must(tensor.Of(buffer)).ToDLPack(&tensor.Streams{Consumer: stream}))
	require.NoError(t, buffer.Close())
	assert.Zero(t, d.Count("cuMemFreeAsync"))
	require.NoError(t, stream.Callback(core.BindNative(cuda.HostFn(m.Deleter), uintptr(unsafe.Pointer(m)))))
	assert.Eventually(t, func() bool { return d.Count("cuMemFreeAsync") == 1 }, 10*time.Second, time.Millisecond)
}

func TestImportFailuresDeleteOnce(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	streams := &tensor.Streams{Producer: coretest.Stream(t), Consumer: coretest.Stream(t)}
	source := deviceView(t, streams.Producer, 4)
	d.FailEach(func() error {
		m, deleted := produced(source)
		v, err := tensor.FromDLPack(m, streams)
		err = errors.Join(err, v.Close())
		deleted.becomeOne(t) // after a failed wait, only once another has succeeded
		return err
	})
}

func TestExchangeTable(t *testing.T) {
	api, cpu := tensor.ExchangeAPI(), tensor.DLDevice{Type: tensor.DLCPU}
	v := coretest.Keep(tensor.FromDLPack(must(api.Allocate(cpu, tensor.Float64, 2, 3)), nil))(t)
	assert.Equal(t, "[2 3]float64 with strides [3 1] in host memory", v.String())
	require.NoError(t, tensor.CopyFromHost(nil, v, count[float64](6)))
	assert.Equal(t, count[float64](6), read[float64](t, nil, v))
	must(api.Allocate(cpu, tensor.Int8, 0)).Delete()
	assert.Zero(t, must(api.WorkStream(tensor.DLDevice{Type: tensor.DLCUDA})))

	assert.ErrorContains(t, errorOf(api.Allocate(cpu, tensor.Int8, 1<<60)), "bytes of host memory")
	assert.ErrorContains(t, errorOf(api.Allocate(tensor.DLDevice{Type: 8}, tensor.Int8)), "RuntimeError: device type 8")
	assert.ErrorContains(t, errorOf(api.Allocate(tensor.DLDevice{Type: tensor.DLCUDAHost}, tensor.Int8)), "no pinned memory")
	for _, function := range []uintptr{api.ManagedTensorAllocator, api.ManagedTensorFromPyObjectNoSync, api.ManagedTensorToPyObjectNoSync, api.CurrentWorkStream} {
		assert.EqualValues(t, -1, int32(must(ffi.Call(function, 0, 0, 0, 0))))
	}

	newer := &tensor.DLPackExchangeAPI{Version: tensor.DLPackVersion{Major: 2}, PrevAPI: api}
	assert.NoError(t, errorOf(newer.WorkStream(cpu)))
	newer.PrevAPI = newer
	assert.ErrorIs(t, errorOf(newer.WorkStream(cpu)), errors.ErrUnsupported)
}

func checkAllocator(t *testing.T) {
	dev, api, device := coretest.Device(t), tensor.ExchangeAPI(), tensor.DLDevice{Type: tensor.DLCUDA}
	stream := coretest.Keep(tensor.BorrowStream(dev, must(api.WorkStream(device))))(t)
	v := coretest.Keep(tensor.FromDLPack(must(api.Allocate(device, tensor.Int32, 2, 3)), &tensor.Streams{Consumer: stream}))(t)
	assert.Equal(t, core.Placement{Kind: core.DeviceMemory, Device: dev}, v.Placement())
	require.NoError(t, tensor.CopyFromHost(stream, v, count[int32](6)))
	assert.Equal(t, count[int32](6), read[int32](t, stream, v))
	assert.ErrorContains(t, errorOf(api.Allocate(device, tensor.Int8, 2*dev.TotalMemory())), "MemoryError")
}

func TestGPUExchangeTableAllocates(t *testing.T) { checkAllocator(t) }

func TestExchangeTableAllocatesOnADevice(t *testing.T) {
	if standin.Start(t, standin.Options{}) != nil {
		checkAllocator(t)
	}
}
