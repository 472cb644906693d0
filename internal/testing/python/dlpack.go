package python

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/internal/ffi"
)

// staticText is a constant with a final NUL, which Python can keep.
type staticText string

func (n staticText) address() uintptr { return uintptr(unsafe.Pointer(unsafe.StringData(string(n)))) }

// capsuleNames returns the name of a DLPack capsule before and after a consumer takes it.
func capsuleNames(versioned bool) (fresh, used staticText) {
	if versioned {
		return "dltensor_versioned\x00", "used_dltensor_versioned\x00"
	}
	return "dltensor\x00", "used_dltensor\x00"
}

// Take returns the managed tensor that the value of an expression exports, which
// the caller then owns, and whether it is versioned. That needs wantVersioned and
// a producer that is new enough. Unless stream is 0, the producer makes it wait.
func (py *Interpreter) Take(source string, stream uintptr, wantVersioned bool) (tensor unsafe.Pointer, versioned bool, err error) {
	err = py.run(expression, fmt.Sprintf("_take((%s), %d, %s)", source, stream, Literal(wantVersioned)), func(capsule object) error {
		fresh, _ := capsuleNames(true)
		versioned = int32(py.call("PyCapsule_IsValid", capsule, fresh.address())) != 0
		fresh, used := capsuleNames(versioned)
		if tensor, err = py.unwrap(capsule, fresh.address()); err == nil {
			py.call("PyCapsule_SetName", capsule, used.address())
		}
		return err
	})
	return tensor, versioned, err
}

// Capsule returns the pointer in the capsule that is the value of an expression.
func (py *Interpreter) Capsule(source, name string) (pointer unsafe.Pointer, err error) {
	err = py.run(expression, source, func(capsule object) error {
		pointer, err = py.unwrap(capsule, uintptr(text(name)))
		return err
	})
	return pointer, err
}

//go:uintptrescapes
func (py *Interpreter) unwrap(capsule object, name uintptr) (unsafe.Pointer, error) {
	pointer := py.call("PyCapsule_GetPointer", capsule, name)
	if pointer == 0 {
		return nil, fmt.Errorf("open a capsule named %s: %w", ffi.GoString((*byte)(ffi.Pointer(name))), py.exception())
	}
	return ffi.Pointer(pointer), nil
}

// An Exporter answers __dlpack__. stream is the consumer's, or 0 if it wants no
// ordering. drop is called if no consumer takes the managed tensor.
type Exporter func(stream uintptr, versioned bool) (tensor unsafe.Pointer, drop func(), err error)

const protocol = `
def _take(producer, stream, versioned):
    if versioned:
        try:
            return producer.__dlpack__(stream=stream or None, max_version=(1, 0))
        except TypeError:
            pass
    return producer.__dlpack__(stream=stream or None)

class _Offer:
    def __init__(self, exporter, device):
        self.exporter, self.device = exporter, device
    def __dlpack_device__(self):
        return self.device
    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if copy or dl_device is not None and tuple(dl_device) != self.device:
            raise BufferError("this tensor is only shared, never copied")
        if stream is None and self.device[0] == 2:
            stream = 1
        result = _export(self.exporter, max(stream or 0, 0), int(max_version is not None and max_version[0] >= 1))
        if isinstance(result, str):
            raise BufferError(result)
        return result
`

// Offer sets a variable to an object that a library's from_dlpack accepts.
func (py *Interpreter) Offer(variable string, deviceType, deviceID int, export Exporter) error {
	return py.Exec("%s = _Offer(%d, (%d, %d))", variable, exporters.Add(export), deviceType, deviceID)
}

var (
	exporters ffi.Handles[Exporter]
	// capsules has a func() for each capsule that exists, to call as it is destroyed.
	capsules sync.Map

	exportFunction = ffi.Trampoline[func(uintptr, uintptr) uintptr]{}
	destructor     = ffi.Trampoline[func(uintptr) uintptr]{Func: func(capsule object) uintptr {
		if end, ok := capsules.LoadAndDelete(capsule); ok {
			end.(func())()
		}
		return 0
	}}
	// exportMethod is a PyMethodDef.
	exportMethod [4]uintptr
)

func (py *Interpreter) prepareOffers() error {
	const varargs = 1
	exportFunction.Func = func(_, args object) object { return py.export(args) }
	exportMethod = [4]uintptr{staticText("_export\x00").address(), exportFunction.Addr(), varargs}
	if err := py.do(func() error {
		function := py.call("PyCFunction_NewEx", uintptr(unsafe.Pointer(&exportMethod)), 0, 0)
		if function == 0 || int32(py.call("PyDict_SetItemString", py.globals, uintptr(text("_export")), function)) != 0 {
			return py.exception()
		}
		return nil
	}); err != nil {
		return err
	}
	return py.Exec("%s", protocol)
}

// export returns a capsule, or a string that says why there is none.
func (py *Interpreter) export(args object) object {
	arg := func(i uintptr) uintptr { return py.call("PyLong_AsSize_t", py.call("PyTuple_GetItem", args, i)) }
	export, _ := exporters.Get(arg(0))
	versioned := arg(2) != 0
	tensor, drop, err := export(arg(1), versioned)
	if err != nil {
		return py.call("PyUnicode_FromString", uintptr(text(err.Error())))
	}
	fresh, _ := capsuleNames(versioned)
	capsule := py.call("PyCapsule_New", uintptr(tensor), fresh.address(), destructor.Addr())
	if capsule == 0 {
		drop()
		return 0
	}
	capsules.Store(capsule, func() {
		if int32(py.call("PyCapsule_IsValid", capsule, fresh.address())) != 0 {
			drop()
		}
	})
	return capsule
}
