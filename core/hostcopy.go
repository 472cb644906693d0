package core

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/core/internal/bulk"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/plain"
)

var errSliceInCapture = bridge.NotCapturable("a copy to or from a Go slice", "use a pinned buffer from package memory with CopyFrom")

// CopyFromHost copies src, which has b's length, to b in stream order. When it
// returns, src may be changed and later work on the stream sees the data. It may
// wait for the stream's earlier work; copies from pinned buffers never do.
//
// A large copy goes through pinned memory on several goroutines. The process
// keeps at most 128 MiB for that.
func (b *Buffer[T]) CopyFromHost(stream *Stream, src []T) error {
	if done, err := b.uploadExpress(stream, src); done {
		return err
	}
	return b.copyHost(stream, src, toDevice)
}

// uploadExpress makes a small upload to a device, and leaves all else to copyHost.
func (b *Buffer[T]) uploadExpress(stream *Stream, src []T) (done bool, err error) {
	host := plain.Bytes(src)
	if len(host) > smallBytes {
		return false, nil
	}
	q := stream.enterExpress()
	if q == nil {
		return false, nil
	}
	limits := q.scope.dev.properties.value.Load()
	if b.safeIn(q) && b.length == len(src) && limits != nil && !limits.PageableMemoryAccessUsesHostPageTables {
		err = uploadSmall(cuda.DevicePtr(b.state().Value), host, q.handle)
		done = final(err)
	}
	q.express.leave()
	return done, err
}

// CopyToHost waits for the stream's earlier work and copies b to dst, which has
// b's length. To be able to cancel the wait, call [Stream.Sync] first.
func (b *Buffer[T]) CopyToHost(stream *Stream, dst []T) error {
	return b.copyHost(stream, dst, toHost)
}

type direction bool

const (
	toDevice direction = false
	toHost   direction = true
)

// hostCopy is a copy between a Go slice and a buffer of the same size.
type hostCopy struct {
	direction direction
	host      []byte
	ptr       cuda.DevicePtr
}

func (b *Buffer[T]) copyHost(stream *Stream, host []T, way direction) error {
	q, err := stream.acquire()
	if err != nil {
		return err
	}
	defer q.ref.Release()
	held, err := b.acquire()
	if err != nil {
		return err
	}
	defer held.Ref.Release()
	switch {
	case len(host) != b.length && way == toHost:
		return lengthError(len(host), b.length)
	case len(host) != b.length:
		return lengthError(b.length, len(host))
	case q.capture.Load() != nil:
		return errSliceInCapture
	case len(host) == 0:
		return nil
	}
	return q.copyHost(hostCopy{way, plain.Bytes(host), cuda.DevicePtr(held.Value)}, b.block.placement)
}

// inlineBytes is the largest upload that the driver takes without ever waiting.
const inlineBytes = 64 << 10

// maxBlocked is how many threads may wait inside the driver's copy for a stream's
// earlier work. That is the quickest way, but others first wait without a thread.
const maxBlocked = 4

var blocked permits

// copying has room for those others, who all wake at once.
var copying = make(chan struct{}, 16)

func (q *queue) copyHost(c hostCopy, where Placement) error {
	if where.Kind == PinnedMemory || where.Kind == HostMemory {
		err := q.settle()
		if err == nil {
			c.move(hostSlice[byte](uint64(c.ptr), len(c.host)))
		}
		return err
	}
	limits, err := q.scope.dev.limits()
	if err != nil {
		return err
	}
	// The driver reads ordinary memory before it returns, and other memory later.
	late := c.direction == toHost || limits.PageableMemoryAccessUsesHostPageTables
	if !late && len(c.host) <= smallBytes {
		return q.uncaptured(errSliceInCapture, func() error { return uploadSmall(c.ptr, c.host, q.handle) })
	}
	large := stageable(len(c.host)) && where.Kind == DeviceMemory && !q.scope.foreign
	if !late || large {
		known, err := q.scope.knows(c.host)
		if err != nil {
			return err
		}
		if large && !known {
			if err := q.settle(); err != nil {
				return err
			}
			if staged, err := stage(q.scope.dev, c); staged {
				return err
			}
		}
		late = late || known
	}
	return q.copyByDriver(c, late)
}

// smallBytes is the size up to which copying a slice is quicker than asking the
// driver whether it is ordinary memory.
const smallBytes = 16 << 10

// ordinaryPages is large enough to have its pages to itself, so nobody pins them.
type ordinaryPages [64 << 10]byte

var scratchPages = sync.Pool{New: func() any { return new(ordinaryPages) }}

func uploadSmall(dst cuda.DevicePtr, src []byte, stream cuda.Stream) error {
	scratch := scratchPages.Get().(*ordinaryPages)
	copy(scratch[:], src)
	err := cuda.MemcpyHtoDAsync(dst, unsafe.Pointer(scratch), uint64(len(src)), stream)
	scratchPages.Put(scratch)
	return err
}

func (q *queue) copyByDriver(c hostCopy, late bool) error {
	queued := false
	switch {
	case c.direction == toDevice && len(c.host) <= inlineBytes:
	case q.scope.lock == nil && blocked.take(maxBlocked):
		defer blocked.give()
	default:
		if err := q.settle(); err != nil {
			return err
		}
		if queued = q.scope.lock == nil; queued {
			copying <- struct{}{}
		}
	}
	submitted := false
	err := q.uncaptured(errSliceInCapture, func() error {
		err := c.submit(unsafe.Pointer(&c.host[0]), q.handle)
		submitted = err == nil
		return err
	})
	if queued {
		<-copying
	}
	if submitted && late {
		// The slice is kept alive until the driver is done with it.
		err = errors.Join(err, q.settle())
		runtime.KeepAlive(c.host)
	}
	return err
}

// settle waits for the stream on behalf of a copy.
func (q *queue) settle() error {
	err := q.wait(context.Background())
	if err != nil && errors.Is(err, ErrCapturing) {
		return errSliceInCapture
	}
	return err
}

// move copies between c.host and other on the CPU, where other stands for the buffer.
func (c hostCopy) move(other []byte) {
	if c.direction == toHost {
		bulk.Copy(c.host, other)
	} else {
		bulk.Copy(other, c.host)
	}
}

// submit has the driver copy between the buffer and host, which stands for c.host.
func (c hostCopy) submit(host unsafe.Pointer, stream cuda.Stream) error {
	if c.direction == toHost {
		return cuda.MemcpyDtoHAsync(host, c.ptr, uint64(len(c.host)), stream)
	}
	return cuda.MemcpyHtoDAsync(c.ptr, host, uint64(len(c.host)), stream)
}

// typeQuery is the heap storage for asking the driver about an address.
type typeQuery struct {
	attribute cuda.PointerAttribute
	kind      cuda.MemoryType
	value     unsafe.Pointer
}

var typeQueries = sync.Pool{New: func() any {
	query := &typeQuery{attribute: cuda.PointerAttributeMemoryType}
	query.value = unsafe.Pointer(&query.kind)
	return query
}}

// knows reports whether the driver has pinned or manages the memory of host.
func (c *scope) knows(host []byte) (bool, error) {
	query := typeQueries.Get().(*typeQuery)
	defer typeQueries.Put(query)
	query.kind = 0
	address := cuda.DevicePtr(uintptr(unsafe.Pointer(&host[0])))
	err := c.call(func() error { return cuda.PointerGetAttributes(1, &query.attribute, &query.value, address) })
	return query.kind != 0, err
}
