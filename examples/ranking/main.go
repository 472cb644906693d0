// Ranking turns four million game results into a league table, with no CUDA source and
// nothing installed but the driver. It totals each player's points, ranks the players,
// and checks everything against the same steps in Go.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"slices"

	"github.com/purecuda/purecuda/compute/algo"
	"github.com/purecuda/purecuda/core"
)

const players, games, podium = 100_000, 4_000_000, 5

// A table is the outcome of the league.
type table struct {
	standings []int32 // every player, the best first
	best      []int32 // the players on the podium
	points    []int32 // and their totals
}

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	random := rand.New(rand.NewPCG(1, 2))
	who, points := make([]int32, games), make([]int32, games)
	for i := range games {
		who[i], points[i] = random.Int32N(players), random.Int32N(100)
	}
	got, err := onGPU(who, points)
	if err != nil {
		return err
	}
	want := onCPU(who, points)
	if !slices.Equal(got.standings, want.standings) || !slices.Equal(got.best, want.best) || !slices.Equal(got.points, want.points) {
		return errors.New("the GPU's table differs from Go's")
	}
	for i, player := range got.best {
		fmt.Printf("%d. player %5d with %d points\n", i+1, player, got.points[i])
	}
	fmt.Printf("all %d places are right\n", players)
	return nil
}

func onGPU(who, points []int32) (t table, err error) {
	dev, err := core.GetDevice(0)
	if err != nil {
		return t, err
	}
	stream, err := dev.NewStream(nil)
	if err != nil {
		return t, err
	}
	defer stream.Close()
	var buffers []io.Closer
	defer func() {
		for _, b := range buffers {
			err = errors.Join(err, b.Close())
		}
	}()
	keep := func(b *core.Buffer[int32], failure error) *core.Buffer[int32] {
		buffers, err = append(buffers, b), cmp.Or(err, failure)
		return b
	}
	alloc := func(n int) *core.Buffer[int32] { return keep(core.Alloc[int32](stream, n)) }
	keys, values := keep(core.Upload(stream, who)), keep(core.Upload(stream, points))
	ids, offsets, totals, standings := alloc(players+1), alloc(players+1), alloc(players), alloc(players)
	best, bestTotals := alloc(podium), alloc(podium)
	if err != nil {
		return t, err
	}

	// Nothing waits until the first copy to the host.
	t = table{make([]int32, players), make([]int32, podium), make([]int32, podium)}
	return t, cmp.Or(
		algo.SortPairs(stream, keys, values, keys, values), // each player's games together
		algo.Sequence(stream, ids),
		algo.Search(stream, offsets, keys, ids), // where those start
		algo.SumSegments(stream, totals, values, offsets),
		algo.ArgSortDescending(stream, standings, totals),
		algo.TopK(stream, bestTotals, best, totals), // far less work, where the leaders are enough
		standings.CopyToHost(stream, t.standings),
		best.CopyToHost(stream, t.best),
		bestTotals.CopyToHost(stream, t.points),
	)
}

func onCPU(who, points []int32) (t table) {
	totals := make([]int32, players)
	for i, player := range who {
		totals[player] += points[i]
	}
	for player := range int32(players) {
		t.standings = append(t.standings, player)
	}
	slices.SortStableFunc(t.standings, func(a, b int32) int { return cmp.Compare(totals[b], totals[a]) })
	t.best = t.standings[:podium]
	for _, player := range t.best {
		t.points = append(t.points, totals[player])
	}
	return t
}
