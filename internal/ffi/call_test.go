package ffi_test

import (
	"fmt"
	"math"
	"reflect"
	"runtime"
	"structs"
	"sync"
	"testing"
	"unsafe"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/ffi"
)

func TestEveryArity(t *testing.T) {
	record := reflect.ValueOf(proc(t, "record"))
	last, err := ffi.Call(address(t, "last_arguments"))
	require.NoError(t, err)
	for n := range ffi.MaxArgs + 1 {
		want, args := make([]uintptr, n), make([]reflect.Value, n)
		for i := range n {
			want[i] = uintptr(n)<<40 | uintptr(i+1)
			args[i] = reflect.ValueOf(want[i])
		}
		require.True(t, record.MethodByName(fmt.Sprint("Call", n)).Call(args)[0].IsNil())
		assert.Equal(t, want, unsafe.Slice((*uintptr)(ffi.Pointer(last)), n))
	}
}

func TestNarrowIntegers(t *testing.T) {
	var got [9]int64
	negative := int32(math.MinInt32)
	require.NoError(t, proc(t, "narrow").Call10(uintptr(unsafe.Pointer(&got)),
		255, 65535, uintptr(negative), math.MaxUint32, 128, uintptr(negative+1), 32768, uintptr(negative+2), 1<<31))
	assert.Equal(t, [9]int64{255, 65535, math.MinInt32, math.MaxUint32, 128, math.MinInt32 + 1, 32768, math.MinInt32 + 2, 1 << 31}, got)
}

func TestFloats(t *testing.T) {
	p := proc(t, "floats")
	for range 2 { // the second use finds the function ready made
		call, err := ffi.Typed[func(*[6]float64, int32, float32, float32, float64, int32, float32) uint32](p)
		require.NoError(t, err)
		var got [6]float64
		require.NoError(t, p.Check(call(&got, -1, 2.5, -0.125, math.Pi, 5, 6.75)))
		assert.Equal(t, [6]float64{-1, 2.5, -0.125, math.Pi, 5, 6.75}, got)
	}
}

type location struct {
	_        structs.HostLayout
	Type, ID int32
}

func TestSmallStructsByValue(t *testing.T) {
	p, got := proc(t, "locations"), new([5]int32)
	var err error
	allocs := testing.AllocsPerRun(1000, func() {
		err = p.Call9(uintptr(unsafe.Pointer(got)), ffi.Word(location{Type: -2, ID: 7}), 1, 2, 3, 4, 5, 6, ffi.Word(location{Type: 3, ID: -1}))
	})
	require.NoError(t, err)
	assert.Equal(t, [5]int32{-2, 7, 21, 3, -1}, *got)
	assert.Zero(t, allocs)
}

type handle struct {
	_        structs.HostLayout
	Reserved [64]byte
}

func TestLargeStructsByValue(t *testing.T) {
	call, err := ffi.Typed[func(*handle, handle, uint32) uint32](proc(t, "open_handle"))
	require.NoError(t, err)
	var in, out handle
	for i := range in.Reserved {
		in.Reserved[i] = byte(255 - i)
	}
	assert.EqualValues(t, 0x8001, call(&out, in, 0x8001))
	assert.Equal(t, in, out)
	assert.EqualValues(t, 255, in.Reserved[0])
}

func TestArgumentsAroundA128ByteStruct(t *testing.T) {
	type uniqueID struct {
		_        structs.HostLayout
		Internal [128]byte
	}
	call, err := ffi.Typed[func(*uniqueID, int32, uniqueID, int32, *int32) uint32](proc(t, "init_rank"))
	require.NoError(t, err)
	var in, out uniqueID
	for i := range in.Internal {
		in.Internal[i] = byte(255 - i)
	}
	config := int32(7)
	assert.EqualValues(t, 30207, call(&out, 3, in, 2, &config))
	assert.Equal(t, in, out)
}

