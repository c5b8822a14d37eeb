// GEMM under a serial shell: fetch, wait, multiply, write back, wait. One engine works at a time.
#include "gemm_kernel.h"

// The matrix engine reads a and b at once if they are in different banks.
static int8_t a_tile[TILE_M * TILE_K] DTCM_BANK(0);
static int8_t b_tile[TILE_K * TILE_N] DTCM_BANK(1);
static int32_t c_tile[TILE_M * TILE_N] DTCM_BANK(2);
static dma_descriptor chain[TILE_M + TILE_K] DTCM_BANK(3);

__attribute__((noinline)) void gemm(const int8_t *a, const int8_t *b, int32_t *c, int m, int n, int k) {
    Problem problem = {a, b, m, n, k};
    for (Step step = step_at(problem, 0, 0, 0); step.m > 0; step = next_step(problem, step)) {
        fetch(problem, step, a_tile, b_tile, chain);
        dma_wait_all();
        gemm_kernel(a_tile, b_tile, c_tile, step.m, step.n, step.k, step.depth > 0);
        if (completes_tile(problem, step)) {
            write_back(problem, step, c, c_tile, sizeof *c, chain);
            dma_wait_all();
        }
    }
}

#ifndef SHELL_ONLY
#include "gemm_inputs.h"
int32_t c[M * N] DRAM_BSS;

int main(void) { gemm(a, b, c, M, N, K); }
#endif
