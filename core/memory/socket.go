package memory

import (
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/purecuda/purecuda/internal/life"
)

// Socket is a Unix socket of any type, as a *net.UnixConn or an *os.File.
type Socket interface {
	io.ReadWriter
	syscall.Conn
}

// Send writes a descriptor and its files to a socket, for [Receive]. The descriptor
// stays the caller's. It needs Linux.
//
// It blocks until the connection's deadline. On a stream socket, only one
// goroutine may write at a time.
func Send(conn Socket, d *Descriptor) error {
	if life.IsNil(conn) {
		return life.Closed("connection")
	}
	return wrapError("send a descriptor", d.use(func(c *descriptorData) error {
		data, err := c.encode()
		if err != nil {
			return err
		}
		n, err := sendWithFiles(conn, data, c.attached)
		if err == nil && n < len(data) {
			_, err = conn.Write(data[n:])
		}
		return err
	}))
}

// Receive reads what one call of [Send] wrote, and no more. The caller closes the
// result. If the other side has closed the connection or ended, the error is
// [io.EOF], or matches [io.ErrUnexpectedEOF] in the middle of a descriptor. After
// that or [ErrBadDescriptor], a stream socket is out of step: close it.
//
// It blocks until the connection's deadline. On a stream socket, only one
// goroutine may read at a time, and none through a buffer, which loses the files.
func Receive(conn Socket) (*Descriptor, error) {
	if life.IsNil(conn) {
		return nil, life.Closed("connection")
	}
	stream, err := isStream(conn)
	if err != nil {
		return nil, fmt.Errorf("receive a descriptor: %w", err)
	}
	data := make([]byte, maxRecordSize+1) // so that a longer message shows
	first := data
	if stream {
		first = data[:headerSize]
	}
	n, files, err := receiveWithFiles(conn, first)
	if n == 0 && len(files) == 0 && (err == nil || errors.Is(err, io.EOF)) {
		return nil, io.EOF
	}
	if err == nil && stream {
		n, err = readRest(conn, data, n)
	}
	var r record
	if err == nil {
		r, err = decode(data[:n])
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("receive a descriptor: %w", err), closeFiles(files))
	}
	d, err := newDescriptor(r, files)
	return d, wrapError("receive a descriptor", err)
}

// readRest reads to the end of the descriptor of which data has n bytes.
func readRest(conn io.Reader, data []byte, n int) (length int, err error) {
	if _, err = io.ReadFull(conn, data[n:headerSize]); err == nil {
		if length, err = recordLength(data); err == nil {
			_, err = io.ReadFull(conn, data[headerSize:length])
		}
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return length, err
}
