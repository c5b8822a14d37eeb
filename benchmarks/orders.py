"""Searches for the best order of the instructions in the routines of `products.py`, and stores it for the builder.

It is simulated annealing, with the timing model as the judge. The stored orders are where it starts, so each run can
only improve on them. Orders of blocks that no longer occur are dropped.
"""

import argparse
import json
import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import accumulate

import numpy as np
from products import KINDS

from coralsim import Machine
from coralsim.assembler import assemble
from coralsim.compiler import compile_graph
from coralsim.compiler.builder import ZERO, Builder, OutOfRegisters, Scalar
from coralsim.compiler.builder.order import STORED, VERSION, Block, depends, name_of, parts, stored_orders
from coralsim.compiler.builder.values import Instruction, Region
from coralsim.compiler.jobs import HEADER_BYTES, SLACK, Address, Job, Routine
from coralsim.compiler.kernels.products import vector
from coralsim.compiler.sizes import round_up
from coralsim.config import load_config

CONFIG = load_config("chip-highmem")
# It switches the vector and float units on.
_CALLER = """
_start: li t0, 0x2200; csrs mstatus, t0; vsetivli zero, 1, e8, m1, ta, ma; la s10, record; jal routine; mpause
.balign 16
routine: .zero 4096
.data
record: .zero 256
operands:
"""
# Enough for each loop to reach its pace.
_BLOCKS = 3
_WORTH_A_SEARCH, _USUAL_LENGTH = 1.15, 30
_LONGEST_MOVE, _LONGEST_RUN = 12, 3
# In cycles, for each time that the block runs.
_FIRST_HEAT = 0.3
_TURNS, _STEP, _QUICKER_ALONE = 8, 16, 10

Orders = dict[str, list[int]]


@cache
def _encoded(line: str) -> bytes:
    program = assemble(f"_start: {line}", CONFIG).program
    return bytes(program.segments[0].data)


def machine_code(routine: Routine) -> bytes:
    """A line at a time, since most lines recur from one trial to the next."""
    pieces = [
        b"" if line.lstrip()[0] == "." else bytes(4) if ".L" in line else _encoded(line) for line in routine.lines
    ]
    places = [0, *accumulate(map(len, pieces))]
    for index, line in enumerate(routine.lines):
        if ".L" in line and line[0] != ".":
            distance = places[routine.lines.index((label := line.split()[-1]) + ":")] - places[index]
            pieces[index] = _encoded(line.replace(label, f".{distance:+}"))
    return b"".join(pieces)


@cache
def _machine() -> Machine:
    machine = Machine(CONFIG)
    machine.load(_CALLER)
    return machine


def measured(builder: Builder, record: Sequence[int], orders: Orders) -> float:
    """Times do not depend on the data, so the operands are whatever lies there."""
    try:
        routine = builder.finish(orders).routine
    except OutOfRegisters:
        return math.inf
    machine = _machine()
    machine.write("routine", machine_code(routine))
    machine.write(f"record+{HEADER_BYTES}", np.array(record, np.int64).astype("<u4"))
    machine.restart()
    result = machine.run(1_000_000)
    assert result.ok, result.diagnostics
    return result.cycles


def record_of(job: Job) -> list[int]:
    places, end = {}, _machine().address_of("operands")
    for storage in dict.fromkeys(each.storage for each in job.values if isinstance(each, Address)):
        places[storage], end = end, end + round_up(storage.nbytes + SLACK, _STEP)
    return [places[each.storage] + each.offset if isinstance(each, Address) else each for each in job.values]


def loop_alone(block: Block, branch: Instruction) -> Builder:
    """It is much quicker to build than its routine. Each pointer that it moves starts at the operands."""
    build, start = Builder("loop", ""), _machine().address_of("operands")
    written = {value for each in block for value in each.writes}
    values = {value: start if value in written else _STEP for each in block for value in each.reads}
    values |= {each.setting.length: each.setting.lanes for each in block if each.setting}
    values[branch.reads[1]] = start + _STEP * _TURNS
    for value, number in values.items():
        earliest = next((each for each in block if value in (*each.reads, *each.writes)), None)
        if type(value) is Scalar and (not earliest or value in earliest.reads):
            build.constant(number, value)
    with build.loop(_TURNS) as again:
        build.insert(block)
        build.branch("bne", *branch.reads, again)
    return build


def blocks_of(region: Region, fields: dict[str, int], times: float = 1) -> Iterator[tuple[float, Block, Region]]:
    """Each with how often it runs."""
    times *= region.trips(fields)
    for part in parts(region):
        if isinstance(part, Region):
            yield from blocks_of(part, fields, times)
        elif isinstance(part, list):
            yield times, part, region


