// The generator that the C standard gives as its example.
#include <stdlib.h>

#include "runtime.h"

static uint32_t state = 1;

REPLACEABLE void srand(unsigned seed) { state = seed; }

REPLACEABLE int rand(void) {
    state = state * 1103515245 + 12345;
    return state >> 16 & RAND_MAX;
}
