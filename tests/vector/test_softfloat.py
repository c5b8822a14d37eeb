import itertools
import math
import random
from fractions import Fraction

import numpy as np
import pytest

from coralsim.core import softfloat
from tests.vector import exact
from tests.vector.exact import (
    DIVIDE_BY_ZERO,
    INEXACT,
    INFINITY,
    INVALID,
    MODES,
    NAN,
    ONE,
    SIGN,
    SIGNALING_NAN,
    value_of,
)
from tests.vector.programs import elements, run


def split(result):
    return result & 0xFFFFFFFF, result >> softfloat.FLAGS_SHIFT


def pairs(mode, count=300):
    generator = random.Random(mode)
    drawn = [(exact.random_finite(generator), exact.random_finite(generator)) for _ in range(count)]
    cancelling = [(a, a ^ SIGN ^ generator.getrandbits(generator.randrange(1, 23))) for a, _ in drawn[: count // 4]]
    return [*itertools.product(exact.FINITE_EDGES[::2], exact.FINITE_EDGES[mode % 2 :: 3]), *drawn, *cancelling]


def as_float(bits):
    return np.array(bits, np.uint32).view(np.float32)


@pytest.mark.parametrize(
    ("ours", "numpys"),
    [
        (softfloat.add, np.add),
        (softfloat.subtract, np.subtract),
        (softfloat.multiply, np.multiply),
        (softfloat.divide, np.divide),
        (lambda a, _, mode: softfloat.square_root(a, mode), lambda a, _: np.sqrt(a)),
    ],
)
def test_nearest_even_equals_numpy(ours, numpys):
    left, right = zip(*itertools.product(exact.EDGES, repeat=2), *pairs(0, 4000), strict=True)
    with np.errstate(all="ignore"):
        reference = numpys(as_float(left), as_float(right))
    expected = np.where(np.isnan(reference), NAN, reference.view(np.uint32)).tolist()
    assert [split(ours(a, b, 0))[0] for a, b in zip(left, right, strict=True)] == expected


@pytest.mark.parametrize("mode", MODES)
def test_arithmetic_and_flags_are_exact(mode):
    for a, b in pairs(mode):
        x, y = value_of(a), value_of(b)
        assert split(softfloat.add(a, b, mode)) == exact.rounded_sum(x, a & SIGN, y, b & SIGN, mode), (a, b)
        if x and y:
            assert split(softfloat.multiply(a, b, mode)) == exact.rounded(x * y, mode), (a, b)
            assert split(softfloat.divide(a, b, mode)) == exact.rounded(x / y, mode), (a, b)


@pytest.mark.parametrize("mode", MODES)
def test_multiply_add_rounds_once(mode):
    generator = random.Random(mode)
    for a, b in pairs(mode):
        # The negated product leaves only its rounding error.
        opposite = split(softfloat.multiply(a, b, exact.TOWARD_ZERO))[0] ^ SIGN
        for c in (opposite, exact.random_finite(generator)):
            assert split(softfloat.multiply_add(a, b, c, mode)) == exact.fused(a, b, c, mode), (a, b, c)


def test_the_host_is_right_wherever_it_is_sure():
    generator = random.Random(0)
    moderate = [[exact.random_moderate(generator) for _ in range(3)] for _ in range(1000)]
    assert sum(softfloat.host_flags(*each) >= softfloat.HOST_UNSURE for each in moderate) < 100
    # A binary64 sum of these lands halfway between two binary32 numbers, and the exact one does not.
    rounded_twice = (0x3F80_0001, 0x337F_FFFE, 0x3F80_0001)
    extreme = [(a, b, generator.choice(exact.EDGES)) for a, b in itertools.product(exact.EDGES, repeat=2)]
    for operands in (rounded_twice, *moderate, *extreme):
        if (flags := softfloat.host_flags(*operands)) < softfloat.HOST_UNSURE:
            assert (softfloat.host_multiply_add(*operands), flags) == exact.fused(*operands, 0), operands


@pytest.mark.parametrize(
    ("instruction", "operands"),
    [
        ("vfadd.vv v8, v16, v24", lambda old, left, right, _: (left, ONE, right)),
        ("vfsub.vf v8, v16, f1", lambda old, left, _, scalar: (left, ONE, scalar ^ SIGN)),
        ("vfrsub.vf v8, v16, f1", lambda old, left, _, scalar: (scalar, ONE, left ^ SIGN)),
        ("vfmul.vf v8, v8, f1", lambda old, left, _, scalar: (old, scalar, SIGN)),
        ("vfmacc.vv v8, v16, v24", lambda old, left, right, _: (left, right, old)),
        ("vfnmadd.vf v8, f1, v16", lambda old, left, _, scalar: (old ^ SIGN, scalar, left ^ SIGN)),
    ],
)
@pytest.mark.parametrize("count", [3, 13, 32])
def test_a_vector_of_moderate_numbers_is_exact(instruction, operands, count):
    """Random bits would nearly always have an element that the host leaves to the integer arithmetic."""
    generator = random.Random(count)
    old, left, right = ([exact.random_moderate(generator) for _ in range(32)] for _ in range(3))
    scalar = 0x3FC0_0001
    groups = {name: np.array(each, np.uint32) for name, each in (("v8", old), ("v16", left), ("v24", right))}
    machine = run(f"fmv.w.x f1, a1; vsetvli x0, a0, e32, m8, tu, mu; {instruction}", a0=count, a1=scalar, **groups)
    results, flags = zip(
        *(exact.fused(*operands(old[i], left[i], right[i], scalar), 0) for i in range(count)), strict=True
    )
    assert elements(machine, 8, np.uint32, 8) == [*results, *old[count:]]
    assert machine.registers["fflags"] == max(flags)


@pytest.mark.parametrize("mode", MODES)
def test_square_root_is_exact(mode):
    for a in [a & ~SIGN for a, _ in pairs(mode) if a & ~SIGN] + [0x41100000]:
        square = int(value_of(a) * 2**400)
        root = math.isqrt(square)
        nearly = Fraction(2 * root + (root * root != square), 2**201)
        assert split(softfloat.square_root(a, mode)) == exact.rounded(nearly, mode), a


@pytest.mark.parametrize(
    ("operation", "operands", "expected"),
    [
        (softfloat.add, (INFINITY, SIGN | INFINITY), (NAN, INVALID)),
        (softfloat.add, (NAN | 5, ONE), (NAN, 0)),
        (softfloat.add, (ONE, SIGNALING_NAN), (NAN, INVALID)),
        (softfloat.multiply, (0, INFINITY), (NAN, INVALID)),
        (softfloat.multiply_add, (INFINITY, 0, NAN), (NAN, INVALID)),
        (softfloat.multiply_add, (INFINITY, ONE, SIGN | INFINITY), (NAN, INVALID)),
        (softfloat.multiply_add, (ONE, ONE, SIGNALING_NAN), (NAN, INVALID)),
        (softfloat.multiply_add, (0x7F7FFFFF, 0x7F7FFFFF, SIGN | INFINITY), (SIGN | INFINITY, 0)),
        (softfloat.divide, (SIGN | ONE, 0), (SIGN | INFINITY, DIVIDE_BY_ZERO)),
        (softfloat.divide, (INFINITY, 0), (INFINITY, 0)),
        (softfloat.divide, (0, SIGN), (NAN, INVALID)),
        (softfloat.square_root, (SIGN | 1,), (NAN, INVALID)),
        (softfloat.square_root, (SIGN,), (SIGN, 0)),
        (softfloat.reciprocal_estimate, (SIGN,), (SIGN | INFINITY, DIVIDE_BY_ZERO)),
        (softfloat.reciprocal_estimate, (1,), (INFINITY, exact.OVERFLOW | INEXACT)),
        # The worked examples of the vector specification.
        (softfloat.reciprocal_estimate, (0x00718ABC,), (0x7E900000, 0)),
        (softfloat.reciprocal_estimate, (0x7F765432,), (0x00214000, 0)),
        (lambda a, _: softfloat.reciprocal_square_root_estimate(a), (0x00718ABC,), (0x5F080000, 0)),
        (lambda a, _: softfloat.reciprocal_square_root_estimate(a), (0x7F765432,), (0x1F820000, 0)),
        (lambda a, _: softfloat.reciprocal_square_root_estimate(a), (SIGN | ONE,), (NAN, INVALID)),
    ],
)
def test_special_operands(operation, operands, expected):
    assert split(operation(*operands, exact.NEAREST_EVEN)) == expected


def test_estimates_have_seven_good_bits():
    for a in range(0x3F000000, 0x40000000, 0x3FFF):
        x = value_of(a)
        assert abs(value_of(softfloat.reciprocal_estimate(a, 0)) * x - 1) < 2**-7
        assert abs(value_of(softfloat.reciprocal_square_root_estimate(a)) * math.sqrt(x) - 1) < 2**-7


def test_comparisons_minimum_and_maximum():
    for a, b in itertools.product(exact.EDGES, repeat=2):
        with np.errstate(all="ignore"):
            x, y = as_float([a, b]).tolist()
        if_any_nan = INVALID * (math.isnan(x) or math.isnan(y))
        if_signaling = INVALID * (SIGNALING_NAN in (a, b))
        assert split(softfloat.equal(a, b)) == (x == y, if_signaling)
        assert split(softfloat.less(a, b)) == (x < y, if_any_nan)
        assert split(softfloat.less_or_equal(a, b)) == (x <= y, if_any_nan)
        numbers = sorted((value, -bits, bits) for value, bits in ((x, a), (y, b)) if not math.isnan(value)) or [(NAN,)]
        assert split(softfloat.minimum(a, b)) == (numbers[0][-1], if_signaling)
        assert split(softfloat.maximum(a, b)) == (numbers[-1][-1], if_signaling)


def test_classify():
    in_order = (SIGN | INFINITY, SIGN | ONE, SIGN | 1, SIGN, 0, 0x7FFFFF, 0x800000, INFINITY, SIGNALING_NAN, NAN)
    assert [softfloat.classify(a) for a in in_order] == [1 << bit for bit in range(10)]


@pytest.mark.parametrize("mode", MODES)
def test_from_integer(mode):
    generator = random.Random(mode)
    drawn = [generator.getrandbits(bits) + 1 for bits in range(1, 32) for _ in range(4)]
    for value in (2**32 - 1, -(2**31), 2**24 + 1, 2**24 + 3, *drawn, *(-each for each in drawn)):
        assert split(softfloat.from_integer(value, mode)) == exact.rounded(Fraction(value), mode), value
    assert softfloat.from_integer(0, mode) == 0


@pytest.mark.parametrize(("bits", "signed"), [(16, False), (16, True), (32, False), (32, True)])
def test_to_integer_rounds_then_saturates(bits, signed):
    lowest, highest = np.iinfo(f"{'i' if signed else 'u'}{bits // 8}").min, 2 ** (bits - signed) - 1
    near = np.array([0.5, 1.5, 2.5, 32767.5, 32768.5, 65535.5, 2**31, 2**32], np.float32).view(np.uint32).tolist()
    operands = [*exact.FINITE_EDGES, *(a + step | sign for a in near for step in (-1, 0, 1) for sign in (0, SIGN))]
    for a, mode in itertools.product(operands, MODES):
        whole = exact.to_whole(value_of(a), mode)
        clamped = min(max(whole, lowest), highest)
        flags = INVALID if clamped != whole else INEXACT * (whole != value_of(a))
        assert split(softfloat.to_integer(a, bits, signed, mode)) == (clamped % 2**bits, flags), (a, mode)
    assert split(softfloat.to_integer(SIGN | NAN, bits, signed, 0)) == (highest, INVALID)
    assert split(softfloat.to_integer(SIGN | INFINITY, bits, signed, 0)) == (lowest % 2**bits, INVALID)
