"""A profile's figures, and the ways to show them."""

import os
from dataclasses import asdict
from typing import Any, NamedTuple

from coralsim.files import atomic_writer
from coralsim.machine import Machine, Result
from coralsim.profile import causes, resources
from coralsim.profile.code import Code
from coralsim.profile.experiments import WhatIf
from coralsim.profile.findings import find
from coralsim.profile.functions import FunctionMap
from coralsim.profile.page import page_of
from coralsim.profile.perfetto import write_trace
from coralsim.profile.pictures import timeline_chart, titled
from coralsim.profile.recording.recorder import Recorder
from coralsim.profile.tables import name_of
from coralsim.profile.terminal import annotated, pipeline_view, report_text
from coralsim.profile.timeline import Timeline

JSON_VERSION = 1
DEFAULT_ROWS = 5


class Pick(NamedTuple):
    """The part of the run that was profiled. None stands for no restriction."""

    function: str | None
    cycles: tuple[int, int] | None


class Report:
    """Where the cycles went. The attributes have the names and the meanings of the keys of `to_json`.

    `result` is that of the whole run, and every figure here is of the picked part.
    """

    def __init__(
        self, machine: Machine, result: Result, recorder: Recorder, functions: FunctionMap, pick: Pick
    ) -> None:
        self.result = result
        self.program = machine.program
        self.config = machine.config
        self.pick = pick
        window = recorder.window
        self.cycles = int(window.counted_by(window.latest))
        self.what_if: list[WhatIf] = []

        # For coralsim's own pictures and findings. They are not a stable interface.
        self.recorder = recorder
        self.traced = False
        self.code = Code(recorder.sites.by_pc.values(), machine.program, functions)
        calls_adjoin = window.latest - window.earliest == self.cycles
        self.timeline = Timeline(recorder.ledger, self.cycles, window.earliest if calls_adjoin else 0)

        sites, meter = list(self.code.sites.values()), recorder.meter
        self.instructions = sum(site.executed for site in sites)
        self.cycles_by_cause = causes.added(each.cycles_by_cause for each in self.code.instructions)
        self.bottleneck = causes.bottleneck(self.cycles_by_cause)
        self.time = self.timeline.time()
        self.busy_cycles = {unit: int(sum(series)) for unit, series in self.timeline.busy.items()}
        self.busy_cycles["lsu"] = min(int(meter.lsu_cycles), self.cycles)
        self.macs = resources.mac_use(sites, meter, self.config, self.cycles)
        self.bytes_by_region = resources.traffic_of(sites, meter)
        self.dram = resources.dram_use(self.bytes_by_region, self.config, self.cycles)
        self.conflicts_by_bank = list(meter.conflicts)
        self.roofline = resources.roofline_of(sites, self.macs["matrix"], self.dram, self.time)
        self.functions = self.code.functions
        self.labels = self.code.labels
        self.lines = self.code.lines
        self.disassembly = self.code.instructions
        self.findings = find(self, recorder, machine.engines.arbiter)

    def to_json(self) -> dict[str, Any]:
        """The object that `coralsim profile --json` prints."""
        tables = ("findings", "what_if", "functions", "labels", "lines", "disassembly")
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
            "timeline": self.timeline.to_json(),
        }

    def text(self, top: int = DEFAULT_ROWS, width: int = 100) -> str:
        """The report for a terminal, with `top` rows in each table of code."""
        return report_text(self, top, width)

    def annotated(self) -> str:
        """The disassembly of what ran, between its source lines, with the cycles of each instruction."""
        return annotated(self)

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
