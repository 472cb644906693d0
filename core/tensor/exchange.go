package tensor

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"structs"
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/ffi"
)

// DLPackExchangeAPI is the C type of that name: a library's table of C functions.
// Its methods call the two that need no Python object, in any library's table.
type DLPackExchangeAPI struct {
	_                               structs.HostLayout
	Version                         DLPackVersion
	PrevAPI                         *DLPackExchangeAPI // for an older major version, or nil
	ManagedTensorAllocator          uintptr
	ManagedTensorFromPyObjectNoSync uintptr
	ManagedTensorToPyObjectNoSync   uintptr
	DLTensorFromPyObjectNoSync      uintptr
	CurrentWorkStream               uintptr
}

// ExchangeAPI returns this package's table, which C may keep for ever. It must not
// be changed.
//
// Go has no current stream, so the work stream is always the legacy default one.
// The allocator serves [DLCPU], and [DLCUDA] in the order of that stream. Go has no
// Python type for a tensor, so the two required functions on Python objects return -1,
// raise BufferError and leave their argument with the caller. The optional one is null.
func ExchangeAPI() *DLPackExchangeAPI { return ownAPI() }

// failure is a C int of -1.
const failure = math.MaxUint32

var (
	ownTable DLPackExchangeAPI
	ownAPI   = sync.OnceValue(func() *DLPackExchangeAPI {
		allocator := ffi.Trampoline[func(uintptr, uintptr, uintptr, uintptr) uintptr]{Func: serveAllocator}
		stream := ffi.Trampoline[func(uintptr, uintptr, uintptr) uintptr]{Func: serveWorkStream}
		ownTable = DLPackExchangeAPI{
			Version: dlpackVersion, ManagedTensorAllocator: allocator.Addr(), CurrentWorkStream: stream.Addr(),
			ManagedTensorFromPyObjectNoSync: refusal("purecuda cannot convert a Python object; its tensors come from View.ToDLPack"),
			ManagedTensorToPyObjectNoSync:   refusal("purecuda cannot make a Python object; give the tensor to tensor.FromDLPack"),
		}
		return &ownTable
	})
)

// refusal returns a C function of two arguments that fails with a BufferError.
func refusal(message string) uintptr {
	refuse := ffi.Trampoline[func(uintptr, uintptr) uintptr]{Func: func(_, _ uintptr) uintptr {
		raiseInPython("PyExc_BufferError", message)
		return failure
	}}
	return refuse.Addr()
}

func serveWorkStream(_, _, out uintptr) uintptr {
	if out == 0 {
		raiseInPython("PyExc_ValueError", "the place for the stream is null")
		return failure
	}
	*(*uintptr)(ffi.Pointer(out)) = 0
	return 0
}

func serveAllocator(prototype, out, errorContext, setError uintptr) uintptr {
	err := errors.New("the prototype or the place for the result is null")
	if prototype != 0 && out != 0 {
		var t *DLManagedTensorVersioned
		t, err = allocate((*DLTensor)(ffi.Pointer(prototype)))
		*(*uintptr)(ffi.Pointer(out)) = uintptr(unsafe.Pointer(t)) // it is pinned
	}
	if err == nil {
		return 0
	}
	kind := "RuntimeError\x00"
	if errors.Is(err, core.ErrOutOfMemory) {
		kind = "MemoryError\x00"
	}
	message := []byte(err.Error() + "\x00")
	// This fails only if the caller gave no function to tell.
	_, _ = ffi.Call(setError, errorContext, uintptr(unsafe.Pointer(unsafe.StringData(kind))), uintptr(unsafe.Pointer(&message[0])))
	return failure
}

