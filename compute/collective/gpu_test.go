package collective_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/compute/collective"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

var reductions = []collective.Reduction{collective.Sum, collective.Product, collective.Max, collective.Min, collective.Mean}

// small gives three ranks every combination of -2 to 2, whose sums and products
// every type holds exactly.
func small(rank, i int) int { return i/[]int{1, 5, 25}[rank]%5 - 2 }

const combinations = 125

type arithmetic interface {
	int8 | uint8 | int32 | uint32 | int64 | uint64 | float64
}

func reduced[T arithmetic](how collective.Reduction, i int) T {
	a, b, c := T(small(0, i)), T(small(1, i)), T(small(2, i))
	return map[collective.Reduction]T{
		collective.Sum: a + b + c, collective.Product: a * b * c, collective.Max: max(a, b, c), collective.Min: min(a, b, c), collective.Mean: (a + b + c) / 3,
	}[how]
}

// reduceAll returns the result of each reduction, made in one group.
func reduceAll[T collective.Number](p *process, comm *collective.Comm, convert func(int) T) []*core.Buffer[T] {
	src := upload(p, p.stream, sequence(combinations, func(i int) T { return convert(small(p.rank, i)) })...)
	results := sequence(len(reductions), func(int) *core.Buffer[T] { return upload(p, p.stream, make([]T, combinations)...) })
	require.NoError(p, comm.Group(func(comm *collective.Comm) (err error) {
		for i, how := range reductions {
			err = errors.Join(err, collective.AllReduce(p.ctx, p.stream, results[i], src, how, comm))
		}
		return err
	}))
	return results
}

func reducesIntegers[T arithmetic](p *process, comm *collective.Comm) {
	for i, result := range reduceAll(p, comm, func(v int) T { return T(v) }) {
		holds(p, fmt.Sprintf("%v of %T", reductions[i], T(0)), result, func(j int) T { return reduced[T](reductions[i], j) })
	}
}

// reducesFloats allows only the mean to be rounded, to the given bits of fraction.
func reducesFloats[T collective.Number](p *process, comm *collective.Comm, bits int, narrow func(float32) T, widen func(T) float32) {
	for i, result := range reduceAll(p, comm, func(v int) T { return narrow(float32(v)) }) {
		how, tolerance := reductions[i], 0.0
		if how == collective.Mean {
			tolerance = math.Ldexp(2, -bits)
		}
		for j, got := range download(p, result) {
			if !assert.InDelta(p, reduced[float64](how, j), widen(got), tolerance, "%v of %T, element %d", how, got, j) {
				break
			}
		}
	}
}

func TestGPUReductions(t *testing.T) {
	p := spawn(t, 3)
	if p == nil {
		return
	}
	comm := p.join(3)
	reducesIntegers[int8](p, comm)
	reducesIntegers[uint8](p, comm)
	reducesIntegers[int32](p, comm)
	reducesIntegers[uint32](p, comm)
	reducesIntegers[int64](p, comm)
	reducesIntegers[uint64](p, comm)
	reducesFloats(p, comm, 22, func(v float32) float32 { return v }, func(v float32) float32 { return v })
	reducesFloats(p, comm, 23, func(v float32) float64 { return float64(v) }, func(v float64) float32 { return float32(v) })
	reducesFloats(p, comm, 10, core.NewFloat16, core.Float16.Float32)
	reducesFloats(p, comm, 7, core.NewBFloat16, core.BFloat16.Float32)
	if comm.Device().ComputeCapability().Major >= 9 {
		reducesFloats(p, comm, 3, core.NewFloat8E4M3, core.Float8E4M3.Float32)
		reducesFloats(p, comm, 2, core.NewFloat8E5M2, core.Float8E5M2.Float32)
	}
	require.NoError(t, comm.Barrier(p.ctx, p.stream))
}

