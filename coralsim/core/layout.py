"""Where a row keeps its operands, as plain numbers. Reading the row for each word would take ten times as long."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.isa.operands import Operand, Syntax, Width
from coralsim.isa.row import PLUGIN, Row

_ONE_ELEMENT: Final = (Width.ELEMENT, Width.WIDE_ELEMENT)
_EIGHTHS_OF_SEW: Final[dict[Width | None, int]] = {
    Width.WIDE: 16,
    Width.WIDE_ELEMENT: 16,
    Width.HALF: 4,
    Width.QUARTER: 2,
    Width.EIGHTH: 1,
}


@final
class Field:
    """An operand's bits, and what it is."""

    def __init__(self, operand: Operand) -> None:
        slices, syntax, width = operand.slices, operand.syntax, operand.width
        self._positions: Final = vec[i64]([position for position, _, _ in slices])
        self._masks: Final = vec[i64]([(1 << length) - 1 for _, length, _ in slices])
        self._lows: Final = vec[i64]([low for _, _, low in slices])
        self._sign: Final[i64] = -operand.values.start if operand.signed else 0
        self.name: Final = operand.name
        self.reads: Final = operand.reads
        self.writes: Final = operand.writes
        self.is_x: Final = syntax is Syntax.X
        self.is_f: Final = syntax is Syntax.F
        self.is_v: Final = syntax is Syntax.V
        self.is_immediate: Final = syntax is Syntax.IMMEDIATE
        self.is_v0: Final = syntax is Syntax.V0
        self.is_vm: Final = syntax is Syntax.MASK
        # Of a vector operand. Unless its elements are bits or have an encoded width, this is their size.
        self.eighths_of_sew: Final[i64] = _EIGHTHS_OF_SEW.get(width, 8)
        self.holds_mask: Final = width is Width.MASK or self.is_vm
        self.has_encoded_width: Final = width is Width.ENCODED
        self.is_whole_registers: Final = width is Width.WHOLE
        self.is_one_element: Final = width in _ONE_ELEMENT

    def value(self, word: i64) -> i64:
        value: i64 = 0
        for index in range(len(self._positions)):
            value |= (word >> self._positions[index] & self._masks[index]) << self._lows[index]
        return (value ^ self._sign) - self._sign


# In place of an operand that a row lacks. Its value is 0.
ABSENT: Final = Field(Operand("", Syntax.CSR, ()))
# By the operand's identity, as `_LAYOUTS` is, which keeps it alive. Most rows share theirs.
_FIELDS: Final[dict[int, Field]] = {}


def _field_of(operand: Operand) -> Field:
    field = _FIELDS.get(id(operand))
    if field is None:
        field = _FIELDS[id(operand)] = Field(operand)
    return field


@final
class Layout:
    def __init__(self, row: Row) -> None:
        timing = row.timing_class
        self.row: Final = row
        self.timing_class: Final = timing
        self.kind: Final[i64] = row.kind
        self.is_vector: Final = timing.is_vector
        # Tools execute such an instruction again on other operands, which would disturb a plug-in's state.
        self.is_integer: Final = timing.is_integer and row.extension != PLUGIN
        self.is_plugged: Final = row.extension == PLUGIN
        # Worth a try by `machine.sprint`.
        self.may_be_usual: Final = not (timing.alone or timing.timed_by_operands)
        # Whether it can change memory, or what an engine has to do, other than by starting it.
        self.may_write: Final = self.is_plugged or timing.stores or timing.is_fence
        self.is_timed_by_operands: Final = timing.timed_by_operands
        self.access_size: Final[i64] = row.element_bits >> 3
        fields = [_field_of(operand) for operand in row.operands]
        named = {field.name: field for field in fields}
        self.fields: Final = fields
        self.rd: Final = named.get("rd", ABSENT)
        self.rs1: Final = named.get("rs1", ABSENT)
        self.rs2: Final = named.get("rs2", ABSENT)
        self.rs3: Final = named.get("rs3", ABSENT)
        self.imm: Final = named.get("imm", ABSENT)
        self.csr: Final = named.get("csr", ABSENT)
        self.vtype: Final = named.get("vtype", ABSENT)
        self._vm: Final = named.get("vm", ABSENT)
        self._may_read_v0: Final = "vm" in named or "v0" in named
        self.x_sources: Final = [each for each in fields if each.is_x and each.reads]
        self.x_results: Final = [each for each in fields if each.is_x and each.writes]
        self.f_sources: Final = [each for each in fields if each.is_f and each.reads]
        self.f_results: Final = [each for each in fields if each.is_f and each.writes]

    def reads_v0(self, word: i64) -> bool:
        return self._may_read_v0 and self._vm.value(word) == 0


def registers(fields: list[Field], word: i64) -> i64:
    """A bit for each register that the fields name."""
    found: i64 = 0
    for field in fields:
        found |= i64(1) << field.value(word)
    return found


# By the row's identity, since its hash is slow. A layout keeps its row alive.
_LAYOUTS: Final[dict[int, Layout]] = {}


def layout_of(row: Row) -> Layout:
    layout = _LAYOUTS.get(id(row))
    if layout is None:
        layout = _LAYOUTS[id(row)] = Layout(row)
    return layout
