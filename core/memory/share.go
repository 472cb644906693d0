package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/internal/stopped"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/kargs"
	"github.com/purecuda/purecuda/internal/life"
	"github.com/purecuda/purecuda/internal/order"
	"github.com/purecuda/purecuda/internal/plain"
)

// sharingRefused explains the answers of a driver that advertises sharing but
// does not allow it.
func sharingRefused(err error) error {
	for _, status := range []cuda.Result{cuda.ErrInvalidValue, cuda.ErrNotSupported, cuda.ErrNotPermitted} {
		if errors.Is(err, status) {
			return fmt.Errorf("the driver refused sharing, as it does under WSL, in some sandboxes and without an IMEX channel for fabric handles; memory that is not shared may still work (%w): %w",
				errors.ErrUnsupported, err)
		}
	}
	return err
}

// withDescriptor calls fn with the number of an open file.
func withDescriptor(f *os.File, fn func(fd uintptr) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = fn(fd) }); closed != nil {
		return closed
	}
	return err
}

// ExportBuffer describes a buffer, or a contiguous view of one, to other processes.
// The caller closes the result. The buffer comes from a shareable [Pool] or a
// [Virtual] with Sharing, or was itself imported from a pool.
//
// It waits for the allocation and for the work so far that writes the buffer, so
// the importer can read it at once. To order later work, share an event. A pool's buffer
// must stay open here until every importer has closed its own or ended. Virtual memory
// lasts while any process maps it or holds its files.
func ExportBuffer(m core.Memory) (*Descriptor, error) {
	return ExportBufferContext(context.Background(), m)
}

// ExportBufferContext is [ExportBuffer] that gives up when ctx ends.
func ExportBufferContext(ctx context.Context, m core.Memory) (*Descriptor, error) {
	if err := stopped.Check(ctx); err != nil {
		return nil, err
	}
	var holds life.Holds
	defer holds.Release()
	b, err := hold(&holds, m)
	if err != nil {
		return nil, err
	}
	export, err := exporterOf(b)
	if err = cmp.Or(err, kargs.CheckSource(m)); err != nil {
		return nil, err
	}
	if err := holds[0].Use.With(order.ReadOnly).Wait(ctx); err != nil {
		return nil, wrapError("export a buffer", err)
	}
	return export(b)
}

// exporterOf returns the function that describes b, which the caller holds.
func exporterOf(b *core.Buffer[byte]) (func(*core.Buffer[byte]) (*Descriptor, error), error) {
	resource, _ := b.Resource()
	owner, _ := b.Owner()
	if p, ok := resource.(*Pool); ok && p.driverOrEmpty().shared != nil {
		return p.exportBuffer, nil
	}
	if v, ok := resource.(*Virtual); ok && v.usable() == nil && v.options.Sharing != NotShared {
		return v.exportBuffer, nil
	}
	switch imported := owner.(type) {
	case *importedAllocation:
		return imported.pool.exportBuffer, nil
	case *importedRange:
		return nil, errors.New("imported virtual memory cannot be exported again; pass on the descriptor that it came from")
	}
	return nil, fmt.Errorf("%v cannot be shared; allocate it from a pool with PoolOptions.Shareable, or with VirtualOptions.Sharing", b)
}

// ImportBuffer returns the buffer that a descriptor describes, as elements of type
// T, for the stream's device. The caller closes it, which waits for the stream;
// after that the exporter may free the memory.
//
// The pool of a buffer is imported with it if need be. A buffer can be imported
// any number of times, also by the process that made it, and each result is
// closed by itself. Within a process, work on them all is ordered as on one buffer. A
// size beyond the real memory gives [ErrBadDescriptor].
func ImportBuffer[T any](stream *core.Stream, d *Descriptor) (b *core.Buffer[T], err error) {
	element, err := plain.Element[T]()
	if err != nil {
		return nil, err
	}
	if err := bridge.CheckStream(stream); err != nil {
		return nil, err
	}
	err = d.use(func(c *descriptorData) error {
		if c.Size%uint64(element) != 0 {
			return fmt.Errorf("%d bytes are not a whole number of %T, which has %d", c.Size, *new(T), element)
		}
		open := importAllocation
		if c.Kind == VirtualDescriptor {
			open = importRange
		}
		m, err := open(stream.Device(), c)
		if err != nil {
			return err
		}
		b, err = core.Borrow[T](m.start+cuda.DevicePtr(c.Offset), int(c.Size)/element, &core.BorrowOptions{Owner: m.owner, Stream: stream, Placement: m.placement})
		if err != nil {
			return errors.Join(err, m.owner.Close())
		}
		if s, virtual := m.owner.(*importedRange); virtual {
			for i, each := range s.mappings {
				each.identify(c.tokens[i], b.AsBytes())
			}
		}
		return nil
	}, BufferDescriptor, VirtualDescriptor)
	return b, wrapError("import a buffer", err)
}

// importedMemory is the allocation or chunks that an imported buffer lies in.
type importedMemory struct {
	start     cuda.DevicePtr
	placement core.Placement
	owner     io.Closer
}

// Imported reports whether m is, or is a view of, a result of [ImportBuffer].
func Imported(m core.Memory) bool {
	if m == nil {
		return false
	}
	switch owner, _ := m.AsBytes().Owner(); owner.(type) {
	case *importedAllocation, *importedRange:
		return true
	}
	return false
}
