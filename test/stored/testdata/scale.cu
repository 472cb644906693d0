struct Range { float low, high; };

template <typename T> __global__ void scale(T *y, T a, Range clamp) {
	y[threadIdx.x] = fminf(fmaxf(a * y[threadIdx.x], clamp.low), clamp.high);
}
