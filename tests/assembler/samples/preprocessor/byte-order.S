/* The compiler predefines the byte order. Left undefined, both sides would be 0, and the big-endian arm be taken.
   Oracle: gcc 12 and clang 19 take the #else arm; under qemu-riscv32 a0 = 0x11. */
    .data
bytes: .byte 0x11, 0x22, 0x33, 0x44
    .text
_start:
    lw a0, bytes
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    srli a0, a0, 24
#else
    andi a0, a0, 0xff
#endif
    li t0, 0x11
    bne a0, t0, bad
    .word 0x08000073            # mpause
bad:
    ebreak
