"""The C runtime, against Python's own arithmetic and formatting."""

import math
import operator
import struct
from functools import cache

import numpy as np
import pytest
from hypothesis import example
from hypothesis import strategies as st

from coralsim import Buffer, Machine
from coralsim.check import check
from coralsim.testing import for_all

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("compiler")]

SOURCE = r"""
#include <coralnpu.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define MAP(name, In, Out, expression) \
    void name(const In *xs, const In *ys, Out *out, int count) { \
        for (int i = 0; i < count; i++) { In x = xs[i], y = ys[i]; out[i] = expression; } \
    }
MAP(add, double, double, x + y) MAP(sub, double, double, x - y)
MAP(mul, double, double, x * y) MAP(truediv, double, double, x / y)
MAP(lt, double, bool, x < y) MAP(le, double, bool, x <= y) MAP(eq, double, bool, x == y)
MAP(ne, double, bool, x != y) MAP(gt, double, bool, x > y) MAP(ge, double, bool, x >= y)
MAP(quotient, int64_t, int64_t, x / y) MAP(rest, int64_t, int64_t, x % y)
MAP(unsigned_quotient, uint64_t, uint64_t, x / y) MAP(unsigned_rest, uint64_t, uint64_t, x % y)
MAP(exponential, float, float, expf(x)) MAP(logarithm, float, float, logf(x)) MAP(tangent, float, float, tanhf(x))
MAP(rounded, float, float, floorf(x) + ceilf(x) + truncf(x) + rintf(x) + sqrtf(fabsf(x)))

typedef _Float16 float16_t;
typedef float float32_t;
typedef double float64_t;
#define CAST(from, to) MAP(from##_to_##to, from##_t, to##_t, x)
#define CASTS(a, b) CAST(a, b) CAST(b, a)
CASTS(float32, float64) CASTS(int32, float64) CASTS(uint32, float64) CASTS(int64, float64) CASTS(uint64, float64)
CASTS(int64, float32) CASTS(uint64, float32)
// This brings in ziglang's libraries, whose math functions then replace the small runtime's.
#ifdef HALVES
CASTS(float16, float32) CASTS(float16, float64)
#endif

int format_double(char *text, int size, const char *format, double *x) { return snprintf(text, size, format, *x); }
int format_long(char *text, int size, const char *format, int64_t *x) { return snprintf(text, size, format, *x); }
void move(char *bytes, int to, int from, int size) { memmove(bytes + to, bytes + from, size); }
void copy(char *to, const char *from, int size) { memcpy(to, from, size); }
void fill(char *bytes, int value, int size) { memset(bytes, value, size); }

void print_all(void) {
    int count = printf("%d|%5d|%-5d|%05d|%+d|%u|%#x|%#o|%hhd|%hu|%zu|%c|%3c|%s|%.2s|%*s|%p|%%|%.0d|%f|%E\n",
                       -1, 2, 3, -4, 5, -1u, 255, 8, 200, 70000, sizeof(int), 'a', 'b', "text", "text", -4, "x",
                       (void *)16, 0, -INFINITY, NAN);
    printf("%d\n", count);
    char word[8] = "plain", line[16];
    __asm__("" : : "r"(word) : "memory");
    sprintf(line + sprintf(line, "%s", word), "%d", 2);
    printf("%s\n", line);
}

// More copies than the ring has descriptors, and no wait between them.
void copy_bytewise(char *to, const char *from, int size) {
    for (int i = 0; i < size; i++) dma_memcpy(to + i, from + i, 1);
    dma_wait_all();
}

static char near[4096] DTCM_DATA;

int wait_for_the_first(const char *far) {
    dma_ticket first = dma_memcpy(near, far, 16), second = dma_memcpy(near + 16, far + 16, 4000);
    dma_wait(first);
    int seen = near[15] + 1000 * dma_done(second);
    dma_wait_all();
    return seen;
}

void wait_for_nothing(void) { dma_wait(0), dma_wait_all(), matrix_wait(); }
void copy_from_nowhere(void) { dma_wait(dma_memcpy(near, 0x10000000, 4)); }
void multiply_in_dram(void *far) { matrix_start(far, near, near), matrix_wait(); }
"""


