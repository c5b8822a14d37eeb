"""The matrix unit of Zvt. No trace of the RTL exists to check it against, so it follows the RTL's source.

It works in order on the head of one station. A multiply passes through the array in strips of rows, one a cycle, and
leaves the station with its last strip. Everything else waits for the array to empty. Only a move to a vector register
has an entry in the reorder buffer; the other instructions retire from a queue of the unit's own.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from coralsim.core.instruction import Instruction
from coralsim.core.vector.state import VectorState, sew_of
from coralsim.core.zvt.configuration import tm_of, tn_of
from coralsim.core.zvt.instruction import TileInstruction
from coralsim.core.zvt.multiply import operand_registers
from coralsim.isa import kinds
from coralsim.isa.mtype import EDGE
from coralsim.timing.retirement import Retirement
from coralsim.timing.state import EMPTY
from coralsim.timing.tape import TAG_MASK, Queue, Tape
from coralsim.timing.vector import uop as uops
from coralsim.timing.vector.split import pack
from coralsim.timing.vector.uop import cycles_of, destination_of

STATION_ENTRIES: Final = 8
MULTIPLY_UOPS: Final = 4
MOST_STRIPS: Final = 4
_RETIRING_ENTRIES: Final = 8
_LSU_ENTRIES: Final = 2  # each way
_ZERO_CYCLES: Final = 4

# The array is four blocks, each for a quarter of a tile, and each block takes two rows a cycle.
_BLOCK_EDGE: Final = EDGE // 2
_STRIP_ROWS: Final = 2
# Three stages of multiplier, a register, and three stages of adder.
_ARRAY_STAGES: Final = 7
# A multiply may not read sums that another is still adding to: one that started this many cycles ago or fewer.
_HAZARD_CYCLES: Final = 3
# From leaving the station to retiring. The end of a multiply is passed on through the blocks.
_RETIRE_CYCLES: Final = 2
_MULTIPLY_RETIRE_CYCLES: Final = _ARRAY_STAGES + 2 + _RETIRE_CYCLES

# In place of its cycles, a micro-op of this unit holds its job, and a multiply's also its strips and its lag.
_MULTIPLY: Final = 0
_ZERO: Final = 1
_FROM_REGISTER: Final = 2
_TO_REGISTER: Final = 3
_LOAD: Final = 4
_STORE: Final = 5
_JOB_MASK: Final = 7
_STRIPS_SHIFT: Final = 3
_LAG_SHIFT: Final = 6
_JOBS: Final = {
    kinds.TILE_ZERO: _ZERO,
    kinds.TILE_WRITE: _FROM_REGISTER,
    kinds.TILE_READ: _TO_REGISTER,
    kinds.TILE_LOAD: _LOAD,
    kinds.TILE_STORE: _STORE,
}


def strips_of(tm: i64) -> i64:
    """The cycles for which a multiply holds the array."""
    return max(min((tm + _STRIP_ROWS - 1) // _STRIP_ROWS, i64(MOST_STRIPS)), i64(1))


def _lag(tm: i64, tn: i64) -> i64:
    """How long after the first block the last one finishes. Operands take a cycle to reach a neighbouring block."""
    across: i64 = 1 if tn > _BLOCK_EDGE else 0
    if tm <= _BLOCK_EDGE:
        return across
    return max(across, strips_of(tm - _BLOCK_EDGE) + 1 + across - MOST_STRIPS)


def _split_multiply(instruction: TileInstruction, vector: VectorState) -> vec[i64]:
    """It reads every register of its operands, whatever tk is."""
    tm, sew = tm_of(vector), sew_of(vector.vtype)
    job: i64 = _MULTIPLY | strips_of(tm) << _STRIPS_SHIFT | _lag(tm, tn_of(vector)) << _LAG_SHIFT
    a, b = operand_registers(instruction.rs2, sew), operand_registers(instruction.rs1, sew)
    split = vec[i64]()
    for index in range(MULTIPLY_UOPS):
        flags: i64 = uops.LAST if index == MULTIPLY_UOPS - 1 else 0
        split = append(split, pack(uops.TILE, flags, instruction.tile, 1 << a[index] | 1 << b[index], 2, job))
    return split


def split_for_tiles(instruction: Instruction, vector: VectorState, registers: i64) -> vec[i64]:
    """`registers` is how many a row or column of the instruction's elements would fill."""
    assert isinstance(instruction, TileInstruction)
    if instruction.kind == kinds.TILE_MULTIPLY:
        return _split_multiply(instruction, vector)
    job: i64 = _JOBS[instruction.kind]
    count: i64 = i64(1) if job == _ZERO else registers
    split = vec[i64]()
    for index in range(count):
        flags: i64 = uops.LAST if index == count - 1 else 0
        if job == _TO_REGISTER:
            uop = pack(uops.TILE, flags | uops.HAS_RESULT | uops.WRITES_V, instruction.rd + index, 0, 0, job)
        elif job == _FROM_REGISTER:
            uop = pack(uops.TILE, flags, 0, 1 << instruction.rs2 + index, 1, job)
        else:
            uop = pack(uops.TILE, flags, 0, 0, 0, job)
        split = append(split, uop)
    return split


