// An NVTX tool that prints the ranges that it is told of.
#include <inttypes.h>
#include <stdio.h>
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

static nvtxRangeId_t start(const char *name) {
	static nvtxRangeId_t last = 1ull << 40;
	printf("tool: start %" PRIx64 " %s\n", ++last, name);
	fflush(stdout);
	return last;
}

static void end(nvtxRangeId_t id) {
	printf("tool: end %" PRIx64 "\n", id);
	fflush(stdout);
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
	const NvtxExportTableVersionInfo *version = export_table(NVTX_ETID_VERSIONINFO);
	const NvtxExportTableCallbacks *callbacks = export_table(NVTX_ETID_CALLBACKS);
	if (version->struct_size != sizeof *version || version->version != NVTX_VERSION || callbacks->struct_size != sizeof *callbacks) return 0;
	version->SetInjectionNvtxVersion(NVTX_VERSION);

	const unsigned sizes[NVTX_CB_MODULE_SIZE] = {0, NVTX_CBID_CORE_SIZE, NVTX_CBID_CUDA_SIZE,
		NVTX_CBID_OPENCL_SIZE, NVTX_CBID_CUDART_SIZE, NVTX_CBID_CORE2_SIZE, NVTX_CBID_SYNC_SIZE};
	NvtxFunctionTable table;
	for (int module = NVTX_CB_MODULE_SIZE - 1; module >= NVTX_CB_MODULE_CORE; module--) {
		unsigned size;
		if (!callbacks->GetModuleFunctionTable(module, &table, &size) || size != sizes[module] || table[size]) return 0;
		for (unsigned i = 1; i < size; i++) *table[i] = NULL;
	}
	*table[NVTX_CBID_CORE_RangeStartA] = (NvtxFunctionPointer)start;
	*table[NVTX_CBID_CORE_RangeEnd] = (NvtxFunctionPointer)end;
	return 1;
}
