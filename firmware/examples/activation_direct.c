// The loop reads DRAM directly, and waits for it at every 16 bytes. Compare activation_dma.c.
#include "activation_kernel.h"

int32_t sum_activations(const int8_t *x, int count, int zero_point) { return sum_kernel(x, count, zero_point); }
