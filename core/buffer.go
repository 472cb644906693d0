package core

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"sync/atomic"
	"unsafe"

	"github.com/purecuda/purecuda/core/internal/stopped"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/cthread"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/kargs"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
	"github.com/purecuda/purecuda/internal/plain"
)

type argumentLink = bridge.Link[kargs.Object]

// Buffer is an array of T in memory that CUDA can use. As a kernel argument it
// is a pointer to its first element.
//
// Work on a buffer takes effect in the order of the calls, whatever their streams:
// a read waits for earlier writes, and a write for earlier reads and writes.
// Readers overlap each other, and so does work on views that share no byte.
//
// [Buffer.Slice], [Buffer.AsReadOnly], [Buffer.AsUnordered], [Buffer.AsBytes] and
// [Reinterpret] return views. A view needs no Close, and is closed when the buffer
// that it came from is.
type Buffer[T any] struct{ region }

// region is a buffer without its element type.
type region struct {
	argumentLink
	block  *block
	length int
	owns   bool
	// owner keeps the buffer that a view came from out of the collector's hands.
	owner *region
	// finalizer is nil unless the collector is to close the buffer.
	finalizer atomic.Pointer[finalizer]
}

// Memory is a [*Buffer] of any element type, or a tensor view. Copies and fills
// refuse a view that is not contiguous, and do not write to one that is read-only.
type Memory interface {
	// AsBytes returns a view of the memory as bytes.
	AsBytes() *Buffer[byte]
}

func (b *Buffer[T]) state() *life.Handle {
	if b == nil {
		return nil
	}
	return &bridge.State(&b.argumentLink).Handle
}

// acquire adds a hold that the caller gives up with Ref.Release on the result.
func (b *Buffer[T]) acquire() (life.Handle, error) {
	state := b.state()
	if err := state.Acquire("buffer"); err != nil {
		return life.Handle{}, err
	}
	return *state, nil
}

// view returns n elements of type U, starting offset bytes into b.
func view[U, T any](b *Buffer[T], offset, n int) *Buffer[U] {
	handle := *b.state()
	handle.Value += uint64(offset)
	handle.Use.Start, handle.Use.End = handle.Value, handle.Value+uint64(n*sizeOf[U]())
	v := new(Buffer[U])
	v.set(b.block, handle, n)
	if v.owner = b.owner; b.owns {
		v.owner = &b.region
	}
	return v
}

// set points r at n elements that start at handle's address. from may be nil.
func (r *region) set(from *block, handle life.Handle, n int) {
	r.block, r.length = from, n
	*bridge.State(&r.argumentLink) = kargs.Object{Handle: handle, Buffer: true}
}

// open makes r the owner of a new block, which takes over a hold on q, if any.
func (r *region) open(b *block, n int, q *queue) {
	b.ref.Subject = b
	b.queue.Store(q)
	b.ref.Open(b)
	if life.Tracking() && b.owned() {
		b.ref.TrackMemory(b.size, b.placement.Kind.String())
	}
	r.set(b, life.Handle{Value: uint64(b.ptr), Ref: &b.ref, Use: b.use()}, n)
	r.owns = true
}

func sizeOf[T any]() int { return int(reflect.TypeFor[T]().Size()) }

// Close frees the memory after the work submitted so far that uses it, on any
// stream. Closing a buffer from a pool does not wait. A graph that uses the buffer,
// or a result of [Buffer.Retain], puts the free off until it is closed too.
// Even then, closing memory that was borrowed with a [BorrowOptions.Stream] waits for the
// work so far on it. Closing a view does nothing.
//
// The garbage collector closes a forgotten buffer, unless its address has been
// given out by [Buffer.Ptr], [Buffer.Host] or an export.
func (b *Buffer[T]) Close() error {
	if b == nil || !b.owns {
		return nil
	}
	b.finalizer.Swap(nil).cancel(b.state().Ref)
	wasOpen := b.state().Usable()
	if err := b.state().Close(); err != nil || !wasOpen {
		return err
	}
	return b.block.awaitIfBorrowed()
}

