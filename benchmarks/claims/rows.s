# Copies the first BYTES of each of ROWS rows of `matrix` in DRAM to `tile` in the DTCM, with a descriptor a row.
# The core writes the descriptors. WAY 0 starts each and waits for it, 1 queues each, and 2 starts them as one chain.

    .macro start_at descriptor
    csrw    DMA_DESC_ADDR, \descriptor
    csrwi   DMA_CTRL, ENABLE | START
    .endm

    .macro wait
1:  csrr    t0, DMA_STATUS
    andi    t0, t0, BUSY_BIT
    bnez    t0, 1b
    .endm

    .globl  _start
_start:
    la      s0, descriptors
    la      s1, descriptors + 32 * ROWS
    la      s2, matrix
    la      s3, tile
    li      s4, BYTES
    la      s5, descriptors

describe:
    sw      s2, 0(s0)
    sw      s3, 4(s0)
    sw      s4, 8(s0)
    addi    t1, s0, 32
    .if WAY == 2
    sw      t1, 12(s0)
    .else
    start_at s0
    .endif
    .if WAY == 0
    wait
    .endif
    mv      s0, t1
    addi    s2, s2, STRIDE
    addi    s3, s3, BYTES
    bne     s0, s1, describe
    .if WAY == 2
    sw      zero, 12 - 32(s0)
    start_at s5
    .endif
    wait
    mpause

    .data
descriptors:
    .zero   32 * ROWS
    .balign 0x2000
tile:
    .zero   ROWS * BYTES

    .section .extbss, "aw", @nobits
matrix:
    .zero   ROWS * STRIDE
