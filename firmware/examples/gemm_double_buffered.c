// GEMM under a double-buffered shell: while the kernel works in one slot, the DMA fills the other.
#include "gemm_kernel.h"

// Each slot has a bank to itself, so the matrix engine is never in the way of the DMA, which sets the pace.
// That a and b then share a bank slows the engine, but it has time to spare.
static int8_t a_tile0[TILE_M * TILE_K] DTCM_BANK(0), b_tile0[TILE_K * TILE_N] DTCM_BANK(0);
static int8_t a_tile1[TILE_M * TILE_K] DTCM_BANK(1), b_tile1[TILE_K * TILE_N] DTCM_BANK(1);
static int32_t c_tile0[TILE_M * TILE_N] DTCM_BANK(2), c_tile1[TILE_M * TILE_N] DTCM_BANK(3);
static dma_descriptor fetch0[TILE_M + TILE_K] DTCM_BANK(0), fetch1[TILE_M + TILE_K] DTCM_BANK(1);
static dma_descriptor write0[TILE_M] DTCM_BANK(2), write1[TILE_M] DTCM_BANK(3);

static const struct {
    int8_t *a, *b;
    dma_descriptor *chain;
} inputs[2] = {{a_tile0, b_tile0, fetch0}, {a_tile1, b_tile1, fetch1}};

static const struct {
    int32_t *c;
    dma_descriptor *chain;
} outputs[2] = {{c_tile0, write0}, {c_tile1, write1}};

__attribute__((noinline)) void gemm(const int8_t *a, const int8_t *b, int32_t *c, int m, int n, int k) {
    Problem problem = {a, b, m, n, k};
    Step step = step_at(problem, 0, 0, 0);
    int in = 0, out = 0;  // the inputs change slots at every step, and the output at every finished tile
    dma_ticket fetched = fetch(problem, step, inputs[in].a, inputs[in].b, inputs[in].chain);

    while (step.m > 0) {
        // Queue the next fetch before waiting for this one, so that the DMA is never idle.
        Step next = next_step(problem, step);
        dma_ticket ready = fetched;
        if (next.m > 0) fetched = fetch(problem, next, inputs[!in].a, inputs[!in].b, inputs[!in].chain);

        // Starts finish in order, so this also waits for the write-back that last used outputs[out].
        dma_wait(ready);
        gemm_kernel(inputs[in].a, inputs[in].b, outputs[out].c, step.m, step.n, step.k, step.depth > 0);

        if (completes_tile(problem, step)) {
            write_back(problem, step, c, outputs[out].c, sizeof *c, outputs[out].chain);
            out = !out;
        }
        in = !in;
        step = next;
    }
    dma_wait_all();
}

#include "gemm_inputs.h"
int32_t c[M * N] DRAM_BSS;

int main(void) { gemm(a, b, c, M, N, K); }
