// Doubles in software, rounded to nearest even, and the conversions that the float unit lacks.
// The ilp32 ABI passes a float or a double in integer registers, so these take and return its bits.
#include <stdbool.h>

#include "runtime.h"

#define SIGN (1ull << 63)
#define INFINITE (0x7FFull << 52)
#define NOT_A_NUMBER (0xFFFull << 51)
#define SHARED static __attribute__((noinline))

// A finite value is significand * 2^exponent. Unless it is 0, the significand's highest bit is bit 62.
typedef struct {
    uint64_t significand;
    int exponent;
} Number;

static bool is_nan(uint64_t bits) { return (bits & ~SIGN) > INFINITE; }
static bool is_infinite(uint64_t bits) { return (bits & ~SIGN) == INFINITE; }
static bool is_zero(uint64_t bits) { return !(bits & ~SIGN); }

SHARED Number unpack(uint64_t bits) {
    int field = bits >> 52 & 0x7FF;
    uint64_t significand = (bits & ((1ull << 52) - 1)) | (uint64_t)(field != 0) << 52;
    int shift = __builtin_clzll(significand | 1) - 1;
    return (Number){significand << shift, (field ? field : 1) - 1075 - shift};
}

// The lowest bit of the result says whether any bit was lost, which is all that rounding needs of them.
SHARED uint64_t shift_right_sticky(uint64_t value, int count) {
    if (count >= 64) return value != 0;
    uint64_t kept = value >> count;
    return kept | (kept << count != value);
}

// significand * 2^exponent in a format with `fraction_bits` and `bias`, without its sign.
SHARED uint64_t round_to(uint64_t significand, int exponent, int fraction_bits, int bias) {
    if (!significand) return 0;
    int zeros = __builtin_clzll(significand);
    int field = exponent + 63 - zeros + bias;
    if (field > 2 * bias) return (uint64_t)(2 * bias + 1) << fraction_bits;
    int subnormal_by = field < 1 ? 1 - field : 0;
    uint64_t guarded = shift_right_sticky(significand << zeros, 61 - fraction_bits + subnormal_by);
    uint64_t rounded = (guarded + 1 + (guarded >> 2 & 1)) >> 2;
    return ((uint64_t)(field + subnormal_by - 1) << fraction_bits) + rounded;
}

static uint64_t to_double(uint64_t sign, uint64_t significand, int exponent) {
    return (sign & SIGN) | round_to(significand, exponent, 52, 1023);
}

static uint32_t to_float(uint64_t sign, uint64_t significand, int exponent) {
    return (sign & SIGN) >> 32 | round_to(significand, exponent, 23, 127);
}

REPLACEABLE uint64_t __adddf3(uint64_t a, uint64_t b) {
    if ((a & ~SIGN) < (b & ~SIGN)) {
        uint64_t larger = b;
        b = a, a = larger;
    }
    if (is_nan(a) || (is_infinite(a) && (a ^ b) == SIGN)) return NOT_A_NUMBER;
    if (is_infinite(a)) return a;
    Number x = unpack(a), y = unpack(b);
    uint64_t aligned = shift_right_sticky(y.significand, x.exponent - y.exponent);
    uint64_t sum = (a ^ b) & SIGN ? x.significand - aligned : x.significand + aligned;
    return to_double(sum ? a : a & b, sum, x.exponent);
}

REPLACEABLE uint64_t __subdf3(uint64_t a, uint64_t b) { return __adddf3(a, b ^ SIGN); }

REPLACEABLE uint64_t __muldf3(uint64_t a, uint64_t b) {
    if (is_nan(a) || is_nan(b)) return NOT_A_NUMBER;
    if (is_infinite(a) || is_infinite(b)) return is_zero(a) || is_zero(b) ? NOT_A_NUMBER : ((a ^ b) & SIGN) | INFINITE;
    Number x = unpack(a), y = unpack(b);
    uint64_t x_high = x.significand >> 32, x_low = (uint32_t)x.significand;
    uint64_t y_high = y.significand >> 32, y_low = (uint32_t)y.significand;
    uint64_t low = x_low * y_low, middle = x_high * y_low + x_low * y_high + (low >> 32);
    bool inexact = (uint32_t)low || (uint32_t)middle;
    return to_double(a ^ b, (x_high * y_high + (middle >> 32)) | inexact, x.exponent + y.exponent + 64);
}

