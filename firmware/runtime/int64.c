// The 64-bit operations that compilers leave to a library.
#include "runtime.h"

static uint64_t divide(uint64_t dividend, uint64_t divisor, uint64_t *remainder) {
    // Division by zero gives what the 32-bit instructions give.
    uint64_t quotient = divisor ? 0 : UINT64_MAX;
    if (divisor && !((dividend | divisor) >> 32)) {
        *remainder = (uint32_t)dividend % (uint32_t)divisor;
        return (uint32_t)dividend / (uint32_t)divisor;
    }
    if (divisor && divisor <= dividend) {
        int steps = __builtin_clzll(divisor) - __builtin_clzll(dividend);
        for (divisor <<= steps; steps >= 0; steps--, divisor >>= 1) {
            quotient <<= 1;
            if (dividend >= divisor) dividend -= divisor, quotient |= 1;
        }
    }
    *remainder = dividend;
    return quotient;
}

static uint64_t magnitude(int64_t value) { return value < 0 ? -(uint64_t)value : (uint64_t)value; }

REPLACEABLE uint64_t __udivdi3(uint64_t dividend, uint64_t divisor) {
    uint64_t remainder;
    return divide(dividend, divisor, &remainder);
}

REPLACEABLE uint64_t __umoddi3(uint64_t dividend, uint64_t divisor) {
    uint64_t remainder;
    divide(dividend, divisor, &remainder);
    return remainder;
}

REPLACEABLE int64_t __divdi3(int64_t dividend, int64_t divisor) {
    uint64_t quotient = __udivdi3(magnitude(dividend), magnitude(divisor));
    return divisor && (dividend ^ divisor) < 0 ? -quotient : quotient;
}

REPLACEABLE int64_t __moddi3(int64_t dividend, int64_t divisor) {
    uint64_t remainder = __umoddi3(magnitude(dividend), magnitude(divisor));
    return dividend < 0 ? -remainder : remainder;
}

// Called only by code that is optimised for size. This file is not, so the shifts are instructions here.
REPLACEABLE uint64_t __ashldi3(uint64_t value, int count) { return value << count; }
REPLACEABLE uint64_t __lshrdi3(uint64_t value, int count) { return value >> count; }
REPLACEABLE int64_t __ashrdi3(int64_t value, int count) { return value >> count; }
