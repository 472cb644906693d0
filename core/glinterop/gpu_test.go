package glinterop_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/glinterop"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/core/texture"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/plain"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/headless"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

// The updates change each value v to 2v plus its index, one block for each. The
// first block is late by 20 million cycles, so that OpenGL must wait for it.
const kernels = `
#define INDEX ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x)

__device__ unsigned update(unsigned v) {
	for (long long start = clock64(); INDEX == 0 && clock64() - start < 20000000;) {}
	return 2 * v + INDEX;
}

extern "C" __global__ void updateBuffer(unsigned *x) { x[INDEX] = update(x[INDEX]); }

extern "C" __global__ void update2(cudaSurfaceObject_t s) {
	surf2Dwrite(update(surf2Dread<unsigned>(s, 4 * blockIdx.x, blockIdx.y)), s, 4 * blockIdx.x, blockIdx.y);
}

extern "C" __global__ void update3(cudaSurfaceObject_t s) {
	surf3Dwrite(update(surf3Dread<unsigned>(s, 4 * blockIdx.x, blockIdx.y, blockIdx.z)), s, 4 * blockIdx.x, blockIdx.y, blockIdx.z);
}

extern "C" __global__ void levels(cudaTextureObject_t t, float *out) {
	out[threadIdx.x] = tex2DLod<float>(t, 0.5f, 0.5f, threadIdx.x / 2.0f);
}`

func TestKernelsCompile(t *testing.T) {
	_, err := jit.Compile(t.Context(), kernels, &jit.Options{Arch: "sm_90"})
	if errors.Is(err, loader.ErrNotFound) {
		testenv.Missing(t, "%v", err)
	}
	require.NoError(t, err)
}

// gpu is a stream, the test kernels, and an OpenGL context on the same device.
type gpu struct {
	t      *testing.T
	stream *core.Stream
	lib    *core.Library
	gl     *headless.Context
}

func onGPU(t *testing.T) gpu {
	t.Helper()
	stream := coretest.Stream(t)
	gl, err := headless.Open(stream.Device().Ordinal())
	if errors.Is(err, headless.ErrUnavailable) {
		testenv.Unsupported(t, "%v", err)
	}
	return gpu{t, stream, coretest.Library(t, kernels), coretest.Keep(gl, err)(t)}
}

func (g gpu) launch(stream *core.Stream, kernel string, s texture.Shape, arg any) {
	g.t.Helper()
	config := core.LaunchConfig{Grid: core.Dim3{X: s.Width, Y: max(s.Height, 1), Z: max(s.Depth, 1)}, Block: core.Dim3{X: 1}}
	require.NoError(g.t, gputest.KernelOf(g.t, g.lib, kernel).Launch(stream, config, arg))
}

func (g gpu) buffer(data []uint32) (uint32, *glinterop.Resource) {
	g.t.Helper()
	name := g.gl.NewBuffer(plain.Bytes(data))
	require.NoError(g.t, g.gl.Err())
	return name, coretest.Keep(glinterop.RegisterBuffer(g.stream.Context(), name, nil))(g.t)
}

func (g gpu) readBuffer(name uint32, n int) []uint32 {
	data := make([]uint32, n)
	g.gl.ReadBuffer(name, plain.Bytes(data))
	return data
}

func (g gpu) register(image headless.Image, options *glinterop.Options) *glinterop.Resource {
	g.t.Helper()
	require.NoError(g.t, g.gl.Err())
	return coretest.Keep(glinterop.RegisterImage(g.stream.Context(), image.Name, glinterop.Target(image.Target), options))(g.t)
}

func pattern(n int) []uint32 {
	data := make([]uint32, n)
	for i := range data {
		data[i] = uint32(i+1) * 0x9E3779B1
	}
	return data
}

// update does to data what the kernels do.
func update(data []uint32) {
	for i := range data {
		data[i] = 2*data[i] + uint32(i)
	}
}

func TestGPUDevices(t *testing.T) {
	g := onGPU(t)
	t.Log(g.gl.Renderer())
	devices, err := glinterop.Devices()
	if errors.Is(err, errors.ErrUnsupported) {
		testenv.Unsupported(t, "the driver itself refuses: %v", err)
	}
	require.NoError(t, err)
	assert.Equal(t, []*core.Device{g.stream.Device()}, devices)
}

