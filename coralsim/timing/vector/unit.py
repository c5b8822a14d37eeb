"""The vector unit's queues, its in-order dispatch to the functional units, and its reorder buffer.

An instruction passes the front end, the command queue and the checked queue, and is split into micro-ops on its way to
the micro-op queue. All four are in order, so here they are counts over one line of micro-ops, split in advance.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.timing.retirement import Retirement
from coralsim.timing.tape import TAG_MASK, Queue, Tape
from coralsim.timing.vector import uop as uops
from coralsim.timing.vector.lanes import Alu, FloatUnit, Multiplier, step_float_units
from coralsim.timing.vector.results import PortPair
from coralsim.timing.vector.serial import Dividers, PermuteReduce
from coralsim.timing.vector.tiles import MULTIPLY_UOPS, STATION_ENTRIES, TileUnit
from coralsim.timing.vector.uop import ports_of, unit_of, writes_of

_COMMAND_ENTRIES: Final = 8
_CHECKED_ENTRIES: Final = 8
_UOP_ENTRIES: Final = 16
_REORDER_ENTRIES: Final = 16
_COMMANDS_A_CYCLE: Final = 2
_SPLIT_A_CYCLE: Final = 6
_DISPATCHED_A_CYCLE: Final = 3
_RETIRED_A_CYCLE: Final = 4
_READ_PORTS: Final = 6
_MOST_UOPS: Final = 32  # of one instruction

_PIPELINED_STATION: Final = 8
_SERIAL_STATION: Final = 4
_LSU_OPERAND_ENTRIES: Final = 4
_LSU_PENDING_ENTRIES: Final = 8
_LSU_RESULT_ENTRIES: Final = 4

# What a micro-op no longer needs once it has dispatched.
_OPERAND_BITS: Final = (0xFFFFFFFF << uops.READS_SHIFT) | (3 << uops.PORTS_SHIFT)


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
    def __init__(self, retirement: Retirement) -> None:
        self._retirement: Final = retirement
        self._line: Final = Queue((_COMMAND_ENTRIES + _CHECKED_ENTRIES) * _MOST_UOPS + _UOP_ENTRIES)
        # For each instruction in the unit, the event of its last micro-op's retirement.
        self._events: Final = Queue(_COMMAND_ENTRIES + _CHECKED_ENTRIES + _UOP_ENTRIES + _REORDER_ENTRIES)
        self.in_front_end: i64 = 0
        self._commands_in_front_end: i64 = 0
        self.commands: i64 = 0
        self.checked: i64 = 0
        self.queued_uops: i64 = 0

        self.reorder: Final = Queue(_REORDER_ENTRIES)
        self._oldest_tag: i64 = 0
        self._done_tags: i64 = 0

        self._alu_station: Final = Station(_PIPELINED_STATION)
        self._multiply_station: Final = Station(_PIPELINED_STATION)
        self._float_station: Final = Station(_PIPELINED_STATION)
        self._permute_station: Final = Station(_SERIAL_STATION)
        self._divide_station: Final = Station(_SERIAL_STATION)
        self._lsu_station: Final = Station(_LSU_PENDING_ENTRIES)
        self._tile_station: Final = Station(STATION_ENTRIES)
        self._stations: Final = [
            self._alu_station, self._multiply_station, self._float_station, self._permute_station,
            self._divide_station, self._lsu_station,
        ]  # fmt: skip
        self._station_of_unit: Final = (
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
        self._permute_reduce: Final = PermuteReduce(self._even.serial)
        self._dividers: Final = Dividers(self._odd.serial)
        self.tiles: Final = TileUnit(
            retirement, self._tile_station.uops, _COMMAND_ENTRIES + _CHECKED_ENTRIES + _UOP_ENTRIES
        )
        # From the first micro-op for the matrix unit until all is idle. Otherwise that unit is left alone.
        self._uses_tiles = False

    def room(self) -> i64:
        return _COMMAND_ENTRIES - self.commands - self.in_front_end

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
        if self.is_idle():
            return False
        awaited: i64 = 0
        for position in range(self.reorder.count):
            uop = self.reorder.at(position)
            if not self._done_tags >> (uop & TAG_MASK) & 1:
                awaited |= writes_of(uop)
        for station in self._stations:
            station.sample()
        oldest_tag = self._oldest_tag
        uop_room = _UOP_ENTRIES - self.queued_uops
        checked = min(_COMMANDS_A_CYCLE, min(self.commands, _CHECKED_ENTRIES - self.checked))

        wrote_x = self._retire(x_port_free, f_port_free)
        self._write_results()
        self._execute(oldest_tag)
        if self._uses_tiles:
            self._tile_station.sample()
            self._done_tags |= self.tiles.step()
            self._uses_tiles = not self.is_idle()
        self._dispatch(awaited)
        self._split(uop_room)
        self.checked += checked
        self.commands += self._commands_in_front_end - checked
        self._commands_in_front_end = 0
        self.lsu_operands -= 1 if lsu_took_chunk else 0
        self._lsu_results += 1 if lsu_returned else 0
        return wrote_x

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

    def _write_results(self) -> None:
        pending = self._lsu_station.uops
        from_lsu = min(2, min(pending.count, self._lsu_results))
        self._lsu_results -= from_lsu
        for _ in range(from_lsu):
            self._done_tags |= 1 << (pending.pop() & TAG_MASK)
        self._done_tags |= self._even.step(from_lsu > 0) | self._odd.step(from_lsu > 1)

    def _execute(self, oldest_tag: i64) -> None:
        self._first_alu.step(self._alu_station.uops)
        self._second_alu.step(self._alu_station.uops)
        self._first_multiplier.step(self._multiply_station.uops)
        self._second_multiplier.step(self._multiply_station.uops)
        step_float_units(self._float_station.uops, self._first_float_unit, self._second_float_unit)
        self._permute_reduce.step(self._permute_station.uops, oldest_tag)
        self._dividers.step(self._divide_station.uops)

    def _dispatch(self, awaited: i64) -> None:
        """Results are forwarded from the reorder buffer, so a micro-op waits only for its sources to get there."""
        reorder_lanes = _REORDER_ENTRIES - self.reorder.count
        operand_lanes = _LSU_OPERAND_ENTRIES - self.lsu_operands
        ports: i64 = 0
        for lane in range(min(_DISPATCHED_A_CYCLE, min(self.queued_uops, reorder_lanes))):
            uop = self._line.at(0)
            unit = unit_of(uop)
            station = self._station_of_unit[unit]
            ports += ports_of(uop)
            if uop >> uops.READS_SHIFT & awaited or ports > _READ_PORTS or lane >= station.lanes:
                break
            if (uop & uops.SENDS_OPERANDS and lane >= operand_lanes) or (unit == uops.FLOAT_ESTIMATE and lane > 0):
                break
            self._line.pop()
            self.queued_uops -= 1
            awaited |= writes_of(uop)
            uop = uop & ~_OPERAND_BITS | (self._oldest_tag + self.reorder.count) & TAG_MASK
            if uop & uops.HAS_RESULT:
                self.reorder.push(uop)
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

    def transfer(self, tape: Tape) -> None:
        tape.oldest_tag = self._oldest_tag
        done = (self._done_tags * (1 << _REORDER_ENTRIES | 1)) >> self._oldest_tag & (1 << _REORDER_ENTRIES) - 1
        done = tape.number(done)
        if tape.loading:
            self._oldest_tag, self._done_tags = 0, done
        self._line.transfer(tape)
        self._events.transfer(tape)
        self.in_front_end = tape.number(self.in_front_end)
        self._commands_in_front_end = tape.number(self._commands_in_front_end)
        self.commands = tape.number(self.commands)
        self.checked = tape.number(self.checked)
        self.queued_uops = tape.number(self.queued_uops)
        self.reorder.transfer(tape, True)
        for station in self._stations:
            station.uops.transfer(tape, True)
        self.lsu_operands = tape.number(self.lsu_operands)
        self._lsu_results = tape.number(self._lsu_results)
        self._even.transfer(tape)
        self._odd.transfer(tape)
        self._first_alu.transfer(tape)
        self._second_alu.transfer(tape)
        self._first_multiplier.transfer(tape)
        self._second_multiplier.transfer(tape)
        self._first_float_unit.transfer(tape)
        self._second_float_unit.transfer(tape)
        self._permute_reduce.transfer(tape)
        self._dividers.transfer(tape)
        self._uses_tiles = tape.flag(self._uses_tiles)
        if self._uses_tiles:
            self.tiles.transfer(tape)
        elif tape.loading:
            self.tiles.clear()
