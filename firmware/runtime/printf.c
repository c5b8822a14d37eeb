// printf, kept small because it shares the ITCM with the program. It has every conversion but %a and %n.
#include <stdbool.h>
#include <stdio.h>

#include "runtime.h"

#define SMALL __attribute__((minsize))

// Text goes into `buffer`. When that is full it is sent to the host, or for snprintf the rest is only counted.
typedef struct {
    char *buffer;
    size_t size, used, total;
    bool to_host;
} Sink;

typedef struct {
    int width, precision;  // the precision is negative if there is none
    bool left, zeros, alternate;
    char sign, conversion;
} Format;

SMALL static void put(Sink *sink, char character) {
    if (sink->used == sink->size && sink->to_host) __host_write(sink->buffer, sink->used), sink->used = 0;
    if (sink->used < sink->size) sink->buffer[sink->used++] = character;
    sink->total++;
}

SMALL static void repeat(Sink *sink, char character, int count) {
    while (count-- > 0) put(sink, character);
}

// Writes what comes before `length` characters: padding, and the sign or "0x". Returns the padding that follows them.
SMALL static int begin_field(Sink *sink, const Format *format, char prefix, int length) {
    int padding = format->width - length - (format->sign != 0) - (prefix != 0);
    if (!format->left && !format->zeros) repeat(sink, ' ', padding);
    if (format->sign) put(sink, format->sign);
    if (prefix) put(sink, prefix);
    if (!format->left && format->zeros) repeat(sink, '0', padding);
    return format->left ? padding : 0;
}

SMALL static void put_text(Sink *sink, Format *format, const char *text, int length) {
    format->zeros = false;
    int padding = begin_field(sink, format, 0, length);
    while (length--) put(sink, *text++);
    repeat(sink, ' ', padding);
}

// Divides a number in 16-bit limbs, the lowest first, and returns the remainder.
SMALL static unsigned divide(uint16_t *limbs, int *count, unsigned divisor) {
    uint32_t rest = 0;
    for (int i = *count; i--; rest %= divisor) {
        rest = rest << 16 | limbs[i];
        limbs[i] = rest / divisor;
    }
    while (*count && !limbs[*count - 1]) --*count;
    return rest;
}

SMALL static void put_integer(Sink *sink, Format *format, uint64_t value) {
    char conversion = format->conversion, digits[22], prefix = 0;
    unsigned base = conversion == 'o' ? 8 : (conversion | 32) == 'x' ? 16 : 10;
    uint16_t limbs[4] = {value, value >> 16, value >> 32, value >> 48};
    int length = 0;
    for (int count = value ? 4 : 0; count;) {
        unsigned digit = divide(limbs, &count, base);
        digits[length++] = digit < 10 ? '0' + digit : conversion - 'x' + 'a' + digit - 10;
    }
    if (format->precision >= 0) format->zeros = false;
    int least = format->precision < 0 ? 1 : format->precision;
    if (format->alternate && base == 8 && least <= length) least = length + 1;
    if (format->alternate && base == 16 && value) format->sign = '0', prefix = conversion;
    int padding = begin_field(sink, format, prefix, least > length ? least : length);
    repeat(sink, '0', least - length);
    while (length) put(sink, digits[--length]);
    repeat(sink, ' ', padding);
}

// A double's exact value, as limbs of four decimal digits, the lowest first. None takes more than 773 digits.
typedef struct {
    uint16_t limbs[194];
    int count, point;  // `point` digits are after the decimal point
} Decimal;

SMALL static void multiply_add(Decimal *decimal, unsigned factor, unsigned carry) {
    for (int i = 0; i < decimal->count || carry; i++, carry /= 10000) {
        if (i == decimal->count) decimal->limbs[decimal->count++] = 0;
        carry += decimal->limbs[i] * factor;
        decimal->limbs[i] = carry % 10000;
    }
}

// The digit that is worth 10^place.
SMALL static unsigned digit_at(const Decimal *decimal, int place) {
    unsigned index = place + decimal->point;
    unsigned limb = index / 4 < (unsigned)decimal->count ? decimal->limbs[index / 4] : 0;
    for (index %= 4; index; index--) limb /= 10;
    return limb % 10;
}

SMALL static int highest_place(const Decimal *decimal) {
    int place = 4 * decimal->count - decimal->point;
    while (decimal->count && !digit_at(decimal, place)) place--;
    return place;
}

// Rounds to nearest even at `place`. The digits below it are left as they are.
SMALL static void round_at(Decimal *decimal, int place) {
    unsigned beyond = digit_at(decimal, place) & 1;
    for (int lower = -decimal->point; lower < place - 1; lower++) beyond |= digit_at(decimal, lower);
    if (digit_at(decimal, place - 1) + (beyond != 0) <= 5) return;
    unsigned index = place + decimal->point, carry = 1;
    for (unsigned i = index % 4; i; i--) carry *= 10;
    for (int i = index / 4; carry; i++, carry /= 10000) {
        if (i == decimal->count) decimal->limbs[decimal->count++] = 0;
        carry += decimal->limbs[i];
        decimal->limbs[i] = carry % 10000;
    }
}

