package standin

import (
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

// Build returns the path of the library for the Version and Without of opts. It and
// its object files are kept under .toolkit, named by a hash of what went into each.
func Build(t testing.TB, opts Options) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		testenv.Unsupported(t, "the stand-in driver is written for Linux")
	}
	names, err := fs.Glob(sources, "driver/*")
	require.NoError(t, err)
	var headers string
	files := map[string]string{}
	for _, name := range names {
		text, err := sources.ReadFile(name)
		require.NoError(t, err)
		if files[name] = string(text); strings.HasSuffix(name, ".h") {
			headers += files[name]
		}
	}

	link := []string{"-shared", "-pthread", "-Wl,-soname,libcuda.so.1", "-Wl,--no-undefined"}
	for _, name := range names {
		if !strings.HasSuffix(name, ".c") {
			continue
		}
		flags := append(testenv.Includes(t), "-c", "-fPIC", "-pthread", "-g1", "-std=gnu11", "-D_GNU_SOURCE", "-fvisibility=hidden",
			"-Wall", "-Wmissing-prototypes", "-Werror", "-Wno-unused-function", "-Wno-deprecated-declarations")
		if strings.Contains(files[name], "SINCE(") || strings.Contains(files[name], "STANDIN_VERSION") {
			flags = append(flags, fmt.Sprintf("-DSTANDIN_VERSION=%d", opts.version()))
		}
		link = append(link, testenv.Built(t, "%x.o", fmt.Sprint(flags, headers, files[name]), func(work, out string) {
			require.NoError(t, os.CopyFS(work, sources))
			testenv.CC(t, append(flags, filepath.Join(work, name), "-o", out)...)
		}))
	}
	hidden := "{ local: " + strings.Join(append([]string{"nothing"}, opts.Without...), "; ") + "; };\n"
	return testenv.Built(t, "libcuda-%x.so", fmt.Sprint(link, hidden), func(work, out string) {
		script := filepath.Join(work, "hidden.map")
		require.NoError(t, os.WriteFile(script, []byte(hidden), 0o644))
		testenv.CC(t, append(link, "-Wl,--version-script="+script, "-o", out)...)
	})
}
