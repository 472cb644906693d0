// Package unsupported words the error for something that a machine cannot do.
package unsupported

import (
	"errors"
	"fmt"
)

// Errorf returns an error with just the given text, which matches [errors.ErrUnsupported].
func Errorf(format string, args ...any) error {
	return message(fmt.Sprintf(format, args...))
}

type message string

func (m message) Error() string { return string(m) }
func (message) Unwrap() error   { return errors.ErrUnsupported }
