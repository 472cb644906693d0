package streams

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func faultNamesKernels(r *rig) {
	coretest.ExpectFault()
	x, event := must(core.Upload(r.a, []uint32{0}))(r.t), must(r.dev.NewEvent(nil))(r.t)
	g := must(graph.Capture(r.a, func(*graph.Builder) error { return r.mix(r.a, x, x, 0) }, nil))(r.t)
	exec := must(g.Instantiate(nil))(r.t)
	flags := r.upload(r.a, 1, 1, 0, 0)
	r.ok(r.kernels["meet"].Launch(r.a, one, flags, int32(0)))
	r.sync(r.a)

	resume := r.pause(r.a)
	r.ok(r.kernels["crash"].Launch(r.a, one, time.Millisecond))
	if r.fake != nil {
		r.fake.Fault(cuda.Stream(bridge.HandleOf(r.a).Value), cuda.ErrIllegalAddress)
	}
	r.ok(r.b.WaitStream(r.a), r.kernels["spin"].Launch(r.b, one, int64(0)), exec.Launch(r.a), r.kernels["spin"].Launch(r.a, one, int64(0)), r.a.Record(event))
	resume()

	for i, err := range []error{
		event.Sync(r.t.Context()), r.kernels["say"].Launch(r.b, one, int32(1)), r.a.Sync(r.t.Context()), <-r.b.Done(),
		x.CopyToHost(r.a, []uint32{0}), second(core.Alloc[byte](r.a, 1)), second(r.dev.NewStream(nil)), r.dev.Sync(r.t.Context()),
	} {
		var fault *core.FaultError
		require.ErrorAs(r.t, err, &fault, i)
		assert.Equal(r.t, []string{"crash", "spin", "a graph of (mix)"}, fault.Kernels, i)
		assert.ErrorIs(r.t, err, core.ErrContextLost, i)
		assert.ErrorIs(r.t, err, cuda.ErrIllegalAddress, i)
		assert.ErrorContains(r.t, err, "oldest first: crash, spin", i)
		assert.NotContains(r.t, err.Error(), "say", i)
	}
	closers := []io.Closer{exec, g, x, flags, event, r.lib, r.a, r.b}
	for _, kernel := range r.kernels {
		closers = append(closers, kernel)
	}
	for _, closer := range closers {
		if err := closer.Close(); err != nil {
			assert.ErrorIs(r.t, err, core.ErrContextLost)
		}
	}
}

func TestStandInAFaultNamesItsKernels(t *testing.T) {
	onStandIn(t, standin.Options{}, faultNamesKernels)
}
func TestGPUAFaultNamesItsKernels(t *testing.T) { aloneOnGPU(t, faultNamesKernels) }

func TestStandInAFaultFreesNothingUnderAnotherDevice(t *testing.T) {
	onStandIn(t, standin.Options{Devices: 2, Env: []string{gputest.MayLeak}}, func(r *rig) {
		far := must(must(core.GetDevice(1))(t).NewStream(nil))(t)
		x := must(core.AllocFrom[uint32](r.a, memory.Pinned(), 2))(t)
		resume, resumeFar := r.pause(r.b), r.pause(far)
		r.fake.Fault(cuda.Stream(bridge.HandleOf(far).Value), cuda.ErrIllegalAddress)
		r.ok(r.slice(x, 0, 1).Fill(r.b, 1), r.slice(x, 1, 2).Fill(far, 1))
		resumeFar()
		r.returns(func() { assert.ErrorIs(t, x.Close(), core.ErrContextLost) }, func() {
			testenv.AwaitBlocked(t)
			assert.Zero(t, r.fake.Count("cuMemFreeHost"))
			resume()
		})
		assert.Equal(t, 1, r.fake.Count("cuMemFreeHost"))
	})
}

// waits are the ways to find that a stream's work is done.
func (r *rig) waits(s *core.Stream) []func() {
	x, event := r.upload(s, 0), coretest.Keep(r.dev.NewEvent(nil))(r.t)
	return []func(){
		func() { r.sync(s) },
		func() { r.read(s, x) },
		func() { r.ok(<-s.Done()) },
		func() { r.eventually(func() bool { return must(s.Query())(r.t) }, "the stream is idle") },
		func() { r.ok(s.Record(event), event.Sync(r.t.Context())) },
		func() { r.ok(r.dev.Sync(r.t.Context())) },
	}
}

func TestGPUAWaitDeliversPrintf(t *testing.T) {
	coretest.Device(t)
	if !testenv.InChild(t) {
		out, err := testenv.Command(t).Output()
		require.NoError(t, err, "%s", out)
		var want []string
		for i := range 12 {
			want = append(want, fmt.Sprint("kernel ", i), fmt.Sprint("waited ", i))
		}
		assert.Equal(t, want, regexp.MustCompile(`(kernel|waited) \d+`).FindAllString(string(out), -1))
		return
	}
	onGPU(t, func(r *rig) {
		i := int32(0)
		for _, s := range []*core.Stream{r.a, coretest.Keep(r.dev.NewStream(&core.StreamOptions{BlockingSync: true}))(t)} {
			for _, wait := range r.waits(s) {
				r.ok(r.kernels["say"].Launch(s, one, i))
				wait()
				fmt.Println("waited", i)
				i++
			}
		}
	})
}

// The driver prints only in a call that waits, and not in one that asks.
func TestStandInEveryWaitSynchronizes(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		for i, wait := range r.waits(r.a) {
			r.ok(r.kernels["say"].Launch(r.a, one, int32(i)))
			r.fake.Forget()
			wait()
			assert.Len(t, r.fake.Calls("cuEventSynchronize", "cuStreamSynchronize"), 1, i)
		}
	})
}

func TestStandInAFaultOutlastsItsStream(t *testing.T) {
	for _, closeFirst := range []bool{false, true} {
		t.Run(fmt.Sprint("closeFirst=", closeFirst), func(t *testing.T) {
			onStandIn(t, standin.Options{Devices: 2, Env: []string{gputest.MayLeak}}, func(r *rig) {
				far := must(must(core.GetDevice(1))(t).NewStream(nil))(t)
				x := must(core.AllocFrom[uint32](r.a, memory.Pinned(), 2))(t)
				good, bad := r.slice(x, 0, 1), r.slice(x, 1, 2)
				r.ok(good.Fill(far, 1), far.Sync(t.Context()))
				resume := r.pause(far)
				r.fake.Fault(cuda.Stream(bridge.HandleOf(far).Value), cuda.ErrIllegalAddress)
				r.ok(bad.Fill(far, 1))
				if !closeFirst {
					resume()
				}
				_ = far.Close()
				resume()
				r.eventually(func() bool {
					return !slices.ContainsFunc(r.fake.Live("Event"), func(h standin.Handle) bool { return h.Device == 1 })
				}, "the stream's events are destroyed")

				for _, err := range []error{second(bad.Host()), bad.CopyToHost(r.a, []uint32{0})} {
					assert.ErrorAs(t, err, new(*core.FaultError))
					assert.ErrorIs(t, err, cuda.ErrIllegalAddress)
				}
				assert.Equal(t, []uint32{1}, must(good.Host())(t))
				r.returns(func() { _ = x.Close() })
				assert.Equal(t, 1, r.fake.Count("cuMemFreeHost"))
			})
		})
	}
}
