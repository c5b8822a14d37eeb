"""What timing knows of a row: the traits of its class, and those that set it apart within the class."""

from enum import Enum, auto
from typing import Final, NamedTuple

from coralsim.isa import kinds

# The most instructions that dispatch in one cycle.
LANES: Final = 4
# Every other operation of the scalar float unit takes the read port that vector instructions get their scalar from.
WITHOUT_READ_PORT_0: Final = ("fadd.s", "fsub.s", "fmv.w.x")


class Unit(Enum):
    """What the scalar core hands an instruction to."""

    NONE = auto()  # it is over in a cycle
    MULTIPLIER = auto()
    DIVIDER = auto()
    FLOAT = auto()
    LSU = auto()
    VECTOR = auto()
    VECTOR_AND_LSU = auto()
    OWN = auto()  # a plug-in's


class TimingClass(NamedTuple):
    unit: Unit = Unit.NONE
    # It takes an entry of the vector unit's front end.
    is_vector: bool = False
    # Its result, or its direction, follows from x registers and its immediate alone.
    is_integer: bool = False
    stores: bool = False
    first_lane_only: bool = False
    # Nothing dispatches beside it.
    alone: bool = False
    # It is alone, and waits for the LSU to drain.
    is_fence: bool = False
    # Nothing behind it dispatches in its cycle.
    ends_group: bool = False
    # It retires only once the instruction after it has been fetched.
    is_jump: bool = False
    # Fetch cannot predict it, and starts again behind it.
    redirects: bool = False
    # Its time in its unit: a fixed one, or at most this long if it is a scalar float one that follows its operands.
    cycles: int = 1
    timed_by_operands: bool = False
    # Only the last of its micro-ops has a result.
    accumulates: bool = False
    # Its micro-ops go to the matrix unit of Zvt.
    uses_tiles: bool = False


_VECTOR = TimingClass(Unit.VECTOR, is_vector=True)
_TILES = _VECTOR._replace(uses_tiles=True)
_FENCE = TimingClass(is_fence=True)
_JUMP = TimingClass(ends_group=True, is_jump=True)
_TRAP_JUMP = TimingClass(first_lane_only=True, ends_group=True, redirects=True)

