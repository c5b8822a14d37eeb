/* #elifdef is a directive. Taken for a comment, it would leave the #else arm to be assembled.
   Oracle: gcc 12 and clang 19 take the middle arm; under qemu-riscv32 a0 = 2. */
#define NARROW
_start:
#ifdef WIDE
    li a0, 1
#elifdef NARROW
    li a0, 2
#else
    li a0, 3
#endif
    li t0, 2
    bne a0, t0, bad
    .word 0x08000073            # mpause
bad:
    ebreak
