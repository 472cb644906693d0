package tensor_test

import (
	_ "embed"
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

//go:embed testdata/tma.cu
var tmaSource string

func TestTMAKernelsCompile(t *testing.T) {
	code, err := jit.Compile(t.Context(), tmaSource, &jit.Options{Arch: "sm_90"})
	if errors.Is(err, loader.ErrNotFound) {
		testenv.Missing(t, "%v", err)
	}
	require.NoError(t, err)
	assert.Contains(t, string(code.Bytes()), "columns")
}

// loading runs a kernel of tma.cu.
type loading struct {
	stream *core.Stream
	kernel *core.Kernel
}

func newLoading(t *testing.T, name string) loading {
	gputest.NeedCapability(t, 9, 0)
	return loading{coretest.Stream(t), coretest.Kernel(t, tmaSource, name)}
}

// floats returns a view on the device whose elements count up from first.
func (l loading) floats(t *testing.T, first float32, shape ...int) *tensor.View {
	v := must(deviceView(t, l.stream, shape...).Reinterpret(tensor.Float32))
	values := count[float32](v.Len())
	for i := range values {
		values[i] += first
	}
	require.NoError(t, tensor.CopyFromHost(l.stream, v, values))
	return v
}

// run returns the elements that each block of the grid loaded.
func (l loading) run(t *testing.T, m *tensor.Map, grid core.Dim3, elements int, numbers ...int) []float32 {
	t.Helper()
	out := coretest.Keep(core.Alloc[float32](l.stream, grid.X*grid.Y*elements))(t)
	late := coretest.Keep(core.Upload(l.stream, []int32{0}))(t)
	args := []any{int32(4 * elements), m, out, late}
	for _, n := range numbers {
		args = append(args, int32(n))
	}
	require.NoError(t, l.kernel.Launch(l.stream, core.LaunchConfig{Grid: grid, Block: core.Dim3{X: 64}}, args...))
	assert.Zero(t, coretest.Download(t, l.stream, late)[0], "the expected bytes never arrived")
	return coretest.Download(t, l.stream, out)
}

// checkTiles loads all of the matrix v through m, and compares with a copy.
func (l loading) checkTiles(t *testing.T, m *tensor.Map, v *tensor.View, height, width int, o tensor.MapOptions) {
	t.Helper()
	rows, columns, step := v.Shape()[0], v.Shape()[1], 1
	if o.ElementStrides != nil {
		step = o.ElementStrides[0]
	}
	grid, elements := core.Grid2D(columns, rows, width, height).Grid, height/step*width
	got, source := l.run(t, m, grid, elements, height, width), read[float32](t, l.stream, v)
	for i := range got {
		tile, within := i/elements, i%elements
		row, column := tile/grid.X*height+within/width*step, tile%grid.X*width+within%width
		// Swizzling flips bits of the 16-byte piece's number by those of the 128-byte line's.
		have := got[tile*elements+(within^(within/32&(1<<o.Swizzle-1))*4)]
		var want float32
		right := have == 0
		switch {
		case row < rows && column < columns:
			want = source[row*columns+column]
			right = have == want
			if o.TF32 {
				right = math.Float32bits(have)&0x1fff == 0 && math.Abs(float64(have-want)) <= float64(want)/1024
			}
		case o.FillNaN:
			right = math.IsNaN(float64(have))
		}
		if !right {
			t.Errorf("row %d, column %d: loaded %v for %v; tile %d begins %v", row, column, have, want, tile, got[tile*elements:][:16])
			return
		}
	}
}

func TestGPUTiledMap(t *testing.T) {
	l := newLoading(t, "tiles")
	// A window in a larger matrix, which the tiles overhang on two sides.
	v := must(must(l.floats(t, 1.1, 50, 96).Slice(0, 3, 40)).Slice(1, 4, 74))
	for _, c := range []struct {
		width   int
		options tensor.MapOptions
	}{
		{12, tensor.MapOptions{}},
		{16, tensor.MapOptions{FillNaN: true, L2Promotion: tensor.L2Promotion128B}},
		{16, tensor.MapOptions{ElementStrides: []int{2, 1}}},
		{8, tensor.MapOptions{Swizzle: tensor.Swizzle32B}},
		{16, tensor.MapOptions{Swizzle: tensor.Swizzle64B}},
		{32, tensor.MapOptions{Swizzle: tensor.Swizzle128B}},
		{16, tensor.MapOptions{TF32: true}},
		{16, tensor.MapOptions{FlushToZero: true}},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			m := coretest.Keep(tensor.NewTiledMap(l.stream.Device(), v, []int{16, c.width}, &c.options))(t)
			l.checkTiles(t, m, v, 16, c.width, c.options)
		})
	}
	t.Run("one row", func(t *testing.T) {
		row := l.floats(t, 1, 1, 21)
		l.checkTiles(t, coretest.Keep(tensor.NewTiledMap(l.stream.Device(), row, []int{1, 16}, nil))(t), row, 1, 16, tensor.MapOptions{})
	})
}

func TestGPUMapReplaceAddress(t *testing.T) {
	l := newLoading(t, "tiles")
	first, second := l.floats(t, 1, 16, 32), l.floats(t, 1000, 16, 32)
	owner := must(first.AsBytes().Clone(l.stream))
	m := coretest.Keep(tensor.NewTiledMap(l.stream.Device(), must(tensor.New(owner, first.Layout())), []int{8, 8}, nil))(t)
	require.NoError(t, owner.Close())
	l.floats(t, -5000, 16, 32) // would take the memory, had it been freed
	l.checkTiles(t, m, first, 8, 8, tensor.MapOptions{})
	require.NoError(t, m.ReplaceAddress(second))
	l.checkTiles(t, m, second, 8, 8, tensor.MapOptions{})
}

