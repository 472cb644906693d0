package sweep

import (
	"context"
	"testing"

	"github.com/purecuda/purecuda/compute/algo"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

type ints = []*core.Buffer[int32]

// n is long enough for scratch memory and several launches.
const n = 1 << 16

// algorithms has one function for each way through package algo.
var algorithms = calls[int32]{
	"Sum":          {[]int{1, n}, func(s *core.Stream, b ints) error { return algo.Sum(s, b[0], b[1]) }},
	"ArgMin":       {[]int{1, n}, func(s *core.Stream, b ints) error { return algo.ArgMin(s, b[0], b[1]) }},
	"SumRows":      {[]int{2, n}, func(s *core.Stream, b ints) error { return algo.SumRows(s, b[0], b[1]) }},
	"MinSegments":  {[]int{2, n, 3}, func(s *core.Stream, b ints) error { return algo.MinSegments(s, b[0], b[1], b[2]) }},
	"InclusiveSum": {[]int{n, n}, func(s *core.Stream, b ints) error { return algo.InclusiveSum(s, b[0], b[1]) }},
	"Sort":         {[]int{n, n}, func(s *core.Stream, b ints) error { return algo.Sort(s, b[0], b[1]) }},
	"ArgSort":      {[]int{n, n}, func(s *core.Stream, b ints) error { return algo.ArgSort(s, b[0], b[1]) }},
	"Convert":      {[]int{n, n}, func(s *core.Stream, b ints) error { return algo.Convert(s, b[0], b[1]) }},
	"SortPairs":    {[]int{n, n, n, n}, func(s *core.Stream, b ints) error { return algo.SortPairs(s, b[0], b[1], b[2], b[3]) }},
	"TopK":         {[]int{8, 8, n}, func(s *core.Stream, b ints) error { return algo.TopK(s, b[0], b[1], b[2]) }},
	"BottomKRows":  {[]int{6000, 6000, n}, func(s *core.Stream, b ints) error { return algo.BottomKRows(s, b[0], b[1], b[2], 2) }},
	"Select":       {[]int{n, 1, n, n / 4}, func(s *core.Stream, b ints) error { return algo.Select(s, b[0], b[1], b[2], b[3].AsBytes()) }},
	"Unique":       {[]int{n, 1, n}, func(s *core.Stream, b ints) error { return algo.Unique(s, b[0], b[1], b[2]) }},
	"Histogram":    {[]int{4, n}, func(s *core.Stream, b ints) error { return algo.Histogram(s, b[0], b[1], 0, 4) }},
	"Search":       {[]int{4, n, 4}, func(s *core.Stream, b ints) error { return algo.Search(s, b[0], b[1], b[2]) }},
	"Gather":       {[]int{n, n, n}, func(s *core.Stream, b ints) error { return algo.Gather(s, b[0], b[1], b[2], nil) }},
	"Scatter":      {[]int{n, n, n}, func(s *core.Stream, b ints) error { return algo.Scatter(s, b[0], b[1], b[2], nil) }},
	"Sequence":     {[]int{n}, func(s *core.Stream, b ints) error { return algo.Sequence(s, b[0]) }},
}

// expressions need cubins, which the stand-in does not load.
var expressions = calls[int32]{
	"Map2": {[]int{n, n, n}, func(s *core.Stream, b ints) error {
		return algo.Map2(context.Background(), s, b[0], b[1], b[2], "x + y")
	}},
	"Reduce": {[]int{1, n}, func(s *core.Stream, b ints) error {
		return algo.Reduce(context.Background(), s, b[0], b[1], "a | b", 0)
	}},
	"InclusiveScan": {[]int{n, n}, func(s *core.Stream, b ints) error {
		return algo.InclusiveScan(context.Background(), s, b[0], b[1], "a | b", 0)
	}},
	"Filter": {[]int{n, 1, n}, func(s *core.Stream, b ints) error {
		return algo.Filter(context.Background(), s, b[0], b[1], b[2], "x > 0")
	}},
}

func TestAlgo(t *testing.T) {
	algorithms.each(t, func(t *testing.T, c call[int32]) {
		if d := standin.Start(t, standin.Options{}); d != nil {
			c.failEach(t, d, inFallback)
			c.checkArguments(t)
		}
	})
}

func TestGPUAlgoExpressions(t *testing.T) {
	expressions.each(t, func(t *testing.T, c call[int32]) { c.checkArguments(t) })
}
