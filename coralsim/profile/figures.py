"""A profile's figures, from which its advice and its views are made."""

from dataclasses import dataclass
from typing import NamedTuple

from coralsim.config import Value
from coralsim.machine import Machine, Result
from coralsim.profile import causes, resources
from coralsim.profile.calls import calls_of, tree_of
from coralsim.profile.code import Code
from coralsim.profile.functions import FunctionMap
from coralsim.profile.recording.recorder import Recorder
from coralsim.profile.timeline import Timeline


class Pick(NamedTuple):
    """The part of the run that was profiled. None stands for no restriction."""

    function: str | None
    cycles: tuple[int, int] | None


@dataclass(frozen=True)
class Finding:
    """`cycles` are at stake: the most that a cure can save.

    Two findings may be about the same cycles.
    """

    kind: str
    message: str
    evidence: str
    advice: str
    cycles: int
    pc: int | None
    assumed: bool = True


@dataclass(frozen=True)
class WhatIf:
    """`saved` is None if either run hit the limit, or if the two did not end alike."""

    name: str
    meaning: str
    settings: dict[str, Value]
    status: str
    cycles: int
    saved: int | None


class Figures:
    def __init__(
        self, machine: Machine, result: Result, recorder: Recorder, functions: FunctionMap, pick: Pick
    ) -> None:
        self.result = result
        self.program = machine.program
        self.config = machine.config
        self.pick = pick
        window = recorder.window
        self.cycles = int(window.counted_by(window.latest))
        self.findings: list[Finding] = []
        self.what_if: list[WhatIf] = []

        # For coralsim's own pictures and findings. They are not a stable interface.
        self.recorder: Recorder | None = recorder
        self.excerpt = list(recorder.excerpt.entries)
        self.traced = False
        self.code = Code(recorder.sites.by_pc.values(), machine.program, machine.config, functions)
        calls_adjoin = window.latest - window.earliest == self.cycles
        devices = list(machine.describe_engines()["devices"])
        self.timeline = Timeline(recorder.ledger, self.cycles, window.earliest if calls_adjoin else 0, devices)

        sites, meter = list(self.code.sites.values()), recorder.meter
        self.instructions = sum(site.executed for site in sites)
        self.cycles_by_cause = causes.added(each.cycles_by_cause for each in self.code.instructions)
        self.bottleneck = causes.bottleneck(self.cycles_by_cause)
        self.time = self.timeline.time()
        self.busy_cycles = {unit: int(sum(series)) for unit, series in self.timeline.busy.items()}
        self.busy_cycles["lsu"] = min(int(meter.lsu_cycles), self.cycles)
        if self.config.has("Zvt"):
            self.busy_cycles["zvt"] = min(sum(int(site.array_cycles) for site in sites), self.cycles)
        self.macs = resources.mac_use(sites, meter, self.config, self.cycles)
        self.bytes_by_region = resources.traffic_of(sites, meter, self.config)
        self.dram = resources.dram_use(self.bytes_by_region, self.config, self.cycles)
        self.conflicts_by_bank = list(meter.conflicts)
        self.roofline = resources.roofline_of(sites, self.macs, self.dram, self.time)
        self.functions = self.code.functions
        self.labels = self.code.labels
        self.lines = self.code.lines
        self.disassembly = self.code.instructions
        self.calls = calls_of({site.function for site in sites})
        self.call_tree = tree_of(recorder.visits.root)

    def __getstate__(self) -> dict[str, object]:
        """The recorder holds on to the whole machine, and only the Perfetto trace still needs it."""
        return {**vars(self), "recorder": None}
