// The order of Go's cmp.Compare, as an order of unsigned integers.
#pragma once
#include "element.cuh"

template <class U> struct Register { using type = u32; };
template <> struct Register<u64> { using type = u64; };

// An Order maps the bits U of an element to a key. Elements that come earlier
// have smaller keys, and those that compare equal have the same.
template <class U> struct Order {
	using Key = typename Register<U>::type;
	static constexpr Key all = U(-1), sign = all / 2 + 1;

	bool isFloat;
	Key flip;             // the bits to invert, last of all
	Key infinity;         // the bits of +Inf
	Key nan;              // the key of every NaN
	Key negative = sign;  // the key of -0 before flip, from which negative numbers count down

	__device__ Order(Type type, bool descending) : isFloat(kindOf(type) >= Float) {
		nan = descending ? all : 0;
		flip = kindOf(type) == Signed ? nan ^ sign : nan;
		if constexpr (sizeof(U) == 8) infinity = 0x7ffULL << 52;
		else if constexpr (sizeof(U) == 4) infinity = 0x7f800000;
		else infinity = kindOf(type) == BrainFloat ? 0x7f80 : 0x7c00;
	}

	__device__ bool isNaN(Key bits) const { return (bits & (sign - 1)) > infinity; }

	__device__ Key floatKey(Key bits) const {
		Key magnitude = bits & (sign - 1);
		return isNaN(bits) ? nan : (bits & sign ? negative - magnitude : sign + magnitude) ^ flip;
	}

	// with calls f with the function from bits to key. A loop inside f is compiled
	// twice, so that integers do not pay for floats.
	template <class F> __device__ void with(F f) const {
		if (sizeof(U) > 1 && isFloat) f([this](Key bits) { return floatKey(bits); });
		else f([this](Key bits) { return bits ^ flip; });
	}

	__device__ Key operator()(Key bits) const { return sizeof(U) > 1 && isFloat ? floatKey(bits) : bits ^ flip; }
};
