package collective_test

import (
	"context"
	"errors"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/compute/collective"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/cudax/nccl"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

// A machine is three devices of the stand-in driver, with testdata/nccl.c for NCCL.
type machine struct {
	*testing.T
	driver  *standin.Driver
	ctx     context.Context
	streams []*core.Stream
}

// start returns nil in the parent process.
func start(t *testing.T) *machine {
	headers := filepath.Join(testenv.Toolkit(t, "nccl"), "include")
	driver := standin.Start(t, standin.Options{Devices: 3})
	if driver == nil {
		return nil
	}
	dir := t.TempDir()
	library := filepath.Join(dir, "libnccl.so.2")
	testenv.CC(t, append(testenv.Includes(t), "-I"+headers, "-shared", "-fPIC", "-pthread", "-o", library, "testdata/nccl.c")...)
	require.NoError(t, loader.SetLibrary(loader.NCCL, library))
	t.Setenv("NCCL_STANDIN_DIR", dir)
	m := &machine{T: t, driver: driver, ctx: within(t, patience)}
	t.Cleanup(func() { m.reaches("live", 0) })
	devices, err := core.Devices()
	require.NoError(t, err)
	for _, device := range devices {
		m.streams = append(m.streams, coretest.Keep(device.NewStream(nil))(t))
	}
	return m
}

// variable returns one of those that the stand-in for NCCL has for tests.
func (m *machine) variable(name string) *atomic.Int32 {
	library, err := loader.Open(loader.NCCL)
	require.NoError(m, err)
	address, err := library.Symbol("test_" + name)
	require.NoError(m, err)
	return (*atomic.Int32)(ffi.Pointer(address))
}

func (m *machine) reaches(name string, want int32) {
	m.Helper()
	v := m.variable(name)
	require.Eventually(m, func() bool { return v.Load() == want }, 10*time.Second, time.Millisecond, "%s is not %d", name, want)
}

func (m *machine) comms() []*collective.Comm {
	comms, err := collective.New(m.ctx)
	require.NoError(m, err)
	for _, comm := range comms {
		coretest.Keep(comm, nil)(m)
	}
	return comms
}

// each gives every rank a goroutine.
func (m *machine) each(fn func(p *process)) {
	var ranks sync.WaitGroup
	for rank, stream := range m.streams {
		ranks.Go(func() { fn(&process{T: m.T, ctx: m.ctx, stream: stream, rank: rank}) })
	}
	ranks.Wait()
}

// sum adds an all-reduce for every rank from this goroutine, and returns the buffers.
func (m *machine) sum(comms []*collective.Comm, before func()) []*core.Buffer[int32] {
	x := sequence(3, func(i int) *core.Buffer[int32] { return upload(m, m.streams[i], int32(i+1)) })
	before()
	require.NoError(m, m.groupSum(comms, x))
	return x
}

// groupSum all-reduces each rank's element of x in place, as one group.
func (m *machine) groupSum(comms []*collective.Comm, x []*core.Buffer[int32]) error {
	return collective.Group(comms, func(comms []*collective.Comm) (err error) {
		for _, comm := range comms {
			i := comm.Rank()
			err = errors.Join(err, collective.AllReduce(m.ctx, m.streams[i], x[i], x[i], collective.Sum, comm))
		}
		return err
	})
}

// pause holds up a stream, as a collective does that waits for a peer.
func (m *machine) pause(stream *core.Stream) (resume func()) {
	var handle cuda.Stream
	require.NoError(m, stream.Do(func(s cuda.Stream) error { handle = s; return nil }))
	m.driver.Pause(handle)
	return func() { m.driver.Resume(handle) }
}

func closeAll(t testing.TB, comms []*collective.Comm) {
	for _, comm := range comms {
		require.NoError(t, comm.Close())
	}
}

// A group waits for the stream of rank 1, whose holder goes on to read the buffer of rank 0.
func TestAGroupBesideWorkOnTwoRanks(t *testing.T) {
	m := start(t)
	if m == nil {
		return
	}
	comms := m.comms()
	x := sequence(len(comms), func(i int) *core.Buffer[int32] { return upload(m, m.streams[i], int32(i)) })
	op, err := m.streams[1].Begin()
	require.NoError(t, err)
	var group sync.WaitGroup
	group.Go(func() { assert.NoError(t, m.groupSum(comms, x)) })
	testenv.AwaitBlocked(t)
	op.Read(x[0])
	assert.NoError(t, op.Do(func(cuda.Stream) error { return nil }))
	op.End()
	group.Wait()
}

func TestAGroupWaitsForRoomWithNoStreamLocked(t *testing.T) {
	m := start(t)
	if m == nil {
		return
	}
	comms := m.comms()
	x := sequence(len(comms), func(i int) *core.Buffer[int32] { return upload(m, m.streams[i], int32(i)) })
	other := upload(m, m.streams[1], int32(0))
	resume := m.pause(m.streams[1])
	var waiting sync.WaitGroup
	waiting.Go(func() {
		for range 700 { // more than a stream has room for
			assert.NoError(t, other.Fill(m.streams[1], 1))
		}
	})
	testenv.AwaitBlocked(t)
	var added atomic.Bool
	waiting.Go(func() {
		assert.NoError(t, m.groupSum(comms, x))
		added.Store(true)
	})
	testenv.AwaitBlocked(t)
	assert.NoError(t, x[0].CopyToHostContext(m.ctx, m.streams[0], make([]int32, 1)))
	assert.False(t, added.Load(), "the group waits for room")
	resume()
	waiting.Wait()
}

func TestAnAbortEndsTheWaitForAnotherOperation(t *testing.T) {
	m := start(t)
	if m == nil {
		return
	}
	comms, s := m.comms(), m.streams[0]
	x, other := upload(m, s, int32(1)), coretest.Keep(s.Device().NewStream(nil))(t)
	done := make(chan error)
	require.NoError(t, other.Do(func(cuda.Stream) error {
		go func() { done <- collective.AllReduce(m.ctx, s, x, x, collective.Sum, comms[0]) }()
		testenv.AwaitBlocked(t)
		go comms[1].Abort()
		assert.ErrorIs(t, <-done, collective.ErrAborted)
		return nil
	}, x))
}

func TestAGoroutineForEachRank(t *testing.T) {
	m := start(t)
	if m == nil {
		return
	}
	comms := m.comms()
	id, err := collective.NewID()
	require.NoError(t, err)
	m.each(func(p *process) {
		comm := comms[p.rank]
		assert.Equal(t, p.stream.Device(), comm.Device())
		reversed := coretest.Keep(collective.Join(p.ctx, comm.Device(), id, 2-p.rank, 3))(t)
		half := coretest.Keep(comm.Split(p.ctx, p.rank%2, -p.rank))(t)
		assert.Equal(t, [][2]int{{1, 2}, {0, 1}, {0, 2}}[p.rank], [2]int{half.Rank(), half.Size()})
		for range 20 {
			p.sums(comm)
			p.sums(half)
			p.sums(reversed)
		}
		assert.NoError(t, comm.Barrier(p.ctx, p.stream))
		p.stream = p.stream.Context().PerThreadStream()
		p.sums(comm)
	})
	closeAll(t, comms)
	assert.EqualValues(t, 6, m.variable("live").Load(), "the last Close waits for NCCL")
	assert.Zero(t, m.variable("aborts").Load())
}

func TestNCCLGetsNoGroupThatItWouldLeak(t *testing.T) {
	m := start(t)
	if m == nil {
		return
	}
	comms, p := m.comms(), &process{T: t, ctx: m.ctx, stream: m.streams[0]}
	alone, err := collective.New(m.ctx, p.stream.Device())
	require.NoError(t, err)
	before := m.variable("starts").Load()
	p.copiesAlone(coretest.Keep(alone[0], nil)(t))
	empty := upload[int32](t, p.stream)
	require.NoError(t, collective.AllReduce(m.ctx, p.stream, empty, empty, collective.Sum, comms[0]))
	assert.Equal(t, before, m.variable("starts").Load())
	m.sum(comms, func() {})
	assert.Equal(t, before+1, m.variable("starts").Load())
}

func TestGroupsOverAllRanksInAnyOrder(t *testing.T) {
	m := start(t)
	if m == nil {
		return
	}
	comms := m.comms()
	var callers sync.WaitGroup
	for _, order := range [][]*collective.Comm{comms, {comms[2], comms[1], comms[0]}} {
		callers.Go(func() {
			for range 20 {
				for i, x := range m.sum(order, func() {}) {
					assert.Equal(t, []int32{6}, coretest.Download(t, m.streams[i], x))
				}
			}
		})
	}
	callers.Wait()
	assert.EqualValues(t, 40, m.variable("groups").Load())
}

func TestBadArgumentsNeverReachNCCL(t *testing.T) {
	m := start(t)
	if m == nil {
		return
	}
	comms, others, ctx, s := m.comms(), m.comms(), m.ctx, m.streams[1]
	comm, second := comms[1], coretest.Keep(s.Device().NewStream(nil))(t)
	x, y, far := upload(t, s, make([]int32, 6)...), upload(t, s, make([]int32, 6)...), upload(t, m.streams[0], make([]int32, 6)...)
	closed, fp8 := upload[int32](t, s, 1), upload(t, s, core.Float8E4M3{})
	require.NoError(t, errors.Join(closed.Close(), others[1].Close()))
	id, err := collective.NewID()
	require.NoError(t, err)
	var stale *collective.Comm
	require.NoError(t, comm.Group(func(comm *collective.Comm) error { stale = comm; return nil }))
	grouped := func(fn func(*collective.Comm) error) error { return comm.Group(fn) }
	only := func(_ any, err error) error { return err }
	m.variable("version").Store(22100)
	var noContext context.Context

	for want, err := range map[string]error{
		"collective.AllReduce: dst has 2 elements, and needs 6":         collective.AllReduce(ctx, s, slice(t, y, 0, 2), x, collective.Sum, comm),
		"collective.AllGather: dst has 6 elements, and needs 18":        collective.AllGather(ctx, s, y, x, comm),
		"collective.ReduceScatter: dst has 6 elements, and needs 2":     collective.ReduceScatter(ctx, s, y, x, collective.Sum, comm),
		"collective.AllToAll: src has 4 elements, which 3 ranks cannot": collective.AllToAll(ctx, s, slice(t, y, 0, 4), slice(t, x, 0, 4), comm),
		"collective.Reduce: dst: the buffer is closed":                  collective.Reduce(ctx, s, nil, x, collective.Sum, 1, comm),
		"collective.Broadcast: src: the buffer is closed":               collective.Broadcast(ctx, s, x, closed, 1, comm),
		"the root is rank 3, and the ranks are from 0 to 2":             collective.Broadcast(ctx, s, x, x, 3, comm),
		"the receiver is rank -1":                                       collective.Send(ctx, s, x, -1, comm),
		"the sender is rank 3":                                          collective.Receive(ctx, s, x, 3, comm),
		"there is no reduction 9":                                       collective.AllReduce(ctx, s, x, x, 9, comm),
		"reducing FP8 needs NCCL 2.24":                                  collective.AllReduce(ctx, s, fp8, fp8, collective.Sum, comm),
		"read-only":                                                     collective.AllReduce(ctx, s, x.AsReadOnly(), y, collective.Sum, comm),
		"src is on":                                                     collective.AllReduce(ctx, s, x, far, collective.Sum, comm),
		"and rank 1 is on":                                              collective.Send(ctx, m.streams[0], far, 0, comm),
		"the stream is closed":                                          collective.Send(ctx, nil, x, 0, comm),
		"collective.Send: the communicator is closed":                   collective.Send(ctx, s, x, 0, others[1]),
		"collective.AllGather: the communicator is closed":              collective.AllGather(ctx, s, x, x, nil),
		"the context.Context is nil":                                    collective.Send(noContext, s, x, 0, comm),
		"not in a way that AllReduce allows":                            collective.AllReduce(ctx, s, slice(t, x, 0, 4), slice(t, x, 1, 5), collective.Sum, comm),
		"not in a way that AllGather allows":                            collective.AllGather(ctx, s, x, slice(t, x, 0, 2), comm),
		"not in a way that ReduceScatter allows":                        collective.ReduceScatter(ctx, s, slice(t, x, 4, 6), x, collective.Sum, comm),
		"not in a way that AllToAll allows":                             collective.AllToAll(ctx, s, x, x, comm),
		"sends itself messages of [24] bytes and receives []":           collective.Send(ctx, s, x, 1, comm),
		"a group that has ended":                                        collective.Send(ctx, s, x, 0, stale),
		"one writes memory that the other uses": grouped(func(comm *collective.Comm) error {
			return errors.Join(collective.Send(ctx, s, x, 0, comm), collective.Receive(ctx, s, slice(t, x, 5, 6), 2, comm))
		}),
		"has used another stream in this group": grouped(func(comm *collective.Comm) error {
			return errors.Join(collective.Send(ctx, s, x, 0, comm), collective.Send(ctx, second, x, 2, comm))
		}),
		"the receiver is rank 7": grouped(func(comm *collective.Comm) error {
			_, _ = collective.Send(ctx, s, x, 0, comm), comm.Group(func(comm *collective.Comm) error { return collective.Send(ctx, s, x, 7, comm) })
			return nil
		}),
		"called off": grouped(func(comm *collective.Comm) error {
			return errors.Join(collective.Send(ctx, s, x, 0, comm), errors.New("called off"))
		}),
		"cannot be in a group":     grouped(func(comm *collective.Comm) error { return comm.Barrier(ctx, s) }),
		"the function is nil":      grouped(nil),
		"different communicators":  collective.Group([]*collective.Comm{comm, others[0]}, func([]*collective.Comm) error { return nil }),
		"the color is -1":          only(comm.Split(ctx, -1, 0)),
		"the id is empty":          only(collective.Join(ctx, s.Device(), collective.ID{}, 0, 1)),
		"the rank is 2, and must":  only(collective.Join(ctx, s.Device(), id, 2, 2)),
		"the size is 0":            only(collective.Join(ctx, s.Device(), id, 0, 0)),
		"is given twice":           only(collective.New(ctx, s.Device(), s.Device())),
		"collective.New: the devi": only(collective.New(ctx, nil)),
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.Zero(t, m.variable("groups").Load())
	m.each(func(p *process) { p.sums(comms[p.rank]) })

	m.variable("version").Store(21805)
	assert.ErrorIs(t, only(collective.New(ctx)), errors.ErrUnsupported)
	t.Setenv("NCCL_COMM_BLOCKING", "1")
	assert.ErrorContains(t, only(collective.NewID()), "NCCL_COMM_BLOCKING")
}

func TestGivingUpOnAbsentRanks(t *testing.T) {
	m := start(t)
	if m == nil {
		return
	}
	s := m.streams[0]
	id, err := collective.NewID()
	require.NoError(t, err)
	cause := errors.New("shutting down")
	ctx, cancel := context.WithCancelCause(m.ctx)
	joined := make(chan error)
	go func() {
		_, err := collective.Join(ctx, s.Device(), id, 0, 3)
		joined <- err
	}()
	m.reaches("live", 1)
	_, err = collective.Join(m.ctx, m.streams[1].Device(), id, 0, 3)
	assert.ErrorContains(t, err, "rank 0 has joined already")
	_, err = collective.Join(m.ctx, s.Device(), id, 1, 3)
	assert.ErrorContains(t, err, "each needs a GPU of its own")
	_, err = collective.Join(m.ctx, m.streams[1].Device(), id, 1, 2)
	assert.ErrorContains(t, err, "rank 0 joined with 3")
	cancel(cause)
	err = <-joined
	for _, target := range []error{collective.ErrAborted, context.Canceled, cause} {
		assert.ErrorIs(t, err, target)
	}
	m.reaches("live", 0)

	x := upload[int32](t, s, 1)
	for name, stuck := range map[string]func(context.Context, *collective.Comm) error{
		"a call":    func(ctx context.Context, c *collective.Comm) error { return collective.Receive(ctx, s, x, 1, c) },
		"a barrier": func(ctx context.Context, c *collective.Comm) error { return c.Barrier(ctx, s) },
		"a split": func(ctx context.Context, c *collective.Comm) error {
			_, err := c.Split(ctx, 0, 0)
			return err
		},
		"a group": func(ctx context.Context, c *collective.Comm) error {
			return c.Group(func(c *collective.Comm) error {
				return errors.Join(collective.Send(m.ctx, s, x.AsUnordered(), 1, c), collective.Receive(ctx, s, upload[int32](t, s, 0), 1, c))
			})
		},
	} {
		comms := m.comms()
		assert.ErrorIs(t, stuck(within(t, 20*time.Millisecond), comms[0]), context.DeadlineExceeded, name)
		assert.ErrorIs(t, comms[2].Err(), collective.ErrAborted, name)
		m.reaches("live", 0)
		closeAll(t, comms)
		assert.NoError(t, s.Sync(m.ctx), name)
	}
}

func TestADeadlineEndsTheWaitForTheStream(t *testing.T) {
	m := start(t)
	if m == nil {
		return
	}
	comms, s := m.comms(), m.streams[0]
	x := upload[int32](t, s, 1)
	op, err := s.Begin()
	require.NoError(t, err)
	defer op.End()
	err = collective.AllReduce(within(t, 20*time.Millisecond), s, x, x, collective.Sum, comms[0])
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorIs(t, err, collective.ErrAborted)
}

func TestAWaitThatEndsAborts(t *testing.T) {
	m := start(t)
	if m == nil {
		return
	}
	comms, s := m.comms(), m.streams[0]
	unrelated := coretest.Keep(s.Device().NewStream(nil))(t)
	var resume func()
	x := m.sum(comms, func() { resume = m.pause(s) })

	release := m.pause(unrelated)
	assert.ErrorIs(t, unrelated.Sync(within(t, 10*time.Millisecond)), context.DeadlineExceeded)
	require.NoError(t, comms[0].Err(), "that wait was for other work")
	release()

	require.NoError(t, comms[0].Close())
	err := s.Sync(within(t, 10*time.Millisecond))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorIs(t, err, collective.ErrAborted)
	m.reaches("aborts", 3)
	resume()
	for i, stream := range m.streams {
		assert.ErrorIs(t, x[i].CopyToHost(stream, make([]int32, 1)), collective.ErrAborted)
	}
	assert.NoError(t, unrelated.Sync(m.ctx))

	closeAll(t, comms)
	comms = m.comms()
	m.each(func(p *process) { p.sums(comms[p.rank]) })
}

func TestErrorsOfNCCLAbort(t *testing.T) {
	m := start(t)
	if m == nil {
		return
	}
	comms, s := m.comms(), m.streams[0]
	var resume func()
	x := m.sum(comms, func() { resume = m.pause(s) })
	done := s.Done()
	m.variable("async_error").Store(int32(nccl.ErrRemote))
	m.reaches("aborts", 3)
	m.variable("async_error").Store(0)
	resume()
	err := <-done
	assert.ErrorIs(t, err, nccl.ErrRemote)
	assert.ErrorContains(t, err, `NCCL's last message: "the stand-in's last words"`)
	assert.ErrorIs(t, collective.Send(m.ctx, s, x[0], 1, comms[0]), nccl.ErrRemote)
	closeAll(t, comms)

	comms = m.comms()
	m.variable("call_error").Store(int32(nccl.ErrSystem))
	assert.ErrorIs(t, collective.AllReduce(m.ctx, s, x[0], x[0], collective.Sum, comms[0]), nccl.ErrSystem)
	assert.ErrorIs(t, comms[1].Err(), nccl.ErrSystem)
	_, err = collective.New(m.ctx)
	assert.ErrorIs(t, err, nccl.ErrSystem)
	m.reaches("live", 0)
}

func TestAGraphKeepsItsRankAndFailsWithIt(t *testing.T) {
	m := start(t)
	if m == nil {
		return
	}
	p := &process{T: t, ctx: m.ctx, stream: m.streams[0]}
	comms, err := collective.New(m.ctx, p.stream.Device())
	require.NoError(t, err)
	comm, x := comms[0], upload[int32](t, p.stream, 1)
	_, exec := p.capture(func() error {
		assert.ErrorIs(t, comm.Barrier(m.ctx, p.stream), core.ErrCapturing)
		return collective.AllReduce(m.ctx, p.stream, x, x, collective.Sum, comm)
	})
	require.NoError(t, comm.Close())
	assert.ErrorIs(t, comm.Err(), core.ErrClosed)
	resume := m.pause(p.stream)
	require.NoError(t, exec.Launch(p.stream))
	assert.EqualValues(t, 1, m.variable("live").Load())
	assert.ErrorIs(t, p.stream.Sync(within(t, 10*time.Millisecond)), collective.ErrAborted)
	resume()
	assert.ErrorIs(t, exec.Launch(p.stream), collective.ErrAborted)
}

func TestAForgottenCommunicatorIsCollected(t *testing.T) {
	t.Setenv("PURECUDA_CHECK_LEAKS", "0") // as what is forgotten counts even once it is collected
	m := start(t)
	if m == nil {
		return
	}
	_, err := collective.New(m.ctx)
	require.NoError(t, err)
	live := m.variable("live")
	require.Eventually(t, func() bool { runtime.GC(); return live.Load() == 0 }, 10*time.Second, time.Millisecond)
	assert.Zero(t, m.variable("aborts").Load())
}
