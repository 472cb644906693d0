package nvml

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/bindtest"
)

func TestEachProcessListHasItsOwnElement(t *testing.T) {
	if !bindtest.StandIn(t, "NVML", "testdata/old.c") {
		return
	}
	count, v1, v2 := uint32(2), make([]ProcessInfoV1, 4), make([]ProcessInfo, 4)
	assert.ErrorIs(t, DeviceGetComputeRunningProcesses(0, &count, &v2[0]), errors.ErrUnsupported)
	assert.ErrorIs(t, DeviceGetComputeRunningProcessesV2(0, &count, &v2[0]), ErrInsufficientSize)
	require.NoError(t, DeviceGetComputeRunningProcessesV2(0, &count, &v2[0]))
	require.NoError(t, DeviceGetComputeRunningProcessesV1(0, &count, &v1[0]))
	assert.Equal(t, []ProcessInfoV1{{PID: 102, UsedGPUMemory: 16}, {}}, v1[2:])
	assert.Equal(t, []ProcessInfo{{PID: 102, UsedGPUMemory: 24}, {}}, v2[2:])
}

func TestVersionIsFilledInOnlyWhenZero(t *testing.T) {
	if !bindtest.StandIn(t, "NVML", "testdata/old.c") {
		return
	}
	var memory MemoryV2
	require.NoError(t, DeviceGetMemoryInfoV2(0, &memory))
	assert.EqualValues(t, 80, memory.Total)

	err := DeviceGetMemoryInfoV2(0, &MemoryV2{Version: 2})
	assert.ErrorIs(t, err, ErrArgumentVersionMismatch)
	assert.ErrorContains(t, err, "revision of the struct")
}

func TestStatusesMatchStandardErrors(t *testing.T) {
	assert.ErrorIs(t, newError("f", uint32(ErrNotSupported)), errors.ErrUnsupported)
	assert.ErrorIs(t, newError("f", uint32(ErrNoPermission)), fs.ErrPermission)
	assert.NotErrorIs(t, newError("f", uint32(ErrGPUIsLost)), errors.ErrUnsupported)
}
