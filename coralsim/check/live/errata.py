"""Notices the instructions that the chip would not execute as the specification says."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.check.live.findings import ERRATUM, Findings
from coralsim.core import errata
from coralsim.core.causes import STORE_FAULT
from coralsim.core.errata import Erratum
from coralsim.core.hart import HUNG, Hart
from coralsim.core.instruction import Instruction
from coralsim.core.softfloat import FLAGS_SHIFT, INEXACT
from coralsim.core.vector.arithmetic import ToScalar
from coralsim.core.vector.instruction import VectorInstruction
from coralsim.core.vector.state import sew_of
from coralsim.isa import csrs, kinds

_PLAIN_KINDS: Final[i64] = sum(
    1 << kind
    for kind in (kinds.ALU, kinds.MULTIPLY, kinds.DIVIDE, kinds.BRANCH, kinds.JAL, kinds.JALR, kinds.LOAD, kinds.STORE)
)


@final
class Errata:
    def __init__(self, hart: Hart, found: Findings) -> None:
        self._hart: Final = hart
        self._found: Final = found
        # As the last instruction that could change them left them.
        self.vstart: i64 = hart.vector.vstart
        self.flags: i64 = hart.fflags
        # Those of them that no scalar instruction raised first.
        self.vector_flags: i64 = 0

    def concerns(self, kind: i64) -> bool:
        return _PLAIN_KINDS >> kind & 1 == 0

    def follow(self, instruction: Instruction) -> None:
        """Straight after it has executed."""
        hart = self._hart
        case = self._vector_case(instruction) if instruction.is_vector else self._scalar_case(instruction)
        self.vstart, self.flags = hart.vector.vstart, hart.fflags
        # A run that has hung says so itself.
        if case is not None and hart.state != HUNG:
            self._report(instruction, case)

    def on_trap(self, instruction: Instruction, cause: i64) -> None:
        if cause == STORE_FAULT:
            self._report(instruction, errata.LATE_TRAP)

    def _report(self, instruction: Instruction, case: Erratum) -> None:
        if self._found.is_new(ERRATUM, instruction.pc):
            self._found.erratum(instruction, case)

    def _scalar_case(self, instruction: Instruction) -> Erratum | None:
        hart, kind = self._hart, instruction.kind
        if hart.trapped:
            return None
        if kind == kinds.FLOAT_LOAD or kind == kinds.FLOAT_STORE:
            return errata.HALF_ACCESS if instruction.access_size == 2 else None
        if kind == kinds.FLOAT_DIVIDE or kind == kinds.FLOAT_SQRT:
            return errata.LOW_QUOTIENT if hart.division_flags & INEXACT >> FLAGS_SHIFT else None
        if kind == kinds.CSR and (instruction.csr == csrs.FFLAGS or instruction.csr == csrs.FCSR):
            is_misled = instruction.rd != 0 and self.vector_flags != 0
            self.vector_flags &= hart.fflags
            return errata.SILENT_FLAGS if is_misled else None
        return errata.FENCE_TSO if kind == kinds.FENCE and instruction.row.operation == "fence.tso" else None

    def _vector_case(self, instruction: Instruction) -> Erratum | None:
        hart = self._hart
        self.vector_flags |= hart.fflags & ~self.flags
        if not isinstance(instruction, VectorInstruction):
            return None
        if not instruction.is_harmless(hart) or self.vstart != 0:
            if (hang := errata.vector_hang(hart, instruction, self.vstart)) is not None or hart.trapped:
                return hang
            if errata.has_few_indices(hart, instruction):
                return errata.SHORT_GATHER
        if self.vstart != 0:
            return errata.STALE_START
        if instruction.kind == kinds.VECTOR_LOAD and instruction.masked and errata.leaves_mask_over(hart, instruction):
            return errata.LEFT_OVER_MASK
        if instruction.x_writes != 0 and isinstance(instruction, ToScalar) and sew_of(hart.vector.vtype) < 32:
            return errata.UNSIGNED_MOVE if hart.read_x(instruction.rd) >> 31 else None
        return None
