package layering

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/testenv"
)

const readmeImports = `package main

import (
	"context"
	"fmt"
	"log"

	"` + module + `core"
	"` + module + `core/jit"
)

`

func TestTheREADMEsProgramCompiles(t *testing.T) {
	root := testenv.Root(t)
	readme, err := os.ReadFile(filepath.Join(root, "README.md"))
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```go\r?\n(.*?)\n```").FindAllSubmatch(readme, -1)
	require.Len(t, blocks, 1)
	program := filepath.Join(t.TempDir(), "main.go")
	require.NoError(t, os.WriteFile(program, append([]byte(readmeImports), blocks[0][1]...), 0o600))

	vet := exec.CommandContext(t.Context(), testenv.Program(t, "go"), "vet", program)
	vet.Dir = root
	out, err := vet.CombinedOutput()
	assert.NoError(t, err, "%s", out)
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
