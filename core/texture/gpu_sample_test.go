package texture_test

import (
	_ "embed"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/core/texture"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

//go:embed testdata/kernels.cu
var kernels string

func TestKernelsCompile(t *testing.T) {
	_, err := jit.Compile(t.Context(), kernels, &jit.Options{Arch: "sm_90"})
	if errors.Is(err, loader.ErrNotFound) {
		testenv.Missing(t, "%v", err)
	}
	require.NoError(t, err)
}

// gpu is a stream and the test kernels.
type gpu struct {
	t      *testing.T
	stream *core.Stream
	lib    *core.Library
}

func onGPU(t *testing.T) gpu {
	t.Helper()
	return gpu{t, coretest.Stream(t), coretest.Library(t, kernels)}
}

func (g gpu) kernel(name string) *core.Kernel { return gputest.KernelOf(g.t, g.lib, name) }

// sample runs a sampler kernel on a new texture.
func (g gpu) sample(kernel string, source texture.Source, o *options, points []point) []point {
	t := g.t
	t.Helper()
	tex := coretest.Keep(texture.New(source, o))(t)
	in, out := coretest.Keep(core.Upload(g.stream, points))(t), coretest.Keep(core.Alloc[point](g.stream, len(points)))(t)
	require.NoError(t, g.kernel(kernel).Launch(g.stream, core.Grid1D(len(points), 128), tex, in, out, int32(len(points))))
	return coretest.Download(t, g.stream, out)
}

// compare reports the worst of the samples if it is too far from want.
func (g gpu) compare(what string, points, got []point, tolerance float64, want func(point) float64) {
	g.t.Helper()
	wrong, worst, worstError := 0, 0, 0.0
	for i, p := range points {
		if e := math.Abs(float64(got[i][0]) - want(p)); !(e <= tolerance) {
			if wrong++; !(e <= worstError) {
				worst, worstError = i, e
			}
		}
	}
	if wrong > 0 {
		g.t.Errorf("%s: %d of %d samples are off by more than %.4f; at %v got %v, want %v",
			what, wrong, len(points), tolerance, points[worst], got[worst][0], want(points[worst]))
	}
}

// step is the most that rounding one weight to 8 bits can move a blend of values
// from 0 to 1.
const step = 1.0 / 256

// checkModes samples source, which holds p, under each filter and address mode.
func (g gpu) checkModes(source texture.Source, p picture) {
	g.t.Helper()
	const clamp, wrap, mirror, border = texture.AddressClamp, texture.AddressWrap, texture.AddressMirror, texture.AddressBorder
	rank := len(p.extents())
	for _, o := range []options{
		{},
		{Address: modes{border}},
		{NormalizedCoordinates: true},
		{NormalizedCoordinates: true, Address: modes{wrap}},
		{NormalizedCoordinates: true, Address: modes{mirror}},
		{NormalizedCoordinates: true, Address: modes{border}},
		{NormalizedCoordinates: true, Address: modes{wrap, mirror}},
		{NormalizedCoordinates: true, Address: modes{mirror, clamp, wrap}},
	} {
		for filter, tolerance := range map[texture.Filter]float64{texture.FilterPoint: 1e-6, texture.FilterLinear: float64(rank+1) * step} {
			o.Filter, o.BorderColor = filter, [4]float32{0.75}
			points := p.points(o.NormalizedCoordinates)
			got := g.sample(fmt.Sprint("sample", rank), source, &o, points)
			what := fmt.Sprintf("shape %v, address %v, filter %d, normalized %v", p.shape, o.Address, filter, o.NormalizedCoordinates)
			g.compare(what, points, got, tolerance, func(at point) float64 { return p.sample(&o, at) })
		}
	}
}

func TestGPUFilterAndAddress(t *testing.T) {
	g := onGPU(t)
	for _, s := range []shape{size(13, 0, 0), size(16, 8, 0), size(11, 7, 0), size(6, 5, 4)} {
		p := picture{s, fractions(elements(s))}
		g.checkModes(filled(t, g.stream, s, nil, p.data), p)
	}
}

func TestGPUPitched(t *testing.T) {
	g := onGPU(t)
	const width, height, pitch = 21, 9, 128 // in floats
	p, padded := picture{size(width, height, 0), fractions(width * height)}, slices.Repeat([]float32{-100}, pitch*height)
	for y := range height {
		copy(padded[y*pitch:], p.data[y*width:][:width])
	}
	buffer := coretest.Keep(core.Upload(g.stream, padded))(t)
	g.checkModes(texture.Pitched[float32]{Buffer: buffer, Width: width, Height: height, Pitch: 4 * pitch}, p)
}

func TestGPULinear(t *testing.T) {
	g := onGPU(t)
	data := fractions(200)
	start, err := coretest.Keep(core.Upload(g.stream, data))(t).Slice(0, 120)
	require.NoError(t, err)
	got := g.sample("fetch", texture.Linear[float32]{Buffer: start, Channels: 2}, nil, []point{{0}, {17}, {59}, {60}})
	assert.Equal(t, []point{{data[0], data[1]}, {data[34], data[35]}, {data[118], data[119]}, {}}, got, "past the end are zeros")
}

func checkRead[T texture.Channel](g gpu, kernel string, read texture.ReadMode, data []T, want ...float64) {
	g.t.Helper()
	array := filled(g.t, g.stream, size(2, 1, 0), nil, data)
	got := g.sample(kernel, array, &options{Read: read}, []point{{0.5, 0.5}, {1.5, 0.5}})
	assert.InDeltaSlice(g.t, want, []float64{float64(got[0][0]), float64(got[1][0])}, 1e-5, "%v, read mode %d", array, read)
}

func TestGPUReadModes(t *testing.T) {
	g := onGPU(t)
	const element, normalized = texture.ReadElement, texture.ReadNormalized
	checkRead(g, "sample2unsigned", element, []uint8{3, 255}, 3, 255)
	checkRead(g, "sample2unsigned", element, []uint16{3, 65535}, 3, 65535)
	checkRead(g, "sample2unsigned", element, []uint32{3, 1 << 31}, 3, 1<<31)
	checkRead(g, "sample2signed", element, []int8{-128, 5}, -128, 5)
	checkRead(g, "sample2signed", element, []int16{-32768, 5}, -32768, 5)
	checkRead(g, "sample2signed", element, []int32{-1 << 30, 5}, -1<<30, 5)
	checkRead(g, "sample2", element, []core.Float16{core.NewFloat16(-1.5), core.NewFloat16(640)}, -1.5, 640)
	checkRead(g, "sample2", normalized, []uint8{51, 255}, 0.2, 1)
	checkRead(g, "sample2", normalized, []uint16{13107, 65535}, 0.2, 1)
	checkRead(g, "sample2", normalized, []int8{-127, 127}, -1, 1)
	checkRead(g, "sample2", normalized, []int16{-32767, 0}, -1, 0)
}

func TestGPUColours(t *testing.T) {
	g := onGPU(t)
	array := filled(t, g.stream, size(2, 1, 0), &arrayOptions{Channels: 4}, []uint8{0, 102, 204, 51, 255, 0, 0, 255})
	o := options{
		Read: texture.ReadNormalized, Filter: texture.FilterLinear,
		Address: modes{texture.AddressBorder}, BorderColor: [4]float32{0.2, 0.4, 0.6, 0.8},
	}
	got := g.sample("sample2x4", array, &o, []point{{0.5, 0.5}, {1, 0.5}, {9, 9}})
	assert.InDeltaSlice(t, []float32{0, 0.4, 0.8, 0.2}, got[0][:], step, "an element")
	assert.InDeltaSlice(t, []float32{0.5, 0.2, 0.4, 0.6}, got[1][:], step, "between two")
	assert.InDeltaSlice(t, o.BorderColor[:], got[2][:], step, "the border")

	o.SRGB = true
	linear := func(v float64) float32 { return float32(math.Pow((v+0.055)/1.055, 2.4)) }
	got = g.sample("sample2x4", array, &o, []point{{0.5, 0.5}})
	assert.InDeltaSlice(t, []float32{0, linear(0.4), linear(0.8), 0.2}, got[0][:], 2*step, "sRGB")
}

func TestGPUGather(t *testing.T) {
	g := onGPU(t)
	array := filled(t, g.stream, size(3, 3, 0), &arrayOptions{Gather: true}, []float32{1, 2, 3, 4, 5, 6, 7, 8, 9})
	assert.ElementsMatch(t, point{5, 6, 8, 9}, g.sample("gather", array, nil, []point{{2, 2}})[0])
}

// mipmap returns a full mipmap whose levels hold what data gives, and those levels.
func (g gpu) mipmap(s shape, data func(level, length int) []float32) (*texture.Mipmap[float32], []picture) {
	t := g.t
	t.Helper()
	mipmap := coretest.Keep(texture.NewMipmap[float32](g.stream.Context(), s, s.MaxLevels(), nil))(t)
	pictures := make([]picture, mipmap.Levels())
	for i := range pictures {
		level := coretest.Keep(mipmap.Level(i))(t)
		pictures[i] = picture{level.Shape(), data(i, level.Len())}
		require.NoError(t, level.CopyFromHost(g.stream, pictures[i].data))
	}
	return mipmap, pictures
}

func TestGPUMipmapSamples(t *testing.T) {
	g := onGPU(t)
	mipmap, levels := g.mipmap(size(32, 16, 0), func(_, length int) []float32 { return fractions(length) })
	points := levels[0].points(true)
	for i := range points {
		points[i][3] = float32(i%7) + [...]float32{0, 0.25, 0.75}[i%3] // also past the last level
	}
	for _, o := range []options{
		{},
		{Filter: texture.FilterLinear},
		{Filter: texture.FilterLinear, MipmapFilter: texture.FilterLinear},
		{Filter: texture.FilterLinear, MipmapFilter: texture.FilterLinear, MinLevel: 1, MaxLevel: 3},
	} {
		o.NormalizedCoordinates, o.Address, o.DisableTrilinearOptimization = true, modes{texture.AddressWrap}, true
		last := float32(len(levels) - 1)
		if o.MaxLevel != 0 {
			last = o.MaxLevel
		}
		what := fmt.Sprintf("filters %d and %d, levels %v to %v", o.Filter, o.MipmapFilter, o.MinLevel, last)
		g.compare(what, points, g.sample("level", mipmap, &o, points), 4*step, func(at point) float64 {
			level := float64(min(max(at[3], o.MinLevel), last))
			if o.MipmapFilter == texture.FilterPoint {
				level = math.Round(level)
			}
			_, fraction := math.Modf(level)
			return (1-fraction)*levels[int(level)].sample(&o, at) + fraction*levels[int(math.Ceil(level))].sample(&o, at)
		})
	}
}

func TestGPULevelFromGradient(t *testing.T) {
	g := onGPU(t)
	mipmap, _ := g.mipmap(size(64, 64, 0), func(level, length int) []float32 { return slices.Repeat([]float32{float32(level)}, length) })
	points := []point{{0.5, 0.5, 0, 1.0 / 64}, {0.5, 0.5, 0, 4.0 / 64}, {0.5, 0.5, 0, 8.0 / 64}}
	for bias, want := range map[float32][]point{0: {{0}, {2}, {3}}, 2: {{2}, {4}, {5}}} {
		got := g.sample("gradient", mipmap, &options{NormalizedCoordinates: true, LevelBias: bias}, points)
		assert.Equal(t, want, got, "bias %v", bias)
	}
}
