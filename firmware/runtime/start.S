// From reset to main and back, by the conventions of upstream's toolchain: main's result goes to _ret.
//
// OWN_ASSEMBLER is defined by coralsim's own assembler. There .bss may hold inputs, and every name is the program's.
// WITH_LIBRARY is defined where a whole C library or a foreign linker script takes part.

#ifdef OWN_ASSEMBLER
    .section .startup, "ax"
#else
    .section ._init, "ax"
    .weak   _start
    .type   _start, @function
#endif
_start:
    lla     sp, __stack_end__

#ifdef WITH_LIBRARY
    .macro  point register, name
    .weak   \name
    .option push
    .option norelax
    lui     \register, %hi(\name)
    addi    \register, \register, %lo(\name)
    .option pop
    .endm
#ifndef __clang__
    point   gp, __global_pointer$   // only GNU ld reaches variables through it
#endif
    point   tp, __tdata_start
    li      t0, 1
    sw      t0, __constructed, t1
#endif

#ifndef WITH_LIBRARY
    lla     tp, __tdata_start
#endif

#ifndef OWN_ASSEMBLER
    li      t0, 0x0BADD00D
    sw      t0, _ret, t1

    lla     a0, __bss_start
    lla     a1, __bss_end
    sub     a1, a1, a0
    beqz    a1, 2f
    vsetvli t0, zero, e8, m8, ta, ma
    vmv.v.i v8, 0
1:  vsetvli t0, a1, e8, m8, ta, ma
    vse8.v  v8, (a0)
    add     a0, a0, t0
    sub     a1, a1, t0
    bnez    a1, 1b
#endif

2:  lla     s0, __init_array_start
    lla     s1, __init_array_end
3:  beq     s0, s1, 4f
    lw      t0, 0(s0)
    addi    s0, s0, 4
#ifdef WITH_LIBRARY
    beqz    t0, 3b                  // upstream's linker script pads the array
#endif
    jalr    t0
    j       3b

4:  li      a0, 0
    li      a1, 0
    call    main

#ifndef OWN_ASSEMBLER
    tail    exit
    .size   _start, . - _start

    .section .text.__exit, "ax"
    .macro  function name
    .weak   \name
    .type   \name, @function
    .size   \name, 6f - 7f
\name:
    .endm
    // A C library's exit runs the destructors, and then comes here.
#ifdef WITH_LIBRARY
    function _exit
    function _Exit
#else
    function exit
#endif
#endif

7:  sw      a0, _ret, t0
    beqz    a0, 5f
    ebreak
5:  .insn   4, 0x08000073           // mpause
6:

#ifndef OWN_ASSEMBLER
// A file of kernels needs no main. If it has one, the linker drops this; otherwise Machine.run finds the label.
    .section .text.__no_main, "ax"
    .weak   main
main:
__no_main:
    ebreak

    .macro  variable name, value
    .section .data.\name, "aw"
    .balign 4
    .weak   \name
    .type   \name, @object
    .size   \name, 4
\name:
    .word   \value
    .endm
    variable _ret, 0x0BADD00D
    // Machine.call runs the constructors unless this says that they have run.
    variable __constructed, 0
#endif

#if defined(__clang__) && !defined(OWN_ASSEMBLER)
    // If no .tdata comes before it, lld gives .tbss an address in the ITCM, and leaves its zeros out of the file.
    .section .tdata, "awT", @progbits
#endif
