"""CSR accesses, fences, and the instructions that trap, wait or halt."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.config.presets import presets_with_csr
from coralsim.core import causes
from coralsim.core.csr_file import NO_SUCH_CSR, read_csr, write_csr
from coralsim.core.hart import AT_EBREAK, HALTED, WAITING, Hart
from coralsim.core.instruction import Instruction
from coralsim.isa import csrs

_UNIMP: Final = 0xC000_1073
_INSTEAD: Final = {
    "cycle": "mcycle",
    "cycleh": "mcycleh",
    "time": "mcycle",
    "timeh": "mcycleh",
    "instret": "minstret",
    "instreth": "minstreth",
    "vcsr": "vxrm and vxsat",
}


class CsrAccess(Instruction):
    def written(self, old: i64, source: i64) -> i64:
        raise NotImplementedError

    def writes(self) -> bool:
        return self.rs1 != 0 or self.imm != 0

    def execute(self, hart: Hart) -> None:
        # minstret does not count this instruction until it is done, and a value written replaces that count.
        hart.instructions -= 1
        old: i64 = read_csr(hart, self.csr)
        hart.instructions += 1
        if old == NO_SUCH_CSR:
            hart.trap(self.pc, causes.ILLEGAL_INSTRUCTION, 0, self.explain_absence())
            return
        if self.writes():
            write_csr(hart, self.csr, self.written(old, hart.read_x(self.rs1) | self.imm))
            if self.csr == csrs.MCYCLE or self.csr == csrs.MCYCLEH:
                hart.mcycle_offset -= 1  # the write takes the place of that cycle's increment
        hart.write_x(self.rd, old)

    def explain_absence(self) -> str:
        if self.word == _UNIMP:
            return "unimp, which compilers put where execution must not reach"
        name = csrs.CSR_NAMES.get(self.csr, f"{self.csr:#x}")
        owners = presets_with_csr(self.csr)
        if owners:
            origin = ": the article's engines exist on no chip" if name in csrs.ENGINE_CSRS else ""
            return f"this machine has no CSR {name}, which is only on --machine {owners}{origin}"
        return f"this core has no CSR {name}" + (f"; use {_INSTEAD[name]}" if name in _INSTEAD else "")


@final
class CsrWrite(CsrAccess):
    def writes(self) -> bool:
        return True

    def written(self, old: i64, source: i64) -> i64:
        return source


@final
class CsrSet(CsrAccess):
    def written(self, old: i64, source: i64) -> i64:
        return old | source


@final
class CsrClear(CsrAccess):
    def written(self, old: i64, source: i64) -> i64:
        return old & ~source


@final
class Fence(Instruction):
    def execute(self, hart: Hart) -> None:
        """Accesses are already in order, and a write to code drops its decoded form at once."""


@final
class EnvironmentCall(Instruction):
    def execute(self, hart: Hart) -> None:
        hart.trap(self.pc, causes.ECALL, -1, "there is no operating system to answer it; print and exit through HTIF")


@final
class Break(Instruction):
    def execute(self, hart: Hart) -> None:
        hart.record_cause(causes.EBREAK)
        hart.stored_csrs[csrs.MTVAL] = self.pc
        hart.stop(self.pc, AT_EBREAK)


@final
class Pause(Instruction):
    def execute(self, hart: Hart) -> None:
        hart.stop(self.pc, HALTED)


@final
class TrapReturn(Instruction):
    def execute(self, hart: Hart) -> None:
        hart.return_from_handler()


@final
class WaitForInterrupt(Instruction):
    def execute(self, hart: Hart) -> None:
        hart.state = WAITING
        hart.review_interrupts()


SYSTEM: Final[dict[str, type[Instruction]]] = {
    "csrrw": CsrWrite,
    "csrrwi": CsrWrite,
    "csrrs": CsrSet,
    "csrrsi": CsrSet,
    "csrrc": CsrClear,
    "csrrci": CsrClear,
    "fence": Fence,
    "fence.tso": Fence,
    "fence.i": Fence,
    "ecall": EnvironmentCall,
    "ebreak": Break,
    "mpause": Pause,
    "mret": TrapReturn,
    "wfi": WaitForInterrupt,
}