@final
class TileUnit:
    def __init__(self, retirement: Retirement, station: Queue, most_instructions: i64) -> None:
        self._retirement: Final = retirement
        self._station: Final = station
        # The events of the instructions that retire from here, from when the vector unit accepts them.
        self.events: Final = Queue(most_instructions + STATION_ENTRIES + _RETIRING_ENTRIES)
        # The cycles still to go for the oldest of those, which have left the station.
        self._retiring: Final = Queue(_RETIRING_ENTRIES)
        # The cycles already spent on the head of the station, and those until the array's last write.
        self.head_cycles: i64 = 0
        self.array_cycles: i64 = 0
        # Four bits for each recent cycle, with one set for the tile on which a multiply then started.
        self._recent_starts: i64 = 0
        self._result: i64 = EMPTY
        # Pieces of 16 bytes on their way to the LSU, and from it.
        self.outgoing: i64 = 0
        self._incoming: i64 = 0

    def wants_data(self) -> bool:
        return self._incoming < _LSU_ENTRIES

    def hear_lsu(self, took_data: bool, gave_data: bool) -> None:
        """Call after `step`."""
        self.outgoing -= 1 if took_data else 0
        self._incoming += 1 if gave_data else 0

    def is_working(self) -> bool:
        """Whether it has work that waits for nothing else."""
        if self.array_cycles > 0 or self._retiring.count > 0:
            return True
        return self._station.count > 0 and self._has_operands(cycles_of(self._station.at(0)) & _JOB_MASK)

    def is_retiring(self, event: i64) -> bool:
        for position in range(self._retiring.count):
            if self.events.at(position) == event:
                return True
        return False

    def step(self) -> i64:
        """Return a mask of the reorder-buffer tags written."""
        written: i64 = i64(0) if self._result == EMPTY else 1 << (self._result & TAG_MASK)
        self._result = EMPTY
        may_retire = self._retiring.count < _RETIRING_ENTRIES
        array_is_empty = self.array_cycles == 0
        recent: i64 = self._recent_starts
        self._recent_starts = recent << 4 & (1 << 4 * _HAZARD_CYCLES) - 1
        self.array_cycles = max(self.array_cycles - 1, 0)
        self._retire()
        if self._station.count > 0 and may_retire:
            job: i64 = cycles_of(self._station.at(0)) & _JOB_MASK
            if self._has_operands(job):
                if job == _MULTIPLY:
                    self._multiply(recent)
                elif array_is_empty:
                    self._move(job)
        return written

    def _has_operands(self, job: i64) -> bool:
        if job == _MULTIPLY:
            return self._station.count >= MULTIPLY_UOPS
        if job == _STORE:
            return self.outgoing < _LSU_ENTRIES
        return job != _LOAD or self._incoming > 0

    def _retire(self) -> None:
        retiring = self._retiring
        for position in range(retiring.count):
            retiring.put(position, max(retiring.at(position) - 1, 0))
        if retiring.count > 0 and retiring.at(0) == 0:
            retiring.pop()
            self._retirement.finish(self.events.pop())

    def _multiply(self, recent_starts: i64) -> None:
        uop = self._station.at(0)
        if self.head_cycles == 0:
            tile: i64 = 1 << (destination_of(uop) >> 2)
            if recent_starts & tile * 0x111:
                return
            self._recent_starts |= tile
        self.head_cycles += 1
        if self.head_cycles == cycles_of(uop) >> _STRIPS_SHIFT & 7:
            self.head_cycles = 0
            self.array_cycles = max(self.array_cycles, _ARRAY_STAGES + (cycles_of(uop) >> _LAG_SHIFT))
            for _ in range(MULTIPLY_UOPS):
                self._station.pop()
            self._retiring.push(_MULTIPLY_RETIRE_CYCLES)

    def _move(self, job: i64) -> None:
        if job == _ZERO:
            self.head_cycles = (self.head_cycles + 1) % _ZERO_CYCLES
            if self.head_cycles != 0:
                return
        uop = self._station.pop()
        self.outgoing += 1 if job == _STORE else 0
        self._incoming -= 1 if job == _LOAD else 0
        if job == _TO_REGISTER:
            self._result = uop
        elif uop & uops.LAST:
            self._retiring.push(_RETIRE_CYCLES)

    def clear(self) -> None:
        self.events.count = self._retiring.count = self._station.count = 0
        self.head_cycles = self.array_cycles = self._recent_starts = self.outgoing = self._incoming = 0
        self._result = EMPTY

    def record(self, tape: Tape) -> None:
        self.events.record(tape)
        self._retiring.record(tape)
        self._station.record(tape, True)
        self.head_cycles = tape.number(self.head_cycles)
        self.array_cycles = tape.number(self.array_cycles)
        self._recent_starts = tape.number(self._recent_starts)
        self._result = tape.tagged(self._result)
        self.outgoing = tape.number(self.outgoing)
        self._incoming = tape.number(self._incoming)
