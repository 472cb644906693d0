// Package collective moves and combines buffers between GPUs, in one process or
// across machines, through NCCL 2.20 or newer. NVIDIA ships that only for Linux.
//
// A communicator has one rank on each of its GPUs, and a [Comm] is one rank. [New]
// makes all the ranks in this process; [Join] makes one of many processes'. Every
// rank then makes the same calls in the same order, with buffers of the same length
// and type:
//
//	err := collective.AllReduce(ctx, stream, x, x, collective.Sum, comm)
//
// A call adds work to the stream and returns. Its buffers are ordered and kept
// alive as a kernel's are, and it can be captured into a graph. It takes a context
// because NCCL connects ranks when it first needs to, and waits for them then. So
// give each rank a goroutine of its own, or put the calls of all in one [Group].
//
// # Failure
//
// A communicator is aborted when NCCL reports an error, or when a context ends in
// one of its calls or in a wait for its work, such as [core.Stream.Sync]. Its
// unfinished work stops. Its calls, and launches of graphs that have them, fail with
// [ErrAborted]. So do waits and copies of slices on the streams that had that work,
// and on those that come after them or use what they wrote, until the ranks in this
// process are closed. Close them, and their graphs, and make a new communicator.
//
// Other processes learn of an abort from NCCL or by their own deadline. Over NVLink
// or shared memory they can first be given wrong values, so confirm with
// [Comm.Barrier] a result that will outlive the job.
package collective
