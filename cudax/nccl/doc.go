// Package nccl is the whole host API of NCCL, for communication between GPUs,
// generated from nccl.h. Most programs want package compute/collective. NVIDIA
// ships NCCL only for Linux.
//
// Functions mirror C, with an error in place of the status; docs/bindings.md has
// the rules. The library is opened by the first call. Without it, calls return an
// error that matches loader.ErrNotFound. A function that the installed version
// lacks returns one that matches [errors.ErrUnsupported]. A failure is
// an [*Error], which [errors.Is] matches with constants such as [ErrRemote].
//
// A group belongs to an OS thread, so hold [runtime.LockOSThread] from
// [GroupStart] to [GroupEnd]. On a communicator that does not block,
// [ErrInProgress] is no failure: poll [CommGetAsyncError]. NCCL may then write
// through a pointer argument after the call has returned, so keep its target
// alive until the work is done.
package nccl
