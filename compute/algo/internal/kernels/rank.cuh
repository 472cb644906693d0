// One step of a radix sort within a block: a stable sort of a tile by one digit.
#pragma once
#include "order.cuh"
#include "warp.cuh"

constexpr int radix = 256; // a digit is a byte

// sameBit returns the lanes that agree with the caller in one bit of word.
//
// It inverts the vote as x × -1 + -1, which runs on the idle multiplier and not on the
// busy logic unit. The -1 comes from gridDim.y, which must be 1, since ptxas would turn a
// constant back into a not.
__device__ inline u32 sameBit(u32 word, int bit) {
	u32 lanes;
	asm volatile("{ .reg .pred set; .reg .b32 masked; and.b32 masked, %1, %2; setp.ne.u32 set, masked, 0;"
	             "vote.sync.ballot.b32 %0, set, 0xffffffff; @!set mad.lo.s32 %0, %0, %3, %3; }"
	             : "=r"(lanes)
	             : "r"(word), "r"(1u << bit), "r"(-int(gridDim.y)));
	return lanes;
}

// sameByte is sameBit for a whole byte. Eight votes are quicker than match.any,
// whose time grows with the number of distinct values.
__device__ inline u32 sameByte(u32 word, int byte) {
	u32 lanes = allLanes;
#pragma unroll
	for (int bit = 8 * byte; bit < 8 * byte + 8; bit += 2)
		asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(lanes) : "r"(sameBit(word, bit)), "r"(sameBit(word, bit + 1))); // the and of all three
	return lanes;
}

// Digits holds a thread's digits, four to a register.
template <int Items> struct Digits {
	u32 words[(Items + 3) / 4] = {};

	__device__ u32 operator[](int i) const { return __byte_perm(words[i / 4], 0, 0x4440 + i % 4); }
	// set takes the lowest byte of digit.
	__device__ void set(int i, u32 digit) { words[i / 4] = __byte_perm(words[i / 4], digit, 0x3210 + ((4 - i % 4) << 4 * (i % 4))); }
};

// padding returns an element whose digit at shift is as high as any can be. It
// fills the end of a short tile, and a stable sort leaves it there.
template <class U> __device__ U padding(const Order<U> &order, int shift) {
	if (!order.isFloat) return order.all ^ order.flip;
	if (order.nan != 0) return order.all;
	return shift == 8 * sizeof(U) - 8 ? order.infinity : order.all >> 8;
}

// A Ranker lies in shared memory. Each warp has a run of the tile's elements, and
// a thread's item i is the one at first() + 32 * i.
template <int Threads, int Items> struct Ranker {
	static_assert(Threads >= radix);
	u32 next[Threads / 32][radix]; // for each warp and digit, first a count and then the next position
	u32 warpTotals[radix / 32];

	__device__ static int first() { return warpId() * 32 * Items + laneId(); }

	// count finds the digits. Thread d gets the number of elements whose digit is d.
	template <class Key, class U> __device__ u32 count(Digits<Items> &digits, const Key (&items)[Items], const Order<U> &order, int shift) {
		u32 *mine = next[warpId()];
#pragma unroll
		for (int d = 0; d < radix; d += 32) mine[d + laneId()] = 0;
		__syncwarp();
		order.with([&](auto keyOf) {
#pragma unroll
			for (int i = 0; i < Items; i++) digits.set(i, keyOf(items[i]) >> shift);
		});
#pragma unroll
		for (int i = 0; i < Items; i++) atomicAdd(mine + digits[i], 1);
		__syncthreads();
		u32 total = 0;
		if (threadIdx.x < radix)
#pragma unroll
			for (auto &counts : next) total += counts[threadIdx.x];
		return total;
	}

	// plan takes the result of count. Thread d gets the position where digit d starts.
	__device__ u32 plan(u32 total) {
		u32 start = warpScan(total, Plus()) - total;
		if (threadIdx.x < radix && laneId() == 31) warpTotals[warpId()] = start + total;
		__syncthreads();
		if (threadIdx.x < radix) {
#pragma unroll
			for (int w = 0; w < radix / 32 - 1; w++)
				if (w < warpId()) start += warpTotals[w];
			u32 position = start;
#pragma unroll
			for (auto &counts : next) {
				u32 count = counts[threadIdx.x];
				counts[threadIdx.x] = position;
				position += count;
			}
		}
		__syncthreads();
		return start;
	}

	// place returns the sorted position of item i. The whole warp calls it for each in turn.
	__device__ u32 place(const Digits<Items> &digits, int i) {
		// Unlike digits[i], this keeps the compiler from holding count's addresses in registers.
		u32 word = digits.words[i / 4], *counter = next[warpId()] + (word >> 8 * (i % 4) & 255), position = *counter;
		u32 peers = sameByte(word, i % 4), below, above;
		asm("mov.u32 %0, %%lanemask_lt; mov.u32 %1, %%lanemask_gt;" : "=r"(below), "=r"(above));
		position += __popc(peers & below);
		__syncwarp();
		if (!(peers & above)) *counter = position + 1;
		__syncwarp();
		return position;
	}
};
