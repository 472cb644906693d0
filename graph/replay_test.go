package graph_test

import (
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/graph"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/hostfn"
	"github.com/purecuda/purecuda/internal/testing/gputest"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

// These C functions add to nativeSum their argument, and the byte that it points to.
var (
	nativeSum   atomic.Int64
	addArgument = ffi.Trampoline[func(uintptr) uintptr]{Func: func(data uintptr) uintptr {
		nativeSum.Add(int64(data))
		return 0
	}}
	addPointee = ffi.Trampoline[func(uintptr) uintptr]{Func: func(data uintptr) uintptr {
		nativeSum.Add(int64(*(*byte)(ffi.Pointer(data))))
		return 0
	}}
)

func checkCallbacksOnEveryLaunch(r *rig) {
	t, byValue := r.t, cuda.HostFn(addArgument.Addr())
	registered := hostfn.Pending()
	nativeSum.Store(0)
	var calls atomic.Int32
	g := r.capture(func(*graph.Builder) error {
		return errors.Join(
			r.stream.Callback(func() { calls.Add(1) }),
			r.stream.Callback(core.BindNative(cuda.HostFn(addPointee.Addr()), []byte{1})),
			r.stream.Callback(core.BindNative(byValue, uintptr(10))))
	})
	node := must(g.AddCallback(graph.CallbackParams{Native: byValue, Data: 100}))(t)
	assert.Equal(t, graph.CallbackParams{Native: byValue, Data: 100}, must(node.Params())(t))
	exec := r.instantiate(g)
	require.NoError(t, g.Close())

	for range 10 {
		runtime.GC()
		r.launch(exec, 10)
	}
	assert.EqualValues(t, 100, calls.Load())
	assert.EqualValues(t, 100*111, nativeSum.Load())

	require.NoError(t, exec.Close())
	gputest.Sync(t, r.stream)
	assert.Eventually(t, func() bool { return hostfn.Pending() <= registered }, 10*time.Second, time.Millisecond, "the closures are let go")
}

func TestCallbacksRunOnEveryLaunch(t *testing.T) {
	if r, _ := onStandin(t, standin.Options{}); r != nil {
		checkCallbacksOnEveryLaunch(r)
	}
}

func TestGPUCallbacksRunOnEveryLaunch(t *testing.T) { checkCallbacksOnEveryLaunch(onGPU(t)) }
