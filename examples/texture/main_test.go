package main

import (
	"errors"
	"image"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

func TestKernelsCompile(t *testing.T) {
	_, err := jit.Compile(t.Context(), source, &jit.Options{Arch: "sm_90"})
	if errors.Is(err, loader.ErrNotFound) {
		testenv.Missing(t, "%v", err)
	}
	require.NoError(t, err)
}

func drawInGo(mipmap levels) *image.RGBA {
	picture := image.NewRGBA(image.Rect(0, 0, width, height))
	for y := range height {
		for x := range width {
			picture.SetRGBA(x, y, mipmap.pixel(x, y).bytes())
		}
	}
	return picture
}

func TestCheckNoticesMissingLevels(t *testing.T) {
	testenv.Long(t)
	tile := paintTile()
	mipmap := shrink(tile)
	_, err := check(drawInGo(mipmap), tile)
	assert.NoError(t, err)
	_, err = check(drawInGo(mipmap[:4]), tile)
	assert.ErrorContains(t, err, "should be")
}
