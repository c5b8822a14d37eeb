"""The core's side of an instruction that a plug-in adds. What it does is in `machine.plugins`."""

from __future__ import annotations

from typing import TYPE_CHECKING, final

from mypy_extensions import mypyc_attr

from coralsim.core.instruction import Instruction

if TYPE_CHECKING:
    from coralsim.core.hart import Hart


@mypyc_attr(allow_interpreted_subclasses=True)
class PluginPort:
    def __init__(self) -> None:
        self.csrs: dict[int, int] = {}
        # Of the last instruction that reaches memory: the address of each 16-byte row, and whether it wrote any.
        self.rows: list[int] = []
        self.wrote = False

    def execute(self, pc: int, word: int) -> None:
        raise NotImplementedError


@final
class Plugged(Instruction):
    def execute(self, hart: Hart) -> None:
        hart.plugins.execute(self.pc, self.word)
