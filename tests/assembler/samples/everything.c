/* Gives a compiler reason to use jump tables, constant pools, strings, small data, TLS and vectors. */
#include <stdint.h>

static const char *const names[] = {"zero", "one\n", "tab\t\"quoted\"", "\xff\x01"};
int32_t samples[64], counter = 3, x1;
static int16_t taps[16] = {1, -2, 3};
__attribute__((section(".extdata"))) int8_t far_away[64] = {1};
__attribute__((weak)) extern int optional;
__thread int mine = 5, zeroed;
float scale = 0.1f;
struct { char tag; long long wide; double real; } record = {'a', -5, 2.5};

__attribute__((noinline)) int f1(int kind, int value) {
    switch (kind) {
    case 0: return value + counter;
    case 1: return value * x1;
    case 2: return names[value & 3][0];
    case 3: return value / counter;
    case 4: return taps[value & 15]++;
    case 5: return &optional ? optional : mine + zeroed++;
    case 6: return (int)(scale * 3.14159f * (float)value);
    default: return __builtin_popcount(value) ^ 0x12345678;
    }
}
int another_name(int, int) __attribute__((alias("f1")));

void accumulate(int count) {
    for (int index = 0; index < count; index++) samples[index] += far_away[index] * 3 + index;
}

int main(void) {
    int (*volatile call)(int, int) = another_name;
    accumulate(counter);
    __asm__ volatile("1: nop # a comment\n\tbnez %0, 1b" ::"r"(0));
    return call(0, -3) + record.tag - 'a';
}
