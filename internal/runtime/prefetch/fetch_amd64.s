#include "textflag.h"

// func fetch(spans []span)
TEXT ·fetch(SB), NOSPLIT, $0-24
	MOVQ spans_base+0(FP), SI
	MOVQ spans_len+8(FP), CX

span:
	TESTQ CX, CX
	JZ    done
	MOVQ  0(SI), AX
	MOVQ  8(SI), DX

line:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	CMPQ       AX, DX
	JB         line
	ADDQ       $16, SI
	DECQ       CX
	JMP        span

done:
	RET
