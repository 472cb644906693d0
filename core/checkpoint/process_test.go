package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/checkpoint"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/apitest"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/standin/nvmlstandin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
	"github.com/purecuda/purecuda/loader"
)

// imaginary is above Linux's largest process ID, so only the stand-in knows it.
const imaginary = 5000000

func process(t *testing.T, pid int) *checkpoint.Process {
	t.Helper()
	p, err := checkpoint.NewProcess(pid)
	require.NoError(t, err)
	return p
}

func assertState(t *testing.T, p *checkpoint.Process, want checkpoint.State) {
	t.Helper()
	state, err := p.State()
	assert.NoError(t, err)
	assert.Equal(t, want.String(), state.String())
}

// everyCall returns the error of each of p's calls.
func everyCall(p *checkpoint.Process) []error {
	_, stateErr := p.State()
	_, threadErr := p.RestoreThreadID()
	return []error{stateErr, threadErr, p.Lock(context.Background()), p.Checkpoint(), p.Restore(nil), p.Unlock()}
}

func lastDetail(d *standin.Driver, function string) string {
	calls := d.Calls(function)
	return calls[len(calls)-1].Detail
}

func TestCycle(t *testing.T) {
	d := standin.Start(t, standin.Options{Version: 12080})
	if d == nil {
		return
	}
	p := process(t, imaginary)
	assertState(t, p, checkpoint.Running)
	thread, err := p.RestoreThreadID()
	assert.NoError(t, err)
	assert.Equal(t, p.PID()+3, thread)

	err = p.Checkpoint()
	assert.ErrorIs(t, err, cuda.ErrIllegalState)
	assert.ErrorContains(t, err, "cannot checkpoint process 5000000: it is running, not locked")

	require.NoError(t, p.Lock(t.Context()))
	assertState(t, p, checkpoint.Locked)
	require.NoError(t, p.Checkpoint())
	assertState(t, p, checkpoint.Checkpointed)
	assert.ErrorContains(t, p.Unlock(), "it is checkpointed, not locked")

	err = p.Restore(checkpoint.Mapping{{1}: {2}})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, "CUDA 13.0")
	assert.NotContains(t, err.Error(), "lacks checkpointing")

	require.NoError(t, p.Restore(checkpoint.Mapping{}))
	assertState(t, p, checkpoint.Locked)
	require.NoError(t, p.Unlock())
	assertState(t, p, checkpoint.Running)
	assert.Equal(t, 1, d.Count("cuInit"))
	assert.Zero(t, d.Count("cuDevicePrimaryCtxRetain"))
}

func TestLockTimeout(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	p := process(t, imaginary)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, p.Lock(ended), context.Canceled)
	assert.Empty(t, d.Calls())

	timeoutFor := func(ctx context.Context) (milliseconds int64) {
		require.NoError(t, p.Lock(ctx))
		_, err := fmt.Sscanf(lastDetail(d, "cuCheckpointProcessLock"), "pid=5000000 timeout=%d", &milliseconds)
		require.NoError(t, errors.Join(err, p.Unlock()))
		return milliseconds
	}
	assert.Zero(t, timeoutFor(t.Context()))
	for timeout, want := range map[time.Duration]int64{time.Hour: 3600e3, math.MaxInt64: math.MaxUint32} {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		assert.InDelta(t, want, timeoutFor(ctx), 60e3)
		cancel()
	}
	d.Fail("cuCheckpointProcessLock", cuda.ErrNotReady)
	err := p.Lock(t.Context())
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, "still busy")
}

// slowDeadline runs a function when it is asked for its deadline, which Lock does
// just before it calls the driver.
type slowDeadline struct {
	context.Context
	first func()
}

func (s slowDeadline) Deadline() (time.Time, bool) {
	s.first()
	return s.Context.Deadline()
}

func TestACancelledLockIsUndone(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	p, returned := process(t, imaginary), make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	err := p.Lock(slowDeadline{ctx, func() { cancel(); <-returned }})
	close(returned)
	assert.ErrorIs(t, err, context.Canceled)
	require.Eventually(t, func() bool {
		state, _ := p.State()
		return d.Count("cuCheckpointProcessUnlock") == 1 && state == checkpoint.Running
	}, time.Minute, time.Millisecond)
}

