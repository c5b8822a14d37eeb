"""What each unit did over time, and the division of the cycles into compute, transfer and waiting."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from coralsim.events import DMA, FIRST_DEVICE, MATRIX
from coralsim.profile.causes import WAITS, WORK
from coralsim.profile.recording.ledger import COMPUTING, MOVING, VECTOR_COLUMN, Ledger
from coralsim.timing.causes import COUNT, NAMES

UNITS = {"core": "core", "vector": "vector", "dma": "DMA", "matrix": "matrix"}

_STATES = (0, MOVING, COMPUTING, MOVING | COMPUTING)
_WITH_MOVING = tuple(state for state in _STATES if state & MOVING)
_WITH_COMPUTING = tuple(state for state in _STATES if state & COMPUTING)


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

    def __init__(self, ledger: Ledger, cycles: int, first_cycle: int, devices: Iterable[str]) -> None:
        self.cycles = cycles
        self.first_cycle = first_cycle
        self.bucket_cycles = int(ledger.bucket_cycles)
        self._columns = int(ledger.columns)
        self._cells = list(ledger.timeline[: -(-cycles // self.bucket_cycles) * self._columns])
        self.busy = {
            "core": self.series(WORK),
            "vector": self._cells[VECTOR_COLUMN :: self._columns],
            "dma": self._cells[VECTOR_COLUMN + DMA :: self._columns],
            "matrix": self._cells[VECTOR_COLUMN + MATRIX :: self._columns],
        }
        # The key of each device of a plug-in, and its name.
        self.devices = {f"device {name}": name for name in devices}
        for agent, key in enumerate(self.devices, FIRST_DEVICE):
            self.busy[key] = self._cells[VECTOR_COLUMN + agent :: self._columns]

    def series(self, causes: Iterable[str], states: Sequence[int] = _STATES) -> list[int]:
        columns = [state * COUNT + NAMES.index(cause) for cause in causes for state in states]
        return [sum(cells) for cells in zip(*(self._cells[column :: self._columns] for column in columns), strict=True)]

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
        """Compute is the core at work or an accelerator busy. Transfer is data moving while nothing computes."""
        stalled = ("dram", *WAITS)
        compute = sum(self.busy["core"]) + sum(self.series(stalled, _WITH_COMPUTING))
        hidden = sum(self.series(WORK, _WITH_MOVING)) + sum(self.series(stalled, [MOVING | COMPUTING]))
        on_dma = sum(self.series(WAITS, [MOVING]))
        transfer = on_dma + sum(self.series(["dram"], [0, MOVING]))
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
            overlap=None if not any(self.series(NAMES, _WITH_MOVING)) else "overlapped" if overlaps else "serial",
        )

    def to_json(self) -> dict[str, object]:
        return {"first_cycle": self.first_cycle, "bucket_cycles": self.bucket_cycles, **self.busy}
