"""The chip as upstream builds it: the vector unit multiplies, and a slow DMA stands behind memory-mapped registers."""

from coralsim.config import Region
from coralsim.engines.dma import extmem_latency
from coralsim.pipeline.language.spans import ceil_div
from coralsim.pipeline.listing import Listing
from coralsim.pipeline.targets import tile_multiply, vector_multiply
from coralsim.pipeline.targets.target import OPERANDS, ROW_BYTES, Cost, Target, emit_core_copy

_DMA_REGISTERS = 0x40050000
_BEAT_SHIFT = 24


class ChipTarget(Target):
    """A tile loop copies with the core: the DMA has no queue to run ahead in, and the core is several times as fast."""

    has_engines = False
    multiplier = "vector unit"
    block = (vector_multiply.ROWS, vector_multiply.COLUMNS)
    operand_words = len(OPERANDS)

    def copy_routines(self, out: Listing) -> None:
        out.heading("Move a3 rows of a2 bytes from a0 to a1, where they are a4 and a5 bytes apart.")
        out.label("copy.rows")
        emit_core_copy(out)
        out("ret")

    def wait_for_ticket(self, out: Listing, ticket: str, comment: str = "") -> None:
        """The core's own copies are over."""

    def length_word(self, length: int, alignment: int) -> int:
        return length | (_beat(alignment).bit_length() - 1) << _BEAT_SHIFT

    def start_chain(self, out: Listing, first: str) -> None:
        out(f"li t0, {_DMA_REGISTERS:#x}; sw {first}, 8(t0)", "DESC_ADDR")
        out("li t1, 3; sw t1, 0(t0)", "CTRL: enable and start")

    def wait_for_chain(self, out: Listing) -> None:
        again = out.fresh("dma_wait")
        out(f"li t0, {_DMA_REGISTERS:#x}")
        out.label(again)
        out(f"lw t1, 4(t0); andi t1, t1, 1; bnez t1, {again}", "STATUS: busy")

    def lend_dma(self, out: Listing, saved: str, back: bool) -> None:
        """This DMA counts nothing."""
        if not back:
            self.wait_for_chain(out)

    def set_operand(self, out: Listing, name: str, value: str | int, comment: str = "") -> None:
        if isinstance(value, int):
            out(f"li t0, {value}")
            value = "t0"
        out(f"sw {value}, multiply.operands + {4 * OPERANDS.index(name)}, t2", f"{name} {comment}".strip())

    def start_multiply(self, out: Listing, signs: int) -> None:
        out(f"call {vector_multiply.label(signs)}")

    def wait_for_multiply(self, out: Listing, comment: str = "") -> None:
        """The core's own products are over."""

    def multiply_routines(self, out: Listing, signs: int) -> None:
        vector_multiply.emit(out, signs)

    @property
    def peak_macs(self) -> float:
        return vector_multiply.PEAK_MACS

    def multiply_cost(self, m: int, n: int, k: int, accumulating: float) -> Cost:
        return vector_multiply.cost(m, n, k, accumulating)

    def dma_cost(self, length: int, alignment: int, source: Region, destination: Region) -> Cost:
        config = self.config
        if config["whatif.free_transfers"]:
            return Cost(0, 0)
        near = {config.dtcm: config["dma.tcm_latency"], config.extmem: extmem_latency(config)}
        ends = (near.get(each, config["dram.latency"]) for each in (source, destination))
        fetching = config["dma.descriptor_cycles"] + 2 * extmem_latency(config)
        cycles = fetching + ceil_div(length, _beat(alignment)) * (config["dma.beat_cycles"] + sum(ends))
        return Cost(cycles, cycles)


class ZvtTarget(ChipTarget):
    """The chip with its matrix unit."""

    multiplier = "Zvt unit"
    block = (tile_multiply.SIDE, tile_multiply.SIDE)
    operand_words = tile_multiply.WORDS

    def multiply_routines(self, out: Listing, signs: int) -> None:
        tile_multiply.emit(out, signs)

    @property
    def peak_macs(self) -> float:
        return tile_multiply.PEAK_MACS

    def multiply_cost(self, m: int, n: int, k: int, accumulating: float) -> Cost:
        return tile_multiply.cost(m, n, k, accumulating)


def _beat(alignment: int) -> int:
    """A beat must not cross a 16-byte word at either end."""
    return min(alignment & -alignment, ROW_BYTES)
