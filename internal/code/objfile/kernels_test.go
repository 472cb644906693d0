package objfile_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/internal/code/objfile"
)

func TestKernelsOfPTX(t *testing.T) {
	ptx := []byte(`.version 8.0
.target sm_90
.extern .entry elsewhere(.param .u32 a);
.func helper(.param .f32 a) { ret; }
.visible .entry none() { ret; }
.entry all(
	.param .u64 .ptr .global .align 4 a, .param .u64 b, /* .param .u8 c, */
	.param .f32 d, .param .b32 e, .param .align 4 .f32 f[3]
) .maxntid 32, 1, 1 { { .param .u32 call; } ret; }`)
	assert.Equal(t, []string{"none", "all"}, objfile.Kernels(ptx))
	assert.Equal(t, `map["all":["void *" ".u64" ".f32" "" ""] "none":[]]`, fmt.Sprintf("%q", objfile.PTXParams(ptx)))
}
