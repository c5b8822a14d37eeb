/* Zvt, the CoralNPU's matrix unit, for compilers that do not know it.
 *
 * A tile is 0, 4, 8 or 12, and holds 16 x 16 sums of 32 bits. Any vset* instruction clears the unit's configuration, and
 * a compiler may put one anywhere, so each function here configures the unit itself. They change v0 to v15.
 */
#ifndef CORALNPU_ZVT_H
#define CORALNPU_ZVT_H

#ifndef __riscv_zvt
#error "this machine has no Zvt; use --machine chip-vme, or with your own compiler -D__riscv_zvt=4000"
#endif

#include <stddef.h>
#include <stdint.h>

#define ZVT_EDGE 16

#if __riscv_zvt < 4000
#define ZVT_SET_TYPE_ ".insn r 0x57, 7, 0x41, x0, %[mtype], %[vtype]\n"
#define ZVT_SET_TN_(n) ".insn r 0x57, 7, 0x42, x0, " n ", x0\n"
#else
#define ZVT_SET_TYPE_ ".insn r 0x57, 7, 0x42, x0, %[mtype], %[vtype]\n"
#define ZVT_SET_TN_(n) ".insn r 0x57, 7, 0x44, x0, " n ", x0\n"
#endif
#define ZVT_CHANGES_ "memory", "vl", "vtype", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", \
                     "v12", "v13", "v14", "v15"
#define ZVT_INLINE_ static inline __attribute__((always_inline))
#define ZVT_EACH_TILE_(tile, statement, ...)                                                                           \
    switch ((tile) & 12) {                                                                                             \
    case 0: statement(0, __VA_ARGS__); break;                                                                          \
    case 4: statement(4, __VA_ARGS__); break;                                                                          \
    case 8: statement(8, __VA_ARGS__); break;                                                                          \
    default: statement(12, __VA_ARGS__);                                                                               \
    }

ZVT_INLINE_ uint32_t zvt_mtype_(unsigned m, unsigned k, unsigned bytes) { return m << 10 | k << 5 | (3 - bytes / 2); }
ZVT_INLINE_ uint32_t zvt_vtype_(unsigned bytes, unsigned altfmt) { return altfmt << 8 | bytes / 2 << 3; }

#define ZVT_ZERO_(tile, word)                                                                                          \
    __asm__ volatile(ZVT_SET_TYPE_ ZVT_SET_TN_("%[n]") ".word " #word " + (" #tile " << 8)"                         \
                     : : [mtype] "r"(zvt_mtype_(ZVT_EDGE, 1, 4)), [vtype] "r"(zvt_vtype_(4, 0)), [n] "r"(ZVT_EDGE)     \
                     : ZVT_CHANGES_)

/* Set every sum of a tile to 0. */
ZVT_INLINE_ void zvt_zero(unsigned tile) { ZVT_EACH_TILE_(tile, ZVT_ZERO_, 0x43e06057) }

#define ZVT_MOVE_ROWS_(opcode)                                                                                         \
    for (unsigned row = 0; row < m; row++)                                                                             \
        __asm__ volatile(ZVT_SET_TYPE_ ZVT_SET_TN_("%[n]") ".insn r " #opcode ", 7, 0x29, x0, %[at], %[row]"           \
                         : : [mtype] "r"(zvt_mtype_(ZVT_EDGE, 1, 4)), [vtype] "r"(zvt_vtype_(4, 0)), [n] "r"(n),       \
                             [at] "r"((const char *)sums + 4 * stride * row), [row] "r"(tile << 27 | row)              \
                         : ZVT_CHANGES_)

/* Move m rows of n sums, int32_t or float, which in memory are `stride` elements apart. */
ZVT_INLINE_ void zvt_load(unsigned tile, const void *sums, size_t stride, unsigned m, unsigned n) { ZVT_MOVE_ROWS_(0x07); }
ZVT_INLINE_ void zvt_store(unsigned tile, void *sums, size_t stride, unsigned m, unsigned n) { ZVT_MOVE_ROWS_(0x27); }

