package main

// The packages under cudax.

const (
	inlineHelper = "an inline function in the header, not a function of the library"
	goStandsIn   = "Go's own types stand in"
)

func cudaxLibrary() *library {
	return &library{
		dir:      "cudax",
		headers:  []string{"library_types.h"},
		prefixes: []string{"CUDA_", "cuda"},
	}
}

func cublasLibrary() *library {
	return &library{
		dir: "cudax/cublas", title: "cuBLAS", loaderName: "CUBLAS", status: "cublasStatus_t",
		headers:       []string{"cublas_v2.h", "cublas_api.h", "cublasXt.h"},
		imports:       []string{"cudax"},
		versionMacros: []string{"CUBLAS_VER_MAJOR", "CUBLAS_VER_MINOR"},
		cxxOnly:       `#if defined\(__cplusplus\)(\s+(CUBLASAPI|cublasStatus_t))`, // those that take half floats
		prefixes:      []string{"CUBLAS_", "CUBLAS", "cublas"},
		areas: areas(`
			xt      ^Xt
			batched Batched
			level3  gemm|^Gemm|[SDCZ](symm|hemm|syrk|herk|syr2k|her2k|trmm|trsm|geam|dgmm)
			level2  ^[SDCZ]([a-z]{2}(mv|sv)|ger|syr|spr|her|hpr|tpttr|trttp)
			level1  (?i:amax|amin|asum|axpy|copy|dot|nrm2|rot|scal|swap)`),
		pointers: pointerRules(`
			either cublasXt\w+\.(A|B|C|AP)
			host   cublasXt\w+\.(alpha|beta)
			host   cublasSetVector(_64)?\.x|cublasGetVector(_64)?\.y|cublasSetMatrix\w*\.A|cublasGetMatrix\w*\.B|.*\.hostPtr
			host   cublas.(getrs|geqrf|gels)Batched\.info|.*\.(alpha|beta)_array
			either .*\.(alpha|beta|result|a|b|c|s|d1|d2|x1|y1|param)
			device .*\.(A|B|C|AP|Ainv|P|x|y|[ABCxy]array|TauArray|info|devInfoArray|devIpiv|devicePtr|workspace)`),
		patches: patches{
			rename: map[string]string{"CUBLAS_VERSION": "HeaderVersion"},
			retype: map[string]string{
				"cublasXtSetCpuRoutine.blasFunctor":                                    "uintptr",
				"cublasSetFixedPointEmulationMantissaBitCountPointer.mantissaBitCount": "cuda.DevicePtr",
				"cublasGetFixedPointEmulationMantissaBitCountPointer.mantissaBitCount": "*cuda.DevicePtr",
			},
			nullable: map[string]string{"cublasLoggerConfigure.logFileName": "no file"},
			omit: map[string]string{
				"cublasDataType_t":         "another name for cudaDataType",
				"cublasMigrateComputeType": inlineHelper,
				"cublas*rot*g*_64":         "names a function that does not exist",
				"cublasXerbla":             "how the library prints its own complaints about arguments",
			},
		},
	}
}

func cublasltLibrary() *library {
	return &library{
		dir: "cudax/cublaslt", title: "cuBLASLt", loaderName: "CUBLASLt", status: "cublasStatus_t",
		headers:       []string{"cublasLt.h"},
		imports:       []string{"cudax", "cudax/cublas"},
		versionMacros: []string{"CUBLAS_VER_MAJOR", "CUBLAS_VER_MINOR"},
		prefixes:      []string{"CUBLASLT_", "cublasLt"},
		areas:         areas(`shapes ^Matmul(Tile|Stages|InnerShape)|^ClusterShape`),
		pointers: pointerRules(`
			host   .*\.buf
			either .*\.(alpha|beta)
			device .*\.(A|B|C|D|workspace|(rows|cols|ld)_array)`),
		patches: patches{
			retype: map[string]string{"cublasLtLoggerSetFile.file": "uintptr"},
			omit: map[string]string{
				"cublasLt*Opaque_t":       "storage for a descriptor that the caller allocates; use the Create function",
				"cublasLt*Init_internal":  "fills a descriptor that the caller allocates; use the Create function",
				"cublasLt*DescInit":       inlineHelper,
				"cublasLt*LayoutInit":     inlineHelper,
				"cublasLt*PreferenceInit": inlineHelper,
			},
		},
	}
}

