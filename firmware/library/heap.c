// The room between the linker script's __heap_start__ and __heap_end__, handed out from the bottom up.
#include "../runtime/runtime.h"

extern char __heap_start__[], __heap_end__[];

// Machine.call reads and writes this by name, to keep its arrays and the heap apart.
struct { size_t used, withheld; } __heap;

REPLACEABLE void *sbrk(intptr_t more) {
    size_t size = (uintptr_t)__heap_end__ - (uintptr_t)__heap_start__ - __heap.withheld;
    if (__heap.used + more > size) return (void *)-1;
    __heap.used += more;
    return __heap_start__ + __heap.used - more;
}

// newlib's name.
REPLACEABLE void *_sbrk(intptr_t more) { return sbrk(more); }
