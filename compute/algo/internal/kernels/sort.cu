// A stable radix sort that reads and writes the keys once for each byte, after one
// look to count them (Adinets and Merrill, "Onesweep", 2022).
#include "chain.cuh"
#include "rank.cuh"

constexpr int passThreads = 384;
constexpr int passThreadBytes = 80; // of keys, with those of less than 4 bytes counted as 4
constexpr int passBlocksPerSM = 3; // from sm_80 on; sm_75 has shared memory for one
constexpr int window = 4; // the earlier tiles that lookBack reads at once
constexpr int countThreads = 256, countTile = 4096;
constexpr int smallThreads = 256, smallItems = 8;

// Sorting says what a launch sorts by, and what moves with the keys.
struct Sorting {
	i64 n;
	Type type;
	i32 valueWords; // the 32-bit words in a value, or 0
	bool descending;
	bool numbered; // the values are not read, but are 0, 1, 2 and so on
	bool dropKeys; // the keys are not written
};

// The zeroed state of a sort is, for each pass, a Pass; and then a word for each
// tile and digit, which all the passes share.
struct Pass {
	u64 starts[radix]; // where each digit begins in the output
	u64 counter;       // for takeTile
};

// countDigits fills in Pass::starts for every pass. A block must see fewer than 2³² keys.
template <class U> __global__ __launch_bounds__(countThreads) void countDigits(void *state, const void *keys, Sorting s) {
	constexpr int passes = sizeof(U), items = countTile / countThreads;
	__shared__ u32 counts[passes][radix];
	for (auto &pass : counts) pass[threadIdx.x] = 0;
	__syncthreads();
	Order<U> order(s.type, s.descending);
	for (i64 start = i64(blockIdx.x) * countTile + threadIdx.x; start < s.n; start += i64(gridDim.x) * countTile) {
		int left = remaining(s.n, start, countTile);
		constexpr int batch = passes == 8 ? 4 : 8;
#pragma unroll 1
		for (int first = 0; first < items; first += batch) {
			typename Order<U>::Key bits[batch];
#pragma unroll
			for (int i = 0; i < batch; i++) bits[i] = (first + i) * countThreads < left ? static_cast<const U *>(keys)[start + (first + i) * countThreads] : 0;
			order.with([&](auto keyOf) {
#pragma unroll
				for (auto &each : bits) each = keyOf(each);
			});
#pragma unroll
			for (int i = 0; i < batch; i++)
				if ((first + i) * countThreads < left)
#pragma unroll
					for (int pass = 0; pass < passes; pass++) atomicAdd(&counts[pass][bits[i] >> 8 * pass & 255], 1);
		}
	}
	__syncthreads();
	// The sum of the blocks' prefix sums is the prefix sum of all.
	if (int pass = warpId(); pass < passes) {
		u32 before = 0;
#pragma unroll 1
		for (int digit = laneId(); digit < radix; digit += 32) {
			u32 count = counts[pass][digit], upTo = before + warpScan(count, Plus());
			atomicAdd(&static_cast<Pass *>(state)[pass].starts[digit], u64(upTo - count));
			before = fromLane(upTo, 31);
		}
	}
}

// A tile's word for a digit is a count under a tag. Tags grow from pass to pass, so
// what an earlier pass left reads as not ready.
constexpr u64 tagUnit = 1ULL << 56;

// lookBack returns where the tile's elements of one digit go, from the words of the
// earlier tiles, of which it reads several at once.
__device__ inline u64 lookBack(const u64 *words, int tile, u64 totalTag) {
	for (u64 before = 0;; tile -= window) {
		u64 seen[window];
#pragma unroll
		for (int i = 0; i < window; i++) seen[i] = loadRelaxed(words + i64(max(tile - 1 - i, 0)) * radix);
#pragma unroll
		for (int i = 0; i < window; i++) {
			while (seen[i] < totalTag) seen[i] = loadRelaxed(words + i64(tile - 1 - i) * radix);
			before += seen[i];
			if (seen[i] >= totalTag + tagUnit) return before % tagUnit;
		}
	}
}

template <class U> struct SortTile {
	using Key = typename Order<U>::Key;
	static constexpr int items = passThreadBytes / sizeof(Key), size = passThreads * items;
	i64 shifts[radix]; // from a position in the sorted tile to one in the output
	Key sorted[size];
	Ranker<passThreads, items> ranker;
	static_assert(sizeof ranker >= size);
};

constexpr int passSharedBytes = sizeof(SortTile<u32>);
static_assert(sizeof(SortTile<u64>) <= passSharedBytes);
static_assert(passSharedBytes < 64 << 10, "the most that sm_75 has");

