# A shell moves data between DRAM and the DTCM, and computes nothing.

    .equ TILE, 1024

# Copy, and wait until the bytes have arrived.
    .macro copy destination, source, length
    la      t0, descriptor
    sw      \source, 0(t0)
    sw      \destination, 4(t0)
    sw      \length, 8(t0)
    csrw    DMA_DESC_ADDR, t0
    csrwi   DMA_CTRL, ENABLE | START
.Lpoll\@:
    csrr    t0, DMA_STATUS
    andi    t0, t0, BUSY_BIT
    bnez    t0, .Lpoll\@
    .endm

# What `coralsim run shell.s` runs. The tests call the functions below directly.
    .text
_start:
    la      a0, input
    la      a1, output
    li      a2, 16 * TILE
    li      a3, 24
    call    scale
    mpause

# scale(in, out, count, gain). The kernel leaves a3-a7, t5 and t6 alone.
scale:
    mv      a4, a0
    mv      a5, a1
    mv      a6, a2
    mv      t6, ra
next_tile:
    li      a7, TILE
    min     a7, a7, a6
    la      a0, in_tile
    copy    a0, a4, a7
    la      a1, out_tile
    mv      a2, a7
    call    scale_kernel
    la      t5, out_tile
    copy    a5, t5, a7
    add     a4, a4, a7
    add     a5, a5, a7
    sub     a6, a6, a7
    bnez    a6, next_tile
    jr      t6

    .include "kernel.s"

    .data
    .balign 32
descriptor:
    .zero   32
in_tile:
    .zero   TILE
out_tile:
    .zero   TILE

    .section .extdata, "aw"
input:
    .zero   16 * TILE
    .size   input, . - input
output:
    .zero   16 * TILE
    .size   output, . - output