// SetStream names the stream whose work may reach the memory by its bare address,
// which cannot be followed. The free comes after all of that stream's work. At
// first it is the one that the buffer was allocated on. A buffer shares the choice
// with its views and the results of [Buffer.Retain]. If it was allocated in a capture
// that is still open, the stream must be in that capture.
func (b *Buffer[T]) SetStream(stream *Stream) error {
	held, err := b.acquire()
	if err != nil {
		return err
	}
	defer held.Ref.Release()
	// A graph still lends a buffer that was freed in its capture.
	memory := life.Handle{Ref: &b.block.ref, Lent: true}
	if err := memory.Acquire("buffer"); err != nil {
		return err
	}
	defer memory.Ref.Release()
	q, err := stream.acquire()
	if err != nil {
		return err
	}
	if c := b.block.capture(); c != nil && q.current.Load().capture != c {
		q.ref.Release()
		return errFreeOutsideCapture
	}
	b.block.named.Store(true)
	if old := b.block.queue.Swap(q); old != nil {
		old.ref.Release()
	}
	return nil
}

// CloseOn is [Buffer.SetStream] followed by [Buffer.Close]. If the stream is
// closed, the buffer stays open. On a view it does nothing.
func (b *Buffer[T]) CloseOn(stream *Stream) error {
	if b == nil || !b.owns || !b.state().Usable() {
		return nil
	}
	if err := b.SetStream(stream); err != nil && b.state().Usable() {
		return err
	}
	return b.Close()
}

// Retain returns a second owner of the same elements, which keeps the memory
// until it is closed too.
func (b *Buffer[T]) Retain() (*Buffer[T], error) {
	handle, err := b.state().Retain("buffer")
	if err != nil {
		return nil, err
	}
	owner := new(Buffer[T])
	owner.set(b.block, handle, b.length)
	owner.owns = true
	owner.finalizer.Store(newFinalizer(handle.Ref))
	return owner, nil
}

// Len returns the number of elements, or 0 if b is closed.
func (b *Buffer[T]) Len() int {
	if !b.state().Usable() {
		return 0
	}
	return b.length
}

// Size returns the number of bytes, or 0 if b is closed.
func (b *Buffer[T]) Size() int { return b.Len() * sizeOf[T]() }

// Ptr returns the address of the first element, or 0 if b is closed. Holding the
// address does not keep the memory alive, and work that is given only the address
// is not ordered with other streams; an [Op] gives both. From now on the garbage
// collector leaves the buffer alone.
func (b *Buffer[T]) Ptr() cuda.DevicePtr {
	state := b.state()
	if !state.Usable() {
		return 0
	}
	if !b.block.known.Load() && state.TryAcquire() {
		b.block.ref.Expose()
		addresses.add(b.block, false)
		state.Ref.Release()
	}
	return cuda.DevicePtr(state.Value)
}

var noBlock block

func (b *Buffer[T]) origin() *block {
	if b == nil || b.block == nil {
		return &noBlock
	}
	return b.block
}

// Placement says where the memory is.
func (b *Buffer[T]) Placement() Placement { return b.origin().placement }

// Resource returns the resource that frees the memory, if there is one.
func (b *Buffer[T]) Resource() (resource MemoryResource, ok bool) {
	resource = b.origin().resource
	return resource, resource != nil
}

// Owner returns the [BorrowOptions.Owner] of the memory, if there is one.
func (b *Buffer[T]) Owner() (owner io.Closer, ok bool) {
	owner = b.origin().owner
	return owner, owner != nil
}

// String describes the buffer, as in "[1024]float32 in device memory at 0x7f3a00000000".
func (b *Buffer[T]) String() string {
	if !b.state().Usable() {
		return "closed buffer"
	}
	return fmt.Sprintf("[%d]%v in %v memory at %#x", b.length, reflect.TypeFor[T](), b.block.placement.Kind, b.state().Value)
}