func TestGPUCollectives(t *testing.T) {
	p := spawn(t, 3)
	if p == nil {
		return
	}
	comm, ctx, stream, rank := p.join(3), p.ctx, p.stream, p.rank
	assert.Equal(t, []int{rank, 3}, []int{comm.Rank(), comm.Size()})
	value := func(rank, i int) int64 { return int64(rank+1)<<32 + int64(i) }
	sum := func(i int) int64 { return value(0, i) + value(1, i) + value(2, i) }
	mine := func(n int) *core.Buffer[int64] {
		return upload(t, stream, sequence(n, func(i int) int64 { return value(rank, i) })...)
	}
	blank := func(n int) *core.Buffer[int64] { return upload(t, stream, make([]int64, n)...) }

	for _, c := range []struct {
		n       int
		inPlace bool
	}{{0, false}, {7, false}, {7, true}, {100_003, false}} {
		n := c.n
		// apart returns b if the call is in place, and otherwise a new buffer like it.
		apart := func(b *core.Buffer[int64]) *core.Buffer[int64] {
			if c.inPlace {
				return b
			}
			return blank(b.Len())
		}
		name := func(function string) string { return fmt.Sprintf("%s %+v", function, c) }

		src := mine(n)
		dst := apart(src)
		require.NoError(t, collective.AllReduce(ctx, stream, dst, src, collective.Sum, comm))
		holds(p, name("AllReduce"), dst, sum)

		if src, dst = mine(n), nil; rank == 1 {
			dst = apart(src)
		}
		require.NoError(t, collective.Reduce(ctx, stream, dst, src, collective.Sum, 1, comm))
		if rank == 1 {
			holds(p, name("Reduce"), dst, sum)
		}

		if src, dst = nil, blank(n); rank == 2 {
			src = mine(n)
			dst = apart(src)
		}
		require.NoError(t, collective.Broadcast(ctx, stream, dst, src, 2, comm))
		holds(p, name("Broadcast"), dst, func(i int) int64 { return value(2, i) })

		dst = blank(3 * n)
		src = apart(slice(t, dst, rank*n, (rank+1)*n))
		require.NoError(t, src.CopyFrom(stream, mine(n)))
		require.NoError(t, collective.AllGather(ctx, stream, dst, src, comm))
		holds(p, name("AllGather"), dst, func(i int) int64 { return value(i/n, i%n) })

		src = mine(3 * n)
		dst = apart(slice(t, src, rank*n, (rank+1)*n))
		require.NoError(t, collective.ReduceScatter(ctx, stream, dst, src, collective.Sum, comm))
		holds(p, name("ReduceScatter"), dst, func(i int) int64 { return sum(rank*n + i) })

		src, dst = mine(3*n), blank(3*n)
		require.NoError(t, collective.AllToAll(ctx, stream, dst, src, comm))
		holds(p, name("AllToAll"), dst, func(i int) int64 { return value(i/n, rank*n+i%n) })

		src, dst = mine(n), blank(n)
		require.NoError(t, comm.Group(func(comm *collective.Comm) error {
			return errors.Join(collective.Send(ctx, stream, src, (rank+1)%3, comm), collective.Receive(ctx, stream, dst, (rank+2)%3, comm))
		}))
		holds(p, name("a ring"), dst, func(i int) int64 { return value((rank+2)%3, i) })
	}

	type record struct{ A, B, C uint8 }
	message := upload(t, stream, record{uint8(rank), 5, 6})
	switch rank {
	case 0:
		require.NoError(t, collective.Send(ctx, stream, message, 2, comm))
	case 2:
		require.NoError(t, collective.Receive(ctx, stream, message, 0, comm))
		holds(p, "Receive", message, func(int) record { return record{0, 5, 6} })
	}
	require.NoError(t, comm.Barrier(ctx, stream))
}

func TestGPUSplitAndGoroutines(t *testing.T) {
	p := spawn(t, 3)
	if p == nil {
		return
	}
	comm := p.join(3)
	half := coretest.Keep(comm.Split(p.ctx, p.rank%2, -p.rank))(t)
	assert.Equal(t, [][2]int{{1, 2}, {0, 1}, {0, 2}}[p.rank], [2]int{half.Rank(), half.Size()})
	p.sums(half)
	p.sums(comm)

	// This process now has two ranks, and gives each a goroutine. As they share a GPU
	// they take turns, since NCCL needs their calls in one order in every process.
	var drivers sync.WaitGroup
	turns := [...]chan struct{}{make(chan struct{}, 1), make(chan struct{}, 1)}
	for i, each := range []*collective.Comm{comm, half} {
		stream := coretest.Stream(t)
		x := upload(t, stream, int32(1))
		drivers.Go(func() {
			for range 5 {
				<-turns[i]
				assert.NoError(t, collective.AllReduce(p.ctx, stream, x, x, collective.Sum, each))
				turns[1-i] <- struct{}{}
			}
			got := make([]int32, 1)
			assert.NoError(t, x.CopyToHostContext(p.ctx, stream, got))
			assert.EqualValues(t, math.Pow(float64(each.Size()), 5), got[0])
		})
	}
	turns[0] <- struct{}{}
	drivers.Wait()
	require.NoError(t, comm.Close())
	p.sums(half)
}

func TestGPUOrderAndLifetime(t *testing.T) {
	p := spawn(t, 3)
	if p == nil {
		return
	}
	comm := p.join(3)
	p.sums(comm)
	for _, stream := range []*core.Stream{p.stream.Context().LegacyStream(), p.stream.Context().PerThreadStream()} {
		x := upload(t, p.stream, int32(p.rank))
		require.NoError(t, collective.AllReduce(p.ctx, stream, x, x, collective.Max, comm))
		holds(p, "on a default stream", x, func(int) int32 { return 2 })
	}

	writer, reducer := coretest.Stream(t), coretest.Stream(t)
	src, dst := upload[int32](t, p.stream, 0, 0), upload[int32](t, p.stream, 0, 0)
	require.NoError(t, src.Fill(writer, 0))
	resume := gputest.Pause(t, writer)
	require.NoError(t, src.Fill(writer, int32(10+p.rank)))
	require.NoError(t, collective.AllReduce(p.ctx, reducer, dst, src, collective.Sum, comm))
	require.NoError(t, errors.Join(src.Close(), comm.Close(), reducer.Close()))
	resume()
	holds(p, "after everything was closed", dst, func(int) int32 { return 33 })
	p.meet("done", 3)
}

