package jit_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// A store is what the two caches have in common.
type store interface {
	jit.Cache
	Delete(jit.Key) error
	Clear() error
	Usage() (jit.CacheUsage, error)
}

func newMemoryCache(t testing.TB, maxBytes int64) *jit.MemoryCache {
	cache, err := jit.NewMemoryCache(maxBytes)
	require.NoError(t, err)
	return cache
}

func newDiskCache(t testing.TB, dir string, maxBytes int64) *jit.DiskCache {
	cache, err := jit.NewDiskCache(dir, maxBytes)
	require.NoError(t, err)
	return cache
}

func bothCaches(t testing.TB, maxBytes int64) map[string]store {
	return map[string]store{"memory": newMemoryCache(t, maxBytes), "disk": newDiskCache(t, filepath.Join(t.TempDir(), "new", "é dir"), maxBytes)}
}

// entryFor is a thousand bytes that tell their key.
func entryFor(n byte) []byte { return bytes.Repeat([]byte{n}, 1000) }

// has reports whether the cache has an entry, which must be the right one.
func has(t *testing.T, cache jit.Cache, n byte) bool {
	t.Helper()
	entry, ok, err := cache.Get(t.Context(), jit.Key{n})
	require.NoError(t, err)
	if ok {
		require.Equal(t, entryFor(n), entry)
		clear(entry)
	}
	return ok
}

func put(t *testing.T, cache jit.Cache, keys ...byte) {
	t.Helper()
	for _, n := range keys {
		entry := entryFor(n)
		require.NoError(t, cache.Put(t.Context(), jit.Key{n}, entry))
		clear(entry)
	}
}

func TestCachesDropTheLeastRecentlyUsed(t *testing.T) {
	for kind, cache := range bothCaches(t, 3500) {
		t.Run(kind, func(t *testing.T) {
			kept := func() []byte {
				return slices.DeleteFunc([]byte{1, 2, 3, 4, 5}, func(n byte) bool { return !has(t, cache, n) })
			}
			assert.Empty(t, kept())
			require.NoError(t, cache.Clear())
			put(t, cache, 1, 2, 3, 3)
			assert.True(t, has(t, cache, 1))
			put(t, cache, 4)
			assert.Equal(t, []byte{1, 3, 4}, kept())

			assert.ErrorContains(t, cache.Put(t.Context(), jit.Key{5}, make([]byte, 3501)), "over the cache's cap of 3500")
			usage, err := cache.Usage()
			require.NoError(t, err)
			assert.Equal(t, 3, usage.Entries)
			assert.InDelta(t, 3100, usage.Bytes, 100)

			require.NoError(t, cache.Delete(jit.Key{3}))
			require.NoError(t, cache.Delete(jit.Key{3}))
			assert.Equal(t, []byte{1, 4}, kept())
			require.NoError(t, cache.Clear())
			usage, err = cache.Usage()
			require.NoError(t, err)
			assert.Zero(t, usage)
		})
	}
}

func TestCachesThatWereNeverMade(t *testing.T) {
	for _, cache := range []store{(*jit.MemoryCache)(nil), new(jit.MemoryCache), (*jit.DiskCache)(nil), new(jit.DiskCache)} {
		_, _, getErr := cache.Get(t.Context(), jit.Key{})
		_, usageErr := cache.Usage()
		for _, err := range []error{getErr, usageErr, cache.Put(t.Context(), jit.Key{}, nil), cache.Delete(jit.Key{}), cache.Clear()} {
			assert.ErrorContains(t, err, "the cache is nil or zero")
		}
	}
	_, negative := jit.NewMemoryCache(-1)
	assert.ErrorContains(t, negative, "must be positive")
	_, negative = jit.NewDiskCache(t.TempDir(), -1)
	assert.ErrorContains(t, negative, "must be positive")
	file := filepath.Join(t.TempDir(), "notes")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	_, err := jit.NewDiskCache(file, 1)
	assert.ErrorContains(t, err, "notes is a file")
}

func TestACapOfZeroIsTheDefault(t *testing.T) {
	entry := make([]byte, jit.DefaultCacheSize+1)
	for _, cache := range bothCaches(t, 0) {
		assert.ErrorContains(t, cache.Put(t.Context(), jit.Key{}, entry), "cap of "+strconv.Itoa(jit.DefaultCacheSize))
	}
}

