"""Where each cycle is entered, exactly once: under its instruction, and on the timeline.

Entries first wait in a backlog, for two reasons. The engines live through a cycle only after its dispatch, and a
stretch of cycles is known to be polling only once the loop has come round.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from coralsim.engines.engine import NEVER
from coralsim.engines.engines import Engines
from coralsim.events import DMA, FIRST_DEVICE, MATRIX
from coralsim.profile.recording.meter import Meter
from coralsim.profile.recording.sites import Site
from coralsim.profile.recording.tracks import Track
from coralsim.timing import causes
from coralsim.timing.causes import BANK_CONFLICT, POLL_DMA, POLL_MATRIX, SLEEP

# The state has a bit for each engine that is busy, at its number as an agent. This one is set once the matrix engine's
# job would be over if no bank had refused it.
MATRIX_LATE: Final = 0
_DMA_BUSY: Final[i64] = 1 << DMA
_MATRIX_BUSY: Final[i64] = 1 << MATRIX
# What the busy engines do, as bits.
MOVING: Final = 1
COMPUTING: Final = 2

# A bucket of the timeline has the cycles of each cause under each value of those two bits, then the vector unit's, then
# each engine's. The core's work is not divided there: most of its stalls are entered as dispatch.
VECTOR_COLUMN: Final[i64] = 4 * causes.COUNT
_BUCKETS: Final = 1024
_CHANGE_BITS: Final = 6


@final
class Ledger:
    def __init__(self, engines: Engines, meter: Meter) -> None:
        self._engines: Final = engines
        self._meter: Final = meter
        self.columns: Final[i64] = VECTOR_COLUMN + FIRST_DEVICE + len(engines.added)
        self.timeline: Final = vec[i64]([0] * (_BUCKETS * self.columns))
        self._movers: Final[i64] = _DMA_BUSY + sum(1 << each.agent for each in engines.added if each.behaviour.is_mover)
        self.bucket_cycles: i64 = 1
        self._bucket: i64 = 0  # the index of its first column
        self.room: i64 = 1
        self._vector_entered: i64 = 0
        self.waits: Final = Track()
        self._wait_names: Final = list(causes.NAMES)

        self._state: i64 = 0
        # Coming changes of the state, the next one last. Each is a cycle, above a bit's number, above its new value.
        self._changes = vec[i64]()
        self._change_count: i64 = 0
        self.next_change: i64 = NEVER
        # The backlog: three numbers an entry (first cycle, cause and length), and its site. Slots are reused.
        self._entries = vec[i64]()
        self._sites: Final[list[Site]] = []
        self._length: i64 = 0

        # The DMA's refused cycles that the core has paid for, or was spared because the DMA finished in time.
        self.dma_conflicts_settled: i64 = 0
        self.lost_through_dma: i64 = 0
        self.lost_through_matrix: i64 = 0
        # Cycles of waiting for the DMA while the matrix engine was idle.
        self.bare_dma_wait: i64 = 0

    def _enter(self, site: Site, cause: i64, cycles: i64) -> None:
        site.stalls[cause] += cycles
        busy: i64 = self._state & ~(1 << MATRIX_LATE)
        doing: i64 = (MOVING if busy & self._movers else 0) | (COMPUTING if busy & ~self._movers else 0)
        column: i64 = doing * causes.COUNT + cause
        while cycles > self.room:
            self._add(column, busy, self.room)
            cycles -= self.room
            self.room = 0
            self.close_bucket()
            self._open_bucket()
        self._add(column, busy, cycles)
        self.room -= cycles

    def _add(self, column: i64, busy: i64, cycles: i64) -> None:
        self.timeline[self._bucket + column] += cycles
        agent: i64 = DMA
        while busy >> agent != 0:
            self.timeline[self._bucket + VECTOR_COLUMN + agent] += cycles * (busy >> agent & 1)
            agent += 1

    def close_bucket(self) -> None:
        # The pipeline's counter is ahead by the stall in hand, whose rest belongs to later buckets.
        busy: i64 = min(self._meter.vector_cycles() - self._vector_entered, self.bucket_cycles - self.room)
        self.timeline[self._bucket + VECTOR_COLUMN] = busy
        self._vector_entered += busy

    def _open_bucket(self) -> None:
        """When the timeline is full, neighbours merge, so a run of any length takes the same memory."""
        timeline, columns = self.timeline, self.columns
        self._bucket += columns
        if self._bucket == len(timeline):
            self._bucket //= 2
            self.bucket_cycles *= 2
            for index in range(len(timeline)):
                first: i64 = 2 * index - index % columns
                timeline[index] = timeline[first] + timeline[first + columns] if index < self._bucket else i64(0)
        self.room = self.bucket_cycles

    def change_state(self, cycle: i64, bit: i64, is_set: bool) -> None:
        """Set or clear a bit of the state, from `cycle` on."""
        position: i64 = self._change_count
        if position == len(self._changes):
            self._changes = append(self._changes, 0)
        while position > 0 and self._changes[position - 1] >> _CHANGE_BITS <= cycle:
            self._changes[position] = self._changes[position - 1]
            position -= 1
        self._changes[position] = cycle << _CHANGE_BITS | bit << 1 | i64(is_set)
        self._change_count += 1
        self.next_change = self._changes[self._change_count - 1] >> _CHANGE_BITS

    def defer(self, cycle: i64, site: Site, cause: i64, cycles: i64) -> None:
        if self._length == len(self._sites):
            self._sites.append(site)
            self._entries = append(append(append(self._entries, 0), 0), 0)
        at: i64 = 3 * self._length
        self._sites[self._length] = site
        self._entries[at] = cycle
        self._entries[at + 1] = cause
        self._entries[at + 2] = cycles
        self._length += 1

    def relabel(self, since: i64, cause: i64) -> None:
        for index in range(self._length):
            if self._entries[3 * index] >= since:
                self._entries[3 * index + 1] = cause

    def settle(self, until: i64) -> None:
        """Enter the backlog from before the cycle `until`, which the engines must have reached."""
        length: i64 = self._length
        self._length = 0
        for index in range(length):
            cycle: i64 = self._entries[3 * index]
            cause: i64 = self._entries[3 * index + 1]
            end: i64 = cycle + self._entries[3 * index + 2]
            if cycle >= until:
                self.defer(cycle, self._sites[index], cause, end - cycle)
                continue
            while cycle < end:
                self._reach(cycle)
                cycle += self._enter_steady(cycle, self._sites[index], cause, min(end, self.next_change) - cycle)
        self._reach(until - 1)

    def _reach(self, cycle: i64) -> None:
        while self.next_change <= cycle:
            self._change_count -= 1
            change: i64 = self._changes[self._change_count]
            bit: i64 = i64(1) << (change >> 1 & 31)
            self._state = self._state | bit if change & 1 else self._state & ~bit
            self.next_change = (
                self._changes[self._change_count - 1] >> _CHANGE_BITS if self._change_count else i64(NEVER)
            )

    def _enter_steady(self, cycle: i64, site: Site, cause: i64, cycles: i64) -> i64:
        """Enter some of these cycles, in which no engine starts or stops, and return how many.

        A bank delays only the engines. The core pays when it waits for one that would otherwise have been through.
        """
        if causes.is_wait(cause):
            matrix_wakes = cause == SLEEP and self._engines.matrix.interrupts and self._state & _MATRIX_BUSY != 0
            owed: i64 = self._engines.dma.conflict_cycles - self.dma_conflicts_settled
            if cause == POLL_MATRIX or matrix_wakes:
                if self._state & 1 << MATRIX_LATE:
                    cause = BANK_CONFLICT
                    self.lost_through_matrix += cycles
            elif owed > 0 and self._state & _DMA_BUSY and cause != causes.POLL_DEVICE:
                cause, cycles = BANK_CONFLICT, min(cycles, owed)
                self.dma_conflicts_settled += cycles
                self.lost_through_dma += cycles
            elif (cause == POLL_DMA or cause == SLEEP) and not self._state & ~_DMA_BUSY:
                self.bare_dma_wait += cycles
            if self.waits.full_at < 0:
                self.waits.extend(cycle, cycle + cycles, self._wait_names[cause])
        self._enter(site, cause, cycles)
        return cycles
