// An element-wise kernel with no output buffer, the loop that consumes it, and the problem that both examples solve.
#pragma once

#include <riscv_vector.h>

#include "example.h"

// max(x - zero_point, 0) for up to 64 elements. The result stays in v8-v15, so a shell has nothing to write back.
vint16m8_t activate(const int8_t *x, int8_t zero_point, size_t vl) {
    return __riscv_vmax(__riscv_vwsub_vx(__riscv_vle8_v_i8m4(x, vl), zero_point, vl), 0, vl);
}

// The loop does not know which memory x is in: the address alone picks the bus.
__attribute__((noinline)) int32_t sum_kernel(const int8_t *x, int count, int zero_point) {
    vint32m1_t sum = __riscv_vmv_s_x_i32m1(0, 1);
    for (int vl; count > 0; count -= vl, x += vl) {
        vl = __riscv_vsetvl_e8m4(count);
        sum = __riscv_vwredsum(activate(x, zero_point, vl), sum, vl);
    }
    return __riscv_vmv_x(sum);
}

int32_t sum_activations(const int8_t *x, int count, int zero_point);

#ifndef COUNT
#define COUNT 16384
#endif
DRAM_INPUT(int8_t, x, COUNT, ".Lrandom");
int32_t total DTCM_DATA;

int main(void) { total = sum_activations(x, COUNT, -5); }
