package core_test

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// rig is the stand-in driver with its first device and a stream on that.
type rig struct {
	*standin.Driver
	t      *testing.T
	dev    *core.Device
	stream *core.Stream
}

// onStandIn runs test in a child process whose driver is the stand-in.
func onStandIn(t *testing.T, opts standin.Options, test func(*rig)) {
	t.Helper()
	d := standin.Start(t, opts)
	if d == nil {
		return
	}
	r := &rig{Driver: d, t: t}
	r.dev = r.device(0)
	r.stream = r.newStream(r.dev)
	test(r)
}

// standInPTX has the kernels nop() and scale(float, float *, int), and a variable.
var standInPTX = standin.PTX(standin.Entry("nop"), standin.Entry("scale", 4, 8, 4), standin.Global("table", 16))

func (r *rig) device(ordinal int) *core.Device {
	r.t.Helper()
	dev, err := core.GetDevice(ordinal)
	require.NoError(r.t, err)
	return dev
}

// streamMaker is a device or a context.
type streamMaker interface {
	NewStream(*core.StreamOptions) (*core.Stream, error)
}

func (r *rig) newStream(in streamMaker) *core.Stream {
	r.t.Helper()
	return coretest.Keep(in.NewStream(nil))(r.t)
}

func (r *rig) context(dev *core.Device) *core.Context {
	r.t.Helper()
	return coretest.Keep(dev.Context())(r.t)
}

func (r *rig) code(ptx []byte) *core.ObjectCode {
	r.t.Helper()
	code, err := core.NewObjectCode(ptx)
	require.NoError(r.t, err)
	return code
}

func (r *rig) library() *core.Library {
	r.t.Helper()
	return coretest.Keep(core.Load(r.code(standInPTX)))(r.t)
}

func (r *rig) kernel(name string) *core.Kernel {
	r.t.Helper()
	return coretest.Keep(r.library().Kernel(name))(r.t)
}

func (r *rig) floats(n int) *core.Buffer[float32] {
	r.t.Helper()
	return coretest.Keep(core.Alloc[float32](r.stream, n))(r.t)
}

// greenGroups returns 16 of the first device's multiprocessors.
func (r *rig) greenGroups() []core.SMs {
	r.t.Helper()
	all, err := r.dev.SMs()
	require.NoError(r.t, err)
	parts, _, err := all.Split(core.SMGroup{Count: 16})
	require.NoError(r.t, err)
	return parts
}

func (r *rig) green() *core.Context {
	r.t.Helper()
	return coretest.Keep(r.dev.NewGreenContext(r.greenGroups(), nil))(r.t)
}

// foreignContext returns a context that core did not make.
func (r *rig) foreignContext() (handle cuda.Context) {
	r.t.Helper()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	require.NoError(r.t, errors.Join(cuda.CtxCreateV2(&handle, 0, 0), cuda.CtxPopCurrent(nil)))
	return handle
}

// handleOf is Handle for the stand-in's controls, which add no work to the stream.
func handleOf(s *core.Stream) cuda.Stream { return cuda.Stream(bridge.HandleOf(s).Value) }

// stall gives a stream work that is not done until resume is called or the test ends.
func (r *rig) stall(s *core.Stream) (resume func()) {
	r.t.Helper()
	handle := handleOf(s)
	r.Pause(handle)
	require.NoError(r.t, s.Callback(func() {}))
	resume = sync.OnceFunc(func() { r.Resume(handle) })
	r.t.Cleanup(resume)
	return resume
}

func (r *rig) eventually(condition func() bool, what string) {
	r.t.Helper()
	require.Eventually(r.t, condition, 30*time.Second, time.Millisecond, what)
}

// inBackground returns a channel for the result of fn.
func inBackground(fn func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- fn() }()
	return done
}

// stillWaiting checks that none of the channels has a result once the waiters have blocked.
func (r *rig) stillWaiting(channels ...<-chan error) {
	r.t.Helper()
	testenv.AwaitBlocked(r.t)
	for i, done := range channels {
		select {
		case err := <-done:
			require.Failf(r.t, "a wait ended early", "wait %d gave %v", i, err)
		default:
		}
	}
}

