// out[i] = table[indices[i]], through a direct-mapped software cache. A miss blocks until its line has arrived.
// The indices drift slowly through the table. With -D RANDOM_INDICES they are anywhere, and nearly all miss.
#include <riscv_vector.h>

#include "example.h"

#ifndef ROW_BYTES
#define ROW_BYTES 64  // at most 128, which is eight vector registers
#endif
#ifndef LINES
#define LINES 32
#endif
#ifndef LINE_ROWS
#define LINE_ROWS 4
#endif
#ifndef BATCH
#define BATCH 64
#endif

typedef int8_t Row[ROW_BYTES];
_Static_assert(ROW_BYTES <= 128, "copy_row moves a row with one load and one store");

static int32_t tags[LINES] DTCM_DATA;  // which line of the table each line of the cache holds, or -1
static Row cache[LINES][LINE_ROWS] DTCM_DATA;
static uint32_t index_tile[BATCH] DTCM_DATA;
static Row out_tile[BATCH] DTCM_DATA;

static inline void copy_row(int8_t *to, const int8_t *from) {
    __riscv_vse8(to, __riscv_vle8_v_i8m8(from, ROW_BYTES), ROW_BYTES);
}

// Returns the number of misses.
__attribute__((noinline)) int gather(const Row *table, int rows, const int32_t *indices, Row *out, int count) {
    int misses = 0;
    for (int line = 0; line < LINES; line++) tags[line] = -1;
    for (int done = 0; done < count; done += BATCH) {
        int batch = min(BATCH, count - done);
        // This also waits for the last batch's write-back, which was started earlier.
        dma_wait(dma_memcpy(index_tile, indices + done, batch * sizeof *indices));
        for (int i = 0; i < batch; i++) {
            uint32_t index = index_tile[i], tag = index / LINE_ROWS, line = tag % LINES;
            if (tags[line] != (int32_t)tag) {
                int first = tag * LINE_ROWS;
                dma_wait(dma_memcpy(cache[line], table + first, min(LINE_ROWS, rows - first) * sizeof(Row)));
                tags[line] = tag;
                misses++;
            }
            copy_row(out_tile[i], cache[line][index % LINE_ROWS]);
        }
        dma_memcpy(out + done, out_tile, batch * sizeof(Row));
    }
    dma_wait_all();
    return misses;
}

#define ROWS 1024
#define LOOKUPS 512
DRAM_INPUT(int8_t, table, ROWS * ROW_BYTES, ".Lrandom");
#ifdef RANDOM_INDICES
DRAM_INPUT(int32_t, indices, LOOKUPS, ".Lrandom % 1024");
#else
DRAM_INPUT(int32_t, indices, LOOKUPS, ".Lindex / 4 + .Lrandom % 32");
#endif
Row out[LOOKUPS] DRAM_BSS;
int32_t misses DTCM_DATA;

int main(void) { misses = gather((const Row *)table, ROWS, indices, out, LOOKUPS); }
