"""The load/store unit: a queue in front of one slot, which makes one bus transaction a cycle."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.timing import cells
from coralsim.timing.access import DEFERRED_ORIGIN, Access
from coralsim.timing.buses import DATA_READER, Buses
from coralsim.timing.cells import Cells
from coralsim.timing.deferred import DETAIL_SHIFT, NEXT_ACCESS, STEP_CELLS, Deferred
from coralsim.timing.retirement import FLOAT_WRITE, NOTHING, Retirement
from coralsim.timing.state import EMPTY
from coralsim.timing.tape import Queue, Tape
from coralsim.timing.targets import TO_DDR, TO_DEVICE, TO_ITCM


@final
class Lsu:
    def __init__(self, entries: i64, buses: Buses, retirement: Retirement, deferred: Deferred) -> None:
        self._buses: Final = buses
        self._retirement: Final = retirement
        self._deferred: Final = deferred
        self.queue: Final[list[Access]] = []
        # The retirement events of the ends of those, and of the slot's.
        self.events: Final = Queue(entries)
        self.slot: Access | None = None
        self.slot_event: i64 = NOTHING
        # The slot's cells, unless it is deferred, and the view of them either way.
        self._cells: Final = Cells()
        self._view: i64 = 0
        self.ebus_wait: i64 = EMPTY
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
        return self.events.count > 0 or self._view & cells.UNFINISHED != 0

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
        self._grouped = self._view = 0
        self.on_ebus = self.starved = self._store_reported = self.stood_still = False
        self.slot = slot = self.queue.pop(0) if self.events.count > 0 else None
        self.slot_event = i64(NOTHING) if slot is None else self.events.pop()
        self._cells.clear()
        if slot is not None:
            self._view = self._deferred.ask(NEXT_ACCESS) if slot.is_deferred else self._cells.begin(slot, slot.rows)

    def _work(self, slot: Access, chunk_offered: bool, register_wanted: bool) -> bool:
        """Each step sees the cells as the last cycle left them. Return whether the slot is through."""
        view = self._view
        if not slot.is_vector and not slot.writes and not view & cells.UNSERVED:
            self._retirement.finish(self.slot_event)
            self.wrote_float = self.slot_event >= FLOAT_WRITE
            return True

        counts_down, was_starved = self.ebus_wait > 1, self.starved
        actions = self._request(slot, view)
        if register_wanted and view & cells.REGISTER_READY:
            actions, self.returned_register = actions | cells.RETURN_REGISTER, True
        if chunk_offered and view & cells.WANTS_CHUNK:
            actions, self.took_chunk = actions | cells.TAKE_CHUNK, True
        self.starved = self.target == EMPTY and not chunk_offered and view & cells.WANTS_CHUNK != 0
        if actions != 0 or view & cells.EXPECTS_RESPONSE:
            self._step_cells(slot, actions)
        elif not (counts_down or (was_starved and self.starved)):
            self.stood_still = False

        if slot.writes and not self._store_reported and not self._view & cells.UNSERVED:
            self._finished_store, self._store_reported = self.slot_event, True
        if slot.is_vector:
            return not self._view & (cells.OWES_REGISTER | cells.WANTS_CHUNK)
        return self._store_reported

    def _step_cells(self, slot: Access, actions: i64) -> None:
        self.stood_still = False
        if slot.is_deferred:
            self._view, self.origin = self._deferred.ask(actions << DETAIL_SHIFT | STEP_CELLS), DEFERRED_ORIGIN
        else:
            self._view = self._cells.step(slot, slot.rows, actions)
            self.origin = self._cells.origin

    def _request(self, slot: Access, view: i64) -> i64:
        """Return what becomes of the lead, as actions."""
        if not view & cells.HAS_LEAD:
            return 0
        if self.ebus_wait > 1:
            self._bus_completes(TO_DDR, slot)  # any target on EBUS: the wait is under way
            return 0
        if view & cells.REQUESTS:
            self.behind = self.events.count
            return cells.SERVE | cells.MOVE_LEAD if self._bus_completes(view >> cells.TARGET_SHIFT, slot) else 0
        return cells.MOVE_LEAD if view & cells.LEAD_IS_THROUGH else 0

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

    def settle(self) -> None:
        """Put each deferred access in the place of its stand-in."""
        if self.slot is not None and self.slot.is_deferred:
            self.slot = self._deferred.whole_access(0)
            self._cells.copy(self._deferred.cells)
        settled: i64 = 0
        for position in range(self.events.count):
            if self.queue[position].is_deferred:
                settled += 1
                self.queue[position] = self._deferred.whole_access(settled)

    def record(self, tape: Tape) -> None:
        queued = tape.number(self.events.count)
        if tape.loading:
            self._load_accesses(tape, queued)
        else:
            for position in range(queued):
                tape.put_access(self.queue[position], self.events.at(position))
            tape.put_access(self.slot, self.slot_event)
        slot = self.slot
        self._cells.record(tape, i64(0) if slot is None else slot.words)
        self.ebus_wait = tape.number(self.ebus_wait)
        self._cells.responding_row = tape.number(self._cells.responding_row)
        if slot is not None and slot.is_deferred:
            self._view = tape.number(self._view)
        elif tape.loading:
            self._view = i64(0) if slot is None else self._cells.view(slot, slot.rows)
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
        self._cells.clear()
