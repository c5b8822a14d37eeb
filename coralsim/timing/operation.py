"""What the dispatch stage knows of an instruction: its hazards and the lanes that can take it."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from coralsim.core.code import Code
from coralsim.core.instruction import Instruction
from coralsim.core.layout import Field, registers
from coralsim.isa import csrs, kinds
from coralsim.isa.operands import RD
from coralsim.isa.traits import Addressing, Unit
from coralsim.timing.demand import Demand
from coralsim.timing.retirement import FLOAT_WRITE, NOTHING
from coralsim.timing.table import Table

_FLOAT_ACCESS_BYTES: Final = 4
_RD: Final = Field(RD)
# Looking up an enum's member takes as long as a call, and an operation is made for every word.
_MEMORY_UNITS: Final = (Unit.LSU, Unit.VECTOR_AND_LSU)
_VECTOR_UNITS: Final = (Unit.VECTOR, Unit.VECTOR_AND_LSU)
_MULTIPLIER: Final = Unit.MULTIPLIER
_DIVIDER: Final = Unit.DIVIDER
_FLOAT_UNIT: Final = Unit.FLOAT
_STRIDED: Final = Addressing.STRIDED
_INDEXED: Final = (Addressing.UNORDERED_INDEXED, Addressing.ORDERED_INDEXED)
_ORDERED: Final = Addressing.ORDERED_INDEXED
_WHOLE_REGISTERS: Final = Addressing.WHOLE_REGISTERS


def is_predicted_taken(instruction: Instruction) -> bool:
    return instruction.kind == kinds.JAL or (instruction.kind == kinds.BRANCH and instruction.imm < 0)


@final
class Operation:
    """A row's traits, with what follows from its operands, in fields that the compiled core reads at no cost.

    One serves its word at every address.
    """

    def __init__(self, instruction: Instruction) -> None:
        kind, row, layout = instruction.kind, instruction.row, instruction.layout
        timing, traits = layout.timing_class, row.traits
        self.instruction: Final = instruction
        self.word: Final[i64] = instruction.word
        # Its demand when nothing is special, and the last other one.
        self.usual: Demand | None = None
        self.unusual: Demand | None = None
        self.unusual_key: i64 = -1
        # Of a vector instruction: what it was last given, and the key for that.
        self.last_given: i64 = -1
        self.last_key: i64 = 0
        self.is_masked: Final = instruction.masked
        self.is_predicted_taken: Final = is_predicted_taken(instruction)
        self.kind: Final[i64] = kind
        self.is_memory: Final = timing.unit in _MEMORY_UNITS
        self.is_vector: Final = timing.is_vector
        self.uses_multiplier: Final = timing.unit is _MULTIPLIER
        self.uses_divider: Final = timing.unit is _DIVIDER
        self.uses_float_unit: Final = timing.unit is _FLOAT_UNIT
        self.has_uops: Final = timing.unit in _VECTOR_UNITS
        self.own_unit: Final = row.own_unit
        self.uses_own_unit: Final = row.own_unit is not None
        # Its accesses are whatever its plug-in made.
        self.reaches_memory: Final = row.own_unit is not None and row.own_unit.reaches_memory
        self.uses_tiles: Final = timing.uses_tiles
        self.stores: Final = timing.stores
        self.is_fence: Final = timing.is_fence
        self.ends_group: Final = timing.ends_group
        self.is_jump: Final = timing.is_jump
        self.redirects: Final = timing.redirects
        self.cycles: Final[i64] = timing.cycles
        self.timed_by_operands: Final = timing.timed_by_operands
        self.reads_vxsat: Final = kind == kinds.CSR and instruction.csr == csrs.VXSAT
        writes_csr = kind == kinds.CSR and (traits.always_writes or instruction.rs1 | instruction.imm != 0)
        self.changes_vector_csr: Final = writes_csr and instruction.csr in (csrs.VSTART, csrs.VXSAT, csrs.VXRM)
        self.has_scalar_result: Final = any(field.writes and not field.is_v for field in layout.fields)
        self.is_signed: Final = traits.signed
        self.is_root: Final = traits.root
        self.is_reversed: Final = traits.reversed
        self.has_vector_source: Final = layout.rs1.is_v
        # Whether its time follows registers that it may overwrite, which must be read before it executes. If not, the
        # time of a slide or gather may still follow an offset in an x register.
        self.reads_operands: Final = timing.timed_by_operands and (
            self.has_vector_source
            if kind == kinds.VECTOR_PERMUTE
            else instruction.masked or kind != kinds.VECTOR_FLOAT_REDUCE
        )
        self.has_scalar_offset: Final = kind == kinds.VECTOR_PERMUTE and instruction.x_reads != 0 and not traits.by_one
        self.is_strided: Final = traits.addressing is _STRIDED
        self.is_indexed: Final = traits.addressing in _INDEXED
        self.is_ordered: Final = traits.addressing is _ORDERED
        self.moves_whole_registers: Final = traits.addressing is _WHOLE_REGISTERS
        self.fields: Final[i64] = row.fields
        # The LSU takes every float access for a word.
        is_float = instruction.f_reads | instruction.f_writes != 0
        self.access_size: Final[i64] = i64(_FLOAT_ACCESS_BYTES) if is_float else instruction.access_size

        # Within one cycle x0 is a register like any other: a read of it waits for a write in an earlier lane.
        self.reads: Final[i64] = registers(layout.x_sources, instruction.word)
        # Addresses and store data go to their bus straight from the register file, without the write bypass.
        base: i64 = 1 << instruction.rs1 if self.is_memory or kind == kinds.JALR else i64(0)
        self.reads_unbypassed: Final[i64] = self.reads if kind == kinds.STORE else base
        # The hazard check takes the field of rd for an x register in all but branches and integer stores.
        destination: i64 = 1 << _RD.value(instruction.word)
        claims_nothing = (
            kind == kinds.BRANCH or kind == kinds.STORE or (kind == kinds.OWN_UNIT and not self.has_scalar_result)
        )
        self.claims: Final[i64] = i64(0) if claims_nothing else destination
        self.float_registers: Final[i64] = (
            instruction.f_reads | instruction.f_writes | (destination if kind == kinds.FLOAT_STORE else i64(0))
        )

        self.alone: Final = timing.is_fence or timing.alone or self.float_registers != 0
        self.first_lane_only: Final = self.alone or timing.first_lane_only
        # These read vtype, vl or vstart as they dispatch.
        self.needs_vector_config: Final = self.is_vector and (self.is_memory or traits.checks_vstart)
        # The retirement event of the x or f register that it writes.
        self.write: Final[i64] = (
            FLOAT_WRITE + instruction.rd
            if instruction.f_writes
            else instruction.rd
            if instruction.x_writes
            else i64(NOTHING)
        )


@final
class Operations:
    def __init__(self, code: Code) -> None:
        self._code: Final = code
        self._numbers: Final = Table()
        self._all = vec[Operation]()

    def of(self, word: i64) -> Operation:
        index = self._numbers.find(word, 0)
        if index >= 0:
            return self._all[self._numbers.cell(index)]
        self._numbers.add(word, 0, len(self._all), 0)
        operation = Operation(self._code.template(word))
        self._all = append(self._all, operation)
        return operation

    def at(self, pc: i64) -> Operation:
        return self.of(self._code.executed_word(pc))

    def forget(self) -> None:
        self._numbers.clear()
        self._all = vec[Operation]()
