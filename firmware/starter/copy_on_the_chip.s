    .macro copy destination, source, length
    or      t1, \source, \destination   # the widest beat, up to 16 bytes, that divides both ends and the length
    or      t1, t1, \length
    ori     t1, t1, 16
    ctz     t1, t1
    slli    t1, t1, 24
    or      t1, t1, \length             # which must not be 0
    la      t0, descriptor
    sw      \source, 0(t0)
    sw      \destination, 4(t0)
    sw      t1, 8(t0)
    li      t1, 0x40050000              # the DMA's registers
    sw      t0, 8(t1)                   # DESC_ADDR
    li      t0, ENABLE | START
    sw      t0, 0(t1)                   # CTRL
.Lpoll\@:
    lw      t0, 4(t1)                   # STATUS
    andi    t0, t0, BUSY_BIT
    bnez    t0, .Lpoll\@
    .endm
