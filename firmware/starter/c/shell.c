// A shell moves data between DRAM and the DTCM, and computes nothing.
#include <coralnpu.h>

#include "kernel.c"

#define TILE 1024

static int8_t in_tile[TILE] DTCM_DATA, out_tile[TILE] DTCM_DATA;

void scale(const int8_t *in, int8_t *out, int count, int8_t gain) {
    for (int done = 0; done < count; done += TILE) {
        int size = count - done < TILE ? count - done : TILE;
        dma_memcpy(in_tile, in + done, size);
        dma_wait_all();
        scale_kernel(in_tile, out_tile, size, gain);
        dma_memcpy(out + done, out_tile, size);
        dma_wait_all();
    }
}

// What `coralsim run shell.c` runs. The tests call the functions above directly.
int8_t input[16 * TILE] DRAM_DATA, output[16 * TILE] DRAM_DATA;

int main(void) { scale(input, output, sizeof input, 24); }
