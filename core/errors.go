package core

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/cthread"
	"github.com/purecuda/purecuda/internal/life"
)

var (
	// ErrClosed is matched by the error for using a closed, nil or zero object.
	ErrClosed = life.ErrClosed
	// ErrCapturing is matched by the error for a call that a graph capture cannot
	// record, or cannot be ordered with. The capture is unharmed.
	ErrCapturing = bridge.ErrCapturing
	// ErrInCallback is the error for a call made from a host callback.
	ErrInCallback = cthread.ErrInCallback
	// ErrOutOfMemory is matched by every failure for want of GPU or pinned
	// memory. The program can go on. See [OutOfMemoryError] for the sizes.
	ErrOutOfMemory error = cuda.ErrOutOfMemory
	// ErrContextLost is matched by every error that only a restart of the process
	// mends, such as that for a kernel's bad address. See [FaultError].
	ErrContextLost = cuda.ErrContextLost
)

// SetWarningHandler makes handle receive the problems that have no caller to
// return to, such as a free that failed after Close had returned. It can be
// called from any goroutine. By default, and with nil, they are dropped.
func SetWarningHandler(handle func(error)) {
	life.SetWarningHandler(func(err error) {
		if handle != nil && !errors.Is(err, cuda.ErrDeinitialized) {
			handle(err)
		}
	})
}

// destroyFailed names the object in the error, if any, from destroying it.
func destroyFailed(kind string, handle uint64, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("free %s %#x: %w", kind, handle, err)
}
