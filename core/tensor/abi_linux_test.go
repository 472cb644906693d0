package tensor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core/tensor"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/testing/testenv"
)

func TestLayoutsMatchTheHeader(t *testing.T) {
	var source strings.Builder
	source.WriteString("#include <dlpack/dlpack.h>\n")
	equal := func(expression string, value any) {
		fmt.Fprintf(&source, "_Static_assert(%s == %d, \"Go has %[2]d for %[1]s\");\n", expression, value)
	}
	for goType, members := range map[reflect.Type]string{
		reflect.TypeFor[tensor.DLPackVersion]():            "major minor",
		reflect.TypeFor[tensor.DLDevice]():                 "device_type device_id",
		reflect.TypeFor[tensor.DLDataType]():               "code bits lanes",
		reflect.TypeFor[tensor.DLTensor]():                 "data device ndim dtype shape strides byte_offset",
		reflect.TypeFor[tensor.DLManagedTensor]():          "dl_tensor manager_ctx deleter",
		reflect.TypeFor[tensor.DLManagedTensorVersioned](): "version manager_ctx deleter flags dl_tensor",
		reflect.TypeFor[tensor.DLPackExchangeAPI](): "header.version header.prev_api managed_tensor_allocator managed_tensor_from_py_object_no_sync " +
			"managed_tensor_to_py_object_no_sync dltensor_from_py_object_no_sync current_work_stream",
	} {
		equal("sizeof("+goType.Name()+")", goType.Size())
		equal("_Alignof("+goType.Name()+")", goType.Align())
		for i, member := range strings.Fields(members) {
			field := goType.Field(i + 1) // after the marker
			equal("offsetof("+goType.Name()+", "+member+")", field.Offset)
			equal("sizeof((("+goType.Name()+" *)0)->"+member+")", field.Type.Size())
		}
	}
	for name, value := range map[string]any{
		"kDLCPU": tensor.DLCPU, "kDLCUDA": tensor.DLCUDA, "kDLCUDAHost": tensor.DLCUDAHost, "kDLCUDAManaged": tensor.DLCUDAManaged,
		"DLPACK_FLAG_BITMASK_READ_ONLY": tensor.DLReadOnly, "DLPACK_FLAG_BITMASK_IS_COPIED": tensor.DLCopied,
		"DLPACK_MAJOR_VERSION": tensor.ExchangeAPI().Version.Major,
	} {
		equal(name, value)
	}
	for dtype := tensor.Bool; dtype <= tensor.Complex128; dtype++ {
		name := strings.TrimRight(dtype.String(), "0123456789")
		name = strings.Replace(strings.ToUpper(name[:1])+name[1:], "Uint", "UInt", 1)
		equal("kDL"+name, must(must(hostView(t, 4).Reinterpret(dtype)).DLTensor()).DType.Code)
	}
	path := filepath.Join(t.TempDir(), "layout.c")
	require.NoError(t, os.WriteFile(path, []byte(source.String()), 0o666))
	testenv.CC(t, append(testenv.Includes(t), "-fsyntax-only", path)...)
}

func TestExchangeWithC(t *testing.T) {
	path := filepath.Join(t.TempDir(), "peer.so")
	testenv.CC(t, append(testenv.Includes(t), "-shared", "-fPIC", "-pthread", "-Wall", "-Werror", "-o", path, "testdata/peer.c")...)
	library := must(purego.Dlopen(path, purego.RTLD_NOW))
	call := func(name string, args ...uintptr) uintptr {
		return must(ffi.Call(must(purego.Dlsym(library, name)), args...))
	}

	imported := must(tensor.FromDLPack((*tensor.DLManagedTensorVersioned)(ffi.Pointer(call("produce"))), nil))
	assert.Equal(t, []int32{1, 3, 5, 7, 9, 11}, read[int32](t, nil, imported))
	assert.True(t, imported.ReadOnly())
	assert.Zero(t, call("deletions"))
	require.NoError(t, imported.Close())
	require.NoError(t, imported.Close())
	assert.EqualValues(t, 1, call("deletions"))

	// Nothing in Go refers to the export or its elements while C has them.
	source := must(tensor.FromSlice([]int32{1, 2, 3, 4, 5, 6}, 2, 3))
	address := uintptr(unsafe.Pointer(must(must(source.Permute(1, 0)).ToDLPack(nil))))
	require.NoError(t, source.Close())
	for range 3 {
		runtime.GC()
		for range 1000 {
			litter = []int32{9, 9, 9, 9, 9, 9}
		}
	}
	assert.EqualValues(t, 142536, call("consume", address))

	// More exports than a process can have callbacks.
	for range 2500 {
		v, released := watched(hostView(t, 1, 2))
		exported := must(v.ToDLPack(nil))
		require.NoError(t, v.Close())
		require.EqualValues(t, 1, call("consume", uintptr(unsafe.Pointer(exported))))
		t.Cleanup(func() { released.becomeOne(t) })
	}
}

var litter []int32
