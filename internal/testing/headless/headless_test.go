package headless

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/plain"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func software(t *testing.T) *Context {
	t.Helper()
	c, err := OpenSoftware()
	if errors.Is(err, ErrUnavailable) {
		testenv.Unsupported(t, "%v", err)
	}
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

// noise returns bytes that are also ordinary floats.
func noise(size int) []byte {
	random, floats := rand.New(rand.NewPCG(1, uint64(size))), make([]float32, size/4)
	for i := range floats {
		floats[i] = random.Float32()
	}
	return plain.Bytes(floats)
}

func TestBuffer(t *testing.T) {
	c := software(t)
	assert.NotEmpty(t, c.Renderer())
	want, got := noise(400), make([]byte, 400)
	name := c.NewBuffer(want)
	c.WriteBuffer(name, noise(40))
	copy(want, noise(40))
	c.ReadBuffer(name, got)
	assert.Equal(t, want, got)
}

func TestTextures(t *testing.T) {
	for _, image := range []Image{
		{Target: Texture2D, Format: RGBA8, Width: 13, Height: 7, Levels: 4},
		{Target: Texture2D, Format: R32F, Width: 13, Height: 7, Levels: 1},
		{Target: TextureRectangle, Format: RGBA8, Width: 5, Height: 3, Levels: 1},
		{Target: Texture3D, Format: R32F, Width: 5, Height: 3, Depth: 4, Levels: 2},
		{Target: Texture2DArray, Format: RGBA8, Width: 5, Height: 3, Depth: 4, Levels: 2},
		{Target: TextureCubeMap, Format: RGBA8, Width: 4, Height: 4, Depth: 6, Levels: 2},
	} {
		t.Run(fmt.Sprintf("%#x", image.Target), func(t *testing.T) {
			c := software(t)
			image := c.NewImage(image)
			for level := range image.Levels {
				c.WriteImage(image, level, noise(image.Size(level)))
			}
			for level := range image.Levels {
				assert.Equal(t, noise(image.Size(level)), c.ReadImage(image, level), "level %d", level)
			}
		})
	}
}

func TestBlitToRenderbuffer(t *testing.T) {
	c := software(t)
	src := c.NewImage(Image{Target: Texture2D, Format: RGBA8, Width: 9, Height: 5})
	dst := c.NewImage(Image{Target: Renderbuffer, Format: RGBA8, Width: 9, Height: 5})
	c.WriteImage(src, 0, noise(src.Size(0)))
	c.Blit(dst, src)
	assert.Equal(t, noise(src.Size(0)), c.ReadImage(dst, 0))
}

func TestFailures(t *testing.T) {
	c := software(t)
	c.ReadBuffer(77, make([]byte, 4))
	assert.Zero(t, c.NewBuffer(nil), "nothing is done after a failure")
	assert.EqualError(t, c.Err(), "glGetNamedBufferSubData: OpenGL error 0x502")
	assert.NoError(t, c.Err())

	_, err := Open(1000)
	assert.ErrorIs(t, err, ErrUnavailable)
	assert.ErrorContains(t, err, "CUDA device 1000")
}
