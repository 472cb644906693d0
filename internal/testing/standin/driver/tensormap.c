// Tensor maps. A descriptor holds its address and a tag, and the arguments go to the log.
#include "standin.h"

static const cuuint64_t TAG = 0x54454e534f52;

#define NOTE_LIST(name, values, count) do { \
	char text_[128] = "", *end_ = text_; \
	for (unsigned i_ = 0; i_ < (count); i_++) \
		end_ += sprintf(end_, "%s%lld", i_ ? "," : "", (long long)(values)[i_]); \
	note(name "=%s", text_); \
} while (0)

static CUresult set_address(CUtensorMap *map, void *address) {
	CURRENT(c);
	if (ATTRIBUTE(c->device, COMPUTE_CAPABILITY_MAJOR) < 9)
		return CUDA_ERROR_NOT_SUPPORTED;
	REQUIRE(map && (uintptr_t)map % 64 == 0 && (uintptr_t)address % 16 == 0);
	Memory *m;
	TRY(memory_find(&m, (uintptr_t)address, 1));
	if (!m)
		return violation(CUDA_ERROR_INVALID_VALUE, "%p is not a device address", address);
	*map = (CUtensorMap){{(uintptr_t)address, [CU_TENSOR_MAP_NUM_QWORDS - 1] = TAG}};
	return CUDA_SUCCESS;
}

static CUresult describe(CUtensorMapDataType type, cuuint32_t rank, const cuuint64_t *extents, const cuuint64_t *strides,
	const cuuint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
	CUtensorMapFloatOOBfill fill) {
	REQUIRE(rank >= 1 && rank <= 5 && extents && strides && steps);
	for (unsigned i = 0; i < rank; i++)
		REQUIRE(extents[i] > 0 && steps[i] > 0 && (i == 0 || strides[i - 1] % 16 == 0));
	note("type=%d", type);
	NOTE_LIST("extents", extents, rank);
	NOTE_LIST("strides", strides, rank - 1);
	NOTE_LIST("steps", steps, rank);
	note("modes=%d,%d,%d,%d", interleave, swizzle, promotion, fill);
	return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
	const cuuint64_t *extents, const cuuint64_t *strides, const cuuint32_t *box, const cuuint32_t *steps,
	CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
	ENTER();
	TRY(describe(type, rank, extents, strides, steps, interleave, swizzle, promotion, fill));
	NOTE_LIST("box", box, rank);
	return set_address(map, address);
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
	const cuuint64_t *extents, const cuuint64_t *strides, const int *lower, const int *upper, cuuint32_t channels,
	cuuint32_t pixels, const cuuint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
	CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
	ENTER();
	REQUIRE(rank >= 3);
	TRY(describe(type, rank, extents, strides, steps, interleave, swizzle, promotion, fill));
	NOTE_LIST("lower", lower, rank - 2);
	NOTE_LIST("upper", upper, rank - 2);
	note("column=%u,%u", channels, pixels);
	return set_address(map, address);
}

#if SINCE(12, 8)
CUresult cuTensorMapEncodeIm2colWide(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
	const cuuint64_t *extents, const cuuint64_t *strides, int lower, int upper, cuuint32_t channels, cuuint32_t pixels,
	const cuuint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapIm2ColWideMode mode, CUtensorMapSwizzle swizzle,
	CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
	ENTER();
	REQUIRE(rank >= 3);
	TRY(describe(type, rank, extents, strides, steps, interleave, swizzle, promotion, fill));
	note("lower=%d upper=%d column=%u,%u wide=%d", lower, upper, channels, pixels, mode);
	return set_address(map, address);
}
#endif

CUresult cuTensorMapReplaceAddress(CUtensorMap *map, void *address) {
	ENTER();
	if (!map || map->opaque[CU_TENSOR_MAP_NUM_QWORDS - 1] != TAG)
		return violation(CUDA_ERROR_INVALID_VALUE, "this is not a tensor map");
	return set_address(map, address);
}
