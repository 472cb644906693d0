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
	libraries
}

// job is one piece of work, which adds 3 to every element of x in its own way.
type job struct {
	*shop
	stream *core.Stream
	x      *core.Buffer[int32]
	first  int32 // x counts up from this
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

// cycle is the number of turns in which every kind of job comes up.
const cycle = 211

// work does the job that turn selects, and checks its result.
func (s *shop) work(turn int) (err error) {
	j := &job{shop: s, first: int32(turn), n: 1 + turn*7919%4000}
	ways := []func() error{j.launch, j.twoStreams, j.relay, j.halves, j.readers, j.callback, j.cancelled, j.replay, j.exported}
	way := ways[turn%len(ways)]
	// The costly ones are rarer.
	switch turn % cycle {
	case 1:
		j.n, way = j.n+2<<20, j.launch
	case 2:
		way = j.reload
	case 3:
		way = j.throughPinned
	case 4:
		way = j.sample
	case 10, 50, 90, 130, 170:
		way = j.sort
	case 20, 60, 100, 140, 180:
		way = j.rank
	case 30, 110:
		way = j.multiply
	case 40, 120:
		j.n, way = signalLength, j.transform
	case 70, 150:
		way = j.draw
	case 80:
		way = j.reduce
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

	if j.stream, err = j.newStream(); err != nil {
		return err
	}
	host := make([]int32, j.n)
	for i := range host {
		host[i] = j.initial(i)
	}
	if j.x, err = own[*core.Buffer[int32]](j)(core.Upload(j.stream, host)); err != nil {
		return err
	}
	if err := way(); err != nil {
		return err
	}
	return expect(j.stream, "x", j.x, func(i int) int32 { return j.initial(i) + 3 })
}

// expect checks each element of b.
func expect[T comparable](stream *core.Stream, what string, b *core.Buffer[T], want func(i int) T) error {
	host := make([]T, b.Len())
	if err := b.CopyToHost(stream, host); err != nil {
		return err
	}
	for i, got := range host {
		if got != want(i) {
			return fmt.Errorf("%s: element %d of %d is %v, not %v", what, i, len(host), got, want(i))
		}
	}
	return nil
}

func alloc[T any](j *job, n int) (*core.Buffer[T], error) {
	return own[*core.Buffer[T]](j)(core.Alloc[T](j.stream, n))
}

func (j *job) newStream() (*core.Stream, error) { return own[*core.Stream](j)(j.dev.NewStream(nil)) }

// initial is element i of x before the job's work.
func (j *job) initial(i int) int32 { return j.first + int32(i) }

func (j *job) addOn(stream *core.Stream, value int32) error {
	return j.add.Launch(stream, core.Grid1D(j.n, 128), j.x, value, int32(j.n))
}

func (j *job) launch() error { return j.addOn(j.stream, 3) }

func (j *job) twoStreams() error {
	event, err := own[*core.Event](j)(j.dev.NewEvent(nil))
	return errors.Join(err, j.addOn(j.stream, 1), j.shared.WaitStream(j.stream), j.addOn(j.shared, 2), j.shared.Record(event), <-event.Done())
}

// relay passes x from stream to stream with no event.
func (j *job) relay() error {
	other, err := j.newStream()
	return errors.Join(err, j.addOn(other, 1), j.addOn(j.shared, 1), j.addOn(other, 1))
}

// halves writes the two halves of x on two streams, and then all of it on a third.
func (j *job) halves() error {
	other, err := j.newStream()
	half := j.n / 2
	for _, part := range []struct {
		stream    *core.Stream
		low, high int
	}{{other, 0, half}, {j.shared, half, j.n}} {
		if n := part.high - part.low; n > 0 {
			view, sliced := j.x.Slice(part.low, part.high)
			err = errors.Join(err, sliced, j.add.Launch(part.stream, core.Grid1D(n, 128), view, int32(2), int32(n)))
		}
	}
	return errors.Join(err, j.addOn(j.stream, 1))
}

// readers overwrites one buffer and frees another while other streams are to read them.
func (j *job) readers() error {
	other, err := j.newStream()
	between, err1 := alloc[int32](j, j.n)
	saved, err2 := alloc[int32](j, j.n)
	return errors.Join(err, err1, err2,
		between.CopyFrom(j.shared, j.x), j.launch(), saved.CopyFrom(other, between), between.Close(),
		expect(j.stream, "the copy", saved, j.initial))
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
