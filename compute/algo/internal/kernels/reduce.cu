#include "order.cuh"
#include "reduce.cuh"

// Signed integers wrap as unsigned ones do, so they share a kernel.
template <class T> __global__ __launch_bounds__(reduceThreads, 4) void sum(void *sums, const void *x, const void *offsets, void *partials, Reduction r) {
	fold(sums, x, offsets, partials, r, T(0.f), Plus());
}

// First is the Reducer that finds the element that comes first in an Order.
template <class U> struct First {
	using Key = typename Order<U>::Key;
	struct Found {
		Key key;
		i64 index;
	};

	Order<U> order;
	U fill;
	Found identity = {Order<U>::all, 0}; // right also if every element has this key

	__device__ Found operator()(Found a, Found b) const { return b.key < a.key || (b.key == a.key && b.index < a.index) ? b : a; }

	template <int Rows> __device__ Found add(Found best, const Quad<U> (&quads)[Rows], i64 index, int stride) const {
		int at = -1;
		order.with([&](auto keyOf) {
#pragma unroll
			for (int i = 0; i < Rows * 4; i++) {
				Key key = keyOf(quads[i / 4].at[i % 4]);
				if (key < best.key) best.key = key, at = i;
			}
		});
		if (at >= 0) best.index = index + at / 4 * stride + at % 4;
		return best;
	}
};

// extreme stores the least or greatest element of each segment, or its index.
template <class U>
__global__ __launch_bounds__(reduceThreads, 4) void extreme(void *dst, const void *x, const void *offsets, void *partials, Reduction r, Type type,
                                                         bool greatest, bool wantIndex, Type indexType) {
	Order<U> order(type, greatest);
	order.nan = 0;               // as in min and max, a NaN wins,
	order.negative -= !wantIndex; // and -0 is less than +0, which as indices tie
	U fill = order.isFloat ? order.infinity | (greatest ? order.sign : 0) : order.all ^ order.flip;
	reduce(static_cast<const U *>(x), offsets, partials, r, First<U>{order, fill}, [&](i64 segment, auto found, const U *elements, i64 length) {
		if (wantIndex) storeIndex(dst, indexType, segment, length ? found.index : -1);
		else static_cast<U *>(dst)[segment] = length ? elements[found.index] : fill;
	});
}
