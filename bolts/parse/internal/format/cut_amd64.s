#include "go_asm.h"
#include "textflag.h"

// cutAVX2 is cutEach in cut.go. It looks for the stop in 64 bytes at a time.
//
// SI is the text, DX the number of lines and CX the line. R8 to R11 are from, limits, to and next.
// R12 is the width, R13 the length of after and R15 the bytes to compare. Y0 is the stop, and Y1 the start of after.
TEXT ·cutAVX2(SB), NOSPLIT, $0-72
	MOVQ         text_base+0(FP), SI
	MOVQ         s+24(FP), AX
	MOVQ         lines+32(FP), DX
	MOVQ         from+40(FP), R8
	MOVQ         limits+48(FP), R9
	MOVQ         to+56(FP), R10
	MOVQ         next+64(FP), R11
	MOVL         step_width(AX), R12
	MOVQ         (step_after+8)(AX), R13
	MOVL         step_compared(AX), R15
	VPBROADCASTB step_stop(AX), Y0
	VMOVDQU      step_start(AX), Y1
	XORL         CX, CX
	JMP          more

line:
	// AX is the position in the text, and BX the line's limit.
	MOVL (R8)(CX*4), AX
	MOVL (R9)(CX*4), BX
	ADDQ R12, AX

search:
	CMPQ      AX, BX
	JAE       found
	VPCMPEQB  (SI)(AX*1), Y0, Y2
	VPCMPEQB  32(SI)(AX*1), Y0, Y3
	VPMOVMSKB Y2, DI
	VPMOVMSKB Y3, R14
	SHLQ      $32, R14
	ORQ       R14, DI

	// The count is 64 if there is no stop, and then the carry is set.
	TZCNTQ DI, DI
	LEAQ   (AX)(DI*1), AX
	JCS    search

found:
	CMPQ      AX, BX
	CMOVQHI   BX, AX
	LEAQ      (AX)(R13*1), R14
	CMPQ      R14, BX
	JHI       misfit
	VPCMPEQB  (SI)(AX*1), Y1, Y2
	VPMOVMSKB Y2, DI
	ANDNL     R15, DI, DI
	JNE       misfit

store:
	MOVL AX, (R10)(CX*4)
	MOVL R14, (R11)(CX*4)
	INCQ CX

more:
	CMPQ CX, DX
	JLT  line
	VZEROUPPER
	RET

misfit:
	XORL AX, AX
	XORL R14, R14
	MOVL AX, (R9)(CX*4)
	JMP  store

#define REPEAT(byte, X, Y) \
	MOVL         $byte, AX \
	VMOVD        AX, X     \
	VPBROADCASTB X, Y

// indexSpecialAVX2 is indexSpecialEach in cut.go.
TEXT ·indexSpecialAVX2(SB), NOSPLIT, $0-32
	MOVQ text_base+0(FP), SI
	MOVQ text_len+8(FP), BX
	REPEAT(0x5c, X0, Y0)
	REPEAT(0x0a, X1, Y1)
	REPEAT(0x0d, X2, Y2)
	MOVQ $-32, AX

search:
	ADDQ      $32, AX
	CMPQ      AX, BX
	JAE       done
	VMOVDQU   (SI)(AX*1), Y3
	VPCMPEQB  Y3, Y0, Y4
	VPCMPEQB  Y3, Y1, Y5
	VPCMPEQB  Y3, Y2, Y3
	VPOR      Y4, Y5, Y4
	VPOR      Y4, Y3, Y3
	VPMOVMSKB Y3, DI
	TESTL     DI, DI
	JEQ       search
	TZCNTL    DI, DI
	ADDQ      DI, AX

done:
	CMPQ    AX, BX
	CMOVQHI BX, AX
	MOVQ    AX, ret+24(FP)
	VZEROUPPER
	RET
