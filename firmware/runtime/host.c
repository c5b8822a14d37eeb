// Talking to the host through HTIF.
#include "runtime.h"

REPLACEABLE volatile uint64_t tohost NOT_CLEARED(tohost), fromhost NOT_CLEARED(fromhost);
static volatile uint64_t request[8] NOT_CLEARED(request);

static inline void send_request(void) {
    __asm__ volatile("" : : : "memory");
    *(volatile uint32_t *)&tohost = (uintptr_t)request;
    while (!*(volatile uint32_t *)&fromhost) {}
    fromhost = 0;
}

void __host_write(const char *text, size_t size) {
    request[0] = HOST_WRITE;
    request[1] = STANDARD_OUTPUT;
    request[2] = (uintptr_t)text;
    request[3] = size;
    send_request();
}

long __host_call(long call, long first, long second, long third, long fourth) {
    request[0] = call, request[1] = first, request[2] = second, request[3] = third, request[4] = fourth;
    send_request();
    __asm__ volatile("" : : : "memory");
    return request[0];
}

// The library of a gcc has its own, which keep in step with its printf's buffer.
#ifdef __clang__
REPLACEABLE int putchar(int character) {
    char byte = character;
    __host_write(&byte, 1);
    return (unsigned char)byte;
}

REPLACEABLE int puts(const char *text) {
    __host_write(text, __builtin_strlen(text));
    return putchar('\n');
}
#endif

REPLACEABLE void abort(void) {
    for (;;) __builtin_debugtrap();
}
