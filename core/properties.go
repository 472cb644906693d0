package core

import (
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/loader"
)

// Properties are a device's limits and abilities, named after the driver's
// CU_DEVICE_ATTRIBUTE constants. Sizes are in bytes. Those that the driver is too
// old to know are zero.
type Properties struct {
	// Launch limits.

	MaxThreadsPerBlock           int
	MaxBlockDim                  Dim3
	MaxGridDim                   Dim3
	MaxRegistersPerBlock         int
	MaxSharedMemoryPerBlock      int // without opting in to more, which launches do
	MaxSharedMemoryPerBlockOptin int
	ReservedSharedMemoryPerBlock int // taken by the driver
	WarpSize                     int

	// Multiprocessors.

	MultiprocessorCount              int
	MaxThreadsPerMultiprocessor      int
	MaxBlocksPerMultiprocessor       int
	MaxRegistersPerMultiprocessor    int
	MaxSharedMemoryPerMultiprocessor int
	ClockRateKHz                     int
	SingleToDoublePrecisionPerfRatio int

	// Execution.

	ComputeMode                  cuda.ComputeMode
	ConcurrentKernels            bool
	GPUOverlap                   bool // copies can run beside kernels
	AsyncEngineCount             int
	KernelExecTimeout            bool // a watchdog limits a kernel's run time
	ComputePreemptionSupported   bool
	StreamPrioritiesSupported    bool
	CooperativeLaunch            bool
	CooperativeMultiDeviceLaunch bool
	ClusterLaunch                bool
	TensorMapAccessSupported     bool
	UnifiedFunctionPointers      bool
	MemSyncDomainCount           int
	MPSEnabled                   bool
	CanUse64BitStreamMemOps      bool
	CanUseStreamWaitValueNor     bool
	CanFlushRemoteWrites         bool
	AtomicReductionSupported     bool

	// Device memory and caches.

	TotalConstantMemory         int
	MemoryClockRateKHz          int
	GlobalMemoryBusWidthBits    int
	ECCEnabled                  bool
	L2CacheSize                 int
	MaxPersistingL2CacheSize    int
	MaxAccessPolicyWindowSize   int
	GlobalL1CacheSupported      bool
	LocalL1CacheSupported       bool
	MaxPitch                    int
	GenericCompressionSupported bool
	MemDecompressAlgorithms     cuda.MemDecompressAlgorithm
	MemDecompressMaximumLength  int

	// Host and managed memory.

	UnifiedAddressing                      bool
	CanMapHostMemory                       bool
	HostRegisterSupported                  bool
	ReadOnlyHostRegisterSupported          bool
	CanUseHostPointerForRegisteredMem      bool
	HostNativeAtomicSupported              bool
	OnlyPartialHostNativeAtomicSupported   bool
	ManagedMemory                          bool
	ConcurrentManagedAccess                bool
	DirectManagedMemAccessFromHost         bool
	PageableMemoryAccess                   bool
	PageableMemoryAccessUsesHostPageTables bool

	// Pools and virtual memory.

	MemoryPoolsSupported                     bool
	HostMemoryPoolsSupported                 bool
	HostNUMAMemoryPoolsSupported             bool
	VirtualMemoryManagementSupported         bool
	HostVirtualMemoryManagementSupported     bool
	HostNUMAVirtualMemoryManagementSupported bool
	MulticastSupported                       bool

	// Sharing with other processes, devices and APIs.

	MemPoolSupportedHandleTypes            cuda.MemAllocationHandleType // a set of bits
	HandleTypePOSIXFileDescriptorSupported bool
	HandleTypeWin32HandleSupported         bool
	HandleTypeWin32KMTHandleSupported      bool
	HandleTypeFabricSupported              bool
	IPCEventSupported                      bool
	HostNUMAMultinodeIPCSupported          bool
	DMABufSupported                        bool
	HostAllocDMABufSupported               bool
	GPUDirectRDMASupported                 bool
	GPUDirectRDMAWithCUDAVMMSupported      bool
	GPUDirectRDMAFlushWritesOptions        cuda.FlushGPUDirectRDMAWritesOptions // a set of bits
	GPUDirectRDMAWritesOrdering            cuda.GPUDirectRDMAWritesOrdering
	TimelineSemaphoreInteropSupported      bool
	D3D12CIGSupported                      bool
	VulkanCIGSupported                     bool

	// The board and its place in the machine.

	Integrated           bool // it shares the host's memory
	TCCDriver            bool
	MultiGPUBoard        bool
	MultiGPUBoardGroupID int
	PCIDomainID          int
	PCIBusID             int
	PCIDeviceID          int    // the slot on the bus
	GPUPCIDeviceID       uint32 // the product in the upper 16 bits, the vendor in the lower
	GPUPCISubsystemID    uint32 // likewise
	NUMAConfig           cuda.DeviceNUMAConfig
	numaID               int
	hostNUMAID           int

	// Textures and surfaces. Extents count elements; in a layered one, the last counts layers.

	TextureAlignment                  int
	TexturePitchAlignment             int
	SurfaceAlignment                  int
	SparseCUDAArraySupported          bool
	DeferredMappingCUDAArraySupported bool
	CanTex2DGather                    bool
	MaxTexture1D                      int
	MaxTexture1DLinear                int
	MaxTexture1DMipmapped             int
	MaxTexture1DLayered               [2]int
	MaxTexture2D                      [2]int
	MaxTexture2DLinear                [2]int
	MaxTexture2DLinearPitch           int
	MaxTexture2DMipmapped             [2]int
	MaxTexture2DGather                [2]int
	MaxTexture2DLayered               [3]int
	MaxTexture3D                      [3]int
	MaxTexture3DAlternate             [3]int
	MaxTextureCubemap                 int
	MaxTextureCubemapLayered          [2]int
	MaxSurface1D                      int
	MaxSurface1DLayered               [2]int
	MaxSurface2D                      [2]int
	MaxSurface2DLayered               [3]int
	MaxSurface3D                      [3]int
	MaxSurfaceCubemap                 int
	MaxSurfaceCubemapLayered          [2]int
}

