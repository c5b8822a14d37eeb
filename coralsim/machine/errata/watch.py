"""Executes the instructions that may meet an erratum, and ends the run where the chip would go wrong.

No sprint meets one: such an instruction has no shortcut, or declines it, or is fenced off while something is followed.
"""

from typing import Any, Final, final

from mypy_extensions import i64, mypyc_attr

from coralsim.config import Config
from coralsim.config.devices import device_at
from coralsim.core import causes, errata
from coralsim.core.access import effective_address
from coralsim.core.bits import WORD
from coralsim.core.code import Code
from coralsim.core.decoder import DecodeCache
from coralsim.core.errata import DOUBTFUL, STOPS, Erratum
from coralsim.core.floating import FloatArithmetic
from coralsim.core.hart import HALTED, Hart
from coralsim.core.instruction import Instruction
from coralsim.core.system import CsrAccess
from coralsim.core.vector.arithmetic import ToScalar
from coralsim.core.vector.decode import Configure
from coralsim.core.vector.instruction import VectorInstruction
from coralsim.core.vector.registers import element
from coralsim.core.vector.state import sew_of, vlmax_of
from coralsim.isa import csrs, kinds
from coralsim.isa.vtype import ALTFMT, VILL, VLENB
from coralsim.machine.errata import vectors
from coralsim.machine.errata.differences import NOWHERE, Differences
from coralsim.memory.memory import UNMAPPED
from coralsim.timing.pipeline import CorePipeline

_PLAIN_KINDS: Final[i64] = sum(
    1 << kind
    for kind in (kinds.ALU, kinds.MULTIPLY, kinds.DIVIDE, kinds.BRANCH, kinds.JAL, kinds.JALR, kinds.LOAD, kinds.STORE)
)
_A0: Final = 10
_FLAGS: Final = 0x1F
_TYPE_BITS: Final = 0xFF
# A difference's origin is a pc, with an index into these in its lowest bits.
_DIFFERING: Final = (errata.UNSIGNED_MOVE, errata.SILENT_FLAGS, errata.STALE_START, errata.HALF_ACCESS)
_FROM_MOVE: Final = 0
_FROM_FLAGS: Final = 1
_FROM_START: Final = 2
_FROM_HALF_LOAD: Final = 3
_PLAIN_STATE: Final = ("stale_start", "stale_start_pc", "left_over_mask_pc", "late_trap_pc", "case")


@mypyc_attr(allow_interpreted_subclasses=True)
class ErrataListener:
    def is_silenced(self, pc: int) -> bool:
        return False

    def on_erratum(self, pc: int, case: Erratum, message: str) -> None:
        """One that has not ended the run."""


