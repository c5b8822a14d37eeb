"""The vector unit's queues, its in-order dispatch to the functional units, and its reorder buffer.

An instruction passes the front end, the command queue and the checked queue, and is split into micro-ops on its way to
the micro-op queue. All four are in order, so here they are counts over one line of micro-ops, split in advance.
"""

from collections.abc import Mapping
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.timing.deferred import DIVISION_CYCLES, PERMUTATION_CYCLES, Deferred
from coralsim.timing.retirement import Retirement
from coralsim.timing.state import EMPTY
from coralsim.timing.tape import TAG_MASK, Queue, Tape
from coralsim.timing.vector import uop as uops
from coralsim.timing.vector.lanes import Alu, FloatUnit, Multiplier, step_float_units
from coralsim.timing.vector.results import PortPair
from coralsim.timing.vector.serial import Dividers, PermuteReduce
from coralsim.timing.vector.tiles import MULTIPLY_UOPS, STATION_ENTRIES, TileUnit
from coralsim.timing.vector.uop import cycles_of, is_for_own_unit, ports_of, unit_of, with_cycles, writes_of

_CHECKED_ENTRIES: Final = 8
_TAGS: Final[i64] = TAG_MASK + 1
_COMMANDS_A_CYCLE: Final = 2
_SPLIT_A_CYCLE: Final = 6
_DISPATCHED_A_CYCLE: Final = 3
_RETIRED_A_CYCLE: Final = 4
_READ_PORTS: Final = 6
_MOST_UOPS: Final = 32  # of one instruction

_SERIAL_STATION: Final = 4
_LSU_OPERAND_ENTRIES: Final = 4
_LSU_PENDING_ENTRIES: Final = 8
_LSU_RESULT_ENTRIES: Final = 4

# What a micro-op no longer needs once it has dispatched.
_OPERAND_BITS: Final[i64] = (0xFFFFFFFF << uops.READS_SHIFT) | (3 << uops.PORTS_SHIFT)


@final
class Station:
    def __init__(self, entries: i64) -> None:
        self.uops: Final = Queue(entries)
        self._entries: Final = entries
        # Dispatch lane n needs more than n free entries at the start of the cycle, whatever the earlier lanes take.
        self.lanes: i64 = entries

    def sample(self) -> None:
        self.lanes = self._entries - self.uops.count