def annealed(block: Block, orders: Orders, cycles: Callable[[Orders], float], times: float, trials: int) -> Orders:
    name = name_of(block)
    before = [{n for n in range(index) if depends(each, block[n])} for index, each in enumerate(block)]
    best = now = {name: list(range(len(block)))} | orders
    least = present = cycles(now)
    for trial in range(trials):
        if (order := moved(now[name], before)) != now[name]:
            taken = cycles(tried := now | {name: order})
            if taken <= present - _FIRST_HEAT * times * (1 - trial / trials) * math.log(1 - random.random()):
                now, present = tried, taken
            if present < least:
                best, least = now, present
    return best


def improved(job: Job, orders: Orders, settled: set[str], effort: int) -> Orders:
    """For each block of its routine that is not settled, the busiest first."""
    builder, record = job.routine.builder, record_of(job)
    fields, cycles = dict(zip(job.routine.fields, record, strict=True)), partial(measured, builder, record)
    if "span" in fields:
        # The innermost loop has no count: it ends at an address.
        innermost = max(name for name in fields if name.startswith("own.depth"))
        fields[innermost.removeprefix("own.")] = fields["span"] // fields[innermost]
    whole = cycles(orders)
    for times, block, region in sorted(blocks_of(builder.code, fields), key=lambda each: -each[0]):
        if name_of(block) in settled or whole == math.inf or (times <= 1 and "rows" in fields):
            continue
        settled.add(name_of(block))
        trials = effort * int((_USUAL_LENGTH * len(block)) ** 0.5)
        if region.is_loop and len(region.items) == len(block) + 1 and region.items[-1].reads[1] is not ZERO:
            alone = partial(measured, loop_alone(block, region.items[-1]), [0])
            orders = min(annealed(block, orders, alone, _TURNS, trials), orders, key=cycles)
            trials //= _QUICKER_ALONE
        else:
            trials = int(trials * min(1, times * len(block) / whole) / 2)
        orders = annealed(block, orders, cycles, times / 2, trials)
    return orders


def moved(order: list[int], before: list[set[int]]) -> list[int]:
    """A few neighbours go up or down, and take along whatever must stay on that side of them."""
    goes_up = random.random() < 0.5
    line = order[::-1] if goes_up else order
    start = random.randrange(len(line))
    middle = start + random.choice([1, random.randint(1, _LONGEST_RUN)])
    end = middle + random.randint(1, random.randint(1, _LONGEST_MOVE))
    going, passed = line[start:middle], []
    for each in line[middle:end]:
        is_tied = any(each in before[other] if goes_up else other in before[each] for other in going)
        (going if is_tied else passed).append(each)
    line = line[:start] + passed + going + line[end:]
    return line[::-1] if goes_up else line


def jobs(words: Sequence[str]) -> Iterator[tuple[str, Job]]:
    for name in (name for word in words for name in KINDS if word in name):
        code = compile_graph(KINDS[name](), CONFIG)
        stages = vector.offer(code.selected[0].step.layer, code.target)
        for stage in stages:
            # Packed weights are slower in the DTCM, and are chosen where they must be brought there.
            is_close = stage.cycles(stage.extents) < _WORTH_A_SEARCH * stages[0].cycles(stages[0].extents)
            if is_close or "int4" in stage.kernel:
                (*outer, rows, width), (block, strip) = stage.extents, stage.grains[-2:]
                tile = *[1] * len(outer), min(rows, _BLOCKS * block + rows % block), min(width, strip)
                for job in stage.jobs(tile, [each.tensor for each in stage.operands]):
                    yield f"{name}: {stage.kernel}", job


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="take only the kinds that have one of these in their name")
    parser.add_argument("--effort", type=int, default=100, help="trials for each instruction")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--new", action="store_true", help="take only the blocks that have no order yet")
    options = parser.parse_args()
    random.seed(options.seed)
    orders, seen = {name: list(order) for name, order in stored_orders().items()}, set()
    settled = set(orders) if options.new else set()
    for name, job in jobs(options.words or [""]):
        builder, record = job.routine.builder, record_of(job)
        seen |= {name_of(block) for _, block, _ in blocks_of(builder.code, defaultdict(lambda: 1))}
        first, orders = measured(builder, record, orders), improved(job, orders, settled, options.effort)
        if (best := measured(builder, record, orders)) < first:
            print(f"{name}: {first} to {best} cycles", flush=True)
            store(orders)
    store({name: order for name, order in orders.items() if name in seen or options.words})


def store(orders: Orders) -> None:
    texts = {name: " ".join(map(str, orders[name])) for name in sorted(orders)}
    STORED.write_text(json.dumps({"version": VERSION, "orders": texts}, indent=0) + "\n")


if __name__ == "__main__":
    main()
