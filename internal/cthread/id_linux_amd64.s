//go:build !purecuda_noasm

#include "textflag.h"

// The ABI for thread-local storage keeps the thread pointer in the word that it points to.
TEXT ·id(SB), NOSPLIT, $0-8
	MOVQ 0(FS), AX
	MOVQ AX, ret+0(FP)
	RET
