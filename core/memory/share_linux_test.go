package memory_test

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/memory"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/testing/gputest"
)

const byFile = cuda.MemHandleTypePOSIXFileDescriptor

func importInts(t *testing.T, s *core.Stream, d *memory.Descriptor) *core.Buffer[int32] {
	t.Helper()
	return keep(memory.ImportBuffer[int32](s, d))(t)
}

// Where the fields of a marshalled descriptor are.
const deviceField, sizeField = 15, 59

// forged returns d with its bytes edited, and a checksum to match.
func forged(t *testing.T, d *memory.Descriptor, edit func(data []byte)) *memory.Descriptor {
	t.Helper()
	data := must(d.MarshalBinary())(t)
	edit(data)
	end := len(data) - 4
	binary.LittleEndian.PutUint32(data[end:], crc32.ChecksumIEEE(data[:end]))
	return keep(memory.NewDescriptor(data, d.Files()...))(t)
}

// This test uses nothing of package memory. If it fails too, the driver or the
// sandbox forbids sharing.
func TestGPUSharingControl(t *testing.T) {
	var names struct {
		Pointer, Event [64]byte
	}
	s := coretest.Stream(t)
	if parent, ok := asChild(t, "importer"); ok {
		require.NoError(t, binary.Read(parent, binary.LittleEndian, &names))
		require.NoError(t, s.Context().Do(func() error {
			var event cuda.Event
			if assert.NoError(t, cuda.IPCOpenEventHandle(&event, cuda.IPCEventHandle{Reserved: names.Event})) {
				assert.NoError(t, cuda.EventDestroy(event))
			}
			var pool cuda.MemoryPool
			var ptr cuda.DevicePtr
			var value int32
			require.NoError(t, cuda.MemPoolImportFromShareableHandle(&pool, 4, byFile, 0))
			require.NoError(t, cuda.MemPoolImportPointer(&ptr, pool, &cuda.MemPoolPtrExportData{Reserved: names.Pointer}))
			assert.NoError(t, cuda.MemcpyDtoH(unsafe.Pointer(&value), ptr, 4))
			assert.Equal(t, int32(42), value)
			return errors.Join(cuda.MemFree(ptr), cuda.MemPoolDestroy(pool))
		}))
		return
	}
	needPool(t, cuda.MemAllocationTypePinned, rawDevice, byFile)
	event := keep(s.Device().NewEvent(&core.EventOptions{Interprocess: true}))(t)
	require.NoError(t, s.Do(func(h cuda.Stream) error {
		var pool cuda.MemoryPool
		var ptr cuda.DevicePtr
		var fd int32
		var pointerName cuda.MemPoolPtrExportData
		var eventName cuda.IPCEventHandle
		require.NoError(t, cuda.MemPoolCreate(&pool, &cuda.MemPoolProps{AllocType: cuda.MemAllocationTypePinned, Location: rawDevice, HandleTypes: byFile}))
		require.NoError(t, cuda.MemPoolExportToShareableHandle(unsafe.Pointer(&fd), pool, byFile, 0))
		file := os.NewFile(uintptr(fd), "pool")
		defer file.Close()
		require.NoError(t, cuda.MemAllocFromPoolAsync(&ptr, 4, pool, h))
		require.NoError(t, errors.Join(cuda.MemsetD32Async(ptr, 42, 1, h), cuda.StreamSynchronize(h)))
		require.NoError(t, errors.Join(cuda.MemPoolExportPointer(&pointerName, ptr), cuda.IPCGetEventHandle(&eventName, event.Handle())))
		names.Pointer, names.Event = pointerName.Reserved, eventName.Reserved
		c := startChild(t, "importer", file)
		require.NoError(t, binary.Write(c, binary.LittleEndian, names))
		c.finish()
		return errors.Join(cuda.MemFreeAsync(ptr, h), cuda.StreamSynchronize(h), cuda.MemPoolDestroy(pool))
	}))
}

