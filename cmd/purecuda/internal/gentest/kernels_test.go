package gentest

import (
	"encoding/binary"
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/core/texture"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/code/bundle"
	"github.com/purecuda/purecuda/internal/testing/apitest"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

func TestMain(m *testing.M) { gputest.Main(m) }

var one = core.Grid1D(1, 1)

func load(t *testing.T) (*Kernels, *core.Stream) {
	t.Helper()
	return coretest.Keep(LoadKernels(coretest.Device(t)))(t), coretest.Stream(t)
}

func upload[T any](t *testing.T, stream *core.Stream, elements ...T) *core.Buffer[T] {
	t.Helper()
	return coretest.Keep(core.Upload(stream, elements))(t)
}

// sample returns a shape, and the numbers that the kernels write for it.
func sample(t *testing.T, stream *core.Stream, id int64) (Shape, []float64) {
	t.Helper()
	return Shape{
		Id: id, Tag: 'q', Fill: FillSolid, Area: 2.5, Grid: [2][3]int16{{1, 2, 3}, {4, 5, -6}}, Colour: [4]float32{7, 8, 9, 10},
		Outline: ShapeOutline{Closed: true, Sides: 11}, Data: upload(t, stream, int32(12)).Ptr(), Turn: TurnLeft,
	}, []float64{float64(id), 'q', 200, 2.5, 2, -6, 7, 10, 1, 11, 12, -1}
}

// A call is a launch, and what it writes.
type call struct {
	launch func(out *core.Buffer[float64]) error
	want   []float64
}

func calls(t *testing.T, k *Kernels, s *core.Stream) map[string]call {
	t.Helper()
	f16, bf16 := core.NewFloat16, core.NewBFloat16
	halves, points := upload(t, s, f16(1), f16(-0.25)), upload(t, s, [3]float32{1, 2, 3}, [3]float32{4, 5, 6})
	first, firstWant := sample(t, s, 1<<40)
	second, secondWant := sample(t, s, -3)
	shapes := upload(t, s, first, second)
	var word Word
	binary.LittleEndian.PutUint32(word.Bytes[:], math.Float32bits(1.5))
	bytes, table := upload[uint16](t, s, 0x2a07), upload(t, s, upload(t, s, int32(-9)).Ptr())
	null := coretest.Keep(core.Alloc[int32](s, 0))(t)
	var varying int32 // keeps the compiler from making constants of the arguments

	return map[string]call{
		"scalars": {func(out *core.Buffer[float64]) error {
			varying = 1 << 20
			return k.Scalars(s, one, out, true, 100, 201, -300, 60000, -varying, 4e9, -2, 5<<32|6, uint64(varying)<<20|7, float32(varying)/4, 1e300)
		}, []float64{1, 100, 201, -300, 60000, -1 << 20, 4e9, 1<<32 - 1, 1<<32 - 2, 5, 6, 256, 7, 1 << 18, 1e300}},
		"halves": {func(out *core.Buffer[float64]) error {
			return k.Narrow(s, one, out, f16(1.5), bf16(-256), [2]core.Float16{f16(2), f16(3)}, [2]core.BFloat16{bf16(4), bf16(5)}, halves)
		}, []float64{1.5, -256, 2, 3, 4, 5, -0.25}},
		"vectors": {func(out *core.Buffer[float64]) error {
			return k.Vectors(s, one, out, [3]int8{-1, 2, -3}, [4]float32{4, 5, 6, 7}, [2]uint8{8, 209}, [2]float64{10, 11},
				[3]int32{12, 13, -14}, [3]uint32{15, 16, 17}, 18+19i, 20+21i, points)
		}, []float64{-1, -3, 4, 5, 6, 7, 209, 10, 11, 12, -14, 16, 18, 19, 20, 21, 6}},
		"enums": {func(out *core.Buffer[float64]) error {
			return k.Enums(s, one, out, FillSolid, TurnLeft, MaskTop)
		}, []float64{1, 1, 1}},
		"structs": {func(out *core.Buffer[float64]) error {
			return k.Structs(s, one, out, 33, first, word, shapes)
		}, append(append([]float64{33, 1.5}, firstWant...), secondWant...)},
		"pointers": {func(out *core.Buffer[float64]) error {
			return k.Pointers(s, one, out, bytes, table, points, null)
		}, []float64{0x2a, -9, 6, 1}},
		"template": {func(out *core.Buffer[float64]) error {
			return k.FillDouble(s, core.Grid1D(3, 3), out, 0.5)
		}, []float64{0.5, 1.5, 2.5}},
		"int overload":   {func(out *core.Buffer[float64]) error { return k.LoadDoublePtrInt(s, one, out, 7) }, []float64{1, 7}},
		"float overload": {func(out *core.Buffer[float64]) error { return k.LoadDoublePtrFloat(s, one, out, 7.5) }, []float64{2, 7.5}},
	}
}

func replay(t *testing.T, stream *core.Stream, g *graph.Graph) {
	t.Helper()
	require.NoError(t, coretest.Keep(g.Instantiate(nil))(t).Launch(stream))
}

// check makes a call directly and from a graph, and counts its allocations.
func (c call) check(t *testing.T, stream *core.Stream) {
	zeros := make([]float64, len(c.want))
	direct, captured := upload(t, stream, zeros...), upload(t, stream, zeros...)
	// The capture comes first, since a first launch has the most to set up.
	g := coretest.Keep(graph.Capture(stream, func(*graph.Builder) error { return c.launch(captured) }, nil))(t)
	assert.Equal(t, zeros, coretest.Download(t, stream, captured), "before the graph ran")
	replay(t, stream, g)
	assert.Equal(t, c.want, coretest.Download(t, stream, captured), "from a graph")
	require.NoError(t, c.launch(direct))
	assert.Equal(t, c.want, coretest.Download(t, stream, direct))
	assertNoAllocation(t, func() error { return c.launch(direct) })
	gputest.Sync(t, stream)
}

func assertNoAllocation(t *testing.T, launch func() error) {
	t.Helper()
	var err error
	fewest := math.Inf(1) // of several, since the race detector empties pools at random
	for range 50 {
		fewest = min(fewest, testing.AllocsPerRun(1, func() { err = errors.Join(err, launch()) }))
	}
	assert.NoError(t, err)
	assert.Zero(t, fewest, "allocations in a launch")
}

func TestGPUValuesArriveIntact(t *testing.T) {
	k, stream := load(t)
	t.Log("loaded", k.Library().Code())
	for name, c := range calls(t, k, stream) {
		t.Run(name, func(t *testing.T) { c.check(t, stream) })
	}
	shorts := upload[int16](t, stream, 0, 0, 0)
	require.NoError(t, k.FillShort3(stream, core.Grid1D(3, 3), shorts, -4))
	assert.Equal(t, []int16{-4, -1, 2}, coretest.Download(t, stream, shorts))
}

func onlyPTX(t *testing.T) string {
	t.Helper()
	images, err := bundle.Decode(kernelsCode)
	require.NoError(t, err)
	return bundle.Encode(images[len(images)-1:])
}

func TestGPUNewerGPUsGetPTX(t *testing.T) {
	gputest.NeedDriver(t, 12, 9)
	e := coretest.Keep(core.LoadEmbedded(coretest.Device(t), onlyPTX(t), "enums"))(t)
	assert.Equal(t, core.PTX, e.Library().Code().Format())
	stream := coretest.Stream(t)
	out := upload[float64](t, stream, 0, 0, 0)
	require.NoError(t, e.Kernel(0).Launch(stream, one, out, FillSolid, TurnLeft, MaskTop))
	assert.Equal(t, []float64{1, 1, 1}, coretest.Download(t, stream, out))
}

func TestGPUVariables(t *testing.T) {
	k, stream := load(t)
	shape, want := sample(t, stream, 77)
	require.NoError(t, coretest.Keep(k.Favourite())(t).CopyFromHost(stream, []Shape{shape}))
	require.NoError(t, coretest.Keep(k.Matrix())(t).CopyFromHost(stream, [][3]float32{{1, 2, 3}, {4, 5, 6}}))
	out := upload(t, stream, make([]float64, 15)...)
	require.NoError(t, k.Variables(stream, one, out))
	assert.Equal(t, append([]float64{6, 5, 41}, want...), coretest.Download(t, stream, out))
	assert.Equal(t, []uint32{41}, coretest.Download(t, stream, coretest.Keep(k.Launches())(t)))
	assert.Equal(t, []int32{6}, coretest.Download(t, stream, coretest.Keep(k.SharedCount())(t)))
}

func TestGPUTextureAndSurface(t *testing.T) {
	k, stream := load(t)
	array := coretest.Keep(texture.NewArray[float32](stream.Context(), texture.Shape{Width: 2, Height: 2}, &texture.ArrayOptions{Surface: true}))(t)
	require.NoError(t, array.CopyFromHost(stream, []float32{1, 2, 3, 4}))
	image, surface := coretest.Keep(texture.New(array, nil))(t), coretest.Keep(texture.NewSurface(array))(t)
	call{func(out *core.Buffer[float64]) error {
		return k.Images(stream, one, out, image, surface, Sampler{X: 1, Texture: image.Handle()})
	}, []float64{2, 3, 4}}.check(t, stream)
}

func TestGPUTensorMap(t *testing.T) {
	gputest.NeedCapability(t, 9, 0)
	k, stream := load(t)
	view := coretest.Keep(tensor.Of(upload(t, stream, make([]float32, 256)...), 16, 16))(t)
	tiles := coretest.Keep(tensor.NewTiledMap(stream.Device(), view, []int{8, 8}, nil))(t)
	want, err := tiles.Descriptor()
	require.NoError(t, err)
	out := upload(t, stream, make([]uint64, 16)...)
	launch := func() error { return k.Describe(stream, one, out, tiles) }
	replay(t, stream, coretest.Keep(graph.Capture(stream, func(*graph.Builder) error { return launch() }, nil))(t))
	assert.Equal(t, want.Opaque[:], coretest.Download(t, stream, out), "from a graph")
	require.NoError(t, out.Fill(stream, 0))
	assertNoAllocation(t, launch)
	assert.Equal(t, want.Opaque[:], coretest.Download(t, stream, out))
}

func TestGPUCondition(t *testing.T) {
	k, stream := load(t)
	out := upload[float64](t, stream, 0)
	replay(t, stream, coretest.Keep(graph.Capture(stream, func(b *graph.Builder) error {
		taken, err := b.NewCondition(0)
		if err != nil {
			return err
		}
		return errors.Join(k.Decide(b.Stream(), one, taken, true), b.If(taken, func(b *graph.Builder) error {
			return k.FillDouble(b.Stream(), one, out, 99)
		}))
	}, nil))(t))
	assert.Equal(t, []float64{99}, coretest.Download(t, stream, out))
}

// The stand-in refuses cubins, so in the tests below the PTX is loaded.

func TestLaunchesMatchTheCompiledParameters(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	k, stream := load(t)
	assert.Equal(t, 2, d.Count("cuLibraryLoadData"), "the cubin for sm_90 is tried, and then the PTX")
	out, all := upload[float64](t, stream, 0), calls(t, k, stream)
	require.NoError(t, all["float overload"].launch(out))
	launch := d.Launches()[0]
	assert.Equal(t, "_ZN4over4loadEPdf", launch.Kernel)
	assert.Equal(t, []standin.Bytes{binary.LittleEndian.AppendUint64(nil, uint64(out.Ptr())), {0, 0, 0xf0, 0x40}}, launch.Args)
	for name, c := range all {
		t.Run(name, func(t *testing.T) { assertNoAllocation(t, func() error { return c.launch(out) }) })
	}
	assert.Equal(t, 2, coretest.Keep(k.Matrix())(t).Len())
	assert.Equal(t, 1, coretest.Keep(k.Launches())(t).Len())
}

func TestLoadSaysWhatIsMissing(t *testing.T) {
	d := standin.Start(t, standin.Options{Devices: 3, Version: 12040})
	if d == nil {
		return
	}
	d.SetAttribute(1, cuda.DeviceAttributeComputeCapabilityMajor, 7)
	d.SetAttribute(2, cuda.DeviceAttributeComputeCapabilityMajor, 12)
	devices, err := core.Devices()
	require.NoError(t, err)
	for i, want := range []string{
		"generate again with --arch sm_90",
		"there is code for sm_75, sm_80, sm_90, compute_75, and this GPU needs sm_70",
		"compute_75 suits this GPU but needs a CUDA 12.9 driver, and this is 12.4",
	} {
		k, err := LoadKernels(devices[i])
		assert.Nil(t, k)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, want)
	}
	_, err = LoadKernels(nil)
	assert.ErrorIs(t, err, core.ErrClosed)
	for _, damaged := range []string{"", kernelsCode[:len(kernelsCode)/2]} {
		_, err = core.LoadEmbedded(devices[0], damaged)
		assert.ErrorIs(t, err, core.ErrInvalidCode)
	}
}

func TestFailedLoadsLeaveNothing(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	dev, code := coretest.Device(t), onlyPTX(t)
	d.FailEach(func() error {
		e, err := core.LoadEmbedded(dev, code, "enums", "scalars")
		return errors.Join(err, d.Spare(e.Close))
	})
	_, err := core.LoadEmbedded(dev, kernelsCode, "enums", "absent")
	assert.ErrorIs(t, err, cuda.ErrNotFound)
}

func TestNilZeroAndClosedKernels(t *testing.T) {
	if standin.Start(t, standin.Options{}) == nil {
		return
	}
	stream := coretest.Stream(t)
	apitest.Check(t, func() *Kernels { return coretest.Keep(LoadKernels(stream.Device()))(t) },
		apitest.Options{Args: []any{stream, one, upload[float64](t, stream, 0)}, Races: 2}) // its many methods are all alike
	apitest.Check(t, func() *core.Embedded {
		return coretest.Keep(core.LoadEmbedded(stream.Device(), kernelsCode, "enums"))(t)
	}, apitest.Options{})
}
