"""What each unit did over time, and the division of the cycles into compute, transfer and waiting."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from coralsim.profile.causes import WAITS, WORK
from coralsim.profile.recording.ledger import COLUMNS, DMA_BUSY, MATRIX_BUSY, VECTOR_COLUMN, Ledger
from coralsim.timing.causes import COUNT, NAMES

UNITS = {"core": "core", "vector": "vector", "dma": "DMA", "matrix": "matrix"}

_STATES = (0, DMA_BUSY, MATRIX_BUSY, DMA_BUSY | MATRIX_BUSY)
_WITH_DMA = tuple(state for state in _STATES if state & DMA_BUSY)
_WITH_MATRIX = tuple(state for state in _STATES if state & MATRIX_BUSY)


@dataclass(frozen=True)
class Time:
    """`compute`, `transfer` and `waiting` add up to `total`. `hidden` is the transfer that ran during `compute`."""

    total: int
    compute: int
    transfer: int
    waiting: int
    hidden: int
    hidden_share: float
    # The part of `transfer` in which the core waited for the DMA, and not for an access of its own.
    waiting_on_dma: int
    # `overlapped` or `serial`; None if the DMA was not used.
    overlap: str | None


class Timeline:
    """Busy cycles in consecutive buckets of `bucket_cycles`, of which the last may be short."""

    def __init__(self, ledger: Ledger, cycles: int, first_cycle: int) -> None:
        self.cycles = cycles
        self.first_cycle = first_cycle
        self.bucket_cycles = int(ledger.bucket_cycles)
        self._cells = list(ledger.timeline[: -(-cycles // self.bucket_cycles) * COLUMNS])
        self.busy = {
            "core": self.series(WORK),
            "vector": self._cells[VECTOR_COLUMN::COLUMNS],
            "dma": self.series(NAMES, _WITH_DMA),
            "matrix": self.series(NAMES, _WITH_MATRIX),
        }

    def series(self, causes: Iterable[str], states: Sequence[int] = _STATES) -> list[int]:
        columns = [state * COUNT + NAMES.index(cause) for cause in causes for state in states]
        return [sum(cells) for cells in zip(*(self._cells[column::COLUMNS] for column in columns), strict=True)]

    def shares(self, series: Sequence[int], count: int) -> list[float]:
        """The series as the share of each of `count` equal stretches of time."""
        before = [0, *accumulate(series)]

        def until(cycle: float) -> float:
            index = min(int(cycle // self.bucket_cycles), len(series) - 1)
            begin = index * self.bucket_cycles
            return before[index] + series[index] * (cycle - begin) / min(self.bucket_cycles, self.cycles - begin)

        step = self.cycles / count
        marks = [until(step * index) for index in range(count + 1)]
        return [round((later - earlier) / step, 6) for earlier, later in pairwise(marks)]

    def time(self) -> Time:
        """Compute is the core at work or the matrix engine busy. Transfer is data moving while nothing computes."""
        stalled = ("dram", *WAITS)
        compute = sum(self.busy["core"]) + sum(self.series(stalled, _WITH_MATRIX))
        hidden = sum(self.series(WORK, _WITH_DMA)) + sum(self.series(stalled, [DMA_BUSY | MATRIX_BUSY]))
        on_dma = sum(self.series(WAITS, [DMA_BUSY]))
        transfer = on_dma + sum(self.series(["dram"], [0, DMA_BUSY]))
        # Where there is more transfer than compute, the best that a program can do is to hide all the compute.
        overlaps = hidden >= on_dma or (2 * hidden >= compute and 5 * hidden >= on_dma)
        return Time(
            total=self.cycles,
            compute=compute,
            transfer=transfer,
            waiting=self.cycles - compute - transfer,
            hidden=hidden,
            hidden_share=hidden / (hidden + transfer or 1),
            waiting_on_dma=on_dma,
            overlap=None if not any(self.busy["dma"]) else "overlapped" if overlaps else "serial",
        )

    def to_json(self) -> dict[str, object]:
        return {"first_cycle": self.first_cycle, "bucket_cycles": self.bucket_cycles, **self.busy}
