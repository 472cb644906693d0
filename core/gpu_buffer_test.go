package core_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/gputest"
)

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// gpuPinned wraps pinned memory straight from the driver.
func gpuPinned(t *testing.T, size int) (*core.Buffer[byte], []byte) {
	var memory unsafe.Pointer
	require.NoError(t, gpuContext(t).Do(func() error { return cuda.MemHostAlloc(&memory, uint64(size), 0) }))
	t.Cleanup(func() { assert.NoError(t, gpuContext(t).Do(func() error { return cuda.MemFreeHost(memory) })) })
	buffer := coretest.Keep(core.Borrow[byte](cuda.DevicePtr(uintptr(memory)), size, nil))(t)
	host, err := buffer.Host()
	require.NoError(t, err)
	return buffer, host
}

func TestGPUSliceCopiesOfEverySize(t *testing.T) {
	stream := coretest.Stream(t)
	data := noise(1, 70<<20)
	whole := gpuZeros[byte](t, stream, len(data))
	for _, size := range []int{0, 1, 4095, 64<<10 + 1, 512 << 10, 1<<20 - 1, 2 << 20, 5<<20 + 3, 64<<20 + 4097} {
		part, err := whole.Slice(3, 3+size)
		require.NoError(t, err)
		src, back := slices.Clone(data[1:1+size]), make([]byte, size)
		require.NoError(t, errors.Join(whole.Fill(stream, 0xee), part.CopyFromHost(stream, src)))
		clear(src)
		require.NoError(t, part.CopyToHost(stream, back))
		assert.True(t, bytes.Equal(data[1:1+size], back), "%d bytes", size)
		// The driver's own copy is the witness for both, and for the bytes around.
		gputest.Sync(t, stream)
		around := make([]byte, size+6)
		require.NoError(t, stream.Context().Do(func() error { return cuda.MemcpyDtoH(unsafe.Pointer(&around[0]), whole.Ptr(), uint64(len(around))) }))
		assert.True(t, bytes.Equal(slices.Concat([]byte{0xee, 0xee, 0xee}, back, []byte{0xee, 0xee, 0xee}), around), "%d bytes", size)
	}
}

func TestGPUSliceCopiesKeepStreamOrder(t *testing.T) {
	stream, late := coretest.Stream(t), gpuKernel(t, "late")
	_, pinned := gpuPinned(t, 16<<20)
	for _, host := range [][]byte{make([]byte, 4), make([]byte, 200<<10), make([]byte, 16<<20), pinned[:4], pinned} {
		buffer := gpuZeros[byte](t, stream, len(host))
		require.NoError(t, errors.Join(late.Launch(stream, oneThread, buffer, int32(7), 20*time.Millisecond), buffer.CopyToHost(stream, host)))
		assert.Equal(t, byte(7), host[0], "download of %d", len(host))
		host[0] = 9
		require.NoError(t, errors.Join(late.Launch(stream, oneThread, buffer, int32(8), 20*time.Millisecond), buffer.CopyFromHost(stream, host)))
		host[0] = 10
		assert.Equal(t, byte(9), coretest.Download(t, stream, buffer)[0], "upload of %d", len(host))
	}
}

func TestGPUManyLargeCopiesAtOnce(t *testing.T) {
	var all sync.WaitGroup
	for g := range 40 {
		stream := coretest.Stream(t)
		all.Go(func() {
			data := noise(byte(g), 12<<20+g)
			back := make([]byte, len(data))
			buffer, err := core.Upload(stream, data)
			assert.NoError(t, errors.Join(err, buffer.CopyToHost(stream, back), buffer.Close()))
			assert.True(t, bytes.Equal(data, back))
		})
	}
	all.Wait()
}

func checkFill[T comparable](t *testing.T, stream *core.Stream, value T) {
	for _, n := range []int{0, 1, 1000, 700_001} {
		buffer := gpuZeros[T](t, stream, n+2)
		inner, err := buffer.Slice(1, n+1)
		require.NoError(t, errors.Join(err, inner.Fill(stream, value)))
		want := slices.Concat(make([]T, 1), slices.Repeat([]T{value}, n), make([]T, 1))
		assert.True(t, slices.Equal(want, coretest.Download(t, stream, buffer)), "%d of %T", n, value)
	}
}

