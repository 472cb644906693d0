package standin

import (
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/hostfn"
	"github.com/purecuda/purecuda/internal/life"
)

// enter makes a device's primary context current for the rest of the test.
func enter(t *testing.T, device cuda.Device) (ctx cuda.Context) {
	t.Helper()
	runtime.LockOSThread()
	require.NoError(t, cuda.Init(0))
	require.NoError(t, cuda.DevicePrimaryCtxRetain(&ctx, device))
	require.NoError(t, cuda.CtxPushCurrent(ctx))
	t.Cleanup(func() { assert.NoError(t, cuda.CtxPopCurrent(nil)) })
	return ctx
}

func newStream(t *testing.T, flags uint32) (s cuda.Stream) {
	t.Helper()
	require.NoError(t, cuda.StreamCreate(&s, flags))
	return s
}

func alloc(t *testing.T, size uint64) (p cuda.DevicePtr) {
	t.Helper()
	require.NoError(t, cuda.MemAlloc(&p, size))
	return p
}

func hostFunc(s cuda.Stream, fn func()) error {
	return cuda.LaunchHostFunc(s, cuda.HostFn(hostfn.Entry()), hostfn.Once(fn, nil))
}

func load(t *testing.T, ptx []byte) (lib cuda.Library) {
	t.Helper()
	require.NoError(t, cuda.LibraryLoadData(&lib, cString(string(ptx)), nil, nil, 0, nil, nil, 0))
	return lib
}

func TestOldDriverLacksNewerExports(t *testing.T) {
	d := Start(t, Options{Version: 12040, Devices: 3, Without: []string{"cuMemAllocAsync"}})
	if d == nil {
		return
	}
	var version, count int32
	require.ErrorIs(t, cuda.DeviceGetCount(&count), cuda.ErrNotInitialized)
	enter(t, 0)
	require.NoError(t, errors.Join(cuda.DriverGetVersion(&version), cuda.DeviceGetCount(&count)))
	assert.Equal(t, []int32{12040, 3}, []int32{version, count})
	assert.ErrorIs(t, cuda.GreenCtxStreamCreate(nil, 0, 0, 0), errors.ErrUnsupported)
	assert.ErrorIs(t, cuda.MemAllocAsync(nil, 1, 0), errors.ErrUnsupported)

	var first, last cuda.UUID
	require.NoError(t, errors.Join(cuda.DeviceGetUUID(&first, 0), cuda.DeviceGetUUID(&last, 2)))
	assert.NotEqual(t, first, last)
}

func TestLogAndHandles(t *testing.T) {
	d := Start(t, Options{Devices: 2, Memory: 100})
	if d == nil {
		return
	}
	ctx := enter(t, 1)
	d.Forget()
	p := alloc(t, 64)
	assert.Equal(t, []Call{{"cuMemAlloc_v2", ctx, 1, "size=64"}}, d.Calls())
	assert.Equal(t, []Handle{{Kind: "Memory", Value: uint64(p), MadeBy: "cuMemAlloc_v2", Device: 1, Size: 64}}, d.Live())
	assert.ErrorIs(t, cuda.MemAlloc(new(cuda.DevicePtr), 64), cuda.ErrOutOfMemory)
	require.NoError(t, cuda.MemFree(p))
	assert.Empty(t, d.Live())
	assert.Equal(t, []int{2, 2, 0, 3}, []int{d.Count("cuMemAlloc"), d.Count("cuMemAlloc_v2"), d.Count("cuMem"), d.Count("")})
}

