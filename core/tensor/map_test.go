package tensor_test

import (
	"encoding/binary"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/apitest"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

func TestMapsTellTheDriverInReverse(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	d.SetAttribute(0, cuda.DeviceAttributeComputeCapabilityMajor, 10)
	dev, stream := coretest.Device(t), coretest.Stream(t)
	told := func(m *tensor.Map, err error) string {
		require.NoError(t, must(m, err).Close())
		defer d.Forget()
		return d.Calls("cuTensorMapEncodeTiled", "cuTensorMapEncodeIm2col", "cuTensorMapEncodeIm2colWide")[0].Detail
	}
	base := deviceView(t, stream, 2, 5, 6, 16)
	floats := must(must(must(base.Index(0, 1)).Slice(2, 4, 14)).Reinterpret(tensor.Float32))

	assert.Equal(t, "type=7 extents=10,6,5 strides=64,384 steps=1,1,1 modes=0,0,0,0 box=8,3,2", told(tensor.NewTiledMap(dev, floats, []int{2, 3, 8}, nil)))
	assert.Equal(t, "type=12 extents=10,6,5 strides=64,384 steps=1,3,2 modes=0,3,2,1 box=8,3,2", told(tensor.NewTiledMap(dev, floats, []int{2, 3, 8},
		&tensor.MapOptions{ElementStrides: []int{2, 3, 1}, Swizzle: tensor.Swizzle128B, L2Promotion: tensor.L2Promotion128B, FillNaN: true, TF32: true, FlushToZero: true})))
	assert.Contains(t, told(tensor.NewTiledMap(dev, floats, []int{2, 3, 8}, &tensor.MapOptions{TF32: true})), "type=11 ")
	assert.Contains(t, told(tensor.NewTiledMap(dev, floats, []int{2, 3, 8}, &tensor.MapOptions{FlushToZero: true})), "type=10 ")
	assert.Contains(t, told(tensor.NewTiledMap(dev, base, []int{1, 1, 1, 8}, &tensor.MapOptions{Interleave: tensor.Interleave32B, Swizzle: tensor.Swizzle32B})), "modes=2,1,0,0")
	assert.Contains(t, told(tensor.NewTiledMap(dev, deviceView(t, stream, 1, 1, 5), []int{1, 1, 4}, nil)), "extents=5,1,1 strides=32,32")
	for dtype, want := range map[tensor.DType]string{
		tensor.Bool: "0", tensor.Int8: "0", tensor.Int16: "1", tensor.Uint32: "2", tensor.Int32: "3", tensor.Complex64: "4",
		tensor.Int64: "5", tensor.Float16: "6", tensor.Float64: "8", tensor.BFloat16: "9", tensor.Opaque(4): "2",
	} {
		assert.Contains(t, told(tensor.NewTiledMap(dev, must(must(base.Reshape(-1)).Reinterpret(dtype)), []int{16}, nil)), "type="+want+" ", "%v", dtype)
	}

	const images = "type=3 extents=16,6,5,2 strides=64,384,1920 steps=1,1,1,1 "
	assert.Equal(t, images+"modes=0,0,0,0 lower=-2,-1 upper=0,-3 column=8,32",
		told(tensor.NewIm2ColMap(dev, base, tensor.Im2Col{Lower: []int{-1, -2}, Upper: []int{-3, 0}, Channels: 8, Pixels: 32}, nil)))
	swizzled := &tensor.MapOptions{Swizzle: tensor.Swizzle64B}
	assert.Equal(t, images+"modes=0,2,0,0 lower=-200 upper=1 column=16,128 wide=1",
		told(tensor.NewIm2ColWideMap(dev, base, tensor.Im2ColWide{Lower: -200, Upper: 1, Channels: 16, W128: true}, swizzled)))
	assert.ErrorContains(t, errorOf(tensor.NewIm2ColWideMap(dev, base, tensor.Im2ColWide{Channels: 16, Pixels: 8}, nil)), "need Swizzle64B")
}

func TestMapRefusals(t *testing.T) {
	d := standin.Start(t, standin.Options{Devices: 3})
	if d == nil {
		return
	}
	d.SetPeers(0, 1, false)
	d.SetAttribute(2, cuda.DeviceAttributeComputeCapabilityMajor, 8)
	dev, stream := coretest.Device(t), coretest.Stream(t)
	v, images := deviceView(t, stream, 8, 16), deviceView(t, stream, 2, 4, 4, 16)
	tiled := func(v *tensor.View, box ...int) error { return errorOf(tensor.NewTiledMap(dev, v, box, nil)) }
	with := func(o tensor.MapOptions) error { return errorOf(tensor.NewTiledMap(dev, v, []int{4, 16}, &o)) }
	im2col := func(v *tensor.View, lower, upper []int, channels, pixels int) error {
		return errorOf(tensor.NewIm2ColMap(dev, v, tensor.Im2Col{Lower: lower, Upper: upper, Channels: channels, Pixels: pixels}, nil))
	}
	zeros := []int{0, 0}
	for want, err := range map[string]error{
		"cannot reach host memory":     tiled(hostView(t, 8, 16), 4, 4),
		"cannot reach the memory of":   errorOf(tensor.NewTiledMap(must(core.GetDevice(1)), v, []int{4, 4}, nil)),
		"compute capability 9.0":       errorOf(tensor.NewTiledMap(must(core.GetDevice(2)), v, []int{4, 4}, nil)),
		"compute capability 10.0":      errorOf(tensor.NewIm2ColWideMap(dev, images, tensor.Im2ColWide{}, nil)),
		"which is not a multiple of 1": tiled(must(v.Slice(1, 1, 9)), 4, 4),
		"has 6 axes":                   tiled(must(v.Reshape(2, 2, 2, 2, 2, 4))),
		"has 0 axes":                   tiled(must(deviceView(t, stream, 1).Squeeze())),
		"each extent":                  tiled(must(v.Slice(0, 0, 0)), 4, 4),
		"no gaps":                      tiled(must(v.Permute(1, 0)), 4, 4),
		"axis 0 is 20 bytes":           tiled(deviceView(t, stream, 4, 5), 4, 4),
		"axis 0 is -64 bytes":          tiled(must(v.Step(0, -1)), 4, 4),
		"complex128 has 16":            tiled(must(v.Reinterpret(tensor.Complex128)), 4, 4),
		"box must have 2 entries":      tiled(v, 4),
		"from 1 to 256, not 257":       tiled(v, 257, 4),
		"from 1 to 256, not 0":         tiled(v, 0, 4),
		"has 12 bytes":                 tiled(v, 4, 3),
		"the swizzle's 32":             with(tensor.MapOptions{Swizzle: tensor.Swizzle32B}),
		"not among the constants":      with(tensor.MapOptions{L2Promotion: 9}),
		"interleaving needs 3":         with(tensor.MapOptions{Interleave: tensor.Interleave16B}),
		"FillNaN is for":               with(tensor.MapOptions{FillNaN: true}),
		"are for float32":              with(tensor.MapOptions{TF32: true}),
		"from 1 to 8, not 9":           with(tensor.MapOptions{ElementStrides: []int{9, 1}}),
		"would ignore":                 with(tensor.MapOptions{ElementStrides: []int{1, 2}}),
		"needs Swizzle32B":             errorOf(tensor.NewTiledMap(dev, images, nil, &tensor.MapOptions{Interleave: tensor.Interleave32B})),
		"im2col needs 3":               im2col(v, nil, nil, 4, 4),
		"Lower must have 2":            im2col(images, []int{0}, zeros, 4, 4),
		"from -128 to 127, not 128":    im2col(images, zeros, []int{0, 128}, 4, 4),
		"from -16 to 15":               im2col(must(images.Unsqueeze(0)), []int{0, 0, -17}, []int{0, 0, 0}, 4, 4),
		"leave nothing":                im2col(images, []int{2, 0}, []int{-2, 0}, 4, 4),
		"Pixels must be":               im2col(images, zeros, zeros, 4, 1025),
		"Channels must be":             im2col(images, zeros, zeros, 0, 4),
		"view is closed":               tiled(nil, 4),
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.Error(t, errorOf(tensor.NewTiledMap(nil, v, []int{4, 4}, nil)))
	assert.ErrorIs(t, errorOf(tensor.NewTiledMap(must(core.GetDevice(2)), v, nil, nil)), errors.ErrUnsupported)
	assert.Zero(t, d.Count("cuTensorMapEncodeTiled")+d.Count("cuTensorMapEncodeIm2col"))
}

func TestMapKeepsItsMemory(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	stream, kernel := coretest.Stream(t), declared(t, 4, 128)
	first, firstReleased := watched(deviceView(t, stream, 8, 16))
	second, secondReleased := watched(deviceView(t, stream, 8, 16))
	firstAddress, secondAddress := first.Ptr(), second.Ptr()
	m := must(tensor.NewTiledMap(stream.Device(), first, []int{4, 4}, nil))
	passed := func() cuda.DevicePtr {
		d.Forget()
		require.NoError(t, kernel.Launch(stream, core.Grid1D(1, 1), int32(0), m))
		argument := d.Launches()[0].Args[1]
		assert.Equal(t, must(binary.Append(nil, binary.LittleEndian, must(m.Descriptor()).Opaque)), []byte(argument))
		return cuda.DevicePtr(binary.LittleEndian.Uint64(argument))
	}
	require.NoError(t, first.Close())
	assert.Equal(t, firstAddress, passed())

	assert.ErrorContains(t, m.ReplaceAddress(must(second.Slice(0, 0, 4))), "the map is for [8 16]int32")
	assert.ErrorContains(t, m.ReplaceAddress(must(deviceView(t, stream, 8, 32).Slice(1, 0, 16))), "strides [32 1]")
	assert.ErrorContains(t, m.ReplaceAddress(hostView(t, 8, 16)), "cannot reach")
	d.Fail("cuTensorMapReplaceAddress", standin.Injected)
	assert.ErrorIs(t, m.ReplaceAddress(second), standin.Injected)
	assert.Equal(t, firstAddress, passed())
	assert.Zero(t, firstReleased.Load())

	require.NoError(t, m.ReplaceAddress(second))
	require.NoError(t, second.Close())
	firstReleased.becomeOne(t)
	assert.Equal(t, secondAddress, passed())
	assert.Zero(t, secondReleased.Load())
	require.NoError(t, m.Close())
	secondReleased.becomeOne(t)
	assert.ErrorIs(t, kernel.Launch(stream, core.Grid1D(1, 1), int32(0), m), core.ErrClosed)
}

func TestMapUnderFailuresAndRaces(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	dev, stream, kernel := coretest.Device(t), coretest.Stream(t), declared(t, 128)
	v := deviceView(t, stream, 8, 16)
	open := func() *tensor.Map { return must(tensor.NewTiledMap(dev, v, []int{4, 4}, nil)) }
	apitest.Check(t, open, apitest.Options{Args: []any{v}})

	m := coretest.Keep(open(), nil)(t)
	var group sync.WaitGroup
	for range 50 {
		group.Go(func() {
			next, _ := watched(v)
			assert.NoError(t, errors.Join(m.ReplaceAddress(next), next.Close()))
		})
		group.Go(func() { assert.NoError(t, kernel.Launch(stream, core.Grid1D(1, 1), m)) })
	}
	group.Wait()

	d.FailEach(func() error {
		m, err := tensor.NewTiledMap(dev, v, []int{4, 4}, nil)
		if err != nil {
			return err
		}
		return errors.Join(m.ReplaceAddress(v), m.Close())
	})
}
