// What thread-locals ask of their surroundings. There is one thread, which ends when the program does.
#include "../runtime/runtime.h"

int __cxa_atexit(void (*destroy)(void *), void *object, void *library);

REPLACEABLE int __cxa_thread_atexit(void (*destroy)(void *), void *object, void *library) {
    return __cxa_atexit(destroy, object, library);
}

// Code that is built with -fPIC finds its thread-locals through this. The ABI biases the offset.
REPLACEABLE void *__tls_get_addr(const size_t module_and_offset[2]) {
    enum { BIAS = 0x800 };
    char *thread;
    __asm__("mv %0, tp" : "=r"(thread));
    return thread + module_and_offset[1] + BIAS;
}