func TestGPUMapInAGraph(t *testing.T) {
	l := newLoading(t, "tiles")
	first, released := watched(l.floats(t, 1, 2, 4))
	second := l.floats(t, 1000, 2, 4)
	out, late := coretest.Keep(core.Alloc[float32](l.stream, 8))(t), coretest.Keep(core.Upload(l.stream, []int32{0}))(t)
	m := coretest.Keep(tensor.NewTiledMap(l.stream.Device(), first, []int{2, 4}, nil))(t)
	g := coretest.Keep(graph.Capture(l.stream, func(*graph.Builder) error {
		assert.ErrorIs(t, tensor.CopyFromHost(l.stream, must(second.Index(1, 0)), []float32{1, 2}), core.ErrCapturing)
		return l.kernel.Launch(l.stream, core.Grid1D(32, 32), int32(32), m, out, late, int32(2), int32(4))
	}, nil))(t)
	require.NoError(t, errors.Join(first.Close(), m.ReplaceAddress(second), m.Close()))
	released.stayZero(t)

	exec := coretest.Keep(g.Instantiate(nil))(t)
	require.NoError(t, exec.Launch(l.stream))
	assert.Equal(t, []float32{1, 2, 3, 4, 5, 6, 7, 8}, coretest.Download(t, l.stream, out))
	require.NoError(t, errors.Join(exec.Close(), g.Close()))
	released.becomeOne(t)
}

func TestGPUIm2ColMap(t *testing.T) {
	const (
		batch, height, width, channels = 2, 5, 6, 8
		padH, padW, pixels             = 1, 2, 16
		outH, outW                     = height + 2*padH - 2, width + 2*padW - 2
	)
	l := newLoading(t, "columns")
	v := l.floats(t, 1, batch, height, width, channels)
	m := coretest.Keep(tensor.NewIm2ColMap(l.stream.Device(), v,
		tensor.Im2Col{Lower: []int{-padH, -padW}, Upper: []int{padH - 2, padW - 2}, Channels: channels, Pixels: pixels}, nil))(t)
	got := l.run(t, m, core.Dim3{X: batch * outH * outW / pixels, Y: 9}, pixels*channels, pixels, outH, outW, -padH, -padW)

	for tap := range 9 {
		for pixel := range batch * outH * outW {
			n, y, x := pixel/outW/outH, pixel/outW%outH-padH+tap/3, pixel%outW-padW+tap%3
			want := make([]float32, channels)
			for c := 0; c < channels && 0 <= y && y < height && 0 <= x && x < width; c++ {
				want[c] = float32(1 + ((n*height+y)*width+x)*channels + c)
			}
			require.Equal(t, want, got[:channels], "filter element %d, output pixel %d", tap, pixel)
			got = got[channels:]
		}
	}
}

// These are only encoded: the driver judges the arguments.
func TestGPUDriverAcceptsMaps(t *testing.T) {
	gputest.NeedCapability(t, 9, 0)
	dev, stream := coretest.Device(t), coretest.Stream(t)
	base := deviceView(t, stream, 2, 3, 4, 5, 8)
	accepted := func(what string) func(*tensor.Map, error) {
		return func(m *tensor.Map, err error) {
			if assert.NoError(t, err, what) {
				assert.NotZero(t, must(m.Descriptor()), what)
				assert.NoError(t, m.Close())
			}
		}
	}
	for dtype := tensor.Bool; dtype <= tensor.Complex64; dtype++ {
		accepted(dtype.String())(tensor.NewTiledMap(dev, must(must(base.Reshape(-1)).Reinterpret(dtype)), []int{16}, nil))
	}
	box := []int{1, 2, 2, 2, 8}
	accepted("five axes")(tensor.NewTiledMap(dev, base, box, nil))
	accepted("permuted")(tensor.NewTiledMap(dev, must(base.Permute(2, 0, 3, 1, 4)), box, nil))
	accepted("16B")(tensor.NewTiledMap(dev, base, box, &tensor.MapOptions{Interleave: tensor.Interleave16B}))
	accepted("32B")(tensor.NewTiledMap(dev, base, box, &tensor.MapOptions{Interleave: tensor.Interleave32B, Swizzle: tensor.Swizzle32B}))
	accepted("pinned")(tensor.NewTiledMap(dev, must(tensor.Of(allocate[int32](t, stream, core.PinnedMemory, 64))), []int{8}, nil))
	accepted("NDHWC")(tensor.NewIm2ColMap(dev, base, tensor.Im2Col{Lower: []int{-16, 0, 0}, Upper: []int{0, 0, 15}, Channels: 8, Pixels: 8}, nil))
	accepted("NWC")(tensor.NewIm2ColMap(dev, must(base.Reshape(2, -1, 8)), tensor.Im2Col{Lower: []int{-1}, Upper: []int{-1}, Channels: 8, Pixels: 8}, nil))

	wide, err := tensor.NewIm2ColWideMap(dev, base, tensor.Im2ColWide{Channels: 16, Pixels: 8}, &tensor.MapOptions{Swizzle: tensor.Swizzle64B})
	if dev.ComputeCapability().AtLeast(10, 0) {
		accepted("wide")(wide, err)
	} else {
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	}
}
