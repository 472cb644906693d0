package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/core/internal/stopped"
	"github.com/purecuda/purecuda/core/internal/unsupported"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/life"
)

// State is where a process is in the cycle of checkpointing. The zero State is none
// of them, and comes only with an error.
type State uint32

// The states.
const (
	Running      = 1 + State(cuda.ProcessStateRunning)      // it can use CUDA
	Locked       = 1 + State(cuda.ProcessStateLocked)       // its CUDA calls block
	Checkpointed = 1 + State(cuda.ProcessStateCheckpointed) // locked, and it holds nothing on a GPU
	Failed       = 1 + State(cuda.ProcessStateFailed)       // a step went wrong for good; end the process
)

var stateNames = map[State]string{Running: "running", Locked: "locked", Checkpointed: "checkpointed", Failed: "failed"}

// String returns the state's name.
func (s State) String() string {
	if name, ok := stateNames[s]; ok {
		return name
	}
	return fmt.Sprintf("unknown (%d)", uint32(s))
}

// Process is a process that uses CUDA. It holds only the ID, so it needs no closing.
// A step taken in the wrong state fails with [cuda.ErrIllegalState] and changes nothing.
type Process struct{ pid int32 }

// NewProcess returns the process with an ID, which must be positive. It does not call the driver.
func NewProcess(pid int) (*Process, error) {
	if pid <= 0 || pid > math.MaxInt32 {
		return nil, fmt.Errorf("%d is not a process ID: %w", pid, cuda.ErrInvalidValue)
	}
	return &Process{int32(pid)}, nil
}

// PID returns the process's ID, or 0 for a nil Process.
func (p *Process) PID() int {
	if p == nil {
		return 0
	}
	return int(p.pid)
}

// State returns the state that the process is in.
func (p *Process) State() (State, error) {
	var state cuda.ProcessState
	if err := p.call("read the state of", func() error { return cuda.CheckpointProcessGetState(p.pid, &state) }); err != nil {
		return 0, err
	}
	return 1 + State(state), nil
}

// RestoreThreadID returns the ID of the driver's thread in the process. A tool that
// freezes the process must let that thread run during each step.
func (p *Process) RestoreThreadID() (int, error) {
	var id int32
	err := p.call("find the restore thread of", func() error { return cuda.CheckpointProcessGetRestoreThreadID(p.pid, &id) })
	return int(id), err
}

// Lock makes a [Running] process's further CUDA calls block, and waits for its GPU
// work to finish. If ctx's deadline comes first, the process keeps running and the
// error matches [context.DeadlineExceeded].
//
// The driver knows deadlines but cannot be interrupted. If ctx is cancelled, Lock
// returns at once, and unlocks the process in the background when the driver is done.
func (p *Process) Lock(ctx context.Context) error {
	if err := stopped.Check(ctx); err != nil {
		return fmt.Errorf("cannot lock process %d: %w", p.PID(), err)
	}
	result, abandoned := make(chan error), make(chan struct{})
	go func() {
		err := p.transition("lock", Running, func() error { return p.lockBy(ctx) })
		select {
		case result <- err:
		case <-abandoned:
			if err == nil {
				life.Warn(p.Unlock())
			}
		}
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return <-result // the driver gives up now too
	}
	close(abandoned)
	return fmt.Errorf("cannot lock process %d: %w", p.PID(), stopped.By(ctx))
}

// lockBy gives the driver until ctx's deadline.
func (p *Process) lockBy(ctx context.Context) error {
	var args cuda.CheckpointLockArgs // whose zero time-out is none
	if deadline, ok := ctx.Deadline(); ok {
		args.TimeoutMs = uint32(min(max(time.Until(deadline).Milliseconds()+1, 1), math.MaxUint32))
	}
	err := cuda.CheckpointProcessLock(p.pid, &args)
	if errors.Is(err, cuda.ErrNotReady) {
		return fmt.Errorf("it is still busy, and keeps running: %w (%w)", context.DeadlineExceeded, err)
	}
	return err
}

// Checkpoint copies a [Locked] process's GPU memory into its host memory, which
// needs room for it, and releases its GPUs.
func (p *Process) Checkpoint() error {
	return p.transition("checkpoint", Locked, func() error {
		return cuda.CheckpointProcessCheckpoint(p.pid, new(cuda.CheckpointCheckpointArgs))
	})
}

// Restore gives a [Checkpointed] process its GPU state back and leaves it [Locked].
// With an empty mapping it returns to the GPUs that it had. Any other mapping needs
// CUDA 13.0, and is checked before the process is touched; see [Mapping].
//
// Make sure that the GPUs have room first: some drivers cannot try again after
// running out of memory.
func (p *Process) Restore(mapping Mapping) error {
	return p.transition("restore", Checkpointed, func() error {
		args, err := mapping.args(p.PID())
		if err != nil {
			return err
		}
		return cuda.CheckpointProcessRestore(p.pid, args)
	})
}

// Unlock lets a [Locked] process use CUDA again.
func (p *Process) Unlock() error {
	return p.transition("unlock", Locked, func() error { return cuda.CheckpointProcessUnlock(p.pid, new(cuda.CheckpointUnlockArgs)) })
}

// transition runs fn, a driver call that needs the process in the state from, and
// explains its error.
func (p *Process) transition(action string, from State, fn func() error) error {
	return p.call(action, func() error {
		err := fn()
		if errors.Is(err, cuda.ErrIllegalState) {
			if state, stateErr := p.State(); stateErr == nil && state != from {
				return fmt.Errorf("it is %v, not %v: %w", state, from, err)
			}
		}
		return err
	})
}

// initialized keeps a process that has locked itself from blocking in cuInit.
var initialized atomic.Bool

// call runs fn with the driver initialized, and explains its error.
func (p *Process) call(action string, fn func() error) error {
	if p.PID() == 0 {
		return life.Closed("process")
	}
	if runtime.GOOS != "linux" {
		return fmt.Errorf("CUDA checkpoints need Linux: %w", errors.ErrUnsupported)
	}
	// A caller that sees no GPU itself may still be able to act on another process.
	var initErr error
	if !initialized.Load() {
		if initErr = cuda.Init(0); initErr == nil {
			initialized.Store(true)
		}
	}
	err := fn()
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errNoRemapping):
	case errors.Is(err, errors.ErrUnsupported), errors.Is(err, cuda.ErrNotFound):
		err = fmt.Errorf("%w: %w", errNoCheckpoints, err)
	case errors.Is(err, cuda.ErrNotInitialized) && initErr != nil:
		err = initErr
	case errors.Is(err, cuda.ErrNotInitialized):
		err = notCUDA{err}
	}
	return fmt.Errorf("cannot %s process %d: %w", action, p.pid, err)
}

var (
	errNoCheckpoints = unsupported.Errorf("the driver lacks checkpointing, on this machine or for what the process uses")
	errNoRemapping   = unsupported.Errorf("restoring onto other GPUs needs a driver with CUDA 13.0")
)

// notCUDA replaces the usual advice for its status, which here is about the other process.
type notCUDA struct{ error }

func (notCUDA) Error() string {
	return "it does not exist, has not initialized CUDA, or is out of the caller's reach (CUDA_ERROR_NOT_INITIALIZED)"
}

func (e notCUDA) Unwrap() error { return e.error }