// shareBuffers has a child, and its own child, each increment part of a pool's buffer.
func shareBuffers(t *testing.T, kind core.MemoryKind, newPool func() *memory.Pool) {
	s := coretest.Stream(t)
	if parent, ok := asChild(t, "grandchild"); ok {
		incrementer(t, s)(importInts(t, s, parent.receive()))
		return
	}
	if parent, ok := asChild(t, "child"); ok {
		pool := keep(memory.ImportPool(parent.receive()))(t)
		assert.True(t, pool.Imported())
		assert.Equal(t, kind, pool.Placement().Kind)
		assert.ErrorContains(t, errOf(core.AllocFrom[byte](s, pool, 1)), "imported pool")
		assert.ErrorContains(t, pool.Trim(0), "imported pool")

		// With the pool open, a buffer's bytes are enough.
		var bare memory.Descriptor
		require.NoError(t, bare.UnmarshalBinary(must(parent.receive().MarshalBinary())(t)))
		b := importInts(t, s, &bare)
		assert.True(t, memory.Imported(b))
		require.NoError(t, pool.Close())
		assertRamp(t, s, b, 1000)
		incrementer(t, s)(b)
		gputest.Sync(t, s)
		if kind.HostAccessible() {
			assert.Equal(t, ramp(1001, b.Len()), must(b.Host())(t))
		}

		grandchild := startChild(t, "grandchild")
		grandchild.send(memory.ExportBuffer(must(b.Slice(500, b.Len()))(t)))
		grandchild.finish()
		parent.send(memory.ExportBuffer(b))
		return
	}
	pool := newPool()
	alloc(t, s, pool, 77) // so that the buffer is not the pool's first
	b := alloc(t, s, pool, 5000)
	setRamp(t, s, b, 0)
	gputest.Sync(t, s)
	c := startChild(t, "child")
	c.send(memory.ExportPool(pool))
	c.send(memory.ExportBuffer(must(b.Slice(1000, 3000))(t)))
	returned := importInts(t, s, c.receive())
	c.finish()
	assert.Equal(t, b.Ptr()+4000, returned.Ptr())
	assert.False(t, memory.Imported(b))
	for _, part := range [][3]int{{0, 1000, 0}, {1000, 1500, 1001}, {1500, 3000, 1502}, {3000, 5000, 3000}} {
		assertRamp(t, s, must(b.Slice(part[0], part[1]))(t), part[2])
	}
	require.NoError(t, errors.Join(b.Close(), pool.Close()))
	assertRamp(t, s, must(returned.Slice(0, 500))(t), 1001)
}

func sharedDevicePool(t *testing.T) *memory.Pool {
	t.Helper()
	needPool(t, cuda.MemAllocationTypePinned, rawDevice, byFile)
	return devicePool(t, true)
}

func sharedPinnedPool(t *testing.T) *memory.Pool {
	t.Helper()
	needPool(t, cuda.MemAllocationTypePinned, rawNear(t), byFile)
	return keep(memory.NewPinnedPool(memory.OnHost(), &memory.PoolOptions{Shareable: true, MaxSize: 64 * mib}))(t)
}

func TestGPUShareDevicePool(t *testing.T) {
	shareBuffers(t, core.DeviceMemory, func() *memory.Pool { return sharedDevicePool(t) })
}

func TestGPUSharePinnedPool(t *testing.T) {
	shareBuffers(t, core.PinnedMemory, func() *memory.Pool { return sharedPinnedPool(t) })
}

func TestGPUImportsAreCounted(t *testing.T) {
	s := coretest.Stream(t)
	if parent, ok := asChild(t, "child"); ok {
		d := parent.receive()
		churn := func(rounds int) {
			var importers sync.WaitGroup
			for range 4 {
				own := coretest.Stream(t)
				importers.Go(func() {
					for range rounds {
						b, err := memory.ImportBuffer[int32](own, d)
						got := make([]int32, 1000)
						if !assert.NoError(t, err) || !assert.NoError(t, errors.Join(b.CopyToHost(own, got), b.Close())) || !assert.Equal(t, ramp(5, 1000), got) {
							return
						}
					}
				})
			}
			importers.Wait()
		}
		pool := keep(memory.ImportPool(d))(t)
		assert.Equal(t, pool.Handle(), keep(memory.ImportPool(d))(t).Handle())
		first, second := importInts(t, s, d), importInts(t, s, d)
		assert.Equal(t, first.Ptr(), second.Ptr())
		require.NoError(t, first.Close())
		assertRamp(t, s, second, 5)
		require.NoError(t, second.Close())
		churn(25)

		tooLong := forged(t, d, func(data []byte) { binary.LittleEndian.PutUint64(data[sizeField:], 1<<40) })
		assert.ErrorIs(t, errOf(memory.ImportBuffer[int32](s, tooLong)), memory.ErrBadDescriptor)
		assert.ErrorContains(t, errOf(memory.ImportBuffer[[3]byte](s, d)), "whole number")
		assert.Zero(t, importInts(t, s, parent.receive()).Len())
		return
	}
	pool := sharedDevicePool(t)
	b := alloc(t, s, pool, 1000)
	setRamp(t, s, b, 5)
	gputest.Sync(t, s)
	c := startChild(t, "child")
	c.send(memory.ExportBuffer(b))
	c.send(memory.ExportBuffer(alloc(t, s, pool, 0)))
	c.finish()
	assertRamp(t, s, b, 5)
}

