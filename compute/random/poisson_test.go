package random

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPoissonTableHasEachProbability(t *testing.T) {
	for _, mean := range []float64{0, 1e-300, 0.01, 1, 3.5, 100, 255.9, 256, 257, 999.5, maxTabulated} {
		table := poissonTable(mean)
		words := map[uint32]float64{}
		for i, cell := range table.Cells {
			words[table.First+uint32(i)] += float64(cell / aliasCells)
			words[table.First+cell%aliasCells] += float64(cellWords - cell/aliasCells)
		}
		for k := range uint32(2 * maxTabulated) {
			logFactorial, _ := math.Lgamma(float64(k + 1))
			want, rounding := math.Exp(-mean), 0.6
			if k > 0 {
				want = math.Exp(float64(k)*math.Log(mean) - mean - logFactorial)
			}
			if k == uint32(mean) { // which takes up the others' rounding
				rounding = 32
			}
			assert.InDelta(t, want*(1<<32), words[k], rounding, "count %d for a mean of %v", k, mean)
		}
	}
}
