// Dlpack shares tensors with no copy. First it goes through DLPack's C interface
// alone, as a C library would. Then, if python3 has PyTorch, CuPy or NumPy, it
// loads Python into this process and shares tensors both ways with each.
//
// The tensors are on the GPU, or in host memory if there is none.
package main

import (
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/loader"
)

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	var stream *core.Stream // stays nil on the host
	device := tensor.DLDevice{Type: tensor.DLCPU}
	switch dev, err := core.GetDevice(0); {
	case errors.Is(err, loader.ErrNotFound), errors.Is(err, cuda.ErrNoDevice):
		fmt.Println("There is no GPU, so the tensors are in host memory.")
	case err != nil:
		return err
	default:
		if stream, err = dev.NewStream(nil); err != nil {
			return err
		}
		defer stream.Close()
		device.Type = tensor.DLCUDA
	}

	matrix, err := allocate(stream, device)
	if err != nil {
		return err
	}
	defer matrix.Close()
	if err := shareWithoutPython(stream, matrix); err != nil {
		return err
	}
	return shareWithPython(stream, matrix)
}

// allocate asks a library for a 2 by 3 matrix through its table of C functions.
// The table is this module's own, and PyTorch's works in the same way.
func allocate(stream *core.Stream, device tensor.DLDevice) (*tensor.View, error) {
	table := tensor.ExchangeAPI()
	streams := &tensor.Streams{Consumer: stream}
	if stream != nil {
		handle, err := table.WorkStream(device)
		if err != nil {
			return nil, err
		}
		if streams.Producer, err = tensor.BorrowStream(stream.Device(), handle); err != nil {
			return nil, err
		}
		defer streams.Producer.Close()
	}
	managed, err := table.Allocate(device, tensor.Float32, 2, 3)
	if err != nil {
		return nil, err
	}
	return tensor.FromDLPack(managed, streams)
}

// shareWithoutPython exports the transpose, and writes to it as its consumer.
func shareWithoutPython(stream *core.Stream, matrix *tensor.View) error {
	transposed, err := matrix.Permute(1, 0)
	if err != nil {
		return err
	}
	managed, err := transposed.ToDLPack(nil)
	if err != nil {
		return err
	}
	theirs, err := tensor.FromDLPack(managed, &tensor.Streams{Consumer: stream})
	if err != nil {
		return err
	}
	defer theirs.Close() // calls the deleter
	if err := tensor.CopyFromHost(stream, theirs, []float32{1, 4, 2, 5, 3, 6}); err != nil {
		return err
	}
	return expect(stream, "the consumer wrote through the transpose", matrix, 1, 2, 3, 4, 5, 6)
}

func expect(stream *core.Stream, what string, v *tensor.View, want ...float32) error {
	got := make([]float32, v.Len())
	if err := tensor.CopyToHost(stream, got, v); err != nil {
		return err
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s, and Go reads %v, which should be %v", what, got, want)
	}
	fmt.Printf("%s: %v is %v\n", what, v, got)
	return nil
}
