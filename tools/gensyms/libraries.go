package main

const (
	forTheCompiler = "a detail of the C declarations"
	cHelper        = "a C expression helper; the constants it uses are bound"
)

// libraries lists each library after those that it imports.
func libraries() []*library {
	return []*library{
		cudaLibrary(), nvrtcLibrary(), nvjitlinkLibrary(), nvvmLibrary(), nvmlLibrary(),
		cudaxLibrary(), cublasLibrary(), cublasltLibrary(), cufftLibrary(), curandLibrary(), ncclLibrary(), cuptiLibrary(),
	}
}

func cudaLibrary() *library {
	const perThread = "a variant for the per-thread default stream; pass StreamPerThread instead"
	return &library{
		dir: "cuda", title: "NVIDIA driver", loaderName: "CUDA", status: "CUresult",
		headers:        []string{"cuda.h", "cudaGL.h", "cudaProfiler.h"},
		typedefHeaders: []string{"cudaTypedefs.h", "cudaGLTypedefs.h", "cudaProfilerTypedefs.h"},
		prefixes:       []string{"CUDA_", "CU_", "CU", "cu"},
		areas: areas(`
			graphics   ^GL|^Graphics
			checkpoint ^Checkpoint|^ProcessState
			debug      ^Coredump|^Log|^Profiler|^OutputMode
			graphnode  NodeParams|^Graph.*Node|^KernelNode
			graph      ^Graph|^UserObject
			external   External|NVSciSync
			tensormap  ^TensorMap
			texture    ^Tex|^Surf|^TRS|^Resource|^(Address|Filter)Mode
			array      ^(Mipmapped)?Array
			copy       ^Memcpy|^Memset|Decompress|^(Offset|Extent)3D
			pool       ^Mem(ory)?Pool|^Mem(Alloc|Free).*Async|MemPool$
			virtual    ^Multicast|^Mem(Address|Create|Release|Map|Unmap|[GS]etAccess|Access|Export|Import|Retain|(Get)?Allocation|Generic|Handle|Operation|Fabric)
			memory     ^Mem|^IPC|^Pointer
			green      ^Green|^Dev(SM|Resource|Workqueue)|DevResource
			context    ^Ctx|^Context|^CLContext|PrimaryCtx|^ExecAffinity|^Limit|^CIG
			stream     ^Stream|^ThreadExchange|^BatchMemOp
			event      ^Event|^CLEvent
			module     ^Module|^Library|^Link|^JIT
			launch     ^Launch|^Func|^Kernel|^Occupancy|^Param|^Host|^Cluster|^Cooperative|^Shared|^Access|^Synchronization
			device     ^Dev|^Atomic|^Async|^ComputeMode|GPUDirect`),
		patches: patches{
			rename: map[string]string{
				"CUDA_VERSION": "HeaderVersion",
				// A function has the plain name.
				"CUDA_MEMCPY2D":      "Memcpy2DParams",
				"CUDA_MEMCPY3D":      "Memcpy3DParams",
				"CUDA_MEMCPY3D_PEER": "Memcpy3DPeerParams",
				"CUmem_advise":       "MemAdvice",
				// A type and an enumerator want one name.
				"CUDA_POINTER_ATTRIBUTE_P2P_TOKENS":          "P2PTokens",
				"CUDA_POINTER_ATTRIBUTE_ACCESS_FLAGS":        "PointerAccessFlags",
				"CUlibraryHostUniversalFunctionAndDataTable": "HostUniversalFunctionAndDataTable",
				"CU_JIT_TARGET":             "JITOptionTarget",
				"CU_JIT_CACHE_MODE":         "JITOptionCacheMode",
				"CUCoredumpGenerationFlags": "CoredumpFlags",
				// These lack the library's prefix.
				"cl_event_flags":   "CLEventFlags",
				"cl_context_flags": "CLContextFlags",
			},
			retype: map[string]string{
				// Handed back to a callback.
				"cuUserObjectCreate.ptr": "uintptr",
				// Operating-system handles and code addresses are not Go pointers.
				"cuMemImportFromShareableHandle.osHandle":                 "uintptr",
				"cuMemPoolImportFromShareableHandle.handle":               "uintptr",
				"CUDA_EXTERNAL_MEMORY_HANDLE_DESC.handle.win32.handle":    "uintptr",
				"CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC.handle.win32.handle": "uintptr",
				"cuGetProcAddress.pfn":                                    "*uintptr",
				"cuLibraryGetUnifiedFunction.fptr":                        "*uintptr",
				// Nor are device addresses.
				"cuMemRetainAllocationHandle.addr":          "DevicePtr",
				"cuTensorMapEncodeTiled.globalAddress":      "DevicePtr",
				"cuTensorMapEncodeIm2col.globalAddress":     "DevicePtr",
				"cuTensorMapEncodeIm2colWide.globalAddress": "DevicePtr",
				"cuTensorMapReplaceAddress.globalAddress":   "DevicePtr",
				"CUaccessPolicyWindow.base_ptr":             "DevicePtr",
				"CUmemDecompressParams.src":                 "DevicePtr",
				"CUmemDecompressParams.dst":                 "DevicePtr",
				"CUmemDecompressParams.dstActBytes":         "DevicePtr",
			},
			nullable: map[string]string{"cuLinkAddData.name": "unnamed"},
			omit: map[string]string{
				"*_ptsz":                perThread,
				"__CUDA_API_PT*":        perThread,
				"cuGraphInstantiate_v2": "replaced by cuGraphInstantiateWithFlags before CUDA 12",
				"cuuint*_t":             "Go's own integer types stand in",
				"cuWGLGetDevice":        "only the Windows driver has it, for the WGL_NV_gpu_affinity extension; GLGetDevices works everywhere",
			},
		},
	}
}