@final
class VectorUnit:
    def __init__(self, config: Mapping[str, int], retirement: Retirement, deferred: Deferred) -> None:
        self._command_entries: Final[i64] = config["vector.command_entries"]
        self._uop_entries: Final[i64] = config["vector.uop_entries"]
        self._reorder_entries: Final[i64] = config["vector.reorder_entries"]
        station_entries = config["vector.station_entries"]
        self._retirement: Final = retirement
        self._deferred: Final = deferred
        self._line: Final = Queue((self._command_entries + _CHECKED_ENTRIES) * _MOST_UOPS + self._uop_entries)
        # For each instruction in the unit, the event of its last micro-op's retirement.
        self._events: Final = Queue(
            self._command_entries + _CHECKED_ENTRIES + self._uop_entries + self._reorder_entries
        )
        self.in_front_end: i64 = 0
        self._commands_in_front_end: i64 = 0
        self.commands: i64 = 0
        self.checked: i64 = 0
        self.queued_uops: i64 = 0

        self.reorder: Final = Queue(self._reorder_entries)
        self._oldest_tag: i64 = 0
        self._done_tags: i64 = 0

        self._alu_station: Final = Station(station_entries)
        self._multiply_station: Final = Station(station_entries)
        self._float_station: Final = Station(station_entries)
        self._permute_station: Final = Station(_SERIAL_STATION)
        self._divide_station: Final = Station(_SERIAL_STATION)
        self._lsu_station: Final = Station(_LSU_PENDING_ENTRIES)
        self._tile_station: Final = Station(STATION_ENTRIES)
        # For the units of plug-ins, which step before this one: whether they work, and a mask of the tags written.
        self.own_station: Final = Station(station_entries)
        self.own_units_work = False
        self.own_results: i64 = 0
        self._station_of_unit: Final = vec[Station](
            [self._alu_station] * 3 + [self._multiply_station] + [self._permute_station] * 3
            + [self._divide_station] * 2 + [self._float_station] * 5 + [self._lsu_station, self._tile_station]
        )  # fmt: skip
        self.lsu_operands: i64 = 0
        self._lsu_results: i64 = 0

        self._even: Final = PortPair()
        self._odd: Final = PortPair()
        self._first_alu: Final = Alu(self._even.alu, True)
        self._second_alu: Final = Alu(self._odd.alu, False)
        self._first_multiplier: Final = Multiplier(self._even.multiplier)
        self._second_multiplier: Final = Multiplier(self._odd.multiplier)
        self._first_float_unit: Final = FloatUnit(self._even.float_unit)
        self._second_float_unit: Final = FloatUnit(self._odd.float_unit)
        self._permute_reduce: Final = PermuteReduce(self._even.serial, deferred)
        self.dividers: Final = Dividers(self._odd.serial, deferred)
        self.tiles: Final = TileUnit(
            retirement, self._tile_station.uops, self._command_entries + _CHECKED_ENTRIES + self._uop_entries
        )
        # From the first micro-op for the matrix unit until all is idle. Otherwise that unit is left alone.
        self._uses_tiles = False
        self.stood_still = False  # in this cycle

        # These follow from the rest, and spare most cycles most of the work: the registers that unfinished micro-ops
        # write, unless that is EMPTY, and whether a unit or its station may hold anything.
        self._awaited: i64 = EMPTY
        self._may_execute = False

    def room(self) -> i64:
        return self._command_entries - self.commands - self.in_front_end

    def is_idle(self) -> bool:
        return self._events.count == 0 and not (self._uses_tiles and self.tiles.events.count + self.tiles.outgoing > 0)

    def waits_for_tiles(self) -> bool:
        """Whether the matrix unit is what keeps this one from moving on."""
        if not (self._uses_tiles and self.tiles.is_working()):
            return False
        if self.reorder.count > 0 and unit_of(self.reorder.at(0)) == uops.TILE:
            return True
        if self.queued_uops == 0:
            return self.reorder.count == 0
        return unit_of(self._line.at(0)) == uops.TILE and self._tile_station.uops.count >= MULTIPLY_UOPS

    def will_bring(self, event: i64) -> bool:
        for position in range(self._events.count):
            if self._events.at(position) == event:
                return True
        return False

    def wants_register(self) -> bool:
        return self._lsu_results < _LSU_RESULT_ENTRIES

    def accept(self, split: vec[i64], event: i64) -> None:
        """A configuration instruction has no micro-ops, and ends in the front end."""
        self.in_front_end += 1
        if len(split) > 0:
            self._commands_in_front_end += 1
            last = split[len(split) - 1]
            self._uses_tiles = self._uses_tiles or unit_of(last) == uops.TILE
            (self._events if last & uops.HAS_RESULT else self.tiles.events).push(event)
            for uop in split:
                self._line.push(uop)

    def step(self, x_port_free: bool, f_port_free: bool, lsu_took_chunk: bool, lsu_returned: bool) -> bool:
        """Stages go last to first, each seeing the cycle's starting state. Return whether an x register was written."""
        self.in_front_end = 0
        self.stood_still = self.is_idle()
        if self.stood_still:
            return False
        if self._awaited == EMPTY:
            self._awaited = self._find_awaited()
        oldest_tag, held, queued, done = self._oldest_tag, self.reorder.count, self.queued_uops, self._done_tags
        if queued > 0:
            self._sample_stations()
        checked = min(_COMMANDS_A_CYCLE, min(self.commands, _CHECKED_ENTRIES - self.checked))
        is_fed = lsu_took_chunk or lsu_returned or checked + self._commands_in_front_end > 0
        was_working = self._uses_tiles

        wrote_x = done != 0 and self._retire(x_port_free, f_port_free)
        retired = held != self.reorder.count
        written = self._write_results()
        if self._may_execute:
            worked = self._execute(oldest_tag)
            self._may_execute, was_working = worked or self.dividers.holds(), was_working or worked
        if self._uses_tiles:
            self._tile_station.sample()
            written |= self.tiles.step()
            self._uses_tiles = not self.is_idle()
        if self.own_units_work:
            written |= self.own_results
            self.own_results, was_working = 0, True
        self._done_tags |= written
        if queued > 0:
            self._dispatch()
        is_same = queued == self.queued_uops
        if written != 0:
            self._awaited = EMPTY
        self._split(self._uop_entries - queued)
        is_same = is_same and queued == self.queued_uops and written == 0
        self.stood_still = is_same and not (is_fed or was_working or retired)
        self.checked += checked
        self.commands += self._commands_in_front_end - checked
        self._commands_in_front_end = 0
        self.lsu_operands -= 1 if lsu_took_chunk else 0
        self._lsu_results += 1 if lsu_returned else 0
        return wrote_x

    def _find_awaited(self) -> i64:
        awaited: i64 = 0
        for position in range(self.reorder.count):
            uop = self.reorder.at(position)
            if not self._done_tags >> (uop & TAG_MASK) & 1:
                awaited |= writes_of(uop)
        return awaited

    def _sample_stations(self) -> None:
        self._alu_station.sample()
        self._multiply_station.sample()
        self._float_station.sample()
        self._permute_station.sample()
        self._divide_station.sample()
        self._lsu_station.sample()
        self.own_station.sample()

    def _retire(self, x_port_free: bool, f_port_free: bool) -> bool:
        wrote_x = False
        for position in range(min(_RETIRED_A_CYCLE, self.reorder.count)):
            uop = self.reorder.at(0)
            if not self._done_tags >> self._oldest_tag & 1:
                break
            # Only the oldest entry has a way to the scalar core. A store waits for that too, though it sends nothing.
            if not uop & uops.WRITES_V and (position > 0 or not (f_port_free if uop & uops.WRITES_F else x_port_free)):
                break
            wrote_x = wrote_x or uop & uops.WRITES_X != 0
            self.reorder.pop()
            self._done_tags &= ~(1 << self._oldest_tag)
            self._oldest_tag = (self._oldest_tag + 1) & TAG_MASK
            if uop & uops.LAST:
                self._retirement.finish(self._events.pop())
        return wrote_x

    def _write_results(self) -> i64:
        """Return a mask of the tags written."""
        pending = self._lsu_station.uops
        from_lsu = min(2, min(pending.count, self._lsu_results))
        self._lsu_results -= from_lsu
        written: i64 = 0
        for _ in range(from_lsu):
            written |= 1 << (pending.pop() & TAG_MASK)
        if self._may_execute:
            written |= self._even.step(from_lsu > 0) | self._odd.step(from_lsu > 1)
        return written

    def _execute(self, oldest_tag: i64) -> bool:
        """Return whether any unit did more than count down."""
        works = self._even.is_used or self._odd.is_used
        if self._alu_station.uops.count > 0 or self._first_alu.holds() or self._second_alu.holds():
            self._first_alu.step(self._alu_station.uops)
            self._second_alu.step(self._alu_station.uops)
            works = True
        if self._multiply_station.uops.count > 0 or self._first_multiplier.holds() or self._second_multiplier.holds():
            self._first_multiplier.step(self._multiply_station.uops)
            self._second_multiplier.step(self._multiply_station.uops)
            works = True
        if self._float_station.uops.count > 0 or self._first_float_unit.may_hold or self._second_float_unit.may_hold:
            step_float_units(self._float_station.uops, self._first_float_unit, self._second_float_unit)
            works = True
        if self._permute_station.uops.count > 0 or self._permute_reduce.holds():
            self._permute_reduce.step(self._permute_station.uops, oldest_tag)
            works = True
        if self._divide_station.uops.count > 0 or self.dividers.holds():
            works = self.dividers.step(self._divide_station.uops) or works
        return works

    def _dispatch(self) -> None:
        """Results are forwarded from the reorder buffer, so a micro-op waits only for its sources to get there."""
        reorder_lanes = self._reorder_entries - self.reorder.count
        operand_lanes = _LSU_OPERAND_ENTRIES - self.lsu_operands
        ports: i64 = 0
        for lane in range(min(_DISPATCHED_A_CYCLE, min(self.queued_uops, reorder_lanes))):
            uop = self._line.at(0)
            if uop >> uops.READS_SHIFT & self._awaited:
                break
            unit = unit_of(uop)
            station = self.own_station if is_for_own_unit(uop) else self._station_of_unit[unit]
            ports += ports_of(uop)
            if ports > _READ_PORTS or lane >= station.lanes:
                break
            if (uop & uops.SENDS_OPERANDS and lane >= operand_lanes) or (unit == uops.FLOAT_ESTIMATE and lane > 0):
                break
            self._line.pop()
            self.queued_uops -= 1
            self._awaited |= writes_of(uop)
            self._may_execute = self._may_execute or unit != uops.MEMORY
            uop = uop & ~_OPERAND_BITS | (self._oldest_tag + self.reorder.count) & TAG_MASK
            if uop & uops.HAS_RESULT:
                self.reorder.push(with_cycles(uop, 0))
            if uop & uops.HAS_RESULT or unit != uops.MEMORY:
                station.uops.push(uop)
            if uop & uops.SENDS_OPERANDS:
                self.lsu_operands += 1

    def _split(self, room: i64) -> None:
        commands = min(_COMMANDS_A_CYCLE, self.checked)
        room = min(room, _SPLIT_A_CYCLE)
        while commands > 0 and room > 0:
            if self._line.at(self.queued_uops) & uops.LAST:
                commands -= 1
                self.checked -= 1
            self.queued_uops += 1
            room -= 1

    def settle(self) -> None:
        """Give each deferred micro-op its cycles."""
        for queue in (self._permute_station.uops, self._divide_station.uops, self._line):
            for position in range(queue.count):
                uop = queue.at(position)
                if uops.PERMUTE <= unit_of(uop) <= uops.FLOAT_DIVIDE and cycles_of(uop) == uops.DEFERRED_CYCLES:
                    kind: i64 = DIVISION_CYCLES if unit_of(uop) >= uops.DIVIDE else PERMUTATION_CYCLES
                    queue.put(position, with_cycles(uop, self._deferred.take_cycles(kind)))

    def record(self, tape: Tape) -> None:
        tape.oldest_tag = self._oldest_tag
        done = (self._done_tags * (1 << _TAGS | 1)) >> self._oldest_tag & (1 << _TAGS) - 1
        done = tape.number(done)
        if tape.loading:
            self._oldest_tag, self._done_tags, self._awaited, self._may_execute = 0, done, EMPTY, True
        self._line.record(tape)
        self._events.record(tape)
        self.in_front_end = tape.number(self.in_front_end)
        self._commands_in_front_end = tape.number(self._commands_in_front_end)
        self.commands = tape.number(self.commands)
        self.checked = tape.number(self.checked)
        self.queued_uops = tape.number(self.queued_uops)
        self.reorder.record(tape, True)
        for station in (
            self._alu_station, self._multiply_station, self._float_station, self._permute_station,
            self._divide_station, self._lsu_station,
        ):  # fmt: skip
            station.uops.record(tape, True)
        self.lsu_operands = tape.number(self.lsu_operands)
        self._lsu_results = tape.number(self._lsu_results)
        self._even.record(tape)
        self._odd.record(tape)
        self._first_alu.record(tape)
        self._second_alu.record(tape)
        self._first_multiplier.record(tape)
        self._second_multiplier.record(tape)
        self._first_float_unit.record(tape)
        self._second_float_unit.record(tape)
        self._permute_reduce.record(tape)
        self.dividers.record(tape)
        self._uses_tiles = tape.added(1 if self._uses_tiles else 0, 0) != 0
        if self._uses_tiles:
            self.tiles.record(tape)
        elif tape.loading:
            self.tiles.clear()
