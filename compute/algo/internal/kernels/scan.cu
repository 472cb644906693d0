#include "scan.cuh"

// Signed integers wrap as unsigned ones do, so they share a kernel.
template <class T> __global__ __launch_bounds__(scanThreads, 4) void prefixSum(void *sums, const void *x, i64 n, void *chain, bool exclusive) {
	scan(static_cast<T *>(sums), static_cast<const T *>(x), n, static_cast<u64 *>(chain), exclusive, T(0), Plus());
}