// sortPass has a block move one tile to its places in the order of one digit.
template <class U>
__global__ __launch_bounds__(passThreads, __CUDA_ARCH__ < 800 ? 1 : passBlocksPerSM)
void sortPass(void *keysOut, void *valuesOut, const void *keys, const void *values, void *state, Sorting s, i32 pass) {
	using Tile = SortTile<U>;
	constexpr int items = Tile::items;
	extern __shared__ u64 dynamicShared[];
	Tile &shared = *reinterpret_cast<Tile *>(dynamicShared);
	Pass *passes = static_cast<Pass *>(state);
	Order<U> order(s.type, s.descending);
	int tile = takeTile(&passes[pass].counter), shift = 8 * pass, first = shared.ranker.first();
	i64 start = i64(tile) * Tile::size;
	int length = remaining(s.n, start, Tile::size);

	typename Tile::Key held[items];
	const U *from = static_cast<const U *>(keys) + start + first;
	U pad = padding(order, shift);
#pragma unroll
	for (int i = 0; i < items; i++) held[i] = 32 * i < length - first ? from[32 * i] : pad;

	// The counts are published before the slow part, so that later tiles need not wait.
	Digits<items> digits;
	u32 total = shared.ranker.count(digits, held, order, shift);
	u64 *words = reinterpret_cast<u64 *>(passes + sizeof(U)) + threadIdx.x, totalTag = (2 * pass + 1) * tagUnit;
	if (threadIdx.x < radix && tile > 0) storeRelaxed(words + i64(tile) * radix, totalTag + total);
	u32 digitStart = shared.ranker.plan(total);
#pragma unroll
	for (int i = 0; i < items; i++) {
		u32 position = shared.ranker.place(digits, i);
		shared.sorted[position] = held[i];
		held[i] = position;
	}
	if (threadIdx.x < radix) {
		u64 before = tile > 0 ? lookBack(words, tile, totalTag) : passes[pass].starts[threadIdx.x];
		storeRelaxed(words + i64(tile) * radix, totalTag + tagUnit + before + total);
		shared.shifts[threadIdx.x] = before - digitStart;
	}
	__syncthreads();

	// The ranker's memory is free now, and keeps the digits for the values.
	u8 *sortedDigits = reinterpret_cast<u8 *>(&shared.ranker);
	order.with([&](auto keyOf) {
#pragma unroll 4
		for (int i = threadIdx.x; i < length; i += passThreads) {
			auto bits = shared.sorted[i];
			u32 digit = keyOf(bits) >> shift & 255;
			U *to = static_cast<U *>(keysOut) + shared.shifts[digit] + i;
			if (s.valueWords) sortedDigits[i] = digit;
			if (!s.dropKeys) *to = bits;
		}
	});

	// The values take the same way, one word at a time.
	u32 *staged = reinterpret_cast<u32 *>(shared.sorted);
#pragma unroll 1
	for (int word = 0; word < s.valueWords; word++) {
		__syncthreads();
		i64 index = start + first;
		int left = length - first, stride = 32 * s.valueWords;
		asm volatile("" : "+l"(index), "+r"(left), "+r"(stride)); // or what follows from these is kept across the loop, and spills
		if (s.numbered) {
#pragma unroll
			for (int i = 0; i < items; i++) staged[u32(held[i])] = (index + 32 * i) >> 32 * word;
		} else {
			const u32 *source = static_cast<const u32 *>(values) + index * s.valueWords + word;
#pragma unroll
			for (int i = 0; i < items; i++) staged[u32(held[i])] = 32 * i < left ? source[i * stride] : 0;
		}
		__syncthreads();
#pragma unroll 4
		for (int i = threadIdx.x; i < length; i += passThreads)
			static_cast<u32 *>(valuesOut)[(shared.shifts[sortedDigits[i]] + i) * s.valueWords + word] = staged[i];
	}
}

// sortSmall is the whole sort in one block. Outputs may be their inputs.
template <class U> __global__ __launch_bounds__(smallThreads) void sortSmall(void *keysOut, void *valuesOut, const void *keys, const void *values, Sorting s) {
	constexpr int items = smallItems;
	__shared__ U sorted[smallThreads * items];
	__shared__ u16 origins[smallThreads * items];
	__shared__ Ranker<smallThreads, items> ranker;
	Order<U> order(s.type, s.descending);
	int n = s.n, first = ranker.first();
	typename Order<U>::Key held[items];
	u32 origin[items];
#pragma unroll
	for (int i = 0; i < items; i++) {
		origin[i] = first + 32 * i;
		held[i] = origin[i] < n ? static_cast<const U *>(keys)[origin[i]] : 0;
	}
#pragma unroll 1
	for (int shift = 0; shift < 8 * sizeof(U); shift += 8) {
#pragma unroll
		for (int i = 0; i < items; i++)
			if (first + 32 * i >= n) held[i] = padding(order, shift);
		Digits<items> digits;
		ranker.plan(ranker.count(digits, held, order, shift));
#pragma unroll
		for (int i = 0; i < items; i++) {
			u32 position = ranker.place(digits, i);
			sorted[position] = held[i];
			origins[position] = origin[i];
		}
		__syncthreads();
#pragma unroll
		for (int i = 0; i < items; i++) held[i] = sorted[first + 32 * i], origin[i] = origins[first + 32 * i];
	}
#pragma unroll
	for (int i = 0; i < items; i++)
		if (first + 32 * i < n && !s.dropKeys) static_cast<U *>(keysOut)[first + 32 * i] = held[i];
#pragma unroll 1
	for (int word = 0; word < s.valueWords; word++) {
#pragma unroll
		for (int i = 0; i < items; i++)
			if (first + 32 * i < n) held[i] = s.numbered ? u64(origin[i]) >> 32 * word : static_cast<const u32 *>(values)[origin[i] * s.valueWords + word];
		__syncthreads();
#pragma unroll
		for (int i = 0; i < items; i++)
			if (first + 32 * i < n) static_cast<u32 *>(valuesOut)[(first + 32 * i) * s.valueWords + word] = held[i];
	}
}
