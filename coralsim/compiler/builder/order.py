"""The order of the instructions within each block, which is a run of them with no label or branch.

`make orders` searches for good orders on the timing model, and stores them in `orders.json`. They are looked up by what
a block does, so a block that has changed since then just keeps the order in which it was written.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from hashlib import blake2s
from itertools import groupby
from pathlib import Path

from coralsim.compiler.builder.values import Instruction, Region, Scalar, Value, Vector

STORED = Path(__file__).with_name("orders.json")
VERSION = 1
_SHORTEST_BLOCK = 6

Block = list[Instruction]
Orders = Mapping[str, Sequence[int]]
"""For a block's name, the places that its instructions had as they were written."""


@cache
def stored_orders() -> Orders:
    return {name: [*map(int, order.split())] for name, order in json.loads(STORED.read_bytes())["orders"].items()}


def name_of(block: Block) -> str:
    """Blocks of one name have the same dependences."""
    return _name_of(tuple(block))


@lru_cache(maxsize=64)
def _name_of(block: tuple[Instruction, ...]) -> str:
    numbers: dict[object, int] = {}

    def number(value: object) -> object:
        if isinstance(value, Vector):
            return numbers.setdefault(value.group, len(numbers)), value.first, value.registers
        return numbers.setdefault(value, len(numbers)) if isinstance(value, Scalar) else value

    facts = [(each.text, *map(number, (*each.writes, 0, *each.reads, *(each.setting or ())))) for each in block]
    return blake2s(repr(facts).encode(), digest_size=8).hexdigest()


def reordered(region: Region, orders: Orders) -> tuple[Region, bool]:
    """A copy, and whether it differs."""
    copy, differs = replace(region, items=[]), False
    for part in parts(region):
        if isinstance(part, Region):
            part, changed = reordered(part, orders)
            differs |= changed
        elif isinstance(part, list) and (order := orders.get(name_of(part))):
            part, differs = [part[index] for index in order], True
        copy.items += part if isinstance(part, list) else [part]
    return copy, differs


def depends(later: Instruction, earlier: Instruction) -> bool:
    """Whether the two must stay in that order. No access passes a store."""
    if later.transactions and earlier.transactions and not (later.writes and earlier.writes):
        return True
    return any(
        _overlap(written, used)
        for first, second in ((later, earlier), (earlier, later))
        for written in first.writes
        for used in (*second.reads, *second.writes, *(second.setting or ()))
    )


def _overlap(written: Value, used: object) -> bool:
    if isinstance(written, Vector) and isinstance(used, Vector):
        # Masks are groups of their own, and all lie in v0.
        is_same = written.group is used.group or written.group.fixed == used.group.fixed is not None
        return is_same and -written.registers < written.first - used.first < used.registers
    return written is used


def parts(region: Region) -> Iterator[Block | Instruction | Region]:
    def is_plain(item: Instruction | Region) -> bool:
        return isinstance(item, Instruction) and bool(item.writes or item.transactions) and not item.unsettles

    for plain, group in groupby(region.items, is_plain):
        items = list(group)
        if plain and len(items) >= _SHORTEST_BLOCK:
            yield Region(region.trips, items).instructions()
        else:
            yield from items
