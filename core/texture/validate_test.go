package texture_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/core/texture"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

func failure[T any](_ T, err error) error { return err }

func TestNilArguments(t *testing.T) {
	for i, err := range []error{
		failure(texture.NewArray[uint8](nil, square, nil)),
		failure(texture.NewMipmap[uint8](new(core.Context), square, 1, nil)),
		failure(texture.BorrowArray[uint8](nil, 1, nil)),
		failure(texture.BorrowMipmap[uint8](nil, 1, nil)),
		failure(texture.New(nil, nil)),
		failure(texture.New(new(texture.Array[uint8]), nil)),
		failure(texture.New((*texture.Mipmap[uint8])(nil), nil)),
		failure(texture.New((*texture.Linear[uint8])(nil), nil)),
		failure(texture.New(texture.Pitched[uint8]{}, nil)),
		failure(texture.NewSurface[uint8](nil)),
	} {
		assert.ErrorIs(t, err, core.ErrClosed, i)
	}
}

func TestStandInBadArrays(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		array := func(s shape, o arrayOptions) error { return failure(texture.NewArray[float32](r.in, s, &o)) }
		mipmap := func(s shape, levels int) error { return failure(texture.NewMipmap[float32](r.in, s, levels, nil)) }
		good, levels := r.array(), r.mipmap()
		for _, c := range []struct {
			err  error
			want string
		}{
			{array(shape{}, arrayOptions{}), "an extent below 1"},
			{array(size(4, -1, 0), arrayOptions{}), "an extent below 1"},
			{array(size(4, 0, 4), arrayOptions{}), "an extent below 1"},
			{array(square, arrayOptions{Channels: 3}), "1, 2 or 4 channels, not 3"},
			{array(size(8, 0, 0), arrayOptions{Gather: true}), "two dimensions"},
			{array(size(1<<17+1, 0, 0), arrayOptions{}), "limit for an array, 131072"},
			{array(size(math.MaxInt, math.MaxInt, 2), arrayOptions{}), "limit for an array, 16384x16384x16384"},
			{array(size(1<<16, 0, 0), *writable), "limit for a surface, 32768"},
			{array(size(1<<16, 1, 0), arrayOptions{Gather: true}), "limit for gathering, 32768x32768"},
			{mipmap(size(1<<16, 1, 0), 1), "limit for a mipmap, 32768x32768"},
			{mipmap(square, 0), "from 1 to 4 levels, not 0"},
			{mipmap(square, 5), "from 1 to 4 levels, not 5"},
			{failure(levels.Level(4)), "has no level 4"},
			{failure(levels.Level(-1)), "has no level -1"},
			{good.CopyFromHost(r.stream, make([]float32, 63)), "the slice has length 63, but a copy moves the whole array, 8x8 of float32, which needs 64"},
			{good.CopyToHost(r.stream, make([]float32, 65)), "the slice has length 65"},
			{good.CopyFrom(r.stream, r.floats(63)), "the buffer has length 63"},
			{good.CopyTo(r.stream, r.floats(0)), "the buffer has length 0"},
			{failure(texture.NewSurface(coretest.Keep(texture.NewArray[int8](r.in, square, nil))(t))), "the Surface option"},
		} {
			assert.ErrorContains(t, c.err, c.want)
		}
		assert.ErrorIs(t, array(size(4096, 4096, 4096), arrayOptions{}), core.ErrOutOfMemory)
		coretest.Keep(texture.NewArray[float32](r.in, size(2, 2, 1<<15), nil))(t) // within the other limits for 3D
	})
}

