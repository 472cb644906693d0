package streams

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// expires checks that wait gives up when its context ends.
func (r *rig) expires(wait func(context.Context) error) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 50*time.Millisecond)
	defer cancel()
	r.returns(func() { assert.ErrorIs(r.t, wait(ctx), context.DeadlineExceeded) })
}

func TestStandInADeadlineBesideAnotherGoroutine(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		x := r.upload(r.a, 0)
		op := must(r.a.Begin())(t)
		r.expires(func(ctx context.Context) error { return x.CopyToHostContext(ctx, r.a, []uint32{0}) })
		op.End()

		s := r.greenStreams(1)[0]
		r.ok(doOn(s)(func() error {
			r.expires(func(ctx context.Context) error { return second(core.UploadContext(ctx, s, []uint32{0})) })
			return nil
		}))
		r.ok(s.Context().Do(func() error {
			r.expires(s.Sync)
			return nil
		}))
	})
}

func TestStandInADeadlineBesideACallOutsideCaptures(t *testing.T) {
	for _, version := range []int{12040, 13020} {
		t.Run(strconv.Itoa(version), func(t *testing.T) {
			onStandIn(t, standin.Options{Version: version}, func(r *rig) {
				c := r.a.Context()
				r.ok(c.DoOutsideCaptures(t.Context(), func() error {
					r.expires(func(ctx context.Context) error { return c.DoOutsideCaptures(ctx, cuda.CtxSynchronize) })
					r.expires(c.Sync)
					return nil
				}))
			})
		})
	}
}

func TestStandInADeadlineBehindOtherCodesWorkOnCUDA124(t *testing.T) {
	onStandIn(t, standin.Options{Version: 12040}, func(r *rig) {
		foreign, x := r.foreignStream(), r.upload(r.a, 0)
		r.sync(r.a)
		resume, address := r.hold(foreign), x.Ptr()
		r.ok(r.a.Context().Do(func() error { return cuda.MemsetD32Async(address, 1, 1, foreign) }))
		r.expires(r.dev.Sync)
		resume()
		r.ok(r.dev.Sync(t.Context()))
		assert.Equal(t, []uint32{1}, r.read(r.a, x))
	})
}

func TestStandInADeadlineEndsTheWaitForMemory(t *testing.T) {
	onStandIn(t, standin.Options{Memory: 64 << 20}, func(r *rig) {
		x, c := must(core.Alloc[byte](r.a, 48<<20))(t), r.stream()
		defer r.pause(r.a)()
		defer r.pause(c)()
		r.ok(x.AsUnordered().Fill(r.a, 1), x.AsUnordered().Fill(c, 1), x.Close())
		r.expires(func(ctx context.Context) error { return second(core.UploadContext(ctx, r.b, make([]byte, 32<<20))) })
	})
}

func TestStandInACopyOfManyRowsKeepsItsDeadline(t *testing.T) {
	onStandIn(t, standin.Options{Capacity: 1024}, func(r *rig) {
		const rows, width = 1100, 2201
		columns := must(must(tensor.Of(coretest.Keep(core.Alloc[uint8](r.a, rows*width))(t), rows, width))(t).Step(1, 2))(t)
		host := make([]uint8, columns.Len())
		defer r.pause(r.a)()
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			r.eventually(func() bool { return r.fake.Count("cuMemcpy2DAsync") > 100 }, "the rows are being copied")
			cancel()
		}()
		r.returns(func() { assert.ErrorIs(t, tensor.CopyFromHostContext(ctx, r.a, columns, host), context.Canceled) })
	})
}

func TestStandInACopyOfAPinnedViewStopsSupervisedWork(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		var stopped atomic.Bool
		work := coretest.Keep(core.NewSupervisor(func(error) { stopped.Store(true) }).NewRef(nil), nil)(t)
		x := coretest.Keep(core.AllocFrom[uint32](r.a, memory.Pinned(), 1))(t)
		defer r.pause(r.b)()
		r.ok(rawCopy(r.b, x, r.upload(r.a, 1), work))
		r.expires(func(ctx context.Context) error {
			return tensor.CopyToHostContext(ctx, r.a, []uint32{0}, must(tensor.Of(x))(t))
		})
		r.eventually(stopped.Load, "the work is stopped")
	})
}

func TestStandInADeadlineEndsTheWaitForAnotherDosMemory(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		x := r.upload(r.a, 0)
		r.ok(r.a.Do(func(cuda.Stream) error {
			r.expires(func(ctx context.Context) error {
				op := must(r.b.BeginContext(ctx))(t)
				defer op.End()
				op.Write(x)
				return op.Do(func(cuda.Stream) error { return nil })
			})
			return nil
		}, x))
	})
}

// A stream that looks free can be taken, or filled, before a copy has locked it. Here
// a capture that is waiting to begin has the lock.
func TestStandInADeadlineEndsTheWaitForAStreamThatLookedFree(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		small, large := r.upload(r.a, 0), r.upload(r.a, make([]uint32, 32<<10)...)
		pinned := coretest.Keep(core.AllocFrom[uint32](r.a, memory.Pinned(), 1))(t)
		r.sync(r.a)
		testenv.AwaitBlocked(t)
		var capturing sync.WaitGroup
		defer capturing.Wait()
		r.ok(r.a.Context().DoOutsideCaptures(t.Context(), func() error {
			capturing.Go(func() {
				g, err := graph.Capture(r.a, func(*graph.Builder) error { return nil }, nil)
				assert.NoError(t, errors.Join(err, g.Close()))
			})
			testenv.AwaitBlocked(t)
			r.expires(func(ctx context.Context) error { return second(core.UploadContext(ctx, r.a, []uint32{1})) })
			for _, x := range []*buffer{small, pinned, large} {
				r.expires(func(ctx context.Context) error { return x.CopyFromHostContext(ctx, r.a, make([]uint32, x.Len())) })
				r.expires(func(ctx context.Context) error { return x.CopyToHostContext(ctx, r.a, make([]uint32, x.Len())) })
			}
			return nil
		}))
	})
}

// hookedContext calls hook when it is first asked for its channel.
type hookedContext struct {
	context.Context
	hook func()
}

func (c hookedContext) Done() <-chan struct{} {
	c.hook()
	return c.Context.Done()
}

// The event is recorded again after the poller has found it done, and before its waiter wakes.
func TestStandInAnEventThatIsRecordedAgainKeepsItsDeadline(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		event := coretest.Keep(r.dev.NewEvent(&core.EventOptions{BlockingSync: true}))(t)
		event.Handle()
		defer r.pause(r.a)()
		r.fake.Forget()
		r.expires(func(ctx context.Context) error {
			return event.Sync(hookedContext{ctx, sync.OnceFunc(func() {
				r.eventually(func() bool { return len(r.fake.Calls("cuEventQuery")) > 0 }, "the poller asks")
				r.ok(r.a.Record(event))
			})})
		})
	})
}