func cufftLibrary() *library {
	const onDevice = "the type of a device function, which Go cannot supply"
	return &library{
		dir: "cudax/cufft", title: "cuFFT", loaderName: "CUFFT", status: "cufftResult",
		headers:       []string{"cufft.h", "cudalibxt.h", "cufftXt.h"},
		imports:       []string{"cudax"},
		versionMacros: []string{"CUFFT_VER_MAJOR", "CUFFT_VER_MINOR"},
		prefixes:      []string{"CUFFT_", "cufft", "NVFFT_", "CUDA_", "cuda"},
		areas:         areas(`xt Xt|^Lib`),
		pointers: pointerRules(`
			host   cufftXtMemcpy\..*Pointer|.*\.(queryStruct|lto_callback_fatbin|cudaXtState|libDescriptor)
			device .*\.(idata|odata)|cufftSetWorkArea\.workArea|cufftXtExec\.(input|output)|cudaXtDesc\.data`),
		patches: patches{
			rename: map[string]string{"CUFFT_VERSION": "HeaderVersion", "CUFFT_NVJITLINK_FAILURE": "ErrNVJitLinkFailure"},
			retype: map[string]string{
				// Arrays on the host with a device address for each GPU.
				"cufftXtSetWorkArea.workArea":         "*cuda.DevicePtr",
				"cufftXtSetCallback.callback_routine": "*cuda.DevicePtr",
				"cufftXtSetCallback.caller_info":      "*cuda.DevicePtr",
				"cufftXtSetJITCallback.caller_info":   "*cuda.DevicePtr",
			},
			omit: map[string]string{
				"__cufftXtSetJITCallback_*": "the same function under a name that only CUDA 12 exports",
				"CUFFTAPI":                  forTheCompiler,
				"cufft*Real":                goStandsIn,
				"cufft*Complex":             goStandsIn,
				"cufft*CallbackLoad?":       onDevice,
				"cufft*CallbackStore?":      onDevice,
			},
		},
	}
}

func curandLibrary() *library {
	const deviceAPI = "a detail of the functions that kernels call"
	return &library{
		dir: "cudax/curand", title: "cuRAND", loaderName: "CURAND", status: "curandStatus_t",
		headers:       []string{"curand.h"},
		imports:       []string{"cudax"},
		versionMacros: []string{"CURAND_VER_MAJOR", "CURAND_VER_MINOR"},
		prefixes:      []string{"CURAND_", "curand"},
		pointers:      pointerRules(`either .*\.outputPtr`),
		patches: patches{
			rename: map[string]string{"CURAND_VERSION": "HeaderVersion", "CURAND_3RD": "Third"},
			omit: map[string]string{
				"curandDistribution*_*":   deviceAPI,
				"curandHistogram*":        deviceAPI,
				"curandGenerateBinomial*": "declared, but no cuRAND exports it",
			},
		},
	}
}

func ncclLibrary() *library {
	return &library{
		dir: "cudax/nccl", title: "NCCL", loaderName: "NCCL", status: "ncclResult_t",
		headers:       []string{"nccl.h"},
		versionMacros: []string{"NCCL_MAJOR", "NCCL_MINOR"},
		prefixes:      []string{"NCCL_", "nccl"},
		pointers: pointerRules(`
			either ncclRedOpCreatePreMulSum\.scalar
			device .*\.(send|recv|local)?buff|ncclMemFree\.ptr`),
		patches: patches{
			rename: map[string]string{"NCCL_VERSION_CODE": "HeaderVersion", "ncclAlltoAll": "AllToAll", "ncclNumResults": "NumResults"},
			retype: map[string]string{
				"ncclMemAlloc.ptr":             "*cuda.DevicePtr",
				"ncclWinGetUserPtr.outUserPtr": "*cuda.DevicePtr",
				"ncclCommRegister.handle":      "*uintptr",
				"ncclCommDeregister.handle":    "uintptr",
			},
			omit: map[string]string{
				"pnccl*":                    "the same function under the name that profilers intercept",
				"ncclRedOp_dummy_t":         forTheCompiler,
				"NCCL_VERSION":              "arithmetic: a version is major*10000 + minor*100 + patch",
				"NCCL_COMM_NULL":            "the zero Comm",
				"NCCL_CONFIG_UNDEF_PTR":     "nil",
				"NCCL_CONFIG_INITIALIZER":   "NewConfig stands in",
				"NCCL_SIM_INFO_INITIALIZER": "NewSimInfo stands in",
				"NCCL_UNDEF_FLOAT":          "NewSimInfo stands in",
			},
		},
	}
}

