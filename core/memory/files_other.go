//go:build !linux

package memory

import (
	"os"

	"github.com/purecuda/purecuda/core/internal/unsupported"
)

// errNoSharing is why this system cannot share memory between processes, if it cannot.
var errNoSharing = unsupported.Errorf("sharing memory between processes needs Linux")

func ownFile(fd int) *os.File { return os.NewFile(uintptr(fd), "CUDA memory") }

func duplicate(*os.File) (*os.File, error) { return nil, errNoSharing }

func isStream(Socket) (bool, error) { return false, errNoSharing }

func sendWithFiles(Socket, []byte, []*os.File) (int, error) { return 0, errNoSharing }

func receiveWithFiles(Socket, []byte) (int, []*os.File, error) { return 0, nil, errNoSharing }
