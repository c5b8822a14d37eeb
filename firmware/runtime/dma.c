// What dma_memcpy and the waits remember.
#include <coralnpu.h>

#include "runtime.h"

__typeof__(__dma_tickets) __dma_tickets NOT_CLEARED(__dma_tickets);
dma_descriptor __dma_ring[CORALNPU_DMA_RING] NOT_CLEARED(__dma_ring);
