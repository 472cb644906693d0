package graph

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/kargs"
)

// FillNode sets memory to a repeated value.
type FillNode struct{ node }

// FillParams is the work of a [FillNode]. With only Dst set, it zeroes Dst.
type FillParams struct {
	Dst core.Memory
	// Value is what each element gets, such as math.Float32bits(1). It must fit in one.
	Value uint32
	// ElementSize is 1, 2 or 4 bytes. The default is 1.
	ElementSize int
	// Width and Pitch, if not zero, fill a rectangle: Width elements at the start
	// of Dst and again every Pitch bytes, as many times as they fit.
	Width, Pitch int
	// Context is as in [KernelParams].
	Context *core.Context
}

// AddFill adds a fill that runs once the nodes in after are done.
func (g *Graph) AddFill(p FillParams, after ...Node) (FillNode, error) {
	n, err := g.add(cuda.GraphNodeTypeMemset, p.describe, after)
	return FillNode{n}, err
}

var errFillHost = errors.New("a GPU cannot fill ordinary host memory; use a pinned buffer or a callback")

func (p *FillParams) describe(s *nodeSpec) error {
	dst, err := s.hold(p.Dst, 0)
	if err = cmp.Or(err, kargs.CheckDestination(p.Dst)); err != nil {
		return err
	}
	element := cmp.Or(p.ElementSize, 1)
	switch {
	case dst.Len() == 0:
		return errEmptyBuffer
	case !dst.Placement().Kind.DeviceAccessible():
		return errFillHost
	case element != 1 && element != 2 && element != 4:
		return fmt.Errorf("an ElementSize of %d is not 1, 2 or 4", element)
	case p.Value&^elementMask(element) != 0:
		return fmt.Errorf("the value %#x does not fit in an ElementSize of %d", p.Value, element)
	case dst.Len()%element != 0 || address(dst)%cuda.DevicePtr(element) != 0:
		return fmt.Errorf("%d bytes at %#x are not whole, aligned elements of %d bytes", dst.Len(), address(dst), element)
	}
	width, pitch, rows := dst.Len()/element, dst.Len(), 1
	if p.Width != 0 || p.Pitch != 0 {
		switch {
		case p.Width < 1 || p.Width > width:
			return fmt.Errorf("a Width of %d is outside the range from 1 to the buffer's %d elements", p.Width, width)
		case p.Pitch < p.Width*element || p.Pitch%element != 0:
			return fmt.Errorf("a Pitch of %d bytes is not a multiple of %d that holds a row of %d", p.Pitch, element, p.Width*element)
		}
		width, pitch, rows = p.Width, p.Pitch, (dst.Len()-p.Width*element)/p.Pitch+1
	}
	if err := s.runIn(p.Context); err != nil {
		return err
	}
	*s.params.Memset() = cuda.MemsetNodeParamsV2{
		Dst: address(dst), Value: p.Value, ElementSize: uint32(element),
		Width: uint64(width), Pitch: uint64(pitch), Height: uint64(rows), Ctx: contextHandle(s.ctx),
	}
	return nil
}

func elementMask(size int) uint32 { return uint32(uint64(1)<<(8*size) - 1) }

// SetParams replaces the node's work.
func (n FillNode) SetParams(p FillParams) error { return n.set(p.describe) }

// Params returns the node's work. Dst is a buffer of bytes that ends with the last
// one filled. For memory that other code manages, the error matches
// [errors.ErrUnsupported].
func (n FillNode) Params() (FillParams, error) {
	return read(n.node, func(v *nodeState) (p FillParams, err error) {
		var m cuda.MemsetNodeParams
		if err := cuda.GraphMemsetNodeGetParams(v.handle, &m); err != nil {
			return p, err
		}
		p.ElementSize, p.Context = int(m.ElementSize), v.context()
		p.Value = m.Value & elementMask(p.ElementSize)
		size := int(m.Width) * p.ElementSize
		if m.Height > 1 {
			p.Width, p.Pitch = int(m.Width), int(m.Pitch)
			size += int(m.Height-1) * p.Pitch
		}
		p.Dst, err = v.memory(uint64(m.Dst), size)
		return p, err
	})
}
