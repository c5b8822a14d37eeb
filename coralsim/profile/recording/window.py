"""The cycles that count: those of a range, while a function is on the stack."""

from typing import final

from mypy_extensions import i64

from coralsim.profile.recording.meter import Meter


@final
class Window:
    """It is open while the function runs. `first` and `end` bound what counts of its latest opening."""

    def __init__(self, range_first: i64, range_end: i64, meter: Meter) -> None:
        self._range_first = range_first
        self._range_end = range_end
        self._meter = meter
        self._in_range = False
        self._counted_before: i64 = 0
        self.is_open = False
        self.first: i64 = 0
        self.end: i64 = 0
        # The first cycle that counted, and the one after the last, as of the last `toggle` or `cut`.
        self.earliest: i64 = -1
        self.latest: i64 = 0

    def counted_by(self, cycle: i64) -> i64:
        return self._counted_before + max(min(cycle, self.end) - self.first, 0)

    def toggle(self, cycle: i64) -> None:
        self.is_open = not self.is_open
        if self.is_open:
            self._counted_before = self.counted_by(cycle)
            self.first, self.end = max(cycle, self._range_first), self._range_end
        else:
            self._end_at(cycle)
        self._meter.switch(self.is_open and self._in_range)

    def enter_range(self) -> None:
        """Call with the machine at the range's first cycle: only then are the engines' counters those of that cycle."""
        self._in_range = True
        self._meter.switch(self.is_open)

    def cut(self, cycle: i64) -> None:
        self._range_end = min(self._range_end, cycle)
        self._end_at(cycle)

    def _end_at(self, cycle: i64) -> None:
        self.end = min(self.end, cycle)
        if self.first < self.end:
            self.earliest = self.first if self.earliest < 0 else self.earliest
            self.latest = self.end
