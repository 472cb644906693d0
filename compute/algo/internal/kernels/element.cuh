// Element types, and how they are loaded and stored. These headers include no
// others, so that they compile wherever NVRTC is.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;

// An element type is a kernel argument, so that one kernel serves all the types
// of one size or more. It is a kind times four, plus the logarithm of the size.
using Type = u32;
enum Kind { Unsigned, Signed, Float, BrainFloat };

__device__ inline Kind kindOf(Type type) { return Kind(type >> 2); }
__device__ inline int sizeOf(Type type) { return 1 << (type & 3); }

// bySize calls f with a zero of the unsigned type that has the given size.
template <class F> __device__ void bySize(int size, F f) {
	if (size == 4) f(u32());
	else if (size == 8) f(u64());
	else if (size == 2) f(u16());
	else f(u8());
}

// Half and BrainHalf are stored in 16 bits, and computed with as floats.
struct Half {
	u16 bits;
	Half() = default;
	__device__ Half(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
	__device__ operator float() const {
		float x;
		asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
		return x;
	}
};

struct BrainHalf {
	u16 bits;
	BrainHalf() = default;
	__device__ BrainHalf(float x) {
		u32 all = __float_as_uint(x);
		bits = x != x ? 0x7fff : (all + 0x7fff + (all >> 16 & 1)) >> 16;
	}
	__device__ operator float() const { return __uint_as_float(u32(bits) << 16); }
};

template <class T> struct Arithmetic { using type = T; };
template <> struct Arithmetic<Half> { using type = float; };
template <> struct Arithmetic<BrainHalf> { using type = float; };

// Computed is the type in which arithmetic on T is done.
template <class T> using Computed = typename Arithmetic<T>::type;

template <class To, class From> __device__ To bitCast(From from) {
	static_assert(sizeof(To) == sizeof(From));
	To to;
	memcpy(&to, &from, sizeof to);
	return to;
}

// loadIndex and storeIndex access an array of 32- or 64-bit integers.
__device__ inline i64 loadIndex(const void *array, Type type, i64 i) {
	if (sizeOf(type) == 8) return static_cast<const i64 *>(array)[i];
	u32 bits = static_cast<const u32 *>(array)[i];
	return kindOf(type) == Signed ? i64(i32(bits)) : i64(bits);
}

__device__ inline void storeIndex(void *array, Type type, i64 i, i64 value) {
	if (sizeOf(type) == 8) static_cast<i64 *>(array)[i] = value;
	else static_cast<u32 *>(array)[i] = value;
}

// A Quad is four neighbouring elements, which a thread accesses at once.
template <class T> struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Quad {
	T at[4];
};

// remaining returns how many of n elements lie at or after start, up to most.
__device__ inline int remaining(i64 n, i64 start, int most) { return max(min(n - start, i64(most)), 0LL); }

template <int Rows, class T> __device__ bool wholeQuads(const T *p, int stride, int left) {
	return u64(p) % alignof(Quad<T>) == 0 && left >= (Rows - 1) * stride + 4;
}

// loadQuads reads the quads at p, p + stride and so on, with fill in place of
// p[left] and beyond. Alignment decides only the width of the loads, so a view's
// offset never changes which thread gets an element, nor the order of a sum.
template <int Rows, class T> __device__ void loadQuads(Quad<T> (&quads)[Rows], const T *p, int stride, int left, T fill) {
	if (wholeQuads<Rows>(p, stride, left)) {
#pragma unroll
		for (int r = 0; r < Rows; r++) quads[r] = *reinterpret_cast<const Quad<T> *>(p + r * stride);
		return;
	}
#pragma unroll
	for (int r = 0; r < Rows; r++)
#pragma unroll
		for (int j = 0; j < 4; j++) quads[r].at[j] = r * stride + j < left ? p[r * stride + j] : fill;
}

// storeQuads is the reverse of loadQuads.
template <int Rows, class T> __device__ void storeQuads(const Quad<T> (&quads)[Rows], T *p, int stride, int left) {
	if (wholeQuads<Rows>(p, stride, left)) {
#pragma unroll
		for (int r = 0; r < Rows; r++) *reinterpret_cast<Quad<T> *>(p + r * stride) = quads[r];
		return;
	}
#pragma unroll
	for (int r = 0; r < Rows; r++)
#pragma unroll
		for (int j = 0; j < 4; j++)
			if (r * stride + j < left) p[r * stride + j] = quads[r].at[j];
}

constexpr int quadThreads = 256;

// forQuads calls f(start, left) for each of the thread's quads among n elements.
template <class F> __device__ void forQuads(i64 n, F f) {
#pragma unroll 1
	for (i64 start = (i64(blockIdx.x) * quadThreads + threadIdx.x) * 4; start < n; start += i64(gridDim.x) * quadThreads * 4)
		f(start, remaining(n, start, 4));
}