func TestStandInBadTextures(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		type linear = texture.Linear[float32]
		type pitched = texture.Pitched[float32]
		floats, buffer := r.array(), r.floats(64)
		bytes := coretest.Keep(texture.NewArray[uint8](r.in, square, nil))(t)
		words := coretest.Keep(texture.NewArray[int32](r.in, square, nil))(t)
		shifted, err := buffer.Slice(1, 64)
		require.NoError(t, err)
		pinned := coretest.Keep(core.AllocFrom[float32](r.stream, memory.Pinned(), 64))(t)
		host := coretest.Keep(core.Borrow[float32](512, 64, &core.BorrowOptions{Placement: core.Placement{Kind: core.HostMemory}}))(t)
		r.SetAttribute(0, cuda.DeviceAttributeMaximumTexture1DLinearWidth, 100)
		for _, c := range []struct {
			source  texture.Source
			options options
			want    string
		}{
			{floats, options{Address: make(modes, 4)}, "at most 3 address modes"},
			{floats, options{Address: modes{9}}, "9 is not an address mode"},
			{floats, options{Address: modes{0, texture.AddressWrap}}, "need NormalizedCoordinates"},
			{floats, options{MipmapFilter: 2}, "2 is not a filter"},
			{floats, options{Read: 2}, "2 is not a read mode"},
			{floats, options{MaxAnisotropy: -1}, "MaxAnisotropy cannot be negative"},
			{floats, options{LevelBias: float32(math.NaN())}, "LevelBias must be finite"},
			{floats, options{MinLevel: 2, MaxLevel: 1}, "not a range of levels"},
			{floats, options{MinLevel: -1}, "not a range of levels"},
			{floats, options{SRGB: true}, "SRGB needs channels of uint8"},
			{bytes, options{Filter: texture.FilterLinear}, "filtering channels of uint8 needs ReadNormalized"},
			{words, options{Read: texture.ReadNormalized}, "neither filtered nor normalized"},
			{r.mipmap(), options{}, "a mipmap needs NormalizedCoordinates"},
			{linear{Buffer: buffer}, options{Filter: texture.FilterLinear}, "fetched by index"},
			{linear{Buffer: buffer, Channels: 3}, options{}, "1, 2 or 4 channels"},
			{linear{Buffer: r.floats(0)}, options{}, "positive whole number"},
			{linear{Buffer: r.floats(6), Channels: 4}, options{}, "length 6 is not a positive whole number of elements of [4]float32"},
			{linear{Buffer: r.floats(101)}, options{}, "limit for linear memory, 100"},
			{linear{Buffer: shifted}, options{}, "not a multiple of 512"},
			{linear{Buffer: pinned}, options{}, "needs a Context"},
			{linear{Buffer: host, Context: r.in}, options{}, "cannot reach host memory"},
			{pitched{Buffer: buffer, Width: 8}, options{}, "from 1x1 to 131072x65000 elements, not 8x0"},
			{pitched{Buffer: buffer, Width: math.MaxInt, Height: 1}, options{}, "from 1x1 to"},
			{pitched{Buffer: buffer, Width: 9, Height: 1, Pitch: 32}, options{}, "does not cover a row of 36"},
			{pitched{Buffer: buffer, Width: 9, Height: 1}, options{}, "pad the rows to 64 bytes"},
			{pitched{Buffer: buffer, Width: 1, Height: 4, Pitch: 1 << 62}, options{}, "past this device's limit"},
			{pitched{Buffer: buffer, Width: 8, Height: 9}, options{}, "do not fit in a buffer of 256 bytes"},
		} {
			assert.ErrorContains(t, failure(texture.New(c.source, &c.options)), c.want)
		}
		assert.Zero(t, r.Count("cuTexObjectCreate"))
		coretest.Keep(texture.New(linear{Buffer: pinned, Context: r.in}, nil))(t)
	})
}

func TestStandInDescriptors(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		told := func(source texture.Source, o *options) string {
			r.Forget()
			coretest.Keep(texture.New(source, o))(t)
			return r.Calls("cuTexObjectCreate")[0].Detail
		}
		assert.Equal(t, "address=1,1,1 filters=0,0 flags=0x1 anisotropy=0 bias=0 levels=0,0 border=0,0,0,0", told(r.array(), nil))
		assert.Contains(t, told(r.mipmap(), &options{NormalizedCoordinates: true}), "flags=0x3 anisotropy=0 bias=0 levels=0,3")
		assert.Equal(t, "address=0,2,2 filters=1,1 flags=0x72 anisotropy=16 bias=-0.5 levels=1,2.5 border=1,2,3,4",
			told(coretest.Keep(texture.NewMipmap[uint8](r.in, square, 4, nil))(t), &options{
				Address: modes{texture.AddressWrap, texture.AddressMirror}, BorderColor: [4]float32{1, 2, 3, 4},
				Filter: texture.FilterLinear, MipmapFilter: texture.FilterLinear, Read: texture.ReadNormalized,
				NormalizedCoordinates: true, SRGB: true, SeamlessCubemap: true, DisableTrilinearOptimization: true,
				MaxAnisotropy: 1 << 32, LevelBias: -0.5, MinLevel: 1, MaxLevel: 2.5,
			}))
		row := coretest.Keep(texture.NewArray[float32](r.in, texture.Shape{Width: 4}, nil))(t)
		assert.Contains(t, told(row, &options{Address: modes{texture.AddressBorder}}), "address=3,1,1")
		assert.Contains(t, told(texture.Linear[float32]{Buffer: r.floats(10), Channels: 2}, nil), "format=0x20,2 size=40")
		assert.Contains(t, told(&texture.Pitched[float32]{Buffer: r.floats(64), Width: 3, Height: 4, Pitch: 64, Channels: 4},
			&options{Address: modes{texture.AddressBorder}}), "format=0x20,4 shape=3x4 pitch=64 address=3,3,3")
	})
}
