package nvvm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/testing/bindtest"
)

func TestRealLibrary(t *testing.T) {
	bindtest.EachToolkit(t, func(t *testing.T, set string) {
		assert.Equal(t, map[string][]string{"12.9": {"nvvmLLVMVersion"}}[set], generated.Missing(t))

		ir := []byte("not IR")
		var prog Program
		var size uint64
		require.NoError(t, CreateProgram(&prog))
		require.NoError(t, AddModuleToProgram(prog, &ir[0], uint64(len(ir)), "named.ll"))
		assert.ErrorIs(t, CompileProgram(prog, 0, nil), ErrCompilation)
		require.NoError(t, GetProgramLogSize(prog, &size))
		log := make([]byte, size)
		require.NoError(t, GetProgramLog(prog, &log[0]))
		assert.Contains(t, ffi.BufferString(log), "named.ll")
		assert.NoError(t, DestroyProgram(&prog))
	})
}