func cuptiLibrary() *library {
	const (
		counters       = "belongs to the event, metric and source-level profilers, which are not bound"
		directives     = "belongs to OpenACC and OpenMP programs"
		otherOnWindows = "describes records with a layout of the user's own, and is laid out differently on Windows"
		superseded     = "a record that no CUPTI 12 or 13 writes"
	)
	return &library{
		dir: "cudax/cupti", title: "CUPTI", loaderName: "CUPTI", status: "CUptiResult",
		headers: []string{
			"cupti_result.h", "cupti_version.h", "cupti_callbacks.h", "cupti_activity.h",
			"cupti_activity_deprecated.h", "cupti_driver_cbid.h",
		},
		imports:  []string{"cuda"},
		prefixes: []string{"CUPTI_", "CUpti_", "CUpti", "cupti"},
		areas: areas(`
			cbid     ^Driver(API)?Trace
			records  ^Activity(Kernel|CDPKernel|Mem(cpy|set|ory)(\d|PtoP|$)|Device|Context|Overhead\d?$|Marker|Graph|NVLink|PCIe|Environment)
			activity ^Activity|^Buffer
			callback ^Callback|^CB|^Subscrib|Data$`),
		patches: patches{
			rename: map[string]string{"CUPTI_API_VERSION": "HeaderVersion", "CUpti_DeviceVirtualizationMode": "VirtualizationMode"},
			retype: map[string]string{"CUpti_BufferCallbackCompleteInfo.ppRecordLayouts": "unsafe.Pointer"},
			omit: map[string]string{
				"*_STRUCT_SIZE":                             cHelper,
				"CUpti_DomainTable":                         "a pointer to CUpti_CallbackDomain",
				"CUpti_Activity*FieldIds":                   "selects the fields of records with a layout of the user's own",
				"CUpti_Activity*Kernel*.cacheConfig.config": "two bit fields; the member both holds them",
				"CUpti_ActivityFieldLayoutEntry":            otherOnWindows,
				"CUpti_ActivityRecordLayout":                otherOnWindows,
				"CUpti_ActivityEvent*":                      counters,
				"CUpti_ActivityMetric*":                     counters,
				"CUpti_ActivityInstantaneous*":              counters,
				"CUpti_ActivityMarkerData*":                 counters,
				"CUpti_ActivityDeviceAttribute":             counters,
				"CUpti_ActivityGlobalAccess*":               counters,
				"CUpti_ActivitySharedAccess":                counters,
				"CUpti_ActivityBranch*":                     counters,
				"CUpti_ActivityInstruction*":                counters,
				"CUpti_ActivitySourceLocator":               counters,
				"*PCSampling*":                              counters,
				"CUpti_*OpenAcc*":                           directives,
				"CUpti_*OpenMp*":                            directives,
				"CUpti_ActivityKernel":                      superseded,
				"CUpti_ActivityKernel[2-8]":                 superseded,
				"CUpti_ActivityMemcpy":                      superseded,
				"CUpti_ActivityMemcpy[2-4]":                 superseded,
				"CUpti_ActivityMemcpyPtoP":                  superseded,
				"CUpti_ActivityMemcpyPtoP[23]":              superseded,
				"CUpti_ActivityMemset":                      superseded,
				"CUpti_ActivityMemset[23]":                  superseded,
				"CUpti_ActivityDevice":                      superseded,
				"CUpti_ActivityDevice[23]":                  superseded,
				"CUpti_ActivityNvLink":                      superseded,
				"CUpti_ActivityNvLink[23]":                  superseded,
				"CUpti_ActivityMarker":                      superseded,
				"CUpti_ActivityUnifiedMemoryCounter":        superseded,
			},
		},
	}
}
