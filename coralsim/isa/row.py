"""One instruction's declaration."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from coralsim.isa.operands import Operand, bits_of
from coralsim.isa.traits import CLASSES, ORDINARY, TimingClass, Traits

# The extension of every row that a plug-in adds.
PLUGIN: Final = "plug-in"


class OwnUnit(NamedTuple):
    """The timing of a plug-in's instruction on a unit of its own. The first two count those of all the plug-ins."""

    instruction: int
    unit: int
    latency: int
    interval: int
    reaches_memory: bool


class Row(NamedTuple):
    mnemonic: str
    # The word with every operand zero.
    match: int
    # In assembly order.
    operands: tuple[Operand, ...]
    # The timing class, from `kinds`.
    kind: int
    extension: str
    # What semantics key on. Vector rows that differ only in their operands share one.
    operation: str
    # The size of a scalar access, or the EEW that a vector instruction encodes.
    element_bits: int = 0
    # The fields of a segment, or the registers of a whole-register instruction.
    fields: int = 1
    # The values of SEW at which a vector instruction is legal. None: it ignores vtype, and runs while vill is set.
    sews: tuple[int, ...] | None = None
    # The destination may overlap no source, the mask included: stricter than the rule that the widths give.
    disjoint: bool = False
    # Illegal unless vstart is 0.
    from_start: bool = False
    # How its timing differs from that of others in its class.
    traits: Traits = ORDINARY
    own_unit: OwnUnit | None = None

    @property
    def timing_class(self) -> TimingClass:
        return CLASSES[self.kind]

    @property
    def mask(self) -> int:
        """The bits that identify the instruction: all that no operand holds."""
        mask = 0xFFFFFFFF
        for operand in self.operands:
            mask ^= bits_of(operand.slices)
        return mask

    def operand(self, name: str) -> Operand | None:
        for operand in self.operands:
            if operand.name == name:
                return operand
        return None

    def encode(self, values: Sequence[int]) -> int:
        """The word for one value per operand, each within its operand's `values`."""
        return self.match | sum(operand.encode(value) for operand, value in zip(self.operands, values, strict=True))

    def decode(self, word: int) -> tuple[int, ...]:
        return tuple(operand.decode(word) for operand in self.operands)
