package core

import (
	"context"
	"fmt"
	"io"

	"github.com/purecuda/purecuda/core/internal/transfer"
	"github.com/purecuda/purecuda/internal/life"
)

// BufferIO reads and writes a buffer's bytes as if they were a file. It is an
// [io.ReaderAt] and an [io.WriterAt], so [io.NewSectionReader] and
// [io.NewOffsetWriter] make streams of it. Calls of a few MiB are the quickest.
type BufferIO struct {
	bytes  *Buffer[byte]
	stream *Stream
}

// IO returns the buffer as a file whose reads and writes are copies on stream.
// It needs no Close, and works while both are open.
func (b *Buffer[T]) IO(stream *Stream) BufferIO { return BufferIO{b.AsBytes(), stream} }

// Size returns the number of bytes.
func (f BufferIO) Size() int64 { return int64(f.bytes.Len()) }

// ReadAt copies from the buffer as [Buffer.CopyToHost] does. A read past the end
// is cut short with [io.EOF].
func (f BufferIO) ReadAt(p []byte, offset int64) (int, error) {
	return f.move(p, offset, transfer.ToHost, io.EOF)
}

// WriteAt copies to the buffer as [Buffer.CopyFromHost] does. A write past the
// end is cut short with [io.ErrShortWrite].
func (f BufferIO) WriteAt(p []byte, offset int64) (int, error) {
	return f.move(p, offset, transfer.ToDevice, io.ErrShortWrite)
}

func (f BufferIO) move(p []byte, offset int64, way transfer.Direction, short error) (int, error) {
	if !f.bytes.state().Usable() {
		return 0, life.Closed("buffer")
	}
	if offset < 0 {
		return 0, fmt.Errorf("offset %d is negative", offset)
	}
	start := int(min(offset, int64(f.bytes.length)))
	n := min(len(p), f.bytes.length-start)
	if err := view[byte](f.bytes, start, n).copyHost(context.Background(), f.stream, p[:n], way); err != nil {
		return 0, err
	}
	if n < len(p) {
		return n, short
	}
	return n, nil
}
