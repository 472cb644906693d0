// Checkpoints. Every process ID but the largest stands for one imaginary CUDA
// process; no real process is touched.
#include "standin.h"

#if SINCE(12, 8)

static CUprocessState state = CU_PROCESS_STATE_RUNNING;

#define PROCESS(pid) note("pid=%d", pid); if (pid == INT32_MAX) return CUDA_ERROR_NOT_INITIALIZED
#define STEP(from, to) \
	if (state != CU_PROCESS_STATE_##from) return CUDA_ERROR_ILLEGAL_STATE; \
	state = CU_PROCESS_STATE_##to; \
	return CUDA_SUCCESS
// RESERVED refuses arguments that are not zero from an offset on.
#define RESERVED(args, offset) \
	for (size_t i = offset; args && i < sizeof *args; i++) \
		if (((const char *)args)[i]) return violation(CUDA_ERROR_INVALID_VALUE, "reserved byte %zu is set", i)

CUresult cuCheckpointProcessGetState(int pid, CUprocessState *out) {
	ENTER();
	PROCESS(pid);
	*out = state;
	return CUDA_SUCCESS;
}

CUresult cuCheckpointProcessGetRestoreThreadId(int pid, int *tid) {
	ENTER();
	PROCESS(pid);
	*tid = pid + 3;
	return CUDA_SUCCESS;
}

CUresult cuCheckpointProcessLock(int pid, CUcheckpointLockArgs *args) {
	ENTER();
	PROCESS(pid);
	RESERVED(args, sizeof args->timeoutMs);
	note("timeout=%u", args ? args->timeoutMs : 0);
	STEP(RUNNING, LOCKED);
}

CUresult cuCheckpointProcessCheckpoint(int pid, CUcheckpointCheckpointArgs *args) {
	ENTER();
	PROCESS(pid);
	RESERVED(args, 0);
	STEP(LOCKED, CHECKPOINTED);
}

CUresult cuCheckpointProcessRestore(int pid, CUcheckpointRestoreArgs *args) {
	ENTER();
	PROCESS(pid);
	RESERVED(args, SINCE(13, 0) ? sizeof args->gpuPairs + sizeof args->gpuPairsCount : 0);
	for (unsigned i = 0; args && i < args->gpuPairsCount; i++)
		note("%02hhx>%02hhx", args->gpuPairs[i].oldUuid.bytes[15], args->gpuPairs[i].newUuid.bytes[15]);
	STEP(CHECKPOINTED, LOCKED);
}

CUresult cuCheckpointProcessUnlock(int pid, CUcheckpointUnlockArgs *args) {
	ENTER();
	PROCESS(pid);
	RESERVED(args, 0);
	STEP(LOCKED, RUNNING);
}

#endif
