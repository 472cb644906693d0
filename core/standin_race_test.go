package core_test

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestStandInNoWorkFollowsTheFreeThatItRaced(t *testing.T) {
	onStandIn(t, standin.Options{Env: []string{"GOMAXPROCS=4"}}, func(r *rig) {
		scale := r.kernel("scale")
		ends := []string{"cuMemFreeAsync", "cuStreamDestroy"}
		for round := range 120 {
			stream := r.newStream(r.dev)
			x, err := core.Alloc[float32](stream, 4)
			require.NoError(t, err)
			front, back := coretest.Keep(x.Slice(0, 2))(t), coretest.Keep(x.Slice(2, 4))(t)
			submit := []func() error{
				func() error { return scale.Launch(stream, oneThread, float32(1), x, int32(4)) },
				func() error { return x.Fill(stream, 1) },
				func() error { return x.CopyFromHost(stream, make([]float32, 4)) },
				func() error { return front.CopyFrom(stream, back) },
			}[round%4]
			r.eventually(func() bool { return len(r.Live("Memory")) == 1 }, "the last round is over")
			r.Forget()
			var users, warm sync.WaitGroup
			warm.Add(3)
			for range 3 {
				users.Go(func() {
					err := submit()
					warm.Done()
					for err == nil {
						err = submit()
					}
					assert.ErrorIs(t, err, core.ErrClosed)
				})
			}
			warm.Wait()
			switch round % 3 {
			case 0:
				require.NoError(t, x.Close())
			case 1:
				require.NoError(t, x.CloseOn(r.stream))
			case 2:
				require.NoError(t, x.SetStream(r.stream))
				require.NoError(t, stream.Close())
			}
			users.Wait()
			r.eventually(func() bool { return len(r.Calls(ends...)) > 0 }, "something is freed")
			calls := r.Calls(append([]string{"cuLaunchKernelEx", "cuMemsetD32Async", "cuMemcpyHtoDAsync", "cuMemcpyAsync"}, ends...)...)
			require.Equal(t, len(calls)-1, slices.IndexFunc(calls, func(c standin.Call) bool { return slices.Contains(ends, c.Name()) }), "round %d", round)
			require.NoError(t, x.Close())
		}
	})
}

func TestStandInALaunchThatWaitsForItsStreamSeesItsKernelClosed(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		lib := r.library()
		nop := coretest.Keep(lib.Kernel("nop"))(t)
		require.NoError(t, errors.Join(nop.Launch(r.stream, oneThread), r.stream.Sync(t.Context())))
		op, err := r.stream.Begin()
		require.NoError(t, err)
		launched := make(chan error)
		go func() { launched <- nop.Launch(r.stream, oneThread) }()
		testenv.AwaitBlocked(t)
		require.NoError(t, errors.Join(nop.Close(), lib.Close()))
		r.awaitNone("Library")
		op.End()
		assert.ErrorIs(t, <-launched, core.ErrClosed)
		assert.Len(t, r.Calls("cuLaunchKernelEx"), 1)
	})
}