#define ZVT_ROWS_1_(m, base) "vle8.v v" #base ", (%[" #m "0]); vle8.v v" ZVT_##base##_2_ ", (%[" #m "1])\n"             \
                             "vle8.v v" ZVT_##base##_4_ ", (%[" #m "2]); vle8.v v" ZVT_##base##_6_ ", (%[" #m "3])\n"
#define ZVT_ROWS_2_(m, base) "vle16.v v" #base ", (%[" #m "0]); vle16.v v" ZVT_##base##_4_ ", (%[" #m "1])\n"
#define ZVT_ROWS_4_(m, base) "vle32.v v" #base ", (%[" #m "0])\n"
#define ZVT_0_2_ "2"
#define ZVT_0_4_ "4"
#define ZVT_0_6_ "6"
#define ZVT_8_2_ "10"
#define ZVT_8_4_ "12"
#define ZVT_8_6_ "14"
/* A row past the last repeats the first; the unit leaves it out. */
#define ZVT_ROW_(name, index) [name##index] "r"(name + name##_stride * (index < depth ? index : 0))
#define ZVT_STEP_(tile, bytes, altfmt, word)                                                                           \
    __asm__ volatile(ZVT_SET_TYPE_ ZVT_SET_TN_("%[m]") ZVT_ROWS_##bytes##_(a, 0)                                       \
                     ZVT_SET_TN_("%[n]") ZVT_ROWS_##bytes##_(b, 8) ".word " #word " + (" #tile " << 8) + (8 << 15)" \
                     : : [mtype] "r"(zvt_mtype_(m, depth, bytes)), [vtype] "r"(zvt_vtype_(bytes, altfmt)),             \
                         [m] "r"(m), [n] "r"(n), ZVT_ROW_(a, 0), ZVT_ROW_(a, 1), ZVT_ROW_(a, 2), ZVT_ROW_(a, 3),       \
                         ZVT_ROW_(b, 0), ZVT_ROW_(b, 1), ZVT_ROW_(b, 2), ZVT_ROW_(b, 3)                                \
                     : ZVT_CHANGES_)
#define ZVT_MULTIPLY_(name, a_type, b_type, bytes, altfmt, word)                                                       \
    ZVT_INLINE_ void name(unsigned tile, const a_type *a, size_t a_stride, const b_type *b, size_t b_stride,           \
                          unsigned m, unsigned n, unsigned k) {                                                        \
        while (k) {                                                                                                    \
            unsigned depth = k < 4 / bytes ? k : 4 / bytes;                                                            \
            ZVT_EACH_TILE_(tile, ZVT_STEP_, bytes, altfmt, word)                                                       \
            k -= depth, a += depth * a_stride, b += depth * b_stride;                                                  \
        }                                                                                                              \
    }

/* zvt_multiply_i8(tile, a, a_stride, b, b_stride, m, n, k), and the like, add a[i][row] * b[i][column] for every i < k
 * to the first m rows and n columns of a tile. So A is transposed. Strides are in elements, and m and n at most 16. */
ZVT_MULTIPLY_(zvt_multiply_i8, int8_t, int8_t, 1, 1, 0xf20000f7)
ZVT_MULTIPLY_(zvt_multiply_u8, uint8_t, uint8_t, 1, 0, 0xf2000077)
ZVT_MULTIPLY_(zvt_multiply_u8_i8, uint8_t, int8_t, 1, 1, 0xf2000077)
ZVT_MULTIPLY_(zvt_multiply_i8_u8, int8_t, uint8_t, 1, 0, 0xf20000f7)
ZVT_MULTIPLY_(zvt_multiply_i16, int16_t, int16_t, 2, 1, 0xf20000f7)
ZVT_MULTIPLY_(zvt_multiply_bf16, uint16_t, uint16_t, 2, 1, 0xf20010f7)
ZVT_MULTIPLY_(zvt_multiply_f32, float, float, 4, 0, 0xf2001077)

#endif
