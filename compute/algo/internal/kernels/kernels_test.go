package kernels

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/code/bundle"
)

func TestCodeIsSmallAndSuitsEveryGPU(t *testing.T) {
	size := 0
	for _, code := range []string{reduceCode, scanCode, selectCode, sortCode, topCode, valuesCode, indexCode} {
		size += len(code)
		images, err := bundle.Decode(code)
		require.NoError(t, err)
		for _, sm := range []int{75, 80, 86, 87, 89, 90, 100, 103, 120, 121} {
			fit, err := bundle.Choose(images, sm, bundle.Release{Major: 12, Minor: 4})
			require.NoError(t, err)
			assert.False(t, fit[0].Arch.PTX, "sm_%d would wait for a compiler", sm)
		}
		for _, sm := range []int{110, 130} {
			_, err := bundle.Choose(images, sm, bundle.Release{Major: 13})
			assert.NoError(t, err)
		}
	}
	assert.Less(t, size, 2_000_000)
}
