#include "textflag.h"

// LINE copies the cache line that is page bytes on from SI and DI.
#define LINE(page) \
	PREFETCHT0 (page+256)(SI); \
	MOVOU (page+0)(SI), X0; \
	MOVOU (page+16)(SI), X1; \
	MOVOU (page+32)(SI), X2; \
	MOVOU (page+48)(SI), X3; \
	MOVNTO X0, (page+0)(DI); \
	MOVNTO X1, (page+16)(DI); \
	MOVNTO X2, (page+32)(DI); \
	MOVNTO X3, (page+48)(DI)

// func stream(dst, src []byte)
//
// It walks four pages side by side, since the processor prefetches within each
// page on its own.
TEXT ·stream(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ src_base+24(FP), SI
	SHRQ $14, CX
	JZ   done

round:
	MOVQ $64, DX

line:
	LINE(0)
	LINE(4096)
	LINE(8192)
	LINE(12288)
	ADDQ $64, SI
	ADDQ $64, DI
	DECQ DX
	JNZ  line
	ADDQ $12288, SI
	ADDQ $12288, DI
	DECQ CX
	JNZ  round
	SFENCE

done:
	RET
