// Batched copies. They run last to first, since no order is promised.
#include "standin.h"

#if SINCE(12, 8)
static CUresult copy_batch(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count, CUmemcpyAttributes *attributes, size_t *starts, size_t runs, CUstream stream) {
	REQUIRE(count > 0 && runs > 0 && stream && stream != CU_STREAM_LEGACY);
	for (size_t i = 0; i < runs; i++) {
		const CUmemcpyAttributes *a = &attributes[i];
		note("from%zu=%d/%d/%d/%u", starts[i], a->srcAccessOrder, a->srcLocHint.type, a->dstLocHint.type, a->flags);
		REQUIRE(starts[i] < count && (i ? starts[i] > starts[i - 1] : starts[i] == 0) && a->srcAccessOrder);
	}
	while (count--) {
		REQUIRE(sizes[count] > 0);
		TRY(copy_linear(stream, to[count], from[count], sizes[count]));
	}
	return CUDA_SUCCESS;
}

CUresult cuMemcpyBatchAsync(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count, CUmemcpyAttributes *attributes, size_t *starts, size_t runs, size_t *failed, CUstream stream) {
	ENTER();
	*failed = SIZE_MAX;
	return copy_batch(to, from, sizes, count, attributes, starts, runs, stream);
}
#endif

#if SINCE(13, 0)
CUresult cuMemcpyBatchAsync_v2(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count, CUmemcpyAttributes *attributes, size_t *starts, size_t runs, CUstream stream) {
	ENTER();
	return copy_batch(to, from, sizes, count, attributes, starts, runs, stream);
}
#endif

#if SINCE(13, 2)
CUresult cuMemcpyWithAttributesAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUmemcpyAttributes *attributes, CUstream stream) {
	ENTER();
	return copy_batch(&to, &from, &size, 1, attributes, &(size_t){0}, 1, stream);
}
#endif
