"""Zvt in NumPy and exact arithmetic, from the specification. It shares nothing with the simulator.

Where the specification leaves a choice, it takes upstream's: reserved cases trap, tails stay, int16 multiplies exist.
"""

import math
from fractions import Fraction
from functools import cache

import numpy as np

from tests.vector import exact
from tests.vector.exact import INFINITY, INVALID, NAN, OVERFLOW, SIGN

TE, VLEN, ELEN = 16, 128, 32
VILL, ALTFMT = 1 << 31, 1 << 8
OFF, INITIAL, CLEAN, DIRTY = range(4)
KMAX = {8: 4, 16: 2, 32: 1}


class Illegal(Exception):
    pass


def require(condition):
    if not condition:
        raise Illegal


@cache
def offsets(tile, tew):
    """The bytes of each element of a tile, as an array of TE x TE x bytes."""
    row, col = np.indices((TE, TE))
    major = row // 4 * (TE // 4) + col // 4
    if tew == 8:
        ptile, minor = tile, row % 4 * 4 + col % 4
    elif tew == 16:
        ptile, minor = tile + (row & 2) // 2, row % 2 * 4 + col % 2 * 2 + col // 2 % 2 * 8
    else:
        ptile, minor = tile + 2 * (row // (TE // 2)) + (col & 2) // 2, row % 2 * 8 + col % 2 * 4
        major = row // 2 % (TE // 4) * (TE // 4) + col // 4
    return (ptile * TE * TE + major * 16 + minor)[..., None] + np.arange(tew // 8)


def is_nan(bits):
    return bits & ~SIGN > INFINITY


def is_infinite(bits):
    return bits & ~SIGN == INFINITY


def nan_from(*operands):
    return NAN, INVALID if any(is_nan(each) and not each & 0x400000 for each in operands) else 0


def unusual_product(a, b):
    """The product and its flags if a factor is not finite."""
    if is_nan(a) or is_nan(b):
        return nan_from(a, b)
    if is_infinite(a) or is_infinite(b):
        return ((a ^ b) & SIGN | INFINITY, 0) if a & ~SIGN and b & ~SIGN else (NAN, INVALID)
    return None


def unusual_sum(a, b):
    if is_nan(a) or is_nan(b):
        return nan_from(a, b)
    if is_infinite(a) or is_infinite(b):
        return (NAN, INVALID) if a ^ b == SIGN else (a if is_infinite(a) else b, 0)
    return None


def product(a, b, mode):
    if unusual := unusual_product(a, b):
        return unusual
    value = exact.value_of(a) * exact.value_of(b)
    return exact.rounded(value, mode) if value else ((a ^ b) & SIGN, 0)


def add(a, b, mode):
    return unusual_sum(a, b) or exact.rounded_sum(exact.value_of(a), a & SIGN, exact.value_of(b), b & SIGN, mode)


def round_to_odd(value):
    """Of the two binary32 numbers around an inexact value, the odd one. An overflow is infinite, and zero positive."""
    if abs(value) >= 2**128:
        return (SIGN if value < 0 else 0) | INFINITY, OVERFLOW
    if not value:
        return 0, 0
    below = exact.rounded(value, exact.TOWARD_ZERO)[0]
    return below if exact.value_of(below) == value or below % 2 else below + 1, 0


def add_to_odd(a, b):
    return unusual_sum(a, b) or round_to_odd(exact.value_of(a) + exact.value_of(b))


def bulk_normalized(pairs):
    """The dot product of up to two pairs of BF16 numbers, each widened to binary32."""
    if unusual := [each for each in (unusual_product(*pair) for pair in pairs) if each]:
        total, flags = unusual_sum(unusual[0][0], unusual[-1][0])
        return total, flags | unusual[0][1] | unusual[-1][1]
    terms = [
        (exact.value_of(a) * exact.value_of(b), sum(max(x >> 23 & 0xFF, 1) - 127 for x in (a, b))) for a, b in pairs
    ]
    # Below the largest reference exponent are the result's 23 fraction bits, and one guard bit.
    unit = Fraction(2) ** (max((exponent for value, exponent in terms if value), default=0) - 24)
    total = 0
    for value, _ in terms:
        units = math.floor(abs(value) / unit)
        total += (units if units * unit == abs(value) else units | 1) * (-1 if value < 0 else 1)
    return round_to_odd(total * unit)


class Specification:
    """A method for each instruction. It takes the values of x registers, and returns that of rd."""

    def __init__(self, version, tiles, vectors, memory):
        self.is_old = version == 0.3
        self.tiles, self.vectors, self.memory = tiles, vectors, memory
        self.vtype, self.vl, self.vstart = VILL, 0, 0
        self.tm = self.tk = self.mtwiden = self.frm = self.fflags = 0
        self.ms = INITIAL

    sew = property(lambda self: 8 << (self.vtype >> 3 & 7))
    lmul = property(lambda self: Fraction(2) ** (((self.vtype & 7) ^ 4) - 4))
    vlmax = property(lambda self: 0 if self.vtype == VILL else int(self.lmul * VLEN / self.sew))
    tew = property(lambda self: self.sew << self.mtwiden - 1)
    tn = property(lambda self: min(self.vl, TE))
    mtype = property(lambda self: self.tm << 10 | self.tk << 5 | self.mtwiden)

    def matrix(self, tile, tew):
        return self.tiles[offsets(tile, tew)].view(f"<u{tew // 8}")[..., 0]

    def set_matrix(self, tile, tew, matrix):
        self.tiles[offsets(tile, tew)] = matrix.astype(f"<u{tew // 8}")[..., None].view(np.uint8)
        self.ms = DIRTY

    def vsetvl(self, avl, vtype):
        self.vtype = vtype
        too_wide = self.sew > min(self.lmul, 1) * ELEN or (vtype & ALTFMT and self.sew > 16)
        if vtype >> 9 or vtype & 7 == 4 or too_wide:
            self.vtype = VILL
        self.vl = min(avl, self.vlmax)
        self.tm = self.tk = self.mtwiden = self.vstart = 0
        return self.vl

    def msetmtype(self, mtype, vtype):
        if mtype & 3 == 0:
            self.vsetvl(0, vtype)
            return
        sew, twiden = 8 << (vtype >> 3 & 7), 1 << (mtype & 3) - 1
        if sew * twiden > ELEN or mtype & 0xFF00031C:
            self.vsetvl(0, VILL)
            return
        lmul = min(8 // KMAX[sew], 8 // twiden, math.ceil(TE / (VLEN // sew)))
        self.vsetvl(0, vtype & ~7 | 0xC0 | int(math.log2(lmul)))
        if self.vtype != VILL:
            self.mtwiden, self.tk, self.tm = mtype & 3, min(mtype >> 5 & 7, KMAX[sew]), min(mtype >> 10, TE)

    def msettn(self, length):
        self.vl, self.vstart = min(length, self.vlmax), 0
        return self.vl

    def msettm(self, rows):
        require(self.mtwiden or self.is_old)
        self.tm, self.vstart = min(rows, TE) if self.mtwiden else 0, 0
        return self.tm

    def msettk(self, depth):
        require(self.mtwiden or self.is_old)
        self.tk, self.vstart = min(depth, KMAX[self.sew]) if self.mtwiden else 0, 0
        return self.tk

    def _body(self, tss, tew):
        """The bytes of the body of a row or column, and the same bytes counted from the start of a vector."""
        require(self.ms != OFF and self.vtype != VILL and (self.mtwiden or self.is_old))
        places = offsets((tss >> 27 & 15) // (tew // 8) * (tew // 8), tew)
        line = places[:, tss % TE] if tss >> 24 & 1 else places[tss % TE]
        start, self.vstart = self.vstart, 0
        return line[start : self.tn].ravel(), np.arange(start * tew // 8, self.tn * tew // 8)

    def vtle(self, tew, tss, offset):
        places, positions = self._body(tss, tew)
        self.tiles[places], self.ms = self.memory[offset + positions], DIRTY

    def vtse(self, tew, tss, offset):
        places, positions = self._body(tss, tew)
        self.memory[offset + positions] = self.tiles[places]

    def vtmv_v_t(self, vd, tss):
        require(vd % max(self.lmul, 1) == 0)
        places, positions = self._body(tss, self.sew)
        self.vectors[vd * VLEN // 8 + positions] = self.tiles[places]

    def vtmv_t_v(self, tss, vs2):
        require(vs2 % max(self.lmul, 1) == 0)
        places, positions = self._body(tss, self.sew)
        self.tiles[places], self.ms = self.vectors[vs2 * VLEN // 8 + positions], DIRTY

    def vtdiscard(self):
        require(self.ms != OFF and self.vtype != VILL)
        self.ms, self.vstart = INITIAL, 0

    def _accumulator(self, tile):
        require(self.ms != OFF and self.mtwiden)
        require(tile % (self.tew // 8) == 0)
        return self.matrix(tile, self.tew).astype(np.int64)

    def vtzero(self, tile):
        matrix = self._accumulator(tile)
        matrix[: self.tm, : self.tn] = 0
        self.set_matrix(tile, self.tew, matrix)
        self.vstart = 0

    def _operand(self, first, length, signed):
        spacing = 8 // KMAX[self.sew]
        require(self.vstart == 0 and self.tew == 32 and first % self.lmul == 0 and first % 8 < spacing)
        elements = self.vectors.view(f"<{'i' if signed else 'u'}{self.sew // 8}").astype(np.int64)
        starts = (first + spacing * np.arange(self.tk)) * (VLEN // self.sew)
        return elements[starts[:, None] + np.arange(length)]

    def vtmm(self, tile, vs2, vs1, a_is_signed):
        c = self._accumulator(tile)
        require(self.sew < 32)
        a, b = self._operand(vs2, self.tm, a_is_signed), self._operand(vs1, self.tn, self.vtype & ALTFMT)
        c[: self.tm, : self.tn] += a.T @ b
        self.set_matrix(tile, 32, c)

    def vtfmm(self, tile, vs2, vs1):
        c = self._accumulator(tile)
        require(self.frm < 5 and (self.sew == 32 or (self.sew == 16 and self.vtype & ALTFMT)))
        a, b = (self._operand(*each, False) << 32 - self.sew for each in ((vs2, self.tm), (vs1, self.tn)))
        for m, n in np.ndindex(self.tm if self.tk else 0, self.tn):
            pairs = list(zip(a[:, m].tolist(), b[:, n].tolist(), strict=True))
            term, term_flags = bulk_normalized(pairs) if self.sew == 16 else product(*pairs[0], self.frm)
            to_odd = self.sew == 16 and not self.is_old
            c[m, n], flags = add_to_odd(int(c[m, n]), term) if to_odd else add(int(c[m, n]), term, self.frm)
            self.fflags |= (flags | term_flags) & (INVALID | OVERFLOW)
        self.set_matrix(tile, 32, c)
