package main

import (
	"context"

	"github.com/purecuda/purecuda/compute/algo"
	"github.com/purecuda/purecuda/core"
)

//go:generate go tool purecuda gen --type Kernels distance.cu

// A Point has the layout of CUDA's float2.
type Point = [2]float32

// Nearest returns the indices of the k points that are closest to from, the closest first.
func Nearest(ctx context.Context, stream *core.Stream, kernels *Kernels, points *core.Buffer[Point], from Point, k int) ([]int32, error) {
	var g core.Group
	defer g.Close()
	n := points.Len()
	distances := core.Keep(core.Alloc[float32](stream, n))(&g)
	least := core.Keep(core.Alloc[float32](stream, k))(&g)
	indices := core.Keep(core.Alloc[int32](stream, k))(&g)
	if err := g.Err(); err != nil {
		return nil, err
	}

	if err := kernels.Distance(stream, core.Grid1D(n, 256), distances, points, from, int32(n)); err != nil {
		return nil, err
	}
	if err := algo.BottomK(stream, least, indices, distances); err != nil {
		return nil, err
	}
	nearest := make([]int32, k)
	return nearest, indices.CopyToHostContext(ctx, stream, nearest)
}
