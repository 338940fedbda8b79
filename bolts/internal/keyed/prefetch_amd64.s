#include "textflag.h"

// func prefetch(start unsafe.Pointer, size int)
TEXT ·prefetch(SB), NOSPLIT, $0-16
	MOVQ start+0(FP), AX
	MOVQ size+8(FP), BX
	ADDQ AX, BX
	PREFETCHT0 -1(BX)

line:
	PREFETCHT0 (AX)
	ADDQ $64, AX
	CMPQ AX, BX
	JB   line
	RET
