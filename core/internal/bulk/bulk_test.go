package bulk

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCopyIsTheBuiltInCopy(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	src, pick := make([]byte, 4*round), rand.New(random)
	_, _ = random.Read(src)
	for range 500 {
		got, want := make([]byte, len(src)), make([]byte, len(src))
		from, to := pick.IntN(2*line), pick.IntN(2*line)
		size := max(0, pick.IntN(4)*round+pick.IntN(2*line)-line)
		spare := pick.IntN(2) // either side may be the longer
		Copy(got[to:to+size+spare], src[from:from+size+1-spare])
		copy(want[to:to+size], src[from:])
		require.True(t, bytes.Equal(want, got), "%d bytes from %d to %d", size, from, to)
	}
	Copy(nil, nil)
}
