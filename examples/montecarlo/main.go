// Montecarlo estimates the mean and the spread of a share's price in a year from a
// billion simulated prices, and checks them against the exact values. One round is
// captured as a graph, each launch of which draws new numbers. No kernel is written
// or compiled.
package main

import (
	"errors"
	"fmt"
	"log"
	"math"

	"github.com/purecuda/purecuda/compute/blas"
	"github.com/purecuda/purecuda/compute/random"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/graph"
)

const (
	spot, drift, volatility = 100, 0.05, 0.2
	rounds, each            = 250, 4_000_000
)

func main() {
	log.SetFlags(0)
	sum, squares, err := simulate()
	if err != nil {
		log.Fatal(err)
	}
	const n = rounds * each
	mean := sum / n
	deviation := math.Sqrt(squares/n - mean*mean)
	exactMean := spot * math.Exp(drift)
	exactDeviation := exactMean * math.Sqrt(math.Expm1(volatility*volatility))
	fmt.Printf("mean      %9.4f, exactly %9.4f\ndeviation %9.4f, exactly %9.4f\n", mean, exactMean, deviation, exactDeviation)

	// Had the launches repeated their numbers, the error would be 16 times as large.
	if limit := 4 * exactDeviation / math.Sqrt(n); !(math.Abs(mean-exactMean) < limit && math.Abs(deviation-exactDeviation) < limit) {
		log.Fatalf("an estimate is off by more than %.4f", limit)
	}
	fmt.Println("both are within four standard errors")
}

// simulate returns the sum of all the prices, and that of their squares.
func simulate() (sum, squares float64, err error) {
	dev, err := core.GetDevice(0)
	if err != nil {
		return 0, 0, err
	}
	stream, err := dev.NewStream(nil)
	if err != nil {
		return 0, 0, err
	}
	defer stream.Close()
	generator, err := random.New(dev, 2024)
	if err != nil {
		return 0, 0, err
	}
	defer generator.Close()
	// The first row is all ones and the second is the prices, so its product with the
	// second is the two sums.
	table, err := blas.Alloc[float64](stream, 2, each)
	if err != nil {
		return 0, 0, err
	}
	defer table.Data.Close()
	prices, err := table.Row(1)
	if err != nil {
		return 0, 0, err
	}
	totals := make([]float64, 2)
	sums, err := core.Upload(stream, totals)
	if err != nil {
		return 0, 0, err
	}
	defer sums.Close()
	if err := table.Data.Fill(stream, 1); err != nil {
		return 0, 0, err
	}

	round, err := graph.Capture(stream, func(*graph.Builder) error {
		return errors.Join(
			random.LogNormal(stream, prices.Data, generator, math.Log(spot)+drift-volatility*volatility/2, volatility),
			blas.MatVec(stream, blas.VectorOf(sums), table, prices, &blas.Options[float64]{Factors: blas.Scaled(1, 1)}))
	}, nil)
	if err != nil {
		return 0, 0, err
	}
	defer round.Close()
	exec, err := round.Instantiate(nil)
	if err != nil {
		return 0, 0, err
	}
	defer exec.Close()
	for range rounds {
		if err := exec.Launch(stream); err != nil {
			return 0, 0, err
		}
	}
	err = sums.CopyToHost(stream, totals)
	return totals[0], totals[1], err
}