func TestFloatsAfterIntegers(t *testing.T) {
	call, err := ffi.Typed[func(*[4]float64, uintptr, uint64, float32, float64) uint32](proc(t, "generate"))
	require.NoError(t, err)
	var got [4]float64
	assert.Zero(t, call(&got, 1<<40, 9, -1.5, math.E))
	assert.Equal(t, [4]float64{1 << 40, 9, -1.5, math.E}, got)
}

func TestCallValue(t *testing.T) {
	got, err := proc(t, "subtract").CallValue(1<<40, 1)
	require.NoError(t, err)
	assert.EqualValues(t, 1<<40-1, got)
}

func TestAlign(t *testing.T) {
	p, room := proc(t, "misalignment"), new([256]byte)
	for offset := 0; offset < 128; offset += 8 {
		clear(room[:])
		original := (*[128]byte)(room[offset:])
		original[0] = 9
		aligned := ffi.Align(original, 128)
		require.NoError(t, p.Call1(uintptr(unsafe.Pointer(aligned))))
		ffi.CopyBack(original, aligned)
		assert.EqualValues(t, 10, original[127])
		assert.Zero(t, room[offset+128])
	}
	assert.Nil(t, ffi.Align[[128]byte](nil, 128))
}

func TestBareCall(t *testing.T) {
	got, err := ffi.Call(address(t, "subtract"), 1<<40, 1)
	require.NoError(t, err)
	assert.EqualValues(t, 1<<40-1, got)

	_, err = ffi.Call(0)
	assert.ErrorContains(t, err, "nil C function pointer")
	_, err = ffi.Call(address(t, "record"), make([]uintptr, ffi.MaxArgs+1)...)
	assert.ErrorContains(t, err, "the limit is 24")
}

//go:noinline
func growStack(depth int) byte {
	var frame [1024]byte
	if depth > 0 {
		frame[depth] = growStack(depth - 1)
	}
	return frame[depth/2]
}

func TestArgumentsNeitherMoveNorDie(t *testing.T) {
	p := proc(t, "write_after")

	var local uint64
	require.NoError(t, p.Call3(uintptr(unsafe.Pointer(&local)), hostFunc.Addr(), jobs.Add(func() { growStack(1000) })))
	assert.EqualValues(t, 42, local)

	// Nothing but the call refers to this one.
	orphan := new([64]uint64)
	watch, alive := weak.Make(orphan), false
	collect := jobs.Add(func() {
		runtime.GC()
		alive = watch.Value() != nil
	})
	require.NoError(t, p.Call3(uintptr(unsafe.Pointer(orphan)), hostFunc.Addr(), collect))
	assert.True(t, alive)
}

func TestStackIsAligned(t *testing.T) {
	assert.NoError(t, proc(t, "stack_misalignment").Call0())
}

func TestStatusSurvivesAMovedStack(t *testing.T) {
	p := proc(t, "status_after")
	var wg sync.WaitGroup
	for status := range uintptr(32) { // each starts on a small stack
		wg.Go(func() {
			var inner error
			job := jobs.Add(func() {
				growStack(500)
				runtime.GC()
				inner = p.Call9(hostFunc.Addr(), jobs.Add(func() { growStack(1000) }), 0, 0, 0, 0, 0, 0, 7)
			})
			assert.Equal(t, &statusError{"status_after", uint32(status + 21)}, p.Call9(hostFunc.Addr(), job, 1, 2, 3, 4, 5, 6, status))
			assert.Equal(t, &statusError{"status_after", 7}, inner)
		})
	}
	wg.Wait()
}

func BenchmarkCall(b *testing.B) {
	p := proc(b, "echo_status")
	b.ReportAllocs()
	for b.Loop() {
		if err := p.Call1(0); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkTyped(b *testing.B) {
	call, err := ffi.Typed[func(*handle, handle, uint32) uint32](proc(b, "open_handle"))
	require.NoError(b, err)
	h := new(handle)
	b.ReportAllocs()
	for b.Loop() {
		call(h, *h, 0)
	}
}