func TestViolations(t *testing.T) {
	d := Start(t, Options{Devices: 2})
	if d == nil {
		return
	}
	runtime.LockOSThread()
	require.NoError(t, cuda.Init(0))
	var contexts [2]cuda.Context
	for i := range contexts {
		require.NoError(t, cuda.DevicePrimaryCtxRetain(&contexts[i], cuda.Device(i)))
	}
	require.NoError(t, cuda.CtxPushCurrent(contexts[1]))
	var event cuda.Event
	require.NoError(t, cuda.EventCreate(&event, 0))
	require.NoError(t, cuda.CtxSetCurrent(contexts[0]))
	s, gone, p, freed := newStream(t, 1), newStream(t, 1), alloc(t, 8), alloc(t, 8)
	require.NoError(t, errors.Join(cuda.StreamDestroy(gone), cuda.MemFree(freed)))
	assert.Equal(t, []string{"a context was left on a thread's stack"}, d.Violations())
	require.NoError(t, cuda.CtxPopCurrent(nil))

	for want, misuse := range map[string]func() error{
		"stale Stream":                     func() error { return cuda.StreamQuery(gone) },
		"has kind Event; want kind Stream": func() error { return cuda.StreamQuery(cuda.Stream(event)) },
		"is not a handle":                  func() error { return cuda.EventQuery(0) },
		"stale address":                    func() error { return cuda.MemsetD8Async(freed, 0, 1, s) },
		"run past":                         func() error { return cuda.MemsetD8Async(p+1, 0, 8, s) },
		"not the start":                    func() error { return cuda.MemFreeAsync(p+1, s) },
		"cuStreamCreate: no context":       func() error { return cuda.StreamCreate(new(cuda.Stream), 0) },
		"cuStreamQuery: no context":        func() error { return cuda.StreamQuery(0) },
		"different contexts":               func() error { return cuda.EventRecord(event, s) },
		"stack is empty":                   func() error { return cuda.CtxPopCurrent(nil) },
		"from a host callback": func() error {
			result := make(chan error, 1)
			require.NoError(t, hostFunc(s, func() { result <- cuda.StreamQuery(s) }))
			return <-result
		},
	} {
		assert.Error(t, misuse(), want)
		if found := d.Violations(); assert.Len(t, found, 1, want) {
			assert.Contains(t, found[0], want)
		}
	}
}

func TestFreeBeforeWorkHasRunIsAViolation(t *testing.T) {
	d := Start(t, Options{})
	if d == nil {
		return
	}
	enter(t, 0)
	user, other, p := newStream(t, 1), newStream(t, 1), alloc(t, 8)
	d.Pause(user)
	require.NoError(t, errors.Join(cuda.MemsetD8Async(p, 1, 8, user), cuda.MemFreeAsync(p, other)))
	d.Resume(user)
	assert.Contains(t, d.Text("violations"), "cuMemsetD8Async reached the memory")
}

func TestStreamsKeepOrder(t *testing.T) {
	d := Start(t, Options{})
	if d == nil {
		return
	}
	enter(t, 0)
	first, second, p := newStream(t, 0), newStream(t, 1), alloc(t, 8)
	var event cuda.Event
	require.NoError(t, cuda.EventCreate(&event, 0))
	d.Pause(first)
	data := []byte("abcdefgh")
	require.NoError(t, errors.Join(
		cuda.MemcpyHtoDAsync(p, unsafe.Pointer(&data[0]), 8, first),
		cuda.MemsetD8Async(p, 'L', 2, 0), // the legacy stream waits for a blocking one
		cuda.EventRecord(event, 0),
		cuda.StreamWaitEvent(second, event, 0),
		cuda.MemsetD2D8Async(p+1, 4, '-', 1, 2, second)))
	clear(data)
	assert.ErrorIs(t, cuda.StreamQuery(second), cuda.ErrNotReady)
	assert.Equal(t, "\xcd\xcd", string(d.Read(p, 2)))

	time.AfterFunc(time.Millisecond, func() { d.Resume(first) })
	require.NoError(t, cuda.MemcpyDtoHAsync(unsafe.Pointer(&data[0]), p, 8, second))
	assert.Equal(t, "L-cde-gh", string(data))
	assert.Zero(t, d.Pending())
}

func TestLatency(t *testing.T) {
	d := Start(t, Options{Latency: time.Hour})
	if d == nil {
		return
	}
	enter(t, 0)
	slow, quick, p := newStream(t, 1), newStream(t, 1), alloc(t, 2)
	require.NoError(t, cuda.MemsetD8Async(p, 1, 1, slow))
	d.SetLatency(time.Millisecond)
	require.NoError(t, errors.Join(cuda.MemsetD8Async(p+1, 2, 1, quick), cuda.StreamSynchronize(quick)))
	assert.Equal(t, []byte{0xcd, 2}, d.Read(p, 2))
}

func TestFaultIsStickyAndDropsWork(t *testing.T) {
	d := Start(t, Options{})
	if d == nil {
		return
	}
	enter(t, 0)
	s, bystander := newStream(t, 1), newStream(t, 1)
	d.Pause(s)
	d.Pause(bystander)
	d.Fault(s, cuda.ErrIllegalAddress)
	require.NoError(t, hostFunc(bystander, func() { t.Error("a host function ran after the fault") }))
	d.Resume(s)
	assert.Zero(t, d.Pending())
	assert.ErrorIs(t, cuda.StreamSynchronize(bystander), cuda.ErrIllegalAddress)
	assert.ErrorIs(t, cuda.StreamDestroy(s), cuda.ErrIllegalAddress)
	assert.Len(t, d.Live("Stream"), 1)
}

