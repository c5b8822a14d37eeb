// What activation functions need. Each reduces its argument by powers of two, and sums a short series.
#include <math.h>

#include "exact.h"
#include "runtime.h"

// A machine with the engines is no chip, and there the quicker way is exact too.
static float divide(float dividend, float divisor) {
    return __CORALNPU_ENGINES__ ? dividend / divisor : divide_exactly(dividend, divisor);
}

// ln 2 in two parts. The first has so few bits that its small multiples are exact.
#define LN2_HIGH 0.693359375f
#define LN2_LOW -2.12194440e-4f

static float power_of_two(int exponent) { return __builtin_bit_cast(float, (exponent + 127) << 23); }

// Returns f such that e^x = 2^exponent * (1 + f).
static float exp_fraction(float x, int *exponent) {
    *exponent = lroundf(x * 1.44269504f);
    float r = fmaf(-*exponent, LN2_LOW, fmaf(-*exponent, LN2_HIGH, x));
    float tail = 1 / 24.f + r * (1 / 120.f + r * (1 / 720.f + r * (1 / 5040.f + r * (1 / 40320.f))));
    return r + r * r * (1 / 2.f + r * (1 / 6.f + r * tail));
}

REPLACEABLE float expf(float x) {
    if (isnan(x)) return x;
    int exponent;
    float fraction = exp_fraction(fmaxf(fminf(x, 100), -110), &exponent);
    // In two steps, as the whole power of two may not be a normal float.
    return (1 + fraction) * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2);
}

REPLACEABLE float tanhf(float x) {
    if (isnan(x)) return x;
    int exponent;
    float fraction = exp_fraction(2 * fminf(fabsf(x), 10), &exponent), scale = power_of_two(exponent);
    float exp_minus_one = fmaf(fraction, scale, scale - 1);
    return copysignf(divide(exp_minus_one, exp_minus_one + 2), x);
}

REPLACEABLE float logf(float x) {
    if (!(x > 0) || isinf(x)) return x == 0 ? -INFINITY : x > 0 ? x : NAN;
    int scaled_by = x < 1 ? 24 : 0;  // makes a subnormal normal
    int32_t bits = __builtin_bit_cast(int32_t, x * power_of_two(scaled_by));
    int exponent = (bits - __builtin_bit_cast(int32_t, 0.70710678f)) >> 23;
    // x = 2^exponent * (1 + f), and ln(1 + f) = 2 atanh(s) = f - s f + 2 (s^3 / 3 + s^5 / 5 + ...).
    float f = __builtin_bit_cast(float, bits - exponent * (1 << 23)) - 1, s = divide(f, 2 + f), z = s * s;
    float series = z * (2 / 3.f + z * (2 / 5.f + z * (2 / 7.f + z * (2 / 9.f))));
    exponent -= scaled_by;
    return fmaf(exponent, LN2_HIGH, f + fmaf(s, series - f, exponent * LN2_LOW));
}
