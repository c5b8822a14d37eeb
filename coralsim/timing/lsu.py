"""The load/store unit: a queue in front of one slot, which makes one bus transaction a cycle.

The lead is the first cell that still needs the bus. A transaction fetches or stores the lead's row, and serves the
other cells in that row too, so the count of transactions follows the access pattern and not the element count.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.core.bits import trailing_zeros
from coralsim.timing.access import (
    AWAITS_BUS,
    AWAITS_OPERANDS,
    AWAITS_WRITEBACK,
    CELLS_A_WORD,
    Access,
)
from coralsim.timing.buses import DATA_READER, Buses
from coralsim.timing.retirement import FLOAT_WRITE, NOTHING, Retirement
from coralsim.timing.state import EMPTY
from coralsim.timing.tape import Queue, Tape
from coralsim.timing.targets import TO_DDR, TO_DEVICE, TO_ITCM

_WINDOW_CELLS: Final = 16
# Where the set of the cells in each state begins. A spare word after each lets a window reach past the last.
_SET_WORDS: Final = 5
_OPERANDS: Final = 1 * _SET_WORDS
_BUS: Final = 2 * _SET_WORDS
_RESPONSE: Final = 3 * _SET_WORDS
_WRITEBACK: Final = 4 * _SET_WORDS


@final
class Lsu:
    def __init__(self, entries: i64, buses: Buses, retirement: Retirement) -> None:
        self._buses: Final = buses
        self._retirement: Final = retirement
        self.queue: Final[list[Access]] = []
        # The retirement events of the ends of those, and of the slot's.
        self.events: Final = Queue(entries)
        self.slot: Access | None = None
        self.slot_event: i64 = NOTHING
        self._sets: Final = vec[i64]([0] * (_WRITEBACK + _SET_WORDS))
        self._lead: i64 = 0
        self._chunks_taken: i64 = 0
        self._registers_returned: i64 = 0
        self.ebus_wait: i64 = EMPTY
        # The row whose response arrives in the next cycle.
        self._responding_row: i64 = EMPTY
        # The retirement buffer hears of a finished store a cycle late.
        self._finished_store: i64 = NOTHING
        self._store_reported = False
        # Reads on EBUS go in groups, one a cycle. So many of the slot's latest group have gone.
        self._grouped: i64 = 0
        self.on_ebus = False
        # The slot can do nothing until the vector unit sends operands.
        self.starved = False

        # What happened in this cycle.
        self.target: i64 = EMPTY
        self.origin: i64 = 0
        self.behind: i64 = 0  # how many accesses were dispatched after the one that has a target
        self.took_chunk = False
        self.returned_register = False
        self.wrote_float = False
        self.stood_still = False  # but for counting down

    def is_active(self) -> bool:
        return self.events.count > 0 or (self.slot is not None and self._any_before(_WRITEBACK + _SET_WORDS))

    def will_bring(self, event: i64) -> bool:
        for position in range(self.events.count):
            if self.events.at(position) == event:
                return True
        return self.slot is not None and self.slot_event == event

    def accept(self, access: Access, event: i64) -> None:
        self.queue.append(access)
        self.events.push(event)

    def step(self, chunk_offered: bool, register_wanted: bool) -> None:
        self.stood_still = self._finished_store == NOTHING
        self._retirement.finish(self._finished_store)
        self._finished_store = NOTHING
        self.target = EMPTY
        self.took_chunk = self.returned_register = self.wrote_float = False
        slot = self.slot
        if slot is not None and not self._work(slot, chunk_offered, register_wanted):
            return
        if slot is None and self.events.count == 0:
            return
        self._lead = self._chunks_taken = self._registers_returned = self._grouped = 0
        self._responding_row = EMPTY
        self.on_ebus = self.starved = self._store_reported = self.stood_still = False
        self.slot = slot = self.queue.pop(0) if self.events.count > 0 else None
        self.slot_event = i64(NOTHING) if slot is None else self.events.pop()
        self._clear_sets()
        if slot is not None:
            for word in range(slot.words):
                self._sets[_OPERANDS + word] = slot.beginning_in(AWAITS_OPERANDS, word)
                self._sets[_BUS + word] = slot.beginning_in(AWAITS_BUS, word)
                self._sets[_WRITEBACK + word] = slot.beginning_in(AWAITS_WRITEBACK, word)

    def _clear_sets(self) -> None:
        for index in range(i64(_OPERANDS), i64(_WRITEBACK + _SET_WORDS)):
            self._sets[index] = 0

    def _work(self, slot: Access, chunk_offered: bool, register_wanted: bool) -> bool:
        """Each step sees the cells as the last cycle left them. Return whether the slot is through."""
        if slot.is_vector:
            self.returned_register = register_wanted and self._return_register(slot)
        elif not slot.writes and not self._any_before(_WRITEBACK):
            self._retirement.finish(self.slot_event)
            self.wrote_float = self.slot_event >= FLOAT_WRITE
            return True

        responding_row = self._responding_row
        self._responding_row = EMPTY
        lead, counts_down, was_starved = self._lead, self.ebus_wait > 1, self.starved
        # A load's cells take any response for their row, whether or not they asked for it.
        shares_responses = not slot.writes and not slot.in_order
        if responding_row != EMPTY and not shares_responses:
            self._take_response(slot, responding_row, False)
        self._request(slot)
        if responding_row != EMPTY and shares_responses:
            self._take_response(slot, responding_row, True)
        self.starved = self.target == EMPTY and not chunk_offered and self._chunks_taken < slot.chunks
        if chunk_offered and self._chunks_taken < slot.chunks:
            self._take_chunk(slot)
        waits = responding_row == EMPTY and (counts_down or (was_starved and self.starved and lead == self._lead))
        self.stood_still = self.stood_still and waits and not self.took_chunk and not self.returned_register

        if slot.writes and not self._store_reported and not self._any_before(_WRITEBACK):
            self._finished_store, self._store_reported = self.slot_event, True
        if slot.is_vector:
            return self._registers_returned == slot.registers and self._chunks_taken == slot.chunks
        return self._store_reported

    def _any_before(self, end: i64) -> bool:
        """Whether an unfinished cell is in a set before that one."""
        cells: i64 = 0
        for word in range(i64(_SET_WORDS - 1)):
            cells |= self._sets[_OPERANDS + word] | self._sets[_BUS + word] | self._sets[_RESPONSE + word]
            cells |= self._sets[_WRITEBACK + word] if end > _WRITEBACK else i64(0)
        return cells != 0

    def _take_response(self, slot: Access, row: i64, unasked_too: bool) -> None:
        for word in range(slot.words):
            cells: i64 = slot.of_row(row, word) & (
                self._sets[_RESPONSE + word] | (self._sets[_BUS + word] if unasked_too else i64(0))
            )
            self._sets[_BUS + word] &= ~cells
            self._sets[_RESPONSE + word] &= ~cells
            self._sets[_WRITEBACK + word] |= cells

    def _window(self, cells: i64) -> i64:
        """A bit for each of a set's cells from the lead on."""
        index: i64 = cells + (self._lead >> 5)
        both: i64 = self._sets[index] | (self._sets[index + 1] & 0xFFFF) << CELLS_A_WORD
        return both >> (self._lead & 31) & (1 << _WINDOW_CELLS) - 1

    def _request(self, slot: Access) -> None:
        lead = self._lead
        if lead >= slot.cells:
            return
        if self.ebus_wait > 1:
            self._bus_completes(TO_DDR, slot)  # any target on EBUS: the wait is under way
            return
        end: i64 = min(lead + _WINDOW_CELLS, slot.cells)
        # The lead waits until the whole window has its operands, so as to serve it in fewer transactions.
        lacking = self._window(_OPERANDS)
        if lacking == 0 and self._window(_BUS) & 1:
            self.origin, self.behind = slot.origin(lead), self.events.count
            if not self._bus_completes(slot.target(lead), slot):
                return
            self._serve(slot, lead, end)
        self._lead = lead + trailing_zeros(lacking | self._window(_BUS) | i64(1) << end - lead)

    def _bus_completes(self, target: i64, slot: Access) -> bool:
        self.target = target
        if target <= TO_ITCM:
            return True
        self.on_ebus = True
        if self.ebus_wait == EMPTY:
            self.ebus_wait = self._cycles_of_next(target, slot)
            self._buses.new_readers |= 0 if slot.writes else DATA_READER
        else:
            self.ebus_wait -= 1
        if self.ebus_wait > 0:
            return False
        self.ebus_wait = EMPTY
        return True

    def _cycles_of_next(self, target: i64, slot: Access) -> i64:
        """A group's later answers follow its first at once, and each answer lets a read of the next group go."""
        is_serial = slot.writes or slot.in_order or target == TO_DEVICE
        group: i64 = i64(1) if is_serial else self._buses.outstanding_reads
        earlier, cycles = self._grouped, self._buses.ebus_cycles(target)
        self._grouped = earlier + 1 if earlier < group else i64(1)
        if earlier == 0:
            return cycles
        return i64(0) if earlier < group else max(cycles - (group - 1), 0)

    def _serve(self, slot: Access, lead: i64, end: i64) -> None:
        row = self._responding_row = slot.row(lead)
        # A load serves the whole row.
        is_choosy = slot.writes or slot.in_order
        lanes: i64 = 0
        following: i64 = lead
        for word in range(lead >> 5, slot.words):
            served: i64 = self._sets[_BUS + word] & slot.of_row(row, word)
            left: i64 = served if is_choosy else i64(0)
            while left != 0:
                cell: i64 = word * CELLS_A_WORD + trailing_zeros(left)
                lane: i64 = i64(1) << slot.lane(cell)
                if slot.in_order:
                    joins = cell == following and cell < end and not lanes & lane
                else:
                    # Beyond the window, a store serves only the bytes that it writes anyway.
                    joins = cell < end or lanes & lane != 0
                if joins:
                    lanes, following = lanes | lane, cell + 1
                else:
                    served &= ~(left & -left)
                left &= left - 1
            self._sets[_BUS + word] &= ~served
            self._sets[_RESPONSE + word] |= served

    def _take_chunk(self, slot: Access) -> None:
        for word in range(slot.words):
            cells: i64 = self._sets[_OPERANDS + word] & slot.of_chunk(self._chunks_taken, word)
            self._sets[_OPERANDS + word] &= ~cells
            self._sets[_BUS + word] |= cells & slot.active(word)
        self._chunks_taken += 1
        self.took_chunk = True

    def _return_register(self, slot: Access) -> bool:
        if self._registers_returned == slot.registers:
            return False
        first_chunk = self._registers_returned * slot.chunks_per_register
        for chunk in range(first_chunk, first_chunk + slot.chunks_per_register):
            for word in range(slot.words):
                if slot.of_chunk(chunk, word) & (
                    self._sets[_OPERANDS + word] | self._sets[_BUS + word] | self._sets[_RESPONSE + word]
                ):
                    return False
        for chunk in range(first_chunk, first_chunk + slot.chunks_per_register):
            for word in range(slot.words):
                self._sets[_WRITEBACK + word] &= ~slot.of_chunk(chunk, word)
        self._registers_returned += 1
        return True

    def record(self, tape: Tape) -> None:
        queued = tape.number(self.events.count)
        if tape.loading:
            self._load_accesses(tape, queued)
        else:
            for position in range(queued):
                tape.put_access(self.queue[position], self.events.at(position))
            tape.put_access(self.slot, self.slot_event)
        slot = self.slot
        if tape.is_first_layout:
            for cell, state in enumerate(tape.block(b"")):
                self._sets[state * _SET_WORDS + cell // CELLS_A_WORD] |= 1 << cell % CELLS_A_WORD
        elif slot is not None:
            for state in range(AWAITS_OPERANDS, AWAITS_WRITEBACK + 1):
                for index in range(state * _SET_WORDS, state * _SET_WORDS + slot.words):
                    self._sets[index] = tape.number(self._sets[index])
        self._lead = tape.number(self._lead)
        self._chunks_taken = tape.number(self._chunks_taken)
        self._registers_returned = tape.number(self._registers_returned)
        self.ebus_wait = tape.number(self.ebus_wait)
        self._responding_row = tape.number(self._responding_row)
        self._finished_store = tape.number(self._finished_store)
        self._store_reported = tape.flag(self._store_reported)
        self._grouped = tape.number(self._grouped)
        self.on_ebus = self._grouped > 0
        self.starved = tape.flag(self.starved)

    def _load_accesses(self, tape: Tape, queued: i64) -> None:
        self.queue.clear()
        self.events.count = 0
        for _ in range(queued):
            access, event = tape.take_access()
            assert access is not None
            self.accept(access, event)
        self.slot, self.slot_event = tape.take_access()
        self.target = EMPTY
        self._clear_sets()
