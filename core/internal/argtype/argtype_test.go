package argtype_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/internal/argtype"
	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/internal/code/cxxtype"
)

// A buffer stands for a *core.Buffer.
type buffer struct{ typ, element reflect.Type }

func bufferOf[T any]() any { return buffer{reflect.TypeFor[*core.Buffer[T]](), reflect.TypeFor[T]()} }

func typesOf(arg any) (got, element reflect.Type) {
	if b, ok := arg.(buffer); ok {
		return b.typ, b.element
	}
	return reflect.TypeOf(arg), nil
}

func TestWhichTypesPass(t *testing.T) {
	type (
		point  struct{ X, Y, Z float32 }
		padded struct {
			P point
			_ int32
		}
		mode int32
	)
	value := func(name string) cxxtype.Type { return cxxtype.Type{Name: name} }
	pointer := func(name string, size int) cxxtype.Type { return cxxtype.Type{Name: name, Pointer: true, Size: size} }
	floats, doubles, bytes, ints := bufferOf[float32](), bufferOf[float64](), bufferOf[byte](), bufferOf[int32]()
	halves := bufferOf[core.Float16]()
	for _, c := range []struct {
		param        cxxtype.Type
		pass, refuse []any
		advice       string
	}{
		{value("float"), []any{float32(0), struct{ f float32 }{}, [1]float32{}}, []any{int32(0), uint32(0), mode(0)}, "pass float32(x)"},
		{value("int"), []any{int32(0), uint32(0), mode(0), [4]uint8{}}, []any{float32(0)}, "pass int32(x)"},
		{value(".u32"), []any{int32(0)}, []any{float32(0)}, "pass int32(x)"},
		{value("double"), []any{0.5}, []any{3, complex64(0), cuda.DevicePtr(0), floats}, "pass float64(x)"},
		{value("unsigned long"), []any{3, uint64(0), cuda.DevicePtr(0), floats}, []any{0.5, complex64(0)}, "pass uint64(x)"},
		{value("bool"), []any{true, int8(0)}, nil, ""},
		{value("__half"), []any{core.Float16{}, uint16(0)}, []any{core.BFloat16{}}, "pass a core.Float16"},
		{value("float2"), []any{[2]float32{}, complex64(0), struct{ x, y float32 }{}}, []any{0.5, [2]int32{}, 3}, "pass a [2]float32"},
		{value("uchar4"), []any{uint32(0), [4]int8{}}, []any{float32(0)}, "pass a [4]uint8"},
		{value("Particle"), []any{point{}, [3]int32{}, floats}, nil, ""},
		{value(""), []any{3, 0.5, floats}, nil, ""},

		{pointer("float", 4), []any{cuda.DevicePtr(0), uintptr(0), struct{ p cuda.DevicePtr }{}, new(core.Kernel)}, []any{3, 3.14, uint64(0)}, "or a cuda.DevicePtr"},
		{
			pointer("float", 0), []any{floats, bytes, bufferOf[[4]float32](), bufferOf[complex64](), bufferOf[point]()},
			[]any{doubles, ints, halves, bufferOf[int8](), bufferOf[complex128](), bufferOf[core.Float8E4M3](), bufferOf[struct{ d float64 }]()}, "a buffer of float32",
		},
		{pointer("void", 0), []any{floats, doubles, bufferOf[point]()}, []any{3}, "pass a buffer"},
		{pointer("char", 1), []any{floats, bufferOf[point]()}, nil, ""},
		{pointer("unsigned int", 4), []any{ints, bufferOf[mode]()}, []any{floats, bufferOf[int64](), bufferOf[uint16]()}, "a buffer of uint32"},
		{pointer("float4", 16), []any{floats, bufferOf[[4]float32](), bufferOf[padded]()}, []any{doubles, ints, bufferOf[[3]float32]()}, "a buffer of [4]float32"},
		{pointer("__half2", 4), []any{halves, bufferOf[uint16](), bufferOf[uint32]()}, []any{floats, bufferOf[core.BFloat16]()}, "a buffer of [2]core.Float16"},
		{pointer("float *", 8), []any{bufferOf[cuda.DevicePtr](), bufferOf[uint64]()}, []any{floats, doubles}, "a buffer of cuda.DevicePtr"},
		{pointer("Particle", 12), []any{bufferOf[point](), bufferOf[[2]point](), floats, bytes}, []any{bufferOf[padded](), doubles}, "structs of 12 bytes"},
		{pointer("Undefined", 0), []any{bufferOf[padded](), doubles, cuda.Stream(0)}, nil, ""},
	} {
		for _, arg := range c.pass {
			got, element := typesOf(arg)
			assert.NoError(t, argtype.Check(c.param, got, element), "%v for %v", got, c.param)
		}
		for _, arg := range c.refuse {
			got, element := typesOf(arg)
			err := argtype.Check(c.param, got, element)
			assert.ErrorContains(t, err, c.advice, "%v for %v", got, c.param)
			assert.ErrorContains(t, err, got.String())
		}
	}
}
