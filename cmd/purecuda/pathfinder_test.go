package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

type pathfinderAnswer struct {
	Version    string
	Names      map[loader.Kind][]loader.Name
	Path, Miss string
}

// askPathfinder starts a process for each question, since what pathfinder has
// loaded decides its later answers.
func askPathfinder(t *testing.T, args ...string) (answer pathfinderAnswer) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, testenv.Program(t, "python3"), append([]string{filepath.Join("testdata", "ask_pathfinder.py")}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil && args == nil && strings.Contains(stderr.String(), "ModuleNotFoundError") {
		testenv.Missing(t, "python3 has no cuda-pathfinder")
	}
	require.NoError(t, err, stderr.String())
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	require.NoError(t, json.Unmarshal([]byte(lines[len(lines)-1]), &answer), "%s", out)
	return answer
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// Wherever pathfinder finds something, find must choose the same file, or have
// seen that file and passed it over by a rule. Mere order is no such rule.
func TestGPUFindAgreesWithPathfinder(t *testing.T) {
	if _, err := loader.Find(loader.KindLibrary, loader.CUDA); err != nil {
		testenv.NoGPU(t, err)
	}
	catalogue := askPathfinder(t)
	t.Logf("cuda-pathfinder %s", catalogue.Version)
	noOverride := invocation{env: []string{"PURECUDA_TOOLKIT="}}
	parts := decodeReport[findReport](t, noOverride.run(t, "find", "--explain", "--json")).Parts

	for kind, names := range catalogue.Names {
		for _, name := range names {
			if !slices.Contains(loader.Names(kind), name) {
				parts = append(parts, part{partID: partID{kind, name}, Problem: "not in the catalogue"})
			}
		}
	}
	require.NotEmpty(t, askPathfinder(t, "library", "cuda").Path, "pathfinder must at least find the driver")
	for _, p := range parts {
		t.Run(string(p.Kind)+"_"+string(p.Name), func(t *testing.T) {
			t.Parallel()
			theirs := askPathfinder(t, string(p.Kind), string(p.Name))
			switch {
			case theirs.Path == "" && p.Path == "":
				t.Logf("neither: %s", p.partID)
			case theirs.Path == "":
				t.Logf("only ours: %s: %s (pathfinder: %s)", p.partID, p.Path, theirs.Miss)
			case sameFile(theirs.Path, p.Path):
				t.Logf("same: %s: %s", p.partID, p.Path)
			default:
				rule := ruleAgainst(p, theirs.Path)
				t.Logf("different: %s: ours %q, pathfinder's %q: %s", p.partID, p.Path, theirs.Path, rule)
				assert.NotEmpty(t, rule, "no rule explains the difference: %+v", p)
			}
		})
	}
}

// ruleAgainst returns the reason why a search preferred something to path, or "".
func ruleAgainst(p part, path string) string {
	theirs := slices.IndexFunc(p.Candidates, func(c candidate) bool { return c.Verdict != loader.Absent && sameFile(c.Path, path) })
	ours := slices.IndexFunc(p.Candidates, func(c candidate) bool { return c.Verdict == loader.Chosen })
	switch {
	case theirs < 0:
	case p.Candidates[theirs].Reason != "later in the search order":
		return "pathfinder's is " + string(p.Candidates[theirs].Verdict) + ": " + p.Candidates[theirs].Reason
	case strings.HasPrefix(p.Candidates[ours].Reason, "in the same installation as "):
		return "ours is " + p.Candidates[ours].Reason
	}
	return ""
}
