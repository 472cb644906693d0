package cxxtype

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReadable(t *testing.T) {
	for symbol, want := range map[string]string{
		"saxpy":                            "saxpy",
		"_Z5saxpyfPKfPfi":                  "saxpy",
		"_ZN5image3boxILi4EEEvPhPKhi":      "image::box<4>",
		"_ZN12_GLOBAL__N_14fillIdEEvPT_":   "fill<double>",
		"_ZN2ns4eachIZ4mainEUliE_EEvT_":    "ns::each<...>", // a lambda
		"_Z":                               "_Z",
		"_ZN9short":                        "_ZN9short",
		"_Z1fI" + strings.Repeat("P", 1e6): "f<...>",
	} {
		assert.Equal(t, want, Readable(symbol))
	}
}
