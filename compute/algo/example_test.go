package algo_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/purecuda/purecuda/compute/algo"
	"github.com/purecuda/purecuda/core"
)

// The two best scores of each of two queries.
func ExampleTopKRows() {
	dev, err := core.GetDevice(0)
	if err != nil {
		log.Fatal(err)
	}
	stream, err := dev.NewStream(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer stream.Close()
	scores, errScores := core.Upload(stream, []float32{
		0.1, 0.9, 0.4, 0.9,
		0.7, 0.2, 0.8, 0.3,
	})
	best, errBest := core.Alloc[float32](stream, 2*2)
	where, errWhere := core.Alloc[int32](stream, 2*2)
	if err := errors.Join(errScores, errBest, errWhere); err != nil {
		log.Fatal(err)
	}
	defer scores.Close()
	defer best.Close()
	defer where.Close()

	columns := make([]int32, 2*2)
	err = errors.Join(algo.TopKRows(stream, best, where, scores, 2), where.CopyToHost(stream, columns))
	fmt.Println(columns, err) // [1 3 2 0] <nil>
}

// Keep the readings above a threshold, in place, and make a view of them.
func ExampleFilter() {
	var stream *core.Stream
	var readings *core.Buffer[float32]

	count, err := core.Alloc[int](stream, 1)
	if err != nil {
		log.Fatal(err)
	}
	defer count.Close()
	n := make([]int, 1)
	err = algo.Filter(context.Background(), stream, readings, count, readings, "x > p[0]", 0.5)
	if err := errors.Join(err, count.CopyToHost(stream, n)); err != nil {
		log.Fatal(err)
	}
	high, err := readings.Slice(0, n[0])
	fmt.Println(high, err)
}
