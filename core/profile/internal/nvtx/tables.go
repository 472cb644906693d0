package nvtx

import (
	"structs"
	"unsafe"

	"github.com/purecuda/purecuda/internal/ffi"
)

// Numbers from nvtxTypes.h.
const (
	callbacksTable = 1 // NVTX_ETID_CALLBACKS
	versionTable   = 3 // NVTX_ETID_VERSIONINFO
	coreModule     = 1 // NVTX_CB_MODULE_CORE
	rangeStartA    = 5 // NVTX_CBID_CORE_RangeStartA
	rangeEnd       = 7 // NVTX_CBID_CORE_RangeEnd
)

// moduleSizes is the NVTX_CBID_*_SIZE of each module. Tools expect to find them all.
var moduleSizes = [...]uint32{coreModule: 16, 9, 15, 7, 16, 7}

// The tool keeps the addresses of these variables.
var (
	modules [len(moduleSizes)]struct {
		functions [16]uintptr
		table     [17]uintptr // 0, the address of each later function, and 0
	}
	callbacks struct { // NvtxExportTableCallbacks
		_                      structs.HostLayout
		size, getFunctionTable uintptr
	}
	version struct { // NvtxExportTableVersionInfo
		_              structs.HostLayout
		size           uintptr
		version, _     uint32
		setToolVersion uintptr
	}
)

func buildTables() {
	for m, size := range moduleSizes {
		for i := 1; i < int(size); i++ {
			modules[m].table[i] = uintptr(unsafe.Pointer(&modules[m].functions[i]))
		}
	}
	callbacks.size, callbacks.getFunctionTable = unsafe.Sizeof(callbacks), getFunctionTable.Addr()
	version.size, version.version, version.setToolVersion = unsafe.Sizeof(version), 3, setToolVersion.Addr()
}

var getExportTable = ffi.Trampoline[func(uintptr) uintptr]{Func: func(id uintptr) uintptr {
	switch uint32(id) {
	case callbacksTable:
		return uintptr(unsafe.Pointer(&callbacks))
	case versionTable:
		return uintptr(unsafe.Pointer(&version))
	}
	return 0
}}

var getFunctionTable = ffi.Trampoline[func(_, _, _ uintptr) uintptr]{Func: func(module, table, size uintptr) uintptr {
	m := uint32(module)
	if m == 0 || m >= uint32(len(modules)) {
		return 0
	}
	if table != 0 {
		*(*uintptr)(ffi.Pointer(table)) = uintptr(unsafe.Pointer(&modules[m].table))
	}
	if size != 0 {
		*(*uint32)(ffi.Pointer(size)) = moduleSizes[m]
	}
	return 1
}}

var setToolVersion = ffi.Trampoline[func(uintptr) uintptr]{Func: func(uintptr) uintptr { return 0 }}
