// Package testenv gives tests their surroundings: the toolkits under .toolkit,
// a C compiler, child processes, and one vocabulary for skipping.
//
// The test runner sorts skips by the prefixes declared here, so a test skips
// only through this package.
package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Each skip message starts with one of these.
const (
	SkipNoGPU       = "no GPU: "
	SkipNoTool      = "missing tool: "
	SkipUnsupported = "not on this machine: "
	SkipShort       = "too long for -short"
)

// NoGPU skips a test that needs a GPU, or fails it under PURECUDA_REQUIRE_GPU=1.
func NoGPU(t testing.TB, cause error) {
	t.Helper()
	skipOrFail(t, "PURECUDA_REQUIRE_GPU", SkipNoGPU+cause.Error())
}

// Missing skips a test that needs a toolkit library, a header or a program, or
// fails it under PURECUDA_REQUIRE_TOOLKIT=1.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	skipOrFail(t, "PURECUDA_REQUIRE_TOOLKIT", SkipNoTool+fmt.Sprintf(format, args...))
}

// Unsupported skips a test for which the hardware is absent or the driver too old.
func Unsupported(t testing.TB, format string, args ...any) {
	t.Helper()
	t.Skip(SkipUnsupported + fmt.Sprintf(format, args...))
}

// Toolkits returns the sets that a test is to be repeated with: the first, or under
// PURECUDA_ALL_TOOLKITS=1 all of them.
func Toolkits(sets ...string) []string {
	if os.Getenv("PURECUDA_ALL_TOOLKITS") == "1" {
		return sets
	}
	return sets[:1]
}

// Size returns n, or with -short a tenth of it. CI gives that flag to its pass under the
// race detector, where large tests take ten times as long.
func Size(n int) int {
	if testing.Short() {
		return n / 10
	}
	return n
}

// Long skips, with -short, a test whose time goes to one goroutine or to a compiler, and
// which therefore has nothing to show the race detector.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip(SkipShort)
	}
}

func skipOrFail(t testing.TB, variable, message string) {
	t.Helper()
	if os.Getenv(variable) == "1" {
		t.Fatalf("%s (and %s=1)", message, variable)
	}
	t.Skip(message)
}

// Root returns the top folder of the checkout that the test runs in.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "scripts", "toolkit.sh")); err == nil {
			return dir
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			Missing(t, "this test runs only in a checkout")
		}
		dir = parent
	}
}

// Toolkit returns the conda prefix of a set that scripts/toolkit.sh installs,
// such as "13.2".
func Toolkit(t testing.TB, set string) string {
	t.Helper()
	dir := filepath.Join(Root(t), ".toolkit", set)
	if _, err := os.Stat(filepath.Join(dir, ".packages")); err != nil {
		Missing(t, "run scripts/toolkit.sh %s", set)
	}
	return dir
}

// Includes returns the -I flags for the CUDA 13.2 headers, nvvm.h and dlpack.h.
func Includes(t testing.TB) []string {
	t.Helper()
	root := Toolkit(t, "13.2")
	dirs, _ := filepath.Glob(filepath.Join(root, "targets", "*", "include"))
	dirs = append(dirs, filepath.Join(root, "nvvm", "include"), filepath.Join(root, "include"))
	for i, dir := range dirs {
		dirs[i] = "-I" + dir
	}
	return dirs
}
