"""What each statement costs over the whole run, by the machine's settings, and the roofline that follows."""

from math import gcd, prod
from typing import NamedTuple

from coralsim.pipeline.language.nest import Nest
from coralsim.pipeline.language.spans import ceil_div
from coralsim.pipeline.language.statements import Copy, Kernel, Matmul, Statement
from coralsim.pipeline.language.storage import ITEM_BYTES, tensor_sections
from coralsim.pipeline.targets import Target
from coralsim.pipeline.targets.target import ROW_BYTES, STRIP_BYTES

_CYCLES_PER_INSTRUCTION = 3


class Work(NamedTuple):
    """`least` is never more than the machine takes; `cycles` is what to expect without bank conflicts."""

    cycles: float = 0
    least: int = 0
    descriptors: int = 0
    accesses: int = 0  # to the bank of its output, or for a store its input
    macs: int = 0


def work_of(statement: Statement, nest: Nest, target: Target) -> Work:
    if isinstance(statement, Copy):
        return _copy_work(statement, nest, target)
    if isinstance(statement, Matmul):
        return _matrix_work(statement, nest, target)
    assert isinstance(statement, Kernel)
    return _kernel_work(statement, nest)


def _copy_work(copy: Copy, nest: Nest, target: Target) -> Work:
    config = target.config
    home = config.region_of_section(tensor_sections(nest.loop.tensors, config)[copy.in_dram.storage]) or config.ddr
    row_cost = target.dma_cost if target.has_engines else target.core_cost
    cycles, least, descriptors, lines = 0.0, 0, 0, 0
    for times, shortfalls in nest.tile_kinds(copy):
        length, *counts = (run.size_in(shortfalls) for run in copy.runs)
        rows = times * prod(counts)
        alignment = gcd(ROW_BYTES, length, *(stride for run in copy.runs[1:] for stride in run.strides))
        cycles += rows * row_cost(length, alignment, home, config.dtcm).cycles
        descriptors += rows
        lines += rows * ceil_div(length, ROW_BYTES)
        length, *counts = (max(run.size_in(shortfalls) - run.overhang * run.factor, 1) for run in copy.runs)
        least += times * prod(counts) * row_cost(length, alignment, home, config.dtcm).least
    return Work(cycles, least, descriptors, lines if cycles else 0)


def _matrix_work(matmul: Matmul, nest: Nest, target: Target) -> Work:
    accumulating = 1 - nest.times(matmul.output.storage) / nest.times(matmul)
    accesses_per_line = 1 + accumulating * target.config["matrix.accumulate_reads"]
    cycles, least, accesses, macs = 0.0, 0, 0, 0
    for times, shortfalls in nest.tile_kinds(matmul):
        m, n, k = (run.size_in(shortfalls) for run in matmul.shape)
        cost = target.multiply_cost(m, n, k, accumulating)
        cycles += times * cost.cycles
        least += times * cost.least
        accesses += int(times * m * ceil_div(4 * n, ROW_BYTES) * accesses_per_line)
        macs += times * m * n * k
    return Work(cycles, least, 0, accesses if cycles else 0, macs)


def _kernel_work(kernel: Kernel, nest: Nest) -> Work:
    moved = [window for window in (*kernel.inputs, kernel.output) if not kernel.repeats(window)]
    cycles, lines, moved_bytes = 0.0, 0, 0
    for times, shortfalls in nest.tile_kinds(kernel):
        rows, columns = times * kernel.output.rows.size_in(shortfalls), kernel.output.columns.size_in(shortfalls)
        accesses = rows * sum(ceil_div(columns * ITEM_BYTES[each.storage.dtype], ROW_BYTES) for each in moved)
        strips = rows * ceil_div(columns * kernel.widest, STRIP_BYTES)
        cycles += accesses + strips * (len(kernel.body) + 1) * _CYCLES_PER_INSTRUCTION
        lines += accesses
        moved_bytes += rows * columns * sum(ITEM_BYTES[each.storage.dtype] for each in moved)
    return Work(cycles, moved_bytes // ROW_BYTES, 0, lines)


def lower_bound(work: dict[Statement, Work], target: Target) -> int:
    """The busiest of the DMA, the multiplier and the LSU: each does one thing at a time."""
    copying, multiplying, kernels = (
        sum(cost.least for statement, cost in work.items() if isinstance(statement, kind))
        for kind in (Copy, Matmul, Kernel)
    )
    return max(copying, multiplying, kernels) if target.has_engines else max(copying + kernels, multiplying)
