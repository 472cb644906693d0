package region

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/cuda"
)

func TestOverlapsAgreesWithMarkingEachByte(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	interleaved := 0
	for range 100_000 {
		var regions [2]Region
		var marks [256]int
		for i := range regions {
			r := Region{Start: cuda.DevicePtr(rng.IntN(40)), Lines: rng.IntN(9), Width: rng.IntN(4)}
			r.Pitch = r.Width + rng.IntN(14)
			for line := range r.Lines {
				for b := range r.Width {
					marks[int(r.Start)+line*r.Pitch+b] |= 1 << i
				}
			}
			regions[i] = r
		}
		want := false
		for _, mark := range marks {
			want = want || mark == 3
		}
		a, b := regions[0], regions[1]
		require.Equal(t, want, a.Overlaps(b), "%+v", regions)
		if !want && Span(a.Start, max(a.size(), 0)).Overlaps(b) {
			interleaved++
		}
	}
	assert.Greater(t, interleaved, 1000)
}

func TestLongInterleavedRegionsAreSettledAtOnce(t *testing.T) {
	even, odd := Region{0, 1 << 50, 4, 8}, Region{4, 1 << 50, 4, 8}
	assert.False(t, even.Overlaps(odd))
	assert.True(t, even.Overlaps(Region{1 << 40, 1, 1, 1}))
}
