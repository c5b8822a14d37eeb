"""The load/store unit: a queue in front of one slot, which makes one bus transaction a cycle.

The lead is the first cell that still needs the bus. A transaction fetches or stores the lead's row, and serves the
other cells in that row too, so the count of transactions follows the access pattern and not the element count.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, u8

from coralsim.timing.access import (
    AWAITS_BUS,
    AWAITS_OPERANDS,
    AWAITS_RESPONSE,
    AWAITS_WRITEBACK,
    DONE,
    MOST_CELLS,
    Access,
)
from coralsim.timing.buses import DDR, ITCM, Buses
from coralsim.timing.retirement import FLOAT_WRITE, NOTHING, Retirement
from coralsim.timing.state import EMPTY
from coralsim.timing.tape import Tape

QUEUE_ENTRIES: Final = 4
_WINDOW_CELLS: Final = 16


@final
class Lsu:
    def __init__(self, buses: Buses, retirement: Retirement) -> None:
        self._buses: Final = buses
        self._retirement: Final = retirement
        self.queue: Final[list[Access]] = []
        self.slot: Access | None = None
        self._states: Final = vec[u8](bytes(MOST_CELLS))
        self._lead: i64 = 0
        self._chunks_taken: i64 = 0
        self._registers_returned: i64 = 0
        self._ebus_wait: i64 = EMPTY
        # The row whose response arrives in the next cycle.
        self._responding_row: i64 = EMPTY
        # The retirement buffer hears of a finished store a cycle late.
        self._finished_store: i64 = NOTHING
        self._store_reported = False
        self.on_ebus = False
        # The slot can do nothing until the vector unit sends operands.
        self.starved = False

        # What happened in this cycle.
        self.target: i64 = EMPTY
        self.took_chunk = False
        self.returned_register = False
        self.wrote_float = False

    def is_active(self) -> bool:
        slot = self.slot
        return len(self.queue) > 0 or (slot is not None and self._any_before(slot, AWAITS_WRITEBACK + 1))

    def will_bring(self, event: i64) -> bool:
        for access in self.queue:
            if access.event == event:
                return True
        return self.slot is not None and self.slot.event == event

    def step(self, chunk_offered: bool, register_wanted: bool) -> None:
        self._retirement.finish(self._finished_store)
        self._finished_store = NOTHING
        self.target = EMPTY
        self.took_chunk = self.returned_register = self.wrote_float = False
        slot = self.slot
        if slot is not None and not self._work(slot, chunk_offered, register_wanted):
            return
        if slot is None and not self.queue:
            return
        self._lead = self._chunks_taken = self._registers_returned = 0
        self._responding_row = EMPTY
        self.on_ebus = self.starved = self._store_reported = False
        self.slot = slot = self.queue.pop(0) if self.queue else None
        if slot is not None:
            for cell in range(slot.cells):
                self._states[cell] = u8(slot.first_state(cell))

    def _work(self, slot: Access, chunk_offered: bool, register_wanted: bool) -> bool:
        """Each step sees the cells as the last cycle left them. Return whether the slot is through."""
        if slot.is_vector:
            self.returned_register = register_wanted and self._return_register(slot)
        elif not slot.writes and not self._any_before(slot, AWAITS_WRITEBACK):
            self._retirement.finish(slot.event)
            self.wrote_float = slot.event >= FLOAT_WRITE
            return True

        responding_row = self._responding_row
        self._responding_row = EMPTY
        # A load's cells take any response for their row, whether or not they asked for it.
        shares_responses = not slot.writes and not slot.in_order
        if responding_row != EMPTY and not shares_responses:
            self._take_response(slot, responding_row, AWAITS_RESPONSE)
        self._request(slot)
        if responding_row != EMPTY and shares_responses:
            self._take_response(slot, responding_row, AWAITS_BUS)
        self.starved = self.target == EMPTY and not chunk_offered and self._chunks_taken < slot.chunks
        if chunk_offered and self._chunks_taken < slot.chunks:
            self._take_chunk(slot)

        if slot.writes and not self._store_reported and not self._any_before(slot, AWAITS_WRITEBACK):
            self._finished_store, self._store_reported = slot.event, True
        if slot.is_vector:
            return self._registers_returned == slot.registers and self._chunks_taken == slot.chunks
        return self._store_reported

    def _any_before(self, slot: Access, state: i64) -> bool:
        """Whether an unfinished cell has yet to reach `state`."""
        cell = slot.cells - 1
        while cell >= 0 and not DONE < i64(self._states[cell]) < state:
            cell -= 1
        return cell >= 0

    def _take_response(self, slot: Access, row: i64, earliest_state: i64) -> None:
        states = self._states
        for cell in range(slot.cells):
            if earliest_state <= i64(states[cell]) <= AWAITS_RESPONSE and slot.row(cell) == row:
                states[cell] = AWAITS_WRITEBACK

    def _request(self, slot: Access) -> None:
        states, lead = self._states, self._lead
        if lead >= slot.cells:
            return
        if self._ebus_wait > 1:
            self._bus_completes(DDR)  # any target on EBUS: the wait is under way
            return
        end = min(lead + _WINDOW_CELLS, slot.cells)
        # The lead waits until the whole window has its operands, so as to serve it in fewer transactions.
        ready = states[lead] == AWAITS_BUS
        for cell in range(lead, end):
            ready = ready and states[cell] != AWAITS_OPERANDS
        if ready:
            if not self._bus_completes(slot.target(lead)):
                return
            self._serve(slot, lead, end)
        while lead < end and states[lead] != AWAITS_OPERANDS and states[lead] != AWAITS_BUS:
            lead += 1
        self._lead = lead

    def _bus_completes(self, target: i64) -> bool:
        self.target = target
        if target <= ITCM:
            return True
        self.on_ebus = True
        self._ebus_wait = self._buses.ebus_cycles(target) if self._ebus_wait == EMPTY else self._ebus_wait - 1
        if self._ebus_wait > 0:
            return False
        self._ebus_wait = EMPTY
        return True

    def _serve(self, slot: Access, lead: i64, end: i64) -> None:
        states = self._states
        row = self._responding_row = slot.row(lead)
        lanes: i64 = 0
        for cell in range(lead, end):
            lane: i64 = 1 << slot.lane(cell)
            joins = states[cell] == AWAITS_BUS and slot.row(cell) == row
            if slot.in_order and (not joins or lanes & lane):
                break
            if joins:
                states[cell] = AWAITS_RESPONSE
                lanes |= lane
        if slot.in_order:
            return
        # Beyond the window, a load serves the whole row, and a store the bytes that it writes anyway.
        for cell in range(end, slot.cells):
            if (
                states[cell] == AWAITS_BUS
                and slot.row(cell) == row
                and (not slot.writes or lanes >> slot.lane(cell) & 1)
            ):
                states[cell] = AWAITS_RESPONSE

    def _take_chunk(self, slot: Access) -> None:
        states = self._states
        for cell in range(slot.cells):
            if states[cell] == AWAITS_OPERANDS and slot.chunk(cell) == self._chunks_taken:
                states[cell] = AWAITS_BUS if slot.is_active(cell) else DONE
        self._chunks_taken += 1
        self.took_chunk = True

    def _return_register(self, slot: Access) -> bool:
        if self._registers_returned == slot.registers:
            return False
        states = self._states
        first_chunk = self._registers_returned * slot.chunks_per_register
        end_chunk = first_chunk + slot.chunks_per_register
        for cell in range(slot.cells):
            if DONE < i64(states[cell]) < AWAITS_WRITEBACK and first_chunk <= slot.chunk(cell) < end_chunk:
                return False
        for cell in range(slot.cells):
            if first_chunk <= slot.chunk(cell) < end_chunk:
                states[cell] = DONE
        self._registers_returned += 1
        return True

    def transfer(self, tape: Tape) -> None:
        queued = tape.number(len(self.queue))
        if tape.loading:
            self.queue[:] = [Access(tape.block(b"")) for _ in range(queued)]
            encoded = tape.block(b"")
            self.slot = Access(encoded) if encoded else None
        else:
            for access in self.queue:
                tape.block(access.encoded)
            tape.block(b"" if self.slot is None else self.slot.encoded)
        states = tape.block(b"" if self.slot is None else bytes(self._states[: self.slot.cells]))
        if tape.loading:
            for cell in range(len(states)):
                self._states[cell] = states[cell]
        self._lead = tape.number(self._lead)
        self._chunks_taken = tape.number(self._chunks_taken)
        self._registers_returned = tape.number(self._registers_returned)
        self._ebus_wait = tape.number(self._ebus_wait)
        self._responding_row = tape.number(self._responding_row)
        self._finished_store = tape.number(self._finished_store)
        self._store_reported = tape.flag(self._store_reported)
        self.on_ebus = tape.flag(self.on_ebus)
        self.starved = tape.flag(self.starved)
