package ldcache

import (
	"encoding/binary"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader/internal/ldcache/ldcachetest"
)

func sample() []byte {
	return ldcachetest.Bytes("/a/libcuda.so.1", "/a/libcuda.so.11", "/32/libcuda.so.1", "/a/libcuda.so")
}

func withOldTable(entries int, data []byte) []byte {
	old := binary.LittleEndian.AppendUint32([]byte(oldMagic), uint32(entries))
	old = append(old, make([]byte, (entries*oldEntrySize+7)&^7)...)
	return append(old, data...)
}

func TestLookup(t *testing.T) {
	for _, data := range [][]byte{sample(), withOldTable(3, sample()), withOldTable(4, sample())} {
		cache, err := Parse(data)
		require.NoError(t, err)
		assert.Equal(t, []string{"/a/libcuda.so.1", "/32/libcuda.so.1"}, cache.Lookup("libcuda.so.1"))
		assert.Empty(t, cache.Lookup("libcuda"))
	}
	assert.Empty(t, Cache{}.Lookup("libcuda.so.1"))
}

func TestParseRefusesOtherFiles(t *testing.T) {
	for _, data := range [][]byte{nil, []byte(strings.Repeat("text", 20)), withOldTable(1, nil), sample()[:headerSize+entrySize]} {
		_, err := Parse(data)
		assert.Error(t, err)
	}
}

func TestAgreesWithLdconfig(t *testing.T) {
	if runtime.GOOS != "linux" {
		testenv.Unsupported(t, "ld.so.cache belongs to Linux")
	}
	data, err := os.ReadFile("/etc/ld.so.cache")
	if err != nil {
		testenv.Unsupported(t, "%v", err)
	}
	out, err := exec.CommandContext(t.Context(), testenv.Program(t, "/sbin/ldconfig"), "-p").Output()
	require.NoError(t, err)
	want := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		if name, path, ok := strings.Cut(strings.TrimSpace(line), " => "); ok {
			name = strings.Fields(name)[0]
			want[name] = append(want[name], path)
		}
	}
	require.NotEmpty(t, want)
	cache, err := Parse(data)
	require.NoError(t, err)
	for name, paths := range want {
		assert.Equal(t, paths, cache.Lookup(name))
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample())
	f.Add(withOldTable(3, sample()))
	f.Fuzz(func(t *testing.T, data []byte) {
		cache, _ := Parse(data)
		for _, path := range cache.Lookup("libcuda.so.1") {
			require.Contains(t, string(data), path+"\x00")
		}
	})
}
