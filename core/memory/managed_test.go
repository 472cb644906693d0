package memory_test

import (
	"errors"
	"os"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// managed returns managed buffers of 64 KiB, if the driver lets them be steered.
func managed(t *testing.T, s *core.Stream) (a, b *core.Buffer[int32]) {
	t.Helper()
	a, b = alloc(t, s, memory.Managed(), 16<<10), alloc(t, s, memory.Managed(), 16<<10)
	needRaw(t, "advice about managed memory", func() error {
		return cuda.MemAdvise(a.Ptr(), uint64(a.Size()), cuda.MemAdviseUnsetAccessedBy, rawDevice)
	})
	return a, b
}

func lastPrefetch(t *testing.T, s *core.Stream, m core.Memory) memory.Location {
	t.Helper()
	gputest.Sync(t, s)
	return must(memory.AdviceOf(m))(t).LastPrefetch
}

func TestGPUAdvice(t *testing.T) {
	s := coretest.Stream(t)
	a, b := managed(t, s)
	gpu, host := memory.OnDevice(s.Device()), memory.OnHost()
	assert.Zero(t, must(memory.AdviceOf(a))(t))

	assert.NoError(t, memory.SetReadMostly(true, a, b))
	assert.NoError(t, memory.SetPreferredLocation(gpu, a, b))
	assert.NoError(t, memory.SetAccessedBy([]memory.Location{gpu, host}, a, b))
	all := memory.Advice{ReadMostly: true, Preferred: gpu, AccessedBy: []memory.Location{host, gpu}}
	assert.Equal(t, all, must(memory.AdviceOf(b))(t))

	assert.NoError(t, memory.SetReadMostly(false, a))
	assert.NoError(t, memory.SetPreferredLocation(host, a))
	assert.NoError(t, memory.SetAccessedBy([]memory.Location{gpu}, a))
	assert.Equal(t, memory.Advice{Preferred: host, AccessedBy: []memory.Location{gpu}}, must(memory.AdviceOf(a))(t))
	assert.NoError(t, memory.SetPreferredLocation(memory.Location{}, a))
	assert.NoError(t, memory.SetAccessedBy(nil, a))
	assert.Zero(t, must(memory.AdviceOf(a))(t))

	// One bad argument keeps all of a change from being applied.
	assert.ErrorContains(t, memory.SetReadMostly(false, b, keep(core.Alloc[byte](s, 1))(t)), "buffer 2 of 2")
	assert.ErrorContains(t, memory.SetAccessedBy([]memory.Location{host, memory.OnNUMANode(0)}, b), "not by NUMA node 0")
	assert.ErrorIs(t, memory.SetAccessedBy([]memory.Location{memory.OnDevice(nil)}, b), core.ErrClosed)
	assert.ErrorIs(t, memory.SetPreferredLocation(host, b, nil), core.ErrClosed)
	assert.ErrorContains(t, memory.SetReadMostly(false), "empty")
	assert.Equal(t, all, must(memory.AdviceOf(b))(t))

	empty := alloc(t, s, memory.Managed(), 0)
	assert.NoError(t, errors.Join(memory.SetReadMostly(true, empty), errOf(memory.AdviceOf(empty)), memory.Prefetch(s, gpu, empty)))
}

func TestGPUManagedOnANode(t *testing.T) {
	s, near := coretest.Stream(t), rawNear(t)
	a, b := managed(t, s)
	needRaw(t, "a NUMA node for managed memory", func() error {
		return errors.Join(
			cuda.MemAdvise(b.Ptr(), uint64(b.Size()), cuda.MemAdviseSetPreferredLocation, near),
			cuda.MemPrefetchAsync(b.Ptr(), uint64(b.Size()), near, 0, s.Handle()))
	})
	node := memory.OnNUMANode(int(near.ID))
	assert.NoError(t, memory.Prefetch(s, node, a))
	assert.Equal(t, node, lastPrefetch(t, s, a))
	assert.NoError(t, memory.SetPreferredLocation(memory.NearDevice(s.Device()), a))

	var reported cuda.MemLocationType
	require.NoError(t, s.Context().Do(func() error {
		return cuda.MemRangeGetAttribute(unsafe.Pointer(&reported), 4, cuda.MemRangeAttributePreferredLocationType, b.Ptr(), uint64(b.Size()))
	}))
	if reported == cuda.MemLocationTypeInvalid {
		testenv.Unsupported(t, "the driver itself reports no preferred location after cuMemAdvise named node %d", near.ID)
	}
	assert.Equal(t, node, must(memory.AdviceOf(a))(t).Preferred)
	assert.NoError(t, memory.SetPreferredLocation(memory.OnCurrentNUMANode(), b))
	assert.True(t, must(memory.AdviceOf(b))(t).Preferred.IsHost())
}

func TestGPUPrefetch(t *testing.T) {
	s := coretest.Stream(t)
	a, b := managed(t, s)
	gpu, host := memory.OnDevice(s.Device()), memory.OnHost()
	increment := incrementer(t, s)
	copy(must(a.Host())(t), ramp(0, a.Len()))

	require.NoError(t, memory.Prefetch(s, gpu, a))
	assert.Equal(t, gpu, lastPrefetch(t, s, a))
	increment(a)
	require.NoError(t, memory.Migrate(s, []memory.Migration{{Memory: a, To: host}, {Memory: b, To: gpu}}))
	assert.Equal(t, host, lastPrefetch(t, s, a))
	assert.Equal(t, gpu, lastPrefetch(t, s, b))
	assert.Equal(t, ramp(1, a.Len()), must(a.Host())(t))

	legacy := s.Context().LegacyStream()
	require.NoError(t, memory.Prefetch(legacy, host, a, b))
	assert.Equal(t, host, lastPrefetch(t, legacy, b))

	assert.ErrorContains(t, memory.Migrate(s, []memory.Migration{{Memory: a, To: gpu}, {Memory: b}}), "no location")
	assert.ErrorContains(t, memory.Prefetch(s, gpu, a, alloc(t, s, memory.Pinned(), 1)), "not managed")
	assert.ErrorContains(t, memory.Prefetch(s, gpu), "empty")
	assert.ErrorIs(t, memory.Prefetch(nil, gpu, a), core.ErrClosed)
	captured(t, s, func() {
		assert.ErrorIs(t, memory.Prefetch(s, gpu, a), core.ErrCapturing)
		assert.NoError(t, b.Fill(s, 0))
	})
	assert.Equal(t, host, lastPrefetch(t, s, a))
}

func TestGPUDiscard(t *testing.T) {
	gputest.NeedDriver(t, 13, 0)
	s := coretest.Stream(t)
	a, b := managed(t, s)
	start, size := b.Ptr(), uint64(b.Size())
	needRaw(t, "discarding", func() error { return cuda.MemDiscardBatchAsync(&start, &size, 1, 0, s.Handle()) })
	gpu := memory.OnDevice(s.Device())
	increment := incrementer(t, s)

	assert.NoError(t, memory.Migrate(s, []memory.Migration{{Memory: b, To: gpu, Discard: true}}))
	assert.Equal(t, gpu, lastPrefetch(t, s, b))
	assert.NoError(t, memory.Discard(s, a, b))
	gputest.Sync(t, s)
	setRamp(t, s, a, 0)
	increment(a)
	assertRamp(t, s, a, 1)

	// The neighbours of a view keep their contents, though they share its pages.
	low, high := 10, a.Len()-10
	assert.NoError(t, memory.Migrate(s, []memory.Migration{{Memory: must(a.Slice(low, high))(t), To: memory.OnHost(), Discard: true}}))
	assert.NoError(t, memory.Discard(s, must(a.Slice(3, 5))(t)))
	assertRamp(t, s, must(a.Slice(0, low))(t), 1)
	assertRamp(t, s, must(a.Slice(high, a.Len()))(t), high+1)

	assert.ErrorIs(t, memory.Discard(s.Context().LegacyStream(), a), errors.ErrUnsupported)
}

func TestMigrationCalls(t *testing.T) {
	if !onStandIn(t, standin.Options{Devices: 2}) {
		return
	}
	s := coretest.Stream(t)
	page := os.Getpagesize() / 4
	var b [5]*core.Buffer[int32]
	for i := range b {
		b[i] = alloc(t, s, memory.Managed(), page)
		setRamp(t, s, b[i], 0)
	}
	second := memory.OnDevice(must(core.GetDevice(1))(t))
	require.NoError(t, memory.Migrate(s, []memory.Migration{
		{Memory: b[0], To: second}, {Memory: b[1], Discard: true}, {Memory: b[2], To: second},
		{Memory: b[3], To: memory.OnNUMANode(1)}, {Memory: b[4], To: memory.OnHost(), Discard: true},
	}))
	assert.Equal(t, []string{"count=3 runs=2"}, details("cuMemPrefetchBatchAsync"))
	assert.Equal(t, []string{"count=1 runs=0"}, details("cuMemDiscardBatchAsync"))
	assert.Equal(t, []string{"count=1 runs=1"}, details("cuMemDiscardAndPrefetchBatchAsync"))
	for i, want := range []memory.Location{second, {}, second, memory.OnNUMANode(1), memory.OnHost()} {
		assert.Equal(t, want, lastPrefetch(t, s, b[i]), i)
		assert.Equal(t, i == 1 || i == 4, coretest.Download(t, s, b[i])[1] != 1, "whether buffer %d was discarded", i)
	}
}

func TestDiscardOnCUDA12(t *testing.T) {
	if !onStandIn(t, standin.Options{Version: 12080}) {
		return
	}
	s := coretest.Stream(t)
	a, b := managed(t, s)
	err := memory.Migrate(s, []memory.Migration{{Memory: a, To: memory.OnHost()}, {Memory: b, Discard: true}})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, "CUDA 13.0")
	assert.Zero(t, fake.Count("cuMemPrefetchAsync"))
}

func TestLocation(t *testing.T) {
	for want, c := range map[string]struct {
		at            memory.Location
		host, hasNode bool
	}{
		"no location":           {},
		"no device":             {at: memory.OnDevice(nil)},
		"the host":              {memory.OnHost(), true, false},
		"NUMA node 2":           {memory.OnNUMANode(2), true, true},
		"the current NUMA node": {memory.OnCurrentNUMANode(), true, false},
	} {
		_, hasNode := c.at.NUMANode()
		_, hasDevice := c.at.Device()
		assert.Equal(t, []any{want, c.host, c.hasNode, false}, []any{c.at.String(), c.at.IsHost(), hasNode, hasDevice})
	}
}
