// Package python runs CPython inside this process, with no cgo, for the tests and
// the example that exchange tensors with it.
//
// The interpreter has a thread of its own and lasts as long as the process. It
// holds Python's lock only during a call, so deleters can run on other threads.
package python

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/internal/cthread"
	"github.com/purecuda/purecuda/internal/ffi"
)

// object is a PyObject *.
type object = uintptr

// Interpreter is the process's Python. Its methods are safe from any goroutine,
// but not from an [Exporter].
type Interpreter struct {
	symbols map[string]uintptr
	jobs    chan func()
	globals object
}

var symbolNames = []string{
	"Py_UTF8Mode", "Py_SetProgramName", "Py_SetPythonHome", "Py_InitializeEx", "Py_DecRef",
	"PyEval_SaveThread", "PyEval_RestoreThread", "PyImport_AddModule", "PyModule_GetDict", "PyRun_StringFlags",
	"PyDict_SetItemString", "PyTuple_GetItem", "PyLong_AsSize_t", "PyUnicode_AsUTF8", "PyUnicode_FromString",
	"PyErr_Fetch", "PyErr_NormalizeException", "PyErr_Clear", "PyObject_Repr", "PyCFunction_NewEx",
	"PyCapsule_New", "PyCapsule_GetPointer", "PyCapsule_IsValid", "PyCapsule_SetName",
}

// Start returns the interpreter of the python3 on PATH, with that program's
// packages. Without such a program or its shared library, the error matches
// [ErrNotFound].
func Start() (*Interpreter, error) { return start() }

var start = sync.OnceValues(func() (*Interpreter, error) {
	where, err := locate()
	if err != nil {
		return nil, err
	}
	py := &Interpreter{jobs: make(chan func())}
	if py.symbols, err = where.open(); err != nil {
		return nil, err
	}
	if err := cthread.Go(func() { py.serve(where) }); err != nil {
		return nil, err
	}
	// Importing site has run the .pth files only of the folders that it found itself.
	if err := py.Exec("import json, site, sys\nfor folder in %s:\n    if folder not in sys.path: site.addsitedir(folder)", Literal(where.Path)); err != nil {
		return nil, err
	}
	return py, py.prepareOffers()
})

func (py *Interpreter) serve(where *installation) {
	*(*int32)(ffi.Pointer(py.symbols["Py_UTF8Mode"])) = 1 // or else paths are ASCII in the C locale
	py.call("Py_SetProgramName", uintptr(wide(where.Program)))
	py.call("Py_SetPythonHome", uintptr(wide(where.Home)))
	py.call("Py_InitializeEx", 0) // the signals stay Go's
	py.globals = py.call("PyModule_GetDict", py.call("PyImport_AddModule", uintptr(text("__main__"))))
	for {
		thread := py.call("PyEval_SaveThread")
		job := <-py.jobs
		py.call("PyEval_RestoreThread", thread)
		job()
	}
}

// do runs job on the interpreter's thread, with its lock.
func (py *Interpreter) do(job func() error) error {
	result := make(chan error)
	py.jobs <- func() { result <- job() }
	return <-result
}

// call calls one of symbolNames.
//
//go:uintptrescapes
func (py *Interpreter) call(name string, args ...uintptr) uintptr {
	result, _ := ffi.Call(py.symbols[name], args...) // open has found them all
	return result
}

func text(s string) unsafe.Pointer { return unsafe.Pointer(unsafe.StringData(s + "\x00")) }

// wide returns s as a string of Linux's wchar_t.
func wide(s string) unsafe.Pointer { return unsafe.Pointer(&[]rune(s + "\x00")[0]) }

// The kinds of source that PyRun_StringFlags takes.
const statements, expression = 257, 258

// run calls use, which may be nil, with the value of source.
func (py *Interpreter) run(kind uintptr, source string, use func(object) error) error {
	return py.do(func() error {
		value := py.call("PyRun_StringFlags", uintptr(text(source)), kind, py.globals, py.globals, 0)
		if value == 0 {
			return fmt.Errorf("python raised %w in: %s", py.exception(), source)
		}
		defer py.call("Py_DecRef", value)
		if use == nil {
			return nil
		}
		return use(value)
	})
}

// exception takes the exception that has been raised.
func (py *Interpreter) exception() error {
	var kind, value, trace object
	py.call("PyErr_Fetch", uintptr(unsafe.Pointer(&kind)), uintptr(unsafe.Pointer(&value)), uintptr(unsafe.Pointer(&trace)))
	py.call("PyErr_NormalizeException", uintptr(unsafe.Pointer(&kind)), uintptr(unsafe.Pointer(&value)), uintptr(unsafe.Pointer(&trace)))
	description := py.call("PyObject_Repr", value)
	message := "an exception with no description"
	if description != 0 {
		message = py.string(description)
	}
	py.call("PyErr_Clear")
	for _, each := range []object{kind, value, trace, description} {
		py.call("Py_DecRef", each)
	}
	return errors.New(message)
}

func (py *Interpreter) string(value object) string {
	return ffi.GoString((*byte)(ffi.Pointer(py.call("PyUnicode_AsUTF8", value))))
}

// Exec runs statements in the main module, after formatting them as [fmt.Sprintf] does.
func (py *Interpreter) Exec(format string, args ...any) error {
	return py.run(statements, fmt.Sprintf(format, args...), nil)
}

// Eval stores the value of an expression in result, by way of JSON.
func (py *Interpreter) Eval(result any, format string, args ...any) error {
	return py.run(expression, "json.dumps(("+fmt.Sprintf(format, args...)+"))", func(value object) error {
		return json.Unmarshal([]byte(py.string(value)), result)
	})
}

// Literal returns an expression for value, by way of JSON. If that cannot hold
// the value, the expression raises an exception.
func Literal(value any) string {
	encoded, _ := json.Marshal(value)
	return fmt.Sprintf("json.loads(bytes.fromhex('%x'))", encoded)
}
