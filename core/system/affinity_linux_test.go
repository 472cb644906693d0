package system_test

import (
	"errors"
	"io"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/purecuda/purecuda/internal/testing/standin/nvmlstandin"
)

func TestWithCPUAffinity(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	affinity := func() *unix.CPUSet {
		var set unix.CPUSet
		require.NoError(t, unix.SchedGetaffinity(0, &set))
		return &set
	}
	before := affinity()
	d := device(t, nvmlstandin.Workstation)

	assert.Equal(t, io.EOF, d.WithCPUAffinity(func() error {
		assert.Equal(t, 1, affinity().Count())
		return io.EOF
	}))
	assert.Equal(t, before, affinity())
	assert.Panics(t, func() { _ = d.WithCPUAffinity(func() error { panic("from the caller") }) })
	assert.Equal(t, before, affinity())

	assert.ErrorContains(t, d.WithCPUAffinity(nil), "needs a function")
	assert.ErrorIs(t, device(t, nvmlstandin.Integrated).WithCPUAffinity(func() error { return io.EOF }), errors.ErrUnsupported)
}
