package core_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/internal/testing/apitest"
)

func TestZeroValues(t *testing.T) {
	apitest.Check[core.BFloat16](t, nil, apitest.Options{})
	apitest.Check[core.ComputeCapability](t, nil, apitest.Options{})
	apitest.Check[core.Dim3](t, nil, apitest.Options{})
	apitest.Check[core.Float16](t, nil, apitest.Options{})
	apitest.Check[core.Float8E4M3](t, nil, apitest.Options{})
	apitest.Check[core.Float8E5M2](t, nil, apitest.Options{})
	apitest.Check[core.Format](t, nil, apitest.Options{Succeeds: []string{"MarshalText", "UnmarshalText"}})
	apitest.Check[core.MemoryKind](t, nil, apitest.Options{})
	apitest.Check[core.ObjectCode](t, nil, apitest.Options{})
	apitest.Check[core.Properties](t, nil, apitest.Options{})
}

func FuzzFormatText(f *testing.F) {
	for _, seed := range []string{"", "cubin", "PTX", "LtoIR", "ptx\x00", "Format(9)"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		format := core.Archive
		if format.UnmarshalText([]byte(text)) != nil {
			assert.Equal(t, core.Archive, format, "a failure changes nothing")
			return
		}
		name, err := format.MarshalText()
		require.NoError(t, err)
		assert.True(t, strings.EqualFold(text, string(name)) || strings.ToLower(text) == string(name), "%q was read as %s", text, name)
	})
}