// Each buffer here imports its pool, and destroys it when it is closed.
func importAgain(t *testing.T, newPool func(*testing.T) *memory.Pool) {
	s := coretest.Stream(t)
	if parent, ok := asChild(t, "child"); ok {
		d, increment := parent.receive(), incrementer(t, s)
		for range 3 {
			b := importInts(t, s, d)
			increment(b)
			require.NoError(t, b.Close())
		}
		if version := must(core.CUDAVersion())(t); version.AtLeast(13, 0) {
			uuid := s.Device().UUID()
			if _, onDevice := d.Device(); onDevice {
				uuid = core.UUID{}
			}
			otherKind := forged(t, d, func(data []byte) {
				copy(data[deviceField:], uuid[:])
				clear(data[deviceField+32 : deviceField+36])
			})
			pool, err := memory.ImportPool(otherKind)
			assert.ErrorIs(t, err, memory.ErrBadDescriptor, "a host pool and a device pool are told apart")
			assert.NoError(t, pool.Close())
		}
		return
	}
	b := alloc(t, s, newPool(t), 1000)
	setRamp(t, s, b, 0)
	gputest.Sync(t, s)
	c := startChild(t, "child")
	c.send(memory.ExportBuffer(b))
	c.finish()
	assertRamp(t, s, b, 3)
}

func TestGPUImportADevicePoolAgain(t *testing.T) { importAgain(t, sharedDevicePool) }

func TestGPUImportAPinnedPoolAgain(t *testing.T) { importAgain(t, sharedPinnedPool) }

func TestGPUShareEvent(t *testing.T) {
	s := coretest.Stream(t)
	if parent, ok := asChild(t, "child"); ok {
		increment := incrementer(t, s)
		b, d := importInts(t, s, parent.receive()), parent.receive()
		event := keep(memory.ImportEvent(d))(t)
		assert.Equal(t, core.EventOptions{Interprocess: true, BlockingSync: true}, event.Options())
		assert.Equal(t, must(d.MarshalBinary())(t), must(keep(memory.ExportEvent(event))(t).MarshalBinary())(t))
		parent.say("ready")
		parent.hear("recorded")
		if fake == nil { // whose imported events are always done
			assert.False(t, must(event.Query())(t))
		}
		parent.say("waiting")
		require.NoError(t, s.Wait(event))
		increment(b)
		require.NoError(t, s.Record(event))
		parent.say("recorded")
		parent.hear("done")
		return
	}
	pool := sharedDevicePool(t)
	b, input := alloc(t, s, pool, 1000), keep(core.Upload(s, ramp(20, 1000)))(t)
	event := keep(s.Device().NewEvent(&core.EventOptions{Interprocess: true, BlockingSync: true}))(t)
	assert.ErrorContains(t, errOf(memory.ExportEvent(keep(s.Device().NewEvent(nil))(t))), "Interprocess")
	require.NoError(t, b.Fill(s, 0))
	gputest.Sync(t, s)
	c := startChild(t, "child")
	c.send(memory.ExportBuffer(b))
	c.send(memory.ExportEvent(event))
	c.hear("ready")
	resume := func() {}
	if fake == nil {
		resume = pause(t, s)
	}
	require.NoError(t, errors.Join(b.CopyFrom(s, input), s.Record(event)))
	c.say("recorded")
	c.hear("waiting")
	time.Sleep(100 * time.Millisecond) // for a kernel that does not wait to run too early
	resume()
	c.hear("recorded")
	require.NoError(t, s.Wait(event))
	assertRamp(t, s, b, 21)
	c.say("done")
	c.finish()
}

