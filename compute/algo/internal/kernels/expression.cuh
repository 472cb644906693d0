// The kernels for a user's expression, which are compiled at run time. E::of is the
// expression, as a function.
#pragma once
#include "reduce.cuh"
#include "scan.cuh"
#include "select.cuh"

// Parameters are the numbers that an expression knows as p.
template <class T> struct Parameters {
	T at[8];

	__device__ Computed<T> operator[](int i) const { return at[i]; }
};

// E::of is given only real elements, since it might divide by a filler.
template <class E, class Out, class X, class Y>
__global__ __launch_bounds__(quadThreads) void mapWith(void *dst, const void *x, const void *y, i64 n, Parameters<X> p) {
	forQuads(n, [&](i64 start, int left) {
		Quad<X> xs[1];
		Quad<Y> ys[1];
		Quad<Out> results[1] = {};
		loadQuads(xs, static_cast<const X *>(x) + start, 0, left, X());
		loadQuads(ys, static_cast<const Y *>(y) + start, 0, left, Y());
#pragma unroll
		for (int j = 0; j < 4; j++)
			if (j < left) results[0].at[j] = Computed<Out>(E::of(xs[0].at[j], ys[0].at[j], start + j, p));
		storeQuads(results, static_cast<Out *>(dst) + start, 0, left);
	});
}

template <class E, class T>
__global__ __launch_bounds__(selectThreads) void filterWith(void *dst, void *count, Type countType, const void *x, i64 n, void *chain, Parameters<T> p) {
	select(static_cast<T *>(dst), count, countType, static_cast<const T *>(x), n, static_cast<u64 *>(chain), [&](auto &quads, i64 start, int left) {
		return eachElement(quads, [&](T element, int offset) { return offset < left && E::of(element, start + offset, p); });
	});
}

// Identity is a struct whatever T is, so that Go passes all types alike.
template <class T> struct Identity {
	T value;
};

template <class E> struct Apply {
	template <class V> __device__ V operator()(V a, V b) const { return V(E::of(a, b)); }
};

template <class E, class T>
__global__ __launch_bounds__(reduceThreads) void reduceWith(void *dst, const void *x, void *partials, Reduction r, Identity<T> identity) {
	fold(dst, x, nullptr, partials, r, identity.value, Apply<E>());
}

template <class E, class T>
__global__ __launch_bounds__(scanThreads) void scanWith(void *dst, const void *x, i64 n, void *chain, bool exclusive, Identity<T> identity) {
	scan(static_cast<T *>(dst), static_cast<const T *>(x), n, static_cast<u64 *>(chain), exclusive, identity.value, Apply<E>());
}
