// From reset to main and back, by the conventions of upstream's toolchain: main's result goes to _ret.

    .section ._init, "ax"
    .weak   _start, exit
    .type   _start, @function
_start:
    la      sp, __stack_end__
    li      t0, 0x0BADD00D
    sw      t0, _ret, t1

    la      a0, __bss_start
    la      a1, __bss_end
    sub     a1, a1, a0
    beqz    a1, 2f
    vsetvli t0, zero, e8, m8, ta, ma
    vmv.v.i v8, 0
1:  vsetvli t0, a1, e8, m8, ta, ma
    vse8.v  v8, (a0)
    add     a0, a0, t0
    sub     a1, a1, t0
    bnez    a1, 1b

2:  la      s0, __init_array_start
    la      s1, __init_array_end
3:  beq     s0, s1, 4f
    lw      t0, 0(s0)
    addi    s0, s0, 4
    jalr    t0
    j       3b

4:  li      a0, 0
    li      a1, 0
    call    main
    tail    exit
    .size   _start, . - _start

    .type   exit, @function
exit:
    sw      a0, _ret, t0
    beqz    a0, 5f
    ebreak
5:  .insn   4, 0x08000073           // mpause
    .size   exit, . - exit

// A file of kernels needs no main. If it has one, the linker drops this; otherwise Machine.run finds the label.
    .section .text.__no_main, "ax"
    .weak   main
main:
__no_main:
    ebreak

    .section .data._ret, "aw"
    .balign 4
    .weak   _ret
    .type   _ret, @object
_ret:
    .word   0x0BADD00D
    .size   _ret, 4
