package cupti

import (
	"errors"
	"io/fs"
)

// explain returns what to do about v, if there is something to say, and the
// standard error that v is a case of, if any.
func (v Result) explain() (remedy string, kind error) {
	switch v {
	case ErrNotSupported, ErrAPINotImplemented, ErrVirtualizedDeviceNotSupported, ErrConfidentialComputingNotSupported,
		ErrCmpDeviceNotSupported, ErrMIGDeviceNotSupported, ErrSLIDeviceNotSupported, ErrWslDeviceNotSupported:
		kind = errors.ErrUnsupported
	case ErrNotInitialized:
		remedy = "CUPTI could not start; check that the driver works and supports this CUPTI's CUDA version"
	case ErrInsufficientPrivileges, ErrVirtualizedDeviceInsufficientPrivileges:
		kind, remedy = fs.ErrPermission, "the driver allows only administrators to profile"
	case ErrMultipleSubscribersNotSupported:
		remedy = "another profiler is attached to this process"
	}
	return remedy, kind
}
