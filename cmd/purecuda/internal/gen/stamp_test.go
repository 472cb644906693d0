package gen

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func FuzzCheck(f *testing.F) {
	const source = "__global__ void k() {}\n"
	o := &Options{Source: filepath.Join(f.TempDir(), "k.cu")}
	require.NoError(f, os.WriteFile(o.Source, []byte(source), 0o600))
	in, err := findInputs(o, source)
	require.NoError(f, err)
	stamped, err := in.stamp([]byte(header + "\npackage p\n"))
	require.NoError(f, err)
	require.NoError(f, Check(o, stamped))
	good := string(stamped)
	for _, seed := range []string{good, "\uFEFF" + strings.ReplaceAll(good, "\n", "\r\n"), good + good, good[1:], good[:len(good)-1], stampStart, ""} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if err := Check(o, file); string(normalise(file)) == good {
			assert.NoError(t, err)
		} else {
			assert.ErrorIs(t, err, ErrStale)
		}
	})
}

func FuzzSplitNamed(f *testing.F) {
	for _, seed := range []string{"Scale=scale<float>", " A = b ", "pick<1==1>", "P=pick<1==1>", "=", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		goName, rest := splitNamed(text)
		assert.False(t, strings.ContainsAny(goName, "<="), goName)
		assert.True(t, strings.HasPrefix(strings.TrimSpace(text), goName), goName)
		assert.True(t, strings.HasSuffix(strings.TrimSpace(text), rest), rest)
	})
}
