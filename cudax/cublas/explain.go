package cublas

import "errors"

// explain returns what to do about v, if there is something to say, and the
// standard error that v is a case of, if any.
func (v Status) explain() (remedy string, kind error) {
	switch v {
	case ErrNotSupported:
		kind, remedy = errors.ErrUnsupported, "this cuBLAS has no kernel for these types, sizes and alignments on this GPU"
	case ErrArchMismatch:
		kind, remedy = errors.ErrUnsupported, "this GPU lacks a feature that the call needs"
	case ErrNotInitialized:
		remedy = "the handle is not valid, or cuBLAS could not start; check that it is no newer than the driver's CUDA major version"
	case ErrAllocFailed:
		remedy = "free some device memory"
	case ErrInvalidValue:
		remedy = "set CUBLASLT_LOG_LEVEL=1 to see which argument is wrong"
	}
	return remedy, kind
}
