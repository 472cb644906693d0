// Exchanges between the threads of a warp, all of which must take part.
#pragma once
#include "element.cuh"

constexpr u32 allLanes = 0xffffffff;

__device__ inline int laneId() { return threadIdx.x % 32; }
__device__ inline int warpId() { return threadIdx.x / 32; }

// Words is a value of any type as the 32-bit words that a shuffle moves.
template <class V> struct Words {
	static constexpr int count = (sizeof(V) + 3) / 4;
	u32 at[count] = {};

	Words() = default;
	__device__ Words(V value) { memcpy(at, &value, sizeof value); }
	__device__ V value() const {
		V v;
		memcpy(&v, at, sizeof v);
		return v;
	}
};

// fromLane returns the value of the given lane, which is taken modulo 32.
template <class V> __device__ V fromLane(V value, int lane) {
	Words<V> words(value);
#pragma unroll
	for (u32 &word : words.at) word = __shfl_sync(allLanes, word, lane);
	return words.value();
}

// fromBelow returns the value of the lane that is distance below, if there is one.
template <class V> __device__ V fromBelow(V value, int distance) {
	Words<V> words(value);
#pragma unroll
	for (u32 &word : words.at) word = __shfl_up_sync(allLanes, word, distance);
	return words.value();
}

// warpScan combines the values of the lanes up to and including the caller's.
template <class V, class Op> __device__ V warpScan(V value, Op op) {
#pragma unroll
	for (int distance = 1; distance < 32; distance *= 2) {
		V below = fromBelow(value, distance);
		if (laneId() >= distance) value = op(below, value);
	}
	return value;
}

struct Plus {
	template <class V> __device__ V operator()(V a, V b) const { return a + b; }
};
