package jit_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core/jit"
	"github.com/purecuda/purecuda/internal/code/objfile"
)

// Launches rely on this count where the driver cannot give it.
func TestCubinsCountTheirParameters(t *testing.T) {
	long := strings.Repeat("k", 200)
	source := `struct Big { char b[20000]; };
		extern "C" __global__ void none() {}
		extern "C" __global__ void unused(float, float *, char) {}
		extern "C" __global__ void big(int *x, Big b) { *x = b.b[*x]; }
		extern "C" __global__ void ` + long + `(int) {}
		extern "C" __global__ void ` + long + `2(int, int) {}`
	onToolkits(t, []string{"12.9", "13.2"}, func(t *testing.T) {
		for _, o := range []jit.Options{{Arch: "sm_75"}, {Arch: "sm_90", Debug: true}, {Arch: "sm_120"}} {
			code, err := jit.Compile(t.Context(), source, &o)
			require.NoError(t, err)
			for kernel, want := range map[string]int{"none": 0, "unused": 3, "big": 2, long: 1, long + "2": 2} {
				count, ok := objfile.ParamCount(code.Bytes(), kernel)
				assert.True(t, ok, "%s for %s", kernel, o.Arch)
				assert.Equal(t, want, count, "%s for %s", kernel, o.Arch)
			}
		}
	})
}
