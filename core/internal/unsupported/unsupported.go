// Package unsupported words the error for something that a machine cannot do.
package unsupported

import (
	"errors"
	"fmt"
)

// Errorf returns an error that matches [errors.ErrUnsupported].
func Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), errors.ErrUnsupported)
}
