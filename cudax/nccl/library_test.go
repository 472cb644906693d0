package nccl

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

func TestRealLibrary(t *testing.T) {
	if !testenv.Isolate(t,
		"PURECUDA_LIB_NCCL="+filepath.Join(testenv.Toolkit(t, "nccl"), "lib", "libnccl.so.2"),
		"LD_LIBRARY_PATH="+filepath.Join(testenv.Toolkit(t, "13.2"), "lib"), // for conda's libstdc++
	) {
		return
	}
	assert.Empty(t, generated.Missing(t))
	var version int32
	require.NoError(t, GetVersion(&version))
	assert.EqualValues(t, HeaderVersion, version)
	text, err := GetErrorString(Success)
	require.NoError(t, err)
	assert.Equal(t, "no error", text)
}

func TestInitializersMatchC(t *testing.T) {
	if !generated.StandIn(t, "NCCL", "ncclConfig_t config = NCCL_CONFIG_INITIALIZER;\nncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;\n") {
		return
	}
	library, err := loader.Open(loader.NCCL)
	require.NoError(t, err)
	config, err := library.Symbol("config")
	require.NoError(t, err)
	info, err := library.Symbol("info")
	require.NoError(t, err)
	assert.Equal(t, *(*Config)(ffi.Pointer(config)), NewConfig())
	assert.Equal(t, *(*SimInfo)(ffi.Pointer(info)), NewSimInfo())
}

func TestOlderLibrary(t *testing.T) {
	if !generated.StandIn(t, "NCCL", "ncclResult_t ncclGroupStart(void) { return ncclSuccess; }\n") {
		return
	}
	assert.NoError(t, GroupStart())
	assert.ErrorIs(t, AllToAll(0, 0, 0, Float32, 0, 0), errors.ErrUnsupported)
}
