package memory

import (
	"cmp"
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// errNoSharing is why this system cannot share memory between processes, if it cannot.
var errNoSharing error

const fileName = "CUDA memory"

// ownFile takes over a file descriptor, and keeps it from child processes.
func ownFile(fd int) *os.File {
	unix.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), fileName)
}

func duplicate(f *os.File) (second *os.File, err error) {
	err = withDescriptor(f, func(fd uintptr) error {
		n, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
		if err == nil {
			second = os.NewFile(uintptr(n), fileName)
		}
		return os.NewSyscallError("fcntl", err)
	})
	return second, err
}

func isStream(conn Socket) (bool, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false, err
	}
	var kind int
	closed := raw.Control(func(fd uintptr) { kind, err = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_TYPE) })
	return kind == unix.SOCK_STREAM, errors.Join(closed, os.NewSyscallError("getsockopt", err))
}

// sendWithFiles sends the files, which stay open meanwhile, and some of data.
func sendWithFiles(conn Socket, data []byte, files []*os.File) (n int, err error) {
	defer runtime.KeepAlive(files)
	var fds []int
	for _, f := range files {
		if err := withDescriptor(f, func(fd uintptr) error { fds = append(fds, int(fd)); return nil }); err != nil {
			return 0, err
		}
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	failed := raw.Write(func(fd uintptr) bool {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			n, err = unix.SendmsgN(int(fd), data, rights, nil, unix.MSG_NOSIGNAL)
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	if failed != nil {
		return 0, failed
	}
	return n, os.NewSyscallError("sendmsg", err)
}

// receiveWithFiles reads once. The caller closes the files, even after an error.
func receiveWithFiles(conn Socket, data []byte) (n int, files []*os.File, err error) {
	control := make([]byte, unix.CmsgSpace(4*MaxChunks)+512) // with room for credentials
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, nil, err
	}
	var controlSize, flags int
	failed := raw.Read(func(fd uintptr) bool {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			n, controlSize, flags, _, err = unix.Recvmsg(int(fd), data, control, unix.MSG_CMSG_CLOEXEC)
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	if err := cmp.Or(failed, os.NewSyscallError("recvmsg", err)); err != nil {
		return 0, nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlSize])
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m) // none from a message of another type
		for _, fd := range fds {
			files = append(files, ownFile(fd))
		}
	}
	if flags&unix.MSG_CTRUNC != 0 {
		err = errors.New("its files were dropped, probably at this process's limit on open files")
	}
	return n, files, err
}
