package layering

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/testenv"
)

const module = "github.com/purecuda/purecuda/"

// layers lists the folders from the top down. Imports never point up.
var layers = [][]string{
	{"cmd", "examples", "tools", "test"},
	{"compute"},
	{"graph", "core/coretest"},
	{"core/jit"},
	{"core/memory"},
	{"core/tensor"},
	{"core/texture", "core/glinterop"},
	{"core/system", "core/checkpoint", "core/profile"},
	{"core"},
	{"cuda", "nvrtc", "nvjitlink", "nvvm", "nvml", "cudax"},
	{"loader"},
	{"internal"},
}

func within(name string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return name == root || strings.HasPrefix(name, root+"/") })
}

// layer returns the place of a folder in layers, or -1.
func layer(dir string) int {
	if within(dir, "core") && strings.Count(dir, "/") > 0 && !within(dir, "core/internal") {
		return slices.IndexFunc(layers, func(roots []string) bool { return roots[0] != "core" && within(dir, roots...) })
	}
	return slices.IndexFunc(layers, func(roots []string) bool { return within(dir, roots...) })
}

// supportsTests reports whether a package exists only for tests to import.
func supportsTests(dir string) bool {
	return within(dir, "internal/testing", "test") || strings.HasSuffix(dir, "test")
}

// objection says why file may not import a package, or returns "".
func objection(file, imported string) string {
	dir := path.Dir(file)
	forTests := strings.HasSuffix(file, "_test.go") || supportsTests(dir)
	target, ours := strings.CutPrefix(imported, module)
	first, _, _ := strings.Cut(imported, "/")
	switch {
	case imported == "C" || imported == "runtime/cgo":
		return "nothing may need cgo"
	case forTests && (ours || within(imported, "testing", "github.com/stretchr/testify", "pgregory.net/rapid")):
	case layer(dir) < 0 && !forTests:
		return "its folder is in no layer"
	case within(dir, "examples") && within(target, "internal/testing/headless", "internal/testing/python"):
	case (ours && supportsTests(target) || within(imported, "testing")) && !within(dir, "tools"):
		return "that package is only for tests"
	case ours && layer(target) < layer(dir):
		return "imports must point down"
	case ours, !strings.Contains(first, "."):
	case within(imported, "github.com/ebitengine/purego", "golang.org/x/sys"):
	case within(dir, "cmd") && within(imported, "github.com/spf13/cobra", "github.com/spf13/pflag", "github.com/ianlancetaylor/demangle"):
	case within(dir, "core/profile") && imported == "github.com/google/pprof/profile":
	default:
		return "that dependency is not allowed here"
	}
	return ""
}

func TestImports(t *testing.T) {
	root := os.DirFS(testenv.Root(t))
	var seen []string
	require.NoError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() {
			_, noModule := fs.Stat(root, path.Join(name, "go.mod"))
			if noModule == nil || entry.Name() == "testdata" || strings.ContainsAny(entry.Name()[:1], "._") {
				return fs.SkipDir
			}
		}
		if path.Ext(name) != ".go" {
			return nil
		}
		source, err := fs.ReadFile(root, name)
		require.NoError(t, err)
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		require.NoError(t, err)
		for _, spec := range file.Imports {
			imported := strings.Trim(spec.Path.Value, "\"`")
			if why := objection(name, imported); why != "" {
				t.Errorf("%s imports %s: %s", name, imported, why)
			}
		}
		seen = append(seen, path.Dir(name))
		return nil
	}))
	assert.Subset(t, seen, []string{"core", "cuda", "loader", "internal/ffi"})
}

func TestObjection(t *testing.T) {
	for _, c := range []struct{ file, imported, want string }{
		{"graph/a.go", module + "core/jit", ""},
		{"core/a.go", "golang.org/x/sys/unix", ""},
		{"core/a_test.go", module + "core/jit", ""},
		{"internal/testing/gputest/a.go", module + "core", ""},
		{"cmd/purecuda/a.go", "github.com/spf13/cobra", ""},
		{"core/a.go", module + "core/jit", "imports must point down"},
		{"core/tensor/a.go", module + "core/memory", "imports must point down"},
		{"internal/life/a.go", module + "cuda", "imports must point down"},
		{"core/a.go", module + "internal/testing/standin", "that package is only for tests"},
		{"core/profile/a.go", "github.com/google/pprof/profile", ""},
		{"core/a.go", "github.com/google/pprof/profile", "that dependency is not allowed here"},
		{"core/a.go", "testing", "that package is only for tests"},
		{"core/a.go", "github.com/spf13/cobra", "that dependency is not allowed here"},
		{"core/a.go", "github.com/stretchr/testify/assert", "that dependency is not allowed here"},
		{"core/a_test.go", "github.com/go-gl/gl", "that dependency is not allowed here"},
		{"core/a_test.go", "C", "nothing may need cgo"},
		{"core/extra/a.go", "fmt", "its folder is in no layer"},
	} {
		assert.Equal(t, c.want, objection(c.file, c.imported), "%s imports %s", c.file, c.imported)
	}
}
