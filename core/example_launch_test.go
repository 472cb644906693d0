package core_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/cuda"
)

const squareSource = `extern "C" __global__ void square(float *x, int n) {
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i < n) x[i] *= x[i];
}`

// orExit keeps the examples short.
func orExit[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleKernel_Launch() {
	dev := orExit(core.GetDevice(0))
	stream := orExit(dev.NewStream(nil))
	defer stream.Close()
	lib := orExit(jit.Build(context.Background(), dev, squareSource, nil))
	defer lib.Close()
	square := orExit(lib.Kernel("square"))

	xs := []float32{1, 2, 3}
	x := orExit(core.Upload(stream, xs))
	defer x.Close()
	err := square.Launch(stream, core.Grid1D(len(xs), 256), x, int32(len(xs)))
	if err == nil {
		err = x.CopyToHost(stream, xs)
	}
	fmt.Println(xs, err) // [1 4 9] <nil>
}

// A server gives each request a stream of its own. One that is cancelled leaves its
// work behind on that stream, where it delays no other request.
func Example_server() {
	dev := orExit(core.GetDevice(0))
	lib := orExit(jit.Build(context.Background(), dev, squareSource, nil))
	defer lib.Close()
	square := orExit(lib.Kernel("square"))

	serve := func(ctx context.Context, xs []float32) error {
		stream, err := dev.NewStream(&core.StreamOptions{BlockingSync: true})
		if err != nil {
			return err
		}
		defer stream.Close()
		x, err := core.UploadContext(ctx, stream, xs)
		if err != nil {
			return err
		}
		defer x.Close() // safe while the kernel runs: the free comes after it
		if err := square.Launch(stream, core.Grid1D(len(xs), 256), x, int32(len(xs))); err != nil {
			return err
		}
		return x.CopyToHostContext(ctx, stream, xs)
	}
	if err := serve(context.Background(), []float32{1, 2, 3}); errors.Is(err, core.ErrContextLost) {
		log.Fatal("the process must restart: ", err)
	}
}

func ExampleEvent_Since() {
	dev := orExit(core.GetDevice(0))
	stream := orExit(dev.NewStream(nil))
	defer stream.Close()
	x := orExit(core.Alloc[float32](stream, 1<<28))
	defer x.Close()
	timing := &core.EventOptions{Timing: true}
	start, end := orExit(dev.NewEvent(timing)), orExit(dev.NewEvent(timing))
	defer start.Close()
	defer end.Close()

	if err := errors.Join(stream.Record(start), x.Fill(stream, 1), stream.Record(end), end.Sync(context.Background())); err != nil {
		log.Fatal(err)
	}
	fmt.Println("filling took", orExit(end.Since(start)))
}

// An Op puts other CUDA code's work on a stream, here a call of package cuda.
func ExampleOp() {
	stream := orExit(orExit(core.GetDevice(0)).NewStream(nil))
	defer stream.Close()
	x := orExit(core.Alloc[uint32](stream, 1024))
	defer x.Close()

	op := orExit(stream.Begin())
	defer op.End()
	address := op.Write(x)
	fmt.Println(op.Do(func(raw cuda.Stream) error {
		return cuda.MemsetD32Async(address, 7, uint64(x.Len()), raw)
	}))
}

func ExampleDevice_NewGreenContext() {
	dev := orExit(core.GetDevice(0))
	groups, rest, err := orExit(dev.SMs()).Split(core.SMGroup{Count: 16})
	if err != nil {
		log.Fatal(err)
	}
	green := orExit(dev.NewGreenContext(groups, nil))
	defer green.Close()
	stream := orExit(green.NewStream(nil))
	defer stream.Close()
	fmt.Println("kernels on the stream get", groups[0].Count(), "multiprocessors, and leave", rest.Count())
}
