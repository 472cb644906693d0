// What array.c shares with gl.c.
#pragma once
#include "standin.h"

enum { MAX_LEVELS = 18 };

// An Array's elements are packed in its memory.
typedef struct {
	Object object;
	CUDA_ARRAY3D_DESCRIPTOR descriptor;
	Memory *memory;
} Array;

typedef struct {
	Object object;
	unsigned count;
	Array *levels[MAX_LEVELS];
} Mipmap;

// mipmap_new makes a mipmap and its levels. One with a parent is not the caller's to destroy.
CUresult mipmap_new(Mipmap **, Context *, Object *parent, CUDA_ARRAY3D_DESCRIPTOR, unsigned count);
// mipmap_release takes the bytes of its levels away.
void mipmap_release(Mipmap *);
