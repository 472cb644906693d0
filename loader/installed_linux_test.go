package loader

import (
	"errors"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// Each of these libraries, wherever the machine has it, loads with its
// dependencies and reports the version that the search gave it.
func TestGPUInstalledLibrariesAnswer(t *testing.T) {
	if _, err := Find(KindLibrary, CUDA); err != nil {
		testenv.NoGPU(t, err)
	}
	for name, symbol := range map[Name]string{
		"cublas": "cublasGetProperty", "cusolver": "cusolverGetProperty", "cudnn": "cudnnGetProperty", "nccl": "ncclGetVersion",
	} {
		t.Run(string(name), func(t *testing.T) {
			t.Parallel()
			if !testenv.Isolate(t) {
				return
			}
			lib, err := Open(name)
			if errors.Is(err, ErrNotFound) {
				testenv.Unsupported(t, "%s is not installed", name)
			}
			require.NoError(t, err)
			t.Logf("%+v", lib.Location())
			address, err := lib.Symbol(symbol)
			require.NoError(t, err)

			var major, minor int32
			if name == "nccl" {
				var getVersion func(*int32) int32
				purego.RegisterFunc(&getVersion, address)
				require.Zero(t, getVersion(&major))
				major, minor = major/10000, major/100%100
			} else {
				var getProperty func(int32, *int32) int32
				purego.RegisterFunc(&getProperty, address)
				require.Zero(t, getProperty(0, &major))
				require.Zero(t, getProperty(1, &minor))
			}
			assert.Positive(t, major)
			assert.True(t, sameRelease(lib.Location().Version, Version{Major: int(major), Minor: int(minor)}), "it says %d.%d", major, minor)
		})
	}
}
