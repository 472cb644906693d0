// Kernels that find or follow indices.
#include "order.cuh"

constexpr int indexThreads = 256;

template <class F> __device__ void forEach(i64 n, F f) {
#pragma unroll 1
	for (i64 i = i64(blockIdx.x) * indexThreads + threadIdx.x; i < n; i += i64(gridDim.x) * indexThreads) f(i);
}

// Indexing describes a gather or a scatter. An element of any type moves as units
// of its alignment, one for each thread.
struct Indexing {
	i64 n;     // the number of indices
	i64 limit; // the length of the array that they point into
	i64 units;
	i32 unitSize;
	Type indexType;
	bool report;    // count the indices that are out of range
	bool arbitrate; // of the elements with the same index, only that named in winners moves
};

// forUnits calls f(zero of the unit's type, element, unit, index, whether it is in range).
template <class F> __device__ void forUnits(const void *indices, void *outOfRange, const Indexing &g, F f) {
	forEach(g.n * g.units, [&](i64 i) {
		i64 element = g.units == 1 ? i : i / g.units, unit = i - element * g.units, index = loadIndex(indices, g.indexType, element);
		bool inRange = u64(index) < u64(g.limit);
		if (!inRange && unit == 0 && g.report) atomicAdd(static_cast<u64 *>(outOfRange), 1ULL);
		bySize(g.unitSize, [&](auto zero) { f(zero, element, unit, index, inRange); });
	});
}

__global__ __launch_bounds__(indexThreads) void gather(void *dst, const void *x, const void *indices, void *outOfRange, Indexing g) {
	forUnits(indices, outOfRange, g, [&](auto zero, i64 element, i64 unit, i64 index, bool inRange) {
		using U = decltype(zero);
		static_cast<U *>(dst)[element * g.units + unit] = inRange ? static_cast<const U *>(x)[index * g.units + unit] : zero;
	});
}

// claim leaves at each index the position of one of the elements that go there.
__global__ __launch_bounds__(indexThreads) void claim(void *winners, const void *indices, Indexing g) {
	forEach(g.n, [&](i64 element) {
		if (u64 index = loadIndex(indices, g.indexType, element); index < g.limit) static_cast<i64 *>(winners)[index] = element;
	});
}

__global__ __launch_bounds__(indexThreads) void scatter(void *dst, const void *x, const void *indices, const void *winners, void *outOfRange, Indexing g) {
	forUnits(indices, outOfRange, g, [&](auto zero, i64 element, i64 unit, i64 index, bool inRange) {
		using U = decltype(zero);
		if (inRange && (!g.arbitrate || static_cast<const i64 *>(winners)[index] == element))
			static_cast<U *>(dst)[index * g.units + unit] = static_cast<const U *>(x)[element * g.units + unit];
	});
}

// search finds for each target the first of the sorted elements that is not less.
__global__ __launch_bounds__(indexThreads) void search(void *positions, Type indexType, const void *sorted, i64 length, const void *targets, Type type, i64 n) {
	bySize(sizeOf(type), [&](auto zero) {
		using U = decltype(zero);
		Order<U> order(type, false);
		forEach(n, [&](i64 i) {
			auto target = order(static_cast<const U *>(targets)[i]);
			i64 low = 0, high = length;
			while (low < high) {
				i64 middle = (low + high) / 2;
				if (order(static_cast<const U *>(sorted)[middle]) < target) low = middle + 1;
				else high = middle;
			}
			storeIndex(positions, indexType, i, low);
		});
	});
}
