// The functions for float and double are built in.
#pragma once

#define INFINITY (__builtin_bit_cast(float, 0x7f800000))
#define NAN (__builtin_bit_cast(float, 0x7fc00000))
#define HUGE_VALF INFINITY
#define HUGE_VAL (__builtin_bit_cast(double, 0x7ff0000000000000LL))
#define MAXFLOAT 3.4028234663852886e+38F

#define M_E 2.71828182845904523536
#define M_LOG2E 1.44269504088896340735
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530941
#define M_LN10 2.30258509299404568401
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830961
#define M_1_PI 0.31830988618379067153
#define M_2_PI 0.63661977236758134307
#define M_2_SQRTPI 1.12837916709551257389
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

#define FP_NAN 0
#define FP_INFINITE 1
#define FP_ZERO 2
#define FP_SUBNORMAL 3
#define FP_NORMAL 4

typedef float float_t;
typedef double double_t;

// C++ takes an integer argument, or a mixture of types, as double.
template <class> struct __purecuda_number {};
#define __PURECUDA(T) template <> struct __purecuda_number<T> { typedef double promoted; };
__PURECUDA(bool) __PURECUDA(char) __PURECUDA(signed char) __PURECUDA(unsigned char) __PURECUDA(short)
__PURECUDA(unsigned short) __PURECUDA(int) __PURECUDA(unsigned) __PURECUDA(long) __PURECUDA(unsigned long)
__PURECUDA(long long) __PURECUDA(unsigned long long) __PURECUDA(float) __PURECUDA(double)
#undef __PURECUDA

#define __PURECUDA(f) \
    template <class __T> inline __device__ typename __purecuda_number<__T>::promoted f(__T __x) { return f((double)__x); }
__PURECUDA(acos) __PURECUDA(acosh) __PURECUDA(asin) __PURECUDA(asinh) __PURECUDA(atan)
__PURECUDA(atanh) __PURECUDA(cbrt) __PURECUDA(ceil) __PURECUDA(cos) __PURECUDA(cosh)
__PURECUDA(erf) __PURECUDA(erfc) __PURECUDA(exp) __PURECUDA(exp2) __PURECUDA(expm1)
__PURECUDA(fabs) __PURECUDA(floor) __PURECUDA(lgamma) __PURECUDA(log) __PURECUDA(log10)
__PURECUDA(log1p) __PURECUDA(log2) __PURECUDA(logb) __PURECUDA(nearbyint) __PURECUDA(rint)
__PURECUDA(round) __PURECUDA(sin) __PURECUDA(sinh) __PURECUDA(sqrt) __PURECUDA(tan)
__PURECUDA(tanh) __PURECUDA(tgamma) __PURECUDA(trunc)
#undef __PURECUDA

template <class __A, class> struct __purecuda_first { typedef __A type; };
#define __PURECUDA(f) \
    template <class __T, class __U> inline __device__ \
    typename __purecuda_first<typename __purecuda_number<__T>::promoted, typename __purecuda_number<__U>::promoted>::type \
    f(__T __x, __U __y) { return f((double)__x, (double)__y); }
__PURECUDA(atan2) __PURECUDA(copysign) __PURECUDA(fdim) __PURECUDA(fmax) __PURECUDA(fmin)
__PURECUDA(fmod) __PURECUDA(hypot) __PURECUDA(nextafter) __PURECUDA(pow) __PURECUDA(remainder)
#undef __PURECUDA

template <class __T> inline __device__ typename __purecuda_first<int, typename __purecuda_number<__T>::promoted>::type fpclassify(__T __x) {
    double __size = fabs((double)__x), __least = sizeof(__T) == sizeof(float) ? 1.1754943508222875e-38 : 2.2250738585072014e-308;
    return isnan(__size) ? FP_NAN : isinf(__size) ? FP_INFINITE : __size == 0 ? FP_ZERO : __size < __least ? FP_SUBNORMAL : FP_NORMAL;
}

template <class __T> inline __device__ typename __purecuda_first<bool, typename __purecuda_number<__T>::promoted>::type isnormal(__T __x) {
    return fpclassify(__x) == FP_NORMAL;
}
