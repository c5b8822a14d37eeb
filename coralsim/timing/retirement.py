"""The retirement buffer and the two scoreboards: what has dispatched but not finished."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.timing.tape import Queue, Tape

RETIREMENT_ENTRIES: Final = 16
_RETIRED_A_CYCLE: Final = 8

# An entry is the event that its instruction waits for: nothing, the write of x register 1 to 31, or one of these.
NOTHING: Final = 0
FLOAT_WRITE: Final = 32  # plus the register
# These two are matched by pc, so the end of one instance finishes every instance in the buffer.
VECTOR_END: Final = 64  # plus the pc
STORE_END: Final = 65  # plus the pc


@final
class Retirement:
    def __init__(self) -> None:
        self.entries: Final = Queue(RETIREMENT_ENTRIES)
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

    def retire(self, next_is_fetched: bool) -> None:
        entries = self.entries
        kept: i64 = max(entries.count - _RETIRED_A_CYCLE, 1 if self.newest_is_jump and not next_is_fetched else 0)
        while entries.count > kept and entries.at(0) == NOTHING:
            entries.pop()

    def transfer(self, tape: Tape) -> None:
        self.entries.transfer(tape)
        self.scoreboard = tape.number(self.scoreboard)
        self.float_scoreboard = tape.number(self.float_scoreboard)
        self.newest_is_jump = tape.flag(self.newest_is_jump)
