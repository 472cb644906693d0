// The squared distance of each of n points from one place.
__global__ void distance(float *out, const float2 *points, float2 from, int n) {
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i >= n) return;
	float dx = points[i].x - from.x, dy = points[i].y - from.y;
	out[i] = dx * dx + dy * dy;
}
