package jit_test

import (
	"os"
	"os/signal"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestTheDriverIsNotStartedOnARestrictedThread(t *testing.T) {
	const variable = "PURECUDA_TEST_STARTS"
	if testenv.InChild(t) {
		compile(t, fill, jit.Options{})
		return
	}
	dir := t.TempDir()
	driver, starts := filepath.Join(dir, "libcuda.so.1"), filepath.Join(dir, "starts")
	testenv.CC(t, "-shared", "-fPIC", "-Wall", "-Werror", "-Wl,-soname,libcuda.so.1", "testdata/cuinit.c", "-o", driver)
	for lib, want := range map[string]string{driver: `^free\n$`, "none": `^$`} {
		require.NoError(t, os.WriteFile(starts, nil, 0o600))
		testenv.Isolate(t, "PURECUDA_TOOLKIT="+testenv.Toolkit(t, "12.9"), "PURECUDA_LIB_CUDA="+lib, "LD_LIBRARY_PATH="+dir, variable+"="+starts)
		got, err := os.ReadFile(starts)
		require.NoError(t, err)
		assert.Regexp(t, want, string(got))
	}
}

func TestSignalsSurviveCompiling(t *testing.T) {
	onToolkits(t, everyNVRTC, func(t *testing.T) {
		var finished atomic.Bool
		defer finished.Store(true)
		for range 2 {
			go func() { // a signal is fatal only if it lands on a goroutine's stack
				for !finished.Load() {
				}
			}()
		}
		received := make(chan os.Signal, 1)
		signal.Notify(received, syscall.SIGTERM, syscall.SIGINT)
		send := func(s syscall.Signal) {
			require.NoError(t, syscall.Kill(os.Getpid(), s))
			select {
			case got := <-received:
				require.Equal(t, s, got)
			case <-time.After(10 * time.Second):
				require.Fail(t, "the signal was lost")
			}
		}
		var before, after syscall.Rlimit
		require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_STACK, &before))

		compiled := make(chan error, 1)
		go func() {
			_, err := jit.Compile(t.Context(), fill, forSM90(jit.Options{}))
			compiled <- err
		}()
		for len(compiled) == 0 {
			send(syscall.SIGTERM)
			require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_STACK, &after))
			assert.Equal(t, before, after)
		}
		require.NoError(t, <-compiled)
		if backend, _ := jit.LinkBackend(); backend == jit.BackendNVJitLink {
			_, err := link(t, jit.LinkOptions{}, compile(t, addFiveIR, jit.Options{Language: jit.LanguageNVVM, Target: core.LTOIR}))
			require.NoError(t, err)
		}
		for range 100 {
			send(syscall.SIGTERM)
			send(syscall.SIGINT)
		}
	}, "GOMAXPROCS=4")
}
