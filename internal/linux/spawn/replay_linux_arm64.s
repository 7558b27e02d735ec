#include "go_asm.h"
#include "textflag.h"

#define SYS_exit_group 94

// ARG loads the value that a step's nth argument points to.
#define ARG(n, reg) MOVD (Step_args+8*n)(R9), reg; MOVD (reg), reg

// func cloneAndReplay(trap, a1, a2, a3, a4, a5 uintptr, first *Step) uintptr
TEXT ·cloneAndReplay(SB), NOSPLIT|NOFRAME, $0-64
	MOVD trap+0(FP), R8
	MOVD a1+8(FP), R0
	MOVD a2+16(FP), R1
	MOVD a3+24(FP), R2
	MOVD a4+32(FP), R3
	MOVD a5+40(FP), R4
	MOVD first+48(FP), R9
	SVC
	CBZ  R0, replay
	MOVD R0, ret+56(FP)
	RET

replay:
	CBZ  R9, exit
	MOVD Step_trap(R9), R8
	ARG(0, R0)
	ARG(1, R1)
	ARG(2, R2)
	ARG(3, R3)
	ARG(4, R4)
	ARG(5, R5)
	SVC
	MOVD Step_inChild(R9), R1
	CBZ  R1, record
	CBNZ R0, record
	MOVD R1, R9
	B    replay

record:
	MOVD R0, Step_result(R9)
	CMN  $const_maxErrno, R0
	BCC  next
	MOVD Step_tolerated(R9), R1
	CMP  R1, R0
	BNE  exit

next:
	MOVD Step_next(R9), R9
	B    replay

exit:
	MOVD $SYS_exit_group, R8
	MOVD $125, R0
	SVC
	B    exit
