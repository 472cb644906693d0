package core_test

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

const exitingLine = "exiting with work queued"

// exitWithWorkQueued closes a context ahead of what was made in it, and ends the
// process while the work that busy submits is pending.
func exitWithWorkQueued(t *testing.T, busy func(*core.Stream, *core.Buffer[int32]), lastCheck func()) {
	dev := coretest.Device(t)
	all, err := dev.SMs()
	require.NoError(t, err)
	green := coretest.Keep(dev.NewGreenContext([]core.SMs{all}, nil))(t)
	stream := coretest.Keep(green.NewStream(nil))(t)
	x := coretest.Keep(core.Alloc[int32](stream, 1))(t)
	busy(stream, x)
	var finished atomic.Bool
	require.NoError(t, errors.Join(stream.Callback(func() { finished.Store(true) }), closeEach(green, stream, x, x)))
	runtime.GC()
	lastCheck()
	require.False(t, finished.Load(), "closing waited for the work")
	fmt.Println(exitingLine)
	os.Exit(0)
}

func assertExitsCleanly(t *testing.T, env ...string) {
	t.Helper()
	out, err := testenv.Command(t, env...).CombinedOutput()
	assert.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), exitingLine)
}

func TestStandInExitWithWorkQueued(t *testing.T) {
	if !testenv.InChild(t) {
		assertExitsCleanly(t, "PURECUDA_LIB_CUDA="+standin.Build(t, standin.Options{}))
		return
	}
	d := standin.Attach(t, standin.Options{})
	exitWithWorkQueued(t, func(stream *core.Stream, x *core.Buffer[int32]) {
		d.Pause(stream.Handle())
		require.NoError(t, x.Fill(stream, 1))
	}, func() { require.Empty(t, d.Violations()) })
}

func TestGPUExitWithWorkQueued(t *testing.T) {
	gputest.NeedDriver(t, 12, 5)
	if !testenv.InChild(t) {
		assertExitsCleanly(t)
		return
	}
	late := gpuKernel(t, "late")
	exitWithWorkQueued(t, func(stream *core.Stream, x *core.Buffer[int32]) {
		require.NoError(t, late.Launch(stream, oneThread, x, int32(1), 3*time.Second))
	}, func() {})
}
