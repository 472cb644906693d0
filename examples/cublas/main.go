// Cublas shows how to call any raw library on a stream, with a cuBLAS function that
// package blas does not wrap. The call is ordered like any other work, waits for no
// other stream, and can be captured. It is checked directly and from a graph.
package main

import (
	"errors"
	"fmt"
	"log"
	"sync"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/cudax"
	"github.com/purecuda/purecuda/cudax/cublas"
	"github.com/purecuda/purecuda/graph"
)

// A library is a handle for one context. Making one is slow and destroying one waits
// for the device, so it lasts as long as the context. It takes one call at a time.
type library struct {
	mu     sync.Mutex
	handle cublas.Handle
}

var libraries = core.ContextLocal[*library]{New: func() *library { return new(library) }}

func (l *library) Close() error {
	if l.handle == 0 {
		return nil
	}
	return cublas.Destroy(l.handle)
}

// sumMagnitudes sets the first element of result to the sum of |x[i]|.
func sumMagnitudes(stream *core.Stream, result, x *core.Buffer[float32]) error {
	if result.Len() == 0 {
		return errors.New("the result needs an element") // the library checks no lengths
	}
	op, err := stream.Begin()
	if err != nil {
		return err
	}
	defer op.End()
	// These keep the buffers alive, and order the call after their uses on other streams.
	to, from, n := op.Write(result), op.Read(x), x.Len()

	l := libraries.Get(op)
	return op.Do(func(s cuda.Stream) error { // on a thread where the stream's context is current
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.handle == 0 {
			if err := cublas.Create(&l.handle); err != nil {
				return err
			}
		}
		// With a workspace of its own, the call shares nothing with other streams or graphs.
		const workspaceSize = 4 << 20
		workspace, err := op.Scratch(workspaceSize)
		if err != nil {
			return err
		}
		if err := errors.Join(
			cublas.SetStream(l.handle, s),
			cublas.SetWorkspace(l.handle, workspace, workspaceSize),
			cublas.SetPointerMode(l.handle, cublas.PointerModeDevice), // a result on the host would mean a wait
		); err != nil {
			return err
		}
		return cublas.Sasum64(l.handle, int64(n), from, 1, cudax.Device[float32](to))
	})
}

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	dev, err := core.GetDevice(0)
	if err != nil {
		return err
	}
	stream, err := dev.NewStream(nil)
	if err != nil {
		return err
	}
	defer stream.Close()
	const n = 1 << 20
	x, err := core.Alloc[float32](stream, n)
	if err != nil {
		return err
	}
	defer x.Close()
	result, err := core.Alloc[float32](stream, 1)
	if err != nil {
		return err
	}
	defer result.Close()

	direct := func() error { return sumMagnitudes(stream, result, x) }
	captured, err := graph.Capture(stream, func(*graph.Builder) error { return direct() }, nil)
	if err != nil {
		return err
	}
	defer captured.Close()
	exec, err := captured.Instantiate(nil)
	if err != nil {
		return err
	}
	defer exec.Close()

	for i, call := range []func() error{direct, func() error { return exec.Launch(stream) }} {
		value, got := float32(i+2), make([]float32, 1)
		if err := errors.Join(x.Fill(stream, -value), call(), result.CopyToHost(stream, got)); err != nil {
			return err
		}
		if got[0] != n*value {
			return fmt.Errorf("the sum is %v, and should be %v", got[0], n*value)
		}
	}
	fmt.Println("the sums are right, both directly and from a graph")
	return nil
}