@cache
def loaded(halves):
    machine = Machine("coralnpu-highmem", {"dma.queue_depth": 100, "dram.latency": 100})
    machine.load("#define HALVES\n" * halves + SOURCE)
    check(machine)
    return machine


def call(function, *arguments):
    result = loaded(halves="float16" in function).call(function, *arguments)
    assert result.ok, result.diagnostics
    return result


def mapped(function, xs, dtype, ys=None):
    out = np.zeros(len(xs), dtype)
    call(function, xs, xs if ys is None else ys, out, len(xs))
    return out


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


def double_pairs():
    generator = np.random.default_rng(1)
    edges = [0, 5e-324, 1.5e-323, 2.2250738585072014e-308, 0.5, 1, 1 + 2**-52, 2**-53, 3, 1.7976931348623157e308]
    edges = np.array([*edges, np.inf, np.nan])
    xs, ys = (each.ravel() for each in np.meshgrid([*edges, *-edges], [*edges, *-edges]))
    anything = generator.integers(0, 2**64, (2, 200), np.uint64).view(np.float64)
    close = generator.normal(size=(2, 300)) * 2.0 ** generator.integers(-30, 30, (2, 300))
    tiny = generator.normal(size=(2, 100)) * [[1e-310], [1]]
    return np.concatenate([[xs, ys], anything, close, tiny], axis=1)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "lt", "le", "eq", "ne", "gt", "ge"])
def test_doubles_follow_ieee(name):
    xs, ys = double_pairs()
    with np.errstate(all="ignore"):
        expected = getattr(operator, name)(xs, ys)
    assert_same(mapped(name, xs, expected.dtype, ys), expected)


def integers(dtype, seed):
    generator, limits = np.random.default_rng(seed), np.iinfo(dtype)
    values = generator.integers(limits.min, limits.max, 200, dtype) >> generator.integers(0, limits.bits, 200, dtype)
    return np.append(values, np.array([limits.min, limits.max, 0, 1], dtype))


@pytest.mark.parametrize("integer", ["int32", "uint32", "int64", "uint64"])
def test_conversions_between_integers_and_floats(integer):
    for floating in ["float64", "float32"] if "64" in integer else ["float64"]:
        values = integers(integer, 2)
        assert_same(mapped(f"{integer}_to_{floating}", values, floating), values.astype(floating))
        fractions = values.astype(floating) * np.array(0.99, floating)
        assert mapped(f"{floating}_to_{integer}", fractions, integer).tolist() == [int(each) for each in fractions]


@pytest.mark.parametrize(("wide", "narrow"), [("float64", "float32"), ("float64", "float16"), ("float32", "float16")])
def test_conversions_between_floats(wide, narrow):
    with np.errstate(all="ignore"):
        values = np.append(np.unique(double_pairs()[0]), [-0.0, *np.geomspace(1e-46, 1e-3, 200)]).astype(wide)
        rounded = values.astype(narrow)
    assert_same(mapped(f"{wide}_to_{narrow}", values, narrow), rounded)
    assert_same(mapped(f"{narrow}_to_{wide}", rounded, wide), rounded.astype(wide))


@pytest.mark.parametrize(("prefix", "dtype"), [("", np.int64), ("unsigned_", np.uint64)])
def test_64_bit_division(prefix, dtype):
    xs, ys = integers(dtype, 3), integers(dtype, 4)[::-1].copy()
    ys[(ys == 0) | (ys == -1)] = 7
    rests = np.fmod(xs, ys)
    assert (mapped(f"{prefix}rest", xs, dtype, ys) == rests).all()
    assert (mapped(f"{prefix}quotient", xs, dtype, ys) == (xs - rests) // ys).all()


@pytest.mark.parametrize(("name", "reference"), [("exponential", np.exp), ("logarithm", np.log), ("tangent", np.tanh)])
def test_math_is_within_three_units_in_the_last_place(name, reference):
    spread = [np.linspace(-110, 100, 500), np.linspace(-2, 2, 500), np.geomspace(1e-45, 3e38, 300)]
    xs = np.concatenate([*spread, [0, np.inf, -np.inf, np.nan]]).astype(np.float32)
    with np.errstate(all="ignore"):
        expected = reference(xs.astype(np.float64)).astype(np.float32)
    actual, finite = mapped(name, xs, np.float32), np.isfinite(expected)
    np.testing.assert_array_max_ulp(actual[finite], expected[finite], 3)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])


