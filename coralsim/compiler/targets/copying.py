"""The core as a mover."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache

from coralsim.compiler.builder import ZERO, Builder, Scalar
from coralsim.compiler.jobs import CYCLES_PER_JOB, Job, Routine, Word
from coralsim.compiler.sizes import ROW_BYTES, ceil_div
from coralsim.compiler.targets.movers import EmitRun, Move, Stride, StridingMover, axis_fields, each_run
from coralsim.config import Region

_STRIP_BYTES = 8 * ROW_BYTES
_APART_LANES = 16
_CYCLES_PER_STRIP, _CYCLES_PER_RUN, _CYCLES_FOR_FIELDS = 5, 3, 30
_ONE = Stride(1, 0, 0)
_ENDS = ("source", "destination")


class CoreMover(StridingMover):
    """Its moves are over when their jobs are."""

    def row_cycles(self, region: Region) -> int:
        """The cycles for which an access to 16 bytes holds the LSU."""
        return 1 if region == self.config.dtcm else self.latency(region) + 2

    def read_cycles(self, region: Region) -> float:
        """As `row_cycles`, for a long load, several of whose reads may be under way at once."""
        return max(1, self.row_cycles(region) / min(self.config["lsu.outstanding_reads"], _STRIP_BYTES // ROW_BYTES))

    def cycles(self, move: Move, source: Region, destination: Region) -> float:
        if _goes_by_element(move):
            per_run = self.row_cycles(source) + self.row_cycles(destination) + 1.0
            return CYCLES_PER_JOB + _CYCLES_FOR_FIELDS + move.runs * per_run
        per_row = self.read_cycles(source) + self.row_cycles(destination)
        strips = ceil_div(move.length, _STRIP_BYTES)
        rows = ceil_div(move.length, ROW_BYTES) + strips * (ROW_BYTES - move.alignment) / ROW_BYTES
        per_run = rows * per_row + strips * _CYCLES_PER_STRIP + _CYCLES_PER_RUN
        return CYCLES_PER_JOB + _CYCLES_FOR_FIELDS + move.runs * per_run

    def least_cycles(self, move: Move, source: Region, destination: Region) -> int:
        per_row = max(self.read_cycles(source), self.row_cycles(destination))
        return int(move.runs * ceil_div(move.length, ROW_BYTES) * per_row)

    def runs(self, build: Builder, length: Scalar, counts: Sequence[Scalar]) -> AbstractContextManager[EmitRun]:
        return nullcontext(_in_strips(build, length, 0))

    def routines(self, move: Move) -> tuple[Routine, ...]:
        return (_copy_routine(move.length * _goes_by_element(move)),)

    def jobs(self, move: Move) -> Iterator[Job]:
        """The routines have loops for the longest axes, and the others take a job for each index."""
        axes = sorted(move.axes, key=lambda axis: axis.times)
        routine, lanes = (
            (_copy_routine(move.length), axes.pop()) if _goes_by_element(move) else (_copy_routine(0), None)
        )
        *outer, planes, rows = [_ONE] * (2 - len(axes)) + axes
        fields: dict[str, Word] = {}
        for name, axis in ("planes", planes), ("rows", rows), ("lanes", lanes or Stride(move.length, 1, 1)):
            fields |= axis.fields(name)
        for source, destination in move.starts(outer):
            yield routine.job(fields, source=source, destination=destination)


def _goes_by_element(move: Move) -> bool:
    return move.length in (1, 2, 4) and any(axis.times > 2 for axis in move.axes)


@cache
def _copy_routine(item_bytes: int) -> Routine:
    """With no `item_bytes`, a row is a run of bytes. Otherwise it is elements that lie apart."""
    name, rows = (f"copy.apart{8 * item_bytes}", "elements that lie apart") if item_bytes else ("copy", "bytes")
    build = Builder(name, f"Copy planes of rows of {rows}.")
    ends, run = [build.field(end) for end in _ENDS], _in_strips(build, build.field("lanes"), item_bytes)
    each_run(build, ends, [axis_fields(build, "planes"), axis_fields(build, "rows")], run)
    return build.finish().routine


def _in_strips(build: Builder, lanes: Scalar, item_bytes: int) -> EmitRun:
    strip = build.new(f"u{item_bytes or 1}", _APART_LANES if item_bytes else _STRIP_BYTES)
    most, apart = build.constant(strip.lanes), [build.field(f"{end}.lanes") if item_bytes else None for end in _ENDS]
    steps = [build.scalar("mul", each, most) if each else most for each in apart]

    def run(*ends: Scalar) -> None:
        source, destination, left = map(build.add, (*ends, lanes))
        with build.loop(1) as again:
            build.length = build.scalar("minu", left, most)
            build.load(strip, source, apart[0])
            build.scalar("sub", left, build.length, into=left)
            build.store(strip, destination, apart[1])
            build.advance(source, steps[0])
            build.advance(destination, steps[1])
            build.branch("bne", left, ZERO, again)

    return run
