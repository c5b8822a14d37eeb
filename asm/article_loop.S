/* Runs the tile loop that article 002 prints, as it is printed. Paste that listing into a file, and:
 *
 *     coralsim run article_loop.S -D LISTING=pasted.s
 *
 * This file is what the listing takes for granted: its names, its registers, and two tiles that are already on their
 * way. The listing always prefetches to s3, so that is a spare slot here. With -D RACY it is the second slot of A, as
 * the article means it to be, and --check then shows the DMA overwriting a tile that the matrix engine reads. */

#ifndef LISTING
#error name the file that holds the pasted listing, as in -D LISTING=pasted.s
#endif
#define QUOTED(text) #text
#define FILE_NAME(name) QUOTED(name)

    .equ TILES, 4
    .equ TILE_K, 16 * 16
    .equ TILE_OUT, 16 * 16
    .equ DESC_BASE, descriptors
    .equ bias_ptr, s4
    .equ OTHER_SLOT, 0x4000             // the listing flips this bit of a slot's address

    .text
    .globl _start
_start:
    la      t0, first_two_tiles
    la      s0, a_slot
    la      s1, b_slot
    la      s2, sums
#ifdef RACY
    la      s3, a_slot + OTHER_SLOT
#else
    la      s3, spare_slot
#endif
    la      bias_ptr, bias
    la      s5, a + 2 * TILE_K
    la      s6, b
    la      s7, out
    li      s8, TILES
    la      s9, out_slot
    csrw    DMA_DESC_ADDR, t0
    csrwi   DMA_CTRL, ENABLE | START

#include FILE_NAME(LISTING)

.Llast_write:
    csrr    t0, DMA_STATUS
    andi    t0, t0, DONE_BIT
    beqz    t0, .Llast_write
    mpause

    .macro fetch source, slot, is_last=0
    .word \source, \slot, TILE_K, (. + 20) * (1 - \is_last), 0, 0, 0, 0
    .endm

    .data                               // each 0x2000 bytes are a bank
a_slot:         .zero TILE_K
bias:           .word 500, -500, 0, 9000
    .org 0x1000
descriptors:    .zero 2 * 32
first_two_tiles:
    fetch a, a_slot
    fetch a + TILE_K, a_slot + OTHER_SLOT
    fetch b, b_slot
    fetch b + TILE_K, b_slot + OTHER_SLOT, 1
    .org 0x2000
b_slot:         .zero TILE_K
spare_slot:     .zero TILE_K
    .org OTHER_SLOT + TILE_K
sums:           .zero 4 * TILE_OUT
    .org OTHER_SLOT + 0x2000 + TILE_K
out_slot:       .zero TILE_OUT

    .section .extdata, "aw"
    .balign 16
a:
    .rept (TILES + 2) * TILE_K
    .byte (\+ * 37 + \+ / 16) % 251 - 125
    .endr
b:
    .rept 2 * TILE_K
    .byte (\+ * 11) % 241 - 120
    .endr
out:            .zero TILES * TILE_OUT
