// A ping-pong scheduler, driven by interrupts: c[t] = a[t] x weights, for a stream of blocks t.
//
//     IDLE --start the DMA--> LOADING --DMA done--> READY --start the matrix engine--> RUNNING --matrix done--> IDLE
//
// The handler only changes states, and the loop only decides what to start. Run it with --machine interrupts.toml.
#include <assert.h>
#include <stdio.h>

#include "example.h"

#ifndef M
#define M 32
#endif
#ifndef N
#define N 16
#endif
#ifndef K
#define K 128
#endif

typedef struct {
    volatile enum { IDLE, LOADING, READY, RUNNING } state;
    int8_t *a;
    int32_t *c;
} Buffer;

static int8_t weights_tile[K * N] DTCM_BANK(0), a_ping[M * K] DTCM_BANK(1), a_pong[M * K] DTCM_BANK(2);
static int32_t c_ping[M * N] DTCM_BANK(1), c_pong[M * N] DTCM_BANK(2);
static dma_descriptor chain[2];
static Buffer buffers[2] = {{IDLE, a_ping, c_ping}, {IDLE, a_pong, c_pong}};
// The buffer that each engine has, if any. An engine gets one start at a time, so each start gives an interrupt.
static Buffer *volatile loading, *volatile running;

// An engine interrupts for as long as it shows done, so done has to be cleared.
__attribute__((always_inline)) static inline void note_completions(void) {
    if (csr_read(DMA_STATUS) & DONE_BIT) {
        csr_write(DMA_STATUS, DONE_BIT);
        loading->state = READY;
        loading = NULL;
    }
    if (csr_read(MATRIX_STATUS) & DONE_BIT) {
        csr_write(MATRIX_STATUS, DONE_BIT);
        running->state = IDLE;
        running = NULL;
    }
}

static INTERRUPT_HANDLER void on_interrupt(void) { note_completions(); }

// Gives each engine a trivial job, to see whether this machine's engines interrupt. Leaves neither showing done.
static bool engines_interrupt(void) {
    dma_wait(dma_memcpy(a_ping, a_pong, 0));
    bool dma_does = csr_read(mip);
    dma_wait_all();
    matrix_shape(1, 1, 1);
    matrix_start(a_ping, a_pong, c_ping);
    matrix_wait();
    bool matrix_does = csr_read(mip);
    csr_write(MATRIX_STATUS, DONE_BIT);
    return dma_does && matrix_does;
}

// Returns how often it slept until an interrupt. On a machine that has none, it polls.
__attribute__((noinline)) int ping_pong(const int8_t *a, const int8_t *weights, int32_t *c, int blocks) {
    bool can_sleep = engines_interrupt();
    int loads = 0, runs = 0, sleeps = 0;
    interrupts_install(on_interrupt);
    matrix_shape(M, N, K);
    dma_memcpy(weights_tile, weights, sizeof weights_tile);
    dma_wait_all();

    while (true) {
        Buffer *buffer = &buffers[runs & 1];
        if (!running && buffer->state == READY) {
            buffer->state = RUNNING;
            running = buffer;
            matrix_start(buffer->a, weights_tile, buffer->c);
            runs++;
        }
        buffer = &buffers[loads & 1];
        if (!loading && loads < blocks && buffer->state == IDLE) {
            // One chain takes the buffer's last result out, and brings its next block in.
            dma_descriptor *end = chain;
            if (loads >= 2) end = dma_describe(end, c + (loads - 2) * M * N, buffer->c, sizeof c_ping);
            end = dma_describe(end, buffer->a, a + loads * M * K, sizeof a_ping);
            buffer->state = LOADING;
            loading = buffer;
            dma_start_chain(chain, end);
            loads++;
        }
        if (!loading && !running) break;
        if (can_sleep) wait_for_interrupt(), sleeps++;
        else note_completions();
    }

    assert(runs == blocks && buffers[0].state == IDLE && buffers[1].state == IDLE);
    for (int block = blocks < 2 ? 0 : blocks - 2; block < blocks; block++)
        dma_memcpy(c + block * M * N, buffers[block & 1].c, sizeof c_ping);
    dma_wait_all();
    return sleeps;
}

#ifndef BLOCKS
#define BLOCKS 8
#endif
DRAM_INPUT(int8_t, a, BLOCKS * M * K, ".Lrandom");
DRAM_INPUT(int8_t, weights, K * N, ".Lrandom");
int32_t c[BLOCKS * M * N] DRAM_BSS;

int main(void) {
    if (!ping_pong(a, weights, c, BLOCKS)) puts("No interrupt came, so it polled. Add --machine interrupts.toml.");
}
