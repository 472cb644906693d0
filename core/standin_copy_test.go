package core_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/standin"
)

func seededBytes(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// roundTrip copies size bytes to the GPU and back, and checks both directions.
func (r *rig) roundTrip(s *core.Stream, seed byte, size int) {
	want := seededBytes(seed, size)
	host := slices.Clone(want)
	x, err := core.Upload(s, host)
	if !assert.NoError(r.t, err) {
		return
	}
	clear(host)
	assert.NoError(r.t, x.CopyToHost(s, host))
	assert.True(r.t, bytes.Equal(want, host), "%d bytes came back changed", size)
	assert.True(r.t, size == 0 || bytes.Equal(want, r.Read(x.Ptr(), size)), "%d bytes arrived changed", size)
	assert.NoError(r.t, x.Close())
}

// staging has enough processors for it, and a bus slow enough to be overtaken.
var staging = standin.Options{Devices: 2, Latency: 200 * time.Microsecond, Env: []string{"GOMAXPROCS=4"}}

func (r *rig) pinnedBytes() (total int) {
	for _, h := range r.Live("Memory") {
		if h.MadeBy == "cuMemHostAlloc" {
			total += h.Size
		}
	}
	return total
}

func TestStandInCopiesOfEverySize(t *testing.T) {
	onStandIn(t, staging, func(r *rig) {
		for _, s := range []*core.Stream{r.stream, r.newStream(r.device(1)), r.newStream(r.green())} {
			for i, size := range []int{0, 1, 64 << 10, 64<<10 + 1, 4<<20 - 1, 4 << 20, 4<<20 + 1, 9<<20 + 4097, 40<<20 - 1} {
				r.Forget()
				r.roundTrip(s, byte(i), size)
				if size < 9<<20 {
					continue
				}
				copies := r.Calls("cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync")
				assert.Greater(t, len(copies), 2)
				for _, call := range copies {
					assert.Contains(t, call.Detail, "pinned")
					assert.Contains(t, call.Detail, fmt.Sprintf("stream=%#x", s.Handle()))
				}
			}
		}
	})
}

func TestStandInHostCopiesKeepStreamOrder(t *testing.T) {
	onStandIn(t, staging, func(r *rig) {
		for _, size := range []int{16, 1 << 20, 16 << 20} {
			x, host := coretest.Keep(core.Alloc[byte](r.stream, size))(t), make([]byte, size)

			resume := r.stall(r.stream)
			require.NoError(t, x.Fill(r.stream, 1))
			down := inBackground(func() error { return x.CopyToHost(r.stream, host) })
			r.stillWaiting(down)
			resume()
			require.NoError(t, <-down)
			assert.Equal(t, size, bytes.Count(host, []byte{1}))

			time.AfterFunc(20*time.Millisecond, r.stall(r.stream))
			require.NoError(t, errors.Join(x.Fill(r.stream, 2), x.CopyFromHost(r.stream, host)))
			clear(host)
			clone := coretest.Keep(x.Clone(r.stream))(t)
			assert.Equal(t, size, bytes.Count(coretest.Download(t, r.stream, clone), []byte{1}))
		}
	})
}

func TestStandInStagingIsBoundedAndReused(t *testing.T) {
	onStandIn(t, staging, func(r *rig) {
		var wg sync.WaitGroup
		for i := range 24 {
			s := r.newStream(r.device(i % 2))
			wg.Go(func() { r.roundTrip(s, byte(i), 5<<20) })
		}
		wg.Wait()
		pinned := r.pinnedBytes()
		assert.Positive(t, pinned)
		assert.LessOrEqual(t, pinned, 128<<20)
		r.roundTrip(r.stream, 0, 1<<20)
		assert.Equal(t, pinned, r.pinnedBytes())
	})
}

func TestStandInCopiesWorkWithLittleOrNoPinnedMemory(t *testing.T) {
	onStandIn(t, staging, func(r *rig) {
		r.FailAlways("cuMemHostAlloc", cuda.ErrOutOfMemory)
		r.roundTrip(r.stream, 1, 16<<20)
		assert.Zero(t, r.pinnedBytes())
		r.Heal()
		r.FailNth("cuMemHostAlloc", 2, cuda.ErrOutOfMemory)
		r.roundTrip(r.stream, 2, 16<<20)
		assert.Equal(t, "cuMemHostAlloc", r.Heal())
	})
}

// pinned returns a buffer of pinned memory, and its elements.
func (r *rig) pinned(size int) (*core.Buffer[byte], []byte) {
	var memory unsafe.Pointer
	require.NoError(r.t, r.context(r.dev).Do(func() error { return cuda.MemHostAlloc(&memory, uint64(size), 0) }))
	buffer := coretest.Keep(core.Borrow[byte](cuda.DevicePtr(uintptr(memory)), size, nil))(r.t)
	require.Equal(r.t, core.PinnedMemory, buffer.Placement().Kind)
	host, err := buffer.Host()
	require.NoError(r.t, err)
	return buffer, host
}

// The driver reads pinned memory only when the stream gets there.
func TestStandInCopyIsDoneWithAPinnedSliceWhenItReturns(t *testing.T) {
	onStandIn(t, staging, func(r *rig) {
		for _, size := range []int{16, 8 << 20} {
			_, host := r.pinned(size)
			want := seededBytes(1, size)
			copy(host, want)
			time.AfterFunc(20*time.Millisecond, r.stall(r.stream))
			x := coretest.Keep(core.Upload(r.stream, host))(t)
			clear(host)
			time.AfterFunc(20*time.Millisecond, r.stall(r.stream))
			require.NoError(t, x.CopyToHost(r.stream, host))
			assert.True(t, bytes.Equal(want, host), size)
		}
	})
}

func TestStandInPinnedBuffersCopyInStreamOrder(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		a, _ := r.pinned(3)
		b, host := r.pinned(3)
		x := coretest.Keep(core.Upload(r.stream, []byte("abc")))(t)
		resume := r.stall(r.stream)
		require.NoError(t, errors.Join(a.CopyFrom(r.stream, x), b.CopyByCPU(r.stream, a)))
		assert.NotEqual(t, "abc", string(host))
		time.AfterFunc(10*time.Millisecond, resume)
		got := make([]byte, 3)
		require.NoError(t, b.CopyToHost(r.stream, got))
		assert.Equal(t, "abc", string(got))
	})
}

