"""The core, cycle by cycle: the dispatch stage and the units behind it.

The model stands in a cycle whose units have all stepped and whose dispatch is still open. So what dispatches joins the
units' queues behind the step, and is seen in the next cycle, as it is behind a register.
"""

from collections.abc import Mapping
from typing import Any, Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from coralsim.core.code import Code
from coralsim.engines.engine import NEVER
from coralsim.isa import kinds
from coralsim.isa.traits import LANES
from coralsim.timing import causes
from coralsim.timing.access import DEFERRED_ORIGIN, MOST_CELLS
from coralsim.timing.arithmetic import Arithmetic
from coralsim.timing.buses import CODE_READER, DATA_READER, Buses
from coralsim.timing.deferred import Deferred
from coralsim.timing.demand import Demand
from coralsim.timing.fetch import Fetch
from coralsim.timing.lsu import Lsu
from coralsim.timing.operation import Operation
from coralsim.timing.own_units import SCALAR_ACCESS, VECTOR_ACCESS, OwnUnits
from coralsim.timing.retirement import (
    FLOAT_WRITE,
    NOTHING,
    STORE_END,
    VECTOR_END,
    Retirement,
)
from coralsim.timing.state import EMPTY
from coralsim.timing.tape import Tape
from coralsim.timing.targets import ROW_BYTES, TO_DTCM, TO_ITCM
from coralsim.timing.vector.unit import VectorUnit

# The most instructions in one step of the memo.
LONGEST_RUN: Final = 511
MOST_NOTES_A_RUN: Final = 64
RECORD_SHIFT: Final = 8
RECORD_MASK: Final = (1 << RECORD_SHIFT) - 1
STALL_SHIFT: Final = 2 * RECORD_SHIFT
ACCESS_SHIFT: Final = 28

# What held at the start of the cycle, or has come to hold through what dispatched in it.
_LSU_ACTIVE: Final = 1
_VECTOR_ACTIVE: Final = 2
_VECTOR_CONFIG_UNSETTLED: Final = 4
_DIVIDER_BUSY: Final = 8
_FLOAT_UNIT_BUSY: Final = 16
_MULTIPLIER_TAKEN: Final = 32
_GROUP_ENDED: Final = 64
_TRAP_PENDING: Final = 128


@final
@mypyc_attr(acyclic=True)
class Interval:
    """What happened while the model moved on."""

    def __init__(self) -> None:
        self.cycles: i64 = 0
        self.has_details = True  # if not, the model leaves out the stalls and the row accesses
        # The runs of cycles in which nothing dispatched, each a length above an `on_access_awaited` above a cause.
        # They end the interval.
        self.stalls = vec[i64]()
        self.stalled: i64 = 0
        # The LSU's DTCM accesses: each a cycle, counted from the start of the interval, above what `accesses_after`
        # needs, above two bytes with the row's origin.
        self.row_accesses = vec[i64]()
        self.accesses: i64 = 0  # the loads and stores of its run
        self.vector_cycles: i64 = 0
        self.lsu_cycles: i64 = 0
        # If an observer listens to the stalls of a run, all of that is in these: one for the wait for each instruction.
        self.steps = vec[Interval]()

    def step(self, position: i64) -> "Interval":
        return self.steps[position] if len(self.steps) > 0 else self

    def add_stall(self, cause: i64, cycles: i64, awaited_access: i64 = 0) -> None:
        self.stalled += cycles
        reason: i64 = awaited_access << RECORD_SHIFT | cause
        last: i64 = len(self.stalls) - 1
        if last >= 0 and self.stalls[last] & (1 << STALL_SHIFT) - 1 == reason:
            self.stalls[last] += cycles << STALL_SHIFT
        else:
            self.stalls = append(self.stalls, cycles << STALL_SHIFT | reason)

    def add_row_access(self, queued: i64, origin: i64) -> None:
        """In the present cycle, with that many accesses waiting behind it."""
        record: i64 = self.cycles << ACCESS_SHIFT | (queued + LONGEST_RUN - self.accesses) << 16 | origin
        self.row_accesses = append(self.row_accesses, record)

    def extend(self, leg: "Interval", deferred: Deferred) -> None:
        """By the leg that `deferred` has just seen, which fills in the origins that the leg lacks."""
        for stall in leg.stalls:
            self.add_stall(stall & RECORD_MASK, stall >> STALL_SHIFT, stall >> RECORD_SHIFT & RECORD_MASK)
        for row_access in leg.row_accesses:
            record: i64 = row_access + (self.cycles << ACCESS_SHIFT) - (self.accesses << 16)
            if record & 0xFFFF == DEFERRED_ORIGIN:
                record = record & ~0xFFFF | deferred.take_origin()
            self.row_accesses = append(self.row_accesses, record)
        self.cycles += leg.cycles
        self.accesses += leg.accesses
        self.vector_cycles += leg.vector_cycles
        self.lsu_cycles += leg.lsu_cycles

    def accesses_after(self, row_access: i64) -> i64:
        """How many were dispatched after the one that this serves, by the end of the interval."""
        return (row_access >> 16 & 0xFFF) - LONGEST_RUN + self.accesses

    def summary(self) -> tuple[object, ...]:
        return self.cycles, self.vector_cycles, self.lsu_cycles, list(self.stalls), list(self.row_accesses)


