package collective

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/purecuda/purecuda/compute/internal/failure"
	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cudax/nccl"
)

// ErrAborted is matched by every error of a communicator that has been aborted. Such
// an error also matches its cause: that of a context, or a status such as
// [nccl.ErrRemote], which comes with NCCL's own last message.
var ErrAborted = errors.New("the communicator was aborted")

var (
	errClosed     = fmt.Errorf("the communicator is %w", core.ErrClosed)
	errNilContext = errors.New("the context.Context is nil")
)

var failed = failure.In("collective")

// explain adds to a status the last warning that NCCL logged in this process.
func explain(err error) error {
	if err == nil || !errors.As(err, new(nccl.Result)) {
		return err
	}
	message, _ := nccl.GetLastError(0) // without one there is still the status
	if message = strings.TrimSpace(message); message == "" {
		return err
	}
	return fmt.Errorf("%w; NCCL's last message: %q", err, message)
}

// started returns the failure, if it is one, of a call that does not block.
func started(err error) error {
	if err != nil && errors.Is(err, nccl.ErrInProgress) {
		return nil
	}
	return explain(err)
}

// whyEnded returns an error that matches both the error and the cause of ctx.
func whyEnded(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// requireNCCL returns an error that names feature unless NCCL is 2.minor or newer.
func requireNCCL(minor int32, feature string) error {
	var code int32
	if err := nccl.GetVersion(&code); err != nil {
		return err
	}
	if code < 20000+100*minor {
		return fmt.Errorf("%s needs NCCL 2.%d, and the installed one has the version code %d: %w", feature, minor, code, errors.ErrUnsupported)
	}
	return nil
}

func checkLibrary() error {
	if os.Getenv("NCCL_COMM_BLOCKING") == "1" {
		return errors.New("NCCL_COMM_BLOCKING=1 makes NCCL's calls impossible to cancel; unset it")
	}
	return requireNCCL(20, "a communicator")
}
