package testenv

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// building keeps parallel tests from compiling the same files.
var building sync.Mutex

// Built returns the path of the file that inputs determine, whose name is format with
// their hash. If there is none yet, build makes it as out, in the empty folder work.
func Built(t testing.TB, format, inputs string, build func(work, out string)) string {
	t.Helper()
	building.Lock()
	defer building.Unlock()
	hash := sha256.Sum256([]byte(runtime.GOARCH + inputs))
	cache := filepath.Join(Root(t), ".toolkit", "standin")
	path := filepath.Join(cache, fmt.Sprintf(format, hash[:10]))
	if _, err := os.Stat(path); err == nil {
		return path
	}
	require.NoError(t, os.MkdirAll(cache, 0o755))
	work, err := os.MkdirTemp(cache, "build") //nolint:usetesting // the rename below must stay on one file system
	require.NoError(t, err)
	defer func() { _ = os.RemoveAll(work) }()
	build(work, filepath.Join(work, "out"))
	require.NoError(t, os.Rename(filepath.Join(work, "out"), path))
	return path
}
