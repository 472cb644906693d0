#include "order.cuh"
#include "select.cuh"

// compact keeps the elements whose flag is set or, if unique, those that differ
// from the one before.
template <class U>
__global__ __launch_bounds__(selectThreads, 4) void compact(void *dst, void *count, Type countType, const void *x, Type type, i64 n,
                                                            const void *flags, bool unique, void *chain) {
	const U *elements = static_cast<const U *>(x);
	select(static_cast<U *>(dst), count, countType, elements, n, static_cast<u64 *>(chain), [&](auto &quads, i64 start, int left) {
		if (!unique) return flagBits<selectRows<U>>(static_cast<const u8 *>(flags) + start, left);
		// In place, an earlier block can overwrite the element before this tile only with itself.
		Order<U> order(type, false);
		U previous = 0;
		return u32(start == 0) | eachElement(quads, [&](U element, int offset) {
			if (offset % 4 == 0 && offset < left && start + offset > 0) previous = elements[start + offset - 1];
			bool same = element == previous;
			if (order.isFloat) same = same ? !order.isNaN(element) : (element | previous) == order.sign;
			previous = element;
			return !same;
		});
	});
}
