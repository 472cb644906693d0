package collective_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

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

func TestMain(m *testing.M) { gputest.Main(m) }

// patience is the deadline of whatever should succeed.
const patience = 30 * time.Second

// A process is one of several that run the same test on one GPU. Each passes for a
// machine of its own, so NCCL connects them by sockets on the loopback interface.
type process struct {
	*testing.T
	ctx    context.Context
	stream *core.Stream
	rank   int
	dir    string // shared by all
	joins  int
}

func loopback(rank int) []string {
	return []string{fmt.Sprint("NCCL_HOSTID=test", rank), "NCCL_SOCKET_IFNAME=lo", "NCCL_IB_DISABLE=1", "NCCL_RAS_ENABLE=0"}
}

// spawn runs the rest of the test in n processes. In the parent it waits for them,
// takes on their outcome and returns nil.
func spawn(t *testing.T, n int) *process {
	if testenv.InChild(t) {
		rank, err := strconv.Atoi(os.Getenv("TEST_RANK"))
		require.NoError(t, err)
		return &process{T: t, ctx: within(t, patience), stream: coretest.Stream(t), rank: rank, dir: os.Getenv("TEST_DIR")}
	}
	coretest.Device(t)
	if _, err := loader.Find(loader.KindLibrary, loader.NCCL); err != nil {
		testenv.Missing(t, "%v", err)
	}
	dir := t.TempDir()
	var children sync.WaitGroup
	for rank := range n {
		children.Go(func() {
			out, err := testenv.Command(t, append(loopback(rank), fmt.Sprint("TEST_RANK=", rank), "TEST_DIR="+dir)...).CombinedOutput()
			text := "| " + strings.ReplaceAll(string(out), "\n", "\n| ")
			if _, absent := os.Stat(filepath.Join(dir, fmt.Sprint("killed", rank))); err != nil && absent != nil {
				t.Errorf("process %d: %v\n%s", rank, err, text)
			} else {
				t.Logf("process %d:\n%s", rank, text)
			}
		})
	}
	children.Wait()
	return nil
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	t.Cleanup(cancel)
	return ctx
}

// post leaves a message for the other processes.
func (p *process) post(name string, text []byte) {
	path := filepath.Join(p.dir, name)
	require.NoError(p, os.WriteFile(path+".part", text, 0o600))
	require.NoError(p, os.Rename(path+".part", path))
}

func (p *process) read(name string) []byte {
	for ; ; time.Sleep(5 * time.Millisecond) {
		if text, err := os.ReadFile(filepath.Join(p.dir, name)); err == nil {
			return text
		}
		require.NoError(p, p.ctx.Err(), "nobody posted %s", name)
	}
}

// meet waits until the first n processes have got here.
func (p *process) meet(name string, n int) {
	p.post(fmt.Sprint(name, p.rank), nil)
	for rank := range n {
		p.read(fmt.Sprint(name, rank))
	}
}

// id returns the next ID, which the first process makes.
func (p *process) id() (id collective.ID) {
	p.joins++
	name := fmt.Sprint("id", p.joins)
	if p.rank == 0 {
		made, err := collective.NewID()
		require.NoError(p, err)
		p.post(name, []byte(made.String()+"\n"))
	}
	require.NoError(p, id.UnmarshalText(p.read(name)))
	return id
}

func (p *process) join(size int) *collective.Comm {
	return coretest.Keep(collective.Join(p.ctx, p.stream.Device(), p.id(), p.rank, size))(p)
}

func (p *process) die() {
	p.post(fmt.Sprint("killed", p.rank), nil)
	self, err := os.FindProcess(os.Getpid())
	require.NoError(p, err)
	require.NoError(p, self.Kill())
	select {}
}

func sequence[T any](n int, at func(i int) T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = at(i)
	}
	return values
}

func upload[T any](t testing.TB, stream *core.Stream, values ...T) *core.Buffer[T] {
	return coretest.Keep(core.Upload(stream, values))(t)
}

func slice[T any](t testing.TB, b *core.Buffer[T], low, high int) *core.Buffer[T] {
	return coretest.Keep(b.Slice(low, high))(t)
}

func download[T any](p *process, b *core.Buffer[T]) []T {
	p.Helper()
	values := make([]T, b.Len())
	require.NoError(p, b.CopyToHostContext(p.ctx, p.stream, values))
	return values
}

// holds checks every element of b.
func holds[T comparable](p *process, what string, b *core.Buffer[T], want func(i int) T) {
	p.Helper()
	for i, got := range download(p, b) {
		if got != want(i) {
			p.Errorf("%s: element %d is %v, and should be %v", what, i, got, want(i))
			return
		}
	}
}

// sums checks an all-reduce on comm.
func (p *process) sums(comm *collective.Comm) {
	p.Helper()
	x := upload(p, p.stream, int32(comm.Rank()+1))
	require.NoError(p, collective.AllReduce(p.ctx, p.stream, x, x, collective.Sum, comm))
	holds(p, "the sum", x, func(int) int32 { return int32(comm.Size() * (comm.Size() + 1) / 2) })
}

// copiesAlone checks every collective on a communicator of one rank, run and captured.
func (p *process) copiesAlone(comm *collective.Comm) {
	type buffer = core.Buffer[float32]
	ctx, s := p.ctx, p.stream
	for name, call := range map[string]func(dst, src *buffer) error{
		"AllReduce":     func(dst, src *buffer) error { return collective.AllReduce(ctx, s, dst, src, collective.Mean, comm) },
		"Reduce":        func(dst, src *buffer) error { return collective.Reduce(ctx, s, dst, src, collective.Product, 0, comm) },
		"ReduceScatter": func(dst, src *buffer) error { return collective.ReduceScatter(ctx, s, dst, src, collective.Sum, comm) },
		"Broadcast":     func(dst, src *buffer) error { return collective.Broadcast(ctx, s, dst, src, 0, comm) },
		"AllGather":     func(dst, src *buffer) error { return collective.AllGather(ctx, s, dst, src, comm) },
		"AllToAll":      func(dst, src *buffer) error { return collective.AllToAll(ctx, s, dst, src, comm) },
	} {
		src, dst := upload[float32](p, s, 1, 2, 3), upload[float32](p, s, 0, 0, 0, 0)
		require.NoError(p, call(slice(p, dst, 0, 3), src))
		assert.Equal(p, []float32{1, 2, 3, 0}, download(p, dst), name)

		g := coretest.Keep(graph.Capture(s, func(*graph.Builder) error { return call(slice(p, dst, 1, 4), src) }, nil))(p)
		require.NoError(p, coretest.Keep(g.Instantiate(nil))(p).Launch(s))
		assert.Equal(p, []float32{1, 1, 2, 3}, download(p, dst), name)
	}
}
