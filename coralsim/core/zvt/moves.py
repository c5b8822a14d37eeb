"""The instructions that fill and empty tiles: loads, stores, moves, vtzero and vtdiscard."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.core import causes
from coralsim.core.bits import WORD
from coralsim.core.hart import Hart
from coralsim.core.vector.legality import broken_rule, register_groups
from coralsim.core.vector.registers import STAGING, fill
from coralsim.core.vector.state import VectorState, sew_of
from coralsim.core.zvt.configuration import tew_of, tm_of, tn_of
from coralsim.core.zvt.instruction import TileInstruction
from coralsim.core.zvt.status import DIRTY, INITIAL
from coralsim.core.zvt.tiles import Tiles
from coralsim.isa import kinds
from coralsim.isa.mtype import SUBSET_TILE_SHIFT
from coralsim.isa.row import Row
from coralsim.isa.vtype import TAIL_AGNOSTIC, VLENB
from coralsim.memory.memory import BUS_ERROR


@final
class TileTransfer(TileInstruction):
    """As with vectors, memory is reached in one access if it can be, and otherwise element by element."""

    def run(self, hart: Hart, vector: VectorState, tiles: Tiles) -> None:
        start, end = vector.vstart, tn_of(vector)
        vector.base_address = hart.read_x(self.rs1)
        if start < end and vector.base_address & (self.access_size - 1) != 0:
            self._trap_misaligned(hart, (vector.base_address + start * self.access_size) & WORD)
            return
        vector.active_elements = max(end - start, 0)
        vector.vstart = 0
        if self.kind == kinds.TILE_LOAD:
            tiles.status.tiles = DIRTY
        if start < end and not (start == 0 and self._move_block(hart, tiles, end)):
            self._move_singly(hart, tiles, start, end)

    def _trap_misaligned(self, hart: Hart, address: i64) -> None:
        hart.vector.active_elements = 0
        cause: i64 = causes.MISALIGNED_STORE if self.kind == kinds.TILE_STORE else causes.MISALIGNED_LOAD
        message = f"{self.row.mnemonic} at {address:#x}: Zvt needs each element at a multiple of {self.access_size}"
        hart.trap(self.pc, cause, address, message)

    def _move_block(self, hart: Hart, tiles: Tiles, count: i64) -> bool:
        data, address, subset = hart.vector.registers, hart.vector.base_address, hart.read_x(self.rs2)
        size: i64 = count * self.access_size
        bits: i64 = self.access_size << 3
        if self.kind == kinds.TILE_STORE:
            tiles.gather(subset, bits, data, STAGING, 0, count)
            return hart.memory.store_block(address, data, STAGING, size)
        if not hart.memory.load_block(address, data, STAGING, size):
            return False
        tiles.scatter(subset, bits, data, STAGING, 0, count)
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
        self.group_size: i64 = 0

    def adapt(self, vector: VectorState) -> str | None:
        rule = broken_rule(self.row, self.word, vector.vtype)
        if rule is None:
            (group,) = register_groups(self.row, self.word, vector.vtype).values()
            self.group_size = group.registers_per_field
        return rule

    def run(self, hart: Hart, vector: VectorState, tiles: Tiles) -> None:
        start, end, bits = vector.vstart, tn_of(vector), sew_of(vector.vtype)
        data, place, subset = vector.registers, self._register * VLENB, hart.read_x(self.rs1)
        vector.vstart = 0
        if self.kind == kinds.TILE_WRITE:
            tiles.scatter(subset, bits, data, place, start, end)
            tiles.status.tiles = DIRTY
        elif start < end:
            tiles.gather(subset, bits, data, place, start, end)
            if vector.agnostic_ones and vector.vtype & TAIL_AGNOSTIC:
                fill(data, place, end * bits >> 3, self.group_size * VLENB, 1, 0xFF)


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
