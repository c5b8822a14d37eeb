// Talking to the host through HTIF.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

enum { WRITE = 64, STANDARD_OUTPUT = 1 };

REPLACEABLE volatile uint64_t tohost NOT_CLEARED(tohost), fromhost NOT_CLEARED(fromhost);
static volatile uint64_t request[8] NOT_CLEARED(request);

void __host_write(const char *text, size_t size) {
    request[0] = WRITE;
    request[1] = STANDARD_OUTPUT;
    request[2] = (uintptr_t)text;
    request[3] = size;
    __asm__ volatile("" : : : "memory");
    *(volatile uint32_t *)&tohost = (uintptr_t)request;
    while (!*(volatile uint32_t *)&fromhost) {}
    fromhost = 0;
}

REPLACEABLE int putchar(int character) {
    char byte = character;
    __host_write(&byte, 1);
    return (unsigned char)byte;
}

REPLACEABLE int puts(const char *text) {
    __host_write(text, strlen(text));
    return putchar('\n');
}

REPLACEABLE void abort(void) {
    for (;;) __builtin_debugtrap();
}
