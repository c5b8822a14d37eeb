"""The cycles by instruction, and added up by source line, label and function."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import TypeVar

from coralsim.config import Config
from coralsim.profile.causes import added
from coralsim.profile.functions import FunctionMap
from coralsim.profile.recording.sites import Site
from coralsim.program import Program, disassemble
from coralsim.program.names import demangled, short_name
from coralsim.timing.causes import NAMES

_LONGEST_SOURCE = 200
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class InstructionCost:
    pc: int
    text: str
    function: str
    label: str
    file: str | None
    line: int | None
    executed: int
    cycles: int
    cycles_by_cause: dict[str, int]

    @property
    def place(self) -> str:
        """`lw a0, 0(a1) in loop (kernel.s:12)`."""
        source = f"{PurePath(self.file).name}:{self.line}" if self.file else f"{self.pc:#x}"
        return f"`{self.text}` in {short_name(self.label)} ({source})"

    @property
    def short_function(self) -> str:
        return short_name(self.function)


@dataclass(frozen=True)
class LineCost:
    file: str
    line: int
    text: str
    function: str
    cycles: int
    cycles_by_cause: dict[str, int]


@dataclass(frozen=True)
class LabelCost:
    name: str
    function: str
    cycles: int
    cycles_by_cause: dict[str, int]


@dataclass(frozen=True)
class FunctionCost:
    """`cycles_by_cause` divides the exclusive cycles. `name` is the symbol, which `demangled` spells out."""

    name: str
    address: int | None
    calls: int
    inclusive: int
    exclusive: int
    cycles_by_cause: dict[str, int]
    demangled: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "demangled", demangled(self.name))


class Code:
    """Instructions are in the order of their addresses, and the other tables have the most cycles first."""

    def __init__(self, sites: Iterable[Site], program: Program, config: Config, functions: FunctionMap) -> None:
        self._program = program
        self._sources: dict[str, list[str]] = {}
        self.sites = {int(site.pc): site for site in sorted(sites, key=lambda site: site.pc)}
        self.instructions = [
            _cost(site, program, config, functions)
            for site in self.sites.values()
            if site.executed or any(site.cycles())
        ]
        self.at = {each.pc: each for each in self.instructions}
        self.lines = [
            LineCost(file, line, self.source(file, line), costs[0].function, *_total(costs))
            for (file, line), costs in self._grouped(lambda each: (each.file or "", each.line or 0))
            if file
        ]
        self.labels = [
            LabelCost(label, function, *_total(costs))
            for (function, label), costs in self._grouped(lambda each: (each.function, each.label))
        ]
        self.functions = [
            FunctionCost(each.name, each.start if each.start >= 0 else None, each.calls, each.inclusive, *_total(costs))
            for each, costs in self._grouped(lambda each: self.sites[each.pc].function)
        ]
        # A caller that was only on the stack during the picked cycles has inclusive time, and no instruction.
        listed = {self.sites[pc].function for pc in self.at}
        callers = {site.function for site in self.sites.values() if site.function.inclusive} - listed
        self.functions += [
            FunctionCost(each.name, each.start if each.start >= 0 else None, each.calls, each.inclusive, 0, {})
            for each in sorted(callers, key=lambda each: (-each.inclusive, each.start))
        ]

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "sites": {}}

    def source(self, file: str, line: int) -> str:
        """The text of a line, or nothing if the file is not there."""
        if file not in self._sources:
            self._sources[file] = self._program.source_lines(file)
        lines = self._sources[file]
        return lines[line - 1].strip()[:_LONGEST_SOURCE].expandtabs(4) if 0 < line <= len(lines) else ""

    def worst_for(self, *causes: str) -> InstructionCost:
        return max(self.instructions, key=lambda each: sum(each.cycles_by_cause.get(cause, 0) for cause in causes))

    def _grouped(self, key: Callable[[InstructionCost], Key]) -> list[tuple[Key, list[InstructionCost]]]:
        groups = defaultdict(list)
        for each in self.instructions:
            groups[key(each)].append(each)
        return sorted(groups.items(), key=lambda group: -sum(each.cycles for each in group[1]))


def _cost(site: Site, program: Program, config: Config, functions: FunctionMap) -> InstructionCost:
    source, by_cause = program.line_at(site.pc), site.cycles()
    return InstructionCost(
        pc=site.pc,
        text=disassemble(site.instruction.word, site.pc, program, config),
        function=site.function.name,
        label=functions.label_at(site.pc),
        file=source.file if source else None,
        line=source.line if source else None,
        executed=site.executed,
        cycles=sum(by_cause),
        cycles_by_cause={cause: cycles for cause, cycles in zip(NAMES, by_cause, strict=True) if cycles},
    )


def _total(costs: Sequence[InstructionCost]) -> tuple[int, dict[str, int]]:
    by_cause = added(each.cycles_by_cause for each in costs)
    return sum(by_cause.values()), {cause: cycles for cause, cycles in by_cause.items() if cycles}
