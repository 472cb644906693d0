package cxxtype

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The symbols are from g++ and NVRTC.
var symbols = map[string]string{
	"_Z1av":                                          "a[]",
	"_Z1bPffPKfi":                                    "b[float * float const float * int]",
	"_ZL2stRK1P1EPA3_fPFviPS_ES5_":                   "st[const P * E float * function * P *]",
	"_ZN2ns12_GLOBAL__N_12anEPNS_1QES1_":             "ns::an[ns::Q * ns::Q]",
	"_Z1cIPKfEvT_S2_":                                "c<float *>[const float * const float *]",
	"_Z1tIdLi4EEvPT_PKS0_S0_PN2ns1BIS0_Li3EEE":       "t<double, 4>[double * const double * double ns::B<double, 3> *]",
	"_Z1vIJc6float4EEviDpPKT_":                       "v<char, float4>[int const char * const float4 *]",
	"_ZN2ns1fEPNS_1QEPKS0_NS_1BIS0_Lin2EEEPViPrPf":   "ns::f[ns::Q * const ns::Q * ns::B<ns::Q, -2> int * float **]",
	"__nv_static_25__0a1b2c3d_4_k_cu_5e6f7a8b__Z1km": "k[unsigned long]",

	"saxpy": "", "_Z": "", "_Z9short": "", "_Z1kS_": "", "_Z1kT_": "", "_Z1kP": "", "_Z1kN1a": "",
	"_Z1eILi1EEvN2ns1BIiXplT_Li1EEEE": "",
}

func TestDemangle(t *testing.T) {
	for symbol, want := range symbols {
		f, ok := Demangle(symbol)
		if assert.Equal(t, want != "", ok, symbol) && ok {
			assert.Equal(t, want, fmt.Sprintf("%s%v", f.Name, f.Params), symbol)
			assert.Equal(t, strings.HasSuffix(f.Name, ">"), f.Template, symbol)
		}
	}
}

func FuzzDemangle(f *testing.F) {
	for symbol := range symbols {
		f.Add(symbol)
	}
	f.Fuzz(func(t *testing.T, symbol string) {
		function, _ := Demangle(symbol)
		for _, p := range function.Params {
			assert.True(t, p.Pointer || !p.Const)
			assert.Less(t, len(p.Name), 1<<20)
		}
	})
}

func TestNumbers(t *testing.T) {
	for name, want := range map[string]string{
		"unsigned char": "{1 1} 1", "long long": "{1 8} 1", "double": "{2 8} 1", "float *": "{1 8} 1", ".s16": "{1 2} 1",
		"ushort3": "{1 2} 3", "double4_32a": "{2 8} 4", "ulonglong2": "{1 8} 2", "dim3": "{1 4} 3", "__half2": "{3 2} 2", "__nv_bfloat16": "{4 2} 1",
		"": "{0 0} 0", "void": "{0 0} 0", "float5": "{0 0} 0", "ufloat2": "{0 0} 0", "ns::float4": "{0 0} 0", ".b32": "{0 0} 0",
	} {
		assert.Equal(t, want, fmt.Sprint(Type{Name: name}.Numbers()), name)
	}
	of, _ := Type{Name: "unsigned long", Size: 4}.Numbers()
	assert.Equal(t, Number{Integer, 4}, of, "as on Windows")
}
