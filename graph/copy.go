package graph

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/kargs"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
)

// CopyNode copies memory.
type CopyNode struct{ node }

// CopyParams is the work of a [CopyNode].
type CopyParams struct {
	// Dst and Src may be of any kind and on any devices. They must have the same
	// size, more than zero, and must not overlap.
	Dst, Src core.Memory
	// Context is as in [KernelParams].
	Context *core.Context
}

// AddCopy adds a copy that runs once the nodes in after are done.
func (g *Graph) AddCopy(p CopyParams, after ...Node) (CopyNode, error) {
	n, err := g.add(cuda.GraphNodeTypeMemcpy, p.describe, after)
	return CopyNode{n}, err
}

var (
	errEmptyBuffer = errors.New("the buffer is empty; use AddEmpty for a node that does nothing")
	errOverlap     = errors.New("the source and destination overlap; copy through a third buffer")
)

func (p *CopyParams) describe(s *nodeSpec) error {
	dst, err := s.hold(p.Dst, 0)
	if err = cmp.Or(err, kargs.CheckDestination(p.Dst)); err != nil {
		return fmt.Errorf("destination: %w", err)
	}
	src, err := s.hold(p.Src, order.ReadOnly)
	if err = cmp.Or(err, kargs.CheckSource(p.Src)); err != nil {
		return fmt.Errorf("source: %w", err)
	}
	switch to, from := address(dst), address(src); {
	case dst.Len() != src.Len():
		return fmt.Errorf("cannot copy %d bytes to %d; slice the longer side to match", src.Len(), dst.Len())
	case dst.Len() == 0:
		return errEmptyBuffer
	case max(to, from)-min(to, from) < cuda.DevicePtr(dst.Len()):
		return errOverlap
	}
	if err := s.runIn(p.Context); err != nil {
		return err
	}
	*s.params.Memcpy() = cuda.MemcpyNodeParams{CopyCtx: contextHandle(s.ctx), CopyParams: cuda.Memcpy3DParams{
		DstMemoryType: memoryType(dst), DstDevice: address(dst),
		SrcMemoryType: memoryType(src), SrcDevice: address(src),
		WidthInBytes: uint64(dst.Len()), Height: 1, Depth: 1,
	}}
	return nil
}

// memoryType leaves it to the driver to locate memory, as a captured copy does.
// Some systems forbid that for managed memory.
func memoryType(b *core.Buffer[byte]) cuda.MemoryType {
	if b.Placement().Kind == core.ManagedMemory {
		return cuda.MemoryTypeDevice
	}
	return cuda.MemoryTypeUnified
}

// SetParams replaces the node's work.
func (n CopyNode) SetParams(p CopyParams) error { return n.set(p.describe) }

// Params returns the node's work, with buffers of bytes. For a copy of rows or of
// an array, or of memory that other code manages, the error matches
// [errors.ErrUnsupported].
func (n CopyNode) Params() (CopyParams, error) {
	return read(n.node, func(v *nodeState) (p CopyParams, err error) {
		var c cuda.Memcpy3DParams
		if err := cuda.GraphMemcpyNodeGetParams(v.handle, &c); err != nil {
			return p, err
		}
		if c.Height > 1 || c.Depth > 1 || c.SrcMemoryType == cuda.MemoryTypeArray || c.DstMemoryType == cuda.MemoryTypeArray {
			return p, fmt.Errorf("the node copies rows or an array, which CopyParams cannot describe: %w", errors.ErrUnsupported)
		}
		p.Context = v.context()
		size := int(c.WidthInBytes)
		if p.Dst, err = v.memory(copyAddress(c.DstMemoryType, c.DstHost, c.DstDevice)+c.DstXInBytes, size); err != nil {
			return p, err
		}
		p.Src, err = v.memory(copyAddress(c.SrcMemoryType, c.SrcHost, c.SrcDevice)+c.SrcXInBytes, size)
		return p, err
	})
}

func copyAddress(kind cuda.MemoryType, host unsafe.Pointer, device cuda.DevicePtr) uint64 {
	if kind == cuda.MemoryTypeHost {
		return uint64(uintptr(host))
	}
	return uint64(device)
}

// memory lends size bytes at an address that v uses, or all from there on if size is zero.
func (v *nodeState) memory(at uint64, size int) (*core.Buffer[byte], error) {
	for _, holds := range []life.Holds{v.holds, v.graph.holds} {
		for one := range slices.Chunk(holds, 1) {
			switch b := bridge.Lend[core.Buffer[byte]](one, at); {
			case b == nil || b.Len() < size:
			case size == 0:
				return b, nil
			default:
				return b.Slice(0, size)
			}
		}
	}
	return nil, fmt.Errorf("the node uses memory at %#x that was not given to it as a buffer: %w", at, errors.ErrUnsupported)
}
