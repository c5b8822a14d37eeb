"""The core as a mover."""

from collections.abc import Iterator, Sequence
from functools import cache

from coralsim.compiler.builder import ZERO, Builder, Label, Scalar
from coralsim.compiler.jobs import CYCLES_PER_JOB, Job, Routine, Word
from coralsim.compiler.sizes import ROW_BYTES, ceil_div
from coralsim.compiler.targets.movers import Move, Mover, Stride
from coralsim.config import Region

_STRIP_BYTES = 8 * ROW_BYTES
_APART_LANES = 16
_CYCLES_PER_STRIP, _CYCLES_PER_RUN, _CYCLES_FOR_FIELDS = 5, 3, 30
_ONE = Stride(1, 0, 0)


class CoreMover(Mover):
    """Its moves are over when their jobs are."""

    def row_cycles(self, region: Region) -> int:
        """For which an access to 16 bytes holds the LSU."""
        return 1 if region == self.config.dtcm else self.latency(region) + 2

    def read_cycles(self, region: Region) -> float:
        """The same for a long load, several of whose reads may be under way at once."""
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

    def starts(self, batches: Sequence[Sequence[Move]]) -> list[list[Job]]:
        return [[job for move in batch for job in self.jobs(move)] for batch in batches]

    @property
    def wait(self) -> list[Job]:
        return []

    def emit_wait(self, build: Builder) -> None:
        """There is nothing to wait for."""

    def routines(self, move: Move) -> tuple[Routine, ...]:
        return (copy_routine(move.length * _goes_by_element(move)),)

    def jobs(self, move: Move) -> Iterator[Job]:
        """The routines have loops for the longest axes, and the others take a job for each index."""
        axes = sorted(move.axes, key=lambda axis: axis.times)
        routine, lanes = (copy_routine(move.length), axes.pop()) if _goes_by_element(move) else (copy_routine(0), None)
        *outer, planes, rows = [_ONE] * (2 - len(axes)) + axes
        fields: dict[str, Word] = {}
        for name, axis in ("planes", planes), ("rows", rows), ("lanes", lanes or Stride(move.length, 1, 1)):
            fields |= {name: axis.times, f"source.{name}": axis.source, f"destination.{name}": axis.destination}
        for source, destination in move.starts(outer):
            yield routine.job(fields, source=source, destination=destination)


def _goes_by_element(move: Move) -> bool:
    return move.length in (1, 2, 4) and any(axis.times > 2 for axis in move.axes)


@cache
def copy_routine(item_bytes: int) -> Routine:
    """With no `item_bytes`, a row is a run of bytes. Otherwise it is elements that lie apart."""
    name, rows = (f"copy.apart{8 * item_bytes}", "elements that lie apart") if item_bytes else ("copy", "bytes")
    build = Builder(name, f"Copy planes of rows of {rows}.")
    ends = ("source", "destination")
    strip = build.new(f"u{item_bytes or 1}", _APART_LANES if item_bytes else _STRIP_BYTES)
    planes, lanes, most = [build.field(end) for end in ends], build.field("lanes"), build.constant(strip.lanes)
    apart = [build.field(f"{end}.lanes") if item_bytes else None for end in ends]
    row_steps = [build.field(f"{end}.rows") for end in ends]
    strip_steps = [build.scalar("mul", each, most) if each else most for each in apart]

    def advance(pointers: Sequence[Scalar], steps: Sequence[Scalar]) -> None:
        for pointer, step in zip(pointers, steps, strict=True):
            build.advance(pointer, step)

    planes_left = build.field("planes")
    build.place(next_plane := Label("plane"))
    starts = [build.add(each) for each in planes]
    with build.repeat("rows"):
        source, destination, left = map(build.add, (*starts, lanes))
        with build.loop(1) as again:
            build.length = build.scalar("minu", left, most)
            build.load(strip, source, apart[0])
            build.scalar("sub", left, build.length, into=left)
            build.store(strip, destination, apart[1])
            advance((source, destination), strip_steps)
            build.branch("bne", left, ZERO, again)
        advance(starts, row_steps)
    build.advance(planes_left, -1)
    build.branch("beq", planes_left, ZERO, done := Label("done"))
    advance(planes, [build.field(f"{end}.planes") for end in ends])
    build.jump(next_plane)
    build.place(done)
    return build.finish().routine
