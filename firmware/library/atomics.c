// The core has no atomic instructions, and only an interrupt can come between two of its own.
#include <stdbool.h>

#include "../runtime/runtime.h"

enum { INTERRUPTS = 8 };

// The body of a function that returns the old value of `*place`, and stores `value` there if `condition` holds.
#define UPDATE_IF(condition, value)                                                          \
    uint32_t status;                                                                         \
    __asm__ volatile("csrrci %0, mstatus, %1" : "=r"(status) : "i"(INTERRUPTS) : "memory"); \
    __auto_type old = *place;                                                                \
    if (condition) *place = value;                                                           \
    __asm__ volatile("csrs mstatus, %0" : : "r"(status & INTERRUPTS) : "memory");

// Compilers keep these names for themselves, so each is given to the assembler alone.
#define FUNCTION(Result, name, ...)                    \
    Result name(__VA_ARGS__) __asm__("__atomic_" #name); \
    REPLACEABLE Result name(__VA_ARGS__)

#define FETCH(T, name, value) FUNCTION(T, name, volatile T *place, T given) { UPDATE_IF(true, value) return old; }

#define ATOMICS(T, size)                                                                \
    FETCH(T, store_##size, given)                                                       \
    FETCH(T, exchange_##size, given)                                                    \
    FETCH(T, fetch_add_##size, old + given)                                             \
    FETCH(T, fetch_sub_##size, old - given)                                             \
    FETCH(T, fetch_and_##size, old & given)                                             \
    FETCH(T, fetch_or_##size, old | given)                                              \
    FETCH(T, fetch_xor_##size, old ^ given)                                             \
    FETCH(T, fetch_nand_##size, ~(old & given))                                         \
    FUNCTION(T, load_##size, volatile T *place) { UPDATE_IF(false, 0) return old; }     \
    FUNCTION(bool, compare_exchange_##size, volatile T *place, T *expected, T given) { \
        UPDATE_IF(old == *expected, given)                                              \
        return old == *expected || (*expected = old, false);                            \
    }

ATOMICS(uint8_t, 1)
ATOMICS(uint16_t, 2)
ATOMICS(uint32_t, 4)
ATOMICS(uint64_t, 8)
