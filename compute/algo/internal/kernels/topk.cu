// The first k elements of each row in sorted order, in one pass over memory. A
// block collects the elements that beat the kth best so far, and sorts them whenever
// they fill its shared memory, which soon becomes rare.
#include "order.cuh"

constexpr int topThreads = 256;

// Ranking says how the work is divided. Each row is cut into pieces of at least k
// and fewer than 2³¹ elements, and each piece gives k results.
struct Ranking {
	i64 rows, columns;
	i64 pieces, pieceLength; // the last piece also takes what is left over
	Type type, indexType;
	i32 k;
	i32 capacity; // of the candidates: a power of two, at least 2k
	bool descending;
	bool merge; // the input is the results of pieces, whose indices are in origins
};

// Candidates are keys and their indices in shared memory.
template <class Key> struct Candidates {
	Key *keys;
	u32 *indices;

	__device__ static bool before(Key a, u32 i, Key b, u32 j) { return a < b || (a == b && i < j); }

	// sort is a bitonic sort of the first n, a power of two, by the whole block.
	__device__ void sort(int n) const {
		for (int run = 2; run <= n; run *= 2)
			for (int gap = run / 2; gap > 0; gap /= 2) {
#pragma unroll 1
				for (int pair = threadIdx.x; pair < n / 2; pair += topThreads) {
					int low = 2 * pair - (pair & (gap - 1)), high = low + gap;
					Key a = keys[low], b = keys[high];
					u32 i = indices[low], j = indices[high];
					if (before(b, j, a, i) == !(low & run)) keys[low] = b, keys[high] = a, indices[low] = j, indices[high] = i;
				}
				__syncthreads();
			}
	}
};

// rankPiece leaves the first k of x at the front of best.
template <class U> __device__ void rankPiece(Candidates<typename Order<U>::Key> best, const U *x, int length, const Ranking &r) {
	using Key = typename Order<U>::Key;
	constexpr int rows = 4, stride = topThreads * 4, tileSize = rows * stride;
	__shared__ int count;
	Order<U> order(r.type, r.descending);
	Key boundKey = order.all;
	u32 boundIndex = ~0u;
	if (threadIdx.x == 0) count = 0;
	__syncthreads();

	// Tiles are taken in the order of their reversed bits. From left to right, every
	// element of a sorted row could beat the bound.
	int tiles = (length - 1) / tileSize + 1, bits = 32 - __clz(tiles - 1);
	for (u32 turn = 0; turn < 1u << bits; turn++) {
		u32 tile = bits ? __brev(turn) >> (32 - bits) : 0;
		if (tile >= tiles) continue;
		int start = tile * tileSize + threadIdx.x * 4;
		Quad<U> quads[rows];
		loadQuads(quads, x + start, stride, length - start, U(0));
		u32 pending = 0;
		order.with([&](auto keyOf) {
			bool winsTies = start < boundIndex;
#pragma unroll
			for (int i = 0; i < rows * 4; i++) {
				Key key = keyOf(quads[i / 4].at[i % 4]);
				if (key < boundKey || (key == boundKey && winsTies)) pending |= 1 << i;
			}
		});
		for (;;) {
			for (; pending; pending &= pending - 1) {
				int item = __ffs(pending) - 1, index = start + item / 4 * stride + item % 4;
				if (index >= length) continue;
				Key key = order(x[index]);
				if (!best.before(key, index, boundKey, boundIndex)) continue;
				int slot = atomicAdd(&count, 1);
				if (slot >= r.capacity) break;
				best.keys[slot] = key, best.indices[slot] = index;
			}
			if (!__syncthreads_or(pending)) break;
			best.sort(r.capacity);
			boundKey = best.keys[r.k - 1], boundIndex = best.indices[r.k - 1];
			if (threadIdx.x == 0) count = r.k;
			__syncthreads();
		}
	}

	int found = count, padded = 1 << (32 - __clz(found - 1));
#pragma unroll 1
	for (int i = found + threadIdx.x; i < padded; i += topThreads) best.keys[i] = order.all, best.indices[i] = ~0u;
	__syncthreads();
	best.sort(padded);
}

template <class U> __global__ __launch_bounds__(topThreads) void topK(void *values, void *indices, const void *x, const void *origins, Ranking r) {
	using Key = typename Order<U>::Key;
	extern __shared__ u64 dynamicShared[];
	Key *keys = reinterpret_cast<Key *>(dynamicShared);
	Candidates<Key> best = {keys, reinterpret_cast<u32 *>(keys + r.capacity)};
	for (i64 job = blockIdx.x; job < r.rows * r.pieces; job += gridDim.x) {
		i64 row = job / r.pieces, piece = job % r.pieces, begin = piece * r.pieceLength, offset = row * r.columns + begin;
		const U *elements = static_cast<const U *>(x) + offset;
		rankPiece(best, elements, piece == r.pieces - 1 ? r.columns - begin : r.pieceLength, r);
#pragma unroll 1
		for (int i = threadIdx.x; i < r.k; i += topThreads) {
			u32 index = best.indices[i];
			static_cast<U *>(values)[job * r.k + i] = elements[index];
			storeIndex(indices, r.indexType, job * r.k + i, r.merge ? static_cast<const i64 *>(origins)[offset + index] : begin + index);
		}
	}
}
