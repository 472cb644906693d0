package graph_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// The driver supplies the functions that set a condition and launch a graph, so
// kernels that declare them need no linking.
func TestGraphKernelsCompileAlone(t *testing.T) {
	testenv.Long(t)
	if !testenv.Isolate(t, "PURECUDA_TOOLKIT="+testenv.Toolkit(t, "13.2")) {
		return
	}
	for source, function := range map[string]string{kernelSource: "cudaGraphSetConditional", launcherSource: "cudaGraphLaunch", censusSource: "census"} {
		assert.Contains(t, string(must(jit.Compile(t.Context(), source, &jit.Options{Arch: "sm_90"}))(t).Bytes()), function)
	}
}