@final
class Watch:
    def __init__(self, config: Config, hart: Hart, code: Code, decoder: DecodeCache, pipeline: CorePipeline | None):
        self._hart: Final = hart
        self._code: Final = code
        self._decoder: Final = decoder
        self._pipeline: Final = pipeline
        self._is_chip: Final = config.is_chip
        self._is_later: Final = config["core.revision"] == "later"
        self._differences: Final = Differences(hart, code, decoder)
        self.listener = ErrataListener()
        self._checker: ErrataListener | None = None
        # The instructions that have been told of, so that a loop does not tell again.
        self._told: Final[set[tuple[int, str]]] = set()
        hart.watches_errata = hart.has_chip_divider = config.is_chip
        # What has gone wrong on the chip, and has had no effect yet.
        self.stale_start: i64 = 0
        self.stale_start_pc: i64 = NOWHERE
        self.left_over_mask_pc: i64 = NOWHERE
        self.late_trap_pc: i64 = NOWHERE
        # Of the erratum that ended the run.
        self.case = ""

    def check_with(self, checker: ErrataListener | None) -> None:
        """It hears of the errata in place of the listener, on any machine."""
        self._checker = checker
        self._told.clear()
        self._hart.watches_errata = self._is_chip or checker is not None
        if not self._hart.watches_errata:
            self.restore({})

    def concerns(self, instruction: Instruction) -> bool:
        if not self._hart.watches_errata:
            return False
        return _PLAIN_KINDS >> instruction.kind & 1 == 0 or self._differences.is_following()

    def allows_sprint(self, pc: i64) -> bool:
        if not self._hart.watches_errata:
            return True
        if self._hart.vector.vstart | self.stale_start != 0 or self.left_over_mask_pc != NOWHERE:
            return False
        return not self._differences.is_following() or self._differences.fence_sprint(pc)

    def execute(self, instruction: Instruction) -> None:
        """Execute an instruction that this watch `concerns`, in place of `Hart.execute`."""
        hart = self._hart
        if self._differences.is_following() and not self._is_flags_write(instruction):
            if (origin := self._differences.follow(instruction)) != NOWHERE:
                self._meet_difference(origin, instruction.pc, f", and {_place(instruction)} uses the bits that differ")
        if isinstance(instruction, CsrAccess) and hart.state < HALTED:
            self._access_csr(instruction)
            return
        if isinstance(instruction, VectorInstruction):
            self._before_vector(instruction)
        elif isinstance(instruction, Configure):
            self._before_configure(instruction)
        elif isinstance(instruction, FloatArithmetic):
            self._before_float(instruction)
        else:
            self._before_other(instruction)
        if hart.state < HALTED:
            hart.execute(instruction)
        else:
            hart.instructions += 1

    def after_trap(self, instruction: Instruction) -> None:
        hart, cause = self._hart, self._hart.trap_cause
        if not hart.watches_errata or hart.state >= HALTED:
            return
        if cause == causes.LOAD_FAULT or (cause == causes.FETCH_FAULT and instruction.pc < hart.memory.fetch_end):
            is_load = cause == causes.LOAD_FAULT
            address: i64 = hart.stored_csrs.get(csrs.MTVAL, 0) if is_load else instruction.pc
            if device_at(address) is None and not hart.memory.has_device(address):
                subject = instruction.row.mnemonic if is_load else "a fetch"
                self._meet(errata.UNANSWERED, instruction.pc, instruction.pc, f" ({hart.trap_message})", subject)
        # These are found behind the dispatch stage.
        is_late = cause == causes.LOAD_FAULT or cause == causes.STORE_FAULT
        if is_late or (isinstance(instruction, VectorInstruction) and hart.vector.vtype == VILL):
            following: i64 = self._decoder.at(instruction.next_pc).kind
            self.late_trap_pc = i64(NOWHERE) if following in (kinds.CSR, kinds.MPAUSE) else instruction.pc

    def on_return(self) -> None:
        """A function that the host called returns. A value in a0 that it has not used must be its result."""
        pc: i64 = self._hart.pc
        self._meet_difference(self._differences.origin_if_unread(_A0), pc, ", and the function returns that value")
        self._before_end(pc)

    def _before_end(self, pc: i64) -> None:
        """What is still amiss would spoil the code that runs next."""
        self._meet_difference(self._differences.origin_of_unread_float(), pc, "")
        if self.stale_start != 0:
            self._meet(errata.STALE_START, self.stale_start_pc, pc)
        if self.left_over_mask_pc != NOWHERE:
            self._meet(errata.LEFT_OVER_MASK, self.left_over_mask_pc, pc)
        if self.late_trap_pc != NOWHERE:
            # A handler that only records the trap and halts may well be right.
            self._meet(errata.LATE_TRAP._replace(gravity=DOUBTFUL), self.late_trap_pc, pc)

    def _before_other(self, instruction: Instruction) -> None:
        kind, pc = instruction.kind, instruction.pc
        if kind == kinds.FLOAT_LOAD and instruction.access_size == 2 and not self._is_later:
            self._before_half_load(instruction)
        elif kind == kinds.FLOAT_STORE and instruction.access_size == 2:
            self._meet(errata.HALF_ACCESS, pc, pc)
        elif kind == kinds.FENCE and instruction.row.operation == "fence.tso":
            self._meet(errata.FENCE_TSO, pc, pc)
        elif kind == kinds.MRET and self.late_trap_pc != NOWHERE:
            culprit, self.late_trap_pc = self.late_trap_pc, NOWHERE
            self._meet(errata.LATE_TRAP, culprit, pc)
        elif kind == kinds.MPAUSE:
            self._before_end(pc)

    def _before_half_load(self, load: Instruction) -> None:
        memory, address = self._hart.memory, effective_address(self._hart.read_x(load.rs1), load.imm)
        if memory.region(address, 4) != UNMAPPED:
            self._differences.put_float(load.rd, load.pc | _FROM_HALF_LOAD)
        elif memory.region(address, 2) != UNMAPPED:
            self._meet(errata.HALF_ACCESS, load.pc, load.pc, ", and so reads past the end of the memory")

    def _before_float(self, instruction: FloatArithmetic) -> None:
        hart, pc = self._hart, instruction.pc
        if instruction.moves_half:
            self._meet(errata.HALF_MOVE, pc, pc)
        elif instruction.has_reserved_rounding(hart):
            # The dispatch stage checks the mode of the other operations.
            if instruction.kind in (kinds.FLOAT_SQRT, kinds.FLOAT_CONVERT) and instruction.f_reads:
                self._meet(errata.RESERVED_ROUNDING, pc, pc)
        elif self._checker is not None and instruction.misrounds_on_chip(hart):
            self._meet(errata.INEXACT_DIVISION, pc, pc)

    def _before_configure(self, instruction: Configure) -> None:
        hart = self._hart
        vtype: i64 = instruction.vtype_asked(hart)
        if vtype & ~(_TYPE_BITS | (ALTFMT if hart.vector.has_altfmt else 0)) and vlmax_of(vtype & _TYPE_BITS) != 0:
            self._meet(errata.RESERVED_TYPE, instruction.pc, instruction.pc)
        self._note_start(instruction)

    def _note_start(self, instruction: Instruction) -> None:
        if self._hart.vector.vstart != 0 and not self._is_later:
            self.stale_start, self.stale_start_pc = self._hart.vector.vstart, instruction.pc

    def _before_vector(self, instruction: VectorInstruction) -> None:
        hart, pc = self._hart, instruction.pc
        if self.stale_start != 0 and not isinstance(instruction, ToScalar):
            self.stale_start = 0
            self._meet(errata.STALE_START, self.stale_start_pc, pc, f", and {_place(instruction)} skips elements")
        if instruction.usual_plan(hart) is None:
            self._before_unusual(instruction)
        if not vectors.is_access(instruction) or hart.vector.vtype == VILL:
            return
        if self.left_over_mask_pc != NOWHERE and vectors.takes_operands_to_lsu(instruction):
            culprit, self.left_over_mask_pc = self.left_over_mask_pc, NOWHERE
            self._meet(errata.LEFT_OVER_MASK, culprit, pc, f", here {_place(instruction)}")
        if (case := vectors.access_case(hart, instruction)) is not None:
            self._meet(case, pc, pc)
        if vectors.leaves_mask_over(hart, instruction) and not self._is_later:
            self.left_over_mask_pc = pc

    def _before_unusual(self, instruction: VectorInstruction) -> None:
        hart, pc = self._hart, instruction.pc
        if instruction.f_reads & hart.float_port_victims:
            self._check_float_port(instruction)
            if instruction.usual_plan(hart) is not None:
                return
        self._note_start(instruction)
        if isinstance(instruction, ToScalar) and instruction.x_writes:
            self._before_move_to_x(instruction)
        elif (case := vectors.unusual_case(hart, instruction)) is not None:
            verdict = instruction.judge(hart)
            self._meet(case, pc, pc, f". It is illegal: {verdict}" if isinstance(verdict, str) else "")

    def _before_move_to_x(self, instruction: ToScalar) -> None:
        hart, pc = self._hart, instruction.pc
        sew: i64 = sew_of(hart.vector.vtype)
        if sew < 32 and hart.vector.vtype != VILL and not self._is_later:
            is_negative = element(hart.vector.registers, instruction.rs2 * VLENB, 0, sew >> 3) >> sew - 1 != 0
            self._differences.put(instruction.rd, WORD >> sew << sew if is_negative else 0, pc | _FROM_MOVE)

    def _check_float_port(self, instruction: VectorInstruction) -> None:
        """The scalar float unit has read port 0 for as long as it holds an operation, and then wins it."""
        hart, pc, pipeline = self._hart, instruction.pc, self._pipeline
        word: i64 = hart.float_port_word
        if not (self._decoder.at(pc - 4).word == word if pipeline is None else pipeline.is_float_unit_busy()):
            hart.float_port_victims = 0
            return
        holder = self._code.template(word)
        # The port reads that field even where it names an x register.
        register: i64 = holder.rs1
        value: i64 = hart.float_port_value if holder.f_writes >> register & 1 else hart.read_f(register)
        if value != hart.read_f(instruction.rs1):
            case = errata.POSSIBLE_FLOAT_PORT if pipeline is None else errata.FLOAT_PORT
            self._meet(case, pc, pc, f": it gets {value:#010x}, by way of the {holder.row.mnemonic} before it")

    def _is_flags_write(self, instruction: Instruction) -> bool:
        """Then `_access_csr` follows a difference in its source."""
        is_flags = instruction.kind == kinds.CSR and (instruction.csr == csrs.FFLAGS or instruction.csr == csrs.FCSR)
        differences, source = self._differences, instruction.rs1
        return is_flags and (differences.on_chip(source) ^ self._hart.read_x(source)) & ~_FLAGS == 0

    def _access_csr(self, instruction: CsrAccess) -> None:
        hart = self._hart
        if self._is_flags_write(instruction) and not self._is_later:
            flags: i64 = hart.scalar_fflags
            written: i64 = instruction.written(flags, self._differences.on_chip(instruction.rs1) | instruction.imm)
            self._differences.put(instruction.rd, hart.fflags ^ flags, instruction.pc | _FROM_FLAGS)
            hart.execute(instruction)
            hart.scalar_fflags = written & _FLAGS
            return
        if instruction.csr == csrs.VSTART and self.stale_start != 0:
            self._differences.put(instruction.rd, self.stale_start, self.stale_start_pc | _FROM_START)
            self.stale_start = 0 if instruction.writes() else self.stale_start
        hart.execute(instruction)

    def _meet_difference(self, origin: i64, pc: i64, detail: str) -> None:
        if origin != NOWHERE:
            self._meet(_DIFFERING[origin & 3], origin & ~3, pc, detail)

    def _meet(self, case: Erratum, culprit: i64, pc: i64, detail: str = "", subject: str = "") -> None:
        """The instruction at `culprit` has the erratum, which takes effect at `pc`."""
        is_told = (culprit, case.case) in self._told
        if self._hart.state >= HALTED or (case.is_fixed and self._is_later) or is_told:
            return
        subject = subject or self._decoder.at(culprit).row.mnemonic
        message = f"on the chip, {subject} {case.effect}{detail}\n  way round: {case.remedy}"
        listener = self._checker or self.listener
        if self._is_chip and case.gravity != DOUBTFUL and (case.gravity == STOPS or not listener.is_silenced(culprit)):
            self.case = case.case
            self._hart.hang(pc, culprit, message)
        else:
            self._told.add((culprit, case.case))
            listener.on_erratum(culprit, case, message)

    def save(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _PLAIN_STATE} | self._differences.save()

    def restore(self, state: dict[str, Any]) -> None:
        self.stale_start, self.case = state.get("stale_start", 0), state.get("case", "")
        for name in ("stale_start_pc", "left_over_mask_pc", "late_trap_pc"):
            setattr(self, name, state.get(name, NOWHERE))
        self._differences.restore(state)
        self._told.clear()


def _place(instruction: Instruction) -> str:
    return f"the {instruction.row.mnemonic} at {instruction.pc:#x}"
