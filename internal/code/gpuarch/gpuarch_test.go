package gpuarch_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/internal/code/gpuarch"
)

func FuzzParse(f *testing.F) {
	for _, name := range []string{"sm_90", "sm_90a", "compute_100f", "sm_090", "sm_-90", "sm_90fa", "lto_90", ""} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		const form = `^(sm|compute)_[1-9]\d{1,3}[af]?$`
		a, err := gpuarch.Parse(name)
		if err != nil {
			assert.NotRegexp(t, form, name)
			return
		}
		assert.Regexp(t, form, name)
		assert.Equal(t, name, a.String())
		assert.True(t, a.LinksInto(a))
	})
}
