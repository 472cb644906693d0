// Initialisation, devices and their attributes.
#include "standin.h"

Device devices[MAX_DEVICES];
int device_count;
bool initialized;

#define A(name) [CU_DEVICE_ATTRIBUTE_##name]
// A data-centre GPU of compute capability 9.0. The rest are zero.
static const int defaults[CU_DEVICE_ATTRIBUTE_MAX] = {
	A(COMPUTE_CAPABILITY_MAJOR) = 9, A(MULTIPROCESSOR_COUNT) = 132, A(WARP_SIZE) = 32,
	A(MAX_THREADS_PER_BLOCK) = 1024, A(MAX_THREADS_PER_MULTIPROCESSOR) = 2048, A(MAX_BLOCKS_PER_MULTIPROCESSOR) = 32,
	A(MAX_BLOCK_DIM_X) = 1024, A(MAX_BLOCK_DIM_Y) = 1024, A(MAX_BLOCK_DIM_Z) = 64,
	A(MAX_GRID_DIM_X) = INT32_MAX, A(MAX_GRID_DIM_Y) = 65535, A(MAX_GRID_DIM_Z) = 65535,
	A(MAX_SHARED_MEMORY_PER_BLOCK) = 48 << 10, A(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) = 227 << 10,
	A(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) = 228 << 10, A(RESERVED_SHARED_MEMORY_PER_BLOCK) = 1 << 10,
	A(TOTAL_CONSTANT_MEMORY) = 64 << 10, A(MAX_REGISTERS_PER_BLOCK) = 64 << 10, A(MAX_PITCH) = INT32_MAX,
	A(TEXTURE_ALIGNMENT) = 512, A(TEXTURE_PITCH_ALIGNMENT) = 32, A(ASYNC_ENGINE_COUNT) = 3,
	A(MAXIMUM_TEXTURE1D_WIDTH) = 1 << 17, A(MAXIMUM_TEXTURE1D_MIPMAPPED_WIDTH) = 1 << 15, A(MAXIMUM_TEXTURE1D_LINEAR_WIDTH) = 1 << 28,
	A(MAXIMUM_TEXTURE2D_WIDTH) = 1 << 17, A(MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH) = 1 << 15, A(MAXIMUM_TEXTURE2D_GATHER_WIDTH) = 1 << 15,
	A(MAXIMUM_TEXTURE2D_HEIGHT) = 1 << 16, A(MAXIMUM_TEXTURE2D_MIPMAPPED_HEIGHT) = 1 << 15, A(MAXIMUM_TEXTURE2D_GATHER_HEIGHT) = 1 << 15,
	A(MAXIMUM_TEXTURE2D_LINEAR_WIDTH) = 1 << 17, A(MAXIMUM_TEXTURE2D_LINEAR_HEIGHT) = 65000, A(MAXIMUM_TEXTURE2D_LINEAR_PITCH) = 2097120,
	A(MAXIMUM_TEXTURE3D_WIDTH) = 1 << 14, A(MAXIMUM_TEXTURE3D_HEIGHT) = 1 << 14, A(MAXIMUM_TEXTURE3D_DEPTH) = 1 << 14,
	A(MAXIMUM_TEXTURE3D_WIDTH_ALTERNATE) = 1 << 13, A(MAXIMUM_TEXTURE3D_HEIGHT_ALTERNATE) = 1 << 13, A(MAXIMUM_TEXTURE3D_DEPTH_ALTERNATE) = 1 << 15,
	A(MAXIMUM_SURFACE1D_WIDTH) = 1 << 15, A(MAXIMUM_SURFACE2D_WIDTH) = 1 << 17, A(MAXIMUM_SURFACE2D_HEIGHT) = 1 << 16,
	A(MAXIMUM_SURFACE3D_WIDTH) = 1 << 14, A(MAXIMUM_SURFACE3D_HEIGHT) = 1 << 14, A(MAXIMUM_SURFACE3D_DEPTH) = 1 << 14,
	A(UNIFIED_ADDRESSING) = 1, A(CAN_MAP_HOST_MEMORY) = 1, A(CONCURRENT_KERNELS) = 1,
	A(HOST_REGISTER_SUPPORTED) = 1, A(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) = 1,
	A(MANAGED_MEMORY) = 1, A(CONCURRENT_MANAGED_ACCESS) = 1, A(MEMORY_POOLS_SUPPORTED) = 1,
	A(STREAM_PRIORITIES_SUPPORTED) = 1, A(COOPERATIVE_LAUNCH) = 1, A(CLUSTER_LAUNCH) = 1,
	A(HOST_MEMORY_POOLS_SUPPORTED) = 1, A(HOST_NUMA_MEMORY_POOLS_SUPPORTED) = 1, A(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) = 1,
	A(HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) = 1, A(HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) = 1, A(IPC_EVENT_SUPPORTED) = 1,
	A(MEMPOOL_SUPPORTED_HANDLE_TYPES) = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, A(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) = 1,
};

