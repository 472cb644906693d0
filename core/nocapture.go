package core

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/purecuda/purecuda/core/internal/stopped"
	"github.com/purecuda/purecuda/internal/bridge"
)

// A driver call that waits for a whole context invalidates every capture on its device, so such
// calls are made only while none is open.

var (
	// allCaptures is how many streams package graph is capturing, on any device.
	allCaptures int
	// capturesEnded is signalled when that falls to zero, and its lock guards it.
	capturesEnded = sync.NewCond(new(sync.Mutex))
)

// addCaptures counts n more capturing streams.
func (d *Device) addCaptures(n int) {
	d.noCapture.acquireUnless(nil, nil)
	defer d.noCapture.release()
	capturesEnded.L.Lock()
	defer capturesEnded.L.Unlock()
	d.captures += n
	if allCaptures += n; allCaptures == 0 {
		capturesEnded.Broadcast()
	}
}

// betweenCaptures runs fn at a time when no device is in a capture.
func betweenCaptures(fn func() error) error {
	capturesEnded.L.Lock()
	defer capturesEnded.L.Unlock()
	for allCaptures > 0 {
		capturesEnded.Wait()
	}
	return fn()
}

var errSyncInCapture = bridge.NotCapturable("waiting for a whole device or context", "wait for single streams, or after the capture")

// unlessCapturing fails with errSyncInCapture if a stream of the device is capturing. Otherwise it
// runs fn with c locked, and no capture begins on the device meanwhile.
func (c *contextState) unlessCapturing(ctx context.Context, fn func() error) error {
	if err := c.exclusive.lock(ctx); err != nil {
		return err
	}
	defer c.unlock()
	if err := c.dev.noCapture.acquire(ctx); err != nil {
		return err
	}
	defer c.dev.noCapture.release()
	if c.dev.captures > 0 {
		return errSyncInCapture
	}
	if err := c.dev.checkForeignCaptures(); err != nil {
		return err
	}
	return fn()
}

// checkForeignCaptures fails with errSyncInCapture if other code is capturing a stream known here.
func (d *Device) checkForeignCaptures() error {
	for _, q := range d.streams.in(nil) {
		if foreign, err := q.peekIfCapturing(); foreign {
			return errSyncInCapture
		} else if err != nil {
			return err
		}
	}
	return nil
}

// peekIfCapturing reports whether other code is capturing the stream. The caller need not hold the
// stream, and does not wait for its green context: if the driver needs that current, the answer is no.
func (q *queue) peekIfCapturing() (bool, error) {
	q.timeline.sealing.Lock() // a timeline is sealed before its stream is destroyed
	defer q.timeline.sealing.Unlock()
	switch {
	case q.timeline.sealed || !q.isShared() || isDefault(q.handle):
		return false, nil
	case q.context.exclusive == nil:
		return q.askIfCapturing()
	}
	capturing, err := isCapturing(q.handle)
	if mayWantContext(err) {
		err = nil
	}
	return capturing, err
}

// DoOutsideCaptures is [Context.Do] for a library call that waits for the whole device,
// which would invalidate every capture on it. It waits until none is open, and keeps
// others from beginning meanwhile, so fn must not call this module. If ctx ends while one
// is open, as it must when the caller is itself capturing, the error also matches [ErrCapturing].
func (c *Context) DoOutsideCaptures(ctx context.Context, fn func() error) error {
	if err := c.acquire(); err != nil {
		return err
	}
	defer c.ref.Release()
	if err := stopped.Check(ctx); err != nil {
		return err
	}
	return c.outsideCaptures(ctx, func() error { return c.lent.Do(fn) })
}

// outsideCaptures is unlessCapturing that waits for the open captures to end.
func (c *contextState) outsideCaptures(ctx context.Context, fn func() error) error {
	for refused := false; ; refused = true {
		err := c.unlessCapturing(ctx, fn)
		switch ended := ctx.Err(); {
		case ended != nil && (errors.Is(err, errSyncInCapture) || refused && errors.Is(err, ended)):
			return fmt.Errorf("%w: %w", errSyncInCapture, stopped.By(ctx))
		case !errors.Is(err, errSyncInCapture):
			return err
		}
		time.Sleep(maxPause)
	}
}
