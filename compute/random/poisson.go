package random

import (
	"fmt"
	"math"

	"github.com/purecuda/purecuda/core"
)

// maxTabulated is the largest mean whose likely counts fit in the alias table.
const maxTabulated = 1000

// Poisson fills dst with Poisson counts of the given mean, which is from 0 to 10⁹. Up to
// a mean of 1,000, each count's probability is a multiple of 2⁻³². Larger means are
// some twenty times as slow.
func Poisson[T ~int32 | ~uint32](stream *core.Stream, dst *core.Buffer[T], g *Generator, mean float64) error {
	if math.IsNaN(mean) || mean < 0 || mean > 1e9 {
		return fmt.Errorf("random.Poisson: the mean is %v, and must be from 0 to 1e9", mean)
	}
	return failed("Poisson", fill(stream, dst, g, func(c call) error {
		if mean > maxTabulated {
			return c.Poisson(stream, c.config, dst.AsBytes(), c.size, c.seed, c.fill, c.replays, mean)
		}
		c.config.Grid.X = min(c.config.Grid.X, g.blocks/4) // since each block copies the table
		return c.Tabulated(stream, c.config, dst.AsBytes(), c.size, c.seed, c.fill, c.replays, poissonTable(mean))
	}))
}

const (
	aliasCells = kernelsAliasCells
	// cellWords is how many of the 2³² random words choose each cell.
	cellWords = 1 << 32 / aliasCells
)

func poissonTable(mean float64) (table kernelsAliasTable) {
	first := max(int(mean)-aliasCells/2, 0)
	mode := int(mean) - first
	var relative [aliasCells]float64
	relative[mode] = 1
	sum := 1.0
	for i := mode + 1; i < aliasCells && relative[i-1] > 0x1p-60; i++ {
		relative[i] = relative[i-1] * (mean / float64(first+i))
		sum += relative[i]
	}
	for i := mode - 1; i >= 0 && relative[i+1] > 0x1p-60; i-- {
		relative[i] = relative[i+1] * (float64(first+i+1) / mean)
		sum += relative[i]
	}
	var words [aliasCells]int64
	left := int64(1 << 32)
	for i, r := range relative {
		words[i] = int64(math.Round(r * (1 << 32 / sum)))
		left -= words[i]
	}
	words[mode] += left
	table.First = uint32(first)
	fillCells(&table.Cells, &words)
	return table
}

// fillCells gives each count its number of words, which add up to 2³². A count with
// less than a cell's worth leaves the rest of its cell to one that has more.
func fillCells(cells *[aliasCells]uint32, words *[aliasCells]int64) {
	short, long := make([]uint32, 0, aliasCells), make([]uint32, 0, aliasCells)
	for i := range uint32(aliasCells) {
		if cells[i] = i; words[i] < cellWords {
			short = append(short, i)
		} else {
			long = append(long, i)
		}
	}
	for len(short) > 0 {
		i, alias := short[len(short)-1], long[0]
		cells[i], short = uint32(words[i])*aliasCells+alias, short[:len(short)-1]
		if words[alias] -= cellWords - words[i]; words[alias] < cellWords {
			short, long = append(short, alias), long[1:]
		}
	}
}
