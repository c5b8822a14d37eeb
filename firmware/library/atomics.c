// The core has no atomic instructions, and only an interrupt can come between two of its own.
#include <stdbool.h>

#include "../runtime/runtime.h"

enum { INTERRUPTS = 8 };

static inline uint32_t mask_interrupts(void) {
    uint32_t status;
    __asm__ volatile("csrrci %0, mstatus, %1" : "=r"(status) : "i"(INTERRUPTS) : "memory");
    return status & INTERRUPTS;
}

static inline void restore_interrupts(uint32_t enabled) {
    __asm__ volatile("csrs mstatus, %0" : : "r"(enabled) : "memory");
}

// Reads `*place` into `old`, and stores `value` there if `condition` holds.
#define UPDATE_IF(condition, value)       \
    uint32_t enabled = mask_interrupts(); \
    __auto_type old = *place;             \
    if (condition) *place = value;        \
    restore_interrupts(enabled);

// Compilers keep these names for themselves, so each is given to the assembler alone.
#define FUNCTION(Result, name, ...)               \
    Result name(__VA_ARGS__) __asm__("__" #name); \
    REPLACEABLE Result name(__VA_ARGS__)

#define UPDATE(T, name, value, result) \
    FUNCTION(T, name, volatile T *place, T given) { UPDATE_IF(true, value) return result; }

// The __sync functions are gcc's older spelling.
#define OPERATION(T, size, name, value)                    \
    UPDATE(T, atomic_fetch_##name##_##size, value, old)    \
    UPDATE(T, atomic_##name##_fetch_##size, value, value)  \
    UPDATE(T, sync_fetch_and_##name##_##size, value, old)  \
    UPDATE(T, sync_##name##_and_fetch_##size, value, value)

#define ATOMICS(T, size)                                                                        \
    UPDATE(T, atomic_store_##size, given, old)                                                  \
    UPDATE(T, atomic_exchange_##size, given, old)                                               \
    UPDATE(T, sync_lock_test_and_set_##size, given, old)                                        \
    OPERATION(T, size, add, old + given)                                                        \
    OPERATION(T, size, sub, old - given)                                                        \
    OPERATION(T, size, and, old & given)                                                        \
    OPERATION(T, size, or, old | given)                                                         \
    OPERATION(T, size, xor, old ^ given)                                                        \
    OPERATION(T, size, nand, ~(old & given))                                                    \
    FUNCTION(T, atomic_load_##size, volatile T *place) { UPDATE_IF(false, 0) return old; }      \
    FUNCTION(bool, atomic_compare_exchange_##size, volatile T *place, T *expected, T given) {   \
        UPDATE_IF(old == *expected, given)                                                      \
        return old == *expected || (*expected = old, false);                                    \
    }                                                                                           \
    FUNCTION(T, sync_val_compare_and_swap_##size, volatile T *place, T expected, T given) {     \
        UPDATE_IF(old == expected, given)                                                       \
        return old;                                                                             \
    }                                                                                           \
    FUNCTION(bool, sync_bool_compare_and_swap_##size, volatile T *place, T expected, T given) { \
        UPDATE_IF(old == expected, given)                                                       \
        return old == expected;                                                                 \
    }

ATOMICS(uint8_t, 1)
ATOMICS(uint16_t, 2)
ATOMICS(uint32_t, 4)
ATOMICS(uint64_t, 8)

// The forms for an object of any size. clang also calls them for every plain use of an _Atomic variable.

// A word at a time where it can, since a device's register takes nothing narrower.
static void copy(size_t size, volatile void *to, const volatile void *from) {
    if ((size | (uintptr_t)to | (uintptr_t)from) % 4 == 0) {
        for (size_t at = 0; at < size / 4; at++) ((volatile uint32_t *)to)[at] = ((const volatile uint32_t *)from)[at];
    } else {
        for (size_t at = 0; at < size; at++) ((volatile char *)to)[at] = ((const volatile char *)from)[at];
    }
}

FUNCTION(void, atomic_load, size_t size, volatile void *place, void *result) {
    uint32_t enabled = mask_interrupts();
    copy(size, result, place);
    restore_interrupts(enabled);
}

FUNCTION(void, atomic_store, size_t size, volatile void *place, void *given) {
    uint32_t enabled = mask_interrupts();
    copy(size, place, given);
    restore_interrupts(enabled);
}

// Byte by byte, as `given` and `result` may be one object.
FUNCTION(void, atomic_exchange, size_t size, volatile char *place, char *given, char *result) {
    uint32_t enabled = mask_interrupts();
    for (size_t at = 0; at < size; at++) {
        char old = place[at];
        place[at] = given[at];
        result[at] = old;
    }
    restore_interrupts(enabled);
}

FUNCTION(bool, atomic_compare_exchange, size_t size, volatile char *place, char *expected, char *given) {
    uint32_t enabled = mask_interrupts();
    size_t equal = 0;
    while (equal < size && place[equal] == expected[equal]) equal++;
    if (equal == size) {
        copy(size, place, given);
    } else {
        copy(size, expected, place);
    }
    restore_interrupts(enabled);
    return equal == size;
}

// None takes a lock, so each is safe in an interrupt handler.
FUNCTION(bool, atomic_is_lock_free, size_t size, const volatile void *place) { return true; }

// gcc calls this after an atomic operation on a float.
FUNCTION(void, atomic_feraiseexcept, int flags) { __asm__ volatile("csrs fflags, %0" : : "r"(flags)); }
