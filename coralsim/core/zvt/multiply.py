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
from coralsim.core.zvt.tiles import OPERAND_WORDS, WORDS, Tiles, first_word
from coralsim.isa.mtype import EDGE, MOST_DEPTH
from coralsim.isa.row import Row
from coralsim.isa.vtype import ALTFMT, VLENB
from coralsim.memory.unchecked import unchecked_read

# The operands are first laid out, sign-extended, with zeros beyond tk, tm and tn: EDGE lanes for each k.
_A: Final = 0
_B: Final = MOST_DEPTH * EDGE
_REPORTED_FLAGS: Final = softfloat.INVALID | softfloat.OVERFLOW
_ONES: Final = 0xFFFF_FFFF


def operand_registers(first: i64, sew: i64) -> list[int]:
    """The four registers that an operand may use, row by row. Rows are spread evenly over eight registers."""
    per_row: i64 = sew >> 3
    return [int(first + 2 * per_row * (index // per_row) + index % per_row) for index in range(i64(MOST_DEPTH))]


def _stage_row(size: i64, lanes: vec[u32], row: i64, data: vec[u8], place: i64, sign: u32, count: i64) -> None:
    assert len(lanes) == OPERAND_WORDS
    row &= OPERAND_WORDS - EDGE
    place &= PLACE
    used = u32(count)
    for i in range(i64(EDGE)):
        value = (u32(unchecked_read(data, place + i * size, size)) ^ sign) - sign
        lanes[row + i] = value & (0 - u32(u32(i) < used)) & _ONES


def _stage(
    lanes: vec[u32], target: i64, data: vec[u8], register: i64, sew: i64, sign: u32, depth: i64, count: i64
) -> None:
    for k in range(i64(MOST_DEPTH)):
        row, place, used = target + EDGE * k, register * VLENB + (EDGE * k * sew >> 2), count if k < depth else i64(0)
        if sew == 8:
            _stage_row(1, lanes, row, data, place, sign, used)
        else:
            _stage_row(sew >> 3, lanes, row, data, place, sign, used)


def _accumulate_integers(words: vec[u32], first: i64, lanes: vec[u32], tm: i64) -> None:
    assert len(lanes) == OPERAND_WORDS and len(words) == WORDS
    for m in range(tm):
        at: i64 = _A + (m & EDGE - 1)
        a0, a1, a2, a3 = lanes[at], lanes[at + EDGE], lanes[at + 2 * EDGE], lanes[at + 3 * EDGE]
        row: i64 = (first + EDGE * m) & WORDS - EDGE
        for n in range(i64(EDGE)):
            total = a0 * lanes[_B + n] + a1 * lanes[_B + EDGE + n]
            total += a2 * lanes[_B + 2 * EDGE + n] + a3 * lanes[_B + 3 * EDGE + n]
            words[row + n] = (words[row + n] + total) & _ONES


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
        tm, tn, tk, sew = tm_of(vector), tn_of(vector), tk_of(vector), sew_of(vector.vtype)
        tiles.status.tiles = DIRTY
        if self.is_float:
            tiles.status.floats = DIRTY
        vector.active_elements = tm * tn * tk
        if vector.active_elements == 0:
            return
        lanes, data = tiles.operands, vector.registers
        sign_bit: i64 = i64(0) if self.is_float else i64(1) << sew - 1
        _stage(lanes, _A, data, self.rs2, sew, u32(sign_bit if self._a_is_signed else i64(0)), tk, tm)
        _stage(lanes, _B, data, self.rs1, sew, u32(sign_bit if vector.vtype & ALTFMT else i64(0)), tk, tn)
        if self.is_float:
            flags: i64 = self._accumulate_floats(tiles, lanes, sew, hart.frm, tm, tn)
            hart.fflags |= (flags & _REPORTED_FLAGS) >> softfloat.FLAGS_SHIFT
        else:
            _accumulate_integers(tiles.words, first_word(self.tile), lanes, tm)

    def _accumulate_floats(self, tiles: Tiles, lanes: vec[u32], sew: i64, mode: i64, tm: i64, tn: i64) -> i64:
        """The products are rounded before they are added. Return the flags."""
        adds_to_odd = sew == 16 and not tiles.is_version_0_3
        flags: i64 = 0
        for m in range(tm):
            for n in range(tn):
                a, b = i64(lanes[_A + m]), i64(lanes[_B + n])
                product: i64
                if sew == 32:
                    product = softfloat.multiply(a, b, mode)
                else:
                    product = bfloat16.dot_product(a, b, i64(lanes[_A + EDGE + m]), i64(lanes[_B + EDGE + n]))
                index: i64 = first_word(self.tile) + EDGE * m + n
                old, new = i64(tiles.words[index]), product & WORD
                total: i64 = bfloat16.add_to_odd(old, new) if adds_to_odd else softfloat.add(old, new, mode)
                put_word(tiles.words, index, total)
                flags |= product | total
        return flags
