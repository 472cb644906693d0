// Plasma has a kernel paint an OpenGL texture and OpenGL draw it, frame after
// frame, with no window and no cgo. It checks the last frame that OpenGL holds,
// and writes it as a PNG. It needs Linux and libEGL.
//
// The sharing is all in the package effect.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"image"
	"image/png"
	"log"
	"os"
	"path/filepath"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/examples/plasma/effect"
	"github.com/purecuda/purecuda/internal/testing/headless"
)

const width, height, frames = 1280, 720, 120

func main() {
	log.SetFlags(0)
	path := flag.String("o", filepath.Join(os.TempDir(), "plasma.png"), "the PNG `file` to write")
	flag.Parse()
	if err := run(context.Background(), *path); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, path string) error {
	dev, err := core.GetDevice(0)
	if err != nil {
		return err
	}
	gl, err := headless.Open(dev.Ordinal()) // locks this goroutine to its thread
	if err != nil {
		return err
	}
	defer gl.Close()
	canvas := gl.NewImage(headless.Image{Target: headless.Texture2D, Format: headless.RGBA8, Width: width, Height: height})
	screen := gl.NewImage(headless.Image{Target: headless.Renderbuffer, Format: headless.RGBA8, Width: width, Height: height})
	if err := gl.Err(); err != nil {
		return err
	}

	plasma, err := effect.New(ctx, dev, canvas.Name)
	if err != nil {
		return err
	}
	defer plasma.Close()
	var seconds float64
	for frame := 1; frame <= frames; frame++ {
		seconds = float64(frame) / 60
		if err := plasma.Paint(seconds); err != nil {
			return err
		}
		gl.Blit(screen, canvas)
	}

	pixels := gl.ReadImage(screen, 0)
	if err := errors.Join(gl.Err(), save(path, pixels)); err != nil {
		return err
	}
	fmt.Println("wrote", path)
	if err := effect.Check(pixels, width, height, seconds); err != nil {
		return err
	}
	fmt.Printf("OpenGL on %s drew %d frames, and the last is right\n", gl.Renderer(), frames)
	return nil
}

// save turns OpenGL's rows, which start at the bottom, into a PNG.
func save(path string, pixels []byte) error {
	picture := image.NewRGBA(image.Rect(0, 0, width, height))
	for y := range height {
		copy(picture.Pix[y*picture.Stride:][:picture.Stride], pixels[(height-1-y)*picture.Stride:])
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(png.Encode(file, picture), file.Close())
}
