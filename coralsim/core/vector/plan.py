"""Everything about a legal vector instruction that follows from its word and vtype, worked out once."""

from typing import Final, final

from mypy_extensions import i64, u32

from coralsim.core.bits import WORD
from coralsim.core.errata import SHORTEST_INDEXED
from coralsim.core.layout import ABSENT, Field, layout_of
from coralsim.core.softfloat import SIGN
from coralsim.core.vector import operations
from coralsim.core.vector.legality import Group
from coralsim.core.vector.registers import LEFT_MASK, RESULT_MASK, RIGHT_MASK, SELECTOR, ZEROS
from coralsim.core.vector.state import sew_of, vlmax_of
from coralsim.isa.row import Row
from coralsim.isa.table import BY_MNEMONIC
from coralsim.isa.vtype import MASK_AGNOSTIC, TAIL_AGNOSTIC, VLEN, VLENB

# Where the scalar source comes from.
NO_SCALAR: Final = 0
X_SCALAR: Final = 1
F_SCALAR: Final = 2
IMMEDIATE_SCALAR: Final = 3

NO_MASK: Final = -1


def _scalar_kind(source: Field) -> i64:
    if source.is_immediate:
        return IMMEDIATE_SCALAR
    return X_SCALAR if source.is_x else F_SCALAR if source.is_f else NO_SCALAR


def _place(group: Group | None, area_for_mask: i64) -> i64:
    if group is None:
        return ZEROS
    return area_for_mask if group.bits == 1 else i64(group.first * VLENB)


def _mask_place(group: Group | None) -> i64:
    return group.first * VLENB if group is not None and group.bits == 1 else NO_MASK


def _size(group: Group | None, absent: i64) -> i64:
    return absent if group is None else i64(max(group.bits >> 3, 1))


