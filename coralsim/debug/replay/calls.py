"""The calls in progress, recorded as they happen.

Nothing is unwound, so a backtrace needs no call-frame information, which assembly lacks and which compilers leave
wrong in epilogues. It is right even when the program has overwritten its stack.
"""

from typing import Final, final

from mypy_extensions import i64

from coralsim.core.hart import FlowListener, Hart
from coralsim.core.instruction import Instruction

# A program that uses `call` as a plain jump never returns, so the oldest calls are forgotten past this depth.
MOST_CALLS: Final = 1 << 15

_RA: Final = 1
_SP: Final = 2


@final
class Call:
    """A jump from `site` that left a return address, or a trap there, with the registers just before it."""

    def __init__(self, hart: Hart, site: i64, target: i64, instructions: i64, is_trap: bool) -> None:
        self.site: Final = site
        self.target: Final = target
        self.instructions: Final = instructions
        self.is_trap: Final = is_trap
        self.x: Final = hart.x[:]
        self.f: Final = hart.f[:]


@final
class CallStack(FlowListener):
    def __init__(self, hart: Hart) -> None:
        self._hart: Final = hart
        self.calls: list[Call] = []

    def on_jump(self, jump: Instruction, target: i64) -> None:
        calls = self.calls
        if jump.rd != 0:
            self._push(Call(self._hart, jump.pc, target, self._hart.instructions - 1, False))
        elif jump.rs1 != 0 and calls:
            if calls[-1].site + 4 == target and not calls[-1].is_trap:
                calls.pop()
            elif jump.rs1 == _RA:
                self._return_elsewhere()

    def _return_elsewhere(self) -> None:
        """As longjmp does. The stack pointer tells which calls are over."""
        calls, stack_pointer = self.calls, self._hart.x[_SP]
        while calls and calls[-1].x[_SP] < stack_pointer:
            calls.pop()
        if calls and calls[-1].x[_SP] == stack_pointer:
            calls.pop()

    def on_trap(self, pc: i64, is_interrupt: bool) -> None:
        self._push(Call(self._hart, pc, -1, self._hart.instructions - (0 if is_interrupt else 1), True))

    def on_trap_return(self) -> None:
        for depth in range(len(self.calls) - 1, -1, -1):
            if self.calls[depth].is_trap:
                del self.calls[depth:]
                return

    def _push(self, call: Call) -> None:
        if len(self.calls) == MOST_CALLS:
            del self.calls[: MOST_CALLS // 2]
        self.calls.append(call)
