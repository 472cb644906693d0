// Tutorial finds the points of a 1000 × 1000 grid that are nearest to one place.
package main

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/purecuda/purecuda/core"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dev, err := core.GetDevice(0)
	if err != nil {
		return err
	}
	grid := make([]Point, 1000*1000)
	for i := range grid {
		grid[i] = Point{float32(i % 1000), float32(i / 1000)}
	}

	var g core.Group
	defer g.Close()
	stream := core.Keep(dev.NewStream(nil))(&g)
	kernels := core.Keep(LoadKernels(dev))(&g)
	points := core.Keep(core.Upload(stream, grid))(&g)
	if err := g.Err(); err != nil {
		return err
	}

	nearest, err := Nearest(ctx, stream, kernels, points, Point{10.1, 20.3}, 3)
	if err != nil {
		return err
	}
	if want := []int32{20010, 21010, 20011}; !slices.Equal(nearest, want) {
		return fmt.Errorf("found points %v, and not %v", nearest, want)
	}
	fmt.Println(grid[nearest[0]], grid[nearest[1]], grid[nearest[2]], "on", dev)
	return nil
}
