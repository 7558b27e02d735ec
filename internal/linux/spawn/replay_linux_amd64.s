#include "go_asm.h"
#include "textflag.h"

#define SYS_exit_group 231

// ARG loads the value that a step's nth argument points to.
#define ARG(n, reg) MOVQ (Step_args+8*n)(R12), reg; MOVQ (reg), reg

// func cloneAndReplay(trap, a1, a2, a3, a4, a5 uintptr, first *Step) uintptr
TEXT ·cloneAndReplay(SB), NOSPLIT|NOFRAME, $0-64
	MOVQ trap+0(FP), AX
	MOVQ a1+8(FP), DI
	MOVQ a2+16(FP), SI
	MOVQ a3+24(FP), DX
	MOVQ a4+32(FP), R10
	MOVQ a5+40(FP), R8
	MOVQ first+48(FP), R12
	SYSCALL
	TESTQ AX, AX
	JEQ   replay
	MOVQ  AX, ret+56(FP)
	RET

replay:
	TESTQ R12, R12
	JEQ   exit
	MOVQ  Step_trap(R12), AX
	ARG(0, DI)
	ARG(1, SI)
	ARG(2, DX)
	ARG(3, R10)
	ARG(4, R8)
	ARG(5, R9)
	SYSCALL
	MOVQ  Step_inChild(R12), BX
	TESTQ BX, BX
	JEQ   record
	TESTQ AX, AX
	JNE   record
	MOVQ  BX, R12
	JMP   replay

record:
	MOVQ  AX, Step_result(R12)
	CMPQ  AX, $-const_maxErrno
	JCS   next
	CMPQ  AX, Step_tolerated(R12)
	JNE   exit

next:
	MOVQ Step_next(R12), R12
	JMP  replay

exit:
	MOVQ $SYS_exit_group, AX
	MOVQ $125, DI
	SYSCALL
	JMP  exit