def test_rounding_functions():
    xs = np.arange(-3, 3, 0.25, np.float32)
    expected = np.floor(xs) + np.ceil(xs) + np.trunc(xs) + np.rint(xs) + np.sqrt(np.abs(xs))
    assert_same(mapped("rounded", xs, np.float32), expected)


def formatted(function, format, value, size=400):
    text = bytearray(size)
    length = call(function, text, size, format.encode() + b"\0", value).value
    return text.partition(b"\0")[0].decode(), length


FLAGS = st.builds("{}{}".format, st.text("-+ 0#", max_size=3), st.sampled_from(["", "1", "12", "30"]))
PRECISIONS = st.sampled_from(["", ".0", ".1", ".2", ".17", ".40"])
TIES = st.builds(math.ldexp, st.integers(-10_000, 10_000), st.integers(-8, 0))


@for_all(FLAGS, PRECISIONS, st.sampled_from("feEgG"), st.floats(allow_nan=False, allow_infinity=False, width=32) | TIES)
@example("", ".2", "g", 99.5)
@example("", ".3", "f", 0.9996)
@example("", ".0", "f", 0.5)
@example("", ".40", "e", 2.2250738585072009e-308)
@example("", "", "f", 1.7976931348623157e308)
def test_printf_of_doubles_is_exact(flags, precision, conversion, value):
    format = f"%{flags}{precision}{conversion}"
    assert formatted("format_double", format, struct.pack("<d", value)) == (format % value, len(format % value))


@for_all(FLAGS, st.sampled_from("dxX"), st.integers(-(2**63), 2**63 - 1).filter(bool))
def test_printf_of_integers(flags, conversion, value):
    # Python gives hexadecimal a sign, and C does not.
    if conversion != "d":
        flags, value = flags.replace("+", "").replace(" ", ""), value % 2**64
    packed = (value % 2**64).to_bytes(8, "little")
    assert formatted("format_long", f"%{flags}ll{conversion}", packed)[0] == f"%{flags}{conversion}" % value


def test_snprintf_cuts_its_text_and_counts_all_of_it():
    assert formatted("format_long", "%lld", np.array([123456789], np.int64), size=5) == ("1234", 9)


def test_printf_reaches_the_host():
    line = "-1|    2|3    |-0004|+5|4294967295|0xff|010|-56|4464|4|a|  b|text|te|x   |0x10|%||-inf|NAN\n"
    assert call("print_all").output == f"{line}{len(line)}\nplain2\n"


@for_all(st.integers(0, 200), st.integers(0, 200), st.integers(0, 300), examples=25)
def test_the_memory_functions(to, source, size):
    data = np.random.default_rng(size).integers(0, 256, 500, np.uint8)
    expected = data.copy()
    expected[to : to + size] = data[source : source + size]
    call("move", data, to, source, size)
    assert (data == expected).all()
    call("fill", data, to, size)
    assert (data[:size] == to).all() and (data[size:] == expected[size:]).all()
    call("copy", data, expected, size)
    assert (data == expected).all()


def test_dma_memcpy_never_reuses_a_descriptor_that_is_in_use():
    source = np.arange(70, dtype=np.uint8)
    for _ in range(2):
        out = np.zeros(70, np.uint8)
        call("copy_bytewise", out, Buffer(source, "dram"), 70)
        assert (out == source).all()


def test_waiting_for_one_transfer_leaves_the_next_running():
    for value in (7, 9):
        assert call("wait_for_the_first", Buffer(np.full(4096, value, np.int8), "dram")).value == value


def test_waiting_for_nothing_returns():
    assert call("wait_for_nothing").cycles < 100


def test_a_failed_start_ends_the_run_with_its_reason():
    for function, engine in (("copy_from_nowhere", "DMA"), ("multiply_in_dram", "matrix engine")):
        result = loaded(halves="float16" in function).call(function, Buffer(bytes(256), "dram"))
        assert result.status == "fault" and f"a start of the {engine} came to nothing" in result.reason
        line = int(result.diagnostics[-1].source.rpartition(":")[2])
        assert function in SOURCE.split("\n")[line - 1]
