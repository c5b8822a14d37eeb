# A double-buffered tile loop. For each of TILES tiles:
#
#     out[t] = min(max(a[t] @ b[t] + bias, 0) >> SHIFT, 127)      the shift rounds to nearest
#
# The tensors are in DRAM, and the DTCM has two slots. While the matrix engine and the vector unit work in one slot,
# the DMA fills the other with the next tile, and writes the last result back.
#
#     coralsim run tile_loop.s                  transfers hide behind compute
#     coralsim run tile_loop.s -D SERIAL        the same loop, but it waits for each transfer at once

    .equ TILES, 8
    .equ M, 16                          # a[t] is M x K, b[t] is K x N, and out[t] is M x N; all are int8
    .equ N, 16
    .equ K, 32
    .equ SHIFT, 9

# A slot spans two of the four 8 KiB banks. A and B are in different banks, so the matrix engine reads both at once,
# and the DMA is in the other slot's banks, so it is in nobody's way.
    .equ SLOT_BYTES, 0x4000
    .equ LOAD_A, 0                      # three descriptors
    .equ LOAD_B, 32
    .equ STORE_OUT, 64
    .equ TILE_A, 0x100
    .equ SUMS, 0x400
    .equ TILE_B, 0x2000
    .equ TILE_OUT, 0x2400

# Start the descriptor chain at \chain. Starts finish in order, so this one is done once DMA_COMPLETED reaches s5.
    .macro start_dma chain
    csrw    DMA_DESC_ADDR, \chain
    csrwi   DMA_CTRL, ENABLE | START
    addi    s5, s5, 1
    .ifdef SERIAL
    wait_dma s5
    .endif
    .endm

    .macro wait_dma ticket
.Lpoll\@:
    csrr    t0, DMA_COMPLETED
    bltu    t0, \ticket, .Lpoll\@
    .endm

# Start to fetch the next a and b into the slot at \slot, and leave the ticket in s7.
    .macro fetch_tile slot
    sw      s2, LOAD_A(\slot)
    sw      s3, LOAD_B(\slot)
    start_dma \slot
    mv      s7, s5
    addi    s2, s2, M * K
    addi    s3, s3, K * N
    .endm

    .text
    .globl  _start
_start:
    la      s0, slot0                   # s0: the slot to compute in
    la      s1, slot1                   # s1: the slot to fill
    la      s2, a                       # s2, s3: the next tile to fetch
    la      s3, b
    la      s4, out                     # s4: where the next result goes
    li      s5, 0                       # s5: DMA starts so far
    li      s8, TILES                   # s8: tiles left
    li      s9, N
    li      t0, K
    csrw    KSCM_K, t0                  # M and N are 16 from reset
    vsetvli zero, s9, e32, m4, ta, ma
    la      t0, bias
    vle32.v v4, (t0)
    fetch_tile s0

tile_loop:
    # The other slot's inputs are free, as its multiplication is over. Fetch into it before waiting for our own.
    mv      s6, s7
    addi    s8, s8, -1
    beqz    s8, wait_for_tile
    fetch_tile s1

wait_for_tile:
    # This slot's earlier result was queued before this fetch, so TILE_OUT and its descriptor are free now too.
    wait_dma s6

multiply:
    addi    t1, s0, TILE_A
    li      t2, TILE_B
    add     t2, s0, t2
    addi    a0, s0, SUMS
    csrw    KSCM_ADDR_A, t1
    csrw    KSCM_ADDR_B, t2
    csrw    KSCM_ADDR_O, a0
    csrwi   KISA, START
    addi    a1, t2, TILE_OUT - TILE_B
    li      a2, M
wait_for_sums:
    csrr    t0, MATRIX_STATUS
    andi    t0, t0, DONE_BIT
    beqz    t0, wait_for_sums

requantize:                             # one row a trip
    vsetvli zero, s9, e32, m4, ta, ma
    vle32.v v8, (a0)
    vadd.vv v8, v8, v4
    vsetvli zero, s9, e16, m2, ta, ma
    vnclip.wi v12, v8, SHIFT
    vsetvli zero, s9, e8, m1, ta, ma
    vnclip.wi v14, v12, 0
    vmax.vx v14, v14, zero
    vse8.v  v14, (a1)
    addi    a0, a0, 4 * N
    addi    a1, a1, N
    addi    a2, a2, -1
    bnez    a2, requantize

write_back:
    sw      s4, STORE_OUT + 4(s0)
    addi    t1, s0, STORE_OUT
    start_dma t1
    addi    s4, s4, M * N

    mv      t0, s0                      # the slots change roles
    mv      s0, s1
    mv      s1, t0
    bnez    s8, tile_loop

drain:
    wait_dma s5
    mpause


# A descriptor is source, destination, length and next, then four words that only polling uses. The loop fills in the
# DRAM addresses.
    .macro slot name
    .balign SLOT_BYTES
\name:
    .word   0, \name + TILE_A, M * K, \name + LOAD_B, 0, 0, 0, 0
    .word   0, \name + TILE_B, K * N, 0, 0, 0, 0, 0
    .word   \name + TILE_OUT, 0, M * N, 0, 0, 0, 0, 0
    .skip   TILE_OUT + M * N - (. - \name)
    .endm

    .data
    slot    slot0
    slot    slot1
bias:
    .word   0, 1000, -1000, 2000, -2000, 4000, -4000, 8000, -8000, 16000, -16000, 32000, -32000, 64000, -64000, 7
    .size   bias, . - bias

# Pseudo-random inputs, so that the program needs no file. --load a=FILE.npy replaces them.
    .set    seed, 1
    .macro tensor name, bytes
\name:
    .rept   \bytes / 4
    .set    seed, (seed * 1664525 + 1013904223) & 0xffffffff
    .word   seed ^ seed >> 16
    .endr
    .size   \name, \bytes
    .endm

    .section .extdata, "aw"
    tensor  a, (TILES*M*K)
    tensor  b, (TILES*K*N)
out:
    .zero   TILES * M * N
    .size   out, . - out
