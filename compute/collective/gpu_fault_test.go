package collective_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/compute/collective"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cudax/nccl"
)

// givesUp checks that fn, which cannot succeed, returns once its context has ended.
func (p *process) givesUp(limit time.Duration, fn func(context.Context) error) error {
	p.Helper()
	start := time.Now()
	err := fn(within(p.T, limit))
	p.Logf("with a limit of %v, after %v: %v", limit, time.Since(start), err)
	require.ErrorIs(p, err, collective.ErrAborted)
	assert.Less(p, time.Since(start), limit+3*time.Second)
	return err
}

func TestGPURankNeverJoins(t *testing.T) {
	p := spawn(t, 2)
	if p == nil {
		return
	}
	id := p.id()
	p.meet("started", 2)
	assert.ErrorIs(t, p.givesUp(2*time.Second, func(ctx context.Context) error {
		_, err := collective.Join(ctx, p.stream.Device(), id, p.rank, 3)
		return err
	}), context.DeadlineExceeded)
	p.sums(p.join(2))
}

func TestGPURankIsKilled(t *testing.T) {
	p := spawn(t, 3)
	if p == nil {
		return
	}
	comm, other := p.join(3), coretest.Stream(t)
	const n = 4 << 20
	x, kept := coretest.Keep(core.Alloc[int32](p.stream, n))(t), upload(t, other, int32(7))
	require.NoError(t, x.Fill(p.stream, 1))
	require.NoError(t, collective.AllReduce(p.ctx, p.stream, x, x, collective.Max, comm))
	require.NoError(t, comm.Barrier(p.ctx, p.stream))

	// The others add one more than the victim, so they cannot finish however late it dies.
	for range 4 {
		require.NoError(t, collective.AllReduce(p.ctx, p.stream, x, x, collective.Sum, comm))
	}
	if p.rank != 2 {
		require.NoError(t, collective.AllReduce(p.ctx, p.stream, x, x, collective.Sum, comm))
	}
	if p.meet("enqueued", 3); p.rank == 2 {
		done, err := p.stream.Query()
		t.Log("dying; done:", done, err)
		p.die()
	}
	if err := p.givesUp(4*time.Second, p.stream.Sync); errors.As(err, new(nccl.Result)) {
		assert.ErrorContains(t, err, "NCCL's last message")
	}
	assert.ErrorIs(t, comm.Err(), collective.ErrAborted)
	assert.ErrorIs(t, collective.AllReduce(p.ctx, p.stream, x, x, collective.Sum, comm), collective.ErrAborted)
	got := make([]int32, 1)
	require.NoError(t, kept.CopyToHostContext(p.ctx, other, got), "a stream that had no part in it")
	assert.EqualValues(t, 7, got[0])
	for _, stream := range []*core.Stream{p.stream, other} {
		assert.ErrorIs(t, slice(t, x, 0, 1).CopyToHostContext(p.ctx, stream, got), collective.ErrAborted)
	}
	require.NoError(t, p.ctx.Err(), "the kernels did not stop")

	start := time.Now()
	require.NoError(t, comm.Close())
	t.Log("closing took", time.Since(start))
	p.sums(p.join(2))
}

func TestGPUAnAbortGivesPeersNoResult(t *testing.T) {
	p := spawn(t, 3)
	if p == nil {
		return
	}
	comm, x := p.join(3), upload(t, p.stream, int32(1))
	p.sums(comm)
	require.NoError(t, comm.Barrier(p.ctx, p.stream))
	if p.rank < 2 { // the first gives up long before the second
		_ = p.givesUp([]time.Duration{300 * time.Millisecond, 2 * time.Second}[p.rank], func(ctx context.Context) error {
			return errors.Join(collective.AllReduce(ctx, p.stream, x, x, collective.Sum, comm), x.CopyToHostContext(ctx, p.stream, make([]int32, 1)))
		})
	}
	p.meet("gave up", 3)
}

// stalls has rank 1 stay alive and make no call, so that NCCL sees nothing wrong.
// Rank 0 must get out of stuck by its deadline. Then both carry on.
func stalls(t *testing.T, connected bool, stuck func(context.Context, *process, *collective.Comm, *core.Buffer[int32]) error) {
	p := spawn(t, 2)
	if p == nil {
		return
	}
	comm, x := p.join(2), upload(t, p.stream, int32(1))
	if connected {
		p.sums(comm)
	}
	if p.rank == 0 {
		assert.ErrorIs(t, p.givesUp(time.Second, func(ctx context.Context) error { return stuck(ctx, p, comm, x) }), context.DeadlineExceeded)
		start := time.Now()
		require.NoError(t, comm.Close())
		require.NoError(t, p.stream.Sync(p.ctx), "the stream is sound again")
		t.Log("closing and emptying the stream took", time.Since(start))
	}
	p.meet("gave up", 2)
	require.NoError(t, comm.Close())
	p.sums(p.join(2))
}

func TestGPUStallWhileConnecting(t *testing.T) {
	stalls(t, false, func(ctx context.Context, p *process, comm *collective.Comm, x *core.Buffer[int32]) error {
		return errors.Join(collective.AllReduce(ctx, p.stream, x, x, collective.Sum, comm), p.stream.Sync(ctx))
	})
}

func TestGPUStallWithAFullQueue(t *testing.T) {
	stalls(t, true, func(ctx context.Context, p *process, comm *collective.Comm, x *core.Buffer[int32]) (err error) {
		for calls := 0; ; calls++ {
			if err := collective.AllReduce(ctx, p.stream, x, x, collective.Sum, comm); err != nil {
				p.Log(calls, "calls went through")
				return err
			}
		}
	})
}

func TestGPUStallInAGraph(t *testing.T) {
	stalls(t, true, func(ctx context.Context, p *process, comm *collective.Comm, x *core.Buffer[int32]) error {
		g, exec := p.capture(func() error { return collective.AllReduce(p.ctx, p.stream, x, x, collective.Sum, comm) })
		for range 3 {
			require.NoError(p, exec.Launch(p.stream))
		}
		err := x.CopyToHostContext(ctx, p.stream, make([]int32, 1))
		assert.ErrorIs(p, exec.Launch(p.stream), collective.ErrAborted)
		assert.ErrorIs(p, p.stream.Sync(p.ctx), collective.ErrAborted)
		require.NoError(p, errors.Join(p.ctx.Err(), exec.Close(), g.Close()))
		return err
	})
}

func TestGPUStallInASplit(t *testing.T) {
	stalls(t, false, func(ctx context.Context, _ *process, comm *collective.Comm, _ *core.Buffer[int32]) error {
		_, err := comm.Split(ctx, 0, 0)
		return err
	})
}