// NUMANode returns the NUMA node that the device's own memory is, if it is one.
func (p Properties) NUMANode() (node int, ok bool) {
	return max(p.numaID, 0), p.NUMAConfig != cuda.DeviceNUMAConfigNone && p.numaID >= 0
}

// HostNUMANode returns the host's NUMA node nearest the device, if it has nodes.
func (p Properties) HostNUMANode() (node int, ok bool) {
	return max(p.hostNUMAID, 0), p.hostNUMAID >= 0
}

// Properties returns the device's properties, which are read once.
func (d *Device) Properties() (Properties, error) {
	if err := d.usable(); err != nil {
		return Properties{}, err
	}
	p, err := d.limits()
	if err != nil {
		return Properties{}, err
	}
	return *p, nil
}

// limits returns the properties without a copy.
func (d *Device) limits() (*Properties, error) { return d.properties.get(d.readProperties) }

// attributeSince returns the first CUDA version whose header has the attribute,
// or zero if every supported one has.
func attributeSince(attribute cuda.DeviceAttribute) loader.Version {
	switch attribute {
	case cuda.DeviceAttributeD3D12CIGSupported:
		return loader.Version{Major: 12, Minor: 5}
	case cuda.DeviceAttributeMemDecompressAlgorithmMask, cuda.DeviceAttributeMemDecompressMaximumLength,
		cuda.DeviceAttributeGPUPCIDeviceID, cuda.DeviceAttributeGPUPCISubsystemID, cuda.DeviceAttributeHostNUMAMultinodeIPCSupported:
		return loader.Version{Major: 12, Minor: 8}
	case cuda.DeviceAttributeVulkanCIGSupported, cuda.DeviceAttributeHostNUMAVirtualMemoryManagementSupported,
		cuda.DeviceAttributeHostNUMAMemoryPoolsSupported:
		return loader.Version{Major: 12, Minor: 9}
	case cuda.DeviceAttributeHostMemoryPoolsSupported, cuda.DeviceAttributeHostVirtualMemoryManagementSupported,
		cuda.DeviceAttributeHostAllocDMABufSupported, cuda.DeviceAttributeOnlyPartialHostNativeAtomicSupported:
		return loader.Version{Major: 13, Minor: 0}
	case cuda.DeviceAttributeAtomicReductionSupported:
		return loader.Version{Major: 13, Minor: 1}
	}
	return loader.Version{}
}

