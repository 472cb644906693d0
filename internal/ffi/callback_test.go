package ffi_test

import (
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/ffi"
)

var (
	jobs     ffi.Handles[func()]
	hostFunc = ffi.Trampoline[func(uintptr) uintptr]{Func: runJob}
)

func runJob(h ffi.Handle) uintptr {
	if job, ok := jobs.Take(h); ok {
		job()
	}
	return 0
}

func TestCallbackArgumentsAndResult(t *testing.T) {
	var got []any
	callback := ffi.Trampoline[func(a, b, c, d, e uintptr) uintptr]{Func: func(a, b, c, d, e uintptr) uintptr {
		got = []any{a, int32(b), ffi.GoString((*byte)(ffi.Pointer(c))), uint64(d), uint64(e)}
		return 5
	}}
	assert.Equal(t, &statusError{"call_with_five", 5}, proc(t, "call_with_five").Call1(callback.Addr()))
	assert.Equal(t, []any{uintptr(7), int32(-3), "text", uint64(1 << 40), uint64(1 << 50)}, got)
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestCallbacksFromCThreadsKeepMemoryFlat(t *testing.T) {
	const batches, each = 100, 1000
	p := proc(t, "call_from_thread")
	var calls atomic.Int64
	var before int64
	for batch := range batches {
		var last ffi.Handle
		for range each {
			last = jobs.Add(func() { calls.Add(1) })
		}
		require.NoError(t, p.Call3(hostFunc.Addr(), last-each+1, each))
		if batch == 0 {
			before = liveHeap()
		}
	}
	assert.EqualValues(t, batches*each, calls.Load())
	assert.Zero(t, jobs.Len())
	assert.Less(t, liveHeap()-before, int64(256<<10))
}

func TestTrampolineIsMadeOnce(t *testing.T) {
	first := hostFunc.Addr()
	for range 5000 { // more than a process can make
		require.Equal(t, first, hostFunc.Addr())
	}
}

func TestHandles(t *testing.T) {
	var table ffi.Handles[string]
	_, ok := table.Take(0)
	assert.False(t, ok)

	a := table.Add("a")
	assert.NotZero(t, a)
	v, ok := table.Get(a)
	assert.True(t, ok)
	assert.Equal(t, "a", v)
	v, _ = table.Take(a)
	assert.Equal(t, "a", v)

	table.Add("b")
	_, ok = table.Get(a)
	assert.False(t, ok, "a stale handle must not find a later value")
	assert.Equal(t, 1, table.Len())
}