// countingOwner is an owner that counts how often it is closed.
type countingOwner struct{ atomic.Int32 }

func (c *countingOwner) Close() error {
	c.Add(1)
	return nil
}

func closeEach(closers ...io.Closer) (err error) {
	for _, closer := range closers {
		err = errors.Join(err, closer.Close())
	}
	return err
}

// exercise does a little of everything on a stream, and checks the data.
func (r *rig) exercise(s *core.Stream, scale *core.Kernel) {
	t := r.t
	t.Helper()
	x := coretest.Keep(core.Upload(s, []float32{1, 2, 3}))(t)
	y := coretest.Keep(x.Clone(s))(t)
	last, err := y.Slice(2, 3)
	require.NoError(t, err)
	timed := &core.EventOptions{Timing: true}
	start, end := coretest.Keep(s.Context().NewEvent(timed))(t), coretest.Keep(s.Context().NewEvent(timed))(t)
	var called atomic.Bool
	require.NoError(t, errors.Join(
		s.Record(start),
		last.Fill(s, 7),
		scale.Launch(s, oneThread, float32(2), y, int32(3)),
		s.Callback(func() { called.Store(true) }),
		s.Record(end),
		r.stream.Wait(end),
		r.stream.WaitStream(s),
		end.Sync(t.Context()),
		<-s.Done(),
		s.Context().Sync(t.Context()),
	))
	assert.True(t, called.Load())
	elapsed, err := end.Since(start)
	require.NoError(t, err)
	assert.Positive(t, elapsed)
	assert.Equal(t, []float32{1, 2, 7}, coretest.Download(t, s, y))
	assert.Equal(t, core.Placement{Kind: core.DeviceMemory, Device: s.Device()}, y.Placement())
	launches := r.Launches()
	assert.Equal(t, s.Device().Ordinal(), launches[len(launches)-1].Device)
	require.NoError(t, closeEach(x, y, start, end))
}

func TestStandInOnlyKnownAttributesAreAskedFor(t *testing.T) {
	for version, newest := range map[int]int{12040: 134, 12080: 143, 13000: 147, 13020: 148} {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			onStandIn(t, standin.Options{Version: version, Devices: 2}, func(r *rig) {
				_, err := r.device(1).Properties()
				require.NoError(t, err)
				highest := 0
				for _, call := range r.Calls("cuDeviceGetAttribute") {
					var attribute int
					_, err := fmt.Sscanf(call.Detail, "attribute=%d", &attribute)
					require.NoError(t, err)
					highest = max(highest, attribute)
				}
				assert.Equal(t, newest, highest)
			})
		})
	}
}

func TestStandInDriverVersions(t *testing.T) {
	for _, version := range []int{12040, 12080, 13000, 13020} {
		for _, needContext := range []bool{false, true} {
			t.Run(fmt.Sprintf("%d,NeedContext=%v", version, needContext), func(t *testing.T) {
				onStandIn(t, standin.Options{Version: version, NeedContext: needContext, Devices: 2}, func(r *rig) {
					scale := r.kernel("scale")
					r.exercise(r.stream, scale)
					r.exercise(r.newStream(r.device(1)), scale)

					s, err := r.green().NewStream(nil)
					if version < 12050 {
						assert.ErrorIs(t, err, errors.ErrUnsupported)
						assert.ErrorContains(t, err, "12.5")
					} else {
						r.exercise(coretest.Keep(s, err)(t), scale)
					}

					all, err := r.dev.SMs()
					require.NoError(t, err)
					assert.Equal(t, 8, all.MinGroup())
					_, _, splitErr := all.Split(core.SMGroup{Count: 8}, core.SMGroup{Count: 16})
					_, queueErr := r.dev.Workqueues()
					for _, err := range []error{splitErr, queueErr} {
						if version < 13010 {
							assert.ErrorIs(t, err, errors.ErrUnsupported)
							assert.ErrorContains(t, err, "13.1")
						} else {
							assert.NoError(t, err)
						}
					}
				})
			})
		}
	}
}
