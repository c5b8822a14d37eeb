"""The matrix units, each with a routine that leaves the sums of some rows of pixels, a chunk's breadth apart."""

from abc import ABC, abstractmethod
from functools import cache
from typing import ClassVar

from coralsim.config import Config
from coralsim.network.codegen.jobs import Routine, advance
from coralsim.network.codegen.kernels.lowered import Lowered, emit_runs
from coralsim.network.codegen.kernels.scaling import in_chunks
from coralsim.network.graph import Array
from coralsim.pipeline.language.spans import ceil_div
from coralsim.pipeline.listing import Listing
from coralsim.pipeline.targets import Target, target_of
from coralsim.pipeline.targets.target import ACCUMULATE

_SIDE = 16


class Unit(ABC):
    name: ClassVar[str]
    # A run of factors is a multiple of this.
    grain: ClassVar[int]
    # Whether it reaches the DTCM alone.
    near: ClassVar[bool]

    @abstractmethod
    def pack(self, matrix: Array, breadth: int) -> Array: ...

    @abstractmethod
    def routine(self, breadth: int, levels: int) -> Routine: ...

    @abstractmethod
    def row_cycles(self, lowered: Lowered, columns: int, breadth: int) -> float: ...


def _next_row(out: Listing, row: str) -> None:
    advance(out, "input", "input_rows_apart")
    advance(out, "sums", "sums_rows_apart")
    advance(out, "rows", -1)
    out(f"bnez t0, {row}")


class Engine(Unit):
    """The article's. A row of pixels is a matrix for each run of the window."""

    name, grain, near = "matrix engine", 1, True
    _CYCLES_PER_PRODUCT = 20

    def __init__(self, target: Target) -> None:
        self.target = target

    def pack(self, matrix: Array, breadth: int) -> Array:
        return in_chunks(matrix, breadth)

    def routine(self, breadth: int, levels: int) -> Routine:
        return _engine_routine(self.target.config, breadth, levels)

    def row_cycles(self, lowered: Lowered, columns: int, breadth: int) -> float:
        runs = lowered.runs[0] * lowered.runs[1]
        product = self.target.multiply_cost(columns, breadth, lowered.runs[2], 1 - 1 / runs)
        return self._CYCLES_PER_PRODUCT + runs * (self._CYCLES_PER_PRODUCT + product.cycles)


@cache
def _engine_routine(config: Config, breadth: int, levels: int) -> Routine:
    out, target = Listing(), target_of(config)

    def give(name: str, source: str) -> None:
        out(source)
        target.set_operand(out, name, "t1")

    def run() -> None:
        target.wait_for_multiply(out)
        for name, register in ("ADDR_A", "a0"), ("ADDR_B", "a3"), ("ADDR_O", "a1"), ("MODE", "s2"):
            target.set_operand(out, name, register)
        target.start_multiply(out, 0)
        out(f"add a0, a0, a4; add a3, a3, s3; li s2, {ACCUMULATE}")

    target.wait_for_multiply(out)
    for name, field in ("M", "columns"), ("N", "channels"), ("K", "run_bytes"), ("STRIDE_A", "input_step"):
        give(name, f"lw t1, @{field}")
    give("STRIDE_B", f"li t1, {breadth}")
    give("STRIDE_O", f"li t1, {4 * breadth}")
    out("lw a4, @run_bytes")
    out.scale("s3", "a4", breadth)
    out.label(row := out.fresh("row"))
    out("lw a0, @input; lw a1, @sums; lw a3, @weights; li s2, 0")
    emit_runs(out, ["a0"], levels, run)
    _next_row(out, row)
    target.wait_for_multiply(out)
    out("ret")
    return Routine.of(f"engine{levels}.{breadth}", "A convolution's sums, by the matrix engine.", out)


class Tiles(Unit):
    """Zvt. A segment load turns eight factors of 16 pixels into the rows that two multiplies take."""

    name, grain, near = "Zvt", 8, False

    def pack(self, matrix: Array, breadth: int) -> Array:
        """By eight rows, and within those by tile."""
        chunks = in_chunks(matrix, breadth)
        parts = chunks.reshape(len(chunks), -1, self.grain, breadth // _SIDE, _SIDE)
        return parts.swapaxes(2, 3).reshape(len(chunks), -1)

    def routine(self, breadth: int, levels: int) -> Routine:
        return _tiles_routine(breadth // _SIDE, levels)

    def row_cycles(self, lowered: Lowered, columns: int, breadth: int) -> float:
        tiles, blocks, loads = breadth // _SIDE, ceil_div(columns, _SIDE), lowered.depth(self.grain) // self.grain
        return blocks * (50 + loads * (4 + 10 * tiles)) + columns * (1.4 * loads + 7 * tiles)


@cache
def _tiles_routine(tiles: int, levels: int) -> Routine:
    out = Listing()

    def run() -> None:
        out("add a5, a0, a4")
        out.label(again := out.fresh("eight_factors"))
        out("vlsseg8e8.v v0, (a0), s1; addi a0, a0, 8")
        for tile in range(tiles):
            base = 8 + 8 * (tile % 3)
            out(f"vl8re8.v v{base}, (a3); addi a3, a3, {8 * _SIDE}")
            out(f"vtmms.tvv mt{4 * tile}, v{base}, v0; vtmms.tvv mt{4 * tile}, v{base + 1}, v1")
        out(f"bne a0, a5, {again}")

    out(f"li t0, {_SIDE << 10 | 4 << 5 | 3:#x}; li t1, 0x100; msetmtype t0, t1", "16 channels, 4 signed factors")
    out(f"lw s1, @input_step; lw a4, @run_bytes; li s5, {_SIDE}")
    out("; ".join(f"li t{2 + tile}, {4 * tile << 27 | 1 << 24:#x}" for tile in range(tiles)), "each tile's columns")
    out.label(row := out.fresh("row"))
    out("lw s2, @input; lw s3, @sums; lw s4, @columns")
    out.label(block := out.fresh("pixels"))
    out("minu s6, s4, s5; msettn zero, s6; mv a0, s2; lw a3, @weights")
    out("; ".join(f"vtzero mt{4 * tile}" for tile in range(tiles)))
    emit_runs(out, ["a0"], levels, run)
    out("msettn zero, s5; li a1, 0")
    out.label(pixel := out.fresh("store"))
    for tile in range(tiles):
        out(f"add t0, t{2 + tile}, a1; vtse32 t0, (s3); addi s3, s3, {4 * _SIDE}")
    out(f"addi a1, a1, 1; bne a1, s6, {pixel}")
    out(f"slli t0, s1, 4; add s2, s2, t0; sub s4, s4, s6; bnez s4, {block}")
    _next_row(out, row)
    out("ret")
    return Routine.of(f"tiles{levels}.{tiles * _SIDE}", "A convolution's sums, by Zvt.", out)