func TestDriverWithoutCheckpoints(t *testing.T) {
	check := func(t *testing.T, err error) {
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, "the driver lacks checkpointing")
	}
	t.Run("old", func(t *testing.T) {
		if standin.Start(t, standin.Options{Version: 12040}) == nil {
			return
		}
		for _, err := range everyCall(process(t, imaginary)) {
			check(t, err)
			assert.ErrorContains(t, err, "12.8")
		}
	})
	t.Run("refusing", func(t *testing.T) {
		d := standin.Start(t, standin.Options{})
		if d == nil {
			return
		}
		for _, status := range []cuda.Result{cuda.ErrNotSupported, cuda.ErrNotFound} {
			d.Fail("cuCheckpointProcessLock", status)
			check(t, process(t, imaginary).Lock(t.Context()))
		}
	})
	t.Run("absent", func(t *testing.T) {
		if !testenv.Isolate(t, "PURECUDA_LIB_CUDA=none") {
			return
		}
		want := map[bool]error{true: loader.ErrNotFound, false: errors.ErrUnsupported}[runtime.GOOS == "linux"]
		for _, err := range everyCall(process(t, imaginary)) {
			assert.ErrorIs(t, err, want)
		}
	})
}

func TestWhichProcessIsNotInitialized(t *testing.T) {
	d := standin.Start(t, standin.Options{})
	if d == nil {
		return
	}
	p := process(t, math.MaxInt32)
	d.Fail("cuInit", cuda.ErrSystemDriverMismatch)
	assert.ErrorIs(t, p.Lock(t.Context()), cuda.ErrSystemDriverMismatch)
	for _, err := range everyCall(p) {
		assert.ErrorIs(t, err, cuda.ErrNotInitialized)
		assert.ErrorContains(t, err, "has not initialized CUDA")
	}
}

func TestMappingIsCheckedFirst(t *testing.T) {
	opts := standin.Options{}
	if !nvmlstandin.Isolate(t, &nvmlstandin.Options{Env: []string{"PURECUDA_LIB_CUDA=" + standin.Build(t, opts)}}) {
		return
	}
	d := standin.Attach(t, opts)
	gpu := func(last string) core.UUID {
		id, err := core.ParseUUID("a0a1a2a3a4a5a6a7a8a9aaabacadae" + last)
		require.NoError(t, err)
		return id
	}
	a, b, c, foreign := gpu("01"), gpu("02"), gpu("f0"), gpu("77")
	p := process(t, imaginary)
	require.NoError(t, p.Lock(t.Context()))
	require.NoError(t, p.Checkpoint())

	for message, mapping := range map[string]checkpoint.Mapping{
		"zero UUID in 00000000":           {{}: a},
		"to 00000000":                     {a: {}},
		"sends both":                      {a: b, b: b, c: c},
		"not a GPU of this machine":       {a: foreign, b: b, c: c},
		"leaves out [" + c.String() + "]": {a: b, b: a},
	} {
		err := p.Restore(mapping)
		assert.ErrorIs(t, err, cuda.ErrInvalidValue)
		assert.ErrorContains(t, err, message)
	}
	assert.Zero(t, d.Count("cuCheckpointProcessRestore"))

	for want, mapping := range map[string]checkpoint.Mapping{
		"01>02 02>01 f0>f0": {a: b, b: a, c: c},
		"77>01":             {foreign: a}, // from another machine
	} {
		require.NoError(t, p.Restore(mapping))
		assert.Equal(t, "pid=5000000 "+want, lastDetail(d, "cuCheckpointProcessRestore"))
		require.NoError(t, p.Checkpoint())
	}
	assert.NoError(t, process(t, os.Getpid()).Restore(checkpoint.Mapping{a: foreign}), "NVML is not asked for the caller itself")
}

func TestMappingWithoutNVML(t *testing.T) {
	d := standin.Start(t, standin.Options{Env: []string{"PURECUDA_LIB_NVML=none"}})
	if d == nil {
		return
	}
	p := process(t, imaginary)
	require.NoError(t, errors.Join(p.Lock(t.Context()), p.Checkpoint(), p.Restore(checkpoint.Mapping{{15: 1}: {15: 2}})))
	assert.Equal(t, "pid=5000000 01>02", lastDetail(d, "cuCheckpointProcessRestore"))
}

func TestBadProcesses(t *testing.T) {
	for _, pid := range []int{0, -1, 1<<32 + 1} {
		_, err := checkpoint.NewProcess(pid)
		assert.ErrorIs(t, err, cuda.ErrInvalidValue, pid)
	}
	apitest.Check[checkpoint.Process](t, nil, apitest.Options{})
	assert.ErrorIs(t, new(checkpoint.Process).Unlock(), core.ErrClosed)
}

func TestStateNames(t *testing.T) {
	none, err := (*checkpoint.Process)(nil).State()
	assert.Error(t, err)
	assert.NotContains(t, []checkpoint.State{checkpoint.Running, checkpoint.Failed}, none)
	assert.Equal(t, "failed", checkpoint.Failed.String())
	assert.Equal(t, "unknown (9)", checkpoint.State(9).String())
}
