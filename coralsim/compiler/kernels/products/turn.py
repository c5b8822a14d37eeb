"""The instructions of a turn, which is the innermost loop's work, in an order that the search need only polish."""

from collections.abc import Callable
from typing import NamedTuple

from coralsim.compiler.builder import Builder, Vector
from coralsim.compiler.builder.order import Block, depends
from coralsim.compiler.builder.values import Instruction
from coralsim.compiler.kernels.products.design import Design
from coralsim.compiler.kernels.products.factors import Strided, Weights
from coralsim.compiler.kernels.products.sums import Sums
from coralsim.isa import kinds
from coralsim.isa.row import PLUGIN

# A scalar is loaded so many steps before its first use.
_LOOKAHEAD = 2


class Turns(NamedTuple):
    """A turn's first loads pass the end of the turn before, and yet nothing is loaded for a turn that never comes."""

    first: Block
    """The first turn, but for its end."""
    next: Block
    """From there to the same place in the next turn."""
    end: Block


def turns(
    build: Builder, design: Design, own: Strided, shared: Strided | Weights, sums: Sums, move_on: Callable[[], None]
) -> Turns:
    """`move_on` steps the cursors to the next turn."""
    turn, count = design.turn, len(design.turn.steps)

    def owned(start: int, stop: int) -> list[tuple[int, int]]:
        """The element and the place of each row's own factor, in each of those steps."""
        rows = range(design.rows)
        return [(element, row * turn.stride + tap) for element, tap in turn.steps[start:stop] for row in rows]

    def steps(start: int, stop: int) -> None:
        for step in range(start, stop):
            own.prefetch(owned(step + 1, step + 1 + _LOOKAHEAD))
            vector = shared.value(step)
            assert isinstance(vector, Vector)
            for row, wanted in enumerate(owned(step, step + 1)):
                if row == design.rows - 1 and step + 1 < count and shared.has_room_ahead:
                    shared.value(step + 1)
                sums.add(step, row, own.value(*wanted), vector)

    # The end must not need the first element, whose register the next turn loads.
    cut = count - min(3 if count == 4 else _LOOKAHEAD - count % 2, count - turn.taps) * own.are_scalars
    with build.kept() as scalars:
        own.prefetch(owned(0, 1))
    with build.kept() as vector:
        shared.value(0)
    with build.kept() as body:
        steps(0, cut)
        if design.depth:
            own.carry(owned(cut, count))
            if isinstance(shared, Strided):
                shared.carry([(step, 0) for step in range(cut, count)])
            move_on()
    with build.kept() as end:
        steps(cut, count)
    with build.kept() as widening:
        sums.settle()
    last_product = max((index for index, each in enumerate(end) if multiplies(each)), default=0)
    # Two buffers can take turns all round the loop only if it has an even number of loads.
    loads = sum(bool(each.transactions and isinstance(each.writes[0], Vector)) for each in vector + body + end)
    has_room = shared.has_room_ahead and loads % 2 == 0
    early = max(len(end) - _passable(vector, end[::-1]), last_product) if has_room else len(end)
    late = _passable(widening, body) * own.are_scalars
    # The next turn's scalars follow a product, so that the vector unit has work while their addresses are found.
    busy = min(early, next((index + 1 for index, each in enumerate(end) if multiplies(each)), 0))
    between = end[:busy] + scalars + end[busy:early] + vector + end[early:] + body[:late] + widening + body[late:]
    return Turns(scalars + vector + body, between, end + widening)


def multiplies(each: Instruction) -> bool:
    multiplying = kinds.VECTOR_MULTIPLY, kinds.VECTOR_FLOAT_ARITHMETIC
    return bool(each.row and (each.row.kind in multiplying or each.row.extension == PLUGIN))


def _passable(code: Block, others: Block) -> int:
    """How many of the others it can pass."""
    return next((n for n, other in enumerate(others) if any(depends(each, other) for each in code)), len(others))
