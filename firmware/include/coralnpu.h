// Memory spaces, the DMA, the matrix engine and interrupts. Assembly may include this too, for the constants.
#ifndef CORALNPU_H
#define CORALNPU_H

// coralsim defines this: 0 for a machine that, like the chip, has neither the CSRs below nor a matrix engine.
#ifndef __CORALNPU_ENGINES__
#define __CORALNPU_ENGINES__ 1
#endif

#define DMA_CTRL 0x800
#define DMA_STATUS 0x801
#define DMA_DESC_ADDR 0x802
#define DMA_COMPLETED 0x803
#define KISA 0x810
#define MATRIX_STATUS 0x811
#define KSCM_ADDR_A 0x812
#define KSCM_ADDR_B 0x813
#define KSCM_ADDR_O 0x814
#define KSCM_M 0x815
#define KSCM_N 0x816
#define KSCM_K 0x817
#define KSCM_STRIDE_A 0x818
#define KSCM_STRIDE_B 0x819
#define KSCM_STRIDE_O 0x81A

#define ENABLE 1
#define START 2
#define START_BIT 2
#define BUSY_BIT 1
#define DONE_BIT 2
#define ERROR_BIT 4

#define MATRIX_ACCUMULATE 4
#define MATRIX_A_UNSIGNED 8
#define MATRIX_B_UNSIGNED 16

#ifndef __ASSEMBLER__

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Where a global goes. With none of these it is in the DTCM, or in the ITCM if it is const.
#define DTCM_DATA __attribute__((section(".dtcm_data")))
#define DTCM_BANK(quarter) __attribute__((section(".dtcm_bank" CORALNPU_TEXT(quarter))))
#define DRAM_DATA __attribute__((section(".extdata")))
#define DRAM_BSS __attribute__((section(".extbss")))
#define DDR_DATA __attribute__((section(".ddr_data")))
#define DDR_BSS __attribute__((section(".ddr_bss")))

#define CORALNPU_TEXT(value) #value
// With no lines of their own, these show in the debugger, the profiler and the checker as the line that calls them.
#define CORALNPU_INLINE static inline __attribute__((always_inline, nodebug, unused))

// Inline assembly can use the names as well.
#include <engine_names.h>
__asm__(".include \"engine_bits.s\"");

// The compiler moves no access to memory across these. `csr` is a name from above, a standard one or a number.
#define csr_read(csr)                                                                     \
    __extension__({                                                                       \
        uint32_t csr_value_;                                                              \
        __asm__ volatile("csrr %0, " CORALNPU_TEXT(csr) : "=r"(csr_value_) : : "memory"); \
        csr_value_;                                                                       \
    })
#define csr_write(csr, value) __asm__ volatile("csrw " CORALNPU_TEXT(csr) ", %0" : : "rK"((uint32_t)(value)) : "memory")

CORALNPU_INLINE uint32_t cycle_count(void) { return csr_read(mcycle); }

// ---- DMA. Every address may be a pointer or an integer.

typedef struct __attribute__((aligned(32))) dma_descriptor {
    uint32_t source, destination;
    uint32_t length;  // bits 23:0; the bits above choose beats, fixed addresses and polling
    struct dma_descriptor *next;
    uint32_t poll_address, poll_mask, poll_value;
} dma_descriptor;

// The number of a start. Starts finish in order, and ticket 0 is done from the beginning.
typedef uint32_t dma_ticket;

#define DMA_LONGEST 0xFFFFFF
#define CORALNPU_DMA_RING (__CORALNPU_ENGINES__ ? 16 : 6)

// Machine.call zeroes this, as it resets the count in DMA_COMPLETED.
extern struct coralnpu_tickets { dma_ticket started, seen_done; } __dma_tickets;
extern dma_descriptor __dma_ring[CORALNPU_DMA_RING];

CORALNPU_INLINE void dma_stop_on_error(uint32_t status) {
    if (status & ERROR_BIT) __builtin_debugtrap();
}

#if __CORALNPU_ENGINES__

CORALNPU_INLINE bool dma_done(dma_ticket ticket) { return (int32_t)(csr_read(DMA_COMPLETED) - ticket) >= 0; }

// Waits for one start, and so for those before it. Later ones go on.
CORALNPU_INLINE void dma_wait(dma_ticket ticket) {
    while (!dma_done(ticket)) {}
    __dma_tickets.seen_done = ticket;
    dma_stop_on_error(csr_read(DMA_STATUS));
}

