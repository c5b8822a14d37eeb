// Compilers call the mem* functions by themselves, for loops and for copies of structures.
#include <riscv_vector.h>
#include <string.h>

#include "runtime.h"

static inline void copy_up(uint8_t *to, const uint8_t *from, size_t size) {
    for (size_t vl; size; size -= vl, to += vl, from += vl) {
        vl = __riscv_vsetvl_e8m8(size);
        __riscv_vse8(to, __riscv_vle8_v_u8m8(from, vl), vl);
    }
}

REPLACEABLE void *memcpy(void *destination, const void *source, size_t size) {
    copy_up(destination, source, size);
    return destination;
}

REPLACEABLE void *memmove(void *destination, const void *source, size_t size) {
    if ((uintptr_t)destination - (uintptr_t)source >= size) {
        copy_up(destination, source, size);
        return destination;
    }
    while (size) {
        size_t vl = __riscv_vsetvl_e8m8(size);
        size -= vl;
        __riscv_vse8((uint8_t *)destination + size, __riscv_vle8_v_u8m8((const uint8_t *)source + size, vl), vl);
    }
    return destination;
}

REPLACEABLE void *memset(void *destination, int value, size_t size) {
    vuint8m8_t values = __riscv_vmv_v_x_u8m8(value, __riscv_vsetvlmax_e8m8());
    uint8_t *to = destination;
    for (size_t vl; size; size -= vl, to += vl) {
        vl = __riscv_vsetvl_e8m8(size);
        __riscv_vse8(to, values, vl);
    }
    return destination;
}

REPLACEABLE int memcmp(const void *left, const void *right, size_t size) {
    for (const uint8_t *l = left, *r = right; size; size--, l++, r++)
        if (*l != *r) return *l - *r;
    return 0;
}

REPLACEABLE size_t strlen(const char *text) {
    size_t length = 0;
    while (text[length]) length++;
    return length;
}

REPLACEABLE int strcmp(const char *left, const char *right) {
    while (*left && *left == *right) left++, right++;
    return (uint8_t)*left - (uint8_t)*right;
}

REPLACEABLE char *strcpy(char *destination, const char *source) {
    return memcpy(destination, source, strlen(source) + 1);
}

// What clang makes of sprintf(destination, "%s", source).
REPLACEABLE char *stpcpy(char *destination, const char *source) { return strcpy(destination, source) + strlen(source); }
