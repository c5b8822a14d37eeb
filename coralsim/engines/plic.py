"""The PLIC: it ranks the 31 lines that come from outside the SoC, and raises the core's external interrupt."""

from typing import Any, Final, final

from mypy_extensions import i64

from coralsim.engines.engine import restore_fields, save_fields

LAST_LINE: Final = 31

_PENDING: Final = 0x1000
_EDGE_TRIGGERED: Final = 0x1080
_ENABLE: Final = 0x2000
_THRESHOLD: Final = 0x20_0000
CLAIM: Final = 0x20_0004
_DECODED_BITS: Final = 0xFF_FFFF
_PRIORITY_BITS: Final = 7

_SAVED: Final = "lines pending edge_triggered enabled claimed threshold"


@final
class Plic:
    """Each set has bit N for line N. As on the RTL, an offset with no register reads 0 and ignores writes."""

    def __init__(self) -> None:
        self.lines: i64 = 0
        self.pending: i64 = 0
        self.edge_triggered: i64 = 0
        self.enabled: i64 = 0
        self.claimed: i64 = 0  # level-triggered, and not yet completed
        self.threshold: i64 = 0
        self.priorities = [0] * (LAST_LINE + 1)
        self.interrupting = False

    def set_line(self, line: i64, raised: bool) -> None:
        bit: i64 = i64(1) << line
        if raised:
            self.pending |= bit & self.edge_triggered & ~self.lines
        self.lines = self.lines | bit if raised else self.lines & ~bit
        self._review()

    def peek(self, offset: i64) -> i64:
        offset &= _DECODED_BITS
        if offset <= 4 * LAST_LINE:
            return self.priorities[offset >> 2]
        if offset == _PENDING:
            return self.pending
        if offset == _EDGE_TRIGGERED:
            return self.edge_triggered
        if offset == _ENABLE:
            return self.enabled
        if offset == _THRESHOLD:
            return self.threshold
        return self._most_urgent() if offset == CLAIM else i64(0)

    def read(self, offset: i64) -> i64:
        value: i64 = self.peek(offset)
        if offset & _DECODED_BITS == CLAIM and value != 0:
            self.pending &= ~(i64(1) << value)
            self.claimed |= i64(1) << value & ~self.edge_triggered
            self._review()
        return value

    def write(self, offset: i64, word: i64) -> None:
        offset &= _DECODED_BITS
        if 0 < offset <= 4 * LAST_LINE:
            self.priorities[offset >> 2] = word & _PRIORITY_BITS
        elif offset == _EDGE_TRIGGERED:
            self.edge_triggered = word & ~1
        elif offset == _ENABLE:
            self.enabled = word & ~1
        elif offset == _THRESHOLD:
            self.threshold = word & _PRIORITY_BITS
        elif offset == CLAIM:
            self.claimed &= ~(i64(1) << (word & LAST_LINE)) | self.edge_triggered
        self._review()

    def _most_urgent(self) -> i64:
        """0 if there is none. The lowest number wins a tie."""
        waiting: i64 = self.pending & self.enabled
        best: i64 = 0
        for line in range(i64(1), LAST_LINE + 1):
            if waiting >> line & 1 and self.priorities[line] > self.priorities[best]:
                best = line
        return best

    def _review(self) -> None:
        self.pending |= self.lines & ~self.edge_triggered & ~self.claimed
        self.interrupting = self.priorities[self._most_urgent()] > self.threshold

    def save(self) -> dict[str, Any]:
        return {**save_fields(self, _SAVED), "priorities": self.priorities.copy()}

    def restore(self, state: dict[str, Any]) -> None:
        restore_fields(self, _SAVED, state)
        self.priorities = list(state["priorities"])
        self._review()
