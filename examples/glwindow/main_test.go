package main

import (
	"os"
	"runtime"
	"testing"

	"github.com/go-gl/gl/v3.3-core/gl"
	"github.com/go-gl/glfw/v3.3/glfw"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/examples/plasma/effect"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// Go paints in place of the kernel, so that any OpenGL will do.
func TestAnimate(t *testing.T) {
	if os.Getenv("DISPLAY") == "" {
		testenv.Missing(t, "there is no X display; run under xvfb-run")
	}
	runtime.LockOSThread()
	w, err := openWindow("Test", 160, 90)
	require.NoError(t, err)
	defer glfw.Terminate()
	paintAhead := func(by float64) func(float64) error {
		return func(seconds float64) error {
			gl.BindTexture(gl.TEXTURE_2D, w.texture)
			frame := effect.Expected(int(w.width), int(w.height), seconds+by)
			gl.TexSubImage2D(gl.TEXTURE_2D, 0, 0, 0, w.width, w.height, gl.RGBA, gl.UNSIGNED_BYTE, gl.Ptr(frame.Pix))
			return glError()
		}
	}

	frames, err := animate(w, 3, paintAhead(0))
	assert.NoError(t, err)
	assert.EqualValues(t, 3, frames)

	w.SetShouldClose(true)
	_, err = animate(w, 0, paintAhead(1))
	assert.ErrorContains(t, err, "should be")
}
