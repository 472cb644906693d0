package cuda

import (
	"errors"
	"io/fs"
)

// ErrContextLost is matched by each status that no later call in the context
// recovers from, such as [ErrIllegalAddress]. The process must restart.
var ErrContextLost = errors.New("the CUDA context is lost, and the process must restart")

// contextLost ends the remedy for each fault that no later call recovers from.
const contextLost = "; the context is lost, so every later call fails too and the process must restart"

// findKernel follows contextLost when a kernel is to blame.
const findKernel = contextLost + ". The faulting kernel may have been launched well before this call: to find it, " +
	"compile with line info and run under compute-sanitizer, or set CUDA_LAUNCH_BLOCKING=1"

// explain returns what to do about v, if there is something to say, and the
// standard error that v is a case of, if any.
func (v Result) explain() (remedy string, kind error) {
	switch v {
	case ErrNotSupported:
		return "this device, driver or operating system cannot do that", errors.ErrUnsupported
	case ErrCallRequiresNewerDriver:
		return "update the NVIDIA driver", errors.ErrUnsupported
	case ErrUnsupportedPTXVersion:
		return "the PTX comes from a toolkit newer than the driver; compile to a cubin or update the driver", errors.ErrUnsupported
	case ErrPeerAccessUnsupported:
		return "these two devices cannot reach each other's memory; copy between them instead", errors.ErrUnsupported
	case ErrCompatNotSupportedOnDevice:
		return "the forward-compatibility libcuda does not work on this GPU; take it off the library path", errors.ErrUnsupported
	case ErrUnsupportedLimit, ErrUnsupportedExecAffinity, ErrUnsupportedDevsideSync, ErrCDPNotSupported:
		return "", errors.ErrUnsupported
	case ErrNotPermitted:
		return "the process lacks the privilege, or the call is not allowed here, as inside a host callback", fs.ErrPermission
	}
	if remedy := v.fault(); remedy != "" {
		return remedy, ErrContextLost
	}
	return v.remedy(), nil
}

func (v Result) remedy() string {
	switch v {
	case ErrOutOfMemory:
		return "free memory or ask for less; nvidia-smi shows what other processes hold"
	case ErrNotInitialized:
		return "call cuda.Init first"
	case ErrDeinitialized:
		return "the driver is shutting down with the process"
	case ErrStubLibrary:
		return "the libcuda that was loaded is the toolkit's link-time stub; take its stubs folder off the library path and install the NVIDIA driver"
	case ErrDeviceUnavailable:
		return "another process has the GPU to itself, or its compute mode forbids use; see nvidia-smi"
	case ErrNoDevice:
		return "the driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES, and that a container was given the GPU"
	case ErrInvalidDevice:
		return "there is no such device; they count from 0, among those in CUDA_VISIBLE_DEVICES"
	case ErrSystemDriverMismatch:
		return "libcuda and the kernel module are different versions; after a driver update, reboot"
	case ErrSystemNotReady:
		return "a service that the GPUs need is not running; on an NVSwitch machine, start nvidia-fabricmanager"
	case ErrInvalidContext:
		return "this thread has no usable current context; lock the goroutine to its thread and push one"
	case ErrContextIsDestroyed:
		return "the context was destroyed or reset while still in use"
	case ErrInvalidHandle:
		return "the handle was destroyed, or belongs to another context"
	case ErrInvalidImage:
		return "the data is not a whole cubin, fatbin or NUL-terminated PTX that this driver can read"
	case ErrNoBinaryForGPU:
		return "the code was not built for this GPU; compile for its architecture or include PTX"
	case ErrInvalidPTX:
		return "the driver could not compile the PTX; check that its target is no newer than this GPU"
	case ErrJITCompilerNotFound:
		return "the driver's PTX compiler (libnvidia-ptxjitcompiler) is missing; install it or load a cubin"
	case ErrLaunchOutOfResources:
		return "a block needs more registers or shared memory than the GPU has; use fewer threads per block"
	case ErrCooperativeLaunchTooLarge:
		return "all blocks of a cooperative launch must fit on the GPU at once; use a smaller grid"
	case ErrStreamCaptureUnsupported:
		return "that call is not allowed while a stream is being captured; make it before or after"
	case ErrStreamCaptureInvalidated:
		return "an earlier error spoiled this capture; end it and begin again"
	case ErrStreamCaptureUnjoined:
		return "a stream forked from the capture was not joined; make the first stream wait for it before ending"
	case ErrStreamCaptureWrongThread:
		return "only a capture in relaxed mode can end on another thread"
	}
	return ""
}

// fault describes a status that loses the context, and is empty for any other.
func (v Result) fault() string {
	switch v {
	case ErrIllegalAddress:
		return "a kernel used an address outside its memory" + findKernel
	case ErrMisalignedAddress:
		return "a kernel used an address that is not aligned for its type" + findKernel
	case ErrInvalidAddressSpace:
		return "a kernel used an instruction on the wrong kind of memory" + findKernel
	case ErrAssert:
		return "an assert in a kernel failed and printed its place to standard error" + findKernel
	case ErrHardwareStackError:
		return "a kernel overflowed or damaged its stack" + findKernel
	case ErrIllegalInstruction, ErrInvalidPC:
		return "a kernel ran into invalid code" + findKernel
	case ErrLaunchFailed:
		return "a kernel faulted or trapped" + findKernel
	case ErrLaunchTimeout:
		return "a kernel ran longer than the watchdog allows" + findKernel
	case ErrTensorMemoryLeak:
		return "a kernel ended without freeing its tensor memory" + findKernel
	case ErrContained:
		return "the GPU stopped a bad access to a peer, or a hardware fault" + findKernel
	case ErrMPSClientTerminated:
		return "the MPS server ended this client" + contextLost
	case ErrExternalDevice:
		return "a device that shares memory with the GPU reported a fault" + contextLost
	}
	return ""
}
