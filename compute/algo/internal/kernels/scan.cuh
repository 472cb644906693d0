// A scan in one pass over memory.
#pragma once
#include "chain.cuh"

constexpr int scanThreads = 256;
constexpr int scanTileBytes = 32768; // with elements of less than 4 bytes counted as 4

template <class T> constexpr int scanRows = scanTileBytes / scanThreads / (sizeof(T) == 8 ? 32 : 16);

// scan has a block scan one tile of x. op must be associative. dst may be x.
template <class T, int Threads = scanThreads, int Rows = scanRows<T>, class Op>
__device__ void scan(T *dst, const T *x, i64 n, u64 *chain, bool exclusive, T identity, Op op) {
	using V = Computed<T>;
	constexpr int row = 32 * 4, span = Rows * row;
	u32 tile = takeTile(chain);
	i64 start = (i64(tile) * (Threads / 32) + warpId()) * span + laneId() * 4;
	int left = remaining(n, start, span);
	Quad<T> quads[Rows];
	loadQuads(quads, x + start, row, left, identity);

	V values[Rows][4], total = identity;
#pragma unroll
	for (int r = 0; r < Rows; r++) {
		V sums[4] = {quads[r].at[0]};
#pragma unroll
		for (int j = 1; j < 4; j++) sums[j] = op(sums[j - 1], V(quads[r].at[j]));
		V upTo = warpScan(sums[3], op), below = fromBelow(upTo, 1);
		V before = laneId() ? op(total, below) : total;
#pragma unroll
		for (int j = 0; j < 4; j++) {
			values[r][j] = before;
			if (!exclusive) values[r][j] = op(before, sums[j]);
			else if (j > 0) values[r][j] = op(before, sums[j - 1]);
		}
		total = op(total, fromLane(upTo, 31));
	}

	V before = warpsBefore<Threads / 32>(chain, tile, total, V(identity), op);
#pragma unroll
	for (int r = 0; r < Rows; r++)
#pragma unroll
		for (int j = 0; j < 4; j++) quads[r].at[j] = op(before, values[r][j]);
	storeQuads(quads, dst + start, row, left);
}
