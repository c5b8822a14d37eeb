// The chip's scalar fdiv.s and fsqrt.s are one unit in the last place off on some inputs. Its vector unit is exact.
#include <riscv_vector.h>

static inline float divide_exactly(float dividend, float divisor) {
    return __riscv_vfmv_f(__riscv_vfdiv(__riscv_vfmv_s_f_f32m1(dividend, 1), divisor, 1));
}

static inline float root_exactly(float square) {
    return __riscv_vfmv_f(__riscv_vfsqrt(__riscv_vfmv_s_f_f32m1(square, 1), 1));
}
