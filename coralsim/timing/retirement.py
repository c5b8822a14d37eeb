"""The retirement buffer and the two scoreboards: what has dispatched but not finished."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.timing.tape import Queue, Tape

_RETIRED_A_CYCLE: Final = 8

# An entry is the event that its instruction waits for: nothing, the write of x register 1 to 31, or one of these.
NOTHING: Final = 0
FLOAT_WRITE: Final = 32  # plus the register
# These two are matched by pc, so the end of one instance finishes every instance in the buffer.
VECTOR_END: Final = 64  # plus the pc
STORE_END: Final = 65  # plus the pc


@final
class Retirement:
    def __init__(self, entries: i64) -> None:
        # A trap is entered even if there is no room.
        self.entries: Final = Queue(entries + 1)
        # A bit for each entry that is a jump or a branch, and for each that counts as a trap.
        self._jumps: i64 = 0
        self._traps: i64 = 0
        # Nothing dispatches while a trap has yet to retire.
        self.holds_trap = False
        self.scoreboard: i64 = 0
        self.float_scoreboard: i64 = 0
        # A jump or branch retires only once the instruction after it has been fetched.
        self.newest_is_jump = False

    def expect(self, write: i64) -> None:
        if write >= FLOAT_WRITE:
            self.float_scoreboard |= 1 << write - FLOAT_WRITE
        elif write != NOTHING:
            self.scoreboard |= 1 << write

    def finish(self, event: i64) -> None:
        if event == NOTHING:
            return
        if event < FLOAT_WRITE:
            self.scoreboard &= ~(1 << event)
        elif event < VECTOR_END:
            self.float_scoreboard &= ~(1 << event - FLOAT_WRITE)
        entries = self.entries
        for position in range(entries.count):
            if entries.at(position) == event:
                entries.put(position, NOTHING)

    def enter(self, event: i64, is_jump: bool, is_trap: bool) -> None:
        bit: i64 = i64(1) << self.entries.count
        # The buffer takes any jump that it still holds for the source of a fault, and empties itself after that.
        self._traps |= self._jumps | bit if is_trap else i64(0)
        self._jumps |= bit if is_jump else i64(0)
        self.newest_is_jump = is_jump
        self.entries.push(event)

    def retire(self, next_is_fetched: bool) -> bool:
        """Return whether anything changed."""
        entries = self.entries
        before, held = entries.count, self.holds_trap
        kept: i64 = max(before - _RETIRED_A_CYCLE, 1 if self.newest_is_jump and not next_is_fetched else 0)
        while entries.count > kept and (entries.at(0) == NOTHING or self._traps & 1):
            entries.pop()
            if self._traps & 1:
                entries.count = self._traps = self._jumps = 0
            self._traps >>= 1
            self._jumps >>= 1
        self.holds_trap = self._traps != 0
        return entries.count != before or held != self.holds_trap

    def record(self, tape: Tape) -> None:
        self.entries.record(tape)
        self.scoreboard = tape.number(self.scoreboard)
        self.float_scoreboard = tape.number(self.float_scoreboard)
        self.newest_is_jump = tape.flag(self.newest_is_jump)
        self._jumps = tape.added(self._jumps, 0)
        self._traps = tape.added(self._traps, 0)
        self.holds_trap = tape.added(1 if self.holds_trap else 0, 0) != 0
