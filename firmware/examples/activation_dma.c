// The loop of activation_direct.c, fed by the DMA. The shell only prefetches, as the result stays in registers.
#include "activation_kernel.h"

#ifndef TILE
#define TILE 1024
#endif

static int8_t ping[TILE] DTCM_BANK(1), pong[TILE] DTCM_BANK(2);

__attribute__((noinline)) int32_t sum_activations(const int8_t *x, int count, int zero_point) {
    int32_t sum = 0;
    int8_t *current = ping, *next = pong;
    dma_memcpy(current, x, min(TILE, count));
    for (int done = 0; dma_wait_all(), done < count; done += TILE) {
        if (done + TILE < count) dma_memcpy(next, x + done + TILE, min(TILE, count - done - TILE));
        sum += sum_kernel(current, min(TILE, count - done), zero_point);
        int8_t *used = current;
        current = next, next = used;
    }
    return sum;
}