// fillEverywhere fills n elements at every alignment that T allows, and nothing else.
func fillEverywhere[T any](r *rig, value T, n int) {
	t := r.t
	pattern, err := binary.Append(nil, binary.LittleEndian, value)
	require.NoError(t, err)
	for offset := 0; offset <= 4; offset += int(unsafe.Alignof(value)) {
		want := seededBytes(1, offset+n*len(pattern)+8)
		whole := coretest.Keep(core.Upload(r.stream, want))(t)
		part, err := whole.Slice(offset, len(want)-8)
		require.NoError(t, err)
		typed, err := core.Reinterpret[T](part)
		require.NoError(t, err)
		require.NoError(t, typed.Fill(r.stream, value))
		copy(want[offset:], bytes.Repeat(pattern, n))
		assert.True(t, bytes.Equal(want, coretest.Download(t, r.stream, whole)), "%d of %T at offset %d", n, value, offset)
		require.NoError(t, whole.Close())
	}
}

func TestStandInFillWithAnyValue(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		for _, n := range []int{0, 1, 7, 400_001} {
			fillEverywhere(r, byte(9), n)
			fillEverywhere(r, uint16(0x0102), n)
			fillEverywhere(r, float32(1.5), n)
			fillEverywhere(r, int64(-1), n)
			fillEverywhere(r, 1.5, n)
			fillEverywhere(r, [3]byte{1, 2, 3}, n)
			fillEverywhere(r, [4]byte{1, 2, 3, 4}, n)
			fillEverywhere(r, [6]byte{1, 2, 1, 2, 1, 2}, n)
			fillEverywhere(r, [5]uint16{1, 2, 3, 4, 5}, n)
		}
	})
}

func TestStandInBadCopiesNeverReachTheDriver(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		x, y := r.floats(4), r.floats(3)
		low, err1 := x.Slice(0, 3)
		high, err2 := x.Slice(1, 4)
		require.NoError(t, errors.Join(err1, err2))
		r.Forget()
		for want, err := range map[string]error{
			"cannot copy 3 elements to 4": x.CopyFrom(r.stream, y),
			"cannot copy 5 elements to 4": x.CopyFromHost(r.stream, make([]float32, 5)),
			"cannot copy 4 elements to 0": x.CopyToHost(r.stream, nil),
			"overlap":                     low.CopyFrom(r.stream, high),
			"cannot reach device memory":  low.CopyByCPU(r.stream, y),
			"out of range":                failureOf(x.Slice(2, 5)),
			"negative":                    failureOf(core.Alloc[byte](r.stream, -1)),
			"overflows":                   failureOf(core.Alloc[int64](r.stream, 1<<61)),
			"holds a Go pointer":          failureOf(core.Alloc[string](r.stream, 1)),
		} {
			assert.ErrorContains(t, err, want)
		}
		assert.Empty(t, r.Calls())
	})
}

func TestStandInBufferAsAFile(t *testing.T) {
	onStandIn(t, standin.Options{}, func(r *rig) {
		file := r.floats(2).IO(r.stream)
		n, err := io.Copy(io.NewOffsetWriter(file, 0), strings.NewReader("0123456789"))
		assert.ErrorIs(t, err, io.ErrShortWrite)
		assert.EqualValues(t, 8, n)
		text, err := io.ReadAll(io.NewSectionReader(file, 3, 100))
		require.NoError(t, err)
		assert.Equal(t, "34567", string(text))
	})
}
