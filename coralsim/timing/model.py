"""The core, cycle by cycle: the dispatch stage and the units behind it.

The model stands in a cycle whose units have all stepped and whose dispatch is still open. So what dispatches joins the
units' queues behind the step, and is seen in the next cycle, as it is behind a register.
"""

from collections.abc import Mapping
from typing import Any, Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from coralsim.core.decoder import DecodeCache
from coralsim.isa import kinds
from coralsim.timing import causes
from coralsim.timing.arithmetic import Arithmetic
from coralsim.timing.buses import ITCM, Buses
from coralsim.timing.demand import Demand
from coralsim.timing.fetch import Fetch
from coralsim.timing.lsu import QUEUE_ENTRIES, Lsu
from coralsim.timing.operation import Operation
from coralsim.timing.retirement import (
    FLOAT_WRITE,
    NOTHING,
    RETIREMENT_ENTRIES,
    STORE_END,
    VECTOR_END,
    Retirement,
)
from coralsim.timing.state import EMPTY
from coralsim.timing.tape import Tape
from coralsim.timing.vector.unit import VectorUnit

LANES: Final = 4
RECORD_SHIFT: Final = 8
STALL_SHIFT: Final = 2 * RECORD_SHIFT

# What held at the start of the cycle, or has come to hold through what dispatched in it.
_LSU_ACTIVE: Final = 1
_VECTOR_ACTIVE: Final = 2
_VECTOR_CONFIG_UNSETTLED: Final = 4
_DIVIDER_BUSY: Final = 8
_FLOAT_UNIT_BUSY: Final = 16
_MULTIPLIER_TAKEN: Final = 32
_GROUP_ENDED: Final = 64


@final
@mypyc_attr(acyclic=True)
class Interval:
    """What happened while the model moved on."""

    def __init__(self) -> None:
        self.cycles: i64 = 0
        # The runs of cycles in which nothing dispatched, each a length above an `on_access_awaited` above a cause.
        # They end the interval.
        self.stalls = vec[i64]()
        self.stalled: i64 = 0
        # The LSU's DTCM accesses, each a cycle, counted from the start of the interval, above a bank.
        self.bank_accesses = vec[i64]()
        self.vector_cycles: i64 = 0
        self.lsu_cycles: i64 = 0

    def add_stall(self, cause: i64, cycles: i64, awaited_access: i64 = 0) -> None:
        self.stalled += cycles
        reason: i64 = awaited_access << RECORD_SHIFT | cause
        last: i64 = len(self.stalls) - 1
        if last >= 0 and self.stalls[last] & (1 << STALL_SHIFT) - 1 == reason:
            self.stalls[last] += cycles << STALL_SHIFT
        else:
            self.stalls = append(self.stalls, cycles << STALL_SHIFT | reason)