func TestGPUFillWithAnyValue(t *testing.T) {
	stream := coretest.Stream(t)
	checkFill(t, stream, byte(7))
	checkFill(t, stream, core.NewFloat16(1.001))
	checkFill(t, stream, float32(3.25))
	checkFill(t, stream, int64(-1))
	checkFill(t, stream, 1.0/3)
	checkFill(t, stream, 1+2i)
	checkFill(t, stream, [3]byte{1, 2, 3})
	checkFill(t, stream, [4]byte{1, 2, 3, 4})
	checkFill(t, stream, [3]uint16{1, 2, 300})
	checkFill(t, stream, [3]float32{1, 2, 3})
}

func TestGPUCopiesBetweenKinds(t *testing.T) {
	stream, data := coretest.Stream(t), noise(2, 100_000)
	dev := stream.Device()
	first, _ := gpuPinned(t, len(data))
	second, _ := gpuPinned(t, len(data))
	last, result := gpuPinned(t, len(data))
	unpooled := coretest.Keep(core.AllocFrom[byte](stream, dev.UnpooledMemory(), len(data)))(t)
	assert.Equal(t, core.Placement{Kind: core.PinnedMemory}, first.Placement())
	assert.Equal(t, core.Placement{Kind: core.DeviceMemory, Device: dev}, coretest.Keep(core.Borrow[byte](unpooled.Ptr(), 1, nil))(t).Placement())
	ordinary := coretest.Keep(core.Borrow[byte](cuda.DevicePtr(uintptr(unsafe.Pointer(&data[0]))), len(data), nil))(t)
	assert.Equal(t, core.HostMemory, ordinary.Placement().Kind)

	require.NoError(t, errors.Join(first.CopyFrom(stream, ordinary), unpooled.CopyFrom(stream, first)))
	clone := coretest.Keep(unpooled.Clone(stream))(t)
	require.NoError(t, errors.Join(second.CopyFrom(stream, clone), last.CopyByCPU(stream, second)))
	gputest.Sync(t, stream)
	assert.True(t, bytes.Equal(data, result))
}

func TestGPUBufferAsAFile(t *testing.T) {
	stream, data := coretest.Stream(t), noise(3, 1<<20)
	buffer := gpuZeros[uint32](t, stream, len(data)/4)
	file := buffer.IO(stream)
	_, err := io.Copy(io.NewOffsetWriter(file, 0), io.LimitReader(bytes.NewReader(data), int64(len(data))))
	require.NoError(t, err)
	back, err := io.ReadAll(io.NewSectionReader(file, 0, file.Size()))
	require.NoError(t, err)
	assert.True(t, bytes.Equal(data, back))
	n, err := file.WriteAt([]byte{1, 2, 3}, file.Size()-2)
	assert.Equal(t, 2, n)
	assert.ErrorIs(t, err, io.ErrShortWrite)
	pairs, err := core.Reinterpret[[2]byte](buffer)
	require.NoError(t, err)
	assert.Equal(t, [2]byte{1, 2}, coretest.Download(t, stream, pairs)[len(data)/2-1])
}

func TestGPUFreeOnAChosenStream(t *testing.T) {
	home, busy, late := coretest.Stream(t), coretest.Stream(t), gpuKernel(t, "late")
	scratch, out := gpuZeros[int32](t, home, 1), gpuZeros[int32](t, home, 1)
	require.NoError(t, errors.Join(busy.WaitStream(home), scratch.Fill(busy, 6),
		late.Launch(busy, oneThread, out, int32(0), 50*time.Millisecond), out.CopyFrom(busy, scratch), scratch.CloseOn(busy)))
	for range 100 {
		require.NoError(t, gpuZeros[int32](t, home, 1).Fill(home, -1))
	}
	assert.Equal(t, []int32{6}, coretest.Download(t, busy, out))
}

func TestGPUMemoryComesBackWithoutTheCollector(t *testing.T) {
	stream := coretest.Stream(t)
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for range 1000 {
		buffer, err := core.Alloc[byte](stream, 1<<30)
		require.NoError(t, err)
		closed := make(chan error)
		go func() { closed <- buffer.Close() }()
		require.NoError(t, <-closed)
	}
	size := 2 * stream.Device().TotalMemory()
	pool, err := stream.Device().MemoryResource()
	require.NoError(t, err)
	for _, resource := range []core.MemoryResource{pool, stream.Device().UnpooledMemory()} {
		_, err := core.AllocFrom[byte](stream, resource, size)
		var full *core.OutOfMemoryError
		require.ErrorAs(t, err, &full)
		assert.ErrorIs(t, err, core.ErrOutOfMemory)
		assert.Equal(t, size, full.Size)
		assert.Positive(t, full.Free)
	}
	assert.Equal(t, []byte{1}, coretest.Download(t, stream, coretest.Keep(core.Upload(stream, []byte{1}))(t)))
}
