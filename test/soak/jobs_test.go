//go:build linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/core/texture"
	"github.com/purecuda/purecuda/graph"
)

const source = `
extern "C" __global__ void add(int *x, int value, int n) {
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i < n) x[i] += value;
}
extern "C" __global__ void fetch(int *x, cudaTextureObject_t from, int n) {
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i < n) x[i] += tex1D<int>(from, i);
}`

// shop is what all the jobs share.
type shop struct {
	dev        *core.Device
	code       *core.ObjectCode
	add, fetch *core.Kernel
	pinned     core.MemoryResource
	shared     *core.Stream
}

// job is one piece of work, which adds 3 to every element of x in its own way.
type job struct {
	*shop
	stream *core.Stream
	x      *core.Buffer[int32]
	n      int
	made   []io.Closer
}

// own has a new object closed when the job ends.
func own[T io.Closer](j *job) func(T, error) (T, error) {
	return func(value T, err error) (T, error) {
		j.made = append(j.made, value)
		return value, err
	}
}

// work does the job that turn selects, and checks its result.
func (s *shop) work(turn int) (err error) {
	j := &job{shop: s, n: 1 + turn*7919%4000}
	way := []func() error{j.launch, j.twoStreams, j.callback, j.cancelled, j.replay, j.exported}[turn%6]
	// The costly ones are rarer.
	switch turn % 211 {
	case 1:
		j.n, way = j.n+2<<20, j.launch
	case 2:
		way = j.reload
	case 3:
		way = j.throughPinned
	case 4:
		way = j.sample
	}
	defer func() {
		if turn%2 == 0 {
			slices.Reverse(j.made)
		}
		for _, made := range j.made {
			err = errors.Join(err, made.Close())
		}
		if err != nil {
			err = fmt.Errorf("job %d: %w", turn, err)
		}
	}()

	if j.stream, err = own[*core.Stream](j)(s.dev.NewStream(nil)); err != nil {
		return err
	}
	host := make([]int32, j.n)
	for i := range host {
		host[i] = int32(turn + i)
	}
	if j.x, err = own[*core.Buffer[int32]](j)(core.Upload(j.stream, host)); err != nil {
		return err
	}
	if err := errors.Join(way(), j.x.CopyToHost(j.stream, host)); err != nil {
		return err
	}
	for i, got := range host {
		if want := int32(turn + i + 3); got != want {
			return fmt.Errorf("element %d of %d is %d, not %d", i, j.n, got, want)
		}
	}
	return nil
}

func (j *job) addOn(stream *core.Stream, value int32) error {
	return j.add.Launch(stream, core.Grid1D(j.n, 128), j.x, value, int32(j.n))
}

func (j *job) launch() error { return j.addOn(j.stream, 3) }

func (j *job) twoStreams() error {
	event, err := own[*core.Event](j)(j.dev.NewEvent(nil))
	return errors.Join(err, j.addOn(j.stream, 1), j.shared.WaitStream(j.stream), j.addOn(j.shared, 2), j.shared.Record(event), <-event.Done())
}

func (j *job) callback() error {
	var value atomic.Int32
	err := errors.Join(j.stream.Callback(func() { value.Store(3) }), j.stream.Sync(context.Background()))
	return errors.Join(err, j.addOn(j.stream, value.Load()))
}

func (j *job) cancelled() error {
	err := j.launch()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Microsecond)
	defer cancel()
	if waited := j.stream.Sync(ctx); !errors.Is(waited, context.DeadlineExceeded) {
		err = errors.Join(err, waited)
	}
	return err
}

func (j *job) replay() error {
	g, err := own[*graph.Graph](j)(graph.Capture(j.stream, func(*graph.Builder) error { return j.addOn(j.stream, 1) }, nil))
	if err != nil {
		return err
	}
	exec, err := g.Instantiate(nil)
	return errors.Join(err, exec.Launch(j.stream), exec.Launch(j.stream), exec.Launch(j.stream), exec.Close())
}

func (j *job) exported() error {
	view, err := tensor.Of(j.x, j.n)
	if err != nil {
		return err
	}
	exported, err := view.ToDLPack(nil)
	if err != nil {
		return err
	}
	imported, err := own[*tensor.View](j)(tensor.FromDLPack(exported, nil))
	return errors.Join(err, j.add.Launch(j.stream, core.Grid1D(j.n, 128), imported, int32(3), int32(j.n)))
}

func (j *job) reload() error {
	lib, err := own[*core.Library](j)(core.Load(j.code))
	if err != nil {
		return err
	}
	add, err := lib.Kernel("add") // left to the collector
	return errors.Join(err, add.Launch(j.stream, core.Grid1D(j.n, 128), j.x, int32(3), int32(j.n)))
}

func (j *job) throughPinned() error {
	host, err := own[*core.Buffer[int32]](j)(core.AllocFrom[int32](j.stream, j.pinned, j.n))
	return errors.Join(err, j.launch(), host.CopyFrom(j.stream, j.x), j.x.Fill(j.stream, -1), j.x.CopyFrom(j.stream, host))
}

func (j *job) sample() error {
	array, err := own[*texture.Array[int32]](j)(texture.NewArray[int32](j.stream.Context(), texture.Shape{Width: j.n}, nil))
	if err != nil {
		return err
	}
	threes, err := own[*texture.Texture](j)(texture.New(array, nil))
	return errors.Join(err, array.CopyFromHost(j.stream, slices.Repeat([]int32{3}, j.n)),
		j.fetch.Launch(j.stream, core.Grid1D(j.n, 128), j.x, threes, int32(j.n)))
}
