// Copying the elements that pass a test, in order, in one pass over memory.
#pragma once
#include "chain.cuh"

constexpr int selectThreads = 256;
constexpr int selectTileBytes = 32768; // with elements of less than 4 bytes counted as 4

template <class T> constexpr int selectRows = selectTileBytes / selectThreads / (sizeof(T) == 8 ? 32 : 16);
constexpr int selectRow = 32 * 4;

// select has a block copy what it keeps of one tile of x, and the last block store
// the count. keep(quads, start, left) gets a thread's elements, as loadQuads read
// them from x + start, and returns a bit for each.
//
// dst may be x, since a block writes only after the earlier ones have read.
template <class T, int Threads = selectThreads, int Rows = selectRows<T>, class Keep>
__device__ void select(T *dst, void *count, Type countType, const T *x, i64 n, u64 *chain, Keep keep) {
	static_assert(Rows % 4 == 0 && Rows <= 8);
	constexpr int span = Rows * selectRow;
	__shared__ T kept[Threads / 32][span];
	u32 tile = takeTile(chain);
	i64 start = (i64(tile) * (Threads / 32) + warpId()) * span + laneId() * 4;
	int left = remaining(n, start, span);
	Quad<T> quads[Rows];
	loadQuads(quads, x + start, selectRow, left, T());
	u32 mask = keep(quads, start, left);
	int present = left / selectRow * 4 + min(left % selectRow, 4);
	if (present < 32) mask &= (1u << present) - 1;

	// One scan serves four rows, whose counts each fit a byte.
	int total = 0;
#pragma unroll
	for (int first = 0; first < Rows; first += 4) {
		u32 counts = 0;
#pragma unroll
		for (int r = 0; r < 4; r++) counts |= __popc(mask >> 4 * (first + r) & 15) << 8 * r;
		u32 upTo = warpScan(counts, Plus()), totals = fromLane(upTo, 31);
#pragma unroll
		for (int r = 0; r < 4; r++) {
			T *to = kept[warpId()] + total + ((upTo - counts) >> 8 * r & 255);
#pragma unroll
			for (int j = 0; j < 4; j++)
				if (mask >> (4 * (first + r) + j) & 1) *to++ = quads[first + r].at[j];
			total += totals >> 8 * r & 255;
		}
	}

	u64 before = warpsBefore<Threads / 32>(chain, tile, u64(total), u64(0), Plus());
#pragma unroll 4
	for (int i = laneId(); i < total; i += 32) dst[before + i] = kept[warpId()][i];
	if (tile == gridDim.x - 1 && threadIdx.x == Threads - 1) storeIndex(count, countType, 0, before + total);
}

// eachElement returns, for select, the bits of test(element, offset from start).
template <int Rows, class T, class Test> __device__ u32 eachElement(const Quad<T> (&quads)[Rows], Test test) {
	u32 mask = 0;
#pragma unroll
	for (int r = 0; r < Rows; r++)
#pragma unroll
		for (int j = 0; j < 4; j++) mask |= u32(test(quads[r].at[j], r * selectRow + j)) << (4 * r + j);
	return mask;
}

// flagBits returns, for select, which of a thread's flags are not zero.
template <int Rows> __device__ u32 flagBits(const u8 *flags, int left) {
	u32 mask = 0;
	if (wholeQuads<Rows>(flags, selectRow, left)) {
#pragma unroll
		for (int r = 0; r < Rows; r++) {
			u32 four = *reinterpret_cast<const u32 *>(flags + r * selectRow);
			u32 tops = ((four & 0x7f7f7f7f) + 0x7f7f7f7f | four) & 0x80808080;
			mask |= tops * 0x00204081 >> 28 << 4 * r; // the product gathers the four top bits
		}
		return mask;
	}
#pragma unroll 2
	for (int r = 0; r < Rows; r++)
#pragma unroll
		for (int j = 0; j < 4; j++) mask |= u32(r * selectRow + j < left && flags[r * selectRow + j]) << (4 * r + j);
	return mask;
}
