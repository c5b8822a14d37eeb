"""A few dozen instructions with their stalls, for the pipeline view."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.profile.recording.sites import Site
from coralsim.timing.causes import DISPATCH

_INSTRUCTIONS: Final = 32


@final
class Excerpt:
    """It starts with the first instruction. With `follows_heat`, it starts again at each much more executed one."""

    def __init__(self) -> None:
        self.follows_heat = True
        self.entries: list[tuple[i64, i64, i64, i64]] = []  # (cycle, pc of a dispatch, cause, cycles)
        self.left: i64 = 0
        self._next_at: i64 = 0
        self._end: i64 = 0

    def add_stall(self, cycle: i64, cause: i64, cycles: i64) -> None:
        if self.left and cycle == self._end:
            self.entries.append((cycle, 0, cause, cycles))
            self._end += cycles

    def add_dispatch(self, cycle: i64, site: Site, may_be_polling: bool) -> None:
        is_hotter = self.follows_heat and site.executed >= self._next_at and not may_be_polling
        if not self.left and (is_hotter or not self.entries):
            # Not doubling, which would always meet the last trip of a loop with a round count.
            self._next_at = site.executed * 3 // 2 + 2
            self.entries, self.left = [], _INSTRUCTIONS
        if self.left:
            self.entries.append((cycle, site.pc, DISPATCH, 1))
            self.left -= 1
            self._end = cycle + 1
