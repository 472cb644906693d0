//go:build unix

package main

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func goTool(t *testing.T, args ...string) *exec.Cmd {
	return exec.CommandContext(t.Context(), testenv.Program(t, "go"), args...)
}

func sampleBundle(t *testing.T) bundle {
	dir := filepath.Join(t.TempDir(), "a bündle")
	for name, text := range map[string]string{
		"units":                        "test sample\nexample examples/good\nexample examples/bad\nexample examples/slow\nbroken unbuilt\n",
		"tree/sample/testdata/present": "",
		"tree/examples/good/example":   "#!/bin/sh\necho \"wrapped=$WRAPPED\"\n",
		"tree/examples/bad/example":    "#!/bin/sh\necho wrong result\nexit 3\n",
		"tree/examples/slow/example":   "#!/bin/sh\nsleep 600\n",
		"tree/unbuilt/broken":          "x.go:1: undefined: y\n",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o777))
	}
	for _, args := range [][]string{
		{"test", "-c", "-o", filepath.Join(dir, "tree/sample/test"), "./testdata/sample"},
		{"build", "-o", filepath.Join(dir, "bin/test2json"), "cmd/test2json"},
	} {
		out, err := goTool(t, args...).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	return bundle{dir: dir, timeout: 2 * time.Second, parallel: 4, env: append(os.Environ(), "PURECUDA_REQUIRE_GPU=1")}
}

func report(t *testing.T, b bundle, args ...string) (string, error) {
	units, err := b.units(args)
	require.NoError(t, err)
	var out bytes.Buffer
	results := &tally{out: &out, log: io.Discard, verbose: b.wrap != nil}
	b.runAll(t.Context(), units, results)
	err = results.finish()
	return out.String(), err
}

func TestBundle(t *testing.T) {
	b := sampleBundle(t)

	t.Run("carries on after crashes and hangs", func(t *testing.T) {
		out, err := report(t, b)
		assert.ErrorIs(t, err, errFailed)
		for _, want := range []string{
			"FAIL sample TestSubtests/bad\n", "wrong sum",
			"FAIL sample TestPanics\n", "panic: out of range",
			"FAIL sample TestExits\n",
			"FAIL sample TestHangs\n", "test timed out",
			"FAIL sample TestGPU\n",
			"SKIP sample TestNeedsTwoCards: not on this machine: one card\n",
			"FAIL examples/bad\n    wrong result\n    exit status 3\n",
			"FAIL examples/slow\n    killed after 2s\n",
			"FAIL unbuilt\n", "undefined: y",
		} {
			assert.Contains(t, out, want)
		}
		assert.NotContains(t, out, "quiet success")
		assert.True(t, strings.HasSuffix(out, "\n6 passed, 8 failed, 1 skipped\n"), out)
	})

	t.Run("filters", func(t *testing.T) {
		b := b
		b.skip = "bad|slow|Panics"
		out, err := report(t, b, "./sample:TestPa", "examples/...")
		assert.NoError(t, err)
		assert.Equal(t, "3 passed, 0 failed, 0 skipped\n", out)

		_, err = report(t, b, "sample:NoSuchTest")
		assert.EqualError(t, err, "no test ran")
		_, err = b.units([]string{"exampl"})
		assert.ErrorContains(t, err, `nothing in the bundle matches "exampl"`)
	})

	t.Run("fails a binary whose tests all passed", func(t *testing.T) {
		b := b
		b.env = []string{"SAMPLE_LEAK=1"}
		out, err := report(t, b, "sample:TestLast")
		assert.ErrorIs(t, err, errFailed)
		assert.Contains(t, out, "a buffer leaked")
		assert.Contains(t, out, "1 passed, 1 failed, 0 skipped")
	})

	t.Run("wraps examples", func(t *testing.T) {
		b := b
		b.wrap = []string{"env", "WRAPPED=yes"}
		out, err := report(t, b, "examples/good")
		assert.NoError(t, err)
		assert.Contains(t, out, "wrapped=yes")
	})
}

func TestCountGoTest(t *testing.T) {
	t.Setenv("PURECUDA_REQUIRE_GPU", "")
	events, _ := goTool(t, "test", "-json", "-run=Passes|Subtests|GPU|TwoCards", "./testdata/sample", "./testdata/absent").Output()
	var out bytes.Buffer
	results := &tally{out: &out, log: io.Discard}
	require.NoError(t, countGoTest(bytes.NewReader(events), results))
	assert.ErrorIs(t, results.finish(), errFailed)
	assert.Contains(t, out.String(), "directory not found")
	assert.True(t, strings.HasSuffix(out.String(), "\n1 tests were skipped for want of a GPU.\n2 passed, 2 failed, 2 skipped\n"), out.String())
}

func TestTrimKeepsBothEnds(t *testing.T) {
	got := trim("first\n" + strings.Repeat(strings.Repeat("é", 500)+"\n", 1000) + "last\n")
	assert.True(t, strings.HasPrefix(got, "    first\n") && strings.HasSuffix(got, "    last\n"), got)
	assert.Contains(t, got, "(970 more lines in the log)")
	assert.Less(t, len(got), 8000)
}
