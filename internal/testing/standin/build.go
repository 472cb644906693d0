package standin

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/testenv"
)

//go:embed driver
var sources embed.FS

// Build returns the path of the library for the Version and Without of opts. It
// is compiled once and kept under .toolkit, named by a hash of what went into it.
func Build(t testing.TB, opts Options) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		testenv.Unsupported(t, "the stand-in driver is written for Linux")
	}
	flags := append(testenv.Includes(t),
		"-shared", "-fPIC", "-pthread", "-g", "-std=gnu11", "-D_GNU_SOURCE", "-fvisibility=hidden",
		"-Wall", "-Wmissing-prototypes", "-Werror", "-Wno-unused-function", "-Wno-deprecated-declarations",
		"-Wl,-soname,libcuda.so.1", "-Wl,--no-undefined", fmt.Sprintf("-DSTANDIN_VERSION=%d", opts.version()))
	hidden := "{ local: " + strings.Join(append([]string{"nothing"}, opts.Without...), "; ") + "; };\n"

	files, err := fs.Glob(sources, "driver/*")
	require.NoError(t, err)
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%s %q %q", runtime.GOARCH, flags, hidden)
	for _, name := range files {
		text, err := sources.ReadFile(name)
		require.NoError(t, err)
		_, _ = fmt.Fprintf(hash, "%s %x", name, sha256.Sum256(text))
	}
	cache := filepath.Join(testenv.Root(t), ".toolkit", "standin")
	library := filepath.Join(cache, fmt.Sprintf("libcuda-%x.so", hash.Sum(nil)[:10]))
	if _, err := os.Stat(library); err == nil {
		return library
	}

	require.NoError(t, os.MkdirAll(cache, 0o755))
	work, err := os.MkdirTemp(cache, "build") //nolint:usetesting // the rename below must stay on one file system
	require.NoError(t, err)
	defer func() { _ = os.RemoveAll(work) }()
	require.NoError(t, os.CopyFS(work, sources))
	script, built := filepath.Join(work, "hidden.map"), filepath.Join(work, "libcuda.so")
	require.NoError(t, os.WriteFile(script, []byte(hidden), 0o644))
	for _, name := range files {
		if strings.HasSuffix(name, ".c") {
			flags = append(flags, filepath.Join(work, name))
		}
	}
	testenv.CC(t, append(flags, "-Wl,--version-script="+script, "-o", built)...)
	require.NoError(t, os.Rename(built, library))
	return library
}
