// The part of worker.c that calls cuBLAS, cuFFT and cuRAND. math.go describes the operations.

#define CUBLAS_FUNCTIONS(F) \
	F(cublasCreate_v2, handle *) \
	F(cublasSetStream_v2, handle, handle) \
	F(cublasSgemm_v2, handle, int, int, int, int, int, const float *, address, int, address, int, const float *, address, int) \
	F(cublasSgemv_v2, handle, int, int, int, const float *, address, int, address, int, const float *, address, int) \
	F(cublasGemmEx, handle, int, int, int, int, int, const float *, address, int, int, address, int, int, const float *, address, int, int, int, int)

#define CUFFT_FUNCTIONS(F) \
	F(cufftPlan1d, int *, int, int, int) \
	F(cufftDestroy, int) \
	F(cufftSetStream, int, handle) \
	F(cufftExecC2C, int, address, address, int)

#define CURAND_FUNCTIONS(F) \
	F(curandCreateGenerator, handle *, int) \
	F(curandSetStream, handle, handle) \
	F(curandGenerateUniform, handle, address, size_t) \
	F(curandGenerateNormal, handle, address, size_t, float, float) \
	F(curandGeneratePoisson, handle, address, size_t, double)

CUBLAS_FUNCTIONS(DECLARE)
CUFFT_FUNCTIONS(DECLARE)
CURAND_FUNCTIONS(DECLARE)

enum { SKINNY_SIDE = 4096, FFT_LENGTH = 4096, POISSON_MEAN = 100, OPERAND_BITS = 0x3c003c00 };
enum { OP_N = 0, OP_T = 1, R_16F = 2, COMPUTE_32F = 68, GEMM_DEFAULT = -1, C2C = 0x29, FORWARD = -1, PHILOX = 161 };
enum { CUBLASLT, CUBLAS, CUFFT, CURAND, MATH_LIBRARIES };

static char **math_paths;
static handle blas, generator;
static int fft_plan;
static address operands[3];
static const float one = 1, zero = 0;

static void *open_math(int which) { return *math_paths[which] ? dlopen(math_paths[which], RTLD_NOW) : 0; }

// need_operands gives each of the three operands the given bytes.
static problem need_operands(size_t size) {
	static size_t have;
	for (int i = 0; i < 3 && size != have; i++) {
		if (operands[i]) CHECK(cuMemFreeAsync(operands[i], stream));
		operands[i] = 0;
		CHECK(cuMemAllocAsync(&operands[i], size, stream));
		CHECK(cuMemsetD32Async(operands[i], OPERAND_BITS, size / 4, stream));
	}
	have = size;
	return 0;
}

static problem need_square(size_t side) {
	if (!blas) {
		void *library = open_math(CUBLASLT) ? open_math(CUBLAS) : 0;
		if (!library) return "cannot open cuBLAS";
		CUBLAS_FUNCTIONS(RESOLVE)
		CHECK(cublasCreate_v2(&blas));
		CHECK(cublasSetStream_v2(blas, stream));
	}
	return need_operands(4 * side * side);
}

static problem need_skinny(size_t rows) { return need_square(SKINNY_SIDE); }

static problem need_fft(size_t size) {
	static size_t have;
	if (size != have) {
		void *library = open_math(CUFFT);
		if (!library) return "cannot open cuFFT";
		CUFFT_FUNCTIONS(RESOLVE)
		if (have) CHECK(cufftDestroy(fft_plan));
		have = 0;
		CHECK(cufftPlan1d(&fft_plan, FFT_LENGTH, C2C, size / 8 / FFT_LENGTH));
		CHECK(cufftSetStream(fft_plan, stream));
		have = size;
	}
	return need_operands(size);
}

static problem need_generator(size_t size) {
	if (!generator) {
		void *library = open_math(CURAND);
		if (!library) return "cannot open cuRAND";
		CURAND_FUNCTIONS(RESOLVE)
		CHECK(curandCreateGenerator(&generator, PHILOX));
		CHECK(curandSetStream(generator, stream));
	}
	return need_operands(size);
}

// single and half multiply rows by the transpose of a square matrix, all row-major.
static problem single(int rows, int side, long n) {
	while (n--) CHECK(cublasSgemm_v2(blas, OP_T, OP_N, side, rows, side, &one, operands[2], side, operands[1], side, &zero, operands[0], side));
	return 0;
}

static problem half(int rows, int side, long n) {
	while (n--)
		CHECK(cublasGemmEx(blas, OP_T, OP_N, side, rows, side, &one, operands[2], R_16F, side, operands[1], R_16F, side,
		                   &zero, operands[0], R_16F, side, COMPUTE_32F, GEMM_DEFAULT));
	return 0;
}

static problem matmul(size_t side, long n) { return single(side, side, n); }
static problem matmul_half(size_t side, long n) { return half(side, side, n); }
static problem skinny(size_t rows, long n) { return single(rows, SKINNY_SIDE, n); }
static problem skinny_half(size_t rows, long n) { return half(rows, SKINNY_SIDE, n); }

static problem matvec(size_t side, long n) {
	while (n--) CHECK(cublasSgemv_v2(blas, OP_T, side, side, &one, operands[1], side, operands[2], 1, &zero, operands[0], 1));
	return 0;
}

static problem fft(size_t size, long n) {
	while (n--) CHECK(cufftExecC2C(fft_plan, operands[1], operands[0], FORWARD));
	return 0;
}

static problem uniform(size_t size, long n) {
	while (n--) CHECK(curandGenerateUniform(generator, operands[0], size / 4));
	return 0;
}

static problem normal(size_t size, long n) {
	while (n--) CHECK(curandGenerateNormal(generator, operands[0], size / 4, 0, 1));
	return 0;
}

static problem poisson(size_t size, long n) {
	while (n--) CHECK(curandGeneratePoisson(generator, operands[0], size / 4, POISSON_MEAN));
	return 0;
}

#define MATH_OPERATIONS \
	{"math-matmul", matmul, need_square}, \
	{"math-matmul-half", matmul_half, need_square}, \
	{"math-skinny", skinny, need_skinny}, \
	{"math-skinny-half", skinny_half, need_skinny}, \
	{"math-matvec", matvec, need_square}, \
	{"math-fft", fft, need_fft}, \
	{"math-uniform", uniform, need_generator}, \
	{"math-normal", normal, need_generator}, \
	{"math-poisson", poisson, need_generator}