@final
class Model:
    def __init__(self, config: Mapping[str, int], code: Code) -> None:
        deferred = Deferred(config)
        buses = Buses(config, deferred)
        self._memory_lanes: Final[i64] = config["lsu.dispatch_width"]
        self.deferred: Final = deferred
        self.buses: Final = buses
        self._retirement_entries: Final[i64] = config["core.retirement_entries"]
        self._lsu_entries: Final[i64] = config["lsu.queue_entries"]
        self.fetch: Final = Fetch(config["core.instruction_entries"], code, buses)
        self.retirement: Final = Retirement(self._retirement_entries)
        self.arithmetic: Final = Arithmetic(self.retirement)
        self.lsu: Final = Lsu(self._lsu_entries, buses, self.retirement, deferred)
        self.vector: Final = VectorUnit(config, self.retirement, deferred)
        timings = [row.own_unit for row in code.added_rows if row.own_unit is not None]
        self._own_units: Final = OwnUnits(code.added_rows, self.retirement, self.lsu, self.vector) if timings else None
        # Far more than any one instruction in flight can take: a transaction for each byte, or a division.
        slowest: i64 = buses.longest_cycles + 8
        slowest += max([0] + [each.latency + each.interval for each in timings])
        # On top of that, each instruction of a run may wait for a fetch.
        self.longest_wait: i64 = ((self._retirement_entries + 8) * MOST_CELLS + 2 * LONGEST_RUN) * slowest
        # If the run has notes, each may be a vector instruction, and take two transactions for each row on EBUS.
        noted: i64 = LONGEST_RUN * MOST_CELLS + MOST_NOTES_A_RUN * 2 * (MOST_CELLS // ROW_BYTES + 1) * slowest
        self.longest_noted_wait: Final[i64] = self.longest_wait + noted
        self.skips_quiet_cycles = True
        self.accesses_since_step: i64 = 0
        # EMPTY until the first instruction.
        self.next_pc: i64 = EMPTY
        self._started = False
        self._lane: i64 = 0
        self._conditions: i64 = 0
        self._retirement_room: i64 = self._retirement_entries
        self._lsu_room: i64 = self._lsu_entries
        self._memory_lanes_left: i64 = self._memory_lanes
        self._vector_room: i64 = self.vector.room()
        # The scoreboards as the cycle began, which know nothing of its writes.
        self._unbypassed: i64 = 0
        self._float_busy: i64 = 0
        # The x registers named by this cycle's earlier lanes.
        self._claimed: i64 = 0
        # Those that instructions of a single cycle write in the next.
        self._written_next: i64 = 0
        self._changes_vector_csr = False

    def go_to(self, pc: i64) -> None:
        """Change the flow from outside the program: at reset, for an interrupt, or from a debugger."""
        self.next_pc = self.fetch.redirect = pc
        self.fetch.available = 0

    def wait(self, operation: Operation, interval: Interval) -> bool:
        """Move on to the cycle in which the operation can dispatch, and add what happens to `interval`.

        Return False if the leg ended on the way there.
        """
        if not self._started:
            # Time starts with the first dispatch.
            interval, self._started = Interval(), True
        is_quiet = False
        while True:
            cause = self.obstacle(operation)
            if cause == causes.DISPATCH:
                return True
            if is_quiet:
                self._skip(interval, cause, 0)
            if self.deferred.is_leg_over():
                return False
            is_quiet = self._next_cycle(interval, cause)

    def idle(self, cycles: i64, cause: i64) -> Interval:
        self.deferred.begin_leg()
        leg, interval = Interval(), Interval()
        while leg.cycles < cycles:
            if self._next_cycle(leg, cause) and leg.cycles < cycles:
                self._skip(leg, cause, cycles - leg.cycles)
        interval.extend(leg, self.deferred)
        return interval

    def _skip(self, interval: Interval, cause: i64, most: i64) -> None:
        """After a cycle in which nothing moved, pass all that will be like it, or `most` if that is fewer and not 0."""
        lsu, fetch, divider, float_unit = self.lsu, self.fetch, self.arithmetic.divider, self.arithmetic.float_unit
        nearest: i64 = lsu.ebus_wait if lsu.ebus_wait > 0 else i64(NEVER)
        nearest = min(nearest, fetch.bus_wait if fetch.bus_wait > 0 else i64(NEVER))
        nearest = min(nearest, divider.cycles if divider.cycles > 0 else i64(NEVER))
        nearest = min(nearest, float_unit.cycles if float_unit.cycles > 0 else i64(NEVER))
        nearest = self.vector.dividers.shortest_wait(nearest)
        assert most > 0 or nearest < NEVER, "the timing model is waiting for nothing"
        cycles: i64 = min(nearest - 1, most) if most > 0 else nearest - 1
        if cycles == 0:
            return
        lsu.ebus_wait -= cycles if lsu.ebus_wait > 0 else i64(0)
        fetch.bus_wait -= cycles if fetch.bus_wait > 0 else i64(0)
        divider.skip(cycles)
        float_unit.skip(cycles)
        self.vector.dividers.skip(cycles)
        self._add_stall(interval, cause, cycles)
        interval.cycles += cycles
        interval.lsu_cycles += cycles if self._conditions & _LSU_ACTIVE else i64(0)
        interval.vector_cycles += cycles if self._conditions & _VECTOR_ACTIVE else i64(0)

    def _add_stall(self, interval: Interval, cause: i64, cycles: i64) -> None:
        if not interval.has_details:
            return
        awaits_lsu = cause == causes.LSU or (cause == causes.DRAM and self.fetch.available > 0)
        interval.add_stall(cause, cycles, self.lsu.events.count + 1 if awaits_lsu else i64(0))

    def obstacle(self, operation: Operation) -> i64:
        """What keeps the operation from dispatching in the next lane of this cycle; DISPATCH if nothing does."""
        lane, conditions = self._lane, self._conditions
        if lane >= self.fetch.available:
            if self.fetch.on_ebus():
                return causes.DRAM
            return causes.BRANCH if self.fetch.refilling or self.fetch.redirect != EMPTY else causes.FETCH
        if lane > 0 and (lane == LANES or conditions & _GROUP_ENDED or operation.first_lane_only):
            return causes.FETCH
        if conditions & _TRAP_PENDING:
            return self._cause_of(self._oldest_event())
        # What cannot be decoded faults at once, whatever else holds up dispatch.
        if operation.kind == kinds.ILLEGAL and self._retirement_room > 0:
            return causes.DISPATCH
        busy = (operation.reads | operation.claims) & (self.retirement.scoreboard | self._claimed)
        busy |= operation.reads_unbypassed & self._unbypassed
        if busy or operation.float_registers & self._float_busy:
            return self._operand_cause(operation)
        # A full LSU or vector queue holds up every instruction, not only its own.
        if self._lsu_room == 0 or (operation.is_memory and self._memory_lanes_left <= 0):
            return self._lsu_cause()
        if self._vector_room <= 0:
            return self._vector_cause()
        if lane >= self._retirement_room:
            return self._cause_of(self._oldest_event())
        if operation.needs_vector_config and conditions & _VECTOR_CONFIG_UNSETTLED:
            return causes.VECTOR_QUEUE
        if operation.uses_multiplier and conditions & _MULTIPLIER_TAKEN:
            return causes.OPERAND
        if operation.uses_divider and conditions & _DIVIDER_BUSY:
            return causes.DIVIDER
        if operation.uses_float_unit and conditions & _FLOAT_UNIT_BUSY:
            return causes.FLOAT_UNIT
        if operation.kind == kinds.OWN_UNIT and self._is_own_unit_busy(operation):
            return causes.OWN_UNIT
        return self._drain_obstacle(operation) if operation.alone else i64(causes.DISPATCH)

    def _is_own_unit_busy(self, operation: Operation) -> bool:
        units, timing = self._own_units, operation.own_unit
        return units is not None and timing is not None and units.is_busy(timing.unit)

    def is_float_unit_busy(self) -> bool:
        return self._conditions & _FLOAT_UNIT_BUSY != 0

    def _drain_obstacle(self, operation: Operation) -> i64:
        conditions = self._conditions
        if operation.kind == kinds.CSR and (
            self._retirement_room < self._retirement_entries or conditions & _FLOAT_UNIT_BUSY
        ):
            cause = self._cause_of(self._oldest_event())
            is_outside = cause == causes.DRAM or cause == causes.VECTOR_QUEUE or cause == causes.TILE_UNIT
            return cause if is_outside else i64(causes.CSR)
        if operation.is_fence and conditions & _LSU_ACTIVE:
            return self._lsu_cause()
        if (operation.reads_vxsat or operation.kind == kinds.MPAUSE) and conditions & _VECTOR_ACTIVE:
            return self._vector_cause()
        if operation.kind == kinds.MPAUSE and self._unbypassed | self._float_busy:
            return self._cause_of(self._oldest_event())
        return causes.DISPATCH

    def _oldest_event(self) -> i64:
        entries = self.retirement.entries
        return entries.at(0) if entries.count > 0 else i64(NOTHING)

    def _operand_cause(self, operation: Operation) -> i64:
        entries = self.retirement.entries
        for position in range(entries.count):
            event = entries.at(position)
            if NOTHING < event < FLOAT_WRITE and (operation.reads | operation.claims) >> event & 1:
                return self._cause_of(event)
            if FLOAT_WRITE <= event < VECTOR_END and operation.float_registers >> event - FLOAT_WRITE & 1:
                return self._cause_of(event)
        return causes.OPERAND

    def _cause_of(self, event: i64) -> i64:
        """The cause of waiting for a retirement event: the unit that will bring it about."""
        if event == NOTHING:
            return causes.OPERAND
        units = self._own_units
        if units is not None and (units.will_bring(event) or units.awaits_memory(event)):
            return causes.OWN_UNIT if units.will_bring(event) else self._lsu_cause()
        if event >= VECTOR_END:
            if self.vector.tiles.is_retiring(event):
                return causes.TILE_UNIT
            return self._lsu_cause() if (event - STORE_END) & 3 == 0 else self._vector_cause()
        if event == self.arithmetic.divider.holds:
            return causes.DIVIDER
        if event == self.arithmetic.float_unit.holds:
            return causes.FLOAT_UNIT
        if self.lsu.will_bring(event):
            return i64(causes.OPERAND) if not self.lsu.on_ebus and self.lsu.events.count == 0 else self._lsu_cause()
        return self._vector_cause() if self.vector.will_bring(event) else i64(causes.OPERAND)

    def _lsu_cause(self) -> i64:
        if self.lsu.on_ebus or self.lsu.starved:
            return self._vector_cause()
        is_held = not (self.vector.wants_register() and self.vector.tiles.wants_data())
        return causes.TILE_UNIT if is_held and self.vector.waits_for_tiles() else causes.LSU

    def _vector_cause(self) -> i64:
        if self.lsu.on_ebus:
            return causes.DRAM
        return causes.TILE_UNIT if self.vector.waits_for_tiles() else causes.VECTOR_QUEUE

    def dispatch(self, operation: Operation, demand: Demand) -> None:
        pc = self.next_pc
        self._lane += 1
        self.fetch.buffered -= 1
        self._claimed |= operation.claims
        self.next_pc = (pc + 4) & 0xFFFF_FFFF if demand.target == EMPTY else demand.target
        if demand.redirects:
            self.fetch.redirect = self.next_pc
        if operation.alone or operation.ends_group or demand.redirects:
            self._conditions |= _GROUP_ENDED
        event: i64 = i64(NOTHING) if demand.trapped else self._start(operation, demand, pc)
        self.retirement.enter(event, operation.is_jump, demand.trapped and operation.kind != kinds.ECALL)

    def _start(self, operation: Operation, demand: Demand, pc: i64) -> i64:
        """Hand the operation to its unit. Return the event that its retirement waits for."""
        if operation.uses_own_unit:
            return self._start_own_unit(operation, demand, pc)
        write, access = operation.write, demand.access
        event = write
        if access is not None:
            event = STORE_END + pc if operation.stores else i64(NOTHING) if operation.is_vector else write
            self.lsu.accept(access, event)
            self._lsu_room -= 1
            self._memory_lanes_left -= 1
            self.accesses_since_step += 1
        if operation.is_vector:
            self._vector_room -= 1
            if not operation.stores and not operation.has_scalar_result:
                event = VECTOR_END + pc
            self.vector.accept(demand.uops, i64(NOTHING) if operation.stores else event)
        if operation.uses_multiplier:
            self.arithmetic.multiplier_input = write
            self._conditions |= _MULTIPLIER_TAKEN
        elif operation.uses_divider:
            self.arithmetic.divider.start(write, demand.cycles)
        elif operation.uses_float_unit:
            self.arithmetic.float_unit.start(write, demand.cycles)
        elif access is None and not operation.has_uops:
            self._written_next |= (1 << write) & ~1
            if operation.is_vector:
                self._conditions |= _VECTOR_CONFIG_UNSETTLED
            self._changes_vector_csr = operation.changes_vector_csr
            return NOTHING
        self.retirement.expect(write)
        return event

    def _start_own_unit(self, operation: Operation, demand: Demand, pc: i64) -> i64:
        units, timing, access = self._own_units, operation.own_unit, demand.access
        assert units is not None and timing is not None
        if access is not None:
            self.lsu.accept(access, VECTOR_ACCESS if operation.is_vector else SCALAR_ACCESS)
            self._lsu_room -= 1
            self._memory_lanes_left -= 1
            self.accesses_since_step += 1
        event: i64 = operation.write if operation.write != NOTHING else VECTOR_END + pc
        self.retirement.expect(operation.write)
        if not operation.is_vector:
            return event if units.start_scalar(timing, event) else i64(NOTHING)
        self._vector_room -= 1
        self.vector.accept(demand.uops, event)
        if access is not None:
            units.expect_vector_access()
        return event

    def _next_cycle(self, interval: Interval, cause: i64) -> bool:
        """Return whether nothing moved, so that the cycles that follow are alike until a countdown ends."""
        retirement, arithmetic, lsu, vector = self.retirement, self.arithmetic, self.lsu, self.vector
        is_quiet = self._lane == 0 and self.skips_quiet_cycles and arithmetic.is_quiet()
        if self._lane == 0:
            self._add_stall(interval, cause, 1)
        interval.cycles += 1

        conditions: i64 = _VECTOR_CONFIG_UNSETTLED if vector.in_front_end > 0 or self._changes_vector_csr else 0
        if lsu.is_active():
            conditions |= _LSU_ACTIVE
            interval.lsu_cycles += 1
        if not vector.is_idle():
            conditions |= _VECTOR_ACTIVE
            interval.vector_cycles += 1
        conditions |= _DIVIDER_BUSY if arithmetic.divider.holds != EMPTY else 0
        conditions |= _FLOAT_UNIT_BUSY if arithmetic.float_unit.holds != EMPTY else 0
        self._conditions = conditions | (_TRAP_PENDING if retirement.holds_trap else 0)
        self._retirement_room = self._retirement_entries - retirement.entries.count
        self._lsu_room = self._lsu_entries - lsu.events.count
        self._memory_lanes_left = self._memory_lanes
        self._vector_room = vector.room()
        self._unbypassed = retirement.scoreboard | self._written_next
        self._float_busy = retirement.float_scoreboard
        self._lane = self._claimed = self._written_next = self.accesses_since_step = 0
        self._changes_vector_csr = False

        port_free = arithmetic.step_integer()
        units = self._own_units
        if units is not None:
            is_quiet = is_quiet and units.is_quiet()
            units.step()
        slot = lsu.slot
        if slot is not None and slot.is_tile:
            lsu.step(vector.tiles.outgoing > 0, slot.writes or vector.tiles.wants_data())
            vector_wrote = vector.step(port_free, True, False, False)
            vector.tiles.hear_lsu(lsu.took_chunk, lsu.returned_register and not slot.writes)
        else:
            lsu.step(vector.lsu_operands > 0, vector.wants_register())
            vector_wrote = vector.step(port_free, not lsu.wrote_float, lsu.took_chunk, lsu.returned_register)
        arithmetic.step_float(port_free and not vector_wrote)
        self.fetch.step(lsu.target == TO_ITCM)
        if self.buses.new_readers != 0:
            loser = self.buses.arbitrate()
            lsu.ebus_wait += 1 if loser == DATA_READER else 0
            self.fetch.bus_wait += 1 if loser == CODE_READER else 0
        retired = retirement.retire(self.fetch.available > 0)
        if lsu.target == TO_DTCM and interval.has_details:
            interval.add_row_access(lsu.behind, lsu.origin)
        return is_quiet and lsu.stood_still and vector.stood_still and self.fetch.stood_still and not retired

    def describe(self) -> dict[str, Any]:
        lsu, slot, retirement = self.lsu, self.lsu.slot, self.retirement
        events = [int(lsu.events.at(position)) for position in range(lsu.events.count)]
        return {
            "instruction_buffer": self.fetch.buffered,
            "retirement_buffer": retirement.entries.count,
            "x_registers_pending": [number for number in range(32) if retirement.scoreboard >> number & 1],
            "f_registers_pending": [number for number in range(32) if retirement.float_scoreboard >> number & 1],
            "divider_busy": self.arithmetic.divider.holds != EMPTY,
            "float_unit_busy": self.arithmetic.float_unit.holds != EMPTY,
            "retirement_entries": self._retirement_entries,
            "lsu_entries": self._lsu_entries,
            "lsu_queue": len(events),
            "lsu_slot": slot and ("vector " if slot.is_vector else "") + ("store" if slot.writes else "load"),
            "lsu_on_ebus": lsu.on_ebus,
            # The retirement events that the slot and then the queue will bring, which tell their instructions apart.
            "lsu_events": events if slot is None else [lsu.slot_event, *events],
            "vector_commands": self.vector.commands + self.vector.checked,
            "vector_uops": self.vector.queued_uops,
            "vector_reorder_buffer": self.vector.reorder.count,
        }

    def save(self) -> bytes:
        """The state, standing alone. The model is left with no stand-ins."""
        self.lsu.settle()
        self.vector.settle()
        self.deferred.clear()
        tape = Tape()
        self.record(tape)
        return tape.finish()

    def record(self, tape: Tape) -> None:
        self.deferred.record(tape)
        self.buses.record(tape)
        self.fetch.record(tape)
        self.retirement.record(tape)
        self.arithmetic.record(tape)
        self.lsu.record(tape)
        self.vector.record(tape)
        if self._own_units is not None:
            self._own_units.record(tape)
        self.next_pc = tape.number(self.next_pc)
        self._started = tape.flag(self._started)
        self._lane = tape.number(self._lane)
        self._conditions = tape.number(self._conditions)
        self._retirement_room = tape.number(self._retirement_room)
        self._lsu_room = tape.number(self._lsu_room)
        self._memory_lanes_left = tape.number(self._memory_lanes_left)
        self._vector_room = tape.number(self._vector_room)
        self._unbypassed = tape.number(self._unbypassed)
        self._float_busy = tape.number(self._float_busy)
        self._claimed = tape.number(self._claimed)
        self._written_next = tape.number(self._written_next)
        self._changes_vector_csr = tape.flag(self._changes_vector_csr)
