#include <stddef.h>
#include <stdint.h>

// A program's own definition of the same name wins.
#define REPLACEABLE __attribute__((__weak__))
// In .data even if it starts as zero, so that start-up code spends no cycles on it.
#define NOT_CLEARED(name) __attribute__((section(".data." #name)))

enum { HOST_OPEN = 56, HOST_CLOSE = 57, HOST_SEEK = 62, HOST_READ = 63, HOST_WRITE = 64, STANDARD_OUTPUT = 1 };

void __host_write(const char *text, size_t size);
// A failure is minus the number that Linux has for it.
long __host_call(long call, long first, long second, long third, long fourth);
