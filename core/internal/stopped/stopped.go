// Package stopped words the error of a wait that its context ended.
package stopped

import (
	"context"
	"errors"
	"fmt"
)

// By returns nil until ctx is done, and then an error that matches both ctx.Err
// and [context.Cause].
func By(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	cause := context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}
