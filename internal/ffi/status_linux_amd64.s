//go:build !purecuda_noasm

#include "go_asm.h"
#include "textflag.h"

#define ARG(i) (statusFrame_args+8*i)(R11)
#define SPILL(i) MOVQ ARG(i), AX; MOVQ AX, (8*(i-6))(SP)

GLOBL ·statusEntry(SB), NOPTR|RODATA, $8
DATA ·statusEntry(SB)/8, $callStatus<>(SB)

// uint32_t callStatus(struct statusFrame *frame) runs on the thread's C stack.
// It passes all 24 arguments; a callee ignores those it does not declare. Its 144
// bytes, the saved frame pointer and the return address keep SP 16-byte aligned.
TEXT callStatus<>(SB), NOSPLIT, $144
	MOVQ DI, R11
	SPILL(6)
	SPILL(7)
	SPILL(8)
	SPILL(9)
	SPILL(10)
	SPILL(11)
	SPILL(12)
	SPILL(13)
	SPILL(14)
	SPILL(15)
	SPILL(16)
	SPILL(17)
	SPILL(18)
	SPILL(19)
	SPILL(20)
	SPILL(21)
	SPILL(22)
	SPILL(23)
	MOVQ ARG(0), DI
	MOVQ ARG(1), SI
	MOVQ ARG(2), DX
	MOVQ ARG(3), CX
	MOVQ ARG(4), R8
	MOVQ ARG(5), R9
	MOVQ statusFrame_fn(R11), R10
	XORL AX, AX // tells a variadic callee that there are no floats
	CALL R10
	RET

GLOBL ·shortEntry(SB), NOPTR|RODATA, $8
DATA ·shortEntry(SB)/8, $callShort<>(SB)

// uint32_t callShort(uintptr_t frame[7]) jumps to frame[0] with the rest as arguments.
TEXT callShort<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ 0(DI), R10
	MOVQ 16(DI), SI
	MOVQ 24(DI), DX
	MOVQ 32(DI), CX
	MOVQ 40(DI), R8
	MOVQ 48(DI), R9
	MOVQ 8(DI), DI
	XORL AX, AX
	JMP  R10
