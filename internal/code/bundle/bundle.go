// Package bundle is the text in which generated Go files hold one program
// compiled for several architectures, and the choice among those for a GPU.
package bundle

import (
	"bytes"
	"compress/flate"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/purecuda/purecuda/internal/code/gpuarch"
)

// The text is one PEM block for each image. Generated files outlive releases, so
// every format that was ever written must stay readable.
const (
	blockType = "PURECUDA CODE"
	format    = "1"
)

// MaxSize is the most bytes that an image may hold.
const MaxSize = 1 << 30

// Release is a release of CUDA.
type Release struct{ Major, Minor int }

func (r Release) String() string { return fmt.Sprintf("%d.%d", r.Major, r.Minor) }

// Image is the program for one architecture.
type Image struct {
	Arch     gpuarch.Arch
	Compiler Release
	deflated []byte
}

// NewImage compresses data, which is a marshalled core.ObjectCode.
func NewImage(arch gpuarch.Arch, compiler Release, data []byte) (Image, error) {
	if len(data) > MaxSize {
		return Image{}, fmt.Errorf("the code for %v has more than the limit of %d MiB", arch, MaxSize>>20)
	}
	var deflated bytes.Buffer
	w, err := flate.NewWriter(&deflated, flate.BestCompression)
	if err != nil {
		return Image{}, err
	}
	_, err = w.Write(data)
	err = errors.Join(err, w.Close())
	return Image{arch, compiler, deflated.Bytes()}, err
}

// Data returns what [NewImage] was given.
func (im Image) Data() ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(im.deflated)), MaxSize))
	if err != nil {
		return nil, fmt.Errorf("the code for %v is damaged: %w", im.Arch, err)
	}
	return data, nil
}

// Encode returns the images as lines of ASCII with no quotation marks.
func Encode(images []Image) string {
	var text strings.Builder
	for _, im := range images {
		headers := map[string]string{"Format": format, "Arch": im.Arch.String(), "Compiler": im.Compiler.String()}
		text.Write(pem.EncodeToMemory(&pem.Block{Type: blockType, Headers: headers, Bytes: im.deflated}))
	}
	return text.String()
}

// Decode returns the images in text, of which there is at least one.
func Decode(text string) ([]Image, error) {
	var images []Image
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if got := block.Headers["Format"]; block.Type != blockType || got != format {
			return nil, fmt.Errorf("it is %q in format %q, and this release of purecuda reads format %s", block.Type, got, format)
		}
		im := Image{deflated: block.Bytes}
		var err error
		if im.Arch, err = gpuarch.Parse(block.Headers["Arch"]); err != nil {
			return nil, err
		}
		if _, err := fmt.Sscanf(block.Headers["Compiler"], "%d.%d", &im.Compiler.Major, &im.Compiler.Minor); err != nil {
			return nil, fmt.Errorf("the compiler of the code for %v: %w", im.Arch, err)
		}
		images = append(images, im)
	}
	// The PEM reader passes over a block that it cannot read.
	if len(images) == 0 || len(images) != strings.Count(text, "-----BEGIN ") {
		return nil, errors.New("it is empty or damaged")
	}
	return images, nil
}
