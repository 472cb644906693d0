package testenv

import (
	"cmp"
	"os"
	"os/exec"
	"testing"
)

// CC runs the C compiler ($CC, or gcc) with args and fails the test if it fails.
func CC(t testing.TB, args ...string) {
	t.Helper()
	cc := Program(t, cmp.Or(os.Getenv("CC"), "gcc"))
	if out, err := exec.CommandContext(t.Context(), cc, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %q: %v\n%s", cc, args, err, out)
	}
}

// Program returns the path of a program on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "%s is not on PATH", name)
	}
	return path
}
