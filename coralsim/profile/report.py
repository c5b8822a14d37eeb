"""A profile as its user has it: the figures, the advice, and the ways to show them."""

import os
from dataclasses import asdict
from typing import Any

from coralsim.files import atomic_writer
from coralsim.machine import Machine, Result
from coralsim.profile import causes
from coralsim.profile.advice.findings import find
from coralsim.profile.calls import Call
from coralsim.profile.figures import Figures, Pick
from coralsim.profile.functions import FunctionMap
from coralsim.profile.recording.recorder import Recorder
from coralsim.profile.views.page import page_of
from coralsim.profile.views.perfetto import write_trace
from coralsim.profile.views.pictures import timeline_chart, titled
from coralsim.profile.views.tables import name_of
from coralsim.profile.views.terminal import annotated, pipeline_view, report_text

JSON_VERSION = 1
DEFAULT_ROWS = 5


class Report(Figures):
    """Where the cycles went. The attributes have the names and the meanings of the keys of `to_json`.

    `result` is that of the whole run, and every figure here is of the picked part.
    """

    def __init__(
        self, machine: Machine, result: Result, recorder: Recorder, functions: FunctionMap, pick: Pick
    ) -> None:
        super().__init__(machine, result, recorder, functions, pick)
        self.findings = find(self, recorder, [])

    def to_json(self) -> dict[str, Any]:
        """The object that `coralsim profile --json` prints."""
        tables = ("findings", "what_if", "functions", "labels", "lines", "disassembly", "call_tree")
        return {
            "version": JSON_VERSION,
            **self.result.to_json(),
            "program": self.program.name,
            "machine": self.config.preset,
            "settings": self.config.changes,
            "pick": {"function": self.pick.function, "cycles": self.pick.cycles and list(self.pick.cycles)},
            "run_cycles": self.result.cycles,
            "cycles": self.cycles,
            "instructions": self.instructions,
            "dma_busy_cycles": self.busy_cycles["dma"],
            "matrix_busy_cycles": self.busy_cycles["matrix"],
            "bottleneck": self.bottleneck,
            "time": asdict(self.time),
            "cycles_by_cause": self.cycles_by_cause,
            "assumed_causes": [cause for cause in causes.ASSUMED if self.cycles_by_cause[cause]],
            "busy_cycles": self.busy_cycles,
            "macs": {unit: asdict(use) for unit, use in self.macs.items()},
            "dram": asdict(self.dram),
            "bytes_by_region": self.bytes_by_region,
            "conflicts_by_bank": self.conflicts_by_bank,
            "roofline": asdict(self.roofline),
            **{name: [dict(vars(row)) for row in getattr(self, name)] for name in tables},
            "calls": [dict(vars(call)) for call in self.calls if call.function == self.pick.function],
            "timeline": self.timeline.to_json(),
        }

    def text(self, top: int = DEFAULT_ROWS, width: int = 100) -> str:
        """The report for a terminal, with `top` rows in each table of code."""
        return report_text(self, top, width)

    def annotated(self) -> str:
        """The disassembly of what ran, between its source lines, with the cycles of each instruction."""
        return annotated(self)

    def calls_to(self, name: str) -> list[Call]:
        """Each call of the functions that a name fits, in order."""
        symbols = self._symbols(name)
        return [call for call in self.calls if call.function in symbols]

    def calls_from(self, name: str) -> list[Call]:
        """Each call that those functions make."""
        symbols = self._symbols(name)
        return [call for call in self.calls if call.caller in symbols]

    def _symbols(self, name: str) -> set[str]:
        addresses = {each.address for each in self.program.symbols_named(name) or [self.program.symbol(name)]}
        return {each.name for each in self.program.symbols if each.address in addresses}

    def pipeline(self) -> str:
        """A few dozen instructions, cycle by cycle: the first of a range, or else those of the most executed loop."""
        return pipeline_view(self)

    def html(self) -> str:
        """One page that needs no other file and no script."""
        return page_of(self)

    def svg(self) -> str:
        """The timeline as a picture."""
        return timeline_chart(self, titled(self, name_of(self))).svg()

    def write_perfetto(self, path: str | os.PathLike[str]) -> None:
        with atomic_writer(path) as stream:
            write_trace(self, stream)

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<Report of {self.program.name}: {self.cycles:,} cycles, bottleneck {self.bottleneck}>"
