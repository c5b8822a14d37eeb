# BLOCKS blocks a[t] (16 x K) stream from DRAM through SLOTS slots, and each is multiplied by w (K x 16).
# With STORE, each product goes back to c[t]. Without, the products are summed in `sums`, and nothing is written back.
# Slot i is FIRST_SLOT + i * SLOT_STRIDE bytes into the DTCM, so those two choose the banks.

    .equ BLOCK_BYTES, 16 * K
    .equ PRODUCT_BYTES, 16 * 16 * 4

# A slot: two descriptors, chained so that the product leaves before the next block comes in, then the data.
    .equ STORE_PRODUCT, 0
    .equ LOAD_BLOCK, 32
    .equ BLOCK, 64
    .equ PRODUCT, BLOCK + BLOCK_BYTES

    .macro refill_slot first
    sw      s2, LOAD_BLOCK(s0)
    bltu    s2, s3, 1f
    sw      zero, LOAD_BLOCK + 8(s0)    # no block is left
1:  addi    t0, s0, \first
    csrw    DMA_DESC_ADDR, t0
    csrwi   DMA_CTRL, ENABLE | START
    add     s2, s2, s6
    .endm

    .macro next_slot
    add     s0, s0, s7
    bne     s0, s8, 1f
    mv      s0, s9
1:
    .endm

    .globl  _start
_start:
    la      s9, slots
    mv      s0, s9                      # s0: the slot
    li      s1, 0                       # s1: blocks done
    la      s2, a                       # s2: the next block to load
    la      s3, a + BLOCKS * BLOCK_BYTES
    la      s4, c
    li      s5, BLOCKS
    li      s6, BLOCK_BYTES
    li      s7, SLOT_STRIDE
    la      s8, slots + SLOTS * SLOT_STRIDE
    li      s10, PRODUCT
    .rept   SLOTS
    refill_slot LOAD_BLOCK
    next_slot
    .endr
    li      t0, K
    csrw    KSCM_K, t0
    la      t0, w
    csrw    KSCM_ADDR_B, t0
    la      t0, sums
    csrw    KSCM_ADDR_O, t0

block_loop:
    addi    t1, s0, BLOCK
    csrw    KSCM_ADDR_A, t1
    .if STORE
    add     t1, s0, s10
    csrw    KSCM_ADDR_O, t1
    sw      s4, STORE_PRODUCT + 4(s0)
    addi    s4, s4, PRODUCT_BYTES
    .endif
1:  csrr    t0, DMA_COMPLETED
    bgeu    s1, t0, 1b
    csrwi   KISA, START | (1 - STORE) << 2
    addi    s1, s1, 1
1:  csrr    t0, MATRIX_STATUS
    andi    t0, t0, DONE_BIT
    beqz    t0, 1b
    .if STORE
    refill_slot STORE_PRODUCT
    .else
    refill_slot LOAD_BLOCK
    .endif
    next_slot
    bne     s1, s5, block_loop

1:  csrr    t0, DMA_STATUS
    andi    t0, t0, BUSY_BIT
    bnez    t0, 1b
    mpause

    .data
w:  .zero   K * 16
sums:
    .zero   PRODUCT_BYTES
    .org    FIRST_SLOT
slots:
    .set    offset, 0
    .rept   SLOTS
    .org    FIRST_SLOT + offset
    .word   slots + offset + PRODUCT, 0, PRODUCT_BYTES, slots + offset + LOAD_BLOCK, 0, 0, 0, 0
    .word   0, slots + offset + BLOCK, BLOCK_BYTES, 0, 0, 0, 0, 0
    .set    offset, offset + SLOT_STRIDE
    .endr

    .section .extbss, "aw", @nobits
a:  .zero   BLOCKS * BLOCK_BYTES
c:  .zero   BLOCKS * PRODUCT_BYTES