// Slice returns a view of the elements from index low up to but not including high.
func (b *Buffer[T]) Slice(low, high int) (*Buffer[T], error) {
	if !b.state().Usable() {
		return nil, life.Closed("buffer")
	}
	if low < 0 || low > high || high > b.length {
		return nil, fmt.Errorf("slice [%d:%d] is out of range for a buffer of %d elements", low, high, b.length)
	}
	return view[T](b, low*sizeOf[T](), high-low), nil
}

// AsReadOnly returns a view that work only reads, so that streams can use it side by
// side. Copies and fills refuse to write to it, and a kernel must not.
func (b *Buffer[T]) AsReadOnly() *Buffer[T] { return b.with(order.ReadOnly) }

// AsUnordered returns a view whose work neither waits for other streams' work on the
// memory nor makes that wait. It is for streams that mean to work on the same bytes
// together, such as two kernels that signal each other. The memory is still not
// used before it is allocated, nor freed before that work is done.
func (b *Buffer[T]) AsUnordered() *Buffer[T] { return b.with(order.Unordered) }

func (b *Buffer[T]) with(access order.Access) *Buffer[T] {
	if b == nil {
		return new(Buffer[T])
	}
	v := view[T](b, 0, b.length)
	v.state().Use.Access |= access
	return v
}

// AsBytes returns a view of the memory as bytes. That of a closed or nil buffer
// is closed.
func (b *Buffer[T]) AsBytes() *Buffer[byte] {
	if b == nil {
		return new(Buffer[byte])
	}
	return view[byte](b, 0, b.length*sizeOf[T]())
}

// Reinterpret returns a view of the same bytes as elements of type U. They must
// be a whole number of elements, at an address aligned for U. A tensor view must be
// contiguous, and if it is read-only so is the result.
func Reinterpret[U any](memory Memory) (*Buffer[U], error) {
	element, err := plain.Element[U]()
	if err != nil {
		return nil, err
	}
	if memory == nil {
		return nil, life.Closed("buffer")
	}
	b := memory.AsBytes()
	if !b.state().Usable() {
		return nil, life.Closed("buffer")
	}
	if err := kargs.CheckSource(memory); err != nil {
		return nil, err
	}
	if b.length%element != 0 {
		return nil, fmt.Errorf("%d bytes are not a whole number of %v, which has %d", b.length, reflect.TypeFor[U](), element)
	}
	if err := checkAlignment[U](cuda.DevicePtr(b.state().Value)); err != nil {
		return nil, err
	}
	v := view[U](b, 0, b.length/element)
	v.state().Use.Access = handleOf(memory).Use.Access
	return v, nil
}

// Host returns the elements of a pinned, managed or host buffer as a slice, with
// no copy. It first waits for the work so far on those elements, as a write on a stream
// would: a [Buffer.AsReadOnly] view waits only for writes, and a [Buffer.AsUnordered]
// one only for the allocation.
//
// After adding more work on the elements, call Host again or wait for the stream before
// using the slice. It must not be used once the buffer is closed. From now on the garbage
// collector leaves the buffer alone.
func (b *Buffer[T]) Host() ([]T, error) { return b.HostContext(context.Background()) }

// HostContext is [Buffer.Host] that gives up when ctx ends.
func (b *Buffer[T]) HostContext(ctx context.Context) ([]T, error) {
	if err := stopped.Check(ctx); err != nil {
		return nil, err
	}
	if !b.state().Usable() {
		return nil, life.Closed("buffer")
	}
	if kind := b.block.placement.Kind; b.length > 0 && !kind.HostAccessible() {
		return nil, fmt.Errorf("the host cannot reach %v memory; use CopyToHost, or a pinned or managed buffer", kind)
	}
	if !cthread.InCallback() { // which cannot wait, and has its place in a stream
		if err := b.state().Use.WaitRunning(ctx); err != nil {
			return nil, err
		}
	}
	ptr := b.Ptr()
	if ptr == 0 && b.length > 0 {
		return nil, life.Closed("buffer")
	}
	return hostSlice[T](uint64(ptr), b.length), nil
}

func hostSlice[T any](address uint64, n int) []T {
	if n == 0 {
		return nil
	}
	return unsafe.Slice((*T)(ffi.Pointer(uintptr(address))), n)
}
