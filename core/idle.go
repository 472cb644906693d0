package core

import (
	"context"
	"errors"
	"time"

	"github.com/purecuda/purecuda/core/internal/relaxed"
	"github.com/purecuda/purecuda/core/internal/stopped"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// Sync waits for the work submitted so far to all the context's streams, as
// [Stream.Sync] does for one. While any stream of the device is being captured
// it fails with [ErrCapturing]. The driver does not show captures on streams that
// other code has kept to itself, and invalidates those.
func (c *Context) Sync(ctx context.Context) error {
	if err := c.acquire(); err != nil {
		return err
	}
	defer c.ref.Release()
	supervised := supervise(ctx, c.contextState)
	err := stopped.Check(ctx)
	if err == nil {
		err = c.synchronize(ctx)
	}
	return supervised.outcome(err)
}

// unfinished returns the work of c's streams that is not known to be done.
func (c *contextState) unfinished(upTo func(*order.Timeline) order.Point) (work []order.Point) {
	for _, q := range c.dev.streams.in(c) {
		if p := upTo(&q.timeline.Timeline); !p.Done() {
			work = append(work, p)
		}
	}
	return work
}

// synchronize waits for all the context's work, that of other code included.
func (c *contextState) synchronize(ctx context.Context) (err error) {
	var m *marker
	if !c.canDetach(ctx) {
		m, err = c.markAll(ctx)
	} else {
		c.ref.Hold()
		m, err = stopped.Detach(ctx, func() (*marker, error) {
			defer c.ref.Release()
			return c.markAll(ctx)
		}, releaseMarker)
	}
	if m == nil {
		return c.dev.explain(err)
	}
	return c.await(ctx, m, false)
}

// markAll returns a held marker that comes after all the context's work. Before CUDA 12.5 there is
// no such event, so it waits for the work and returns nil.
func (c *contextState) markAll(ctx context.Context) (m *marker, err error) {
	work := c.unfinished((*order.Timeline).Submitted)
	if !c.dev.machine.version.AtLeast(12, 5) {
		// cuCtxSynchronize holds a thread, so first wait in Go for the work that is known here.
		if err := c.unlessCapturing(ctx, func() error { return nil }); err != nil {
			return nil, err
		}
		if err := order.WaitAll(ctx, work); err != nil {
			return nil, err
		}
		return nil, c.unlessCapturing(ctx, func() error { return c.do(cuda.CtxSynchronize) })
	}
	if m, err = c.newMarker(); err != nil {
		return nil, err
	}
	m.clock = work
	m.holds.Store(1)
	if err := c.unlessCapturing(ctx, func() error {
		return c.do(func() error { return cuda.CtxRecordEvent(c.handle, m.event) })
	}); err != nil {
		m.release()
		return nil, err
	}
	return m, nil
}

// closePatience is how long a Close waits for work that may be about to finish,
// before it leaves the rest to the background.
const closePatience = 5 * time.Millisecond

// patiently runs free in the background, and returns its result if that comes soon.
func patiently(free func() error) error {
	result, abandoned := make(chan error), make(chan struct{})
	life.Background(func() error {
		err := free()
		select {
		case result <- err:
			return nil
		case <-abandoned:
			return err
		}
	})
	select {
	case err := <-result:
		return err
	case <-time.After(closePatience):
		close(abandoned)
		return nil
	}
}

// whenIdle runs destroy once the work on object and the work now in contexts is done, at a time
// when no capture is open. The driver does not promise to wait for kernels itself. It waits for
// other code's work only if object's handle was given out, since such a wait invalidates that
// code's captures. Last it releases the references in then.
func whenIdle(contexts []*contextState, object life.Handle, destroy func() error, then ...life.Handle) error {
	work, exposed := object.Use.With(order.Lifetime).Pending(nil), object.Ref.Exposed()
	for _, c := range contexts {
		work = append(work, c.unfinished((*order.Timeline).Begun)...)
	}
	return patiently(func() error {
		defer (*life.Holds)(&then).Release()
		for _, p := range work {
			p.Timeline.Stream.Outlast(p.Position)
		}
		for _, c := range contexts {
			outlast(func() error {
				if exposed && !c.foreign {
					return c.synchronize(context.Background())
				}
				return c.dev.checkForeignCaptures()
			})
		}
		return betweenCaptures(func() error { return relaxed.Do(destroy) })
	})
}

// awaitFrees waits for each stream's last free of pool memory, so that the pools can reuse or
// release the memory. It leaves out an operation in progress, which may be the one that needs the
// memory. It implements [mempool.AwaitFrees].
func awaitFrees(ctx context.Context) (err error) {
	m := theMachine.value.Load()
	if m == nil { // host memory needs no driver
		return nil
	}
	var waits []<-chan error
	for _, d := range m.devices {
		for _, q := range d.streams.in(nil) {
			freed, submitted := q.freed.Load(), q.timeline.Submitted().Position
			if freed == 0 {
				continue
			}
			waits = append(waits, inBackground(func() error {
				err := q.timeline.wait(ctx, min(freed, submitted), true)
				if err == nil && freed <= submitted {
					q.freed.CompareAndSwap(freed, 0)
				}
				return err
			}))
		}
	}
	for _, done := range waits {
		err = errors.Join(err, <-done)
	}
	return err
}
