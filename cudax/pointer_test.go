package cudax

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
)

func TestLayoutsMatchC(t *testing.T) { generated.CheckLayouts(t) }

//go:noinline
func growStack(depth int) byte {
	var frame [1024]byte
	if depth > 0 {
		frame[depth] = growStack(depth - 1)
	}
	return frame[depth/2]
}

func TestHostAddressSurvivesAMovedStack(t *testing.T) {
	var local float64
	before := Host(&local).Void().Addr()
	growStack(1000)
	assert.Equal(t, uintptr(unsafe.Pointer(&local)), before)
}

func TestDeviceAddress(t *testing.T) {
	assert.EqualValues(t, 1<<40, Device[float32](1<<40).Void().Addr())
	assert.Zero(t, Pointer[Void]{}.Addr())
}
