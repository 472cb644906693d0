package core_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

// meteredResource is a resource as a user would write one, over another.
type meteredResource struct {
	core.MemoryResource
	held int
}

func (m *meteredResource) Allocate(stream *core.Stream, size int) (cuda.DevicePtr, error) {
	m.held += size
	return m.MemoryResource.Allocate(stream, size)
}

func (m *meteredResource) Free(stream *core.Stream, ptr cuda.DevicePtr, size int) error {
	m.held -= size
	return m.MemoryResource.Free(stream, ptr, size)
}

func checkOwnResource(t *testing.T, stream *core.Stream) {
	dev := stream.Device()
	usual, err := dev.MemoryResource()
	require.NoError(t, err)
	metered := &meteredResource{MemoryResource: usual}
	require.NoError(t, dev.SetMemoryResource(metered))
	defer func() { assert.NoError(t, dev.SetMemoryResource(nil)) }()
	current, err := dev.MemoryResource()
	require.NoError(t, err)
	assert.Same(t, metered, current)
	x := coretest.Keep(core.Upload(stream, []int32{1, 2, 3}))(t)
	assert.Equal(t, 12, metered.held)

	require.NoError(t, dev.SetMemoryResource(nil))
	coretest.Keep(core.Alloc[int32](stream, 100))(t)
	assert.Equal(t, 12, metered.held, "the default is back")
	clone := coretest.Keep(x.Clone(stream))(t)
	assert.Equal(t, 24, metered.held, "a clone comes from its source's resource")
	assert.Equal(t, []int32{1, 2, 3}, coretest.Download(t, stream, clone))
	require.NoError(t, errors.Join(x.Close(), clone.Close()))
	assert.Zero(t, metered.held)
}

func TestGPUOwnResourceAsTheDefault(t *testing.T) { checkOwnResource(t, coretest.Stream(t)) }

type hostResource struct{ core.MemoryResource }

func (hostResource) Placement() core.Placement { return core.Placement{Kind: core.HostMemory} }

func TestStandInOwnResourceAsTheDefault(t *testing.T) {
	onStandIn(t, standin.Options{Devices: 2}, func(r *rig) {
		checkOwnResource(t, r.stream)
		assert.ErrorContains(t, r.dev.SetMemoryResource(r.device(1).UnpooledMemory()), "the resource is on device 1")
		assert.ErrorContains(t, r.dev.SetMemoryResource(hostResource{}), "host memory")

		metered := &meteredResource{MemoryResource: r.device(1).UnpooledMemory()}
		require.NoError(t, r.device(1).SetMemoryResource(metered))
		assert.Equal(t, core.Placement{Kind: core.DeviceMemory, Device: r.dev}, r.floats(1).Placement())
		assert.Zero(t, metered.held, "each device has its own")
	})
}

func TestStandInDeviceWithoutPools(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	d.SetAttribute(0, cuda.DeviceAttributeMemoryPoolsSupported, 0)
	stream := coretest.Stream(t)
	x := coretest.Keep(core.Upload(stream, []int32{4, 5}))(t)
	assert.Equal(t, []int32{4, 5}, coretest.Download(t, stream, x))
	require.NoError(t, x.Close())
	assert.Equal(t, []int{1, 1}, []int{d.Count("cuMemAlloc"), d.Count("cuMemFree")})
}
