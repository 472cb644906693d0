package texture_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/core/texture"
	"github.com/purecuda/purecuda/internal/plain"
	"github.com/purecuda/purecuda/internal/testing/gputest"
)

func TestMain(m *testing.M) { gputest.Main(m) }

type (
	shape        = texture.Shape
	options      = texture.Options
	arrayOptions = texture.ArrayOptions
	modes        = []texture.AddressMode
)

func size(width, height, depth int) shape { return shape{Width: width, Height: height, Depth: depth} }

func elements(s shape) int { return s.Width * max(s.Height, 1) * max(s.Depth, 1) }

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(7, uint64(seed))) }

// noise returns n values with random bits.
func noise[T any](n int) []T {
	values, random := make([]T, n), seeded(n)
	for i, bytes := 0, plain.Bytes(values); i < len(bytes); i++ {
		bytes[i] = byte(random.Uint32())
	}
	return values
}

// fractions returns n values from 0 to 1.
func fractions(n int) []float32 {
	values, random := make([]float32, n), seeded(n)
	for i := range values {
		values[i] = random.Float32()
	}
	return values
}

func filled[T texture.Channel](t *testing.T, stream *core.Stream, s shape, o *arrayOptions, data []T) *texture.Array[T] {
	t.Helper()
	array := coretest.Keep(texture.NewArray[T](stream.Context(), s, o))(t)
	require.NoError(t, array.CopyFromHost(stream, data))
	return array
}

func contents[T texture.Channel](t *testing.T, stream *core.Stream, array *texture.Array[T]) []T {
	t.Helper()
	data := make([]T, array.Len())
	require.NoError(t, array.CopyToHost(stream, data))
	return data
}

// checkCopies sends every format and shape through arrays, on either driver.
func checkCopies(t *testing.T, stream *core.Stream) {
	roundTrips[uint8](t, stream)
	roundTrips[uint16](t, stream)
	roundTrips[uint32](t, stream)
	roundTrips[int8](t, stream)
	roundTrips[int16](t, stream)
	roundTrips[int32](t, stream)
	roundTrips[core.Float16](t, stream)
	roundTrips[float32](t, stream)
}

func roundTrips[T texture.Channel](t *testing.T, stream *core.Stream) {
	for _, s := range []shape{size(1, 0, 0), size(37, 0, 0), size(37, 1, 0), size(37, 11, 0), size(7, 5, 3)} {
		for _, channels := range []int{1, 2, 4} {
			o, want := &arrayOptions{Channels: channels}, noise[T](elements(s)*channels)
			first := filled(t, stream, s, o, want)
			second := coretest.Keep(texture.NewArray[T](stream.Context(), s, o))(t)
			between := coretest.Keep(core.Alloc[T](stream, len(want)))(t)
			assert.NoError(t, first.CopyTo(stream, between), first)
			assert.NoError(t, second.CopyFrom(stream, between), first)
			assert.Equal(t, plain.Bytes(want), plain.Bytes(coretest.Download(t, stream, between)), first)
			assert.Equal(t, plain.Bytes(want), plain.Bytes(contents(t, stream, second)), first)
			assert.Equal(t, len(plain.Bytes(want)), first.Size())
			assert.Equal(t, first.Size()/elements(s), first.ElementSize())

			borrowed := coretest.Keep(texture.BorrowArray[T](stream.Context(), first.Handle(), nil))(t)
			assert.Equal(t, first.String(), borrowed.String(), "the driver describes it alike")
		}
	}
}

// checkHostBuffers copies with pinned and managed buffers, and with a pinned slice.
func checkHostBuffers(t *testing.T, stream *core.Stream) {
	want := noise[uint32](256 * 64)
	array := filled(t, stream, size(256, 64, 0), nil, want)
	for _, resource := range []core.MemoryResource{memory.Pinned(), memory.Managed()} {
		buffer := coretest.Keep(core.AllocFrom[uint32](stream, resource, len(want)))(t)
		host, err := buffer.Host()
		require.NoError(t, err)
		require.NoError(t, array.CopyTo(stream, buffer))
		gputest.Sync(t, stream)
		assert.Equal(t, want, host, buffer)

		want[0]++
		host[0]++
		require.NoError(t, array.CopyFrom(stream, buffer))
		assert.Equal(t, want, contents(t, stream, array), buffer)

		if resource.Placement().Kind == core.PinnedMemory {
			want[1]++
			host[1]++
			require.NoError(t, array.CopyFromHost(stream, host))
			clear(host)
			require.NoError(t, array.CopyToHost(stream, host))
			assert.Equal(t, want, host, "a pinned slice is done with on return")
		}
	}
}

// checkLevels fills the levels of mipmaps, and reads them after closing those.
func checkLevels(t *testing.T, stream *core.Stream) {
	for _, shapes := range [][]shape{
		{size(5, 0, 0), size(2, 0, 0), size(1, 0, 0)},
		{size(12, 3, 0), size(6, 1, 0), size(3, 1, 0), size(1, 1, 0)},
		{size(2, 3, 5), size(1, 1, 2), size(1, 1, 1)},
	} {
		require.Equal(t, len(shapes), shapes[0].MaxLevels())
		mipmap := coretest.Keep(texture.NewMipmap[int16](stream.Context(), shapes[0], len(shapes), &arrayOptions{Channels: 2}))(t)
		assert.Equal(t, shapes[0], mipmap.Shape())
		assert.Equal(t, 2, mipmap.Channels())
		var levels []*texture.Array[int16]
		for i, want := range shapes {
			level := coretest.Keep(mipmap.Level(i))(t)
			assert.Equal(t, want, level.Shape())
			assert.NoError(t, level.CopyFromHost(stream, noise[int16](level.Len())), level)
			levels = append(levels, level)
		}
		require.NoError(t, mipmap.Close())
		for _, level := range levels {
			assert.Equal(t, noise[int16](level.Len()), contents(t, stream, level), level)
		}
	}

	partial := coretest.Keep(texture.NewMipmap[float32](stream.Context(), size(64, 64, 0), 3, nil))(t)
	borrowed := coretest.Keep(texture.BorrowMipmap[float32](stream.Context(), partial.Handle(), nil))(t)
	assert.Equal(t, "mipmap 64x64 of float32, 3 levels", borrowed.String())
}
