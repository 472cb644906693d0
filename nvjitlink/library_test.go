package nvjitlink

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/bindtest"
)

func TestRealLibrary(t *testing.T) {
	bindtest.EachToolkit(t, func(t *testing.T, _ string) {
		assert.Empty(t, generated.Missing(t))

		ptx := []byte(".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }\n\x00")
		var link Handle
		var size uint64
		require.NoError(t, Create(&link, 1, []string{"-arch=sm_80"}))
		require.NoError(t, AddData(link, InputPTX, unsafe.Pointer(&ptx[0]), uint64(len(ptx)), ""))
		require.NoError(t, Complete(link))
		require.NoError(t, GetLinkedCubinSize(link, &size))
		cubin := make([]byte, size)
		require.NoError(t, GetLinkedCubin(link, unsafe.Pointer(&cubin[0])))
		assert.Equal(t, "\x7fELF", string(cubin[:4]))
		assert.NoError(t, Destroy(&link))
	})
}
