package curand

import "errors"

// explain returns what to do about v, if there is something to say, and the
// standard error that v is a case of, if any.
func (v Status) explain() (remedy string, kind error) {
	switch v {
	case ErrArchMismatch, ErrDoublePrecisionRequired:
		kind, remedy = errors.ErrUnsupported, "this GPU lacks a feature that the call needs"
	case ErrLengthNotMultiple:
		remedy = "normal values come in pairs, and quasirandom ones in multiples of the dimension"
	case ErrAllocationFailed:
		remedy = "free some device memory"
	case ErrPreexistingFailure:
		remedy = "earlier work on the GPU has failed"
	}
	return remedy, kind
}
