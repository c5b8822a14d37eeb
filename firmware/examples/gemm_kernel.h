// The GEMM kernel, and the tiling that its shells share: c[m][n] (int32) = a[m][k] x b[k][n] (int8), of any shape.
#pragma once

#include "example.h"

#ifndef TILE_M
#define TILE_M 32
#endif
#ifndef TILE_N
#define TILE_N 32
#endif
#ifndef TILE_K
#define TILE_K 64
#endif

// The kernel knows only the DTCM. It adds to c, except for the first slice of K.
__attribute__((noinline)) void gemm_kernel(const int8_t *a, const int8_t *b, int32_t *c, int m, int n, int k,
                                           bool accumulate) {
    matrix_shape(m, n, k);
    matrix_start_with(a, b, c, accumulate ? MATRIX_ACCUMULATE : 0);
    matrix_wait();
}

typedef struct {
    const int8_t *a, *b;
    int m, n, k;
} Problem;

// One call of the kernel: its corner in the problem, and its shape, which is ragged at the edges.
// K runs fastest, so a tile of c stays in the DTCM until it is complete. After the last step, m is not positive.
typedef struct {
    int row, column, depth;
    int m, n, k;
} Step;

static inline Step step_at(Problem p, int row, int column, int depth) {
    return (Step){row, column, depth, min(TILE_M, p.m - row), min(TILE_N, p.n - column), min(TILE_K, p.k - depth)};
}

static inline bool completes_tile(Problem p, Step s) { return s.depth + s.k == p.k; }

static inline Step next_step(Problem p, Step s) {
    if (!completes_tile(p, s)) return step_at(p, s.row, s.column, s.depth + s.k);
    if (s.column + s.n < p.n) return step_at(p, s.row, s.column + s.n, 0);
    return step_at(p, s.row + s.m, 0, 0);
}

// Starts one chain that packs the step's parts of a and b into the DTCM. It needs TILE_M + TILE_K descriptors.
static inline dma_ticket fetch(Problem p, Step s, int8_t *a_tile, int8_t *b_tile, dma_descriptor *chain) {
    dma_descriptor *end = dma_describe_rows(chain, a_tile, s.k, p.a + s.row * p.k + s.depth, p.k, s.k, s.m);
    end = dma_describe_rows(end, b_tile, s.n, p.b + s.depth * p.n + s.column, p.n, s.n, s.k);
    return dma_start_chain(chain, end);
}

// Starts one chain that writes a finished tile of `bytes`-wide elements to c. It needs TILE_M descriptors.
static inline dma_ticket write_back(Problem p, Step s, void *c, const void *tile, int bytes, dma_descriptor *chain) {
    char *corner = (char *)c + (s.row * p.n + s.column) * bytes;
    return dma_start_chain(chain, dma_describe_rows(chain, corner, p.n * bytes, tile, s.n * bytes, s.n * bytes, s.m));
}