func (d *Device) readProperties() (*Properties, error) {
	r := &attributeReader[cuda.DeviceAttribute]{get: func(value *int32, attribute cuda.DeviceAttribute) error {
		if d.machine.version.Compare(attributeSince(attribute)) < 0 {
			return nil // asking would fail, and compute-sanitizer would report that
		}
		return cuda.DeviceGetAttribute(value, attribute, d.handle)
	}}
	p := &Properties{
		MaxThreadsPerBlock:           r.int(cuda.DeviceAttributeMaxThreadsPerBlock),
		MaxBlockDim:                  r.dim(cuda.DeviceAttributeMaxBlockDimX, cuda.DeviceAttributeMaxBlockDimY, cuda.DeviceAttributeMaxBlockDimZ),
		MaxGridDim:                   r.dim(cuda.DeviceAttributeMaxGridDimX, cuda.DeviceAttributeMaxGridDimY, cuda.DeviceAttributeMaxGridDimZ),
		MaxRegistersPerBlock:         r.int(cuda.DeviceAttributeMaxRegistersPerBlock),
		MaxSharedMemoryPerBlock:      r.int(cuda.DeviceAttributeMaxSharedMemoryPerBlock),
		MaxSharedMemoryPerBlockOptin: r.int(cuda.DeviceAttributeMaxSharedMemoryPerBlockOptin),
		ReservedSharedMemoryPerBlock: r.int(cuda.DeviceAttributeReservedSharedMemoryPerBlock),
		WarpSize:                     r.int(cuda.DeviceAttributeWarpSize),

		MultiprocessorCount:              r.int(cuda.DeviceAttributeMultiprocessorCount),
		MaxThreadsPerMultiprocessor:      r.int(cuda.DeviceAttributeMaxThreadsPerMultiprocessor),
		MaxBlocksPerMultiprocessor:       r.int(cuda.DeviceAttributeMaxBlocksPerMultiprocessor),
		MaxRegistersPerMultiprocessor:    r.int(cuda.DeviceAttributeMaxRegistersPerMultiprocessor),
		MaxSharedMemoryPerMultiprocessor: r.int(cuda.DeviceAttributeMaxSharedMemoryPerMultiprocessor),
		ClockRateKHz:                     r.int(cuda.DeviceAttributeClockRate),
		SingleToDoublePrecisionPerfRatio: r.int(cuda.DeviceAttributeSingleToDoublePrecisionPerfRatio),

		ComputeMode:                  cuda.ComputeMode(r.int(cuda.DeviceAttributeComputeMode)),
		ConcurrentKernels:            r.bool(cuda.DeviceAttributeConcurrentKernels),
		GPUOverlap:                   r.bool(cuda.DeviceAttributeGPUOverlap),
		AsyncEngineCount:             r.int(cuda.DeviceAttributeAsyncEngineCount),
		KernelExecTimeout:            r.bool(cuda.DeviceAttributeKernelExecTimeout),
		ComputePreemptionSupported:   r.bool(cuda.DeviceAttributeComputePreemptionSupported),
		StreamPrioritiesSupported:    r.bool(cuda.DeviceAttributeStreamPrioritiesSupported),
		CooperativeLaunch:            r.bool(cuda.DeviceAttributeCooperativeLaunch),
		CooperativeMultiDeviceLaunch: r.bool(cuda.DeviceAttributeCooperativeMultiDeviceLaunch),
		ClusterLaunch:                r.bool(cuda.DeviceAttributeClusterLaunch),
		TensorMapAccessSupported:     r.bool(cuda.DeviceAttributeTensorMapAccessSupported),
		UnifiedFunctionPointers:      r.bool(cuda.DeviceAttributeUnifiedFunctionPointers),
		MemSyncDomainCount:           r.int(cuda.DeviceAttributeMemSyncDomainCount),
		MPSEnabled:                   r.bool(cuda.DeviceAttributeMPSEnabled),
		CanUse64BitStreamMemOps:      r.bool(cuda.DeviceAttributeCanUse64BitStreamMemOps),
		CanUseStreamWaitValueNor:     r.bool(cuda.DeviceAttributeCanUseStreamWaitValueNor),
		CanFlushRemoteWrites:         r.bool(cuda.DeviceAttributeCanFlushRemoteWrites),
		AtomicReductionSupported:     r.bool(cuda.DeviceAttributeAtomicReductionSupported),

		TotalConstantMemory:         r.int(cuda.DeviceAttributeTotalConstantMemory),
		MemoryClockRateKHz:          r.int(cuda.DeviceAttributeMemoryClockRate),
		GlobalMemoryBusWidthBits:    r.int(cuda.DeviceAttributeGlobalMemoryBusWidth),
		ECCEnabled:                  r.bool(cuda.DeviceAttributeECCEnabled),
		L2CacheSize:                 r.int(cuda.DeviceAttributeL2CacheSize),
		MaxPersistingL2CacheSize:    r.int(cuda.DeviceAttributeMaxPersistingL2CacheSize),
		MaxAccessPolicyWindowSize:   r.int(cuda.DeviceAttributeMaxAccessPolicyWindowSize),
		GlobalL1CacheSupported:      r.bool(cuda.DeviceAttributeGlobalL1CacheSupported),
		LocalL1CacheSupported:       r.bool(cuda.DeviceAttributeLocalL1CacheSupported),
		MaxPitch:                    r.int(cuda.DeviceAttributeMaxPitch),
		GenericCompressionSupported: r.bool(cuda.DeviceAttributeGenericCompressionSupported),
		MemDecompressAlgorithms:     cuda.MemDecompressAlgorithm(r.int(cuda.DeviceAttributeMemDecompressAlgorithmMask)),
		MemDecompressMaximumLength:  r.int(cuda.DeviceAttributeMemDecompressMaximumLength),

		UnifiedAddressing:                      r.bool(cuda.DeviceAttributeUnifiedAddressing),
		CanMapHostMemory:                       r.bool(cuda.DeviceAttributeCanMapHostMemory),
		HostRegisterSupported:                  r.bool(cuda.DeviceAttributeHostRegisterSupported),
		ReadOnlyHostRegisterSupported:          r.bool(cuda.DeviceAttributeReadOnlyHostRegisterSupported),
		CanUseHostPointerForRegisteredMem:      r.bool(cuda.DeviceAttributeCanUseHostPointerForRegisteredMem),
		HostNativeAtomicSupported:              r.bool(cuda.DeviceAttributeHostNativeAtomicSupported),
		OnlyPartialHostNativeAtomicSupported:   r.bool(cuda.DeviceAttributeOnlyPartialHostNativeAtomicSupported),
		ManagedMemory:                          r.bool(cuda.DeviceAttributeManagedMemory),
		ConcurrentManagedAccess:                r.bool(cuda.DeviceAttributeConcurrentManagedAccess),
		DirectManagedMemAccessFromHost:         r.bool(cuda.DeviceAttributeDirectManagedMemAccessFromHost),
		PageableMemoryAccess:                   r.bool(cuda.DeviceAttributePageableMemoryAccess),
		PageableMemoryAccessUsesHostPageTables: r.bool(cuda.DeviceAttributePageableMemoryAccessUsesHostPageTables),

		MemoryPoolsSupported:                     r.bool(cuda.DeviceAttributeMemoryPoolsSupported),
		HostMemoryPoolsSupported:                 r.bool(cuda.DeviceAttributeHostMemoryPoolsSupported),
		HostNUMAMemoryPoolsSupported:             r.bool(cuda.DeviceAttributeHostNUMAMemoryPoolsSupported),
		VirtualMemoryManagementSupported:         r.bool(cuda.DeviceAttributeVirtualMemoryManagementSupported),
		HostVirtualMemoryManagementSupported:     r.bool(cuda.DeviceAttributeHostVirtualMemoryManagementSupported),
		HostNUMAVirtualMemoryManagementSupported: r.bool(cuda.DeviceAttributeHostNUMAVirtualMemoryManagementSupported),
		MulticastSupported:                       r.bool(cuda.DeviceAttributeMulticastSupported),

		MemPoolSupportedHandleTypes:            cuda.MemAllocationHandleType(r.int(cuda.DeviceAttributeMemPoolSupportedHandleTypes)),
		HandleTypePOSIXFileDescriptorSupported: r.bool(cuda.DeviceAttributeHandleTypePOSIXFileDescriptorSupported),
		HandleTypeWin32HandleSupported:         r.bool(cuda.DeviceAttributeHandleTypeWin32HandleSupported),
		HandleTypeWin32KMTHandleSupported:      r.bool(cuda.DeviceAttributeHandleTypeWin32KMTHandleSupported),
		HandleTypeFabricSupported:              r.bool(cuda.DeviceAttributeHandleTypeFabricSupported),
		IPCEventSupported:                      r.bool(cuda.DeviceAttributeIPCEventSupported),
		HostNUMAMultinodeIPCSupported:          r.bool(cuda.DeviceAttributeHostNUMAMultinodeIPCSupported),
		DMABufSupported:                        r.bool(cuda.DeviceAttributeDMABufSupported),
		HostAllocDMABufSupported:               r.bool(cuda.DeviceAttributeHostAllocDMABufSupported),
		GPUDirectRDMASupported:                 r.bool(cuda.DeviceAttributeGPUDirectRDMASupported),
		GPUDirectRDMAWithCUDAVMMSupported:      r.bool(cuda.DeviceAttributeGPUDirectRDMAWithCUDAVMMSupported),
		GPUDirectRDMAFlushWritesOptions:        cuda.FlushGPUDirectRDMAWritesOptions(r.int(cuda.DeviceAttributeGPUDirectRDMAFlushWritesOptions)),
		GPUDirectRDMAWritesOrdering:            cuda.GPUDirectRDMAWritesOrdering(r.int(cuda.DeviceAttributeGPUDirectRDMAWritesOrdering)),
		TimelineSemaphoreInteropSupported:      r.bool(cuda.DeviceAttributeTimelineSemaphoreInteropSupported),
		D3D12CIGSupported:                      r.bool(cuda.DeviceAttributeD3D12CIGSupported),
		VulkanCIGSupported:                     r.bool(cuda.DeviceAttributeVulkanCIGSupported),

		Integrated:           r.bool(cuda.DeviceAttributeIntegrated),
		TCCDriver:            r.bool(cuda.DeviceAttributeTCCDriver),
		MultiGPUBoard:        r.bool(cuda.DeviceAttributeMultiGPUBoard),
		MultiGPUBoardGroupID: r.int(cuda.DeviceAttributeMultiGPUBoardGroupID),
		PCIDomainID:          r.int(cuda.DeviceAttributePCIDomainID),
		PCIBusID:             r.int(cuda.DeviceAttributePCIBusID),
		PCIDeviceID:          r.int(cuda.DeviceAttributePCIDeviceID),
		GPUPCIDeviceID:       uint32(r.int(cuda.DeviceAttributeGPUPCIDeviceID)),
		GPUPCISubsystemID:    uint32(r.int(cuda.DeviceAttributeGPUPCISubsystemID)),
		NUMAConfig:           cuda.DeviceNUMAConfig(r.int(cuda.DeviceAttributeNUMAConfig)),
		numaID:               r.int(cuda.DeviceAttributeNUMAID),
		hostNUMAID:           r.int(cuda.DeviceAttributeHostNUMAID),

		TextureAlignment:                  r.int(cuda.DeviceAttributeTextureAlignment),
		TexturePitchAlignment:             r.int(cuda.DeviceAttributeTexturePitchAlignment),
		SurfaceAlignment:                  r.int(cuda.DeviceAttributeSurfaceAlignment),
		SparseCUDAArraySupported:          r.bool(cuda.DeviceAttributeSparseCUDAArraySupported),
		DeferredMappingCUDAArraySupported: r.bool(cuda.DeviceAttributeDeferredMappingCUDAArraySupported),
		CanTex2DGather:                    r.bool(cuda.DeviceAttributeCanTex2DGather),
		MaxTexture1D:                      r.int(cuda.DeviceAttributeMaximumTexture1DWidth),
		MaxTexture1DLinear:                r.int(cuda.DeviceAttributeMaximumTexture1DLinearWidth),
		MaxTexture1DMipmapped:             r.int(cuda.DeviceAttributeMaximumTexture1DMipmappedWidth),
		MaxTexture1DLayered:               [2]int{r.int(cuda.DeviceAttributeMaximumTexture1DLayeredWidth), r.int(cuda.DeviceAttributeMaximumTexture1DLayeredLayers)},
		MaxTexture2D:                      [2]int{r.int(cuda.DeviceAttributeMaximumTexture2DWidth), r.int(cuda.DeviceAttributeMaximumTexture2DHeight)},
		MaxTexture2DLinear:                [2]int{r.int(cuda.DeviceAttributeMaximumTexture2DLinearWidth), r.int(cuda.DeviceAttributeMaximumTexture2DLinearHeight)},
		MaxTexture2DLinearPitch:           r.int(cuda.DeviceAttributeMaximumTexture2DLinearPitch),
		MaxTexture2DMipmapped:             [2]int{r.int(cuda.DeviceAttributeMaximumTexture2DMipmappedWidth), r.int(cuda.DeviceAttributeMaximumTexture2DMipmappedHeight)},
		MaxTexture2DGather:                [2]int{r.int(cuda.DeviceAttributeMaximumTexture2DGatherWidth), r.int(cuda.DeviceAttributeMaximumTexture2DGatherHeight)},
		MaxTexture2DLayered:               [3]int{r.int(cuda.DeviceAttributeMaximumTexture2DLayeredWidth), r.int(cuda.DeviceAttributeMaximumTexture2DLayeredHeight), r.int(cuda.DeviceAttributeMaximumTexture2DLayeredLayers)},
		MaxTexture3D:                      [3]int{r.int(cuda.DeviceAttributeMaximumTexture3DWidth), r.int(cuda.DeviceAttributeMaximumTexture3DHeight), r.int(cuda.DeviceAttributeMaximumTexture3DDepth)},
		MaxTexture3DAlternate:             [3]int{r.int(cuda.DeviceAttributeMaximumTexture3DWidthAlternate), r.int(cuda.DeviceAttributeMaximumTexture3DHeightAlternate), r.int(cuda.DeviceAttributeMaximumTexture3DDepthAlternate)},
		MaxTextureCubemap:                 r.int(cuda.DeviceAttributeMaximumTexturecubemapWidth),
		MaxTextureCubemapLayered:          [2]int{r.int(cuda.DeviceAttributeMaximumTexturecubemapLayeredWidth), r.int(cuda.DeviceAttributeMaximumTexturecubemapLayeredLayers)},
		MaxSurface1D:                      r.int(cuda.DeviceAttributeMaximumSurface1DWidth),
		MaxSurface1DLayered:               [2]int{r.int(cuda.DeviceAttributeMaximumSurface1DLayeredWidth), r.int(cuda.DeviceAttributeMaximumSurface1DLayeredLayers)},
		MaxSurface2D:                      [2]int{r.int(cuda.DeviceAttributeMaximumSurface2DWidth), r.int(cuda.DeviceAttributeMaximumSurface2DHeight)},
		MaxSurface2DLayered:               [3]int{r.int(cuda.DeviceAttributeMaximumSurface2DLayeredWidth), r.int(cuda.DeviceAttributeMaximumSurface2DLayeredHeight), r.int(cuda.DeviceAttributeMaximumSurface2DLayeredLayers)},
		MaxSurface3D:                      [3]int{r.int(cuda.DeviceAttributeMaximumSurface3DWidth), r.int(cuda.DeviceAttributeMaximumSurface3DHeight), r.int(cuda.DeviceAttributeMaximumSurface3DDepth)},
		MaxSurfaceCubemap:                 r.int(cuda.DeviceAttributeMaximumSurfacecubemapWidth),
		MaxSurfaceCubemapLayered:          [2]int{r.int(cuda.DeviceAttributeMaximumSurfacecubemapLayeredWidth), r.int(cuda.DeviceAttributeMaximumSurfacecubemapLayeredLayers)},
	}
	return p, r.err
}