func TestDiskCacheDefaultsToAPrivateDirectory(t *testing.T) {
	dir := privateCacheDir(t)
	cache := newDiskCache(t, "", jit.DefaultCacheSize)
	assert.Equal(t, dir, cache.Dir())
	assert.NoDirExists(t, dir)
	put(t, cache, 1)
	put(t, newDiskCache(t, dir, jit.DefaultCacheSize), 2)
	if runtime.GOOS != "windows" {
		assert.Equal(t, []os.FileMode{0o700, 0o600, 0o600}, modes(t, dir))
	}
}

func TestOthersCanReadAChosenDirectory(t *testing.T) {
	dir, plain := filepath.Join(t.TempDir(), "cache"), filepath.Join(t.TempDir(), "plain")
	put(t, newDiskCache(t, dir, jit.DefaultCacheSize), 1)
	require.NoError(t, os.Mkdir(plain, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(plain, "file"), nil, 0o644))
	assert.Equal(t, modes(t, plain), modes(t, dir), "only the umask takes anything away")
}

// modes returns the permissions of dir and of what is in it.
func modes(t *testing.T, dir string) (all []os.FileMode) {
	require.NoError(t, filepath.Walk(dir, func(_ string, info os.FileInfo, err error) error {
		all = append(all, info.Mode().Perm())
		return err
	}))
	return all
}

func TestDamagedFilesAreMisses(t *testing.T) {
	cache := newDiskCache(t, t.TempDir(), 1<<20)
	put(t, cache, 1, 2)
	path := func(n byte) string { return filepath.Join(cache.Dir(), jit.Key{n}.String()+".entry") }
	sound, err := os.ReadFile(path(1))
	require.NoError(t, err)
	other, err := os.ReadFile(path(2))
	require.NoError(t, err)
	damaged := [][]byte{other, append(bytes.Clone(sound), 0), make([]byte, len(sound)), make([]byte, 2<<20)}
	for i := 0; i < len(sound); i += 13 {
		flipped := bytes.Clone(sound)
		flipped[i] ^= 4
		damaged = append(damaged, flipped, sound[:i])
	}
	for _, data := range damaged {
		require.NoError(t, os.WriteFile(path(1), data, 0o600))
		assert.False(t, has(t, cache, 1))
	}
	put(t, cache, 1)
	assert.True(t, has(t, cache, 1))
}

func TestDiskCacheRemovesOnlyItsOwn(t *testing.T) {
	spared := []string{".purecuda-partial-new", strings.Repeat("0", 64), "notes.entry"}
	const abandoned = ".purecuda-partial-old"
	dir := writeFiles(t, map[string]string{abandoned: "x", spared[0]: "x", spared[1]: "x", spared[2]: "x"})
	old := time.Now().Add(-61 * time.Minute)
	for _, name := range []string{abandoned, spared[1], spared[2]} {
		require.NoError(t, os.Chtimes(filepath.Join(dir, name), old, old))
	}
	cache := newDiskCache(t, dir, 1500)
	put(t, cache, 1, 2)
	assert.NoFileExists(t, filepath.Join(dir, abandoned))
	assert.FileExists(t, filepath.Join(dir, spared[0]), "its writer may be at work")
	require.NoError(t, cache.Clear())
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	var names []string
	for _, file := range files {
		names = append(names, file.Name())
	}
	assert.Equal(t, spared[1:], names)
}

func TestProcessesShareADiskCache(t *testing.T) {
	const variable, maxBytes = "PURECUDA_TEST_CACHE", 4500
	if testenv.InChild(t) {
		cache := newDiskCache(t, os.Getenv(variable), maxBytes)
		for i := range 200 {
			n := byte(1 + (i*os.Getpid()+i/7)%8)
			if !has(t, cache, n) || i%3 == 0 {
				put(t, cache, n)
			}
			if i%50 == 0 {
				require.NoError(t, cache.Clear())
			}
		}
		return
	}
	dir := filepath.Join(t.TempDir(), "cache")
	outputs := map[*exec.Cmd]*strings.Builder{}
	for range 4 {
		cmd, output := testenv.Command(t, variable+"="+dir), new(strings.Builder)
		cmd.Stdout, cmd.Stderr, outputs[cmd] = output, output, output
		require.NoError(t, cmd.Start())
	}
	for cmd, output := range outputs {
		assert.NoError(t, cmd.Wait(), "%s", output)
	}
	cache := newDiskCache(t, dir, maxBytes)
	put(t, cache, 9)
	usage, err := cache.Usage()
	require.NoError(t, err)
	assert.LessOrEqual(t, usage.Bytes, int64(maxBytes))
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, files, usage.Entries, "no partial file is left")
}
