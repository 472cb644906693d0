//go:build linux

package cthread

import (
	"path/filepath"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func onThread(t *testing.T, fn func()) {
	done := make(chan struct{})
	require.NoError(t, Go(func() {
		defer close(done)
		fn()
	}))
	<-done
}

func TestCGetsTheWholeStack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "deep.so")
	testenv.CC(t, "-shared", "-fPIC", "-O0", "testdata/deep.c", "-o", path)
	lib, err := purego.Dlopen(path, purego.RTLD_NOW)
	require.NoError(t, err)
	descend, err := purego.Dlsym(lib, "descend")
	require.NoError(t, err)
	const kibibytes = StackSize >> 10 * 3 / 4
	onThread(t, func() {
		depth, err := ffi.Call(descend, kibibytes)
		assert.NoError(t, err)
		assert.EqualValues(t, kibibytes, depth)
	})
}

func TestHandlersAreKept(t *testing.T) {
	ignore := &action{1} // SIG_IGN
	current := func(signal unix.Signal) (a action) {
		sigaction(signal, nil, &a)
		return a
	}
	for name, keep := range map[string]func(func()){"KeepSignals": KeepSignals, "restoreAfter": restoreAfter} {
		for _, signal := range kept {
			before := current(signal)
			require.NotZero(t, before)
			onThread(t, func() { keep(func() { sigaction(signal, ignore, nil) }) })
			assert.Equal(t, before, current(signal), "%s, %v", name, signal)
		}
	}

	before := current(unix.SIGUSR2)
	onThread(t, func() { KeepSignals(func() { sigaction(unix.SIGUSR2, ignore, nil) }) })
	assert.Equal(t, *ignore, current(unix.SIGUSR2), "other signals are the caller's business")
	sigaction(unix.SIGUSR2, &before, nil)
}
