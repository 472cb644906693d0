package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const childVariable = "PURECUDA_TEST_CHILD"

// InChild reports whether this process was started by [Command] for t.
func InChild(t testing.TB) bool {
	return os.Getenv(childVariable) == t.Name()
}

// Command returns a command that runs only the test t in a new process, with
// env (NAME=value) added to the environment.
func Command(t testing.TB, env ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	parts := strings.Split(t.Name(), "/")
	for i, part := range parts {
		parts[i] = "^" + regexp.QuoteMeta(part) + "$"
	}
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.timeout=5m", "-test.run="+strings.Join(parts, "/"), fmt.Sprint("-test.short=", testing.Short()))
	cmd.Env = append(append(os.Environ(), childVariable+"="+t.Name()), env...)
	return cmd
}

var skipLine = regexp.MustCompile(`(?m)(` + SkipNoGPU + `|` + SkipNoTool + `|` + SkipUnsupported + `).*$`)

// Isolate runs the rest of a test in a process of its own, since a library
// cannot be unloaded nor a faulted context revived. It reports true in the
// child, which goes on with the test. In the parent it waits for the child,
// takes on its outcome and reports false.
//
//	if !testenv.Isolate(t, "PURECUDA_TOOLKIT="+root) {
//		return
//	}
func Isolate(t *testing.T, env ...string) bool {
	t.Helper()
	if InChild(t) {
		return true
	}
	out, err := Command(t, env...).CombinedOutput()
	switch text := string(out); {
	case err == nil && strings.Contains(text, "--- SKIP: "+t.Name()+" "):
		t.Skip(skipLine.FindString(text))
	case err != nil || !strings.Contains(text, "--- PASS: "+t.Name()+" "):
		t.Fatalf("child process: %v\n%s", err, indent(text))
	case testing.Verbose():
		t.Log(indent(text))
	}
	return false
}

// indent keeps a child's result lines from being read as the parent's.
func indent(text string) string {
	return "| " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n| ")
}
