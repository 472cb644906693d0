// Kernels that work on the numeric value of elements of any type. A value passes
// through u64, i64, float or double, whichever holds it exactly, so that each type
// needs code only to and from those.
#include "element.cuh"

template <class From, class F> __device__ auto each(const Quad<From> &from, F f) {
	Quad<decltype(f(from.at[0]))> to;
#pragma unroll
	for (int j = 0; j < 4; j++) to.at[j] = f(from.at[j]);
	return to;
}

// decode reads a quad, and returns what f makes of its values.
template <class F> __device__ auto decode(const void *x, Type type, i64 start, int left, F f) {
	Quad<u64> bits;
	bySize(sizeOf(type), [&](auto zero) {
		Quad<decltype(zero)> stored[1];
		loadQuads(stored, static_cast<const decltype(zero) *>(x) + start, 0, left, zero);
		bits = each(stored[0], [](u64 b) { return b; });
	});
	Kind kind = kindOf(type);
	int unused = 64 - 8 * sizeOf(type);
	if (kind == Unsigned) return f(bits);
	if (kind == Signed) return f(each(bits, [=](u64 b) { return i64(b << unused) >> unused; }));
	if (unused == 0) return f(each(bits, [](u64 b) { return bitCast<double>(b); }));
	return f(each(bits, [=](u64 b) { return unused == 32 ? bitCast<float>(u32(b)) : kind == Float ? float(bitCast<Half>(u16(b))) : float(bitCast<BrainHalf>(u16(b))); }));
}

// toOdd rounds to the neighbouring float whose last bit is set, unless the value is
// exact. Rounding that again to a half is the same as rounding to it directly.
__device__ inline float oddOf(float down, float up) { return __float_as_uint(down) & 1 ? down : up; }
__device__ inline float toOdd(float x) { return x; }
__device__ inline float toOdd(double x) { return oddOf(__double2float_rd(x), __double2float_ru(x)); }
__device__ inline float toOdd(i64 x) { return oddOf(__ll2float_rd(x), __ll2float_ru(x)); }
__device__ inline float toOdd(u64 x) { return oddOf(__ull2float_rd(x), __ull2float_ru(x)); }

// toInteger wraps an integer, and truncates a float to the nearest that the type holds.
__device__ inline u64 toInteger(u64 x, Type) { return x; }
__device__ inline u64 toInteger(i64 x, Type) { return x; }
template <class V> __device__ u64 toInteger(V x, Type type) {
	u64 most = ~0ULL >> (64 - 8 * sizeOf(type));
	if (x != x) return 0;
	if (kindOf(type) == Unsigned) return min(u64(x), most); // the instruction saturates
	return max(min(i64(x), i64(most / 2)), ~i64(most / 2));
}

// encode returns the bits of the values as elements of a type.
template <class V> __device__ Quad<u64> encode(const Quad<V> &values, Type type) {
	if (kindOf(type) < Float) return each(values, [=](V x) { return toInteger(x, type); });
	if (sizeOf(type) == 8) return each(values, [](V x) { return bitCast<u64>(double(x)); });
	if (sizeOf(type) == 4) return each(values, [](V x) { return u64(bitCast<u32>(float(x))); });
	return each(values, [=](V x) { return u64(kindOf(type) == Float ? Half(toOdd(x)).bits : BrainHalf(toOdd(x)).bits); });
}

__device__ inline void store(void *dst, Type type, i64 start, int left, const Quad<u64> &bits) {
	bySize(sizeOf(type), [&](auto zero) {
		using U = decltype(zero);
		Quad<U> stored[] = {each(bits, [](u64 b) { return U(b); })};
		storeQuads(stored, static_cast<U *>(dst) + start, 0, left);
	});
}

__global__ __launch_bounds__(quadThreads) void convert(void *dst, Type to, const void *x, Type from, i64 n) {
	forQuads(n, [&](i64 start, int left) { store(dst, to, start, left, decode(x, from, start, left, [=](const auto &values) { return encode(values, to); })); });
}

__global__ __launch_bounds__(quadThreads) void sequence(void *dst, Type type, i64 n) {
	forQuads(n, [&](i64 start, int left) { store(dst, type, start, left, encode(Quad<i64>{start, start + 1, start + 2, start + 3}, type)); });
}

// histogram adds to counts. If local, the block has shared memory for a u32 for each
// bin, and must see fewer than 2³² elements.
__global__ __launch_bounds__(quadThreads) void histogram(void *counts, Type countType, i64 bins, const void *x, Type type, i64 n, double low,
                                                            double high, bool local) {
	extern __shared__ u32 ofBlock[];
	auto add = [&](i64 bin, u32 count) {
		if (sizeOf(countType) == 8) atomicAdd(static_cast<u64 *>(counts) + bin, u64(count));
		else atomicAdd(static_cast<u32 *>(counts) + bin, count);
	};
	int localBins = local ? bins : 0;
	for (int bin = threadIdx.x; bin < localBins; bin += quadThreads) ofBlock[bin] = 0;
	__syncthreads();
	forQuads(n, [&](i64 start, int left) {
		Quad<double> quad = decode(x, type, start, left, [](const auto &values) { return each(values, [](double value) { return value; }); });
#pragma unroll
		for (int j = 0; j < 4; j++) {
			if (!(j < left && quad.at[j] >= low && quad.at[j] < high)) continue;
			i64 bin = min(i64((quad.at[j] - low) * double(bins) / (high - low)), bins - 1);
			if (local) atomicAdd(ofBlock + bin, 1);
			else add(bin, 1);
		}
	});
	__syncthreads();
#pragma unroll 1
	for (int bin = threadIdx.x; bin < localBins; bin += quadThreads)
		if (ofBlock[bin]) add(bin, ofBlock[bin]);
}
