"""What each statement costs over the whole run, by the machine's settings, and the roofline that follows."""

from math import prod
from typing import NamedTuple

from coralsim.config import Config
from coralsim.engines.arbiter import LINE_BYTES
from coralsim.engines.matrix import BLOCK
from coralsim.pipeline.language.nest import Nest
from coralsim.pipeline.language.spans import ceil_div
from coralsim.pipeline.language.statements import Copy, Kernel, Matmul, Statement
from coralsim.pipeline.language.storage import ITEM_BYTES

# A descriptor's two reads from the DTCM.
_DESCRIPTOR_CYCLES = 2
_SUMS_PER_LINE = LINE_BYTES // 4
_STRIP_BYTES = 8 * LINE_BYTES
_CYCLES_PER_INSTRUCTION = 3


class Work(NamedTuple):
    """`least` is never more than the machine takes; `cycles` is what to expect without bank conflicts."""

    cycles: float = 0
    least: int = 0
    descriptors: int = 0
    accesses: int = 0  # to the bank of its output, or for a store its input
    macs: int = 0


def work_of(statement: Statement, nest: Nest, config: Config) -> Work:
    if isinstance(statement, Copy):
        return _copy_work(statement, nest, config)
    if isinstance(statement, Matmul):
        return _matrix_work(statement, nest, config)
    assert isinstance(statement, Kernel)
    return _kernel_work(statement, nest)


def _descriptor_cycles(length: int, config: Config) -> int:
    bursts = ceil_div(length, config["dma.burst_bytes"])
    moving = bursts * config["dram.latency"] + ceil_div(length, config["dma.bytes_per_cycle"])
    return config["dma.descriptor_cycles"] + _DESCRIPTOR_CYCLES + moving


def _copy_work(copy: Copy, nest: Nest, config: Config) -> Work:
    cycles, least, descriptors, lines = 0.0, 0, 0, 0
    for times, shortfalls in nest.tile_kinds(copy):
        length, *counts = (run.size_in(shortfalls) for run in copy.runs)
        rows = times * prod(counts)
        bursts = ceil_div(length, config["dma.burst_bytes"])
        jitter = (config["dma.jitter"] + bursts * config["dram.jitter"]) / 2
        cycles += rows * (_descriptor_cycles(length, config) + jitter)
        descriptors += rows
        lines += rows * ceil_div(length, LINE_BYTES)
        length, *counts = (max(run.size_in(shortfalls) - run.overhang * run.factor, 1) for run in copy.runs)
        least += times * prod(counts) * _descriptor_cycles(length, config)
    if config["whatif.free_transfers"]:
        return Work(descriptors=descriptors)
    return Work(cycles, least, descriptors, lines)


def _matrix_work(matmul: Matmul, nest: Nest, config: Config) -> Work:
    fresh = nest.times(matmul.output.storage) / nest.times(matmul)
    accesses_per_line = 2 - fresh if config["matrix.accumulate_reads"] else 1
    cycles, least, accesses, macs = 0.0, 0, 0, 0
    for times, shortfalls in nest.tile_kinds(matmul):
        m, n, k = (run.size_in(shortfalls) for run in matmul.shape)
        tiles = ceil_div(m, BLOCK) * ceil_div(n, BLOCK)
        computing = tiles * ceil_div(k, BLOCK) * config["matrix.block_cycles"]
        lines = m * ceil_div(n, _SUMS_PER_LINE)
        writing = lines * accesses_per_line
        # The first tile is computed and the last written with nothing to overlap them.
        cycles += times * (config["matrix.start_cycles"] + max(computing, writing) + min(computing, writing) / tiles)
        least += times * (config["matrix.start_cycles"] + max(computing, lines))
        accesses += int(times * writing)
        macs += times * m * n * k
    return Work(macs=macs) if config["whatif.free_matrix"] else Work(cycles, least, 0, accesses, macs)


def _kernel_work(kernel: Kernel, nest: Nest) -> Work:
    moved = [window for window in (*kernel.inputs, kernel.output) if not kernel.repeats(window)]
    cycles, lines, moved_bytes = 0.0, 0, 0
    for times, shortfalls in nest.tile_kinds(kernel):
        rows, columns = times * kernel.output.rows.size_in(shortfalls), kernel.output.columns.size_in(shortfalls)
        accesses = rows * sum(ceil_div(columns * ITEM_BYTES[each.storage.dtype], LINE_BYTES) for each in moved)
        strips = rows * ceil_div(columns * kernel.widest, _STRIP_BYTES)
        cycles += accesses + strips * (len(kernel.body) + 1) * _CYCLES_PER_INSTRUCTION
        lines += accesses
        moved_bytes += rows * columns * sum(ITEM_BYTES[each.storage.dtype] for each in moved)
    return Work(cycles, moved_bytes // LINE_BYTES, 0, lines)


def lower_bound(work: dict[Statement, Work]) -> int:
    """The busiest of the DMA, the matrix engine and the LSU: each does one thing at a time."""
    return max(
        sum(cost.least for statement, cost in work.items() if isinstance(statement, kind))
        for kind in (Copy, Matmul, Kernel)
    )
