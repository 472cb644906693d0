package memory_test

import (
	"errors"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

// accessAt asks the driver what a device may do at an address.
func accessAt(t *testing.T, device int32, ptr cuda.DevicePtr) cuda.MemAccessFlags {
	t.Helper()
	var flags uint64
	require.NoError(t, must(coretest.Device(t).Context())(t).Do(func() error {
		return cuda.MemGetAccess(&flags, &cuda.MemLocation{Type: cuda.MemLocationTypeDevice, ID: device}, ptr)
	}))
	return cuda.MemAccessFlags(flags)
}

func TestGPUVirtual(t *testing.T) {
	needVirtual(t, rawDevice, cuda.MemHandleTypeNone)
	exercise(t, virtual(t, memory.VirtualOptions{}), core.DeviceMemory)

	s := coretest.Stream(t)
	v := virtual(t, memory.VirtualOptions{Alignment: 256 * mib, MinimumGranularity: true})
	b := alloc(t, s, v, 1)
	assert.Zero(t, b.Ptr()%(256*mib))
	assert.Equal(t, cuda.MemAccessFlagsProtReadWrite, accessAt(t, 0, b.Ptr()))
	setRamp(t, s, b, 9)
	gputest.Sync(t, s)
	require.NoError(t, memory.SetAccess(b, map[*core.Device]memory.Access{s.Device(): memory.ReadOnly}))
	assert.Equal(t, cuda.MemAccessFlagsProtRead, accessAt(t, 0, b.Ptr()))
	assertRamp(t, s, b, 9)
}

func TestGPUVirtualOnANode(t *testing.T) {
	needVirtual(t, rawNear(t), cuda.MemHandleTypeNone)
	exercise(t, virtual(t, memory.VirtualOptions{Location: memory.NearDevice(coretest.Device(t))}), core.PinnedMemory)
}

func TestGPUVirtualOnTheHost(t *testing.T) {
	gputest.NeedDriver(t, 13, 0)
	needVirtual(t, rawHost, cuda.MemHandleTypeNone)
	exercise(t, virtual(t, memory.VirtualOptions{Location: memory.OnHost()}), core.PinnedMemory)
}

func TestGPUGrowInPlace(t *testing.T) {
	needVirtual(t, rawDevice, cuda.MemHandleTypeNone)
	s := coretest.Stream(t)
	increment := incrementer(t, s)
	small := alloc(t, s, virtual(t, memory.VirtualOptions{}), 1000)
	setRamp(t, s, small, 0)
	medium := keep(memory.Grow(s, small, 2000, nil))(t)
	large := keep(memory.Grow(s, medium, 3*mib, nil))(t)
	assert.Equal(t, small.Ptr(), large.Ptr())
	setRamp(t, s, must(large.Slice(1000, 3*mib))(t), 1000)
	increment(large)
	assertRamp(t, s, small, 1)
	require.NoError(t, errors.Join(small.Close(), medium.Close()))
	assertRamp(t, s, large, 1)

	_, err := memory.Grow(s, large, s.Device().TotalMemory()/2, nil)
	var full *core.OutOfMemoryError
	if assert.ErrorAs(t, err, &full) {
		assert.Equal(t, s.Device().TotalMemory()/2*4, full.Size)
	}
	assertRamp(t, s, large, 1)
}

func TestGPUOperationsSpanMappings(t *testing.T) {
	needVirtual(t, rawDevice, cuda.MemHandleTypeNone)
	s := coretest.Stream(t)
	grown := keep(memory.Grow(s, alloc(t, s, virtual(t, memory.VirtualOptions{}), 1), 3*mib, nil))(t)
	b := must(grown.Slice(5, 3*mib))(t)
	require.NoError(t, b.Fill(s, 7))
	assert.True(t, slices.Equal(slices.Repeat([]int32{7}, b.Len()), download(t, s, b)))
	other := keep(core.Alloc[int32](s, b.Len()))(t)
	setRamp(t, s, other, 1)
	require.NoError(t, b.CopyFrom(s, other))
	assertRamp(t, s, b, 1)
	if fake == nil { // which would count the staging memory as a leak
		require.NoError(t, b.CopyFromHost(s, ramp(2, b.Len())))
		assert.True(t, slices.Equal(ramp(2, b.Len()), coretest.Download(t, s, b)))
	}
}

// Where the driver puts the further addresses is its own choice.
func TestGPUGrowBeyondTheReservation(t *testing.T) {
	needVirtual(t, rawDevice, cuda.MemHandleTypeNone)
	s := coretest.Stream(t)
	increment := incrementer(t, s)
	v := virtual(t, memory.VirtualOptions{Reserve: 1})
	b := alloc(t, s, v, 1000)
	setRamp(t, s, b, 0)
	for step, n := range []int{mib, 3 * mib, 10 * mib} {
		alloc(t, s, v, 1) // a neighbour, which may be in the way
		grown := keep(memory.Grow(s, b, n, nil))(t)
		t.Logf("%v grew to %v", b, grown)
		setRamp(t, s, must(grown.Slice(b.Len(), n))(t), b.Len()+step)
		increment(grown)
		assertRamp(t, s, b, step+1)
		require.NoError(t, b.Close())
		b = grown
		assertRamp(t, s, b, step+1)
	}
}

func TestGrowAdjacentOrMoved(t *testing.T) {
	if !onStandIn(t, standin.Options{Devices: 2}) {
		return
	}
	s, peer := coretest.Stream(t), must(core.GetDevice(1))(t)
	v := virtual(t, memory.VirtualOptions{Reserve: 4 * mib, Access: map[*core.Device]memory.Access{peer: memory.ReadOnly}})
	first := alloc(t, s, v, 10)
	setRamp(t, s, first, 3)
	adjacent := keep(memory.Grow(s, first, 2*mib, &memory.GrowOptions{Access: map[*core.Device]memory.Access{}}))(t)
	assert.Equal(t, first.Ptr(), adjacent.Ptr())
	assert.Len(t, fake.Live("Chunk"), 3, "one for each reservation that it grew into")

	fake.Control("ignore_address_hints", 1)
	moved := keep(memory.Grow(s, adjacent, 4*mib, nil))(t)
	assert.NotEqual(t, first.Ptr(), moved.Ptr())
	require.NoError(t, errors.Join(first.Close(), adjacent.Close()))
	assertRamp(t, s, must(moved.Slice(0, 10))(t), 3)
	for offset, want := range map[cuda.DevicePtr]cuda.MemAccessFlags{0: cuda.MemAccessFlagsProtRead, 2 * mib: 0, 8 * mib: cuda.MemAccessFlagsProtRead} {
		assert.Equal(t, want, accessAt(t, 1, moved.Ptr()+offset), "at %d", offset)
	}
}

func TestGrowFromManyGoroutines(t *testing.T) {
	if !onStandIn(t, standin.Options{}) {
		return
	}
	s := coretest.Stream(t)
	b := alloc(t, s, virtual(t, memory.VirtualOptions{Reserve: 8 * mib}), 10)
	var growers sync.WaitGroup
	for i := range 16 {
		growers.Go(func() {
			if i == 12 {
				assert.NoError(t, b.Close())
			}
			if grown, err := memory.Grow(s, b, (i+1)*mib/4, nil); !errors.Is(err, core.ErrClosed) {
				assert.NoError(t, errors.Join(err, grown.Fill(s, 1), grown.Close()))
			}
		})
	}
	growers.Wait()
}

func TestVirtualArguments(t *testing.T) {
	if !onStandIn(t, standin.Options{Devices: 2}) {
		return
	}
	fake.SetPeers(0, 1, false)
	dev, s, far := coretest.Device(t), coretest.Stream(t), must(core.GetDevice(1))(t)
	type access = map[*core.Device]memory.Access
	for want, options := range map[string]memory.VirtualOptions{
		"power of two":         {Alignment: 3},
		"cannot reserve -1":    {Reserve: -1},
		"not a way of sharing": {Sharing: 9},
		"not a kind of access": {Access: access{dev: 9}},
		"closed or nil":        {Access: access{nil: memory.ReadOnly}},
		"cannot reach":         {Access: access{far: memory.ReadOnly}},
		"list peers in Access": {Location: memory.OnDevice(far)},
		"needs a NUMA node":    {Location: memory.OnHost(), Sharing: memory.ShareByFile},
		"current NUMA node":    {Location: memory.OnCurrentNUMANode()},
		"no RDMA":              {RDMA: true},
		"by fabric":            {Sharing: memory.ShareByFabric},
	} {
		assert.ErrorContains(t, errOf(memory.NewVirtual(dev, &options)), want)
	}
	assert.ErrorIs(t, errOf(memory.NewVirtual(nil, nil)), core.ErrClosed)

	v := virtual(t, memory.VirtualOptions{})
	assert.Equal(t, 2*mib, v.Granularity())
	assert.ErrorContains(t, errOf(v.Allocate(s, math.MaxInt)), "overflows")
	empty := alloc(t, s, v, 0)
	assert.Zero(t, keep(memory.Grow(s, empty, 0, nil))(t).Len())
	assert.Zero(t, fake.Count("cuMemAddressReserve"))
	b := keep(memory.Grow(s, empty, 10, nil))(t)
	assert.Equal(t, 10, b.Len())

	assert.ErrorContains(t, errOf(memory.Grow(s, b, 9, nil)), "cannot grow to 9")
	assert.ErrorContains(t, errOf(memory.Grow(s, b, math.MaxInt/2, nil)), "overflows")
	assert.ErrorContains(t, errOf(memory.Grow(s, must(b.Slice(1, 5))(t), 20, nil)), "first element")
	assert.ErrorIs(t, errOf(memory.Grow[byte](s, nil, 1, nil)), core.ErrClosed)
	assert.ErrorIs(t, errOf(memory.Grow(nil, b, 20, nil)), core.ErrClosed)
	pooled := keep(core.Alloc[byte](s, 1))(t)
	assert.ErrorContains(t, errOf(memory.Grow(s, pooled, 2, nil)), "Virtual resource")
	assert.ErrorContains(t, memory.SetAccess(pooled, nil), "not virtual memory")
	assert.ErrorIs(t, memory.SetAccess(b, access{dev: memory.ReadOnly, far: memory.ReadOnly}), errors.ErrUnsupported)
	assert.Equal(t, cuda.MemAccessFlagsProtReadWrite, accessAt(t, 0, b.Ptr()))
}

func TestVirtualRDMAAndAddress(t *testing.T) {
	if !onStandIn(t, standin.Options{}) {
		return
	}
	fake.SetAttribute(0, cuda.DeviceAttributeGPUDirectRDMAWithCUDAVMMSupported, 1)
	s := coretest.Stream(t)
	wanted := alloc(t, s, virtual(t, memory.VirtualOptions{}), 1).Ptr() + 10<<30
	b := alloc(t, s, virtual(t, memory.VirtualOptions{RDMA: true, Address: wanted}), 1)
	assert.Equal(t, wanted, b.Ptr())
	assert.Equal(t, []string{"size=2097152 rdma=0", "size=2097152 rdma=1"}, details("cuMemCreate"))
}
