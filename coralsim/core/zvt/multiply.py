"""C[m][n] += A[k][m] * B[k][n], summed over k. A is vs2, B is vs1, and C a tile of 32-bit elements."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, u8, u32

from coralsim.core import softfloat
from coralsim.core.bits import WORD, put_word
from coralsim.core.hart import Hart
from coralsim.core.vector.registers import PLACE
from coralsim.core.vector.state import VectorState, sew_of
from coralsim.core.zvt import bfloat16
from coralsim.core.zvt.configuration import describe_type, most_depth, tew_of, tk_of, tm_of, tn_of
from coralsim.core.zvt.instruction import TileInstruction
from coralsim.core.zvt.status import DIRTY
from coralsim.core.zvt.tiles import WORDS, Tiles, first_word
from coralsim.isa.mtype import EDGE, MOST_DEPTH
from coralsim.isa.row import Row
from coralsim.isa.vtype import ALTFMT, VLENB
from coralsim.memory.unchecked import local_bytes, unchecked_read, unchecked_set_word, unchecked_word, unchecked_write

# The first registers of A and of B.
Sources = tuple[i64, i64]

_REPORTED_FLAGS: Final[i64] = softfloat.INVALID | softfloat.OVERFLOW


def operand_registers(first: i64, sew: i64) -> list[int]:
    """The four registers that an operand may use, row by row. Rows are spread evenly over eight registers."""
    per_row: i64 = sew >> 3
    return [int(first + 2 * per_row * (index // per_row) + index % per_row) for index in range(i64(MOST_DEPTH))]


def _stage_row(size: i64, lanes: vec[u8], row: i64, data: vec[u8], place: i64, sign: u32, count: i64) -> None:
    place &= PLACE
    used = u32(count)
    for i in range(i64(EDGE)):
        value = (u32(unchecked_read(data, place + i * size, size)) ^ sign) - sign
        unchecked_write(lanes, 4 * (row + i), 4, i64(value & (0 - u32(u32(i) < used))))


def _stage(size: i64, lanes: vec[u8], vector: VectorState, register: i64, sign: u32, count: i64) -> None:
    """Lay out an operand as EDGE words for each k, sign-extended, with zeros beyond `count` and beyond tk."""
    depth = tk_of(vector)
    for k in range(i64(MOST_DEPTH) >> (size >> 1)):
        place: i64 = (register + 2 * k * size) * VLENB
        _stage_row(size, lanes, EDGE * k, vector.registers, place, sign, count if k < depth else i64(0))


def _lane(lanes: vec[u8], k: i64, index: i64) -> u32:
    return u32(unchecked_read(lanes, 4 * (EDGE * k + index), 4))


def _add_products(
    size: i64, words: vec[u32], first: i64, vector: VectorState, sources: Sources, is_signed: bool
) -> None:
    assert len(words) == WORDS
    tm, sign = min(tm_of(vector), i64(EDGE)), u32(i64(1) << 8 * size - 1)
    a, b = local_bytes(4 * MOST_DEPTH * EDGE), local_bytes(4 * MOST_DEPTH * EDGE)
    _stage(size, a, vector, sources[0], sign if is_signed else u32(0), tm)
    _stage(size, b, vector, sources[1], sign if vector.vtype & ALTFMT else u32(0), tn_of(vector))
    for m in range(tm):
        row: i64 = (first + EDGE * m) & WORDS - EDGE
        for n in range(i64(EDGE)):
            total = _lane(a, 0, m) * _lane(b, 0, n) + _lane(a, 1, m) * _lane(b, 1, n)
            if size == 1:
                total += _lane(a, 2, m) * _lane(b, 2, n) + _lane(a, 3, m) * _lane(b, 3, n)
            unchecked_set_word(words, row + n, (unchecked_word(words, row + n) + total) & WORD)


def _accumulate_integers(words: vec[u32], first: i64, vector: VectorState, a: i64, b: i64, is_signed: bool) -> None:
    """The loop is inlined for each element size, so that it becomes SIMD code."""
    if sew_of(vector.vtype) == 8:
        _add_products(1, words, first, vector, (a, b), is_signed)
    else:
        _add_products(2, words, first, vector, (a, b), is_signed)


def _try_row_on_host(words: vec[u32], row: i64, factor: u32, b: vec[u8], tn: i64) -> bool:
    """Add rounded products of binary32 to a row, in one SIMD loop. False, with nothing done, if the host is unsure."""
    assert len(words) == WORDS
    sums, row, tn = local_bytes(4 * EDGE), row & WORDS - EDGE, min(tn, i64(EDGE))
    flags: u32 = 0
    for n in range(tn):
        right, old = _lane(b, 0, n), unchecked_word(words, row + n)
        product = softfloat.host_multiply_add(factor, right, softfloat.SIGN)
        flags |= softfloat.host_flags(factor, right, softfloat.SIGN) | softfloat.host_flags(product, softfloat.ONE, old)
        unchecked_write(sums, 4 * n, 4, i64(softfloat.host_multiply_add(product, softfloat.ONE, old)))
    if flags >= softfloat.HOST_UNSURE:
        return False
    for n in range(tn):
        unchecked_set_word(words, row + n, _lane(sums, 0, n))
    return True


@final
class TileMultiply(TileInstruction):
    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        super().__init__(pc, word, row)
        self._a_is_signed: Final = row.operation == "vtmms.tvv"

    def adapt(self, vector: VectorState) -> str | None:
        sew = sew_of(vector.vtype)
        # As on the RTL, the setting alone picks the float format, whichever of the two mnemonics is used.
        is_supported = (sew == 32 or (sew == 16 and vector.vtype & ALTFMT != 0)) if self.is_float else sew < 32
        if not is_supported or tew_of(vector.vtype, vector.mtype) != 32:
            needed = "e16alt, w2 or e32, w1" if self.is_float else "e8[alt], w4 or e16[alt], w2"
            return f"the unit is set to {describe_type(vector)}, and this takes {needed}"
        per_row, spacing = int(sew) // 8, 8 // int(most_depth(vector.vtype))
        for first in (int(self.rs2), int(self.rs1)):
            if first % per_row or first % 8 >= spacing:
                return (
                    f"an operand cannot start at v{first}: at SEW={sew} it starts at a multiple of 8, "
                    f"or {per_row} above one"
                )
        return None

    def run(self, hart: Hart, vector: VectorState, tiles: Tiles) -> None:
        tiles.status.tiles = DIRTY
        if self.is_float:
            tiles.status.floats = DIRTY
        vector.active_elements = tm_of(vector) * tn_of(vector) * tk_of(vector)
        if vector.active_elements == 0:
            return
        if self.is_float:
            flags: i64 = self._accumulate_floats(tiles, vector, hart.frm)
            hart.fflags |= (flags & _REPORTED_FLAGS) >> softfloat.FLAGS_SHIFT
        else:
            _accumulate_integers(tiles.words, first_word(self.tile), vector, self.rs2, self.rs1, self._a_is_signed)

    def _accumulate_floats(self, tiles: Tiles, vector: VectorState, mode: i64) -> i64:
        """The products are rounded before they are added. Return the flags."""
        tm, tn, size = min(tm_of(vector), i64(EDGE)), tn_of(vector), sew_of(vector.vtype) >> 3
        a, b = local_bytes(4 * MOST_DEPTH * EDGE), local_bytes(4 * MOST_DEPTH * EDGE)
        _stage(size, a, vector, self.rs2, 0, tm)
        _stage(size, b, vector, self.rs1, 0, tn)
        adds_to_odd = size == 2 and not tiles.is_version_0_3
        first: i64 = first_word(self.tile)
        flags: i64 = 0
        may_use_host = size == 4 and mode == softfloat.NEAREST_EVEN
        for m in range(tm):
            if may_use_host and _try_row_on_host(tiles.words, first + EDGE * m, _lane(a, 0, m), b, tn):
                continue  # it has raised no flag that is reported
            for n in range(tn):
                left, right = i64(_lane(a, 0, m)), i64(_lane(b, 0, n))
                product: i64
                if size == 4:
                    product = softfloat.multiply(left, right, mode)
                else:
                    product = bfloat16.dot_product(left, right, i64(_lane(a, 1, m)), i64(_lane(b, 1, n)))
                index: i64 = first + EDGE * m + n
                old, new = i64(tiles.words[index]), product & WORD
                total: i64 = bfloat16.add_to_odd(old, new) if adds_to_odd else softfloat.add(old, new, mode)
                put_word(tiles.words, index, total)
                flags |= product | total
        return flags
