"""The CLINT: a timer that counts the core's cycles, and the software interrupt."""

from typing import Any, Final, final

from mypy_extensions import i64

from coralsim.engines.engine import NEVER, restore_fields, save_fields

_MSIP: Final = 0
_MTIMECMP: Final = 0x4000
_MTIME: Final = 0xBFF8
_WRAP: Final = 1 << 64
_WORD: Final = 0xFFFF_FFFF

_SAVED: Final = "software compare time_offset expired next_cycle"


def _with_word(value: int, is_high: bool, word: int) -> int:
    return word << 32 | value & _WORD if is_high else value >> 32 << 32 | word


@final
class Clint:
    """As on the RTL, an offset with no register reads 0 and ignores writes."""

    def __init__(self) -> None:
        self.software = False
        self.compare: int = _WRAP - 1
        self.time_offset: int = 0
        self.expired = False
        self.next_cycle: i64 = NEVER  # the last one before `expired` changes

    def read(self, offset: i64, cycle: i64) -> i64:
        if offset & ~4 == _MTIME or offset & ~4 == _MTIMECMP:
            value = self._time(cycle) if offset & ~4 == _MTIME else self.compare
            return (value >> 32 if offset & 4 else value) & _WORD
        return 1 if offset == _MSIP and self.software else 0

    def write(self, offset: i64, word: i64, cycle: i64) -> None:
        if offset == _MSIP:
            self.software = word & 1 != 0
        elif offset & ~4 == _MTIME:
            self.time_offset = _with_word(self._time(cycle), offset & 4 != 0, word) - int(cycle)
        elif offset & ~4 == _MTIMECMP:
            self.compare = _with_word(self.compare, offset & 4 != 0, word)
            if self._time(cycle):
                self.time_offset -= 1  # the RTL does not count the cycle of this write
        self.review(cycle)

    def review(self, cycle: i64) -> None:
        time = self._time(cycle)
        self.expired = time >= self.compare
        change = int(cycle) + (_WRAP if self.expired else self.compare) - time
        self.next_cycle = min(change - 1, NEVER) if self.compare else NEVER

    def _time(self, cycle: i64) -> int:
        return (int(cycle) + self.time_offset) % _WRAP

    def describe(self, cycle: i64) -> dict[str, Any]:
        return {"msip": self.software, "mtime": self._time(cycle), "mtimecmp": self.compare}

    def save(self) -> dict[str, Any]:
        return save_fields(self, _SAVED)

    def restore(self, state: dict[str, Any]) -> None:
        restore_fields(self, _SAVED, state)
