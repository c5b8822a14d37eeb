"""Everything about a legal vector instruction that follows from its word and vtype, worked out once."""

from typing import Final, final

from mypy_extensions import i64, u32

from coralsim.core.errata import SHORTEST_INDEXED
from coralsim.core.softfloat import SIGN
from coralsim.core.vector import operations
from coralsim.core.vector.lanes import BROADCAST, ZEROS, first_lane
from coralsim.core.vector.legality import Group, register_groups
from coralsim.core.vector.registers import Usage
from coralsim.core.vector.state import sew_of, vlmax_of
from coralsim.isa.operands import Syntax, Width
from coralsim.isa.row import Row
from coralsim.isa.traits import Addressing
from coralsim.isa.vtype import MASK_AGNOSTIC, TAIL_AGNOSTIC, VLEN

# Where the scalar source comes from.
NO_SCALAR: Final = 0
X_SCALAR: Final = 1
F_SCALAR: Final = 2
IMMEDIATE_SCALAR: Final = 3

_SCALAR_KINDS: Final = {Syntax.X: X_SCALAR, Syntax.F: F_SCALAR, Syntax.IMMEDIATE: IMMEDIATE_SCALAR}
_SHIFTS: Final = (operations.SHIFT_LEFT, operations.SHIFT_RIGHT, operations.SCALE)


def _usage(groups: dict[str, Group]) -> Usage:
    read: dict[int, int] = {}
    written, written_bits = 0, 32
    for group in groups.values():
        if group.operand.writes:
            written, written_bits = group.registers, group.bits
        if group.operand.reads or not group.operand.writes:
            read[group.bits] = read.get(group.bits, 0) | group.registers
    return Usage(read, written, written_bits)


def _source(group: Group | None, absent_lane: int, sew: int, signed: int) -> tuple[int, int]:
    """A source's first lane, and its sign bit if it is signed, else 0."""
    lane = absent_lane if group is None else int(first_lane(group.first, group.bits))
    return lane, 1 << ((sew if group is None else group.bits) - 1) if signed else 0


@final
class VectorPlan:
    """Sources and the destination are offsets into the lanes. `(lane ^ sign) - sign` extends an element."""

    def __init__(self, row: Row, word: int, vtype: int) -> None:
        code, traits = operations.OPERATIONS[row.operation]
        groups = register_groups(row, word, vtype)
        if code == operations.MASK_BYTES:
            groups["rd"] = groups["rd"]._replace(bits=8)
        sew = int(sew_of(vtype))
        self.vtype: Final[i64] = vtype
        self.code: Final[i64] = code
        self.sew: Final[i64] = sew
        self.vlmax: Final[i64] = vlmax_of(vtype)
        self.usage: Final = _usage(groups)
        self.masked: Final = "vm" in groups
        self.from_start: Final = row.from_start
        is_indexed = row.traits.addressing in (Addressing.UNORDERED_INDEXED, Addressing.ORDERED_INDEXED)
        # With a lower vl, it may meet an erratum.
        self.shortest_harmless: Final[i64] = SHORTEST_INDEXED if is_indexed else 1
        self.is_float: Final = row.extension != "Zve32x"

        # For a store, the destination is the data.
        vd = groups.get("rd")
        bits = 32 if vd is None else vd.bits
        self.destination: Final[i64] = _source(vd, ZEROS, sew, 0)[0]
        self.destination_bits: Final[i64] = bits
        self.all_ones: Final[u32] = (1 << bits) - 1
        self.fields: Final[i64] = 1 if vd is None else vd.fields
        self.segment_bytes: Final[i64] = self.fields * (bits // 8)
        # The elements in the registers of one field, which is more than VLMAX when EMUL is a fraction.
        self.capacity: Final[i64] = 0 if vd is None else vd.registers_per_field * VLEN // bits
        self.registers_per_field: Final[i64] = 0 if vd is None else vd.registers_per_field
        writes_elements = vd is not None and vd.operand.writes
        self.written_registers: Final[i64] = vd.registers if vd is not None and writes_elements else 0
        is_mask = vd is not None and vd.operand.width is Width.MASK
        self.tail_agnostic: Final = writes_elements and (is_mask or vtype & TAIL_AGNOSTIC != 0)
        self.mask_agnostic: Final = writes_elements and vtype & MASK_AGNOSTIC != 0
        self.is_one_run: Final = operations.MEMORY <= code < operations.STRIDED and not self.masked and self.fields == 1

        vs2 = groups.get("rs2")
        left = _source(vs2, ZEROS, sew, traits & operations.LEFT_SIGNED)
        right = _source(groups.get("rs1"), BROADCAST, sew, traits & operations.RIGHT_SIGNED)
        third = _source(vd if vd is not None and vd.operand.reads else groups.get("v0"), ZEROS, sew, 0)
        if traits & operations.SWAPPED:
            left, right = right, left
        if traits & operations.OVERWRITES_FACTOR:
            left, third = third, left
        self.left: Final[i64] = left[0]
        self.left_sign: Final[u32] = left[1]
        self.left_bits: Final[i64] = sew if vs2 is None else vs2.bits
        self.right: Final[i64] = right[0]
        self.right_sign: Final[u32] = right[1]
        self.third: Final[i64] = third[0]
        self.inversion: Final[u32] = 1 if traits & operations.INVERTED else 0
        self.product_negation: Final[i64] = SIGN if traits & operations.NEGATED_PRODUCT else 0
        self.addend_negation: Final[i64] = SIGN if traits & operations.NEGATED_ADDEND else 0
        # The range to which a fixed-point result saturates.
        self.lowest: Final[i64] = -(1 << (bits - 1)) if traits & operations.SIGNED else 0
        self.highest: Final[i64] = self.lowest + (1 << bits) - 1

        scalar = row.operand("rs1") or row.operand("imm")
        scalar_kind = NO_SCALAR if scalar is None else _SCALAR_KINDS.get(scalar.syntax, NO_SCALAR)
        self.scalar_kind: Final[i64] = scalar_kind
        # A register's number, or an immediate's 32 bits.
        self.scalar: Final[i64] = 0 if scalar is None else scalar.decode(word) & 0xFFFF_FFFF
        self.sew_ones: Final[i64] = (1 << sew) - 1
        # Shifts and permutations take their scalar as it is; other loops read it from lanes, like a vector.
        self.broadcasts: Final = scalar_kind != NO_SCALAR and code < operations.PERMUTATION and code not in _SHIFTS