CONTROL(set_devices, int count, size_t memory) {
	LOCKED();
	REQUIRE(count <= MAX_DEVICES);
	device_count = count;
	for (int i = 0; i < count; i++) {
		Device *d = &devices[i];
		*d = (Device){.ordinal = i, .memory = memory};
		memcpy(d->attributes, defaults, sizeof defaults);
		ATTRIBUTE(d, PCI_BUS_ID) = 0x1a + i;
		for (int peer = 0; peer < count; peer++)
			d->peers[peer] = peer != i;
	}
	return 0;
}

CONTROL(set_attribute, int ordinal, unsigned attribute, int value) {
	LOCKED();
	DEVICE(d, ordinal);
	REQUIRE(attribute < CU_DEVICE_ATTRIBUTE_MAX);
	d->attributes[attribute] = value;
	return 0;
}

CONTROL(set_peers, int a, int b, int reachable) {
	LOCKED();
	DEVICE(first, a);
	DEVICE(second, b);
	first->peers[b] = second->peers[a] = reachable;
	return 0;
}

CUresult cuInit(unsigned flags) {
	ENTER();
	REQUIRE(flags == 0);
	initialized = true;
	return CUDA_SUCCESS;
}

// NVRTC asks for a private table, for its cache. It takes a refusal, but crashes if the function is missing.
CUresult cuGetExportTable(const void **table, const CUuuid *id) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuDriverGetVersion(int *version) {
	ENTER();
	*version = STANDIN_VERSION;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
	ENTER();
	*count = device_count;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
	ENTER();
	DEVICE(d, ordinal);
	*device = ordinal;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
	ENTER();
	DEVICE(d, device);
	snprintf(name, size, "Stand-in GPU %d", device);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
	ENTER();
	DEVICE(d, device);
	for (int i = 0; i < 15; i++)
		uuid->bytes[i] = (char)(0xa0 + i);
	uuid->bytes[15] = (char)device;
	return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
	ENTER();
	DEVICE(d, device);
	*bytes = d->memory;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
	ENTER();
	DEVICE(d, device);
	note("attribute=%d", attribute);
	// HOST_NUMA_ID is the last that a 12.4 driver knows.
	REQUIRE(attribute > 0 && attribute < (SINCE(12, 5) ? CU_DEVICE_ATTRIBUTE_MAX : CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID + 1));
	*value = d->attributes[attribute];
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
	ENTER();
	DEVICE(d, device);
	snprintf(id, size, "%04X:%02X:%02X.0", ATTRIBUTE(d, PCI_DOMAIN_ID), ATTRIBUTE(d, PCI_BUS_ID), ATTRIBUTE(d, PCI_DEVICE_ID));
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetByPCIBusId(CUdevice *device, const char *id) {
	ENTER();
	unsigned domain, bus, slot;
	if (sscanf(id, "%x:%x:%x", &domain, &bus, &slot) != 3) {
		domain = 0;
		REQUIRE(sscanf(id, "%x:%x", &bus, &slot) == 2);
	}
	for (Device *d = devices; d < devices + device_count; d++) {
		if (ATTRIBUTE(d, PCI_DOMAIN_ID) == (int)domain && ATTRIBUTE(d, PCI_BUS_ID) == (int)bus && ATTRIBUTE(d, PCI_DEVICE_ID) == (int)slot) {
			*device = d->ordinal;
			return CUDA_SUCCESS;
		}
	}
	return CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
	ENTER();
	DEVICE(d, device);
	DEVICE(p, peer);
	*can = d->peers[peer];
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetP2PAttribute(int *value, CUdevice_P2PAttribute attribute, CUdevice source, CUdevice destination) {
	ENTER();
	DEVICE(s, source);
	DEVICE(d, destination);
	if (s == d)
		return CUDA_ERROR_INVALID_DEVICE;
	*value = attribute != CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK && s->peers[destination];
	return CUDA_SUCCESS;
}