// Returns at once if nothing is under way.
CORALNPU_INLINE void dma_wait_all(void) {
    uint32_t status;
    while ((status = csr_read(DMA_STATUS)) & BUSY_BIT) {}
    dma_stop_on_error(status);
    csr_write(DMA_STATUS, DONE_BIT);
    // This also counts the starts that the program made with CSR writes of its own.
    __dma_tickets.started = __dma_tickets.seen_done = csr_read(DMA_COMPLETED);
}

// Starts descriptors that are linked already. The DMA reads each when its turn comes: leave them alone until then.
CORALNPU_INLINE dma_ticket dma_start(const dma_descriptor *first) {
    dma_ticket ticket = ++__dma_tickets.started;
    csr_write(DMA_DESC_ADDR, first);
    csr_write(DMA_CTRL, ENABLE | START);
    return ticket;
}

#else

// The chip's DMA is a device. It has no queue and counts nothing, so each start waits for the one before it.
enum { CORALNPU_DMA_CTRL, CORALNPU_DMA_STATUS, CORALNPU_DMA_DESC_ADDR };
#define CORALNPU_DMA_REGISTERS ((volatile uint32_t *)0x40050000)

// As with csr_read, the compiler moves no access to memory across this.
CORALNPU_INLINE uint32_t __dma_status(void) {
    uint32_t status;
    __asm__ volatile("lw %0, %1" : "=r"(status) : "m"(CORALNPU_DMA_REGISTERS[CORALNPU_DMA_STATUS]) : "memory");
    return status;
}

CORALNPU_INLINE bool dma_done(dma_ticket ticket) {
    return ticket != __dma_tickets.started || !(__dma_status() & BUSY_BIT);
}

CORALNPU_INLINE void dma_wait_all(void) {
    uint32_t status;
    while ((status = __dma_status()) & BUSY_BIT) {}
    dma_stop_on_error(status);
}

CORALNPU_INLINE void dma_wait(dma_ticket ticket) {
    if (ticket == __dma_tickets.started) dma_wait_all();
}

CORALNPU_INLINE dma_ticket dma_start(const dma_descriptor *first) {
    dma_wait_all();
    CORALNPU_DMA_REGISTERS[CORALNPU_DMA_DESC_ADDR] = (uintptr_t)first;
    CORALNPU_DMA_REGISTERS[CORALNPU_DMA_CTRL] = ENABLE | START;
    return ++__dma_tickets.started;
}

#endif

// Fills in one descriptor, linked to the one after it in memory, and returns that one.
CORALNPU_INLINE dma_descriptor *dma_describe(dma_descriptor *at, uint32_t dst, uint32_t src, uint32_t len) {
    if (len > DMA_LONGEST) __builtin_debugtrap();
#if !__CORALNPU_ENGINES__
    // A length of 0 would run away, so such a descriptor copies a word to its own padding.
    if (len == 0) src = (uintptr_t)at, dst = (uintptr_t)(at + 1) - 4, len = 4;
    // The widest beat that never crosses a 16-byte word.
    len |= (uint32_t)__builtin_ctz(dst | src | len | 16) << 24;
#endif
    at->source = src;
    at->destination = dst;
    at->length = len;
    at->next = at + 1;
    return at + 1;
}

// The same for a block of rows: one descriptor if the rows are packed at both ends, and otherwise one a row.
CORALNPU_INLINE dma_descriptor *dma_describe_rows(dma_descriptor *at, uint32_t dst, uint32_t dst_stride, uint32_t src,
                                                  uint32_t src_stride, uint32_t row_bytes, uint32_t rows) {
    if (dst_stride == row_bytes && src_stride == row_bytes) return dma_describe(at, dst, src, row_bytes * rows);
    for (; rows; rows--, dst += dst_stride, src += src_stride) at = dma_describe(at, dst, src, row_bytes);
    return at;
}

// Ends the chain before `end`, which dma_describe returned, and starts it.
CORALNPU_INLINE dma_ticket dma_start_chain(dma_descriptor *first, dma_descriptor *end) {
    if (end == first) return __dma_tickets.started;
    end[-1].next = NULL;
    return dma_start(first);
}

#if __CORALNPU_ENGINES__

// Starts a copy and returns. It waits only if its descriptor, one of a ring, may still be in use.
CORALNPU_INLINE dma_ticket dma_memcpy(uint32_t dst, uint32_t src, uint32_t len) {
    dma_ticket started = __dma_tickets.started;
    if (started - __dma_tickets.seen_done >= CORALNPU_DMA_RING) dma_wait(started + 1 - CORALNPU_DMA_RING);
    dma_descriptor *descriptor = &__dma_ring[started % CORALNPU_DMA_RING];
    return dma_start_chain(descriptor, dma_describe(descriptor, dst, src, len));
}

#else

