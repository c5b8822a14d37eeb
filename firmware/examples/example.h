// What the examples share.
#pragma once

#include <coralnpu.h>

static inline int min(int x, int y) { return x < y ? x : y; }

// Defines `type name[count]` in DRAM, filled at build time so that an example runs without input files.
// `word` is an assembler expression for each 32 bits, which may use .Lindex and the pseudo-random .Lrandom.
#define DRAM_INPUT(type, name, count, word)                                      \
    __asm__(".pushsection .extdata, \"aw\"; .balign 32; .globl " #name "\n"      \
            ".type " #name ", @object; " #name ": .set .Lindex, 0\n"               \
            ".rept ((" CORALNPU_TEXT(count) ") * " BYTES_OF_##type " + 3) / 4\n" \
            ".set .Lseed, (.Lseed * 1664525 + 1013904223) & 0xffffffff\n"        \
            ".set .Lrandom, .Lseed ^ (.Lseed >> 16)\n"                             \
            ".word " word "; .set .Lindex, .Lindex + 1; .endr\n"                     \
            ".size " #name ", (" CORALNPU_TEXT(count) ") * " BYTES_OF_##type "\n.popsection"); \
    extern type name[count]
#define BYTES_OF_int8_t "1"
#define BYTES_OF_int32_t "4"
__asm__(".set .Lseed, 1");
