package layering

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// readmeProgram goes around the README's code.
const readmeProgram = `package readme

import (
	"context"

	"` + module + `compute/algo"
	"` + module + `compute/blas"
	"` + module + `core"
	"` + module + `core/jit"
)

func Search(ctx context.Context, m, n, k, dim int, queries, items []float32, ids []int32) error {
%s
	return err
}
`

// page returns a file of the checkout with Unix line ends.
func page(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), name))
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func TestTheREADMEsCodeCompiles(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(page(t, "README.md"), -1)
	require.Len(t, blocks, 2)
	program := filepath.Join(t.TempDir(), "readme.go")
	require.NoError(t, os.WriteFile(program, fmt.Appendf(nil, readmeProgram, blocks[0][1]+blocks[1][1]), 0o600))

	build := exec.CommandContext(t.Context(), testenv.Program(t, "go"), "build", program)
	build.Dir, build.Env = testenv.Root(t), append(os.Environ(), "CGO_ENABLED=0")
	out, err := build.CombinedOutput()
	assert.NoError(t, err, "%s", out)

	coretest.Compile(t, strings.Split(blocks[1][1], "`")[1], nil)
}

// The example is compiled, generated and run like any other.
func TestTheTutorialShowsItsExample(t *testing.T) {
	var shown []string
	for _, block := range regexp.MustCompile("(?s)`([\\w.]+)`:\n\n```\\w+\n(.*?)```").FindAllStringSubmatch(page(t, "docs/tutorial.md"), -1) {
		assert.Equal(t, page(t, "examples/tutorial/"+block[1]), block[2])
		shown = append(shown, block[1])
	}
	files, err := fs.Glob(os.DirFS(filepath.Join(testenv.Root(t), "examples", "tutorial")), "*")
	require.NoError(t, err)
	assert.ElementsMatch(t, files, append(shown, "distance_gen.go"))
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	root := testenv.Root(t)
	pages, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	require.NoError(t, err)
	link, code := regexp.MustCompile(`\]\(([^):#]+)[)#]`), regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	linked := map[string]bool{}
	for _, page := range append(pages, filepath.Join(root, "README.md"), filepath.Join(root, "CONTRIBUTING.md")) {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(string(text), ""), -1) {
			target := filepath.Join(filepath.Dir(page), match[1])
			_, err := os.Stat(target)
			assert.NoError(t, err, "a link in %s", page)
			linked[target] = linked[target] || strings.HasSuffix(page, "README.md")
		}
	}
	for _, page := range pages {
		assert.True(t, linked[page], "the README does not list %s", page)
	}
}
