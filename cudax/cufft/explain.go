package cufft

import "errors"

// explain returns what to do about v, if there is something to say, and the
// standard error that v is a case of, if any.
func (v Result) explain() (remedy string, kind error) {
	switch v {
	case ErrNotSupported, ErrNotImplemented:
		kind = errors.ErrUnsupported
	case ErrAllocFailed:
		remedy = "free some device memory"
	case ErrMissingDependency:
		remedy = "cuFFT needs NVRTC and nvJitLink of its own CUDA major version"
	case ErrNoWorkspace:
		remedy = "give the plan a work area"
	}
	return remedy, kind
}
