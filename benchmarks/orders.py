"""Searches for the best order of the instructions in the routines of `products.py`, and stores it for the builder.

It is simulated annealing, with the timing model as the judge. The stored orders are where it starts, so each run can
only improve on them. Orders of blocks that no longer occur are dropped.
"""

import argparse
import json
import math
import random
from collections.abc import Iterator
from functools import cache
from itertools import accumulate

import numpy as np
from products import KINDS

from coralsim import Machine
from coralsim.assembler import assemble
from coralsim.compiler import compile_graph
from coralsim.compiler.builder import OutOfRegisters
from coralsim.compiler.builder.order import STORED, VERSION, Block, depends, name_of, parts, stored_orders
from coralsim.compiler.builder.values import Region
from coralsim.compiler.jobs import HEADER_BYTES, Address, Job, Routine
from coralsim.compiler.kernels.products import vector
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
_WORTH_A_SEARCH = 1.3
_LONGEST_MOVE, _LONGEST_RUN = 12, 3
# In cycles, for each time that the block runs.
_FIRST_HEAT = 0.3
_SHARE_OF_FULL_EFFORT = 1

Orders = dict[str, list[int]]


@cache
def _encoded(line: str) -> bytes:
    program = assemble(f"_start: {line}", CONFIG).program
    return bytes(program.segments[0].data)


def machine_code(routine: Routine) -> bytes:
    """A line at a time, since most lines recur from one trial to the next."""
    pieces = [b"" if line[0] == "." else bytes(4) if ".L" in line else _encoded(line) for line in routine.lines]
    places = [0, *accumulate(map(len, pieces))]
    for index, line in enumerate(routine.lines):
        if ".L" in line and line[0] != ".":
            distance = places[routine.lines.index((label := line.split()[-1]) + ":")] - places[index]
            pieces[index] = _encoded(line.replace(label, f".{distance:+}"))
    return b"".join(pieces)


class Search:
    """For one job. Times do not depend on the data, so all operands are zeros."""

    def __init__(self, job: Job, orders: Orders) -> None:
        self.builder, self.orders, self.machine = job.routine.builder, orders, Machine(CONFIG)
        self.machine.load(_CALLER)
        places, end, words = {}, self.machine.address_of("operands"), []
        for value in job.values:
            if isinstance(value, Address):
                if value.storage not in places:
                    places[value.storage], end = end, end + (value.storage.nbytes + 127 & -64)
                value = places[value.storage] + value.offset
            words.append(value & 0xFFFF_FFFF)
        self.fields = dict(zip(job.routine.fields, words, strict=True))
        if "span" in self.fields:
            # The innermost loop has no count: it ends at an address.
            innermost = max(name for name in self.fields if name.startswith("own.depth"))
            self.fields[innermost.removeprefix("own.")] = self.fields["span"] // self.fields[innermost]
        self.machine.write(f"record+{HEADER_BYTES}", np.array(words, "<u4"))

    def cycles(self, orders: Orders) -> float:
        try:
            routine = self.builder.finish(orders).routine
        except OutOfRegisters:
            return math.inf
        self.machine.write("routine", machine_code(routine))
        self.machine.restart()
        result = self.machine.run(1_000_000)
        assert result.ok, result.diagnostics
        return result.cycles

    def blocks(self, region: Region, times: float = 1) -> Iterator[tuple[float, Block]]:
        """Each with how often it runs."""
        times *= region.trips(self.fields)
        for part in parts(region):
            if isinstance(part, Region):
                yield from self.blocks(part, times)
            elif isinstance(part, list):
                yield times, part

    def improve(self, block: Block, times: float, trials: int, rng: random.Random) -> None:
        name = name_of(block)
        before = [{n for n in range(index) if depends(each, block[n])} for index, each in enumerate(block)]
        now = self.orders.setdefault(name, list(range(len(block))))
        best = present = self.cycles(self.orders)
        for trial in range(trials):
            if (tried := moved(now, before, rng)) != now:
                cycles = self.cycles(self.orders | {name: tried})
                if cycles <= present - _FIRST_HEAT * times * (1 - trial / trials) * math.log(rng.random()):
                    now, present = tried, cycles
                if present < best:
                    self.orders[name], best = now, present


def moved(order: list[int], before: list[set[int]], rng: random.Random) -> list[int]:
    """A few neighbours go up or down, and take along whatever must stay on that side of them."""
    goes_up = rng.random() < 0.5
    line = order[::-1] if goes_up else order
    start = rng.randrange(len(line))
    middle = start + rng.choice([1, rng.randint(1, _LONGEST_RUN)])
    end = middle + rng.randint(1, rng.randint(1, _LONGEST_MOVE))
    going, passed = line[start:middle], []
    for each in line[middle:end]:
        is_tied = any(each in before[other] if goes_up else other in before[each] for other in going)
        (going if is_tied else passed).append(each)
    line = line[:start] + passed + going + line[end:]
    return line[::-1] if goes_up else line


def jobs(word: str) -> Iterator[tuple[str, Job]]:
    for name in filter(lambda name: word in name, KINDS):
        code = compile_graph(KINDS[name](), CONFIG)
        stages = vector.offer(code.selected[0].step.layer, code.target)
        for stage in stages:
            if stage.cycles(stage.extents) < _WORTH_A_SEARCH * stages[0].cycles(stages[0].extents):
                (*outer, rows, width), (block, strip) = stage.extents, stage.grains[-2:]
                tile = *[1] * len(outer), min(rows, _BLOCKS * block + rows % block), min(width, strip)
                for job in stage.jobs(tile, [each.tensor for each in stage.operands]):
                    yield f"{name}: {stage.kernel}", job


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("word", nargs="?", default="", help="take only the kinds that have this in their name")
    parser.add_argument("--trials", type=int, default=20, help="for each instruction")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--new", action="store_true", help="take only the blocks that have no order yet")
    options = parser.parse_args()
    orders, seen = {name: list(order) for name, order in stored_orders().items()}, set()
    settled = set(orders) if options.new else set()
    for name, job in jobs(options.word):
        search = Search(job, orders)
        found, first = sorted(search.blocks(search.builder.code), key=lambda each: -each[0]), search.cycles(orders)
        for times, block in found:
            seen.add(key := name_of(block))
            if key not in settled and (times > 1 or "rows" not in search.fields) and first < math.inf:
                trials = options.trials * len(block) * min(1, _SHARE_OF_FULL_EFFORT * times * len(block) / first) ** 0.5
                search.improve(block, times, int(trials), random.Random(options.seed))
                settled.add(key)
        if (best := search.cycles(orders)) < first:
            print(f"{name}: {first} to {best} cycles", flush=True)
            store(orders)
    store({name: order for name, order in orders.items() if name in seen or options.word})


def store(orders: Orders) -> None:
    texts = {name: " ".join(map(str, orders[name])) for name in sorted(orders)}
    STORED.write_text(json.dumps({"version": VERSION, "orders": texts}, indent=0) + "\n")


if __name__ == "__main__":
    main()