func (p *process) capture(record func() error) (*graph.Graph, *graph.Exec) {
	g := coretest.Keep(graph.Capture(p.stream, func(*graph.Builder) error { return record() }, nil))(p)
	return g, coretest.Keep(g.Instantiate(nil))(p)
}

func TestGPUGraph(t *testing.T) {
	p := spawn(t, 3)
	if p == nil {
		return
	}
	comm := p.join(3) // which has yet to connect anything
	x, y, next := upload(t, p.stream, int32(0)), upload(t, p.stream, int32(0)), upload(t, p.stream, int32(0))
	_, exec := p.capture(func() error {
		return errors.Join(
			collective.AllReduce(p.ctx, p.stream, y, x, collective.Sum, comm),
			comm.Group(func(comm *collective.Comm) error {
				return errors.Join(collective.Send(p.ctx, p.stream, x, (p.rank+1)%3, comm), collective.Receive(p.ctx, p.stream, next, (p.rank+2)%3, comm))
			}))
	})
	for round := range int32(3) {
		if round == 2 {
			p.sums(comm)
			require.NoError(t, comm.Close())
		}
		require.NoError(t, x.Fill(p.stream, 10*round+int32(p.rank)))
		require.NoError(t, exec.Launch(p.stream))
		holds(p, "the sum", y, func(int) int32 { return 30*round + 3 })
		holds(p, "the ring", next, func(int) int32 { return 10*round + int32(p.rank+2)%3 })
	}
}

func TestGPUAllDevicesOfOneProcess(t *testing.T) {
	p := spawn(t, 1)
	if p == nil {
		return
	}
	comms, err := collective.New(p.ctx)
	require.NoError(t, err)
	var drivers sync.WaitGroup
	for _, comm := range comms {
		own := *p
		own.stream = coretest.Keep(coretest.Keep(comm, nil)(t).Device().NewStream(nil))(t)
		drivers.Go(func() {
			own.sums(comm)
			n := comm.Size()
			src, dst := upload(t, own.stream, sequence(n, func(i int) int { return 10*comm.Rank() + i })...), upload(t, own.stream, make([]int, n)...)
			assert.NoError(t, collective.AllToAll(p.ctx, own.stream, dst, src, comm))
			holds(&own, "AllToAll", dst, func(i int) int { return 10*i + comm.Rank() })
			assert.NoError(t, comm.Barrier(p.ctx, own.stream))
		})
	}
	drivers.Wait()
}

func TestGPUOneRank(t *testing.T) {
	p := spawn(t, 1)
	if p == nil {
		return
	}
	comm := p.join(1)
	p.copiesAlone(comm)

	x, y, z := upload(t, p.stream, 7), upload(t, p.stream, 0), upload(t, p.stream, 0)
	require.NoError(t, comm.Group(func(comm *collective.Comm) error {
		return errors.Join(collective.Send(p.ctx, p.stream, x, 0, comm), collective.AllGather(p.ctx, p.stream, y, x, comm),
			collective.Receive(p.ctx, p.stream, z, 0, comm))
	}))
	assert.Equal(t, [][]int{{7}, {7}}, [][]int{download(p, y), download(p, z)})
}

func TestGPUWithCuPy(t *testing.T) {
	coretest.Device(t)
	python := testenv.Program(t, "python3")
	if !testenv.InChild(t) && exec.CommandContext(t.Context(), python, "-c", "import importlib.util as u; assert u.find_spec('cupy')").Run() != nil {
		testenv.Missing(t, "python3 has no CuPy")
	}
	p := spawn(t, 2)
	if p == nil {
		return
	}
	id := p.id()
	if p.rank == 0 {
		library, err := loader.Find(loader.KindLibrary, loader.NCCL)
		require.NoError(t, err)
		third := exec.CommandContext(p.ctx, python, "testdata/rank.py", library.Path, id.String())
		third.Env, third.Stdout, third.Stderr = append(os.Environ(), loopback(2)...), os.Stdout, os.Stdout
		require.NoError(t, third.Start())
		t.Cleanup(func() { assert.NoError(t, third.Wait(), "the CuPy rank") })
	}
	comm := coretest.Keep(collective.Join(p.ctx, p.stream.Device(), id, p.rank, 3))(t)
	x := upload(t, p.stream, sequence(1000, func(i int) float32 { return float32(i * (p.rank + 1)) })...)
	require.NoError(t, collective.AllReduce(p.ctx, p.stream, x, x, collective.Sum, comm))
	holds(p, "the sum", x, func(i int) float32 { return float32(6 * i) })
	require.NoError(t, collective.Broadcast(p.ctx, p.stream, x, nil, 2, comm))
	holds(p, "CuPy's values", x, func(i int) float32 { return float32(3 * i) })
	src, dst := upload(t, p.stream, int32(10*p.rank), int32(10*p.rank+1), int32(10*p.rank+2)), upload[int32](t, p.stream, 0, 0, 0)
	require.NoError(t, collective.AllToAll(p.ctx, p.stream, dst, src, comm))
	holds(p, "the exchange", dst, func(i int) int32 { return int32(10*i + p.rank) })
}
