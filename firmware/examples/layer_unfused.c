// GEMM, bias, ReLU and requantize as four operators, each of which leaves its result in DRAM. Compare layer_fused.c.
#define SHELL_ONLY
#include "gemm_serial.c"
#include "layer_kernel.h"

typedef enum { BIAS, RELU, REQUANTIZE } Operator;

static int32_t bias_tile[TILE_N] DTCM_BANK(2);
static int8_t out_tile[TILE_M * TILE_N] DTCM_BANK(2);

static inline void operator_kernel(Operator operator, int32_t *tile, int8_t *out, int m, int n, int shift) {
    for (int row = 0; row < m; row++, tile += n, out += n) {
        for (int column = 0, vl; column < n; column += vl) {
            vl = __riscv_vsetvl_e32m8(n - column);
            vint32m8_t values = __riscv_vle32_v_i32m8(tile + column, vl);
            if (operator == BIAS) __riscv_vse32(tile + column, add_bias(values, bias_tile + column, vl), vl);
            if (operator == RELU) __riscv_vse32(tile + column, relu(values, vl), vl);
            if (operator == REQUANTIZE) __riscv_vse8(out + column, requantize(values, shift, vl), vl);
        }
    }
}

// One operator's trip through DRAM: in place in `sums`, or from there to `out` if it narrows.
__attribute__((always_inline)) static inline void pass(Operator operator, int32_t *sums, const int32_t *bias,
                                                       int8_t *out, int m, int n, int shift) {
    Problem problem = {.m = m, .n = n, .k = 1};
    for (Step step = step_at(problem, 0, 0, 0); step.m > 0; step = next_step(problem, step)) {
        int32_t *corner = sums + step.row * n + step.column;
        dma_start_chain(chain, dma_describe_rows(chain, c_tile, 4 * step.n, corner, 4 * n, 4 * step.n, step.m));
        if (operator == BIAS) dma_memcpy(bias_tile, bias + step.column, step.n * sizeof *bias);
        dma_wait_all();
        operator_kernel(operator, c_tile, out_tile, step.m, step.n, shift);
        if (operator == REQUANTIZE) write_back(problem, step, out, out_tile, sizeof *out, chain);
        else write_back(problem, step, sums, c_tile, sizeof *sums, chain);
        dma_wait_all();
    }
}

// `sums` is room in DRAM for m x n intermediate values.
__attribute__((noinline)) void layer(const int8_t *a, const int8_t *b, const int32_t *bias, int8_t *out, int m, int n,
                                     int k, int shift, int32_t *sums) {
    gemm(a, b, sums, m, n, k);
    pass(BIAS, sums, bias, out, m, n, shift);
    pass(RELU, sums, bias, out, m, n, shift);
    pass(REQUANTIZE, sums, bias, out, m, n, shift);
}

int32_t sums[M * N] DRAM_BSS;

int main(void) { layer(a, b, bias, out, M, N, K, SHIFT, sums); }
