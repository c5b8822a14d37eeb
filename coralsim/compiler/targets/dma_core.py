"""DmaCore as a mover. It is quick, but it has no queue, so only the last run of a batch moves beside a kernel."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from coralsim.compiler.builder import Builder, Scalar
from coralsim.compiler.jobs import Job, Routine
from coralsim.compiler.sizes import ceil_div
from coralsim.compiler.targets.movers import (
    Dma,
    EmitRun,
    Move,
    Stride,
    StridingMover,
    axis_fields,
    each_run,
    wait_on_register,
)
from coralsim.config import Region
from coralsim.hardware import dma_core
from coralsim.hardware.dma_core import BEAT, LONGEST, PASS_BYTES, DmaCore

# For each run: a poll, and the stores of two addresses and a start.
_REGISTER_ACCESSES = 4


class PassDma(Dma, StridingMover):
    name = "DmaCore"
    has_queue = False

    @property
    def start_cycles(self) -> int:
        return int(_REGISTER_ACCESSES * (self.config["device.latency"] + 2))

    def takes(self, move: Move) -> bool:
        return move.alignment == BEAT and move.length <= LONGEST

    def cycles(self, move: Move, source: Region, destination: Region) -> float:
        config = self.config
        latency = self.latency(destination if source == config.dtcm else source)
        # The beats of a pass go in rounds of as many as may be outstanding.
        waits = ceil_div(BEAT, config["dma_core.outstanding"]) - 1
        pauses = latency + 2 + waits * max(latency + 1 - config["dma_core.outstanding"], 0)
        moving = 2 * ceil_div(move.length, BEAT) + ceil_div(move.length, PASS_BYTES) * pauses
        return float(move.runs * (self.start_cycles + moving * (not config["whatif.free_transfers"])))

    def least_cycles(self, move: Move, source: Region, destination: Region) -> int:
        return move.runs * ceil_div(move.length, BEAT) * (not self.config["whatif.free_transfers"])

    def starts(self, batches: Sequence[Sequence[Move]]) -> list[list[Job]]:
        ordered = (sorted(batch, key=lambda move: move.length) for batch in batches)
        return [[job for move in batch for job in self._jobs(move)] for batch in ordered]

    def _jobs(self, move: Move) -> Iterator[Job]:
        *outer, runs = sorted(move.axes, key=lambda axis: axis.times) or [Stride(1, 0, 0)]
        fields = {"length": move.length, **runs.fields("runs")}
        for source, destination in move.starts(outer):
            yield self.routines(move)[0].job(fields, source=source, destination=destination)

    def routines(self, move: Move) -> tuple[Routine, ...]:
        return self._start_runs if move.axes else self._start_one, self.wait.routine

    def emit_wait(self, build: Builder) -> None:
        self._poll(build, self._registers(build))

    def emit_take_over(self, build: Builder) -> None:
        """Other firmware may have left it de-interleaving."""
        self._poll(build, registers := self._registers(build))
        build.store_scalar("sw", build.constant(1), registers, DmaCore.xfer_cfg.offset)

    def _registers(self, build: Builder) -> Scalar:
        return build.constant(self.config["dma_core.base"])

    @staticmethod
    def _poll(build: Builder, registers: Scalar) -> None:
        wait_on_register(build, registers, DmaCore.status.offset, dma_core.BUSY)

    @contextmanager
    def runs(self, build: Builder, length: Scalar, counts: Sequence[Scalar]) -> Iterator[EmitRun]:
        """The last is still under way afterwards."""
        registers = self._registers(build)
        start = build.constant(dma_core.ENABLE | dma_core.START | dma_core.CLEAR_ERROR)
        self._poll(build, registers)
        build.store_scalar("sw", length, registers, DmaCore.len_flags.offset)

        def run(source: Scalar, destination: Scalar) -> None:
            if counts:
                self._poll(build, registers)
            for value, register in (source, DmaCore.src_addr), (destination, DmaCore.dst_addr), (start, DmaCore.ctrl):
                build.store_scalar("sw", value, registers, register.offset)

        yield run

    def _starter(self, name: str, has_runs: bool) -> Routine:
        build = Builder(name, "Start DmaCore on each run, once the one before has ended.")
        *ends, length = map(build.field, ("source", "destination", "length"))
        axes = [axis_fields(build, "runs")] if has_runs else []
        with self.runs(build, length, [times for times, *_ in axes]) as run:
            each_run(build, ends, axes, run)
        return build.finish().routine

    @cached_property
    def _start_one(self) -> Routine:
        return self._starter("dma_core.start", False)

    @cached_property
    def _start_runs(self) -> Routine:
        return self._starter("dma_core.runs", True)
