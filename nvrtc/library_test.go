package nvrtc

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/bindtest"
)

func TestRealLibrary(t *testing.T) {
	bindtest.EachToolkit(t, func(t *testing.T, set string) {
		var major, minor int32
		require.NoError(t, Version(&major, &minor))
		assert.Equal(t, set, fmt.Sprintf("%d.%d", major, minor))
		assert.Equal(t, map[string][]string{
			"12.9": {"nvrtcGetTileIRSize", "nvrtcGetTileIR"},
			"13.2": {"nvrtcGetNVVMSize", "nvrtcGetNVVM"},
		}[set], generated.Missing(t))

		var prog Program
		var lowered string
		require.NoError(t, CreateProgram(&prog, `#include "k.h"`, "", 1, []string{"template <int N> __global__ void k() {}"}, []string{"k.h"}))
		require.NoError(t, AddNameExpression(prog, "k<3>"))
		assert.ErrorIs(t, CompileProgram(prog, 1, []string{"--no-such-option"}), ErrInvalidOption)
		require.NoError(t, CompileProgram(prog, 1, []string{"-arch=compute_80"}))
		require.NoError(t, GetLoweredName(prog, "k<3>", &lowered))
		assert.Equal(t, "_Z1kILi3EEvv", lowered)
		assert.NoError(t, DestroyProgram(&prog))
	})
}
