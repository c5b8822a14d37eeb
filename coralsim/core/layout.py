"""Where a row keeps its operands, as plain numbers. Reading the row for each word would take ten times as long."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.isa.operands import Operand, Syntax
from coralsim.isa.row import PLUGIN, Row


@final
class Field:
    """An operand's bits. Without an operand it has none, and its value is 0."""

    def __init__(self, operand: Operand | None) -> None:
        slices = () if operand is None else operand.slices
        self._positions: Final = vec[i64]([position for position, _, _ in slices])
        self._masks: Final = vec[i64]([(1 << length) - 1 for _, length, _ in slices])
        self._lows: Final = vec[i64]([low for _, _, low in slices])
        self._sign: Final[i64] = -operand.values.start if operand is not None and operand.signed else 0

    def value(self, word: i64) -> i64:
        value: i64 = 0
        for index in range(len(self._positions)):
            value |= (word >> self._positions[index] & self._masks[index]) << self._lows[index]
        return (value ^ self._sign) - self._sign


@final
class Layout:
    def __init__(self, row: Row) -> None:
        self.row: Final = row
        self.kind: Final[i64] = row.kind
        self.is_vector: Final = row.timing_class.is_vector
        # Tools execute such an instruction again on other operands, which would disturb a plug-in's state.
        self.is_integer: Final = row.timing_class.is_integer and row.extension != PLUGIN
        self.is_plugged: Final = row.extension == PLUGIN
        # Worth a try by `machine.sprint`.
        self.may_be_usual: Final = not (row.timing_class.alone or row.timing_class.timed_by_operands)
        # Whether it can change memory, or what an engine has to do, other than by starting it.
        self.may_write: Final = self.is_plugged or row.timing_class.stores or row.timing_class.is_fence
        self.is_timed_by_operands: Final = row.timing_class.timed_by_operands
        self.access_size: Final[i64] = row.element_bits >> 3
        self.rd: Final = Field(row.operand("rd"))
        self.rs1: Final = Field(row.operand("rs1"))
        self.rs2: Final = Field(row.operand("rs2"))
        self.rs3: Final = Field(row.operand("rs3"))
        self.imm: Final = Field(row.operand("imm"))
        self.csr: Final = Field(row.operand("csr"))
        self._vm: Final = Field(row.operand("vm"))
        self._may_read_v0: Final = (row.operand("vm") or row.operand("v0")) is not None
        self.x_sources: Final = [Field(each) for each in row.operands if each.syntax is Syntax.X and each.reads]
        self.x_results: Final = [Field(each) for each in row.operands if each.syntax is Syntax.X and each.writes]
        self.f_sources: Final = [Field(each) for each in row.operands if each.syntax is Syntax.F and each.reads]
        self.f_results: Final = [Field(each) for each in row.operands if each.syntax is Syntax.F and each.writes]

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
