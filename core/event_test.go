package core_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

func checkBorrowedEvent(t *testing.T, stream *core.Stream, pause func() (resume func())) {
	c := stream.Context()
	var handle cuda.Event
	require.NoError(t, c.Do(func() error { return cuda.EventCreate(&handle, 0) }))
	var owner countingOwner
	event := coretest.Keep(core.BorrowEvent(c, handle, nil, &owner))(t)

	resume := pause()
	require.NoError(t, stream.Record(event))
	assert.ErrorIs(t, c.Do(func() error { return cuda.EventQuery(handle) }), cuda.ErrNotReady)
	assert.Zero(t, owner.Load())
	resume()
	require.NoError(t, event.Sync(t.Context()))
	require.NoError(t, closeEach(event, event))
	assert.EqualValues(t, 1, owner.Load())
	assert.NoError(t, c.Do(func() error { return cuda.EventQuery(handle) }), "the handle outlives the wrapper")
	assert.NoError(t, c.Do(func() error { return cuda.EventDestroy(handle) }))

	assert.ErrorIs(t, failureOf(core.BorrowEvent(c, 0, nil, &owner)), cuda.ErrInvalidHandle)
	assert.EqualValues(t, 1, owner.Load(), "a failure leaves the owner open")
}

func TestStandInBorrowedEvent(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		checkBorrowedEvent(t, r.stream, func() func() { return r.stall(r.stream) })
	})
}

func TestGPUBorrowedEvent(t *testing.T) {
	stream := coretest.Stream(t)
	checkBorrowedEvent(t, stream, func() func() { return gputest.Pause(t, stream) })
}