func TestGPUBuffer(t *testing.T) {
	g, want := onGPU(t), pattern(1000)
	name, shared := g.buffer(want)
	other := coretest.Stream(t)
	for round, unmap := range []func(x *core.Buffer[uint32]) error{
		(*core.Buffer[uint32]).Close,
		func(*core.Buffer[uint32]) error { return errors.Join(other.WaitStream(g.stream), shared.Unmap(other)) },
		func(*core.Buffer[uint32]) error { return shared.Close() },
	} {
		want[1] = uint32(round)
		g.gl.WriteBuffer(name, plain.Bytes(want[:2]))
		x := coretest.Keep(glinterop.Map[uint32](g.stream, shared))(t)
		require.Equal(t, len(want), x.Len())
		g.launch(g.stream, "updateBuffer", texture.Shape{Width: x.Len()}, x)
		require.NoError(t, unmap(x))
		update(want)
		assert.Equal(t, want, g.readBuffer(name, len(want)), "round %d", round)
	}
}

func TestGPUImages(t *testing.T) {
	const rgba = 4
	for name, c := range map[string]struct {
		image headless.Image
		part  glinterop.Part
		shape texture.Shape
	}{
		"2D":        {image: headless.Image{Target: headless.Texture2D, Width: 33, Height: 9}, shape: texture.Shape{Width: 33, Height: 9}},
		"rectangle": {image: headless.Image{Target: headless.TextureRectangle, Width: 33, Height: 9}, shape: texture.Shape{Width: 33, Height: 9}},
		"3D":        {image: headless.Image{Target: headless.Texture3D, Width: 8, Height: 4, Depth: 3}, shape: texture.Shape{Width: 8, Height: 4, Depth: 3}},
		"level":     {headless.Image{Target: headless.Texture2D, Width: 32, Height: 16, Levels: 6}, glinterop.Part{Level: 2}, texture.Shape{Width: 8, Height: 4}},
		"layer":     {headless.Image{Target: headless.Texture2DArray, Width: 8, Height: 4, Depth: 3}, glinterop.Part{Layer: 1}, texture.Shape{Width: 8, Height: 4}},
		"face":      {headless.Image{Target: headless.TextureCubeMap, Width: 8, Height: 8, Depth: 6}, glinterop.Part{Layer: 4}, texture.Shape{Width: 8, Height: 8}},
	} {
		t.Run(name, func(t *testing.T) {
			g := onGPU(t)
			c.image.Format = headless.RGBA8
			image := g.gl.NewImage(c.image)
			want := pattern(image.Size(c.part.Level) / rgba)
			g.gl.WriteImage(image, c.part.Level, plain.Bytes(want))
			shared := g.register(image, writable)
			for round := range 2 {
				array := coretest.Keep(glinterop.MapArray[uint8](g.stream, shared, &c.part))(t)
				require.Equal(t, fmt.Sprintf("array %v of [4]uint8", c.shape), array.String())
				g.updateArray(array)
				n := array.Len() / rgba
				update(want[c.part.Layer*n:][:n])
				assert.False(t, shared.Mapped())
				assert.Equal(t, plain.Bytes(want), g.gl.ReadImage(image, c.part.Level), "round %d", round)
			}
		})
	}
}

// updateArray runs an update on a mapped array, and closes it without waiting.
func (g gpu) updateArray(array *texture.Array[uint8]) {
	g.t.Helper()
	surface, kernel := coretest.Keep(texture.NewSurface(array))(g.t), "update2"
	if array.Shape().Depth > 0 {
		kernel = "update3"
	}
	g.launch(g.stream, kernel, array.Shape(), surface)
	require.NoError(g.t, closeEach(array, surface))
}

func TestGPURenderbuffer(t *testing.T) {
	g, want := onGPU(t), pattern(16*8)
	source := g.gl.NewImage(headless.Image{Target: headless.Texture2D, Format: headless.RGBA8, Width: 16, Height: 8})
	target := g.gl.NewImage(headless.Image{Target: headless.Renderbuffer, Format: headless.RGBA8, Width: 16, Height: 8})
	g.gl.WriteImage(source, 0, plain.Bytes(want))
	shared := g.register(target, writable)
	g.gl.Blit(target, source)

	array := coretest.Keep(glinterop.MapArray[uint8](g.stream, shared, nil))(t)
	drawn := make([]uint8, array.Len())
	require.NoError(t, array.CopyToHost(g.stream, drawn))
	assert.Equal(t, plain.Bytes(want), drawn, "CUDA sees what OpenGL drew")
	g.updateArray(array)
	update(want)
	assert.Equal(t, plain.Bytes(want), g.gl.ReadImage(target, 0))
}