@final
class VectorPlan:
    """Operands are places among the registers, and sizes are in bytes. `(element ^ sign) - sign` extends an element."""

    def __init__(self, row: Row, word: int, vtype: int, groups: dict[str, Group]) -> None:
        code, traits = operations.OPERATIONS[row.operation]
        if code == operations.MASK_BYTES:
            groups = {"rd": Group(groups["rd"].operand, groups["rd"].first, 8, 8, 1)}
        sew = sew_of(vtype)
        self.vtype: Final[i64] = vtype
        self.sew: Final[i64] = sew
        self.vlmax: Final[i64] = vlmax_of(vtype)
        self.masked: Final = "vm" in groups
        self.from_start: Final = row.from_start
        # With a lower vl, it may meet an erratum.
        self.shortest_harmless: Final[i64] = SHORTEST_INDEXED if code == operations.INDEXED else 1
        self.is_float: Final = row.extension != "Zve32x"

        layout = layout_of(row)
        scalar = layout.imm if layout.rs1 is ABSENT else layout.rs1
        scalar_kind = _scalar_kind(scalar)
        self.scalar_kind: Final[i64] = scalar_kind
        # The chip may get an f register wrong on its way in, and a narrow element on its way out.
        self.has_risky_scalar: Final = scalar_kind == F_SCALAR or (code == operations.TO_SCALAR and sew < 32)
        self.code: Final[i64] = code if scalar_kind == NO_SCALAR else operations.BY_SCALAR.get(code, code)
        # Each is 0 unless the scalar is of that kind.
        self.x_source: Final[i64] = scalar.value(word) if scalar_kind == X_SCALAR else i64(0)
        self.immediate: Final[i64] = scalar.value(word) if scalar_kind == IMMEDIATE_SCALAR else i64(0)
        self.f_source: Final[i64] = scalar.value(word) if scalar_kind == F_SCALAR else i64(0)
        # The bits of it that count. An offset or an index is not cut down to SEW.
        ones: i64 = i64(WORD) if code & operations.FAMILY == operations.PERMUTATION else (i64(1) << sew) - 1
        self.scalar_ones: Final[i64] = ones
        self.scalar_in_left: Final[i64] = WORD if traits & operations.SWAPPED else 0
        self.scalar_in_right: Final[i64] = 0 if traits & operations.SWAPPED else WORD

        # For a store, the destination is the data.
        vd = groups.get("rd")
        bits = 32 if vd is None else vd.bits
        size = _size(vd, 4)
        self.destination: Final[i64] = _place(vd, RESULT_MASK)
        self.destination_bits: Final[i64] = bits
        self.size: Final[i64] = size
        self.all_ones: Final[u32] = (1 << bits) - 1
        self.fields: Final[i64] = 1 if vd is None else vd.fields
        self.segment_bytes: Final[i64] = self.fields * size
        registers_per_field = 0 if vd is None else vd.registers_per_field
        self.field_bytes: Final[i64] = registers_per_field * VLENB
        # The elements in the registers of one field, which is more than VLMAX when EMUL is a fraction.
        self.capacity: Final[i64] = registers_per_field * VLEN // bits
        writes_elements = vd is not None and vd.operand.writes
        self.written_registers: Final[i64] = vd.registers if vd is not None and writes_elements else 0
        is_mask = vd is not None and vd.operand.holds_mask
        self.tail_agnostic: Final = writes_elements and (is_mask or vtype & TAIL_AGNOSTIC != 0)
        self.mask_agnostic: Final = writes_elements and vtype & MASK_AGNOSTIC != 0
        self.is_one_run: Final = operations.MEMORY <= code < operations.STRIDED and not self.masked and self.fields == 1

        left, right = groups.get("rs2"), groups.get("rs1")
        third = vd if vd is not None and vd.operand.reads else groups.get("v0")
        if traits & operations.SWAPPED:
            left, right = right, left
        if traits & operations.OVERWRITES_FACTOR:
            left, third = third, left
        left_size = _size(left, sew >> 3)
        right_size = _size(right, min(left_size, sew >> 3))
        self.left: Final[i64] = _place(left, LEFT_MASK)
        self.right: Final[i64] = _place(right, RIGHT_MASK)
        self.third: Final[i64] = _place(third, SELECTOR)
        self.left_size: Final[i64] = left_size
        self.right_size: Final[i64] = right_size
        # A hexadecimal digit for each of the destination, `left` and `right`.
        self.sizes: Final[i64] = size << 8 | left_size << 4 | right_size
        # For those that are masks, where the register itself is.
        self.result_mask: Final[i64] = _mask_place(vd)
        self.left_mask: Final[i64] = _mask_place(left)
        self.right_mask: Final[i64] = _mask_place(right)
        self.is_mask_to_mask: Final = is_mask and self.left_mask != NO_MASK
        # An elementwise instruction that can go straight to its loop.
        has_masks = self.masked or max(self.destination, self.left, self.right, self.third) > ZEROS
        self.is_plain: Final = not has_masks and code < operations.PERMUTATION
        self.is_plain_and_safe: Final = self.is_plain and not self.has_risky_scalar

        self.left_sign: Final[u32] = u32(i64(1) << 8 * left_size - 1 if traits & operations.LEFT_SIGNED else i64(0))
        right_sign: i64 = i64(1) << 8 * right_size - 1 if traits & operations.RIGHT_SIGNED else i64(0)
        # With the sign complemented, extending an element negates it too.
        self.right_sign: Final[u32] = u32(right_sign ^ WORD if traits & operations.NEGATED_RIGHT else right_sign)
        self.inversion: Final[u32] = 1 if traits & operations.INVERTED else 0
        self.product_negation: Final[i64] = SIGN if traits & operations.NEGATED_PRODUCT else 0
        self.addend_negation: Final[i64] = SIGN if traits & operations.NEGATED_ADDEND else 0
        # The range to which a fixed-point result saturates.
        self.lowest: Final[i64] = -(1 << (bits - 1)) if traits & operations.SIGNED else 0
        self.highest: Final[i64] = self.lowest + (1 << bits) - 1


# No machine has its vtype.
NO_PLAN: Final = VectorPlan(BY_MNEMONIC["vadd.vv"], 0, 1 << 20, {})
