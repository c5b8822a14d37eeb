"""The instructions that fill and empty tiles: loads, stores, moves, vtzero and vtdiscard."""

from typing import Final, final

from mypy_extensions import i64, u32

from coralsim.core.bits import WORD
from coralsim.core.hart import Hart
from coralsim.core.vector.lanes import MEMORY_WORDS, STAGING, elements_per_register, fill, first_lane, pack, unpack
from coralsim.core.vector.legality import broken_rule, register_groups
from coralsim.core.vector.registers import Usage
from coralsim.core.vector.state import VectorState, sew_of
from coralsim.core.vector.transfer import read_block, write_block
from coralsim.core.zvt.configuration import tew_of, tm_of, tn_of
from coralsim.core.zvt.instruction import TileInstruction
from coralsim.core.zvt.status import DIRTY, INITIAL
from coralsim.core.zvt.tiles import Tiles
from coralsim.isa import kinds
from coralsim.isa.mtype import SUBSET_TILE_SHIFT
from coralsim.isa.row import Row
from coralsim.isa.vtype import TAIL_AGNOSTIC
from coralsim.memory.memory import BUS_ERROR


@final
class TileTransfer(TileInstruction):
    """As with vectors, memory is reached in one access if it can be, and otherwise element by element."""

    def run(self, hart: Hart, vector: VectorState, tiles: Tiles) -> None:
        start, end = vector.vstart, tn_of(vector)
        vector.base_address = hart.read_x(self.rs1)
        vector.active_elements = max(end - start, 0)
        vector.vstart = 0
        if self.kind == kinds.TILE_LOAD:
            tiles.status.tiles = DIRTY
        if start < end and not (start == 0 and self._move_block(hart, tiles, end)):
            self._move_singly(hart, tiles, start, end)

    def _move_block(self, hart: Hart, tiles: Tiles, count: i64) -> bool:
        lanes, address, subset = hart.vector.registers.lanes, hart.vector.base_address, hart.read_x(self.rs2)
        size: i64 = count * self.access_size
        bits: i64 = self.access_size << 3
        if self.kind == kinds.TILE_STORE:
            tiles.gather(subset, bits, lanes, STAGING, 0, count)
            fill(lanes, STAGING + count, 0, 3)  # the rest of the last word
            pack(lanes, MEMORY_WORDS, STAGING, (size + 3) >> 2, bits)
            return write_block(hart.memory, lanes, address, size)
        if not read_block(hart.memory, lanes, address, size):
            return False
        unpack(lanes, STAGING, MEMORY_WORDS, (size + 3) >> 2, bits)
        tiles.scatter(subset, bits, lanes, STAGING, 0, count)
        return True

    def _move_singly(self, hart: Hart, tiles: Tiles, start: i64, end: i64) -> None:
        subset, size, is_store = hart.read_x(self.rs2), self.access_size, self.kind == kinds.TILE_STORE
        for index in range(start, end):
            address: i64 = (hart.vector.base_address + index * size) & WORD
            if is_store:
                reached = hart.memory.store(address, size, tiles.element(subset, index, size << 3))
            else:
                value: i64 = hart.memory.load(address, size)
                reached = value != BUS_ERROR
                if reached:
                    tiles.put_element(subset, index, size << 3, value)
            if not reached:
                hart.vector.vstart = index
                hart.vector.active_elements = index - start
                self.trap_access(hart, address, size, is_store)
                return


@final
class TileMove(TileInstruction):
    """Between a register group and a row or column, with elements as wide as SEW."""

    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        super().__init__(pc, word, row)
        self._register: Final[i64] = self.rd if row.kind == kinds.TILE_READ else self.rs2
        self._usage = Usage({}, 0, 32)
        self.group_size: i64 = 0

    def adapt(self, vector: VectorState) -> str | None:
        rule = broken_rule(self.row, self.word, vector.vtype)
        if rule is None:
            (group,) = register_groups(self.row, self.word, vector.vtype).values()
            self.group_size = group.registers_per_field
            if self.kind == kinds.TILE_READ:
                self._usage = Usage({}, group.registers, group.bits)
            else:
                self._usage = Usage({group.bits: group.registers}, 0, group.bits)
        return rule

    def run(self, hart: Hart, vector: VectorState, tiles: Tiles) -> None:
        start, end, bits = vector.vstart, tn_of(vector), sew_of(vector.vtype)
        lanes, first, subset = vector.registers.lanes, first_lane(self._register, bits), hart.read_x(self.rs1)
        vector.vstart = 0
        if self.kind == kinds.TILE_WRITE:
            vector.registers.prepare(self._usage, 0)
            tiles.scatter(subset, bits, lanes, first, start, end)
            tiles.status.tiles = DIRTY
        elif start < end:
            vector.registers.prepare(self._usage, end if start == 0 else i64(0))
            tiles.gather(subset, bits, lanes, first, start, end)
            if vector.agnostic_ones and vector.vtype & TAIL_AGNOSTIC:
                fill(lanes, first + end, u32((i64(1) << bits) - 1), self.group_size * elements_per_register(bits) - end)


@final
class TileZero(TileInstruction):
    def run(self, hart: Hart, vector: VectorState, tiles: Tiles) -> None:
        bits: i64 = tew_of(vector.vtype, vector.mtype)
        for row in range(tm_of(vector)):
            for column in range(tn_of(vector)):
                tiles.put_element(self.tile << SUBSET_TILE_SHIFT | row, column, bits, 0)
        vector.vstart = 0
        tiles.status.tiles = DIRTY


@final
class TileDiscard(TileInstruction):
    def run(self, hart: Hart, vector: VectorState, tiles: Tiles) -> None:
        vector.vstart = 0
        tiles.status.tiles = INITIAL
