"""How a run ended, and what coralsim has to say about it."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from coralsim.config import Config
from coralsim.program import Program, disassemble

Status = Literal["halted", "fault", "limit", "stopped"]
Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Diagnostic:
    """A finding about the instruction at `pc`. Texts that the program cannot supply are None."""

    kind: str
    message: str
    pc: int
    severity: Severity = "error"
    cycle: int | None = None
    symbol: str | None = None
    source: str | None = None
    disassembly: str | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def place(self) -> str:
        """`pc 0x1c in kernel+0x4 (kernel.s:12): lw a0, 0(a1)`, as far as known."""
        symbol = f" in {self.symbol}" if self.symbol else ""
        source = f" ({self.source})" if self.source else ""
        return f"pc {self.pc:#x}{symbol}{source}" + (f": {self.disassembly}" if self.disassembly else "")

    def __str__(self) -> str:
        return f"{self.severity}: {self.kind}: {self.message}\n  at {self.place}"


def locate(program: Program, pc: int, word: int | None, config: Config) -> dict[str, Any]:
    """The fields of a `Diagnostic` that say where `pc` is. `word` is the instruction there."""
    line = program.line_at(pc)
    return {
        "pc": pc,
        "symbol": program.describe(pc) if program.symbol_at(pc) else None,
        "source": str(line) if line else None,
        "disassembly": None if word is None else disassemble(word, pc, program, config),
    }


@dataclass(frozen=True)
class Result:
    """The state of a run, counted from the program's start.

    `halted` is a clean end and `fault` a failed one. After `limit` and `stopped` (by a step, a breakpoint or an
    observer) the run can go on. In functional mode every count of cycles is None.
    """

    status: Status
    reason: str
    cycles: int | None
    instructions: int
    pc: int
    exit_code: int | None
    output: str
    diagnostics: tuple[Diagnostic, ...]
    dma_busy_cycles: int | None
    matrix_busy_cycles: int | None
    assumptions: tuple[str, ...]
    notes: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def ok(self) -> bool:
        """Whether the program halted cleanly, and nothing found an error."""
        return self.status == "halted" and all(each.severity != "error" for each in self.diagnostics)

    def to_json(self) -> dict[str, Any]:
        """The object that `coralsim run --json` prints."""
        return {
            **vars(self),
            "diagnostics": [asdict(each) for each in self.diagnostics],
            "assumptions": list(self.assumptions),
            "notes": list(self.notes),
        }
