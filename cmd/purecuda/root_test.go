package main

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWrongUsage(t *testing.T) {
	for line, message := range map[string]string{
		"":               "give a command: ",
		"vers1on":        `unknown command "vers1on". Did you mean "version"?`,
		"frobnicate":     `unknown command "frobnicate"`,
		"help vers1on":   `unknown command "vers1on". Did you mean "version"?`,
		"version extra":  `"extra"`,
		"version --nope": "unknown flag: --nope",
		"--\x1b[2J":      `unknown flag: --\x1b[2J`,
		"completion":     "give a command: bash, fish, powershell, zsh",
		"completion csh": `unknown command "csh"`,
	} {
		o := purecuda(t, strings.Fields(line)...).requireExit(t, exitUsage)
		assert.Empty(t, o.stdout, line)
		assert.Contains(t, o.stderr, message)
		assert.Contains(t, o.stderr, `--help" for usage.`)
	}
}

func TestEveryCommandHasHelp(t *testing.T) {
	overview := purecuda(t, "--help").requireExit(t, exitOK).stdout
	for _, cmd := range newRootCommand().Commands() {
		if cmd.Hidden {
			assert.NotContains(t, overview, cmd.Name())
			continue
		}
		require.NotEmpty(t, cmd.Short, cmd.Name())
		assert.Contains(t, overview, cmd.Short)
		assert.Contains(t, purecuda(t, "help", cmd.Name()).requireExit(t, exitOK).stdout, cmd.UseLine())
	}
}

func TestCompletionScripts(t *testing.T) {
	for _, shell := range []string{"bash", "fish", "powershell", "zsh"} {
		assert.Contains(t, purecuda(t, "completion", shell).requireExit(t, exitOK).stdout, " __complete ")
	}
}

func TestUnwritableOutputIsAFailure(t *testing.T) {
	closed, err := os.Create(filepath.Join(t.TempDir(), "out"))
	require.NoError(t, err)
	require.NoError(t, closed.Close())
	var stderr strings.Builder
	assert.Equal(t, exitFailure, run(t.Context(), []string{"version"}, nil, closed, &stderr))
	assert.Contains(t, stderr.String(), os.ErrClosed.Error())
	assert.NotContains(t, stderr.String(), "usage")
}

func TestVersion(t *testing.T) {
	report := decodeReport[versionReport](t, purecuda(t, "version", "--json").requireExit(t, exitOK))
	assert.Equal(t, runtime.Version(), report.Go)
	assert.Equal(t, runtime.GOOS+"/"+runtime.GOARCH, report.Target)
	assert.NotEmpty(t, report.Version)
	assert.Equal(t, "purecuda "+report.Version+" "+report.Go+" "+report.Target+"\n", purecuda(t, "version").stdout)
}
