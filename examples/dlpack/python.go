package main

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/python"
)

// A library has Python for importing it, for a 3 by 2 array that counts from 0,
// and for waiting for its work.
type library struct{ name, load, array, wait string }

var (
	onGPU = []library{
		{"PyTorch", "import torch as lib; lib.cuda.init()", "lib.arange(6.0, device='cuda').reshape(3, 2)", "lib.cuda.synchronize()"},
		{"CuPy", "import cupy as lib", "lib.arange(6, dtype='float32').reshape(3, 2)", "lib.cuda.Device().synchronize()"},
	}
	onHost = []library{
		{"PyTorch", "import torch as lib", "lib.arange(6.0).reshape(3, 2)", "pass"},
		{"NumPy", "import numpy as lib", "lib.arange(6, dtype='float32').reshape(3, 2)", "pass"},
	}
)

func shareWithPython(stream *core.Stream, matrix *tensor.View) error {
	py, err := python.Start()
	if errors.Is(err, python.ErrNotFound) {
		fmt.Println("Python is left out:", err)
		return nil
	}
	if err != nil {
		return err
	}
	libraries := onGPU
	if stream == nil {
		libraries = onHost
	}
	for _, lib := range libraries {
		if err := py.Exec("%s", lib.load); err != nil {
			fmt.Printf("%s is left out: %v\n", lib.name, err)
		} else if err := errors.Join(lib.give(py, stream, matrix), lib.take(py, stream)); err != nil {
			return err
		}
	}
	return nil
}

// give lets the library multiply two of the matrix's columns by ten.
func (lib library) give(py *python.Interpreter, stream *core.Stream, matrix *tensor.View) error {
	if err := tensor.CopyFromHost(stream, matrix, []float32{1, 2, 3, 4, 5, 6}); err != nil {
		return err
	}
	columns, err := matrix.Step(1, 2)
	if err != nil {
		return err
	}
	// This is what __dlpack__ does. The consumer names the stream that it will use.
	export := func(handle uintptr, versioned bool) (_ unsafe.Pointer, drop func(), err error) {
		streams := &tensor.Streams{Producer: stream}
		if handle != 0 {
			if streams.Consumer, err = tensor.BorrowStream(stream.Device(), cuda.Stream(handle)); err != nil {
				return nil, nil, err
			}
			defer streams.Consumer.Close()
		}
		if !versioned {
			managed, err := columns.ToLegacyDLPack(streams)
			return unsafe.Pointer(managed), managed.Delete, err
		}
		managed, err := columns.ToDLPack(streams)
		return unsafe.Pointer(managed), managed.Delete, err
	}
	device := columns.DLDevice()
	if err := py.Offer("columns", int(device.Type), int(device.ID), export); err != nil {
		return err
	}
	if err := py.Exec("x = lib.from_dlpack(columns); x *= 10; %s; del x", lib.wait); err != nil {
		return err
	}
	return expect(stream, lib.name+" scaled two columns of Go's matrix", matrix, 10, 2, 30, 40, 5, 60)
}

// take reads the transpose of the library's array, which Python has dropped by then.
func (lib library) take(py *python.Interpreter, stream *core.Stream) error {
	managed, versioned, err := py.Take(lib.array+".T", uintptr(stream.Handle()), true)
	if err != nil {
		return err
	}
	var theirs *tensor.View
	streams := &tensor.Streams{Consumer: stream} // the library has made it wait already
	if versioned {
		theirs, err = tensor.FromDLPack((*tensor.DLManagedTensorVersioned)(managed), streams)
	} else {
		theirs, err = tensor.FromLegacyDLPack((*tensor.DLManagedTensor)(managed), streams)
	}
	if err != nil {
		return err
	}
	defer theirs.Close()
	return expect(stream, lib.name+" lent Go a transposed array", theirs, 0, 2, 4, 1, 3, 5)
}
