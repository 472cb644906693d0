package tensor_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/coretest"
	"github.com/purecuda/purecuda/core/tensor"
)

func TestArrayInterfaceBothWays(t *testing.T) {
	base := hostView(t, 2, 4)
	v := must(must(base.Step(1, -2)).AsReadOnly())
	text := must(json.Marshal(must(v.ArrayInterface(nil))))
	assert.JSONEq(t, fmt.Sprintf(`{"version":3,"shape":[2,2],"strides":[16,-8],"typestr":"<i4","data":[%d,true],"stream":null}`, v.Ptr()), string(text))
	var a tensor.ArrayInterface
	require.NoError(t, json.Unmarshal(text, &a))
	back := coretest.Keep(tensor.FromArrayInterface(a, onHost))(t)
	assert.Equal(t, v.Layout(), back.Layout())
	assert.Equal(t, []int32{3, 1, 7, 5}, read[int32](t, nil, back))

	assert.Zero(t, must(must(base.Slice(0, 1, 1)).ArrayInterface(nil)).Data)
	assert.ErrorContains(t, errorOf(must(base.Reinterpret(tensor.BFloat16)).ArrayInterface(nil)), "use DLPack")
	assert.ErrorIs(t, errorOf(base.ArrayInterface(new(core.Stream))), core.ErrClosed)
	for name, dtype := range map[string]tensor.DType{
		"|b1": tensor.Bool, "|i1": tensor.Int8, "<u2": tensor.Uint16, "<i8": tensor.Int64, "<f2": tensor.Float16,
		"<f8": tensor.Float64, "<c8": tensor.Complex64, "<c16": tensor.Complex128, "|V16": tensor.Opaque(16),
	} {
		a := must(must(base.Reinterpret(dtype)).ArrayInterface(nil))
		assert.Equal(t, name, a.TypeStr)
		assert.Nil(t, a.Strides)
		assert.Equal(t, dtype, coretest.Keep(tensor.FromArrayInterface(a, onHost))(t).DType())
	}
}

var badInterfaces = map[string]string{
	`{"version":4,"shape":[2],"typestr":"<f4","data":[64,false]}`:                "version is 4",
	`{"shape":[2],"typestr":"<f4","data":[64,false]}`:                            "needs a version",
	`{"version":3,"shape":[2],"typestr":"<f4","data":[64]}`:                      "needs a version",
	`{"version":3,"shape":[2],"typestr":"<f4","data":[-1,false]}`:                "read the data",
	`{"version":3,"shape":[2],"typestr":"<f4","data":[0,false]}`:                 "null address",
	`{"version":3,"shape":[2],"typestr":">f4","data":[64,false]}`:                "big-endian",
	`{"version":3,"shape":[2],"typestr":"<f16","data":[64,false]}`:               `called "<f16"`,
	`{"version":3,"shape":[2],"typestr":"|O8","data":[64,false]}`:                `called "|O8"`,
	`{"version":3,"shape":[2],"typestr":"|V99999999999","data":[64,false]}`:      "no element type",
	`{"version":3,"shape":[2],"typestr":"<f4","data":[64,false],"strides":[6]}`:  "6 bytes",
	`{"version":3,"shape":[2],"typestr":"<f4","data":[64,false],"strides":[]}`:   "0 strides",
	`{"version":3,"shape":[2],"typestr":"<f4","data":[64,false],"stream":0}`:     "stream 0",
	`{"version":3,"shape":[2],"typestr":"<f4","data":[64,false],"mask":{"a":1}}`: "mask",
	`{"version":3,"shape":[2.5],"typestr":"<f4","data":[64,false],"mask":null}`:  "2.5",
}

func TestBadArrayInterfaces(t *testing.T) {
	for text, want := range badInterfaces {
		var a tensor.ArrayInterface
		err := json.Unmarshal([]byte(text), &a)
		if err == nil {
			_, err = tensor.FromArrayInterface(a, onHost)
		}
		assert.ErrorContains(t, err, want, text)
	}
}

func FuzzArrayInterface(f *testing.F) {
	f.Add(`{"version":2,"shape":[2,3],"strides":[4,8],"typestr":"<f4","data":[4096,false],"mask":null,"stream":1}`)
	for text := range badInterfaces {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var a, again tensor.ArrayInterface
		if json.Unmarshal([]byte(text), &a) != nil {
			return
		}
		require.NoError(t, json.Unmarshal(must(json.Marshal(a)), &again))
		assert.Equal(t, a, again)
		a.Stream = 0 // a made-up handle must not reach a driver
		if v, err := tensor.FromArrayInterface(a, onHost); err == nil {
			assert.Equal(t, a.Shape, v.Shape())
			assert.NoError(t, v.Close())
		}
	})
}
