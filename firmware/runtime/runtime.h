#include <stddef.h>
#include <stdint.h>

// A program's own definition of the same name wins.
#define REPLACEABLE __attribute__((weak))
// In .data even if it starts as zero, so that start-up code spends no cycles on it.
#define NOT_CLEARED(name) __attribute__((section(".data." #name)))

void __host_write(const char *text, size_t size);
