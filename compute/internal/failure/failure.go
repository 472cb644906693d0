// Package failure words the errors that the compute packages return.
package failure

import "fmt"

// In returns a function that starts an error with the name of the function of pkg that
// returns it, as in "algo.Sort: ", and leaves nil alone.
func In(pkg string) func(function string, err error) error {
	return func(function string, err error) error {
		if err != nil {
			return fmt.Errorf("%s.%s: %w", pkg, function, err)
		}
		return nil
	}
}
