// The part of dma_memcpy and the waits that is not inline.
#include <coralnpu.h>

#include "runtime.h"

__typeof__(__dma_tickets) __dma_tickets NOT_CLEARED(__dma_tickets);
dma_descriptor __dma_ring[CORALNPU_DMA_RING] NOT_CLEARED(__dma_ring);

#if !__CORALNPU_ENGINES__
// Every beat costs the same, so a ragged head and tail get descriptors of their own, and leave the body wide beats.
// The halves of the ring take turns, as the last copy may still be running.
const dma_descriptor *__dma_describe_copy(uint32_t dst, uint32_t src, uint32_t len) {
    dma_descriptor *first = &__dma_ring[__dma_tickets.started % 2 * CORALNPU_DMA_RING / 2], *end = first;
    uint32_t beat = 1 << __builtin_ctz((dst ^ src) | 16), head = -dst % beat;
    if (len >= head + beat) {
        uint32_t body = (len - head) & -beat;
        if (head) end = dma_describe(end, dst, src, head);
        end = dma_describe(end, dst + head, src + head, body);
        dst += head + body, src += head + body, len -= head + body;
    }
    if (len || end == first) end = dma_describe(end, dst, src, len);
    end[-1].next = NULL;
    return first;
}
#endif
