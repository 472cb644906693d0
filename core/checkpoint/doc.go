// Package checkpoint moves a process's GPU state to host memory and back, so that
// another job can have the GPU meanwhile, or a tool such as CRIU can save the process.
//
// It needs Linux and a driver with CUDA 12.8. Elsewhere, and with an older driver,
// errors match [errors.ErrUnsupported]; with no driver, loader.ErrNotFound. The
// process can be any CUDA program, and goes through these states:
//
//	Running → Lock → Locked → Checkpoint → Checkpointed → Restore → Locked → Unlock → Running
//
// Its CPU threads keep running throughout, until they make a CUDA call.
//
// The first call initializes the caller's CUDA driver, as restoring needs, but
// creates no context. Calls other than Lock block until the driver is done.
package checkpoint