REPLACEABLE uint64_t __divdf3(uint64_t a, uint64_t b) {
    if (is_nan(a) || is_nan(b) || (is_infinite(a) && is_infinite(b)) || (is_zero(a) && is_zero(b))) return NOT_A_NUMBER;
    if (is_infinite(a) || is_zero(b)) return ((a ^ b) & SIGN) | INFINITE;
    if (is_infinite(b)) return (a ^ b) & SIGN;
    Number x = unpack(a), y = unpack(b);
    uint64_t quotient = 0, rest = x.significand;
    for (int step = 0; step < 58; step++, rest <<= 1) {
        quotient <<= 1;
        if (rest >= y.significand) rest -= y.significand, quotient |= 1;
    }
    return to_double(a ^ b, quotient | (rest != 0), x.exponent - y.exponent - 57);
}

SHARED int compare(uint64_t a, uint64_t b, int if_unordered) {
    if (is_nan(a) || is_nan(b)) return if_unordered;
    int64_t x = a & SIGN ? -(a & ~SIGN) : a, y = b & SIGN ? -(b & ~SIGN) : b;
    return (x > y) - (x < y);
}

REPLACEABLE int __eqdf2(uint64_t a, uint64_t b) { return compare(a, b, 1); }
REPLACEABLE int __nedf2(uint64_t a, uint64_t b) { return compare(a, b, 1); }
REPLACEABLE int __ltdf2(uint64_t a, uint64_t b) { return compare(a, b, 1); }
REPLACEABLE int __ledf2(uint64_t a, uint64_t b) { return compare(a, b, 1); }
REPLACEABLE int __gtdf2(uint64_t a, uint64_t b) { return compare(a, b, -1); }
REPLACEABLE int __gedf2(uint64_t a, uint64_t b) { return compare(a, b, -1); }
REPLACEABLE int __unorddf2(uint64_t a, uint64_t b) { return is_nan(a) || is_nan(b); }

REPLACEABLE uint64_t __extendsfdf2(uint32_t a) {
    uint64_t sign = (uint64_t)a << 32 & SIGN;
    int field = a >> 23 & 0xFF;
    uint32_t fraction = a & ((1 << 23) - 1);
    if (field == 0xFF) return fraction ? NOT_A_NUMBER : sign | INFINITE;
    return to_double(sign, fraction | (field != 0) << 23, (field ? field : 1) - 127 - 23);
}

// To a format of `width` bits.
SHARED uint32_t narrow(uint64_t a, int width, int fraction_bits) {
    Number x = unpack(a);
    int bias = (1 << (width - fraction_bits - 2)) - 1;
    uint32_t quiet = is_nan(a) << (fraction_bits - 1);
    return a >> 63 << (width - 1) | round_to(x.significand, x.exponent, fraction_bits, bias) | quiet;
}

REPLACEABLE uint32_t __truncdfsf2(uint64_t a) { return narrow(a, 32, 23); }
REPLACEABLE uint32_t __truncdfbf2(uint64_t a) { return narrow(a, 16, 7); }
REPLACEABLE uint32_t __truncsfbf2(uint32_t a) { return __truncdfbf2(__extendsfdf2(a)); }

REPLACEABLE uint64_t __floatundidf(uint64_t a) { return to_double(0, a, 0); }
REPLACEABLE uint64_t __floatdidf(int64_t a) { return to_double(a, a < 0 ? -(uint64_t)a : (uint64_t)a, 0); }
REPLACEABLE uint64_t __floatunsidf(uint32_t a) { return __floatundidf(a); }
REPLACEABLE uint64_t __floatsidf(int32_t a) { return __floatdidf(a); }
REPLACEABLE uint32_t __floatundisf(uint64_t a) { return to_float(0, a, 0); }
REPLACEABLE uint32_t __floatdisf(int64_t a) { return to_float(a, a < 0 ? -(uint64_t)a : (uint64_t)a, 0); }

// C leaves a value that is out of range undefined, so one function serves every width and sign.
REPLACEABLE uint64_t __fixdfdi(uint64_t a) {
    Number x = unpack(a);
    uint64_t whole = x.exponent > 0 ? x.significand << 1 : x.exponent > -64 ? x.significand >> -x.exponent : 0;
    return a & SIGN ? -whole : whole;
}

REPLACEABLE uint64_t __fixunsdfdi(uint64_t a) { return __fixdfdi(a); }
REPLACEABLE uint32_t __fixdfsi(uint64_t a) { return __fixdfdi(a); }
REPLACEABLE uint32_t __fixunsdfsi(uint64_t a) { return __fixdfdi(a); }
REPLACEABLE uint64_t __fixsfdi(uint32_t a) { return __fixdfdi(__extendsfdf2(a)); }
REPLACEABLE uint64_t __fixunssfdi(uint32_t a) { return __fixsfdi(a); }