func TestGPUMipmap(t *testing.T) {
	g := onGPU(t)
	image := g.gl.NewImage(headless.Image{Target: headless.Texture2D, Format: headless.R32F, Width: 8, Height: 8, Levels: 4})
	for level := range image.Levels {
		g.gl.WriteImage(image, level, plain.Bytes(slices.Repeat([]float32{float32(2 * level)}, image.Size(level)/4)))
	}
	shared := g.register(image, &glinterop.Options{Access: glinterop.ReadOnly})
	assert.ErrorContains(t, failure(glinterop.MapMipmap[uint8](g.stream, shared)), "of type float32, not uint8")

	mipmap := coretest.Keep(glinterop.MapMipmap[float32](g.stream, shared))(t)
	assert.Equal(t, "mipmap 8x8 of float32, 4 levels", mipmap.String())
	tex := coretest.Keep(texture.New(mipmap, &texture.Options{
		NormalizedCoordinates: true, MipmapFilter: texture.FilterLinear, DisableTrilinearOptimization: true,
	}))(t)
	out := coretest.Keep(core.Alloc[float32](g.stream, 7))(t)
	require.NoError(t, gputest.KernelOf(t, g.lib, "levels").Launch(g.stream, core.Grid1D(7, 7), tex, out))
	require.NoError(t, closeEach(shared, tex))
	assert.InDeltaSlice(t, []float32{0, 1, 2, 3, 4, 5, 6}, coretest.Download(t, g.stream, out), 2.0/256)
}

func TestGPUBadObjects(t *testing.T) {
	g := onGPU(t)
	assert.ErrorContains(t, failure(glinterop.RegisterBuffer(g.stream.Context(), 12345, nil)), "register OpenGL buffer 12345")
	g.gl.Renderer() // collects any error that the driver's probing left with OpenGL
	t.Log("OpenGL's error:", g.gl.Err())
	_, shared := g.buffer(pattern(5))
	assert.ErrorContains(t, failure(glinterop.Map[uint64](g.stream, shared)), "20 bytes")
	assert.Equal(t, pattern(5), coretest.Download(t, g.stream, coretest.Keep(glinterop.Map[uint32](g.stream, shared))(t)))
}

func TestGPUOtherGoroutines(t *testing.T) {
	g, want := onGPU(t), pattern(100)
	name, shared := g.buffer(want)
	x, kernel := coretest.Keep(glinterop.Map[uint32](g.stream, shared))(t), gputest.KernelOf(t, g.lib, "updateBuffer")
	require.NoError(t, elsewhere(func() error { return kernel.Launch(g.stream, core.Grid1D(len(want), 1), x) }))
	assert.ErrorIs(t, elsewhere(x.Close), cuda.ErrInvalidGraphicsContext)
	require.NoError(t, shared.Unmap(g.stream))
	update(want)
	assert.Equal(t, want, g.readBuffer(name, len(want)))
}

// A driver may or may not insist on the OpenGL context. Either way the resource
// must work afterwards, and end up closed.
func TestGPUWrongThread(t *testing.T) {
	coretest.Device(t)
	if !testenv.Isolate(t) {
		return
	}
	g := onGPU(t)
	check := func(what string, err error) {
		t.Logf("%s on another thread: %v", what, err)
		if err != nil {
			assert.ErrorIs(t, err, cuda.ErrInvalidGraphicsContext, what)
		}
	}
	_, idle := g.buffer(pattern(4))
	check("Map", elsewhere(func() error {
		x, err := glinterop.Map[uint32](g.stream, idle)
		return errors.Join(err, x.Close())
	}))
	x := coretest.Keep(glinterop.Map[uint32](g.stream, idle))(t)
	assert.Equal(t, pattern(4), coretest.Download(t, g.stream, x))
	check("Unmap", elsewhere(func() error { return idle.Unmap(g.stream) }))
	require.NoError(t, coretest.Keep(glinterop.Map[uint32](g.stream, idle))(t).Close())
	check("Close", elsewhere(idle.Close))
	assert.NoError(t, idle.Close())
}
