package nccl

// explain returns what to do about v, if there is something to say. No status of
// NCCL is a case of a standard error.
func (v Result) explain() (remedy string, kind error) {
	switch v {
	case ErrUnhandledCUDA, ErrSystem, ErrInternal, ErrInvalidArgument, ErrInvalidUsage:
		remedy = "set NCCL_DEBUG=WARN for details"
	case ErrRemote:
		remedy = "another rank has exited, or the network has failed"
	}
	return remedy, kind
}
