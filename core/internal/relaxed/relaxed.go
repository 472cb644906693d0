// Package relaxed makes driver calls that a strict graph capture, anywhere in the
// process, would forbid and be spoilt by.
package relaxed

import (
	"errors"
	"runtime"
	"sync"

	"github.com/purecuda/purecuda/cuda"
)

// modes is heap storage for the driver to write to.
var modes = sync.Pool{New: func() any { return new(cuda.StreamCaptureMode) }}

// Do runs fn on a locked thread, in the capture mode that forbids nothing. If the
// mode cannot be changed it reports that, and runs fn all the same.
func Do(fn func() error) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	mode := modes.Get().(*cuda.StreamCaptureMode)
	defer modes.Put(mode)
	*mode = cuda.StreamCaptureModeRelaxed
	if err := cuda.ThreadExchangeStreamCaptureMode(mode); err != nil {
		return errors.Join(err, fn())
	}
	defer func() {
		if failure := cuda.ThreadExchangeStreamCaptureMode(mode); failure != nil {
			err = errors.Join(err, failure)
		}
	}()
	return fn()
}
