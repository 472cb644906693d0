// A prefix across the blocks of one launch, by decoupled look-back (Merrill and
// Garland, 2016). Each block takes a tile, publishes the tile's total, and reads
// those of the tiles before it.
//
// Tiles form groups of 32. A tile adds up the earlier tiles of its group as a
// fixed tree, and the earlier groups strictly from left to right. So however far
// the other blocks have got, it computes the same expression, and a float gets
// the same bits.
#pragma once
#include "warp.cuh"

constexpr int groupTiles = 32;
constexpr int groupWindow = 8; // the earlier groups that a tile reads at once, 32 at most
constexpr int pollNanoseconds = 200; // between reads of a Slot, since all waiting blocks read the same few cache lines

__device__ inline u64 loadRelaxed(const u64 *p) {
	u64 word;
	asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(p) : "memory");
	return word;
}

__device__ inline void storeRelaxed(u64 *p, u64 word) {
	asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" : : "l"(p), "l"(word) : "memory");
}

// takeTile returns the block's tile. Tiles go out in the order in which blocks
// start, so a block waits only for blocks that are running, however few fit on the
// GPU. A launch of one block needs no counter.
__device__ inline u32 takeTile(u64 *counter) {
	__shared__ u32 tile;
	if (gridDim.x == 1) return 0;
	if (threadIdx.x == 0) tile = atomicAdd(reinterpret_cast<u32 *>(counter), 1);
	__syncthreads();
	return tile;
}

enum State : u32 { Empty, Total, Prefix };

// A Slot is a value and its State. Each half of the value shares a word with the
// state, so a reader needs no fence.
template <class V> struct Slot {
	u64 words[Words<V>::count];

	__device__ void publish(State state, V value) {
		Words<V> parts(value);
#pragma unroll
		for (int i = 0; i < parts.count; i++) storeRelaxed(words + i, u64(state) << 32 | parts.at[i]);
	}

	__device__ State read(V &value) const {
		Words<V> parts;
		u64 seen[parts.count];
#pragma unroll
		for (int i = 0; i < parts.count; i++) parts.at[i] = seen[i] = loadRelaxed(words + i);
		value = parts.value();
		return seen[0] >> 32 == seen[parts.count - 1] >> 32 ? State(seen[0] >> 32) : Empty;
	}
};

// groupsBefore combines the totals of the groups before one. A warp calls it.
template <class V, class Op> __device__ V groupsBefore(const Slot<V> *groups, u32 group, V identity, Op op) {
	int lane = laneId(), nearest;
	V value = identity;
	State state = lane >= groupWindow ? Total : lane >= group ? Prefix : Empty;
	for (;;) {
		if (lane < groupWindow && state != Prefix) state = groups[group - 1 - lane].read(value);
		u32 stops = __ballot_sync(allLanes, state != Total), prefixes = __ballot_sync(allLanes, state == Prefix);
		nearest = __ffs(stops) - 1;
		if (stops & -stops & prefixes) break;
		__nanosleep(pollNanoseconds);
	}
	V before = fromLane(value, nearest);
#pragma unroll 1
	while (nearest-- > 0) before = op(before, fromLane(value, nearest));
	return before;
}

// warpsBefore combines the totals of all the warps before the caller's, in its
// tile and in earlier ones. The whole block calls it, once. chain is zeroed memory
// for takeTile's counter, a Slot for each tile and a Slot for each group.
template <int Warps, class V, class Op> __device__ V warpsBefore(u64 *chain, u32 tile, V warpTotal, V identity, Op op) {
	__shared__ V warpTotals[Warps], beforeGroup, beforeTile;
	int lane = laneId(), warp = warpId();
	if (lane == 0) warpTotals[warp] = warpTotal;
	__syncthreads();
	V beforeWarp = identity, total = identity;
#pragma unroll
	for (int w = 0; w < Warps; w++) {
		if (w == warp) beforeWarp = total;
		total = op(total, warpTotals[w]);
	}
	if (gridDim.x == 1) return beforeWarp;

	u32 group = tile / groupTiles, member = tile % groupTiles;
	Slot<V> *tiles = reinterpret_cast<Slot<V> *>(chain + 1), *groups = tiles + gridDim.x;
	bool closesGroup = member == groupTiles - 1 && threadIdx.x == member;
	if (warp == 0) {
		if (lane == member) tiles[tile].publish(Total, total);
		__syncwarp();
		if (lane < member)
			while (tiles[tile - member + lane].read(total) == Empty) __nanosleep(pollNanoseconds);
		total = warpScan(total, op);
		if (closesGroup) groups[group].publish(Total, total);
		if (lane == max(member, 1) - 1) beforeTile = member ? total : identity;
	} else if (warp == 1) {
		V before = groupsBefore(groups, group, identity, op);
		if (lane == 0) beforeGroup = before;
	}
	__syncthreads();
	if (closesGroup) groups[group].publish(Prefix, op(beforeGroup, total));
	return op(op(beforeGroup, beforeTile), beforeWarp);
}
