package main

import "testing/fstest"

// prelude stands in for the compiler and the C library, so that the host's own
// play no part. It spells 64-bit types as long long, which leaves long to mean
// the type whose size differs on Windows.
const prelude = `
#define __STDC_VERSION__ 201112L
#define __GNUC__ 12
#define __LP64__ 1
#define INT_MIN (-2147483647 - 1)
int __predefined_declarator;
typedef unsigned long long size_t, uint64_t;
typedef long long int64_t;
typedef unsigned int uint32_t, GLuint, GLenum;
typedef int int32_t;
typedef unsigned short uint16_t;
typedef unsigned char uint8_t;
typedef signed char int8_t;
typedef struct FILE FILE;
`

// runtimeHeader stands in for the CUDA runtime's headers, of which the libraries
// use only these types.
const runtimeHeader = `
#ifndef GENSYMS_RUNTIME
#define GENSYMS_RUNTIME
#include <library_types.h>
typedef struct CUstream_st *cudaStream_t;
typedef struct { float x, y; } cuComplex;
typedef struct { double x, y; } cuDoubleComplex;
typedef struct { unsigned short x; } __half, __nv_bfloat16;
#endif
`

// runtimeTypes are the Go types for those of runtimeHeader.
var runtimeTypes = map[string]string{
	"cudaStream_t": "cuda.Stream",
	"cuComplex":    "complex64", "cuDoubleComplex": "complex128",
	"__half": "uint16", "__nv_bfloat16": "uint16",
}

const systemDir = "gensyms-system"

func systemHeaders() fstest.MapFS {
	files := fstest.MapFS{}
	for _, name := range []string{"limits.h", "stddef.h", "stdint.h", "stdio.h", "stdlib.h", "string.h", "GL/gl.h"} {
		files[systemDir+"/"+name] = &fstest.MapFile{Data: []byte("\n")}
	}
	for _, name := range []string{"builtin_types.h", "cuComplex.h", "cuda_bf16.h", "cuda_fp16.h", "cuda_runtime.h", "driver_types.h"} {
		files[systemDir+"/"+name] = &fstest.MapFile{Data: []byte(runtimeHeader)}
	}
	return files
}
