"""The calls in progress, recorded as they happen.

Nothing is unwound, so a backtrace needs no call-frame information, which assembly lacks and which compilers leave
wrong in epilogues. It is right even when the program has overwritten its stack.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr, u32

from coralsim.core.hart import FlowListener, Hart
from coralsim.core.instruction import Instruction

# How far down a return looks for the call that it ends.
_DEEPEST_SEARCH: Final = 64

_RA: Final = 1
_SP: Final = 2


@final
@mypyc_attr(acyclic=True)
class Call:
    """A jump from `site` that left a return address, or a trap there, with the registers just before it."""

    def __init__(self, hart: Hart, site: i64, target: i64, instructions: i64, is_trap: bool, registers: bool) -> None:
        self.site: Final = site
        self.target: Final = target
        self.instructions: Final = instructions
        self.is_trap: Final = is_trap
        self.stack_pointer: Final[i64] = hart.read_x(_SP)
        self.x: Final = hart.x[:] if registers else vec[u32]()
        self.f: Final = hart.f[:] if registers else vec[u32]()


@final
class CallStack(FlowListener):
    """A program that uses `call` as a plain jump never returns, so the oldest calls are forgotten past `most`."""

    def __init__(self, hart: Hart, most: i64, keeps_registers: bool) -> None:
        self._hart: Final = hart
        self._most: Final = most
        self._keeps_registers: Final = keeps_registers
        self._forgotten: i64 = 0
        self.calls: list[Call] = []

    def depth(self) -> i64:
        return self._forgotten + len(self.calls)

    def on_jump(self, jump: Instruction, target: i64) -> None:
        if jump.rd != 0:
            self._push(jump.pc, target, self._hart.instructions - 1, False)
        elif jump.rs1 != 0 and not self._return_to(target) and jump.rs1 == _RA:
            self._return_elsewhere()

    def _return_to(self, target: i64) -> bool:
        calls = self.calls
        height: i64 = len(calls)
        for index in range(height - 1, max(height - _DEEPEST_SEARCH, 0) - 1, -1):
            if calls[index].site + 4 == target and not calls[index].is_trap:
                self._unwind(index)
                return True
        return False

    def _return_elsewhere(self) -> None:
        """Follow a return past several callers, as longjmp makes. The stack pointer tells which calls are over."""
        calls, stack_pointer = self.calls, self._hart.read_x(_SP)
        while calls and calls[-1].stack_pointer < stack_pointer:
            calls.pop()
        if calls and calls[-1].stack_pointer == stack_pointer:
            calls.pop()

    def on_trap(self, pc: i64, is_interrupt: bool) -> None:
        self._push(pc, -1, self._hart.instructions - (0 if is_interrupt else 1), True)

    def on_trap_return(self) -> None:
        for depth in range(len(self.calls) - 1, -1, -1):
            if self.calls[depth].is_trap:
                self._unwind(depth)
                return

    def _push(self, site: i64, target: i64, instructions: i64, is_trap: bool) -> None:
        if len(self.calls) == self._most:
            del self.calls[: self._most // 2]
            self._forgotten += self._most // 2
        self.calls.append(Call(self._hart, site, target, instructions, is_trap, self._keeps_registers))

    def _unwind(self, height: i64) -> None:
        while len(self.calls) > height:
            self.calls.pop()
