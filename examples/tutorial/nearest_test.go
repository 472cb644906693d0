package main

import (
	"slices"
	"testing"

	"github.com/purecuda/purecuda/core/coretest"
)

func TestGPUNearest(t *testing.T) {
	stream := coretest.Stream(t)
	kernels := coretest.Keep(LoadKernels(stream.Device()))(t)
	points := coretest.Upload(t, stream, []Point{{5, 5}, {1, 0}, {0, 3}, {0, 0}})

	got, err := Nearest(t.Context(), stream, kernels, points, Point{0, 1}, 3)
	if want := []int32{3, 1, 2}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and error %v, want %v", got, err, want)
	}
}
