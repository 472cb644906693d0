// The CUB worker. worker.go describes the protocol, and algo.go the operations. CUB's
// temporary storage is allocated beforehand, and is not timed.
#include <chrono>
#include <cub/cub.cuh>
#include <functional>
#include <iostream>
#include <string>

using Call = std::function<cudaError_t(void *, size_t &)>;

enum Pattern { Random, Sorted, Constant, Few };

static cudaStream_t stream;
static unsigned *keys, *out, *values, *others, *count;
static bool *flags;

__global__ void makeKeys(unsigned *keys, unsigned *values, bool *flags, int n, Pattern pattern) {
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i >= n) return;
	unsigned x = i;
	for (int round = 0; round < 3; round++) x = (x ^ x >> 16) * 0x45d9f3bu;
	values[i] = i;
	flags[i] = x >> 31;
	keys[i] = pattern == Sorted ? i : pattern == Constant ? 0x12345678 : pattern == Few ? (x & 15) * 0x11111111 : x;
}

static void check(cudaError_t status) {
	if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <class T> static void replace(T *&memory, size_t n) {
	check(cudaFree(memory));
	memory = nullptr;
	check(cudaMalloc(&memory, n * sizeof(T)));
}

static Call prepare(const std::string &kind, int n) {
	size_t colon = kind.find(':');
	std::string name = kind.substr(0, colon), pattern = colon == kind.npos ? "" : kind.substr(colon + 1);
	for (unsigned **each : {&keys, &out, &values, &others, &count}) replace(*each, n);
	replace(flags, n);
	makeKeys<<<(n + 255) / 256, 256, 0, stream>>>(keys, values, flags, n, pattern == "sorted" ? Sorted : pattern == "constant" ? Constant : pattern == "few" ? Few : Random);
	check(cudaGetLastError());

#define CALL(function, ...) [n](void *storage, size_t &size) { return cub::function(storage, size, __VA_ARGS__, stream); }
	if (name == "algo-sum") return CALL(DeviceReduce::Sum, keys, count, n);
	if (name == "algo-arg-max") return CALL(DeviceReduce::ArgMax, keys, out, count, n);
	if (name == "algo-inclusive-sum") return CALL(DeviceScan::InclusiveSum, keys, out, n);
	if (name == "algo-select") return CALL(DeviceSelect::Flagged, keys, flags, out, count, n);
	if (name == "algo-unique") return CALL(DeviceSelect::Unique, keys, out, count, n);
	if (name == "algo-sort") return CALL(DeviceRadixSort::SortKeys, keys, out, n, 0, 32);
	if (name == "algo-sort-pairs") return CALL(DeviceRadixSort::SortPairs, keys, out, values, others, n, 0, 32);
	if (name == "algo-histogram") return CALL(DeviceHistogram::HistogramEven, keys, out, 257, 0u, ~0u, n);
	throw std::runtime_error("no such operation");
}

int main() {
	if (cudaError_t status = cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking)) {
		std::cout << "error " << cudaGetErrorString(status) << std::endl;
		return 1;
	}
	std::cout << "ok CUB " << CUB_MAJOR_VERSION << "." << CUB_MINOR_VERSION << "." << CUB_SUBMINOR_VERSION << std::endl;

	std::string kind, prepared;
	long size, n, drain;
	Call call;
	char *storage = nullptr;
	size_t storageSize = 0;
	while (std::cin >> kind >> size >> n >> drain) {
		try {
			if (std::string wanted = kind + "/" + std::to_string(size); wanted != prepared) {
				prepared.clear();
				call = prepare(kind, size / 4);
				check(call(nullptr, storageSize));
				replace(storage, storageSize);
				prepared = wanted;
			}
			auto batch = [&](long calls) {
				while (calls-- > 0) check(call(storage, storageSize));
				check(cudaStreamSynchronize(stream));
			};
			batch(n / 2);
			auto start = std::chrono::steady_clock::now();
			batch(n);
			std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start;
			std::cout << "ok " << elapsed.count() << " 0" << std::endl;
		} catch (const std::exception &failure) {
			std::cout << "error " << failure.what() << std::endl;
		}
	}
}
