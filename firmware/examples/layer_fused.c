// GEMM, bias, ReLU and requantize, fused: the 32-bit sums never leave the DTCM. Compare layer_unfused.c.
#include "gemm_kernel.h"
#include "layer_kernel.h"

static int8_t a_tile[TILE_M * TILE_K] DTCM_BANK(0), b_tile[TILE_K * TILE_N] DTCM_BANK(1);
static int32_t sums_tile[TILE_M * TILE_N] DTCM_BANK(2), bias_tile[TILE_N] DTCM_BANK(2);
static int8_t out_tile[TILE_M * TILE_N] DTCM_BANK(2);
static dma_descriptor chain[TILE_M + TILE_K] DTCM_BANK(3);

__attribute__((noinline)) void finish_kernel(const int32_t *sums, const int32_t *bias, int8_t *out, int m, int n,
                                             int shift) {
    for (int row = 0; row < m; row++, sums += n, out += n) {
        for (int column = 0, vl; column < n; column += vl) {
            vl = __riscv_vsetvl_e32m8(n - column);
            vint32m8_t values = add_bias(__riscv_vle32_v_i32m8(sums + column, vl), bias + column, vl);
            __riscv_vse8(out + column, requantize(relu(values, vl), shift, vl), vl);
        }
    }
}

__attribute__((noinline)) void layer(const int8_t *a, const int8_t *b, const int32_t *bias, int8_t *out, int m, int n,
                                     int k, int shift) {
    Problem problem = {a, b, m, n, k};
    for (Step step = step_at(problem, 0, 0, 0); step.m > 0; step = next_step(problem, step)) {
        fetch(problem, step, a_tile, b_tile, chain);
        if (step.depth == 0) dma_memcpy(bias_tile, bias + step.column, step.n * sizeof *bias);
        dma_wait_all();
        gemm_kernel(a_tile, b_tile, sums_tile, step.m, step.n, step.k, step.depth > 0);
        if (completes_tile(problem, step)) {
            finish_kernel(sums_tile, bias_tile, out_tile, step.m, step.n, shift);
            write_back(problem, step, out, out_tile, sizeof *out, chain);
            dma_wait_all();
        }
    }
}

int main(void) { layer(a, b, bias, out, M, N, K, SHIFT); }