func shareVirtual(t *testing.T, raw cuda.MemLocation, at memory.Location, kind core.MemoryKind) {
	s := coretest.Stream(t)
	if parent, ok := asChild(t, "child"); ok {
		d := parent.receive()
		chunks, offset := d.Chunks()
		require.Len(t, chunks, 2)
		b := importInts(t, s, d)
		assert.Equal(t, kind, b.Placement().Kind)
		assertRamp(t, s, b, 10)
		incrementer(t, s)(b)
		assert.ErrorContains(t, errOf(memory.ExportBuffer(b)), "cannot be exported again")

		whole := importInts(t, s, keep(memory.DescribeChunks(chunks, offset+d.Size()))(t))
		assert.Equal(t, kind, whole.Placement().Kind)
		assertRamp(t, s, must(whole.Slice(10, whole.Len()))(t), 11)
		chunks[1].Size *= 2
		assert.ErrorIs(t, errOf(memory.ImportBuffer[byte](s, keep(memory.DescribeChunks(chunks, 1))(t))), memory.ErrBadDescriptor)
		chunks[1].Size = 100
		assert.ErrorIs(t, errOf(memory.ImportBuffer[byte](s, keep(memory.DescribeChunks(chunks, 1))(t))), memory.ErrBadDescriptor)
		return
	}
	needVirtual(t, raw, byFile)
	b := keep(memory.Grow(s, alloc(t, s, virtual(t, memory.VirtualOptions{Location: at, Sharing: memory.ShareByFile}), 100), mib, nil))(t)
	setRamp(t, s, b, 0)
	gputest.Sync(t, s)
	c := startChild(t, "child")
	tail := must(b.Slice(10, mib))(t)
	c.send(memory.ExportBuffer(tail))
	c.finish()
	assertRamp(t, s, must(b.Slice(0, 10))(t), 0)
	assertRamp(t, s, tail, 11)
}

func TestGPUShareVirtual(t *testing.T) {
	shareVirtual(t, rawDevice, memory.Location{}, core.DeviceMemory)
}

func TestGPUShareVirtualOnANode(t *testing.T) {
	shareVirtual(t, rawNear(t), memory.NearDevice(coretest.Device(t)), core.PinnedMemory)
}

func TestGPUShareByFabric(t *testing.T) {
	if fake != nil {
		fake.SetAttribute(0, cuda.DeviceAttributeHandleTypeFabricSupported, 1)
	}
	needVirtual(t, rawDevice, cuda.MemHandleTypeFabric)
	s := coretest.Stream(t)
	b := alloc(t, s, virtual(t, memory.VirtualOptions{Sharing: memory.ShareByFabric}), 1000)
	setRamp(t, s, b, 8)
	var d memory.Descriptor
	require.NoError(t, d.UnmarshalBinary(must(keep(memory.ExportBuffer(b))(t).MarshalBinary())(t)))
	imported := importInts(t, s, &d)
	require.NoError(t, b.Close())
	assertRamp(t, s, imported, 8)
}

func TestGPUImporterKilledMidway(t *testing.T) {
	s := coretest.Stream(t)
	if parent, ok := asChild(t, "victim"); ok {
		b, event, increment := importInts(t, s, parent.receive()), keep(memory.ImportEvent(parent.receive()))(t), incrementer(t, s)
		for round := range 1_000_000 {
			increment(b)
			if round == 10 {
				require.NoError(t, s.Record(event))
				gputest.Sync(t, s)
				parent.say("working")
			}
		}
		t.Fatal("not killed")
	}
	if parent, ok := asChild(t, "successor"); ok {
		incrementer(t, s)(importInts(t, s, parent.receive()))
		return
	}
	pool := sharedDevicePool(t)
	b, event := alloc(t, s, pool, 100_000), keep(s.Device().NewEvent(&core.EventOptions{Interprocess: true}))(t)
	require.NoError(t, b.Fill(s, 0))
	gputest.Sync(t, s)
	victim := startChild(t, "victim")
	victim.send(memory.ExportBuffer(b))
	victim.send(memory.ExportEvent(event))
	victim.hear("working")
	victim.kill()
	assert.Equal(t, io.EOF, errOf(memory.Receive(victim.UnixConn)))
	assert.Greater(t, coretest.Download(t, s, b)[0], int32(10))
	require.NoError(t, errors.Join(b.Close(), event.Close()))

	b = alloc(t, s, pool, 100_000)
	setRamp(t, s, b, 0)
	gputest.Sync(t, s)
	successor := startChild(t, "successor")
	successor.send(memory.ExportBuffer(b))
	successor.finish()
	assertRamp(t, s, b, 1)
}

func TestGPUVirtualMemoryOutlivesItsExporter(t *testing.T) {
	s := coretest.Stream(t)
	if parent, ok := asChild(t, "exporter"); ok {
		b := alloc(t, s, virtual(t, memory.VirtualOptions{Sharing: memory.ShareByFile}), 1000)
		setRamp(t, s, b, 30)
		gputest.Sync(t, s)
		parent.send(memory.ExportBuffer(b))
		parent.hear("nothing")
	}
	needVirtual(t, rawDevice, byFile)
	exporter := startChild(t, "exporter")
	d := exporter.receive()
	b := importInts(t, s, d)
	require.NoError(t, d.Close())
	exporter.kill()
	incrementer(t, s)(b)
	assertRamp(t, s, b, 31)
}