func TestLibrariesAndLaunches(t *testing.T) {
	d := Start(t, Options{})
	if d == nil {
		return
	}
	enter(t, 0)
	lib := load(t, PTX(Global("table", 24), `// .entry commented(
.extern .func (.param .b32 result) vprintf(.param .b64 format);
.const .align 4 .f32 weights[2][3] = {0f3F800000};
.visible .entry mixed(
	.param .u8 a,
	.param .u64 .ptr .global .align 1 b,
	.param .align 2 .b8 c[6]
)
.maxntid 16, 2, 1
{
	ld.global.u32 %r1, [%rd1];
}`))
	var size uint64
	for name, want := range map[string]uint64{"table": 24, "weights": 24} {
		require.NoError(t, cuda.LibraryGetGlobal(nil, &size, lib, name))
		assert.Equal(t, want, size, name)
	}
	var k cuda.Kernel
	require.ErrorIs(t, cuda.LibraryGetKernel(&k, lib, "commented"), cuda.ErrNotFound)
	require.NoError(t, cuda.LibraryGetKernel(&k, lib, "mixed"))
	var layout string
	for offset, i := uint64(0), uint64(0); cuda.KernelGetParamInfo(k, i, &offset, &size) == nil; i++ {
		layout += fmt.Sprintf("%d+%d ", offset, size)
	}
	assert.Equal(t, "0+1 8+8 16+6 ", layout)

	args := []unsafe.Pointer{cString("a"), cString("bbbbbbbb"), cString("cccccc")}
	require.ErrorIs(t, cuda.LaunchKernel(cuda.Function(k), 1, 1, 1, 33, 1, 1, 0, 0, &args[0], nil), cuda.ErrInvalidValue)
	require.NoError(t, cuda.LaunchKernel(cuda.Function(k), 5, 6, 7, 4, 3, 2, 9, 0, &args[0], nil))
	assert.Equal(t, []Launch{{
		Kernel: "mixed", Grid: [3]int{5, 6, 7}, Block: [3]int{4, 3, 2}, SharedMemory: 9,
		Attributes: map[cuda.LaunchAttributeID][3]int{}, Args: []Bytes{Bytes("a"), Bytes("bbbbbbbb"), Bytes("cccccc")},
	}}, d.Launches())

	require.NoError(t, cuda.LibraryUnload(lib))
	assert.Error(t, cuda.KernelGetParamInfo(k, 0, &size, nil))
	assert.Contains(t, d.Text("violations"), "stale Kernel")
}

func TestSweepFindsEachKindOfMistake(t *testing.T) {
	d := Start(t, Options{})
	if d == nil {
		return
	}
	var ctx cuda.Context
	require.NoError(t, errors.Join(cuda.Init(0), cuda.DevicePrimaryCtxRetain(&ctx, 0)))
	// pair makes two streams, and leaves it to onFailure if the second fails.
	pair := func(onFailure func(first cuda.Stream, err error) error) func() error {
		return func() (err error) {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			if err := cuda.CtxPushCurrent(ctx); err != nil {
				return err
			}
			defer func() { life.Warn(cuda.CtxPopCurrent(nil)) }()
			var a, b cuda.Stream
			if err := cuda.StreamCreate(&a, 0); err != nil {
				return err
			}
			if err := cuda.StreamCreateWithPriority(&b, 0, 0); err != nil {
				return onFailure(a, err)
			}
			return errors.Join(cuda.StreamDestroy(a), cuda.StreamDestroy(b))
		}
	}
	silent := pair(func(a cuda.Stream, _ error) error { return cuda.StreamDestroy(a) })
	assert.Empty(t, d.sweep(pair(func(a cuda.Stream, err error) error { return errors.Join(err, cuda.StreamDestroy(a)) }), nil))
	assert.Empty(t, d.sweep(silent, []string{"cuStreamCreateWithPriority"}))
	for want, op := range map[string]func() error{
		"call 3 (cuStreamCreateWithPriority) failing: the failure was not reported": silent,
		"leaked Stream":  pair(func(_ cuda.Stream, err error) error { return err }),
		"does not match": pair(func(a cuda.Stream, _ error) error { return errors.Join(errors.New("vague"), cuda.StreamDestroy(a)) }),
		"stale Stream": pair(func(a cuda.Stream, err error) error {
			return errors.Join(err, cuda.StreamDestroy(a), cuda.StreamDestroy(a))
		}),
		"no driver call": func() error { return nil },
	} {
		assert.Contains(t, fmt.Sprint(d.sweep(op, nil)), want)
	}
}