const dma_descriptor *__dma_describe_copy(uint32_t dst, uint32_t src, uint32_t len) __asm__("__dma_describe_copy");

CORALNPU_INLINE dma_ticket dma_memcpy(uint32_t dst, uint32_t src, uint32_t len) {
    if (len > DMA_LONGEST) __builtin_debugtrap();
    return dma_start(__dma_describe_copy(dst, src, len));
}

#endif

#define dma_memcpy(dst, src, len) dma_memcpy((uint32_t)(dst), (uint32_t)(src), len)
#define dma_describe(at, dst, src, len) dma_describe(at, (uint32_t)(dst), (uint32_t)(src), len)
#define dma_describe_rows(at, dst, dst_stride, src, src_stride, row_bytes, rows) \
    dma_describe_rows(at, (uint32_t)(dst), dst_stride, (uint32_t)(src), src_stride, row_bytes, rows)

// ---- The matrix engine: O[m][n] (int32) = A[m][k] x B[k][n] (int8), all in the DTCM.

#if __CORALNPU_ENGINES__

// For later starts; 16 each at reset.
CORALNPU_INLINE void matrix_shape(uint32_t m, uint32_t n, uint32_t k) {
    csr_write(KSCM_M, m);
    csr_write(KSCM_N, n);
    csr_write(KSCM_K, k);
}

// Bytes from row to row, for later starts; 0, as at reset, means packed.
CORALNPU_INLINE void matrix_strides(uint32_t stride_a, uint32_t stride_b, uint32_t stride_o) {
    csr_write(KSCM_STRIDE_A, stride_a);
    csr_write(KSCM_STRIDE_B, stride_b);
    csr_write(KSCM_STRIDE_O, stride_o);
}

// `flags` are any of MATRIX_ACCUMULATE, MATRIX_A_UNSIGNED and MATRIX_B_UNSIGNED.
CORALNPU_INLINE void matrix_start_with(uint32_t addr_a, uint32_t addr_b, uint32_t addr_o, uint32_t flags) {
    csr_write(KSCM_ADDR_A, addr_a);
    csr_write(KSCM_ADDR_B, addr_b);
    csr_write(KSCM_ADDR_O, addr_o);
    csr_write(KISA, START_BIT | flags);
}

CORALNPU_INLINE void matrix_start(uint32_t addr_a, uint32_t addr_b, uint32_t addr_o) {
    matrix_start_with(addr_a, addr_b, addr_o, 0);
}

// Returns at once if nothing is under way. If a start was dropped, it ends the run rather than wait for ever.
CORALNPU_INLINE void matrix_wait(void) {
    uint32_t status;
    while ((status = csr_read(MATRIX_STATUS)) & BUSY_BIT) {}
    if (status & ERROR_BIT) __builtin_debugtrap();
}

#else

#define CORALNPU_NOT_ON_THE_CHIP                                                                             \
    __attribute__((error("the chip has no matrix engine: multiply with vector instructions, or build with " \
                         "--machine coralnpu or coralnpu-highmem, which have the article's")))
CORALNPU_NOT_ON_THE_CHIP void matrix_shape(uint32_t m, uint32_t n, uint32_t k);
CORALNPU_NOT_ON_THE_CHIP void matrix_strides(uint32_t stride_a, uint32_t stride_b, uint32_t stride_o);
CORALNPU_NOT_ON_THE_CHIP void matrix_start_with(uint32_t addr_a, uint32_t addr_b, uint32_t addr_o, uint32_t flags);
CORALNPU_NOT_ON_THE_CHIP void matrix_start(uint32_t addr_a, uint32_t addr_b, uint32_t addr_o);
CORALNPU_NOT_ON_THE_CHIP void matrix_wait(void);

#endif

#define matrix_start(a, b, o) matrix_start((uint32_t)(a), (uint32_t)(b), (uint32_t)(o))
#define matrix_start_with(a, b, o, flags) matrix_start_with((uint32_t)(a), (uint32_t)(b), (uint32_t)(o), flags)

// ---- Interrupts, which the engines raise if dma.interrupt or matrix.interrupt is set.

#define INTERRUPT_HANDLER __attribute__((interrupt("machine")))

// Installs the handler. It runs only inside wait_for_interrupt, so the state that it shares needs no locks.
CORALNPU_INLINE void interrupts_install(void (*handler)(void)) {
    csr_write(mtvec, handler);
    csr_write(mie, 1 << 11);
}

// Sleeps until an interrupt is pending, then lets the handler run. One that came earlier is not missed.
CORALNPU_INLINE void wait_for_interrupt(void) {
    __asm__ volatile("wfi; csrsi mstatus, 8; csrci mstatus, 8" : : : "memory");
}

#endif
#endif
