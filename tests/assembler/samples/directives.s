/* Directives as people write them,
   over several lines. */
    .text
    .global _start
    .equ length, 0x12345
_start: first: li a0, length    // two labels
    ret

    .data
    .byte 1, -128, 255, 'a', '\n', ';', '#', '\'', 0b101, 017, 0XFf
    .half 0x1234, -2; .short 1; .2byte 2; .long 3; .4byte 4; .quad -5, 0xfedcba9876543210; .8byte 6; .dword 7
    .octa 0x0123456789abcdef0011223344556677
    .ascii "a;b#c//d/*e,", "\t\"\\\101\x41\0\n" "joined"
    .asciz "one", "two"; .string "é漢"
    .float 1.5, -0.0, 0.1, 1e-45, 3.4028235e38, 1e39, inf, -inf, nan, 3, .5, 0x1.8p3, 1.00000005960464477539062500001
    .double 0.1, -2.5e300, 5e-324
    .word 1 + 2 * 3, (1 + 2) * 3, 1 | 2 + 3, 1 << 4 + 1, -7 / 2, -7 % 2, ~5, !5, !0, 2 ! 1, - - 3, 6 & 3 ^ 1
    .word 1 == 1, 1 != 1, 1 <> 2, 1 < 2, 2 <= 1, 3 > 2, 3 >= 4, 1 && 2, 0 || 0, 1 + 2 == 3, -8 >> 33, 10U, 10UL
    .word later, later - ., table + 4, end - table, (end - table) / 4, 1f - 2f
    .uleb128 0, 127, 128, 0xffffffff, end - table; .sleb128 0, -1, 63, 64, -64, -65, table - end
1:  .balign 8, 0xaa
2:  .byte 1; .p2align 4, 0xbb, 3; .p2align 2,, 3; .byte 1; .align 3; .half 1; .balignw 8, 0x1234; .balign 0
table:
    .zero 3; .space 2, 7; .skip 200, 1; .fill 2; .fill 2, 2, 0x1234; .fill 1, 8, 0x11223344; .fill 3, 3, -1
    .space 4 - (. - table) % 4
end:
    .org 0x400, 0xcc
    .org . + 3
    . = . + 1
    .equ later, 0x55
    size = end - table
    .equiv once, size * 2
    .word size, once
    .incbin "blob.txt"
    .incbin "blob.txt", 2, 3

    .set counter, 0
    .rept 3
    .set counter, counter + 1
    .rept counter
    .byte counter
    .endr
    .endr
    .rept 0
    .error "never"
    .endr
    .irp size, byte, half
    .irpc digit, 123
    .\size \digit * 10
    .endr
    .endr

    .macro pair first:req, second=9
item\@: .byte \first, \second
    .endm
    pair 1; pair 1, 2; pair 1 2; pair second=3, first=4; pair 1 + 1, (2 + 2) * 2; pair 5,; pair "6", '7'
    .macro text string
    .ascii "<\string>"
    .endm
    text "with, comma"; text bare
    .macro sum total, next, others:vararg
    .ifb \next
    .word \total
    .exitm
    .endif
    sum (\total + \next), \others
    .endm
    sum 1, 2, 3, 4
    .macro define name, value
    .macro \name
    .byte \value
    .endm
    .endm
    define seven, 7
    seven
    .purgem seven
    define seven, 8
    seven

    .if counter == 2
    .byte 1
    .elseif counter == 3
    .if 0
    not an instruction
    .else
    .byte 2
    .endif
    .else
    .byte 3
    .endif
    .irp test, ifeq, ifne, ifgt, ifge, iflt, ifle
    .irp value, -1, 0, 1
    .\test \value
    .byte 1
    .else
    .byte 0
    .endif
    .endr
    .endr
    .ifdef table; .byte 4; .endif
    .ifndef missing; .byte 5; .endif
    .ifc a0, a0; .byte 6; .endif
    .ifnc a0, a1; .byte 7; .endif
    .ifeqs "x", "x"; .byte 8; .endif
    .ifnb x; .byte 9; .endif

    .pushsection .rodata
message: .asciz "hello"
    .popsection
    .byte 10
    .section .extdata, "aw"
    .word message, scratch, shared, maybe
    .previous
    .byte 11
    .subsection 1
    .byte 13
    .subsection 0
    .byte 12
    .weak maybe
    .local scratch
    .comm scratch, 10, 4
    .comm shared, 8, 8
    .bss
    .zero 5
    .section .ddr_data, "aw"
"a name": .word "a name"
    .end
    anything
