// A quantized layer: out = min(round(max(a x b + bias, 0) / 2^shift), 127), with a bias for each column.
// These are the steps after the GEMM, on vector registers, and the problem that both examples' main solves.
#pragma once

#include <riscv_vector.h>

#include "example.h"

static inline vint32m8_t add_bias(vint32m8_t sums, const int32_t *bias, size_t vl) {
    return __riscv_vadd(sums, __riscv_vle32_v_i32m8(bias, vl), vl);
}

static inline vint32m8_t relu(vint32m8_t values, size_t vl) { return __riscv_vmax(values, 0, vl); }

// Each narrowing halves the width and saturates. A tie rounds up.
static inline vint8m2_t requantize(vint32m8_t values, int shift, size_t vl) {
    return __riscv_vnclip(__riscv_vnclip(values, shift, __RISCV_VXRM_RNU, vl), 0, __RISCV_VXRM_RNU, vl);
}

#include "gemm_inputs.h"
#ifndef SHIFT
#define SHIFT 10
#endif
DRAM_INPUT(int32_t, bias, N, "(.Lrandom & 0xffff) - 0x8000");
int8_t out[M * N] DRAM_BSS;