CLASSES = {
    kinds.ALU: TimingClass(is_integer=True),
    kinds.MULTIPLY: TimingClass(Unit.MULTIPLIER, is_integer=True),
    kinds.DIVIDE: TimingClass(Unit.DIVIDER, is_integer=True, first_lane_only=True, timed_by_operands=True),
    kinds.BRANCH: _JUMP._replace(is_integer=True),
    kinds.JAL: _JUMP,
    kinds.JALR: _JUMP._replace(redirects=True),
    kinds.LOAD: TimingClass(Unit.LSU),
    kinds.STORE: TimingClass(Unit.LSU, stores=True),
    kinds.CSR: TimingClass(alone=True),
    kinds.FENCE: TimingClass(first_lane_only=True),
    kinds.FENCE_I: _FENCE,
    kinds.ECALL: _TRAP_JUMP,
    kinds.EBREAK: _FENCE,
    kinds.MRET: _TRAP_JUMP,
    kinds.WFI: _FENCE._replace(redirects=True),
    kinds.MPAUSE: _FENCE,
    kinds.ILLEGAL: TimingClass(first_lane_only=True),
    kinds.FLOAT_LOAD: TimingClass(Unit.LSU),
    kinds.FLOAT_STORE: TimingClass(Unit.LSU, stores=True),
    kinds.FLOAT_ARITHMETIC: TimingClass(Unit.FLOAT),
    kinds.FLOAT_DIVIDE: TimingClass(Unit.FLOAT, cycles=14, timed_by_operands=True),
    kinds.FLOAT_SQRT: TimingClass(Unit.FLOAT, cycles=14, timed_by_operands=True),
    kinds.FLOAT_COMPARE: TimingClass(Unit.FLOAT),
    kinds.FLOAT_CONVERT: TimingClass(Unit.FLOAT, cycles=4),
    kinds.FLOAT_MOVE: TimingClass(Unit.FLOAT),
    kinds.VECTOR_CONFIGURE: TimingClass(is_vector=True),
    kinds.VECTOR_LOAD: TimingClass(Unit.VECTOR_AND_LSU, is_vector=True),
    kinds.VECTOR_STORE: TimingClass(Unit.VECTOR_AND_LSU, is_vector=True, stores=True),
    kinds.VECTOR_ALU: _VECTOR,
    kinds.VECTOR_COMPARE: _VECTOR._replace(accumulates=True),
    kinds.VECTOR_MASK: _VECTOR,
    kinds.VECTOR_MULTIPLY: _VECTOR,
    kinds.VECTOR_DIVIDE: _VECTOR._replace(timed_by_operands=True),
    kinds.VECTOR_REDUCE: _VECTOR._replace(accumulates=True),
    kinds.VECTOR_PERMUTE: _VECTOR._replace(timed_by_operands=True),
    kinds.VECTOR_FLOAT_ARITHMETIC: _VECTOR,
    kinds.VECTOR_FLOAT_DIVIDE: _VECTOR._replace(timed_by_operands=True),
    kinds.VECTOR_FLOAT_SELECT: _VECTOR,
    kinds.VECTOR_FLOAT_COMPARE: _VECTOR._replace(accumulates=True),
    kinds.VECTOR_FLOAT_CONVERT: _VECTOR,
    kinds.VECTOR_FLOAT_ESTIMATE: _VECTOR,
    kinds.VECTOR_FLOAT_REDUCE: _VECTOR._replace(accumulates=True, timed_by_operands=True),
    kinds.TILE_LOAD: _TILES._replace(unit=Unit.VECTOR_AND_LSU),
    kinds.TILE_STORE: _TILES._replace(unit=Unit.VECTOR_AND_LSU, stores=True),
    kinds.TILE_READ: _TILES,
    kinds.TILE_WRITE: _TILES,
    kinds.TILE_ZERO: _TILES,
    kinds.TILE_DISCARD: TimingClass(is_vector=True),
    kinds.TILE_MULTIPLY: _TILES,
    kinds.OWN_UNIT: TimingClass(Unit.OWN),
    kinds.VECTOR_OWN_UNIT: _VECTOR,
    kinds.VECTOR_OWN_UNIT_TO_SCALAR: _VECTOR._replace(accumulates=True),
}


class Addressing(Enum):
    """Of a vector load or store."""

    UNIT_STRIDE = auto()
    MASK = auto()
    WHOLE_REGISTERS = auto()
    STRIDED = auto()
    UNORDERED_INDEXED = auto()
    ORDERED_INDEXED = auto()


class Permutation(Enum):
    GATHER = auto()
    SLIDE_UP = auto()
    SLIDE_DOWN = auto()
    COMPRESS = auto()


class Traits(NamedTuple):
    # A division that takes its operands as signed; one that divides its first source by its second; a square root.
    signed: bool = False
    reversed: bool = False
    root: bool = False
    # A multiply-add, which counts as two operations.
    fused: bool = False
    # A CSR access that writes even if its source field is zero.
    always_writes: bool = False
    addressing: Addressing | None = None
    permutation: Permutation | None = None
    # A slide by one element, whose scalar is data and no offset.
    by_one: bool = False
    # It takes both stages of a vector ALU.
    uses_adder: bool = False
    # A mask instruction that runs in the reduction unit, and one that takes a cycle there for every few mask bits.
    counts_mask_bits: bool = False
    scans_mask: bool = False
    # The cycles for which each micro-op of a reduction holds the head of its station.
    issue_cycles: int = 1
    # It has no vs2, but the hazard check takes the zeros in that field for v0.
    awaits_v0: bool = False
    # Under a mask it reads the old destination.
    merges_when_masked: bool = False
    # The dispatch stage checks that vstart is 0, for which the vector configuration must have settled.
    checks_vstart: bool = False


ORDINARY = Traits()
