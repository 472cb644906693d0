package ffi_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

type statusError struct {
	function string
	status   uint32
}

func (e *statusError) Error() string { return fmt.Sprint(e.function, ": ", e.status) }

var abi sharedLibrary

// library returns testdata/abi.c as a Library. Under an emulator there is no
// compiler, so PURECUDA_TEST_LIBS names a folder with the library ready built.
func library(t testing.TB) *ffi.Library {
	t.Helper()
	if abi == 0 {
		dir := os.Getenv("PURECUDA_TEST_LIBS")
		if dir == "" {
			dir = t.TempDir()
			testenv.CC(t, "-shared", "-fPIC", "-O2", "-pthread", "-o", filepath.Join(dir, "abi"+librarySuffix), "testdata/abi.c")
		}
		var err error
		abi, err = openLibrary(filepath.Join(dir, "abi"+librarySuffix))
		require.NoError(t, err)
	}
	return &ffi.Library{
		Name:     "test library",
		Open:     func() (ffi.Symbols, error) { return abi, nil },
		NewError: func(function string, status uint32) error { return &statusError{function, status} },
	}
}

func proc(t testing.TB, symbol string) *ffi.Proc {
	t.Helper()
	return &ffi.Proc{Lib: library(t), Name: symbol, Symbol: symbol}
}

func address(t testing.TB, symbol string) uintptr {
	t.Helper()
	addr, err := proc(t, symbol).Addr()
	require.NoError(t, err)
	return addr
}
