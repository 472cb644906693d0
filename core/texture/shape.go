package texture

import (
	"errors"
	"fmt"
	"math/bits"
	"strconv"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
)

// Shape is the extents of an array, in elements. Depth is zero for two
// dimensions, and Height is too for one.
type Shape struct{ Width, Height, Depth int }

// String returns the extents, as in "640x480".
func (s Shape) String() string {
	switch {
	case s.Depth != 0:
		return fmt.Sprintf("%dx%dx%d", s.Width, s.Height, s.Depth)
	case s.Height != 0:
		return fmt.Sprintf("%dx%d", s.Width, s.Height)
	}
	return strconv.Itoa(s.Width)
}

// MaxLevels returns the most levels that a [Mipmap] of this shape can have, which
// is enough to get down to one element.
func (s Shape) MaxLevels() int { return bits.Len(uint(max(s.Width, s.Height, s.Depth, 0))) }

func (s Shape) elements() int { return s.Width * max(s.Height, 1) * max(s.Depth, 1) }

func (s Shape) within(limit Shape) bool {
	return s.Width <= limit.Width && s.Height <= limit.Height && s.Depth <= limit.Depth
}

// ArrayOptions configures a new [Array] or [Mipmap].
type ArrayOptions struct {
	// Channels is the number in each element: 1, 2 or 4. The default is 1.
	Channels int
	// Surface allows [NewSurface].
	Surface bool
	// Gather allows tex2Dgather in kernels. It needs two dimensions.
	Gather bool
}

// layout is what the driver is told, or tells, about an array.
type layout struct {
	shape   Shape
	element element
}

func (l layout) length() int { return l.shape.elements() * l.element.channels }

func (l layout) bytes() int { return l.length() * l.element.size }

func (l layout) String() string { return fmt.Sprintf("%v of %v", l.shape, l.element) }

// planLayout checks a request for an array or a mipmap against the device's limits.
func planLayout[T Channel](dev *core.Device, s Shape, o ArrayOptions, mipmap bool) (layout, error) {
	e, err := elementOf[T](o.Channels)
	switch {
	case err != nil:
		return layout{}, err
	case s.Width < 1 || s.Height < 0 || s.Depth < 0 || s.Depth > 0 && s.Height == 0:
		return layout{}, fmt.Errorf("the shape %v has an extent below 1; only Depth, or Height and Depth, can be left zero", s)
	case o.Gather && (s.Height == 0 || s.Depth != 0):
		return layout{}, errors.New("only an array of two dimensions can be gathered from")
	}
	p, err := dev.Properties()
	if err != nil {
		return layout{}, err
	}
	plain, mipmapped, surface := limits(&p, s)
	for _, limit := range []struct {
		applies bool
		what    string
		shape   Shape
	}{
		{!mipmap, "an array", plain},
		{mipmap, "a mipmap", mipmapped},
		{o.Surface, "a surface", surface},
		{o.Gather, "gathering", area(p.MaxTexture2DGather)},
	} {
		if limit.applies && !s.within(limit.shape) {
			return layout{}, fmt.Errorf("the shape %v is past this device's limit for %s, %v", s, limit.what, limit.shape)
		}
	}
	return layout{s, e}, nil
}

// limits returns the largest shapes with as many dimensions as s.
func limits(p *core.Properties, s Shape) (plain, mipmapped, surface Shape) {
	switch {
	case s.Height == 0:
		return Shape{Width: p.MaxTexture1D}, Shape{Width: p.MaxTexture1DMipmapped}, Shape{Width: p.MaxSurface1D}
	case s.Depth == 0:
		return area(p.MaxTexture2D), area(p.MaxTexture2DMipmapped), area(p.MaxSurface2D)
	}
	if plain = volume(p.MaxTexture3DAlternate); !s.within(plain) {
		plain = volume(p.MaxTexture3D)
	}
	return plain, plain, volume(p.MaxSurface3D)
}

func area(extents [2]int) Shape { return Shape{Width: extents[0], Height: extents[1]} }

func volume(extents [3]int) Shape { return Shape{extents[0], extents[1], extents[2]} }

func (l layout) descriptor(o ArrayOptions) *cuda.Array3DDescriptor {
	return &cuda.Array3DDescriptor{
		Width: uint64(l.shape.Width), Height: uint64(l.shape.Height), Depth: uint64(l.shape.Depth),
		Format: l.element.format, NumChannels: uint32(l.element.channels),
		Flags: flag(o.Surface, cuda.Array3DSurfaceLDST) | flag(o.Gather, cuda.Array3DTextureGather),
	}
}

func flag(set bool, bit uint32) uint32 {
	if set {
		return bit
	}
	return 0
}

// layoutOf asks the driver about an array of T. Its context is current.
func layoutOf[T Channel](array cuda.Array) (layout, error) {
	var d cuda.Array3DDescriptor
	if err := cuda.Array3DGetDescriptor(&d, array); err != nil {
		return layout{}, err
	}
	format, want := storedAs(d.Format), formatOf[T]()
	if has, known := channelTypes[format]; !known {
		return layout{}, fmt.Errorf("no Channel type stands for the format %v: %w", d.Format, errors.ErrUnsupported)
	} else if format != want {
		return layout{}, fmt.Errorf("its channels are of type %s, not %s", has.name, channelTypes[want].name)
	}
	e, err := elementOf[T](int(d.NumChannels))
	return layout{Shape{int(d.Width), int(d.Height), int(d.Depth)}, e}, err
}
