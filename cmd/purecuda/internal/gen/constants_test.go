package gen

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConstantsAreFoundWhateverEndsALine(t *testing.T) {
	for _, end := range []string{"\n", "\r\n", "\r"} {
		queries, err := constantQueries(strings.Join([]string{"#include <stdint.h>", "// tiles", "constexpr int Tile = 16;"}, end), nil)
		require.NoError(t, err)
		require.Len(t, queries, 1, "%q", end)
		assert.Contains(t, queries[0], "::Tile")
	}
}
