package core_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

func supervisedWrite(stream *core.Stream, ref *core.Ref, x core.Memory) error {
	op, err := stream.Begin()
	if err != nil {
		return err
	}
	defer op.End()
	op.Use(ref)
	op.Write(x)
	return op.Do(func(cuda.Stream) error { return nil })
}

func TestAFailureFollowsStreamsAndMemory(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	cause, ctx, got := errors.New("no result"), t.Context(), make([]int32, 1)
	supervisor := core.NewSupervisor(nil)
	ref := coretest.Keep(supervisor.NewRef(nil), nil)(t)
	source, early, late, waiter, second, apart := coretest.Stream(t), coretest.Stream(t), coretest.Stream(t), coretest.Stream(t), coretest.Stream(t), coretest.Stream(t)
	buffer := func() *core.Buffer[int32] { return coretest.Keep(core.Upload(apart, got))(t) }
	x, copied, input := buffer(), buffer(), buffer()
	before, after := coretest.Keep(source.Device().NewEvent(nil))(t), coretest.Keep(source.Device().NewEvent(nil))(t)
	require.NoError(t, errors.Join(source.Record(before), source.Sync(ctx), apart.Sync(ctx)))

	d.PauseAll()
	require.NoError(t, errors.Join(x.CopyFrom(source, input), supervisedWrite(source, ref, x), source.Record(after), early.WaitStream(source)))
	pending := early.Done()
	supervisor.Fail(cause)
	d.ResumeAll()

	assert.ErrorIs(t, <-pending, cause)
	assert.ErrorIs(t, supervisedWrite(apart, ref, input), cause)
	for range 2 {
		assert.ErrorIs(t, source.Sync(ctx), cause)
	}
	_, err := source.Query()
	assert.ErrorIs(t, err, cause)
	_, err = after.Query()
	assert.ErrorIs(t, err, cause)
	assert.ErrorIs(t, after.Sync(ctx), cause)
	assert.ErrorIs(t, <-after.Done(), cause)
	assert.ErrorIs(t, source.Device().Sync(ctx), cause)

	// All that work is known to be done by now, and still passes the failure on.
	require.NoError(t, errors.Join(copied.CopyFrom(late, x), waiter.Wait(after)))
	assert.ErrorIs(t, waiter.Sync(ctx), cause)
	assert.ErrorIs(t, late.Sync(ctx), cause)
	assert.ErrorIs(t, copied.CopyToHost(second, got), cause)
	assert.NoError(t, before.Sync(ctx))
	assert.NoError(t, input.CopyToHost(apart, got), "it was only read")

	require.NoError(t, ref.Close())
	assert.NoError(t, x.CopyToHost(source, got))
	assert.NoError(t, source.Device().Sync(ctx))
}

func TestAFailureOutlivesCloseUntilItIsReported(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	cause, stream := errors.New("no result"), coretest.Stream(t)
	x := coretest.Keep(core.Alloc[int32](stream, 1))(t)
	supervisor := core.NewSupervisor(nil)
	ref := supervisor.NewRef(nil)
	d.PauseAll()
	require.NoError(t, errors.Join(supervisedWrite(stream, ref, x), ref.Close()))
	supervisor.Fail(cause)
	first, second := stream.Done(), stream.Done()
	d.ResumeAll()
	assert.ErrorIs(t, <-first, cause)
	assert.ErrorIs(t, <-second, cause, "it began before the report")
	assert.NoError(t, stream.Sync(t.Context()))
}

func TestAWaitThatEndsStopsOnlyTheWorkItWaitsFor(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	source, reader, apart := coretest.Stream(t), coretest.Stream(t), coretest.Stream(t)
	x, event := coretest.Keep(core.Alloc[int32](source, 1))(t), coretest.Keep(source.Device().NewEvent(nil))(t)
	pinned := coretest.Keep(core.AllocFrom[int32](source, memory.Pinned(), 1))(t)
	var stops atomic.Int32
	ref := coretest.Keep(core.NewSupervisor(func(cause error) {
		assert.ErrorIs(t, cause, context.DeadlineExceeded)
		stops.Add(1)
	}).NewRef(nil), nil)(t)
	d.PauseAll()
	defer d.ResumeAll()
	require.NoError(t, errors.Join(supervisedWrite(source, ref, x), source.Record(event), pinned.CopyFrom(source, x)))
	for i, wait := range []func(context.Context) error{
		apart.Sync, source.Sync, event.Sync, source.Device().Sync,
		func(ctx context.Context) error { return x.CopyToHostContext(ctx, reader, make([]int32, 1)) },
		func(ctx context.Context) error { _, err := pinned.HostContext(ctx); return err },
	} {
		before := stops.Load()
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		assert.ErrorIs(t, wait(ctx), context.DeadlineExceeded)
		cancel()
		assert.Equal(t, i > 0, stops.Load() > before, "wait %d", i)
	}
}
