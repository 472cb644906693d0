// Package stopped words the error of a wait that its context ended.
package stopped

import (
	"context"
	"errors"
	"fmt"
)

// Check is [By] for a context that a user gave, which may be nil.
func Check(ctx context.Context) error {
	if ctx == nil {
		return errors.New("the context.Context is nil")
	}
	return By(ctx)
}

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
