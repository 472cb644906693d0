package core_test

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// oneBlock is a resource of host memory that has 64 bytes to give.
type oneBlock struct {
	memory     *[8]uint64
	taken      atomic.Bool
	withStream atomic.Bool // a method was given a stream
}

func newOneBlock(t *testing.T) *oneBlock {
	b, pins := &oneBlock{memory: new([8]uint64)}, new(runtime.Pinner)
	pins.Pin(b.memory)
	t.Cleanup(pins.Unpin)
	return b
}

func (*oneBlock) Placement() core.Placement { return core.Placement{Kind: core.HostMemory} }

func (b *oneBlock) Allocate(stream *core.Stream, size int) (cuda.DevicePtr, error) {
	if size > 64 || b.taken.Swap(true) {
		return 0, core.ErrOutOfMemory
	}
	b.withStream.Store(stream != nil)
	return cuda.DevicePtr(uintptr(unsafe.Pointer(b.memory))), nil
}

func (b *oneBlock) Free(stream *core.Stream, _ cuda.DevicePtr, _ int) error {
	b.withStream.Store(stream != nil)
	b.taken.Store(false)
	return nil
}

func TestHostResourceNeedsNoStreamAndNoDriver(t *testing.T) {
	resource := newOneBlock(t)
	x := coretest.Keep(core.AllocFrom[uint64](nil, resource, 8))(t)
	elements, err := x.Host()
	require.NoError(t, err)
	elements[7] = 5
	assert.EqualValues(t, 5, resource.memory[7])

	_, err = core.AllocFrom[byte](nil, resource, 65)
	assert.ErrorAs(t, err, new(*core.OutOfMemoryError))
	assert.ErrorContains(t, err, "allocate 65 bytes of host memory: ")
	_, err = core.AllocFrom[byte](new(core.Stream), resource, 1)
	assert.ErrorIs(t, err, core.ErrClosed, "only nil means no stream")
	require.NoError(t, x.Close())
	assert.False(t, resource.taken.Load())

	ptr, err := resource.Allocate(nil, 8)
	require.NoError(t, err)
	require.NoError(t, coretest.Keep(core.Borrow[byte](ptr, 8, &core.BorrowOptions{Resource: resource}))(t).Close())
	assert.False(t, resource.taken.Load())
	assert.False(t, resource.withStream.Load())
}

func TestHostResourceThatRunsOutCollects(t *testing.T) {
	if !testenv.Isolate(t, gputest.MayLeak) {
		return
	}
	resource := newOneBlock(t)
	for range 2 {
		_, err := core.AllocFrom[uint64](nil, resource, 8)
		require.NoError(t, err)
	}
}

func checkHostResourceOutlastsItsWork(t *testing.T, stream *core.Stream, pause func() (resume func())) {
	resource := newOneBlock(t)
	x := coretest.Keep(core.AllocFrom[uint64](nil, resource, 8))(t)
	resume := pause()
	require.NoError(t, stream.Do(func(cuda.Stream) error { return nil }, x))
	require.NoError(t, x.Close())
	assert.True(t, resource.taken.Load(), "freed under its work")
	resume()
	require.Eventually(t, func() bool { return !resource.taken.Load() }, 30*time.Second, time.Millisecond)
	assert.False(t, resource.withStream.Load())

	require.NoError(t, coretest.Keep(core.AllocFrom[uint64](nil, resource, 8))(t).CloseOn(stream))
	assert.True(t, resource.withStream.Load())
	_, err := core.AllocFrom[byte](nil, stream.Device().UnpooledMemory(), 1)
	assert.ErrorIs(t, err, core.ErrClosed, "other memory needs a stream")
}

func TestGPUHostResourceOutlastsItsWork(t *testing.T) {
	stream := coretest.Stream(t)
	checkHostResourceOutlastsItsWork(t, stream, func() func() { return gputest.Pause(t, stream) })
}

func TestStandInHostResourceOutlastsItsWork(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		checkHostResourceOutlastsItsWork(t, r.stream, func() func() { r.Pause(r.stream.Handle()); return func() { r.Resume(r.stream.Handle()) } })
	})
}