func allocate(prototype *DLTensor) (*DLManagedTensorVersioned, error) {
	layout, err := prototype.layout()
	if err != nil {
		return nil, err
	}
	blank, _, err := layout.view()
	if err != nil {
		return nil, err
	}
	memory, err := allocateOn(prototype.Device, blank.count()*layout.DType.Size())
	if err != nil {
		return nil, err
	}
	defer memory.Close() // the export keeps it
	v, err := New(memory, layout)
	if err != nil {
		return nil, err
	}
	var streams Streams
	if dev := memory.Placement().Device; dev != nil {
		if streams.Consumer, err = BorrowStream(dev, cuda.StreamLegacy); err != nil {
			return nil, err
		}
	}
	return v.ToDLPack(&streams)
}

func allocateOn(device DLDevice, size int) (*core.Buffer[byte], error) {
	where, err := device.placement()
	switch {
	case err != nil:
		return nil, err
	case where.Kind == core.HostMemory:
		return allocateHost(size)
	case where.Kind != core.DeviceMemory:
		return nil, fmt.Errorf("the allocator has no %v memory: %w", where.Kind, errors.ErrUnsupported)
	}
	stream, err := BorrowStream(where.Device, 0)
	if err != nil {
		return nil, err
	}
	return core.Alloc[byte](stream, size)
}

// table returns the table in api's chain that this package can read.
func (api *DLPackExchangeAPI) table() (*DLPackExchangeAPI, error) {
	for newer := uint32(math.MaxUint32); api != nil && api.Version.Major < newer; api = api.PrevAPI {
		if newer = api.Version.Major; newer == dlpackVersion.Major {
			return api, nil
		}
	}
	return nil, fmt.Errorf("there is no DLPack exchange table of version 1.x: %w", errors.ErrUnsupported)
}

// WorkStream returns the stream on which the table's library now does its work
// for device, in the form that [BorrowStream] takes. For many libraries that
// depends on the calling thread.
func (api *DLPackExchangeAPI) WorkStream(device DLDevice) (cuda.Stream, error) {
	api, err := api.table()
	if err != nil {
		return 0, err
	}
	var stream cuda.Stream
	status, err := ffi.Call(api.CurrentWorkStream, uintptr(device.Type), uintptr(device.ID), uintptr(unsafe.Pointer(&stream)))
	if err == nil && int32(status) != 0 {
		err = fmt.Errorf("the library gave no work stream for device %d of type %d", device.ID, device.Type)
	}
	return stream, err
}

var (
	allocatorErrors   ffi.Handles[*strings.Builder]
	setAllocatorError = ffi.Trampoline[func(uintptr, uintptr, uintptr) uintptr]{Func: func(handle, kind, message uintptr) uintptr {
		if text, ok := allocatorErrors.Get(handle); ok {
			fmt.Fprintf(text, ": %s: %s", ffi.GoString((*byte)(ffi.Pointer(kind))), ffi.GoString((*byte)(ffi.Pointer(message))))
		}
		return 0
	}}
)

// Allocate has the table's library make an uninitialised tensor, which is ready
// for work on its [DLPackExchangeAPI.WorkStream]. The caller gives the result to
// [FromDLPack] or another consumer, or deletes it.
func (api *DLPackExchangeAPI) Allocate(device DLDevice, dtype DType, shape ...int) (*DLManagedTensorVersioned, error) {
	api, err := api.table()
	if err != nil {
		return nil, err
	}
	blank, _, err := (&Layout{DType: dtype, Shape: shape}).view()
	if err != nil {
		return nil, err
	}
	prototype, err := blank.dlTensor(device)
	if err != nil {
		return nil, err
	}
	var cause strings.Builder
	handle := allocatorErrors.Add(&cause)
	defer allocatorErrors.Take(handle)
	var t uintptr
	status, err := ffi.Call(api.ManagedTensorAllocator, uintptr(unsafe.Pointer(&prototype)), uintptr(unsafe.Pointer(&t)), handle, setAllocatorError.Addr())
	if err != nil {
		return nil, err
	}
	if int32(status) != 0 || t == 0 {
		return nil, fmt.Errorf("the library could not allocate %v%v%s", blank.shape, dtype, &cause)
	}
	return (*DLManagedTensorVersioned)(ffi.Pointer(t)), nil
}