SMALL __attribute__((noinline)) static void put_double(Sink *sink, Format *format, uint32_t high, uint32_t low) {
    char style = format->conversion | 32, upper = ~format->conversion & 32;
    int field = high >> 20 & 0x7FF, precision = format->precision < 0 ? 6 : format->precision;
    if (high >> 31) format->sign = '-';
    high &= 0xFFFFF;
    if (field == 0x7FF) return put_text(sink, format, &"infINFnanNAN"[(high | low ? 6 : 0) + (upper ? 3 : 0)], 3);

    Decimal decimal;
    decimal.count = decimal.point = 0;
    multiply_add(&decimal, 0, high | (field != 0) << 20);
    multiply_add(&decimal, 1 << 16, low >> 16);
    multiply_add(&decimal, 1 << 16, low & 0xFFFF);
    int exponent = decimal.count ? (field ? field : 1) - 1075 : 0;
    for (; exponent > 16; exponent -= 16) multiply_add(&decimal, 1 << 16, 0);
    for (; exponent < 0; exponent += 8, decimal.point += 8) multiply_add(&decimal, 100000000 >> 8, 0);
    multiply_add(&decimal, 1 << exponent, 0);

    if (style == 'g' && precision) precision--;
    round_at(&decimal, (style == 'f' ? 0 : highest_place(&decimal)) - precision);
    int highest = highest_place(&decimal), last = (style == 'f' ? 0 : highest) - precision;
    bool scientific = style == 'e' || (style == 'g' && (highest < -4 || highest > precision));
    int unit = scientific ? highest : 0, first = highest > unit ? highest : unit;
    while (style == 'g' && !format->alternate && last < unit && !digit_at(&decimal, last)) last++;
    bool has_point = last < unit || format->alternate;
    int power = unit < 0 ? -unit : unit;

    int padding = begin_field(sink, format, 0, first - last + 1 + has_point + (scientific ? 4 + (power > 99) : 0));
    for (int place = first; place >= last; place--) {
        put(sink, '0' + digit_at(&decimal, place));
        if (place == unit && has_point) put(sink, '.');
    }
    if (scientific) {
        put(sink, 'e' - upper);
        put_integer(sink, &(Format){.precision = 2, .sign = unit < 0 ? '-' : '+'}, power);
    }
    repeat(sink, ' ', padding);
}

SMALL static int read_count(const char **text, va_list *arguments) {
    if (**text == '*') return ++*text, va_arg(*arguments, int);
    int count = 0;
    while (**text >= '0' && **text <= '9') count = count * 10 + *(*text)++ - '0';
    return count;
}

// Converts one argument. `text` follows the %, and the result follows the conversion.
SMALL static const char *convert(Sink *sink, const char *text, va_list *arguments) {
    Format format = {.precision = -1};
    char positive = 0;
    for (;; text++) {
        if (*text == '-') format.left = true;
        else if (*text == '0') format.zeros = true;
        else if (*text == '#') format.alternate = true;
        else if (*text == '+' || *text == ' ') positive |= *text;  // ' ' | '+' is '+', which wins
        else break;
    }
    format.width = read_count(&text, arguments);
    if (format.width < 0) format.width = -format.width, format.left = true;
    if (*text == '.') text++, format.precision = read_count(&text, arguments);
    int longs = 0, unused_bits = 0;
    for (;; text++) {
        if (*text == 'l' || *text == 'j') longs += *text == 'j' ? 2 : 1;
        else if (*text == 'h') unused_bits = unused_bits ? 24 : 16;
        else if (*text != 'z' && *text != 't') break;
    }
    char conversion = format.conversion = *text;
    if (conversion == 'p') conversion = format.conversion = 'x', format.alternate = true;

    if (conversion == 'd' || conversion == 'i') {
        int64_t value = longs > 1 ? va_arg(*arguments, int64_t)
                                  : (int32_t)(va_arg(*arguments, uint32_t) << unused_bits) >> unused_bits;
        format.sign = value < 0 ? '-' : positive;
        put_integer(sink, &format, value < 0 ? -(uint64_t)value : (uint64_t)value);
    } else if (conversion == 'u' || conversion == 'o' || (conversion | 32) == 'x') {
        uint64_t value = longs > 1 ? va_arg(*arguments, uint64_t) : va_arg(*arguments, uint32_t) & ~0u >> unused_bits;
        put_integer(sink, &format, value);
    } else if ((conversion | 32) >= 'e' && (conversion | 32) <= 'g') {
        uint64_t bits = __builtin_bit_cast(uint64_t, va_arg(*arguments, double));
        format.sign = positive;
        put_double(sink, &format, bits >> 32, bits);
    } else if (conversion == 's') {
        const char *string = va_arg(*arguments, const char *);
        int length = 0;
        if (!string) string = "(null)";
        while (length != format.precision && string[length]) length++;
        put_text(sink, &format, string, length);
    } else if (conversion) {
        char character = conversion == 'c' ? va_arg(*arguments, int) : conversion;
        put_text(sink, &format, &character, 1);
    }
    return text + (conversion != 0);
}

SMALL static int print(Sink *sink, const char *text, va_list arguments) {
    while (*text) {
        if (*text == '%') text = convert(sink, text + 1, &arguments);
        else put(sink, *text++);
    }
    return sink->total;
}

REPLACEABLE SMALL int vprintf(const char *format, va_list arguments) {
    char buffer[64];
    Sink sink = {.buffer = buffer, .size = sizeof buffer, .to_host = true};
    int total = print(&sink, format, arguments);
    __host_write(buffer, sink.used);
    return total;
}

REPLACEABLE SMALL int vsnprintf(char *text, size_t size, const char *format, va_list arguments) {
    Sink sink = {.buffer = text, .size = size ? size - 1 : 0};
    int total = print(&sink, format, arguments);
    if (size) text[sink.used] = 0;
    return total;
}

REPLACEABLE SMALL int printf(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int total = vprintf(format, arguments);
    va_end(arguments);
    return total;
}

REPLACEABLE SMALL int snprintf(char *text, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int total = vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return total;
}

REPLACEABLE SMALL int sprintf(char *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int total = vsnprintf(text, SIZE_MAX, format, arguments);
    va_end(arguments);
    return total;
}