@final
class Model:
    def __init__(self, config: Mapping[str, int], code: DecodeCache, buses: Buses) -> None:
        self._memory_lanes: Final[i64] = config["lsu.dispatch_width"]
        self._buses: Final = buses
        self.fetch: Final = Fetch(code, buses)
        self.retirement: Final = Retirement()
        self.arithmetic: Final = Arithmetic(self.retirement)
        self.lsu: Final = Lsu(buses, self.retirement)
        self.vector: Final = VectorUnit(self.retirement)
        # EMPTY until the first instruction.
        self.next_pc: i64 = EMPTY
        self._started = False
        self._lane: i64 = 0
        self._conditions: i64 = 0
        self._retirement_room: i64 = RETIREMENT_ENTRIES
        self._lsu_room: i64 = QUEUE_ENTRIES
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

    def wait(self, operation: Operation) -> Interval:
        """Move on to the cycle in which the operation can dispatch."""
        interval = Interval()
        while True:
            cause = self.obstacle(operation)
            if cause == causes.DISPATCH:
                break
            self._next_cycle(interval, cause)
        # Time starts with the first dispatch.
        started, self._started = self._started, True
        return interval if started else Interval()

    def advance(self, operation: Operation) -> i64:
        """As `wait`, for when only the number of cycles matters."""
        return self.wait(operation).cycles

    def idle(self, cycles: i64, cause: i64) -> Interval:
        interval = Interval()
        before = b""
        while interval.cycles < cycles:
            self._next_cycle(interval, cause)
            if interval.cycles & 15 == 0 or before:
                state = self.save()
                if state == before:
                    interval.add_stall(cause, cycles - interval.cycles)
                    interval.cycles = cycles
                before = b"" if before else state
        return interval

    def obstacle(self, operation: Operation) -> i64:
        """What keeps the operation from dispatching in the next lane of this cycle; DISPATCH if nothing does."""
        lane, conditions = self._lane, self._conditions
        if lane >= self.fetch.available:
            if self.fetch.on_ebus():
                return causes.DRAM
            return causes.BRANCH if self.fetch.refilling or self.fetch.redirect != EMPTY else causes.FETCH
        if lane > 0 and (lane == LANES or conditions & _GROUP_ENDED or operation.first_lane_only):
            return causes.FETCH
        busy = (operation.reads | operation.claims) & (self.retirement.scoreboard | self._claimed)
        busy |= operation.reads_unbypassed & self._unbypassed
        if busy or operation.float_registers & self._float_busy:
            return self._operand_cause(operation)
        # A full LSU or vector queue holds up every instruction, not only its own.
        if self._lsu_room == 0 or (operation.is_memory and self._memory_lanes_left == 0):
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
        return self._drain_obstacle(operation) if operation.alone else causes.DISPATCH

    def _drain_obstacle(self, operation: Operation) -> i64:
        conditions = self._conditions
        if operation.kind == kinds.CSR and (
            self._retirement_room < RETIREMENT_ENTRIES or conditions & _FLOAT_UNIT_BUSY
        ):
            cause = self._cause_of(self._oldest_event())
            is_outside = cause == causes.DRAM or cause == causes.VECTOR_QUEUE or cause == causes.TILE_UNIT
            return cause if is_outside else causes.CSR
        if operation.is_fence and conditions & _LSU_ACTIVE:
            return self._lsu_cause()
        if (operation.reads_vxsat or operation.kind == kinds.MPAUSE) and conditions & _VECTOR_ACTIVE:
            return self._vector_cause()
        if operation.kind == kinds.MPAUSE and self._unbypassed | self._float_busy:
            return self._cause_of(self._oldest_event())
        return causes.DISPATCH

    def _oldest_event(self) -> i64:
        entries = self.retirement.entries
        return entries.at(0) if entries.count > 0 else NOTHING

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
        if event >= VECTOR_END:
            if self.vector.tiles.is_retiring(event):
                return causes.TILE_UNIT
            return self._lsu_cause() if (event - STORE_END) & 3 == 0 else self._vector_cause()
        if event == self.arithmetic.divider.holds:
            return causes.DIVIDER
        if event == self.arithmetic.float_unit.holds:
            return causes.FLOAT_UNIT
        if self.lsu.will_bring(event):
            return causes.OPERAND if not self.lsu.on_ebus and not self.lsu.queue else self._lsu_cause()
        return self._vector_cause() if self.vector.will_bring(event) else causes.OPERAND

    def _lsu_cause(self) -> i64:
        if self.lsu.on_ebus or self.lsu.starved:
            return self._vector_cause()
        is_held = not (self.vector.wants_register() and self.vector.tiles.wants_data())
        return causes.TILE_UNIT if is_held and self.vector.waits_for_tiles() else causes.LSU

    def _vector_cause(self) -> i64:
        if self.lsu.on_ebus:
            return causes.DRAM
        return causes.TILE_UNIT if self.vector.waits_for_tiles() else causes.VECTOR_QUEUE

    def dispatch(self, operation: Operation, plan: Demand) -> None:
        self._lane += 1
        self.fetch.buffered -= 1
        self._claimed |= operation.claims
        self.next_pc = plan.next_pc
        if plan.redirects:
            self.fetch.redirect = plan.next_pc
        if operation.alone or operation.ends_group or plan.redirects:
            self._conditions |= _GROUP_ENDED
        self.retirement.newest_is_jump = operation.is_jump
        self.retirement.entries.push(NOTHING if plan.trapped else self._start(operation, plan))

    def _start(self, operation: Operation, plan: Demand) -> i64:
        """Hand the operation to its unit. Return the event that its retirement waits for."""
        write, access = operation.write, plan.access
        event = write
        if access is not None:
            self.lsu.queue.append(access)
            self._lsu_room -= 1
            self._memory_lanes_left -= 1
            event = access.event
        if operation.is_vector:
            self._vector_room -= 1
            if not operation.stores and not operation.has_scalar_result:
                event = VECTOR_END + operation.instruction.pc
            self.vector.accept(plan.uops, NOTHING if operation.stores else event)
        if operation.uses_multiplier:
            self.arithmetic.multiplier_input = write
            self._conditions |= _MULTIPLIER_TAKEN
        elif operation.uses_divider:
            self.arithmetic.divider.start(write, plan.cycles)
        elif operation.uses_float_unit:
            self.arithmetic.float_unit.start(write, plan.cycles)
        elif access is None and not operation.has_uops:
            self._written_next |= (1 << write) & ~1
            if operation.is_vector:
                self._conditions |= _VECTOR_CONFIG_UNSETTLED
            self._changes_vector_csr = operation.changes_vector_csr
            return NOTHING
        self.retirement.expect(write)
        return event

    def _next_cycle(self, interval: Interval, cause: i64) -> None:
        retirement, arithmetic, lsu, vector = self.retirement, self.arithmetic, self.lsu, self.vector
        if self._lane == 0:
            awaits_lsu = cause == causes.LSU or (cause == causes.DRAM and self.fetch.available > 0)
            interval.add_stall(cause, 1, len(lsu.queue) + 1 if awaits_lsu else 0)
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
        self._conditions = conditions
        self._retirement_room = RETIREMENT_ENTRIES - retirement.entries.count
        self._lsu_room = QUEUE_ENTRIES - len(lsu.queue)
        self._memory_lanes_left = self._memory_lanes
        self._vector_room = vector.room()
        self._unbypassed = retirement.scoreboard | self._written_next
        self._float_busy = retirement.float_scoreboard
        self._lane = self._claimed = self._written_next = 0
        self._changes_vector_csr = False

        port_free = arithmetic.step_integer()
        slot = lsu.slot
        if slot is not None and slot.is_tile:
            lsu.step(vector.tiles.outgoing > 0, slot.writes or vector.tiles.wants_data())
            vector_wrote = vector.step(port_free, True, False, False)
            vector.tiles.hear_lsu(lsu.took_chunk, lsu.returned_register and not slot.writes)
        else:
            lsu.step(vector.lsu_operands > 0, vector.wants_register())
            vector_wrote = vector.step(port_free, not lsu.wrote_float, lsu.took_chunk, lsu.returned_register)
        arithmetic.step_float(port_free and not vector_wrote)
        self.fetch.step(lsu.target == ITCM)
        retirement.retire(self.fetch.available > 0)
        if 0 <= lsu.target < ITCM:
            interval.bank_accesses = append(interval.bank_accesses, interval.cycles << RECORD_SHIFT | lsu.target)

    def save(self) -> bytes:
        tape = Tape()
        self.transfer(tape)
        return tape.finish()

    def load(self, state: bytes) -> None:
        self.transfer(Tape(state))

    def export(self) -> object:
        """The state as JSON data, for a snapshot."""
        return self.save().hex()

    def adopt(self, exported: Any) -> None:
        self.load(bytes.fromhex(exported))

    def transfer(self, tape: Tape) -> None:
        self._buses.transfer(tape)
        self.fetch.transfer(tape)
        self.retirement.transfer(tape)
        self.arithmetic.transfer(tape)
        self.lsu.transfer(tape)
        self.vector.transfer(tape)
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
