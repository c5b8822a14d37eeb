// invert(in, out, count): out[i] = ~in[i], double-buffered. Each macro that is tested below plants one bug.

    .equ TILE, 16

    .macro start descriptor, destination, source, length
    la      t0, \descriptor
    sw      \source, 0(t0)
    sw      \destination, 4(t0)
    sw      \length, 8(t0)
    csrw    DMA_DESC_ADDR, t0
    csrwi   DMA_CTRL, ENABLE | START
    .endm

    .macro wait
.Lpoll\@:
    csrr    t0, DMA_STATUS
    andi    t0, t0, BUSY_BIT
    bnez    t0, .Lpoll\@
    .endm

    .macro fetch buffer
    min     t1, a2, a5
#ifdef READS_ONE_MORE
    addi    t1, t1, 1
#endif
    start   load, \buffer, a0, t1
    addi    a0, a0, TILE
    .endm

invert:
    la      a3, ping
    la      a4, pong
    li      a5, TILE
    fetch   a3
#ifdef MISSING_WAIT
    li      t0, 30                      // long enough on the default machine, by luck
2:  addi    t0, t0, -1
    bnez    t0, 2b
#else
    wait
#endif
next_tile:
    min     a6, a2, a5
    sub     a2, a2, a6
    vsetvli zero, a6, e8, m1, ta, ma
    vle8.v  v1, (a3)
    beqz    a2, 1f
    fetch   a4
1:  vnot.v  v1, v1
    la      t2, result
    vse8.v  v1, (t2)
#ifdef WRITES_ONE_MORE
    addi    a6, a6, 1
#endif
    start   store, a1, t2, a6
    addi    a1, a1, TILE
    wait
#ifndef NOT_FLIPPED
    mv      t0, a3
    mv      a3, a4
    mv      a4, t0
#endif
#ifdef DROPPED_LAST_TILE
    bge     a2, a5, next_tile
#else
    bnez    a2, next_tile
#endif
    ret

    .data
    .balign 32
load:   .zero 32
store:  .zero 32
ping:   .zero 2 * TILE
pong:   .zero 2 * TILE
result: .zero 2 * TILE