func nvrtcLibrary() *library {
	return &library{
		dir: "nvrtc", title: "NVRTC", loaderName: "NVRTC", status: "nvrtcResult",
		headers:  []string{"nvrtc.h"},
		prefixes: []string{"NVRTC_", "nvrtc"},
		patches: patches{
			retype: map[string]string{
				"nvrtcSetFlowCallback.callback": "FlowCallback",
				"nvrtcSetFlowCallback.payload":  "uintptr",
			},
			nullable: map[string]string{"nvrtcCreateProgram.name": "default_program"},
			omit:     map[string]string{"nvrtcGetTypeName": "a C++ template in the header, not a function of the library"},
		},
	}
}

func nvjitlinkLibrary() *library {
	return &library{
		dir: "nvjitlink", title: "nvJitLink", loaderName: "NVJitLink", status: "nvJitLinkResult",
		headers:  []string{"nvJitLink.h"},
		defines:  []string{"NVJITLINK_NO_INLINE"},
		prefixes: []string{"NVJITLINK_", "nvJitLink"},
		fallback: "__%s_%d_%d",
		patches: patches{
			nullable: map[string]string{"nvJitLinkAddData.name": "unnamed"},
			omit:     map[string]string{"__nvJitLink*": "the same function under a name that only one toolkit series exports"},
		},
	}
}

func nvvmLibrary() *library {
	return &library{
		dir: "nvvm", title: "NVVM", loaderName: "NVVM", status: "nvvmResult",
		headers:  []string{"nvvm.h"},
		prefixes: []string{"NVVM_", "nvvm"},
		patches: patches{
			// Bitcode, not text.
			retype: map[string]string{
				"nvvmAddModuleToProgram.buffer":     "*byte",
				"nvvmLazyAddModuleToProgram.buffer": "*byte",
			},
			nullable: map[string]string{
				"nvvmAddModuleToProgram.name":     "unnamed",
				"nvvmLazyAddModuleToProgram.name": "unnamed",
			},
		},
	}
}

func nvmlLibrary() *library {
	return &library{
		dir: "nvml", title: "NVML (part of the NVIDIA driver)", loaderName: "NVML", status: "nvmlReturn_t",
		headers:      []string{"nvml.h"},
		prefixes:     []string{"NVML_", "nvml"},
		legacyDefine: "NVML_NO_UNVERSIONED_FUNC_DEFS",
		areas: areas(`
			field        ^FI[A-Z]|FieldValue
			gpm          ^GPM
			vgpusched    VGPU.*Sched|^Scheduler
			vgpuinstance ^VGPUInstance
			vgpu         VGPU|PGPU|Grid|Virtualization
			mig          GPUInstance|ComputeInstance|MIG
			nvlink       NVLink|Fabric|C2C|^PRM|PRM[A-Z]
			confcompute  ConfCompute|^CC[A-Z]|Cert
			clock        Clock|Clk|PState|Perf|Boost
			event        Event
			unit         ^Unit|^LED|^PSU|^HWBC
			power        Power|Energy|Mask255
			thermal      Therm|Temperature|Fan|Cooler
			memory       Memory|ECC|BAR1|DRAM|Retire|Remap|Repair
			pci          PCI|Bus|Topology|P2P|Bridge|Affinity|NUMA
			process      Process|Accounting|Utilization|Sampl|Encoder|FBC
			device       ^Device`),
		patches: patches{
			rename: map[string]string{
				// A function has the plain name.
				"nvmlGpmMetricsGet_t": "GPMMetricsGetParams",
				// A name cannot start with a digit.
				"NVML_255_MASK_BITS_PER_ELEM": "Mask255BitsPerElem",
				"NVML_255_MASK_NUM_ELEMS":     "Mask255NumElems",
			},
			omit: map[string]string{
				"DEPRECATED":                              forTheCompiler,
				"NVML_STRUCT_VERSION":                     "each versioned struct has its own constant",
				"NVML_DEVICE_PCI_BUS_ID_FMT_ARGS":         cHelper,
				"NVML_GPU_FABRIC_HEALTH_GET":              cHelper,
				"NVML_GPU_FABRIC_HEALTH_TEST":             cHelper,
				"NVML_NVLINK_ERROR_COUNTER_BER_GET":       cHelper,
				"NVML_255_MASK_BIT_[GS]ET*":               cHelper,
				"NVML_POWER_SMOOTHING_IDX_FROM_FIELD_VAL": cHelper,
				"NVML_CUDA_DRIVER_VERSION_M*":             "arithmetic: the major version is v/1000 and the minor v%1000/10",
				"NVML_VGPU*_VIRTUALIZATION_CAP_MIGRATION": "the bit range 0:0, which is not a value",
			},
			versionOf: map[string]string{
				"NVML_GPM_METRICS_GET_VERSION": "nvmlGpmMetricsGet_t",
				"NVML_GPM_SUPPORT_VERSION":     "nvmlGpmSupport_t",
			},
			versionIsResult: map[string]string{
				"nvmlVgpuMetadata_t":     "the library writes it",
				"nvmlVgpuPgpuMetadata_t": "the library writes it",
			},
		},
	}
}
